"""Messages that must reach another system: stored first, then sent until they are taken, across restarts."""

from tallystick_ledger.notify.outbox.dispatcher import Courier
from tallystick_ledger.notify.outbox.dispatcher import Gone
from tallystick_ledger.notify.outbox.dispatcher import Refused
from tallystick_ledger.notify.outbox.dispatcher import Retry
from tallystick_ledger.notify.outbox.dispatcher import Sender
from tallystick_ledger.notify.outbox.storage import Batch
from tallystick_ledger.notify.outbox.storage import Message
from tallystick_ledger.notify.outbox.storage import Outbox

__all__ = ["Batch", "Courier", "Gone", "Message", "Outbox", "Refused", "Retry", "Sender"]
