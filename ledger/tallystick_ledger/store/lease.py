"""What the servers of one ledger share: a lease that one of them holds at a time, and records that outlive it."""

from collections.abc import Callable, Mapping
from typing import Protocol

from tallystick_ledger.errors import LedgerError

Listener = Callable[[str, bytes], None]
"""Takes a key less its prefix, and the value. It must be quick."""


class LeaseLost(LedgerError):
    """This server may no longer act for the others."""


class Tenure(Protocol):
    """One unbroken hold of the lease. It begins once this ledger has all that the last holder's had."""

    def records(self, prefix: str) -> dict[str, bytes]:
        """By their keys less the prefix."""

    def commit(self, changes: Mapping[str, bytes | None]) -> None:
        """Store all or none, or raise LeaseLost. Its return proves that no other server had taken over."""

    def resign(self) -> None:
        """Give the other servers a turn."""


class Lease(Protocol):
    """Every method may be called from any thread."""

    @property
    def tenure(self) -> Tenure | None: ...

    def listen(self, prefix: str, listener: Listener) -> None:
        """Before the lease is started. Records with this prefix go to the listener, and are not kept."""

    def tell(self, key: str, value: bytes | None) -> None:
        """Write a record that needs no lease. It waits in memory while Kafka is away."""

    def await_ledger(self, seconds: float) -> bool:
        """Whether this ledger has all that the holder's had when it wrote the records that have been read."""
