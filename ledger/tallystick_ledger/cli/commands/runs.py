"""`tallystick runs`"""

import click

from tallystick_ledger.cli import options, output
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.queries import jobs, listing
from tallystick_ledger.store.ledger import Result

_FOR_PEOPLE = "run, job, partition, status, outcome, verdict, started"
_OPEN_ALERTS = (
    "select run, string_agg(distinct rule, ', ' order by rule) from alerts where state != 'resolved' group by 1"
)


@click.command()
@options.url
@options.output_format
@click.option("--job", help="Only this job's runs, under any name that it has had.")
@click.option("--status", type=click.Choice(["running", "overdue", "ended", "sealed"]))
@click.option("--outcome", type=click.Choice(["succeeded", "failed", "aborted", "lost"]))
@click.option("--verdict", type=click.Choice(["balanced", "unbalanced", "unchecked"]))
@options.limit
def command(url: str | None, output_format: str, limit: int, **filters: str | None) -> None:
    """List runs, latest first."""
    columns = _FOR_PEOPLE if output_format == "table" else f"{listing.RUNS.columns}, info"
    with opened(url) as ledger:
        given = jobs.with_former_names(ledger, filters)
        found = listing.page(ledger, listing.RUNS._replace(columns=columns), given, limit=limit + 1).items
        # A verdict speaks only of the checks within its run, so it is never shown without these.
        rules = dict(map(tuple, ledger.query(_OPEN_ALERTS).rows))
    result = Result([*columns.split(", "), "open_alerts"], [[*run.values(), rules.get(run["run"])] for run in found])
    when_empty = "No runs match." if any(filters.values()) else "No runs yet. Try `tallystick demo`."
    output.print_listing(result, limit, output_format, when_empty)
