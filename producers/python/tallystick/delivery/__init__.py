"""Getting events to the ledger without ever failing or stalling the job."""

from tallystick.delivery.channel import Destination, open_channel
from tallystick.delivery.outbox import Outbox
from tallystick.delivery.transports import Undelivered, open_transport

__all__ = ["Destination", "Outbox", "Undelivered", "open_channel", "open_transport"]
