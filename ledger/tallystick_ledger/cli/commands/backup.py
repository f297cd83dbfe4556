"""`tallystick backup`"""

from pathlib import Path

import click

from tallystick_ledger.cli import options
from tallystick_ledger.cli.connect import TerminalProgress
from tallystick_ledger.client import connection
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.formatting import printable
from tallystick_ledger.store.folder import Folder


@click.command()
@click.argument("target", metavar="NEW_FOLDER", type=click.Path(path_type=Path))
@options.url
def command(target: Path, url: str | None) -> None:
    """Copy the ledger's folder safely, even while it is in use.

    The copy holds every event that was acknowledged before the command began, and the folder's keys and settings.
    A server keeps new events waiting while it is made. To restore it, give it to --url.
    """
    from tallystick_ledger.client import backup

    source = connection.target_of(url)
    if source.kind in ("http", "kafka"):
        raise LedgerError(f"{source} is not a folder. Run this on the server's machine, with its folder as --url.")
    entries = backup.make(Folder(Path(source.address)), target, TerminalProgress().say)
    click.echo(printable(f"Copied {entries:,} entries and the inbox to {target}."))
