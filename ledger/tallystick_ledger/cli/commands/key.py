"""`tallystick key`"""

import click

from tallystick_ledger.cli import options
from tallystick_ledger.cli.connect import TerminalProgress


@click.command()
@options.url
@click.option("--rotate", is_flag=True, help="Destroy the private key and make a new one. Old heads still verify.")
def command(url: str | None, rotate: bool) -> None:
    """Print the public keys that have signed the ledger's heads, oldest first, to give to an auditor."""
    from tallystick_ledger.client import audit

    with audit.opened(url, TerminalProgress()) as ledger:
        standing = ledger.rotate() if rotate else ledger.head()
    click.echo("\n".join(standing.keys))
