"""A loaded column as it is measured and compared: by its values, whatever type holds them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from duckdb import DuckDBPyConnection, DuckDBPyRelation

from tallystick.errors import MeasureError
from tallystick.measuring import row_sql
from tallystick.measuring.scan import Column
from tallystick.sources.files import untyped
from tallystick.sources.files.scan import FileScan
from tallystick_schemas.figures.row_hashes import FLOAT_DIGITS

Held: TypeAlias = untyped.Type | Literal["integer", "uuid", "json", "nested", "untyped"]
"""What values are. `untyped` is text from a source that has no types, and `nested` is a list, a struct or a map."""

NUMBERS = ("integer", "decimal", "float", "float32")
STORED = "COLUMNS('^[st][0-9]+f?$')"
"""The columns of a comparison's table, without the values that `rows_of` adds."""

_FIRST_ROWS = 100
# A number with a zero in front, such as 007, is a code, and never equals 7.
_NUMBER = rf"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|{untyped.NAN}|-?{untyped.INFINITY}"
_KINDS: dict[str, Held] = {"FLOAT": "float32", "UUID": "uuid", "JSON": "json", "TIMESTAMP_NS": "timestamp"}


class Operand(NamedTuple):
    column: str
    """In a table of the workspace."""
    sql: str
    """What is made of it, once for each row. Other SQL calls that `value`."""
    type: str
    kind: Held
    number: str = ""
    """The same text with a number in its plain spelling."""
    mark: str = "{}"
    """How a measure's name shows that the values are not the column's own."""
    spelled: str = ""
    """Another column of the table, if one holds its field already."""

    @classmethod
    def of(cls, column: str, type: str, held: Held | None = None, number: str = "") -> "Operand":
        if type == "VARCHAR":
            text = cls(column, column, type, "text", number)
            return text._replace(kind=held) if held in ("untyped", "json", "nested") else text.read_as(held, own=True)
        if type == "INTERVAL":
            return cls(column, f"{column}::VARCHAR", "VARCHAR", "time")
        if type.endswith("]") or type.startswith(("STRUCT", "MAP", "UNION", "VARIANT")):
            return cls(column, column, type, "nested")
        try:
            form = row_sql.form_of(type)
        except MeasureError:
            return cls(column, f"{column}::VARCHAR", "VARCHAR", "text")
        return cls(column, column, type, _KINDS.get(type, form))  # type: ignore[arg-type]

    @property
    def value(self) -> str:
        return f"{self.column}v"

    @property
    def is_read(self) -> bool:
        """Its values are text that stands for another kind."""
        return self.type == "VARCHAR" and self.kind in (*NUMBERS, "boolean", "date", "timestamp", "time")

    def read_as(self, kind: Held | None, *, own: bool = False) -> "Operand":
        """Text as another kind. A value that is not of that kind stays text, so it is never taken for another."""
        if kind in (None, "text", "untyped"):
            return self._replace(kind="text")
        assert kind is not None and not self.spelled
        sql = self.number or self.sql if kind in NUMBERS else self.sql
        sql = f"nullif({sql}, '')" if self.kind == "untyped" and kind != "bytes" else sql
        read = self._replace(sql=sql, kind=kind, mark=self.mark if own or self.kind == "untyped" else kind + "({})")
        if kind == "bytes":
            return read._replace(sql=f"coalesce({untyped.value(sql, 'bytes')}, encode({sql}))", type="BLOB")
        if kind == "uuid":
            return read._replace(sql=f"coalesce(try_cast({sql} AS UUID)::VARCHAR, {sql})", type="VARCHAR")
        return read

    def as_text(self, sql: str, kind: Held, mark: str) -> "Operand":
        return self._replace(sql=sql, type="VARCHAR", kind=kind, mark=mark.replace("{}", self.mark), spelled="")

    def in_own_type(self) -> "Operand":
        """For text that a driver made of typed values, all of which can be read back."""
        types = {"float": "DOUBLE", "boolean": "BOOLEAN", "date": "DATE"}
        if not self.is_read or self.kind not in types:
            return self
        return self._replace(sql=f"{self.sql}::{types[self.kind]}", type=types[self.kind])

    def typed(self, x: str) -> str:
        """The value in a type of its kind, or null if it has none. An exact number is left as text."""
        if not self.is_read:
            return x
        match self.kind:
            case "time":
                return f"try_cast({x} AS INTERVAL)"
            case "date" | "timestamp":
                return untyped.value(x, "timestamp")
            case "boolean":
                return untyped.value(x, "boolean")
        number = untyped.value(x, self.kind) if self.kind in ("float", "float32") else x
        return f"CASE WHEN regexp_full_match({x}, '{_NUMBER}') THEN {number} END"

    def field(self) -> str:
        """Its part of a row's text. It is null for a null, and equal for equal values."""
        x = self.value
        if self.spelled:
            return self.spelled
        if not self.is_read:
            return row_sql.field(x, row_sql.form_of(self.type))
        if self.kind in NUMBERS:
            exact = untyped.Typed(x, "decimal" if self.kind in ("integer", "decimal") else self.kind).field()  # type: ignore[arg-type]
            return (
                f"CASE WHEN regexp_full_match({x}, '0|-?[1-9][0-9]{{0,5}}') THEN {x} "
                f"WHEN regexp_full_match({x}, '{_NUMBER}') THEN {exact} "
                f"WHEN lower({x}) IN ('true', 't') THEN '1' WHEN lower({x}) IN ('false', 'f') THEN '0' "
                f"ELSE {row_sql.field(x, 'text')} END"
            )
        form = "timestamp" if self.kind == "date" else self.kind
        return f"coalesce({row_sql.field(self.typed(x), form)}, {row_sql.field(x, 'text')})"

    def key(self) -> str:
        """Its value, as the key of a group. It is asked only of text that stands for another kind."""
        if self.kind == "time":
            return untyped.value(self.value, "time")
        return f"({self.field()})" if self.kind in ("integer", "decimal") else self.typed(self.value)

    def for_condition(self) -> str:
        typed = self.typed(self.sql)
        if self.is_read and self.kind in ("integer", "decimal"):
            return f"try_cast({typed} AS {'HUGEINT' if self.kind == 'integer' else 'DOUBLE'})"
        return f"{typed}::TIMESTAMPTZ" if self.kind == "timestamp" else typed


def rows_of(table: str, operands: Sequence[Operand]) -> str:
    """What can follow FROM, for SQL that uses the operands' values."""
    values = dict.fromkeys(f"{operand.sql} AS {operand.value}" for operand in operands)
    return f"(SELECT {', '.join(['*', *values])} FROM {table})"


def with_fields(table: str, operands: Sequence[Operand]) -> str:
    """A query of the table, and of the column that each operand is to be `spelled` in.

    A field's SQL is long and slow to plan, so the columns that share it go through it as one list.
    """
    alike: dict[tuple[str, str], list[Operand]] = defaultdict(list)
    for operand in operands:
        alike[operand.type, operand._replace(column="each", spelled="").field()].append(operand)
    lists, fields = [], []
    for n, ((_, field), group) in enumerate(alike.items()):
        lists.append(f"list_transform([{', '.join(o.value for o in group)}], lambda eachv: {field}) AS g{n}")
        fields += [f"g{n}[{place}] AS {operand.spelled}" for place, operand in enumerate(group, 1)]
    return f"SELECT {STORED}, {', '.join(fields)} FROM (SELECT *, {', '.join(lists)} FROM {rows_of(table, operands)})"


def guesses(rows: DuckDBPyRelation, operands: Sequence[Operand]) -> list[Held]:
    """What untyped columns hold, as `tallystick measure` finds it. One word among the first rows settles a column."""
    shape = untyped.shape("x", "y")
    shapes = _of_each_cell(rows.limit(_FIRST_ROWS), dict(enumerate(operands)), shape)
    shapes |= _of_each_cell(rows, {n: operand for n, operand in enumerate(operands) if "word" not in shapes[n]}, shape)
    found = (shapes[n] - {"null", "empty"} for n in range(len(operands)))
    return ["integer" if one and one <= untyped.WHOLE_NUMBERS else untyped.type_of(one) for one in found]


def beyond_floats(rows: DuckDBPyRelation, operands: Mapping[int, Operand]) -> set[int]:
    """The columns with a number that no float prints as. To read those as floats would lose a digit."""
    printed = "printf('%.' || strlen(split_part(y, '.', 2)) || 'f', y::DOUBLE)"
    is_long = f"strlen(y) > {FLOAT_DIGITS} AND regexp_full_match(y, '-?[0-9]+(\\.[0-9]+)?')"
    found = _of_each_cell(rows, operands, f"CASE WHEN {is_long} THEN {printed} <> y END")
    return {n for n, answers in found.items() if True in answers}


def _of_each_cell(rows: DuckDBPyRelation, operands: Mapping[int, Operand], question: str) -> dict[int, set[Any]]:
    """The answers in each column. In the question, `x` is the text, and `y` the same with a plain number."""
    answers: dict[int, set[Any]] = {n: set() for n in operands}
    if operands:
        texts = ", ".join(operand.sql for operand in operands.values())
        numbers = ", ".join(operand.number or operand.sql for operand in operands.values())
        cells = rows.project(f"unnest({list(operands)}) AS n, unnest([{texts}]) AS x, unnest([{numbers}]) AS y")
        for n, answer in cells.project(f"n, {question}").distinct().fetchall():
            answers[n].add(answer)
    return answers


class OperandScan(FileScan):
    """Measures of a table of the workspace, whose columns go by the names that their source gave them."""

    def __init__(self, duck: DuckDBPyConnection, table: str, named: Mapping[str, Operand], where: str = "true") -> None:
        super().__init__(duck.sql(f"FROM {rows_of(table, list(named.values()))} WHERE {where}"), duck)
        self._named = named
        self.spells_floats = True

    def fields(self, parent: Column | None) -> list[str]:
        return list(self._named) if parent is None else super().fields(parent)

    def field(self, parent: Column | None, name: str) -> Column:
        if parent is not None:
            return super().field(parent, name)
        operand = self._named[name]
        column = super().field(None, operand.value)
        if operand.kind == "nested":
            return column._replace(kind="other")
        if operand.is_read:
            self.typed[column.data] = operand
            kinds: dict[Held, untyped.Type] = {"integer": "decimal", "float32": "float"}
            self.ordered[column.data] = untyped.Typed(column.data, kinds.get(operand.kind, operand.kind))  # type: ignore[arg-type]
        return column

    def field_texts(self, columns: Sequence[Column]) -> list[str]:
        if any(column.kind == "other" and column.type == "VARCHAR" for column in columns):
            raise row_sql.no_common_text("a list, a struct or a map")
        return super().field_texts(columns)
