"""A scan of files, in which a column of text may stand for numbers, booleans or times."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any, Literal, Protocol

import duckdb

from tallystick.engines.duckdb import DuckDBScan
from tallystick.measuring.catalog import extreme_of
from tallystick.measuring.scan import Column, Later
from tallystick.measuring.totals import How, Total
from tallystick.sources.files import untyped
from tallystick.sources.files.untyped import Typed


class Spelled(Protocol):
    def field(self) -> str: ...

    def key(self) -> str: ...


class FileScan(DuckDBScan):
    """A file can be read twice, so a column that goes to Python is streamed, and never held whole."""

    def __init__(self, relation: duckdb.DuckDBPyRelation, database: duckdb.DuckDBPyConnection) -> None:
        super().__init__(relation)
        self._database = database
        self.typed: dict[str, Spelled] = {}
        """By a column's SQL, what its text is taken for."""
        self.ordered: dict[str, Typed] = {}
        """The same for `min` and `max`, which forgive more in a column of numbers."""
        self.spells_floats = False
        """The words for NaN and infinity are those values in a sum."""

    def field_texts(self, columns: Sequence[Column]) -> list[str]:
        texts = super().field_texts(columns)
        typed = (self.typed.get(column.data) for column in columns)
        return [found.field() if found else text for found, text in zip(typed, texts, strict=True)]

    def group_key(self, column: Column) -> str:
        typed = self.typed.get(column.data)
        return super().group_key(column) if typed is None else typed.key()

    def count(self, column: Column) -> Later[int]:
        return super().count(self._comparable(column))

    def distinct(self, columns: Sequence[Column]) -> Later[int]:
        return super().distinct([self._comparable(column) for column in columns])

    def extreme(self, column: Column, which: Literal["min", "max"]) -> Later[Any]:
        typed = self.ordered.get(column.data)
        if typed is None:
            return super().extreme(column, which)
        if typed.type not in ("float", "decimal"):
            return self._ask(f"{which}({untyped.value(typed.text, typed.type)})")
        # Floats find the place, and the texts that share that float settle the last digits.
        double = untyped.value(f"trim({typed.text}, E' \\t\\r\\n')", "float")
        if self._keys:  # A second query for each group would be too slow.
            text = self._ask(f"arg_{which}({typed.text}, {double}) FILTER (NOT isnan({double}))")
            return lambda: text() and Decimal(text())
        nearest = self._ask(f"{which}({double}) FILTER (NOT isnan({double}))")

        def exactly() -> Any:
            if nearest() is None:
                return None
            texts = self.relation.filter(f"{double} = '{nearest()!r}'::DOUBLE").project(typed.text).distinct()
            return extreme_of((Decimal(text) for (text,) in texts.fetchall()), which)

        return exactly

    def text_total(self, column: Column, how: How) -> Later[Total]:
        numbers = super().text_total(column, how)
        if not self.spells_floats:
            return numbers
        words = {"0": untyped.NAN, "Infinity": untyped.INFINITY, "-Infinity": f"-{untyped.INFINITY}"}
        is_word = f"{column.data}[-1] IN ('N', 'n', 'f', 'y')"
        counts = {
            value: self.count_where(f"{is_word} AND regexp_full_match({column.data}, '{pattern}')")
            for value, pattern in words.items()
        }

        def total() -> Total:
            found = numbers()
            for value, count in counts.items():
                if count():
                    found = found.plus(Total(Decimal(value.lstrip("-") if how.absolute else value), skipped=-count()))
            return found

        return total

    def values(self, column: Column) -> Later[Iterable[list[Any]]]:
        if self._keys:
            return super().values(column)

        def batches() -> Iterator[list[Any]]:
            rows = self._database.cursor().execute(self.relation.project(column.data).sql_query())
            while batch := rows.fetchmany(65_536):
                yield [value for (value,) in batch]

        return batches

    def count_where(self, condition: str) -> Later[int]:
        return self._ask(f"count(*) FILTER ({condition})")

    def _comparable(self, column: Column) -> Column:
        typed = self.typed.get(column.data)
        return column._replace(data=f"({typed.field()})") if typed else column
