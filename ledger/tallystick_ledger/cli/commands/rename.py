"""`tallystick rename`"""

import click

from tallystick_ledger.cli import options
from tallystick_ledger.cli.commands.retire import retire


@click.command()
@click.argument("old")
@click.argument("new")
@click.option("--reason", default="It was renamed.", help="Why, for whoever reads the ledger later.")
@options.by
@options.url
def command(old: str, new: str, reason: str, by: str | None, url: str | None) -> None:
    """Give a job a new name, which takes over its declaration and lists its runs. The old name is retired."""
    if old == new:
        raise click.UsageError("Give two different names.")
    retire(old, new, reason, by, url)
