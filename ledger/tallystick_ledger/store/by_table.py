"""Sorting encoded entries by their table, without parsing them."""

import json
import time
from collections import defaultdict

from tallystick_ledger.errors import LedgerError
from tallystick_schemas import entries, times

_START = b'{"format":%d,"entry":"' % entries.ENTRY_FORMAT
_TELLING = len(_START) + 4
_KINDS = {(_START + kind.encode())[:_TELLING]: kind for kind in entries.MODELS}
_OF_NO_RUN = _START + b'event","run":null,'


def by_table(lines: list[bytes]) -> dict[str, list[bytes]]:
    found: dict[str, list[bytes]] = defaultdict(list)
    for line in lines:
        kind = _KINDS.get(line[:_TELLING])
        if kind is None or b"\n" in line:
            kind, line = "stray", _foreign(line)
        found["statement" if kind == "event" and line.startswith(_OF_NO_RUN) else kind].append(line)
    return found


def _foreign(line: bytes) -> bytes:
    """Somebody else wrote to an output topic. That must not stop the ledger, unless it was a newer worker."""
    try:
        document = json.loads(line)
    except (ValueError, RecursionError):
        document = None
    found = document.get("format") if isinstance(document, dict) and "entry" in document else None
    if isinstance(found, int) and found > entries.ENTRY_FORMAT:
        raise LedgerError(
            f"An entry has format {found}, and this release reads up to {entries.ENTRY_FORMAT}. "
            "It stays where it is. Upgrade Tallystick here."
        )
    stray = entries.StrayEntry(
        kind="rejected",
        reason="a record on an output topic is not an entry; send events to the events topic",
        run=None,
        body=line.decode(errors="backslashreplace"),
        received=times.spell(time.time_ns() // 1000),
    )
    return entries.encode(stray)
