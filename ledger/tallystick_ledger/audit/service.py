"""Signing, verifying and exporting a ledger's audit logs."""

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

class Desk:
    def __init__(self, folder: Path, store: Store) -> None:
        self._folder, self._store = folder, store

    def head(self) -> Standing:
        with log.opened(self._folder, self._store) as logs:
            return signing.sign(logs)

    def rotate(self) -> Standing:
        with log.opened(self._folder, self._store) as logs:
            return signing.rotate(logs)

    def verify(self) -> tuple[Standing, Findings]:
        """It signs nothing, so it needs no private key."""
        with log.opened(self._folder, self._store) as logs:
            standing = signing.standing(logs)
            return standing, verify_ledger.verify(self._store, logs, standing)

    def consistency(self, name: Name, old: int, size: int) -> list[str]:
        with log.opened(self._folder) as logs:
            if not 0 <= old <= size:
                raise QueryError(f"A log cannot grow from {old} leaves to {size}.")
            if size > logs.size(name):
                return []
            return [signed_notes.spell(hashed) for hashed in proofs.consistency_proof(logs.subtrees(name), old, size)]

    def evidence(self, subject: Subject) -> bytes:
        with log.opened(self._folder) as logs:
            return pack.make(self._store, logs, subject)

    def rebuild(self) -> int:
        """Return how many entries there have been."""
        self._store.rebuild()
        return self._store.last_entry


