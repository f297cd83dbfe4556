"""What can be asked of whoever holds a ledger: this process, or a server. Both give the same answers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec

from tallystick_ledger import connection
from tallystick_ledger.audit import log, notary, notes, pack, tree, verifying
from tallystick_ledger.audit.log import Name
from tallystick_ledger.audit.notary import Standing
from tallystick_ledger.audit.scope import Subject
from tallystick_ledger.audit.verifying import Findings
from tallystick_ledger.errors import LedgerError, QueryError
from tallystick_ledger.local import Local
from tallystick_ledger.remote import Remote
from tallystick_ledger.store import Store

ROUTES = "/api/v1/audit"

_LONGEST_SECONDS = 6 * 3600

T = TypeVar("T")


class Desk:
    def __init__(self, folder: Path, store: Store) -> None:
        self._folder, self._store = folder, store

    def head(self) -> Standing:
        with log.opened(self._folder, self._store) as logs:
            return notary.sign(logs)

    def rotate(self) -> Standing:
        with log.opened(self._folder, self._store) as logs:
            return notary.rotate(logs)

    def verify(self) -> tuple[Standing, Findings]:
        """It signs nothing, so it needs no private key."""
        with log.opened(self._folder, self._store) as logs:
            standing = notary.standing(logs)
            return standing, verifying.verify(self._store, logs, standing)

    def consistency(self, name: Name, old: int, size: int) -> list[str]:
        with log.opened(self._folder) as logs:
            if not 0 <= old <= size:
                raise QueryError(f"A log cannot grow from {old} leaves to {size}.")
            if size > logs.size(name):
                return []
            return [notes.spell(hashed) for hashed in tree.consistency_proof(logs.subtrees(name), old, size)]

    def evidence(self, subject: Subject) -> bytes:
        with log.opened(self._folder) as logs:
            return pack.make(self._store, logs, subject)

    def rebuild(self) -> int:
        """Return how many entries there have been."""
        self._store.rebuild()
        return self._store.last_entry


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
def opened(url: str | None, watcher: connection.Watcher) -> Iterator[Desk | RemoteDesk]:
    connection.refuse_if_absent(url)
    with connection.connect(url, watcher) as ledger:
        if isinstance(ledger, Local):
            ledger.catch_up()
            yield Desk(ledger.folder.path, ledger.store)
        elif isinstance(ledger, Remote):
            yield RemoteDesk(ledger)
