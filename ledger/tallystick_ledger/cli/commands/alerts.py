"""`tallystick alerts`"""

import time
from collections.abc import Iterator

import click

from tallystick_ledger.cli import options, output
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.client.remote import Remote, Unreachable
from tallystick_ledger.formatting import as_csv, cell, printable
from tallystick_ledger.queries import changes
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.store.ledger import MAX_LIMITS, Ledger
from tallystick_schemas import canonical

_FOR_PEOPLE = "alert, rule, state, job, partition, raised, message"
_LAST_CHANGE = "select coalesce(max(change), 0) from alert_history"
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
        ((seen,),) = ledger.query(_LAST_CHANGE).rows if follow else [[0]]
        result = ledger.query(
            f"select {columns} from alerts where {where} and ({everything} or state != 'resolved') "
            f"order by state = 'resolved', state = 'acknowledged', raised desc limit {limit + 1}",
            list(given.values()),
            MAX_LIMITS,
        )
    if follow and output_format == "json":
        _print_changes(result.columns, result.rows[:limit], output_format)
    else:
        output.print_listing(result, limit, output_format, "No alerts." if everything else "No open alerts.")
    for change in _changes(url, seen, given) if follow else ():
        _print_changes(result.columns, [[change.get(column) for column in result.columns]], output_format)


def _changes(url: str | None, seen: int, given: dict[str, str]) -> Iterator[Row]:
    """From the server's stream, or by looking at the folder. A server may come and go, and nothing is missed."""
    is_away = False
    while True:
        try:
            with opened(url) as ledger:
                found, seen = ([], seen) if isinstance(ledger, Remote) else _look(ledger, seen, given)
            yield from found
            if isinstance(ledger, Remote):
                for place, change in ledger.stream(kind="alert", after=seen, **given):
                    seen, is_away = place, False
                    yield from filter(None, [change])
        except Unreachable as error:
            if not is_away:
                click.echo(f"{printable(str(error))} Trying again.", err=True)
            is_away = True
        time.sleep(_POLL_SECONDS)


def _look(ledger: Ledger, seen: int, given: dict[str, str]) -> tuple[list[Row], int]:
    ((last,),) = ledger.query(_LAST_CHANGE).rows
    found, seen = changes.between(ledger, seen, max(last, seen), ["alert"], given)
    return [change.row for change in found], seen


def _print_changes(columns: list[str], rows: list[list[object]], output_format: str) -> None:
    for row in rows:
        if output_format == "json":
            click.echo(canonical.dumps(dict(zip(columns, row, strict=True))))
        elif output_format == "csv":
            click.echo(as_csv([row]), nl=False)
        else:
            click.echo("  ".join(cell(value) for value in row if value is not None))
