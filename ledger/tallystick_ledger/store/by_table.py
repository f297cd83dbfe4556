"""Sorting encoded entries by their table. Those of today's format are not parsed."""

import time
from collections import defaultdict

import msgspec

from tallystick_ledger.errors import LedgerError
from tallystick_schemas import entries, formats, times

NOT_AN_ENTRY = "a record on an output topic is not an entry; send events to the events topic"

_START = b'{"format":%d,"entry":"' % formats.ENTRY.current
_KINDS = {_START + kind.encode(): kind for kind in entries.MODELS}
_NEWLINE = ord("\n")  # A byte is found several times faster than a string of one.
_OF_NO_RUN = _START + b'event","run":null,'


def by_table(lines: list[bytes]) -> dict[str, list[bytes]]:
    found: dict[str, list[bytes]] = defaultdict(list)
    for line in lines:
        kind = _KINDS.get(line[: line.find(b'"', len(_START))])
        if kind is None or _NEWLINE in line:
            kind, line = _in_todays_format(line)
        found["statement" if kind == "event" and line.startswith(_OF_NO_RUN) else kind].append(line)
    return found


def _in_todays_format(line: bytes) -> tuple[str, bytes]:
    """What somebody else wrote to an output topic is a stray. Only a newer worker's entry stops the ledger."""
    try:
        document = entries.upgraded(line)
    except formats.NewerFormat as error:
        raise LedgerError(str(error)) from None
    if document is not None:
        return document["entry"], msgspec.json.encode(document)
    stray = entries.StrayEntry(
        kind="rejected",
        reason=NOT_AN_ENTRY,
        run=None,
        body=line.decode(errors="backslashreplace"),
        received=times.spell(time.time_ns() // 1000),
    )
    return "stray", entries.encode(stray)
