"""Settling what each measured column of a file holds, and saying so wherever another reading would change a figure."""

from collections.abc import Iterable, Sequence, Set
from typing import Literal

import duckdb

from tallystick.engines.duckdb import DuckDBScan
from tallystick.measuring.names import Measure, spell
from tallystick.measuring.row_sql import literal, quoted
from tallystick.sources.files import amounts, untyped
from tallystick.sources.files.options import Note, Options
from tallystick.sources.files.scan import FileScan
from tallystick.sources.files.untyped import NUMBERS, Type, Typed

Empty = Literal["text", "either", "null"]
"""Empty text is always text; or null among numbers, booleans and times; or null if its column has no other null."""

_EXTREMES = ("min", "max")
_NO_VALUE = frozenset({"null", "empty", "blank", "null word", "nan"})


def as_told(
    relation: duckdb.DuckDBPyRelation, measures: Sequence[Measure], options: Options
) -> duckdb.DuckDBPyRelation:
    """With the nulls, the decimal mark and the types that the user named."""
    if not (options.nulls or options.decimal or options.types):
        return relation
    scan = DuckDBScan(relation)
    types = _named_types(scan, options)
    numbers = _used_by(scan, (m for m in measures if m.function.endswith("sum") or m.function in _EXTREMES))
    columns = []
    for name in relation.columns:
        column = scan.field(None, name)
        sql, named = column.data, types.get(column.data)
        if column.kind == "text":
            if options.nulls:
                sql = f"(CASE WHEN {sql} NOT IN ({', '.join(map(literal, options.nulls))}) THEN {sql} END)"
            if options.decimal and (named in ("decimal", "float", "float32") if named else column.data in numbers):
                sql = amounts.undressed(sql, options.decimal)
            sql = _cast(sql, name, named) if named and named != "text" else sql
        elif named == "text" and column.type.id == "blob":  # Old writers of Parquet do not mark text as such.
            sql = f"decode({sql})"
        columns.append(f"{sql} AS {quoted(name)}")
    return relation.project(", ".join(columns))


def settle(scan: FileScan, measures: Sequence[Measure], options: Options, note: Note, *, empty: Empty) -> None:
    """Give the scan of a file of text its types, from one look at all the values."""
    told = _named_types(scan, options)
    for sql, named in told.items():
        if named == "decimal":
            scan.typed[sql] = scan.ordered[sql] = Typed(sql, named)
    used = _used_by(scan, (m for m in measures if not m.function.endswith("sum")))
    names = {sql: name for sql, name in used.items() if sql not in told}
    if not names:
        return
    hashed, summed, ordered = (
        _used_by(scan, (m for m in measures if m.function in functions))
        for functions in (["fingerprint"], ["crc32"], _EXTREMES)
    )
    undressed = ordered | _used_by(scan, (m for m in measures if m.function.endswith("sum")))
    mark = options.decimal
    plain = {sql: amounts.undressed(sql, mark) if mark and sql not in undressed else sql for sql in names}
    questions = ", ".join(f"list(DISTINCT {untyped.shape(sql, number)})" for sql, number in plain.items())
    (found,) = scan.relation.aggregate(questions).fetchall()
    words = {}
    for (sql, name), shapes in zip(names.items(), (set(shapes or ()) for shapes in found), strict=True):
        typed = scan.typed[sql] = _typed(sql, plain[sql], shapes, empty)
        words[sql] = typed.word
        if typed.type == "text" and empty != "text" and "empty" in shapes and "null" not in shapes:
            note(_of_empty_text(name, is_null=empty == "null"))
        if sql in ordered:
            scan.ordered[sql] = _ordered(typed, name, note)
        if sql in hashed and typed.type == "float" and "fraction like a float's" in shapes:
            note(f"{name} has numbers of 16 or 17 digits, read as floats. For decimals, pass --type {name}=decimal.")
        is_as_written = typed.type in ("text", "date") or shapes - {"null"} <= untyped.WHOLE_NUMBERS
        if sql in summed and not is_as_written and not options.as_atum:
            note(f"crc32 takes the {typed.word} in {name} as they are written. For a table's own figure, see --type.")
    if guesses := [f"{name} as {words[sql]}" for sql, name in hashed.items() if sql in names]:
        note(
            f"The fingerprint reads {', '.join(guesses)}. To change that, as for 32-bit floats or for digits that are "
            "text, see --type, --text, --decimal and --null."
        )


def _typed(text: str, number: str, shapes: Set[str], empty: Empty) -> Typed:
    type = untyped.type_of(shapes if empty == "text" else shapes - {"empty"})
    sql = number if type in ("float", "decimal") else text
    if "empty" in shapes and (type != "text" or (empty == "null" and "null" not in shapes)):
        sql = f"nullif({sql}, '')"
    return Typed(sql, type, shapes)


def _ordered(typed: Typed, name: str, note: Note) -> Typed:
    """Numbers in any spelling are in the order of numbers, and a word for null among them is left out."""
    values = typed.shapes - _NO_VALUE
    if typed.type != "text" or not values & (NUMBERS | {"code"}):
        return typed
    if not values <= NUMBERS | {"code"}:
        note(f"{name} mixes numbers with other text, so min and max compare text. If not, see --null and --decimal.")
        return typed
    if typed.shapes & {"null word", "code"}:
        note(f"min and max read {name} as numbers, and leave out words such as n/a. If it is text, pass --text {name}.")
    return typed._replace(type="decimal")


def _of_empty_text(name: str, *, is_null: bool) -> str:
    if is_null:
        return f'Every field is quoted, so "" in {name} is read as null. If it is empty text, pass --text {name}.'
    return f"\"\" in {name} is read as empty text. If it is null, pass --null ''."


def _named_types(scan: DuckDBScan, options: Options) -> dict[str, Type]:
    return {scan.column(name).data: type for name, type in options.types.items()}


def _used_by(scan: DuckDBScan, measures: Iterable[Measure]) -> dict[str, str]:
    """The names of the columns, by their SQL."""
    names = (name for measure in measures for name in measure.columns)
    spelled = (one for name in names for one in ([spell([c]) for c in scan.fields(None)] if name == "*" else [name]))
    return {scan.column(name).data: name for name in spelled}


def _cast(text: str, name: str, type: Type) -> str:
    """A value that is not of the type is an error, and never a null."""
    wrong = f"error(concat({literal(f'{name} is not of type {type}: it holds ')}, left({text}, 40)))"
    is_there = f"{text} IS NOT NULL" if type == "bytes" else f"{text} <> ''"
    return f"CASE WHEN {is_there} THEN coalesce({untyped.value(text, type)}, {wrong}) END"
