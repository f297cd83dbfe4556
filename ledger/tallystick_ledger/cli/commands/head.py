"""`tallystick head`"""

import click

from tallystick_ledger.cli import options
from tallystick_ledger.cli.connect import TerminalProgress


@click.command()
@options.url
@click.option("--log", "only", type=click.Choice(["seals", "journal"]), help="Print this log's head alone.")
def command(url: str | None, only: str | None) -> None:
    """Print the signed heads of the ledger's logs, to keep where its owner cannot change them.

    Append them to a file as often as you like. `tallystick verify --since FILE` then proves that the ledger only grew.
    """
    from tallystick_ledger.client import audit

    with audit.opened(url, TerminalProgress()) as ledger:
        heads = ledger.head().heads
    # As bytes, since the signature's dash must be UTF-8 in any locale.
    click.echo("\n".join(heads[name] for name in ("seals", "journal") if only in (None, name)).encode(), nl=False)
