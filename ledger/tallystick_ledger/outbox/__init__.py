"""Messages that must reach another system: stored first, then sent until they are taken, across restarts."""

from tallystick_ledger.outbox.courier import Courier, Gone, Refused, Retry, Sender
from tallystick_ledger.outbox.storage import Batch, Message, Outbox

__all__ = ["Batch", "Courier", "Gone", "Message", "Outbox", "Refused", "Retry", "Sender"]
