"""`tallystick alerts`"""

import time

import click

from tallystick_ledger.cli import options, output
from tallystick_ledger.cli.session import opened
from tallystick_ledger.results import MOST
from tallystick_schemas import canonical

_FOR_PEOPLE = "alert, rule, state, job, partition, raised, message"
_POLL_SECONDS = 1


@click.command()
@options.url
@options.output_format
@click.option("--all", "everything", is_flag=True, help="Include the resolved ones.")
@click.option("--job", help="Only this job's alerts.")
@click.option("--dataset", help="Only this dataset's alerts.")
@click.option("--rule", help="Only this rule's alerts.")
@click.option("--follow", is_flag=True, help="Then print each change as it happens; as JSON, one object a line.")
@options.limit
def command(
    url: str | None, output_format: str, everything: bool, follow: bool, limit: int, **filters: str | None
) -> None:
    """List the open alerts: those firing first, then those acknowledged, latest first."""
    given = {column: value for column, value in filters.items() if value is not None}
    where = " and ".join(f"{column} = ?" for column in given) or "true"
    columns = _FOR_PEOPLE if output_format == "table" else "*"
    with opened(url) as ledger:
        ((seen,),) = ledger.query("select coalesce(max(change), 0) from alert_history").rows if follow else [[0]]
        result = ledger.query(
            f"select {columns} from alerts where {where} and ({everything} or state != 'resolved') "
            f"order by state = 'resolved', state = 'acknowledged', raised desc limit {limit + 1}",
            list(given.values()),
            MOST,
        )
    if follow and output_format == "json":
        _print_changes(result.columns, result.rows[:limit], output_format)
    else:
        output.print_listing(result, limit, output_format, "No alerts." if everything else "No open alerts.")
    names = ", ".join(f'"{name}"' for name in result.columns)
    while follow:
        time.sleep(_POLL_SECONDS)
        with opened(url) as ledger:
            changes = f"select {names}, change from alert_history where {where} and change > ? order by change"
            rows = ledger.query(changes, [*given.values(), seen]).rows
        seen = rows[-1][-1] if rows else seen
        _print_changes(result.columns, [row[:-1] for row in rows], output_format)


def _print_changes(columns: list[str], rows: list[list[object]], output_format: str) -> None:
    for row in rows:
        if output_format == "json":
            click.echo(canonical.dumps(dict(zip(columns, row, strict=True))))
        elif output_format == "csv":
            click.echo(output.as_csv([row]), nl=False)
        else:
            click.echo("  ".join(output.cell(value) for value in row if value is not None))
