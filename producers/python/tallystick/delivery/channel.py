"""One run's way to its ledger."""

import time
from contextlib import suppress
from typing import Protocol

from tallystick.delivery.background import BackgroundSender
from tallystick.delivery.outbox import Outbox
from tallystick.delivery.spool import HeldClaim, Writer
from tallystick.delivery.transports import FolderTransport, Undelivered, inbox_of
from tallystick.settings import Target

_BACKLOG_SECONDS = 0.5


class Destination(Protocol):
    """No method raises, and only `close` waits for the ledger."""

    def send(self, event: bytes, *, last: bool = False) -> None: ...

    def beat(self, heartbeat: bytes) -> None: ...

    def close(self, deadline: float) -> bool:
        """Whether the ledger has every event by then, on the monotonic clock. If not, the user has been told."""


class Inbox:
    """Writes straight into an embedded ledger's folder, and turns to the outbox if that fails."""

    def __init__(self, target: Target, claim_for: str | None) -> None:
        self._target = target
        self._writer = Writer(inbox_of(target.address))
        self._claim_for = claim_for
        self._claim: HeldClaim | None = None
        self._sender: BackgroundSender | None = None
        self._backlog_due = True

    def send(self, event: bytes, *, last: bool = False) -> None:
        self._stake_claim()  # First, so that no kill leaves a start without one. Again below, once the folder is made.
        if not self._sender and not self._append(event, last):
            self._writer.close()
            self._sender = BackgroundSender(self._target)
        if self._sender:
            self._sender.send(event, last=last)
        self._stake_claim()

    def beat(self, heartbeat: bytes) -> None:
        if self._sender:
            self._sender.beat(heartbeat)
        else:
            with suppress(OSError):
                self._writer.append(heartbeat)

    def close(self, deadline: float) -> bool:
        delivered = self._sender.close(deadline) if self._sender else True
        self._writer.close()
        # An end that waits in the outbox is still an end: the run must not be taken for dead.
        if self._claim:
            self._claim.release()
        return delivered

    def _append(self, event: bytes, last: bool) -> bool:
        if (self._backlog_due or last) and not self._deliver_backlog():
            return False
        try:
            self._writer.append(event)
        except OSError:
            return False
        return True

    def _deliver_backlog(self) -> bool:
        """False if there is more than the job should wait for, which leaves it to the background sender."""
        self._backlog_due = False
        deadline = time.monotonic() + _BACKLOG_SECONDS
        transport = FolderTransport(self._target.address)
        try:
            return all(time.monotonic() < deadline for _ in Outbox(self._target).deliver_backlog(transport))
        except Undelivered:
            return False
        finally:
            transport.close()

    def _stake_claim(self) -> None:
        if self._claim_for and not self._claim:
            with suppress(OSError):
                self._claim = HeldClaim(inbox_of(self._target.address), self._claim_for)


def open_channel(target: Target, claim_for: str | None = None) -> Destination:
    """`claim_for` is the run that counts as lost if this process dies."""
    return Inbox(target, claim_for) if target.kind == "folder" else BackgroundSender(target)
