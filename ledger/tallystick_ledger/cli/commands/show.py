"""`tallystick show`"""

import click

from tallystick_ledger.cli import options, output, run_view
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.queries import lookup, runs
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.store.ledger import Ledger

_HISTORY = """
    select changed, state, run, message from (from alert_history where alert = ? order by change desc limit 10)
    order by change
"""


@click.command()
@click.argument("name", metavar="RUN|ALERT")
@options.url
@click.option("--format", "output_format", type=click.Choice(["table", "json"]), default="table", show_default=True)
@click.option("--all", "everything", is_flag=True, help="Leave out no checkpoint of a long run.")
def command(name: str, url: str | None, output_format: str, everything: bool) -> None:
    """Show a run as a statement of its figures, or an alert with what to do next.

    The start of an id is enough, and a job's name means its latest run.
    """
    with opened(url) as ledger:
        found = _find(ledger, name)
    if output_format == "json":
        output.print_rows(list(found), [list(found.values())], output_format)
    elif "history" in found:
        click.echo("\n".join(run_view.alert_lines(found, found["history"])))
    else:
        click.echo("\n".join(run_view.run_lines(found, everything=everything)))


def _find(ledger: Ledger, name: str) -> Row:
    run = lookup.run_named(ledger, name)
    if run is None and (alert := lookup.alert_named(ledger, name)) is not None:
        from tallystick_ledger.queries.alerts import brief

        history = ledger.query(_HISTORY, [alert["alert"]])
        return alert | {"history": history.records(), "briefing": brief(ledger, alert).model_dump()}
    if (run := run or lookup.run_meant(ledger, name)) is None:
        raise LedgerError(
            f"The ledger has no run, job or alert {name!r}. `tallystick runs` and `tallystick alerts` list them."
        )
    return runs.run_report(ledger, run)
