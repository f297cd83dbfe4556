"""Row hashes for frames in memory. Their engines have no MD5, so DuckDB reads their columns where they lie."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from tallystick.errors import MeasureError
from tallystick.measuring import row_sql
from tallystick_schemas import extras
from tallystick_schemas.figures.row_hashes import field_text
from tallystick_schemas.figures.sketches import Sketch

if TYPE_CHECKING:
    import duckdb
else:
    duckdb = extras.require("duckdb", extra="duckdb", purpose="A fingerprint or a key")

T = TypeVar("T")

SPELLED = "spelled"
"""A column whose name starts so holds the text of each field already."""

SETTINGS: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_databases: dict[int, duckdb.DuckDBPyConnection] = {}
"""By process, because a forked child has none of its parent's threads."""


class Stream:
    """Shows DuckDB only a frame's Arrow stream, which it can read without PyArrow."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._frame.__arrow_c_stream__(requested_schema)


def fingerprint(table: Any) -> int:
    """Of all the columns, in their order, which must have plain names."""
    with _opened(table) as (relation, fields):
        ((total,),) = relation.aggregate(f"sum({row_sql.hashed(fields)})").fetchall()
    return int(total or 0)


def of_each_row(table: Any, read: Callable[[duckdb.DuckDBPyRelation], T]) -> T:
    """`read` is given the rows' hashes, as one column in their order."""
    with _opened(table) as (relation, fields):
        return read(relation.project(f"{row_sql.hashed(fields)} AS hash"))


def sketch(table: Any, blank: Sketch) -> Sketch:
    with _opened(table) as (relation, fields):
        return sketch_of_relation(relation, fields, blank)


def sketch_of_relation(relation: duckdb.DuckDBPyRelation, fields: Sequence[str], blank: Sketch) -> Sketch:
    *steps, sums = row_sql.sketch_steps(blank, fields)
    for step in steps:
        relation = relation.project(step)
    return row_sql.filled(blank, relation.aggregate(sums, row_sql.GROUPS).fetchall())


def places(table: Any, hashes: Collection[int]) -> list[int]:
    """The numbers of the rows that have one of these hashes."""
    with _opened(table) as (relation, fields):
        marked = relation.project(f"row_number() OVER () - 1 AS place, {row_sql.is_among(fields, hashes)} AS wanted")
        return sorted(place for (place,) in marked.filter("wanted").project("place").fetchall())


def spelled(batches: Iterable[list[Any]]) -> list[str]:
    """For values of which DuckDB would guess the type, or lose digits."""
    try:
        return [field_text(value) for batch in batches for value in batch]
    except TypeError as error:
        raise MeasureError(f"{error}. Name a field in them, or cast them.") from None
    except UnicodeError:
        raise MeasureError("the column holds text that is not valid Unicode. Decode it first.") from None


@contextmanager
def _opened(table: Any) -> Iterator[tuple[duckdb.DuckDBPyRelation, list[str]]]:
    if os.getpid() not in _databases:
        _databases[os.getpid()] = duckdb.connect(config=SETTINGS)
    try:
        with _databases[os.getpid()].cursor() as cursor:
            cursor.execute("SET enable_progress_bar = false")
            relation = cursor.from_arrow(table) if isinstance(table, Stream) else cursor.from_df(table)
            columns = zip(relation.columns, relation.types, strict=True)
            yield relation, [_field(name, dtype) for name, dtype in columns]
    except duckdb.Error as error:
        raise MeasureError(f"its values could not be hashed: {str(error).splitlines()[0]}") from None


def _field(name: str, dtype: Any) -> str:
    return f"{name}::VARCHAR" if name.startswith(SPELLED) else row_sql.field(name, row_sql.form_of(dtype))
