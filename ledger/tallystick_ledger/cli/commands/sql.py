"""`tallystick sql`"""

import sys

import click

from tallystick_ledger.cli import options, output
from tallystick_ledger.cli.connect import opened
from tallystick_ledger.store.ledger import MAX_LIMITS, Limits


@click.command()
@click.argument("query")
@options.url
@options.output_format
@click.option("--max-rows", type=click.IntRange(1, MAX_LIMITS.rows), default=Limits().rows, show_default=True)
@click.option(
    "--timeout",
    type=click.FloatRange(0, MAX_LIMITS.seconds, min_open=True),
    default=Limits().seconds,
    show_default=True,
    metavar="SECONDS",
)
def command(query: str, url: str | None, output_format: str, max_rows: int, timeout: float) -> None:
    """Run one read-only query, in DuckDB's SQL. With - it is read from standard input.

    `tallystick sql "show tables"` lists the views, and `describe runs` the columns of one.
    """
    text = sys.stdin.read().lstrip("\ufeff") if query == "-" else query
    with opened(url) as ledger:
        result = ledger.query(text, limits=Limits(max_rows, timeout))
    output.print_rows(result.columns, result.rows, output_format)
    if result.truncated:
        click.echo(f"Warning: truncated at the limit of {max_rows:,} rows. Narrow it, or raise --max-rows.", err=True)
