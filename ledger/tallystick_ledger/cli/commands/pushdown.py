"""`tallystick pushdown`"""

from typing import Any

import click

from tallystick_ledger.cli.file_options import key_options, named_key
from tallystick_ledger.errors import LedgerError


@click.command()
@click.argument("database", type=click.Choice(["postgres", "duckdb"]))
@click.argument("trailing", metavar="[MEASURE]...", nargs=-1)
@click.option("--table", metavar="NAME", help="Such as sales.orders, in the case that the database keeps it in.")
@click.option("--query", metavar="SQL", help="A SELECT to measure, in place of a table.")
@click.option("-m", "--measure", "measures", multiple=True, metavar="MEASURE", help="Repeat it.  [default: count]")
@key_options
def command(database: str, table: str | None, query: str | None, **given: Any) -> None:
    """Print the SQL that takes measures inside PostgreSQL or DuckDB.

    Run it with output as CSV, and pipe that to `tallystick checkpoint NAME --from-csv -`.
    """
    from tallystick.measuring.catalog import known
    from tallystick.sources.sql import query as queries

    if bool(table) == bool(query):
        raise click.UsageError("Give either --table NAME or --query SQL.")
    # The last line of a query may be a comment.
    source = queries.table(database, table) if table else f"(\n{(query or '').strip().removesuffix(';')}\n)"
    try:
        measures = known([*given["measures"], *given["trailing"]] or ["count"])
        click.echo(queries.statement(database, source, measures, named_key(given)))
    except ValueError as error:
        raise LedgerError(str(error)) from None
