"""Printing rows as a table, JSON or CSV."""

import sys
from collections.abc import Sequence
from typing import Any

import click

from tallystick_ledger.formatting import as_csv, table
from tallystick_ledger.store.ledger import Result
from tallystick_schemas import canonical


def print_rows(columns: Sequence[str], rows: Sequence[Sequence[Any]], output_format: str) -> None:
    if output_format == "json":
        names = _distinct(columns)
        lines = [canonical.dumps(dict(zip(names, row, strict=True))).decode() for row in rows]
        click.echo("[\n" + ",\n".join(lines) + "\n]" if lines else "[]")
    elif output_format == "csv":
        click.echo(as_csv([columns, *rows]), nl=False, color=not sys.stdout.isatty())  # A file gets every byte.
    else:
        click.echo("\n".join(table(columns, rows)))


def print_listing(result: Result, limit: int, output_format: str, when_empty: str) -> None:
    """Print a query that asked for one row more than `limit`, and say if that one came."""
    if result.rows or output_format != "table":
        print_rows(result.columns, result.rows[:limit], output_format)
    else:
        click.echo(when_empty)
    if len(result.rows) > limit:
        click.echo(f"These are the first {limit:,}. For more, raise --limit.", err=True)


def _distinct(columns: Sequence[str]) -> list[str]:
    """A query can give two columns one name, and a JSON object cannot."""
    names: dict[str, None] = {}
    for column in columns:
        name, copy = column, 1
        while name in names:
            copy += 1
            name = f"{column}_{copy}"
        names[name] = None
    return list(names)
