"""Rows from a cursor, as text in a file that DuckDB reads. Text loses no digit, and fits a column of mixed types."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec
from duckdb import DuckDBPyRelation

from tallystick.sources.base import Source
from tallystick.sources.files.parts import path_list
from tallystick.sources.operands import Held

_VALUES_A_BATCH = 100_000
_LONGEST_ROW_BYTES = 16 << 20
_encoder = msgspec.json.Encoder(decimal_format="number", enc_hook=str)

_KINDS: dict[Held, set[type]] = {
    "text": {str},
    "boolean": {bool},
    "integer": {int},
    "decimal": {int, Decimal},
    "float": {float},
    "date": {date},
    "timestamp": {date, datetime},
    "time": {time, timedelta},
    "uuid": {UUID},
    "bytes": {bytes, bytearray, memoryview},
    "nested": {list, tuple, dict},
}


def kind_of(types: set[type]) -> Held:
    """Of a column in which the driver gave values of these types."""
    present = types - {type(None)}
    return next((kind for kind, allowed in _KINDS.items() if present and present <= allowed), "untyped")


@contextmanager
def spooled(
    source: Source, fetch: Callable[[int], Sequence[Sequence[Any]]], types: Sequence[set[type]]
) -> Iterator[DuckDBPyRelation]:
    """`types` has a set for each column, which gains the types of its values."""
    path, count, longest = source.workspace.new_path(), 0, _LONGEST_ROW_BYTES
    try:
        with path.open("wb") as file:
            while batch := fetch(max(_VALUES_A_BATCH // len(types), 1)):
                columns = [_texts(values, seen) for values, seen in zip(zip(*batch, strict=True), types, strict=True)]
                longest = max(longest, file.write(_encoder.encode_lines(zip(*columns, strict=True))))
                count += len(batch)
                source.workspace.progress(f"Reading {source.label}, {count:,} rows so far")
        values = ", ".join(f"v[{place + 1}] AS c{place}" for place in range(len(types)))
        yield source.workspace.duck.sql(
            f"SELECT {values} FROM read_json({path_list([path])}, format = 'newline_delimited', records = false, "
            f"columns = {{v: 'VARCHAR[]'}}, maximum_object_size = {longest}, hive_partitioning = false)"
        )
    finally:
        path.unlink(missing_ok=True)


def _texts(values: Sequence[Any], seen: set[type]) -> Sequence[str | None]:
    types = set(map(type, values))
    seen |= types
    if types <= {str, type(None)}:
        return values
    return list(map(str if types <= {int, float, date, datetime} else _text, values))


def _text(value: Any) -> str | None:
    match value:
        case None | str():
            return value
        case bytes() | bytearray() | memoryview():
            return "\\x" + value.hex()
        case Decimal():
            return f"{value:f}"
        case timedelta():
            return f"{value // timedelta(microseconds=1)} microseconds"
        case list() | tuple() | dict():
            return _encoder.encode(value).decode()
    return str(value)
