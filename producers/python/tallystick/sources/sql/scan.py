"""Measures taken inside a database whose columns' types are known. Only figures come back."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from decimal import Decimal
from typing import Any, Literal, NamedTuple, NoReturn

from tallystick.engines.query import QueryScan
from tallystick.errors import MeasureError
from tallystick.measuring.row_sql import no_common_text
from tallystick.measuring.scan import Column, Kind, Later, Scan
from tallystick.measuring.totals import How, Total
from tallystick.sources.sql.dialect import Dialect
from tallystick_schemas import limits
from tallystick_schemas.figures import sketches
from tallystick_schemas.figures.sketches import Sketch

Fetch = Callable[[str], Sequence[Sequence[Any]]]

_KINDS: dict[str, Kind] = {"integer": "integer", "decimal": "decimal", "float": "float", "text": "text"}


class NeedsRows(MeasureError):
    """The measure cannot be taken where the rows lie."""


class Typed(NamedTuple):
    """A column of the rows that are scanned. NaN is null in it already."""

    sql: str
    form: str
    type: str
    single: bool = False

    def __str__(self) -> str:
        return self.type


Pull = Callable[[str, Mapping[str, Typed | None]], Scan]
"""From what can follow FROM to a scan of those rows here. Each column has the type of another, or else is text."""


class DatabaseScan(QueryScan):
    """A column's data is SQL, and its type is a `Typed`."""

    ignores_case = True

    def __init__(self, dialect: Dialect, rows: str, columns: Mapping[str, Typed], fetch: Fetch, pull: Pull) -> None:
        """`rows` can follow FROM."""
        self.arithmetic = dialect.arithmetic
        self._dialect, self._rows, self._columns, self._fetch, self._pull = dialect, rows, columns, fetch, pull
        self._questions: dict[tuple[str, Typed | None], int] = {}
        self._answers: Sequence[Later[Any]] = ()
        self._keys: Sequence[Typed] = ()
        self._grouped: DatabaseScan | None = None

    def grouped(self, by: Sequence[Column]) -> "DatabaseScan":
        other = copy(self)
        other._questions, other._keys, other._grouped = {}, [column.type for column in by], None
        self._grouped = other
        return other

    def each_group(self) -> Iterator[Sequence[Any]]:
        return self._local.each_group()

    def run(self) -> None:
        """The answers are pulled as any rows are, and measured again here, which spells each as every engine does."""
        if self._grouped is not None:
            self._grouped.run()
        if not self._questions:
            return
        keys = [self._dialect.group_key(key.sql, key.form) for key in self._keys]
        asked = [*((value, key) for (_, value), key in zip(keys, self._keys, strict=True)), *self._questions]
        grouping = f" GROUP BY {', '.join(key for key, _ in keys)} LIMIT {limits.GROUPS + 1}" if keys else ""
        listed = ", ".join(f"{sql} AS m{n}" for n, (sql, _) in enumerate(asked))
        pulled = self._pull(
            f"(SELECT {listed} FROM {self._rows}{grouping}) AS answers",
            {f"m{n}": like for n, (_, like) in enumerate(asked)},
        )
        columns = [pulled.field(None, f"m{n}") for n in range(len(asked))]
        self._local = pulled.grouped(columns[: len(keys)]) if keys else pulled
        self._answers = [self._local.extreme(column, "min") for column in columns[len(keys) :]]
        pulled.run()

    def fields(self, parent: Column | None) -> list[str]:
        return [] if parent else list(self._columns)

    def field(self, parent: Column | None, name: str) -> Column:
        typed = self._columns[name]
        kind = _KINDS.get(typed.form, "other" if typed.form == "nested" else "ordered")
        return Column(typed.sql, kind, typed, typed.single)

    def rows(self) -> Later[int]:
        return self._ask("count(*)", int)

    def count(self, column: Column) -> Later[int]:
        return self._ask(f"count({column.data})", int)

    def distinct(self, columns: Sequence[Column]) -> Later[int]:
        complete = " AND ".join(f"{column.data} IS NOT NULL" for column in columns)
        row = self._dialect.joined(self._texts(columns))
        return self._ask(f"count(DISTINCT CASE WHEN {complete} THEN {row} END)", int)

    def extreme(self, column: Column, which: Literal["min", "max"]) -> Later[Any]:
        question = self._dialect.extreme(column.data, column.type.form, which), column.type
        position = self._questions.setdefault(question, len(self._questions))
        return lambda: self._answers[position]()

    def sum(self, expression: str) -> Later[float]:
        return self._ask(f"sum({expression})", float)

    def doubles(self, column: Column) -> str:
        return str(column.data)

    def exact_total(self, column: Column, how: How) -> Later[Total]:
        term = self.arithmetic.prepared(self._dialect.widened(column.data, column.type.form), how)
        total = self._ask(f"sum({term})", Decimal)
        return lambda: Total(total())

    def fingerprint(self, columns: Sequence[Column]) -> Later[int]:
        """The narrowest sketch costs little more, and its sums cannot overflow."""
        if self._keys:
            hashes = self._dialect.widened(self._dialect.hashed(self._texts(columns)), "integer")
            return self._ask(f"sum({hashes})", int)
        sketch = self.sketch(columns, sketches.empty("", [0], "int", sketches.LEAST_WIDTH))
        return lambda: sketch().fingerprint()

    def sketch(self, columns: Sequence[Column], blank: Sketch) -> Later[Sketch]:
        query = self._dialect.cells(self._rows, self._texts(columns), blank)
        lanes = ["place", "n", "c", *(f"w{n}" for n in range(1 + sketches.limbs_of(blank.mode)))]
        asked = ", ".join(f"{self._dialect.text(lane)} AS m{n}" for n, lane in enumerate(lanes))

        def filled() -> Sketch:
            cells = blank.cells()
            for place, *sums in self._fetch(f"SELECT {asked} FROM ({query}) AS cells"):
                cells[int(place)] = list(map(int, sums))
            return blank.holding(cells)

        return filled

    def _needs_rows(self, *arguments: Any, **options: Any) -> NoReturn:
        raise NeedsRows(f"{self._dialect.name} cannot take it without sending the rows.")

    def values(self, column: Column) -> Later[Iterable[list[Any]]]:
        self._needs_rows()

    def having(self, columns: Sequence[Column], hashes: Collection[int]) -> Any:
        self._needs_rows()

    present_values = where_text = as_decimal = _needs_rows

    def _texts(self, columns: Sequence[Column]) -> list[str]:
        for column in columns:
            if column.kind == "other":
                raise no_common_text(column.type)
        return [self._dialect.field(column.data, column.type.form) for column in columns]

    def _ask(self, sql: str, convert: Callable[[Any], Any]) -> Later[Any]:
        position = self._questions.setdefault((self._dialect.text(sql), None), len(self._questions))
        return lambda: convert(self._answers[position]() or 0)
