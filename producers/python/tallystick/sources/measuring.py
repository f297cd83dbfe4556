"""Measures of a table. A database adds and counts by itself, but sending rows costs it far less than hashing them."""

from collections.abc import Sequence
from contextlib import suppress

from tallystick.errors import ColumnNotFound, MeasureError
from tallystick.measuring.names import Measure, path_of
from tallystick.measuring.reading import Results, take
from tallystick.sources import operands
from tallystick.sources.base import Selection, Source
from tallystick.sources.databases.base import Database
from tallystick.sources.databases.cursors import AlchemyTable
from tallystick.sources.files.source import FileSource
from tallystick.sources.operands import OperandScan
from tallystick.sources.sql.scan import NeedsRows


def results(source: Source, measures: Sequence[Measure], where: str | None, *, in_database: bool) -> Results:
    if isinstance(source, FileSource) and not where:
        return source.files.results(measures)
    selection = Selection(_columns(source, measures), where)
    if in_database:
        refuse_unless_it_can_stay(source)
    if isinstance(source, Database):
        if in_database:
            return take(source.scan(selection), measures)
        if source.hashes_quickly or all(measure.function != "fingerprint" for measure in measures):
            with suppress(NeedsRows):
                return take(source.scan(selection), measures)
    return take(pulled(source, selection), measures)


def pulled(source: Source, selection: Selection) -> OperandScan:
    table, duck = source.load(selection, "c"), source.workspace.duck
    loaded = dict(zip(selection.columns, source.operands(table, selection.columns), strict=True))
    named = {name: operand.in_own_type() for name, operand in loaded.items()}
    untyped = {name: operand for name, operand in named.items() if operand.kind == "untyped"}
    kinds = operands.guesses(duck.table(table), list(untyped.values()))
    named |= {name: operand.read_as(kind) for (name, operand), kind in zip(untyped.items(), kinds, strict=True)}
    return OperandScan(duck, table, named)


def refuse_unless_it_can_stay(source: Source) -> None:
    """A file is on this machine already, so its rows go nowhere."""
    if isinstance(source, AlchemyTable):
        raise MeasureError(f"The rows of {source.label} can only be pulled. Leave out --in-database.")


def _columns(source: Source, measures: Sequence[Measure]) -> list[str]:
    available, found = source.columns(), []
    for reference in (column for measure in measures for column in measure.columns):
        name = reference if reference in available else path_of(reference)[0]
        alike = [column for column in available if name == "*" or column.lower() == name.lower()]
        if not alike:
            raise ColumnNotFound(f"Cannot measure {source.label}: {ColumnNotFound.among(reference, available)}")
        found += alike
    return list(dict.fromkeys(found)) or available[:1] or ["column1"]
