"""`tallystick rebuild`"""

import click

from tallystick_ledger.cli import options
from tallystick_ledger.cli.connect import TerminalProgress


@click.command()
@options.url
def command(url: str | None) -> None:
    """Make the views, and the tables that keep them fast, again from the entries.

    No entry changes, and nobody is notified. A server keeps new events waiting meanwhile.
    """
    from tallystick_ledger.client import audit

    with audit.opened(url, TerminalProgress()) as ledger:
        entries = ledger.rebuild()
    click.echo(f"Rebuilt the views from {entries:,} entries.")
