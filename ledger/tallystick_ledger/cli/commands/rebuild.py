"""`tallystick rebuild`"""

import click

from tallystick_ledger.cli import options
from tallystick_ledger.cli.connect import TerminalProgress


@click.command()
@options.url
def command(url: str | None) -> None:
    """Make the views, and the tables that keep them fast, again from the entries.

    If state.sqlite is lost or damaged, that is made again too. No entry changes.
    A server keeps new events waiting meanwhile.
    """
    from tallystick_ledger.client import audit, connection
    from tallystick_ledger.client.local import Local

    connection.refuse_if_absent(url)
    with connection.connect(url, TerminalProgress()) as held:
        if isinstance(held, Local) and held.restore_state():
            click.echo("Made state.sqlite again from the events.")
    with audit.opened(url, TerminalProgress()) as ledger:
        entries = ledger.rebuild()
    click.echo(f"Rebuilt the views from {entries:,} entries.")
