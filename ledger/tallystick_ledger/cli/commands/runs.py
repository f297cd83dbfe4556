"""`tallystick runs`"""

import click

from tallystick_ledger.cli import options, output
from tallystick_ledger.cli.session import opened
from tallystick_ledger.reports import latest

_FOR_PEOPLE = "run, job, partition, status, outcome, verdict, started"


@click.command()
@options.url
@options.output_format
@click.option("--job", help="Only this job's runs.")
@click.option("--status", type=click.Choice(["running", "overdue", "ended", "sealed"]))
@click.option("--outcome", type=click.Choice(["succeeded", "failed", "aborted", "lost"]))
@click.option("--verdict", type=click.Choice(["balanced", "unbalanced", "unchecked"]))
@options.limit
def command(url: str | None, output_format: str, limit: int, **filters: str | None) -> None:
    """List runs, latest first."""
    given = {column: value for column, value in filters.items() if value is not None}
    with opened(url) as ledger:
        result = latest.runs(ledger, given, limit + 1, _FOR_PEOPLE if output_format == "table" else latest.COLUMNS)
    output.print_listing(
        result, limit, output_format, "No runs match." if given else "No runs yet. Try `tallystick demo`."
    )
