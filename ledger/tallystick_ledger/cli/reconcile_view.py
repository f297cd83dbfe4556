"""A reconciliation for the terminal. With JSON or CSV, the records alone go to standard output."""

import shlex
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import click

from tallystick.reconciling.records import Record, Values
from tallystick.reconciling.report import Reconciliation
from tallystick.reconciling.terms import Terms
from tallystick_ledger.formatting import as_csv, counted, figure, printable, shortened, table
from tallystick_schemas import canonical

_RECORDS_A_WRITE = 2_000
_MOST_NAMES = 12
_LONGEST_VALUE = 60


def show(found: Reconciliation, terms: Terms, limit: int | None, output_format: str) -> None:
    for line in _summary(found, terms):
        click.echo(printable(line), err=output_format != "table")
    show_records(found.records, sum(found.counts.values()), terms, limit, output_format)


def show_records(records: Iterable[Record], total: int, terms: Terms, limit: int | None, output_format: str) -> None:
    is_table = output_format == "table"
    columns = list(Record._fields if terms.values else Record._fields[:3])
    if not is_table:
        (_write_json if output_format == "json" else _write_csv)(columns, records)
    elif lines := _for_people(records, values=terms.values):
        click.echo("\n" + "\n".join(lines))
    if limit is not None and total > limit:
        click.echo(
            f"These are the first {limit:,} of {total:,}. For more, raise --limit or pass --format csv.", err=True
        )


def _summary(found: Reconciliation, terms: Terms) -> Iterator[str]:
    count = next((check for check in found.checks if check.measure == "count" and not check.group), None)
    for role, location, rows in (
        ("source", found.source, count and count.expected),
        ("target", found.target, count and count.actual),
    ):
        yield f"{role}  {location}" + (f", {counted(int(rows), 'row')}" if rows else "")
    yield f"result  {_result(found, terms)}"
    yield f"run     {found.run}"
    for side, names in found.only_in.items():
        listed = ",".join(names)
        yield f"Only the {side} has {_some(names)}. To settle that, pass --ignore {shlex.quote(listed)} or --rename."
    yield from _of_the_checks(found)
    if terms.settle is not None:
        yield (
            f"A record counts only if it still differed after {terms.settle:g} s, with its source row unmoved. "
            "If the copy lags by more than that, raise --settle."
        )
    yield from found.hints


def _of_the_checks(found: Reconciliation) -> Iterator[str]:
    for check in found.checks:
        if check.group or check.measure == "count" or check.measure.startswith("fingerprint("):
            continue
        if check.ok is False:
            yield f"{check.measure} is {figure(check.actual)} in the target, against {figure(check.expected)}."
        elif check.ok is None:
            yield f"{check.measure} is not checked: {check.reason}."
    groups: dict[str, list[str]] = {}
    for check in found.checks:
        if check.group and check.ok is False:
            is_hash = check.measure.startswith("fingerprint(")
            text = f"{check.measure} is {figure(check.actual)}, against {figure(check.expected)}"
            groups.setdefault(check.group, []).extend([] if is_hash else [text])
    for group, texts in islice(groups.items(), _MOST_NAMES):
        yield f"In {group}, {'; '.join(texts) or 'rows differ'}."
    if len(groups) > _MOST_NAMES:
        yield f"{len(groups):,} groups differ in all. The view `checks` has each."


def _result(found: Reconciliation, terms: Terms) -> str:
    if found.estimate is not None:
        return (
            f"DIFFERENT: about {found.estimate:,} rows, too many to name inside the database. "
            "Narrow it with --where, or leave out --in-database."
        )
    by_column = [f"{name} in {count:,}" for name, count in found.changes_by_column.items()]
    changes = ", ".join(
        f"{count:,} {change}" + (f" ({_some(by_column)})" if change == "changed" and by_column else "")
        for change, count in found.counts.items()
    )
    if found.verdict == "different":
        return f"DIFFERENT: {changes or 'the figures differ.' + ' To name the records, pass --key.' * (not terms.key)}"
    is_whole = any(check.measure.startswith("fingerprint(") and check.ok for check in found.checks)
    same = f"equal in {counted(len(found.compared), 'column')}" if is_whole else "equal in the measures taken"
    return (
        same
        if found.verdict == "equal"
        else f"UNCHECKED: {changes or 'not all could be compared'}, and otherwise {same}"
    )


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:_MOST_NAMES]) + (f" and {len(listed) - _MOST_NAMES:,} more" * (len(listed) > _MOST_NAMES))


def _for_people(records: Iterable[Record], *, values: bool) -> list[str]:
    if values:
        header, rows = ["key", "change", "column", "source", "target"], [r for one in records for r in _by_column(one)]
    else:
        header, rows = ["key", "change", "columns"], [[one.key, one.change, _some(one.columns)] for one in records]
    return list(table(header, rows)) if rows else []


def _by_column(record: Record) -> list[list[str]]:
    names = list(record.source or record.target or [""])
    rows = [[name, _value(record.source, name), _value(record.target, name)] for name in names[:_MOST_NAMES]]
    rows += [[f"and {len(names) - _MOST_NAMES:,} more", "", ""]] if len(names) > _MOST_NAMES else []
    return [[record.key, record.change, *rows[0]], *(["", "", *row] for row in rows[1:])]


def _value(values: Values | None, name: str) -> str:
    if values is None:
        return ""
    if (value := values[name]) is None:
        return "null"
    text = shortened(value, _LONGEST_VALUE)
    return repr(text) if value.strip() != value or value in ("", "null") else text


def _write_json(columns: list[str], records: Iterable[Record]) -> None:
    opening = "[\n"
    for batch in _batches(records):
        lines = (canonical.dumps(dict(zip(columns, record, strict=False))).decode() for record in batch)
        click.echo(opening + ",\n".join(lines), nl=False)
        opening = ",\n"
    click.echo("[]" if opening == "[\n" else "\n]")


def _write_csv(columns: list[str], records: Iterable[Record]) -> None:
    click.echo(as_csv([columns]), nl=False)
    for batch in _batches(records):
        rows = [[record.key, record.change, ",".join(record.columns), *record[3 : len(columns)]] for record in batch]
        click.echo(as_csv(rows), nl=False, color=not sys.stdout.isatty())  # A file gets every byte.


def _batches(records: Iterable[Any]) -> Iterator[list[Any]]:
    remaining = iter(records)
    while batch := list(islice(remaining, _RECORDS_A_WRITE)):
        yield batch
