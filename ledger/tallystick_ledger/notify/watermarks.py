"""How far each receiver has been told, kept apart from the outbox, where the entries come from.

A folder cannot tell from its own files whether its server was merely down, or is a restored copy of one that went on.
"""

import json
from hashlib import sha256
from typing import Protocol

from tallystick_ledger.notify.settings import Receiver
from tallystick_ledger.queries.changes import Kind
from tallystick_ledger.store.database import Store

Mark = dict[Kind, int]
"""The time, in microseconds, of the latest change of each kind that needs no more telling."""


class Watermarks(Protocol):
    shared_before: float | None
    """Other servers may have told of what happened before this time, even if there is no mark."""

    def read(self, receiver: Receiver) -> Mark: ...


def identity(receiver: Receiver) -> str:
    """By address, so that a trial server with receivers of its own cannot silence the real one."""
    return sha256(receiver.address.encode()).hexdigest()[:16]


class LedgerWatermarks:
    shared_before: float | None = None

    def __init__(self, store: Store) -> None:
        self._store = store

    def read(self, receiver: Receiver) -> Mark:
        mark: Mark = json.loads(self._store.fact(f"told {identity(receiver)}") or "{}")
        return mark

    def write(self, receiver: Receiver, mark: Mark) -> None:
        self._store.set_fact(f"told {identity(receiver)}", json.dumps(mark))
