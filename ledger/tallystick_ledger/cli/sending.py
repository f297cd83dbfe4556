"""Sending events from a command, to any kind of URL."""

import getpass
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from tallystick_ledger.cli.connect import TerminalProgress, opened
from tallystick_ledger.client import connection
from tallystick_ledger.errors import LedgerError
from tallystick_schemas import canonical

if TYPE_CHECKING:
    from tallystick_schemas.submission import Receipt

Submit = Callable[[list[bytes]], "Receipt"]


@contextmanager
def sender(url: str | None, progress: TerminalProgress | None = None) -> Iterator[Submit]:
    target = connection.target_of(url)
    if target.kind != "kafka":
        with opened(url, progress) as ledger:
            yield ledger.submit
        return

    from tallystick.delivery.transports import Undelivered, open_transport
    from tallystick_stream.fold.route import Router

    def submit(messages: list[bytes]) -> "Receipt":
        # What is rejected goes too, so that the workers keep it as a stray.
        transport.deliver(messages)
        return Router().route(messages, 0)

    try:
        with closing(open_transport(target)) as transport:
            yield submit
    except Undelivered as error:
        raise LedgerError(f"{target} did not take the events: {error}. Sending them again is safe.") from None


def annotate(submit: Submit, by: str | None, **fields: Any) -> None:
    """Send an acknowledgement or a retraction. Its id makes a retry count once."""
    given = {name: value for name, value in fields.items() if value is not None}
    receipt = submit([canonical.dumps(given | {"id": uuid.uuid4().hex, "by": by or user()})])
    if receipt.rejected:
        raise LedgerError(receipt.rejected[0][1])


def user() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return None
