"""Rows as a table, JSON or CSV. Users' text stays text: it cannot steer a terminal or run in a spreadsheet."""

import csv
import io
import re
import sys
import unicodedata
from collections.abc import Sequence
from typing import Any

import click

from tallystick_ledger.results import Result
from tallystick_schemas import canonical, exact

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_INSTANT = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)(?:\.\d+)?Z")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: repr(match[0])[1:-1], text)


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


def as_csv(rows: Sequence[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([_inert(_text(value)) for value in row] for row in rows)
    return text.getvalue()


def table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[str]:
    cells = [[cell(value) for value in row] for row in rows]
    headings = [printable(name) for name in columns]
    widths = [max(map(_width, column)) for column in zip(headings, *cells, strict=True)]
    numeric = [
        bool(cells) and all(not row[i] or exact.number(row[i]) is not None for row in cells)
        for i in range(len(columns))
    ]

    def line(row: Sequence[str]) -> str:
        gaps = [" " * (width - _width(text)) for text, width in zip(row, widths, strict=True)]
        padded = (gap + text if right else text + gap for text, gap, right in zip(row, gaps, numeric, strict=True))
        return "  ".join(padded).rstrip()

    return [line(headings), line(["-" * width for width in widths]), *map(line, cells)]


def cell(value: Any) -> str:
    """A value for people to read. Times are in UTC, to the second."""
    text = _text(value)
    instant = _INSTANT.fullmatch(text)
    return f"{instant[1]} {instant[2]}Z" if instant else printable(text)


def _text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else canonical.dumps(value).decode()


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula. An apostrophe makes it text again."""
    is_formula = text[:1] in ("=", "+", "-", "@", "\t", "\r") and exact.number(text) is None
    return "'" + text if is_formula else text


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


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
