"""The audit logs of a ledger that this process or a server holds. Both give the same answers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec

from tallystick_ledger.audit.log import Name
from tallystick_ledger.audit.scope import Subject
from tallystick_ledger.audit.service import Audit
from tallystick_ledger.audit.signing import SignedHeads
from tallystick_ledger.audit.verify_ledger import Verification
from tallystick_ledger.client import connection
from tallystick_ledger.client.local import Local
from tallystick_ledger.client.progress import Progress
from tallystick_ledger.client.remote import Remote
from tallystick_ledger.errors import LedgerError

ROUTES = "/api/v1/audit"

_LONGEST_SECONDS = 6 * 3600

T = TypeVar("T")


class RemoteAudit:
    def __init__(self, server: Remote) -> None:
        self._server = server

    def head(self) -> SignedHeads:
        return self._read(self._get("head"), SignedHeads)

    def rotate(self) -> SignedHeads:
        return self._read(self._post("rotate"), SignedHeads)

    def verify(self) -> tuple[SignedHeads, Verification]:
        return self._read(self._get("verify"), tuple[SignedHeads, Verification])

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
def opened(url: str | None, progress: Progress) -> Iterator[Audit | RemoteAudit]:
    connection.refuse_if_absent(url)
    with connection.connect(url, progress) as ledger:
        if isinstance(ledger, Local):
            ledger.catch_up()
            yield Audit(ledger.folder.path, ledger.store)
        elif isinstance(ledger, Remote):
            yield RemoteAudit(ledger)
