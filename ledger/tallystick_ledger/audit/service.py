"""Signing, verifying and exporting a ledger's audit logs."""

from pathlib import Path

from tallystick_ledger.audit import log, pack, proofs, signed_notes, signing, verify_ledger
from tallystick_ledger.audit.log import Name
from tallystick_ledger.audit.scope import Subject
from tallystick_ledger.audit.signing import SignedHeads
from tallystick_ledger.audit.verify_ledger import Verification
from tallystick_ledger.errors import QueryError
from tallystick_ledger.store.database import Store


class Audit:
    def __init__(self, folder: Path, store: Store) -> None:
        self._folder, self._store = folder, store

    def head(self) -> SignedHeads:
        with log.opened(self._folder, self._store) as logs:
            return signing.sign(logs)

    def rotate(self) -> SignedHeads:
        with log.opened(self._folder, self._store) as logs:
            return signing.rotate(logs)

    def verify(self) -> tuple[SignedHeads, Verification]:
        """It signs nothing, so it needs no private key."""
        with log.opened(self._folder, self._store) as logs:
            signed = signing.last_heads(logs)
            return signed, verify_ledger.verify(self._store, logs, signed)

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
