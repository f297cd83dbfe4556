"""`tallystick lineage`"""

from datetime import datetime
from typing import Any
from urllib.parse import urlencode

import click

from tallystick_ledger.cli import options
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.client.remote import Remote

_WAIT_SECONDS = 300


def _instant(context: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a time such as 2026-03-01 or 2026-03-01T02:00:00Z.") from None


@click.command()
@click.argument("name")
@options.url
@click.option("--upstream", is_flag=True, help="Only what it is made from.")
@click.option("--downstream", is_flag=True, help="Only what is made from it.")
@click.option("--depth", type=click.IntRange(0), help="Go through at most this many jobs in a row.  [default: all]")
@click.option("--as-of", metavar="TIME", callback=_instant, help="The graph as it was then. UTC, if it has no offset.")
@click.option("--since", metavar="TIME", callback=_instant, help="Leave out what no run has done since then.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["tree", "json", "mermaid", "dot", "table", "csv"]),
    default="tree",
    show_default=True,
)
def command(name: str, url: str | None, upstream: bool, downstream: bool, output_format: Any, **scope: Any) -> None:
    """Show what a dataset or job is made from, and what is made from it."""
    from tallystick_ledger.queries.lineage import Question, formats, load, trace

    question = Question(name, "both" if upstream == downstream else "upstream" if upstream else "downstream", **scope)
    with opened(url) as ledger:
        if isinstance(ledger, Remote):  # It has the graph in memory, so only the answer need travel.
            given = {key: value for key, value in question._asdict().items() if value is not None}
            query = urlencode(given | {"format": output_format}, errors="replace")
            text = ledger.get(f"/api/v1/lineage?{query}", _WAIT_SECONDS).decode()
        else:
            text = formats.render(trace(load(ledger), question), output_format)
    click.echo(text, nl=False)
