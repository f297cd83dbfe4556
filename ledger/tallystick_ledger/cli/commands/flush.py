"""`tallystick flush`"""

import time
from contextlib import closing

import click

from tallystick_ledger.cli import options
from tallystick_ledger.client.connection import target_of
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.formatting import printable

_PATIENCE_SECONDS = 60


@click.command()
@options.url
def command(url: str | None) -> None:
    """Deliver the events that finished jobs left in this machine's outbox.

    A job that is still running delivers its own.
    """
    from tallystick.delivery import Outbox, Undelivered, open_transport
    from tallystick.delivery.outbox import Busy

    target = target_of(url)
    outbox, sent, deadline = Outbox(target), 0, time.monotonic() + _PATIENCE_SECONDS
    with closing(open_transport(target)) as transport:
        while True:
            try:
                for count in outbox.deliver_backlog(transport):
                    sent += count
                break
            except Undelivered as error:
                if not isinstance(error, Busy) or time.monotonic() > deadline:
                    raise LedgerError(
                        f"{target} is not taking events ({error}). {sent:,} were delivered, and the rest still wait."
                    ) from None
                time.sleep(0.1)
    click.echo(printable(f"Delivered {sent:,} event(s) to {target}." if sent else f"Nothing waits for {target}."))
    for other in outbox.others():
        click.echo(printable(f"Events also wait for {other}. Pass it as --url to deliver them."), err=True)
