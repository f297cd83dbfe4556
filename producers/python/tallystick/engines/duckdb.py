"""DuckDB relations. A checkpoint is one aggregate query, run at once on the relation's own connection."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from decimal import Decimal
from functools import reduce
from typing import Any, Literal

import duckdb

from tallystick.engines import hashing
from tallystick.engines.base import Call, Engine, sql_aliases
from tallystick.engines.query import SUMMABLE_DIGITS, QueryScan
from tallystick.measuring import floats, groups, row_sql
from tallystick.measuring.row_sql import quoted
from tallystick.measuring.scan import Column, Kind, Later
from tallystick.measuring.totals import How, Total, add_up, total_of
from tallystick_schemas import limits
from tallystick_schemas.figures.sketches import Sketch

_ARITHMETIC = floats.Arithmetic(
    absolute="abs({})".format,
    truncate="trunc({})".format,
    nearby_whole="trunc({})".format,
    times=lambda x, factor: f"({x} * '{factor!r}'::DOUBLE)",
    minus="({} - {})".format,
)
_KINDS: dict[Kind, str] = {
    "integer": r"u?(tiny|small|big|huge)int|u?integer",
    "float": "float|double",
    "decimal": "decimal",
    "text": "varchar|enum|uuid",
    "null": '"?null"?',
    "ordered": "boolean|date|time.*|blob",
}
# Commas that are outside quotes, and outside the brackets of a call.
_ITEM = re.compile(r"""(?:"[^"]*"|'[^']*'|\([^()]*\)|[^,])+""")


class DuckDBScan(QueryScan):
    """A column's data is SQL."""

    arithmetic = _ARITHMETIC
    ignores_case = True

    def __init__(self, relation: duckdb.DuckDBPyRelation) -> None:
        self.relation = relation
        self._questions: dict[str, int] = {}
        self._answers: tuple[Any, ...] = ()
        self._keys: list[str] = []
        self._grouped: DuckDBScan | None = None
        self._groups: list[tuple[Any, ...]] = []

    def grouped(self, by: Sequence[Column]) -> "DuckDBScan":
        other = copy(self)
        other._questions, other._keys, other._grouped = {}, [self.group_key(column) for column in by], None
        self._grouped = other
        return other

    def group_key(self, column: Column) -> str:
        return _present(column)

    def each_group(self) -> Iterator[Sequence[Any]]:
        if len(self._groups) > limits.GROUPS:
            raise groups.too_many()
        for row in self._groups:
            self._answers = row
            yield row[len(self._questions) :]

    def run(self) -> None:
        if self._grouped is not None:
            self._grouped.run()
        if self._keys:
            found = self.relation.aggregate(", ".join([*self._questions, *self._keys]), ", ".join(self._keys))
            self._groups = found.limit(limits.GROUPS + 1).fetchall()
        elif self._questions:
            (self._answers,) = self.relation.aggregate(", ".join(self._questions)).fetchall()

    def fields(self, parent: Column | None) -> list[str]:
        if parent is None:
            return self.relation.columns
        return [name for name, _ in parent.type.children] if parent.type.id == "struct" else []

    def field(self, parent: Column | None, name: str) -> Column:
        if parent is None:
            names = self.relation.columns
            place = names.index(name)
            # A name in another case would bind to the first column that has it.
            is_second = name.lower() in map(str.lower, names[:place])
            return _column(f"#{place + 1}" if is_second else quoted(name), self.relation.types[place])
        return _column(f"({parent.data}).{quoted(name)}", dict(parent.type.children)[name])

    def rows(self) -> Later[int]:
        return self._ask("count(*)")

    def count(self, column: Column) -> Later[int]:
        return self._ask(f"count({_present(column)})")

    def distinct(self, columns: Sequence[Column]) -> Later[int]:
        values = [_present(column) for column in columns]
        if len(values) == 1:
            return self._ask(f"count(DISTINCT {values[0]})")
        complete = " AND ".join(f"{value} IS NOT NULL" for value in values)
        return self._ask(f"count(DISTINCT CASE WHEN {complete} THEN row({', '.join(values)}) END)")

    def extreme(self, column: Column, which: Literal["min", "max"]) -> Later[Any]:
        value = f"{which}({_present(column)})"
        if column.type.id == "timestamp_ns":  # DuckDB would round it up before 1970.
            value = f"if(isfinite({value}), make_timestamp({row_sql.microseconds(value)}), {value}::TIMESTAMP)"
        return self._ask(value)

    def values(self, column: Column) -> Later[Iterable[list[Any]]]:
        values = self._ask(f"list({column.data})")
        return lambda: [values() or []]

    def present_values(self, column: Column) -> Later[Iterable[list[Any]]]:
        values = self._ask(f"list({column.data}) FILTER ({column.data} IS NOT NULL)")
        return lambda: [values() or []]

    def sum(self, expression: str) -> Later[Any]:
        return self._ask(f"sum({expression})")

    def doubles(self, column: Column) -> str:
        return f"{_present(column)}::DOUBLE"

    def where_text(self, text: str, pattern: str, *, matches: bool = True) -> str:
        return f"(CASE WHEN {'' if matches else 'NOT '}regexp_full_match({text}, '{pattern}') THEN {text} END)"

    def as_decimal(self, text: str, precision: int, scale: int) -> Column:
        return _column(f"{text}::DECIMAL({precision}, {scale})", duckdb.decimal_type(precision, scale))

    def float_total(self, column: Column, how: How) -> Later[Total]:
        """Exact sums by group cost several times the query. A compensated sum stays within the bound that is sent."""
        if not self._keys:
            return super().float_total(column, how)
        values = self.arithmetic.prepared(self.doubles(column), how)
        total, magnitude, count = self._ask(f"fsum({values})"), self.sum(f"abs({values})"), self.count(column)
        return lambda: Total(Decimal(total() or 0), count(), magnitude() or 0.0, column.single)

    def exact_total(self, column: Column, how: How) -> Later[Total]:
        """DuckDB raises an error on overflow, so values that could cause one are added in Python."""
        size = dict(column.type.children) if column.kind == "decimal" else {}
        value = column.data
        large: Later[Iterable[list[Any]]] = list
        if size.get("precision", 0) > SUMMABLE_DIGITS or "huge" in column.type.id:
            limit = f"'{Decimal(1).scaleb(SUMMABLE_DIGITS - size.get('scale', 0)):f}'::{column.type}"
            is_small = f"{value} < {limit}" + ("" if column.type.id == "uhugeint" else f" AND {value} > -{limit}")
            large = self.present_values(column._replace(data=f"(CASE WHEN NOT ({is_small}) THEN {value} END)"))
            value = f"(CASE WHEN {is_small} THEN {value} END)" + ("::HUGEINT" if column.kind == "integer" else "")
        value = f"trunc({value})" if how.truncated else value
        signed = self.sum(value)
        # `abs` overflows on an integer type's lowest value.
        negative = self.sum(f"least({value}, 0)") if how.absolute and not column.type.id.startswith("u") else int

        def total() -> Total:
            twice_negative = Total.of(negative(), negative()).value.copy_negate()
            return add_up([Total.of(signed(), twice_negative), *(total_of(batch, how) for batch in large())])

        return total

    def fingerprint(self, columns: Sequence[Column]) -> Later[int]:
        total = self.sum(row_sql.hashed(self.field_texts(columns)))
        return lambda: int(total() or 0)

    def sketch(self, columns: Sequence[Column], blank: Sketch) -> Later[Sketch]:
        """It groups the rows, so it is a query of its own."""
        fields = self.field_texts(columns)
        return lambda: hashing.sketch_of_relation(self.relation, fields, blank)

    def having(self, columns: Sequence[Column], hashes: Collection[int]) -> Any:
        return self.relation.filter(row_sql.is_among(self.field_texts(columns), hashes))

    def field_texts(self, columns: Sequence[Column]) -> list[str]:
        return [row_sql.field(column.data, row_sql.form_of(column.type)) for column in columns]

    def _ask(self, sql: str) -> Later[Any]:
        position = self._questions.setdefault(sql, len(self._questions))
        return lambda: self._answers[position]


def _column(sql: str, dtype: Any) -> Column:
    if str(dtype) == "TIMESTAMPTZ_NS":  # Few functions take it.
        return _column(f"make_timestamp_ns(epoch_ns({sql}))", duckdb.dtype("TIMESTAMP_NS"))
    kind: Kind = next((kind for kind, ids in _KINDS.items() if re.fullmatch(ids, dtype.id)), "other")
    if kind == "float":  # Parquet's statistics leave NaN out, and DuckDB trusts them for all but what is in `try`.
        sql = f"try({sql})"
    is_coded = kind == "text" and dtype.id != "varchar"
    return Column(f"{sql}::VARCHAR" if is_coded else sql, kind, dtype, single=dtype.id == "float")


def _present(column: Column) -> str:
    return f"nullif({column.data}, 'NaN'::{column.type})" if column.kind == "float" else str(column.data)


class DuckDB(Engine):
    stacking = frozenset({"union", "concat"})

    def is_frame(self, value: Any) -> bool:
        return isinstance(value, duckdb.DuckDBPyRelation)

    def scan(self, frame: Any) -> DuckDBScan:
        return DuckDBScan(frame)

    def concat(self, frames: Sequence[Any], **options: Any) -> Any:
        return reduce(lambda first, second: first.union(second, **options), frames)

    def aliases(self, call: Call) -> Iterator[tuple[str, str]]:
        if call.name not in ("project", "select", "aggregate"):
            return
        for value in call.flat_args():
            if isinstance(value, duckdb.Expression):
                yield from sql_aliases([f"{str(value).partition(' AS ')[0]} AS {quoted(value.get_name())}"])
            elif isinstance(value, str):
                renaming = re.search(r"(?i)\brename\s*\((.*?)\)", value)
                yield from sql_aliases(_ITEM.findall(renaming[1] if renaming else value))


ENGINE = DuckDB()
