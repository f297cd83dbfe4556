"""Messages that must reach another system: stored first, then sent until they are taken, across restarts."""

from tallystick_ledger.notify.outbox.dispatcher import Dispatcher, Gone, Refused, Retry, Sender
from tallystick_ledger.notify.outbox.storage import Batch, Message, Outbox

__all__ = ["Batch", "Dispatcher", "Gone", "Message", "Outbox", "Refused", "Retry", "Sender"]
