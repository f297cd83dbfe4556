"""The audit logs of a ledger that this process or a server holds. Both give the same answers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec

from tallystick_ledger.client import connection
from tallystick_ledger.audit import log
from tallystick_ledger.audit import signing
from tallystick_ledger.audit import signed_notes
from tallystick_ledger.audit import pack
from tallystick_ledger.audit import proofs
from tallystick_ledger.audit import verify_ledger
from tallystick_ledger.audit.log import Name
from tallystick_ledger.audit.signing import Standing
from tallystick_ledger.audit.scope import Subject
from tallystick_ledger.audit.verify_ledger import Findings
from tallystick_ledger.errors import LedgerError, QueryError
from tallystick_ledger.client.local import Local
from tallystick_ledger.client.remote import Remote
from tallystick_ledger.store.database import Store

from tallystick_ledger.audit.service import Desk
from tallystick_ledger.client.progress import Progress
ROUTES = "/api/v1/audit"

_LONGEST_SECONDS = 6 * 3600

T = TypeVar("T")


class RemoteDesk:
    def __init__(self, server: Remote) -> None:
        self._server = server

    def head(self) -> Standing:
        return self._read(self._get("head"), Standing)

    def rotate(self) -> Standing:
        return self._read(self._post("rotate"), Standing)

    def verify(self) -> tuple[Standing, Findings]:
        return self._read(self._get("verify"), tuple[Standing, Findings])

    def consistency(self, name: Name, old: int, size: int) -> list[str]:
        return self._read(self._get("consistency", log=name, old=old, size=size), list[str])

    def evidence(self, subject: Subject) -> bytes:
        return self._get("evidence", **msgspec.structs.asdict(subject))

    def rebuild(self) -> int:
        return self._read(self._post("rebuild"), dict[str, int])["entries"]

    def _get(self, route: str, **query: Any) -> bytes:
        given = urlencode({name: value for name, value in query.items() if value is not None})
        return self._server.get(f"{ROUTES}/{route}?{given}", _LONGEST_SECONDS)

    def _post(self, route: str) -> bytes:
        status, answer = self._server.post(f"{ROUTES}/{route}", b"{}", _LONGEST_SECONDS)
        if status != 200:
            raise LedgerError(self._server.explain(status, answer))
        return msgspec.json.encode(answer)

    def _read(self, answer: bytes, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(answer, type=shape)
        except msgspec.DecodeError:
            raise LedgerError(self._server.explain(200, {})) from None


@contextmanager
def opened(url: str | None, progress: Progress) -> Iterator[Desk | RemoteDesk]:
    connection.refuse_if_absent(url)
    with connection.connect(url, progress) as ledger:
        if isinstance(ledger, Local):
            ledger.catch_up()
            yield Desk(ledger.folder.path, ledger.store)
        elif isinstance(ledger, Remote):
            yield RemoteDesk(ledger)
