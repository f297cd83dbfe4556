"""Measures taken inside a database whose columns' types are known. Only figures come back."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, Literal, NamedTuple, NoReturn

from tallystick.engines.query import QueryScan
from tallystick.errors import MeasureError
from tallystick.measuring.row_sql import no_common_text
from tallystick.measuring.scan import Column, Kind, Later
from tallystick.measuring.totals import How, Total
from tallystick.sources.sql.dialect import Dialect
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


class DatabaseScan(QueryScan):
    """A column's data is SQL, and its type is a `Typed`."""

    ignores_case = True

    def __init__(
        self,
        dialect: Dialect,
        rows: str,
        columns: Mapping[str, Typed],
        fetch: Fetch,
        first: Callable[[Typed, str], Any],
    ) -> None:
        """`rows` can follow FROM. `first` gives a column's value in the first row of an ORDER BY."""
        self.arithmetic = dialect.arithmetic
        self._dialect, self._rows, self._columns, self._fetch, self._first = dialect, rows, columns, fetch, first
        self._questions: dict[str, int] = {}
        self._answers: Sequence[Any] = ()

    def run(self) -> None:
        if self._questions:
            asked = ", ".join(f"{self._dialect.text(sql)} AS m{n}" for sql, n in self._questions.items())
            (self._answers,) = self._fetch(f"SELECT {asked} FROM {self._rows}")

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
        order = self._dialect.ordered(column.data, column.type.form) + (" DESC" if which == "max" else "")
        return lambda: self._first(column.type, order)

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

    present_values = where_text = as_decimal = grouped = _needs_rows

    def _texts(self, columns: Sequence[Column]) -> list[str]:
        for column in columns:
            if column.kind == "other":
                raise no_common_text(column.type)
        return [self._dialect.field(column.data, column.type.form) for column in columns]

    def _ask(self, sql: str, convert: Callable[[Any], Any]) -> Later[Any]:
        position = self._questions.setdefault(sql, len(self._questions))
        return lambda: convert(self._answers[position] or 0)
