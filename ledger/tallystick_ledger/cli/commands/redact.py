"""`tallystick redact`"""

import click

from tallystick_ledger.cli import options, sending
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.client import connection
from tallystick_ledger.formatting import printable


@click.command()
@click.argument("run")
@options.reason
@options.by
@options.url
def command(run: str, reason: str, by: str | None, url: str | None) -> None:
    """Erase a sealed run's info, params, errors, record keys and raw bodies from the folder, for good.

    Names, figures and hashes stay, so `verify` passes, and reports the redaction with its reason.
    """
    from tallystick_ledger.retention import client

    if not reason.strip():
        raise click.UsageError("--reason is empty. Say why, for whoever reads the ledger later.")
    connection.refuse_if_absent(url)
    with opened(url) as ledger:
        count = client.redact(ledger, run, reason, by or sending.user())
    click.echo(printable(f"Redacted run {run}: {count:,} of its entries changed."))
    click.echo(
        "The text remains in earlier backups, exports, archives and evidence packs, in notifications that were sent, "
        "and on Kafka in the topics."
    )
