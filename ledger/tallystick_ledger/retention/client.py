"""Asking for a prune or a redaction, of a folder that this process holds or of its server."""

from pathlib import Path
from typing import Any, cast

import msgspec

from tallystick_ledger.client.connection import Connection
from tallystick_ledger.client.local import Local
from tallystick_ledger.client.remote import Remote
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.retention.service import Pruned, Retention
from tallystick_schemas import canonical, times

PRUNE, REDACT = "/api/v1/prune", "/api/v1/redact"

_LONGEST_SECONDS = 6 * 3600


def prune(ledger: Connection, before: int, by: str | None, archive: Path | None) -> Pruned:
    if isinstance(ledger, Local):
        return _here(ledger, archive).prune(before, by)
    answer = _post(ledger, PRUNE, before=times.spell(before), by=by, archive=archive and str(archive))
    return msgspec.convert(answer, Pruned)


def redact(ledger: Connection, run: str, reason: str, by: str | None) -> int:
    if isinstance(ledger, Local):
        return _here(ledger, None).redact(run, reason, by)
    return int(_post(ledger, REDACT, run=run, reason=reason, by=by)["entries"])


def _here(ledger: Local, archive: Path | None) -> Retention:
    return Retention(ledger.folder, ledger.store, ledger.order, ledger.await_fold, archive)


def _post(ledger: Connection, route: str, **fields: Any) -> dict[str, Any]:
    server = cast(Remote, ledger)
    status, answer = server.post(route, canonical.dumps(fields), _LONGEST_SECONDS)
    if status != 200:
        raise LedgerError(server.explain(status, answer))
    return answer
