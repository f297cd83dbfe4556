"""`tallystick runs`"""

import click

from tallystick_ledger.cli import options, output
from tallystick_ledger.cli.session import opened
from tallystick_ledger.results import MOST

_FOR_PEOPLE = "run, job, partition, status, outcome, verdict, started"
_FOR_PROGRAMS = "run, job, parent, partition, status, outcome, verdict, complete, started, ended, sealed, info"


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
    where = " and ".join(f"{column} = ?" for column in given) or "true"
    columns = _FOR_PEOPLE if output_format == "table" else _FOR_PROGRAMS
    with opened(url) as ledger:
        listing = f"select {columns} from runs where {where} order by started desc limit {limit + 1}"
        result = ledger.query(listing, list(given.values()), MOST)
    output.print_listing(
        result, limit, output_format, "No runs match." if given else "No runs yet. Try `tallystick demo`."
    )
