"""Signing, verifying and exporting a ledger's audit logs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tallystick_ledger.audit import log, pack, proofs, shared_log, signed_notes, signing, verify_ledger
from tallystick_ledger.audit.log import Log, Name
from tallystick_ledger.audit.scope import Subject
from tallystick_ledger.audit.shared_log import SharedLog
from tallystick_ledger.audit.sharing import Sharing
from tallystick_ledger.audit.signing import SignedHeads
from tallystick_ledger.audit.verify_ledger import Verification
from tallystick_ledger.errors import QueryError
from tallystick_ledger.store.database import Store


class Audit:
    """`sharing` is that of a server on Kafka. A folder that such a server has left signs as far as it had come."""

    def __init__(self, folder: Path, store: Store, sharing: Sharing | None = None) -> None:
        self._folder, self._store, self._sharing = folder, store, sharing

    def head(self) -> SignedHeads:
        with self._signing() as logs:
            return signing.sign(logs)

    def rotate(self) -> SignedHeads:
        with self._signing() as logs:
            return signing.rotate(logs)

    def verify(self) -> tuple[SignedHeads, Verification]:
        """It signs nothing, so it needs no private key."""
        if self._sharing:
            self._sharing.await_others()
        with self._store.auditing, log.opened(self._folder, self._store) as own:
            signed = signing.last_heads(own)
            found = verify_ledger.verify(self._store, own, signed)
            if shared_log.exists(self._folder):
                with shared_log.opened(own) as shared:
                    signed = signing.last_heads(shared)
                    found.add(shared.problems(signed))
            return signed, found

    def consistency(self, name: Name, old: int, size: int) -> list[str]:
        if self._sharing:
            self._sharing.await_others()
        with self._logs(None) as logs:
            if not 0 <= old <= size:
                raise QueryError(f"A log cannot grow from {old} leaves to {size}.")
            if size > logs.size(name):
                return []
            return [signed_notes.spell(hashed) for hashed in proofs.consistency_proof(logs.subtrees(name), old, size)]

    def evidence(self, subject: Subject) -> bytes:
        with self._store.auditing, self._signing() as logs:
            return pack.make(self._store, logs, subject)

    def rebuild(self) -> int:
        """Return how many entries there have been."""
        self._store.rebuild()
        return self._store.last_entry

    @contextmanager
    def _logs(self, store: Store | None) -> Iterator[Log]:
        """Those that are signed."""
        with log.opened(self._folder, store) as own:
            if not shared_log.exists(self._folder):
                yield own
                return
            with shared_log.opened(own) as shared:
                yield shared

    @contextmanager
    def _signing(self) -> Iterator[Log]:
        if self._sharing:
            self._sharing.await_entries()
        with self._logs(self._store) as logs:
            yield logs
            if isinstance(logs, SharedLog):
                signing.signer(logs.own)  # From now on this folder's key is missed if it goes.
            if self._sharing:
                self._sharing.announce(signing.last_heads(logs))
