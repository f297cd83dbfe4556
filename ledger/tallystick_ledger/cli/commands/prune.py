"""`tallystick prune`"""

from datetime import UTC, datetime
from pathlib import Path

import click

from tallystick_ledger.cli import options, sending
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.client import connection
from tallystick_ledger.formatting import cell, counted
from tallystick_schemas import times


@click.command()
@click.option(
    "--before", required=True, metavar="AGE|TIME", help="Such as 365d, or 2025-01-01. A time with no zone is in UTC."
)
@options.archive
@options.by
@options.url
def command(before: str, archive: Path | None, by: str | None, url: str | None) -> None:
    """Drop old runs for good, but for those that current data, open alerts and each job's last run rest on.

    Trust, open alerts and plans stay as they are, and `verify` passes. Events from before the horizon are refused.
    """
    from tallystick_ledger.retention import client

    horizon = _horizon(before)
    connection.refuse_if_absent(url)
    with opened(url) as ledger:
        pruned = client.prune(ledger, horizon, by or sending.user(), archive)
    click.echo(f"Dropped {counted(pruned.dropped, 'run')} from before {cell(pruned.horizon)}.")
    if archive and pruned.dropped:
        click.echo(f"They are in {archive} as Parquet.")
    click.echo(
        f"The ledger holds {counted(pruned.left, 'sealed run')}, of which {pruned.older:,} are older but needed."
    )


def _horizon(before: str) -> int:
    now = times.micros(datetime.now(UTC))
    try:
        moment = datetime.fromisoformat(before)
    except ValueError:
        return now - options.microseconds("--before", before)
    if (horizon := times.micros(moment if moment.tzinfo else moment.replace(tzinfo=UTC))) > now:
        raise click.BadParameter(
            "it lies in the future, and would turn away every run until then.", param_hint="--before"
        )
    return horizon
