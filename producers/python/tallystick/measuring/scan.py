"""What an engine must be able to say about a frame. Questions are asked first, and answered after one scan."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from tallystick.errors import ColumnNotFound, MeasureError
from tallystick.measuring import texts
from tallystick.measuring.names import path_of
from tallystick.measuring.totals import How, Total, add_up, total_of
from tallystick_schemas.figures.sketches import Sketch

T = TypeVar("T")
Later = Callable[[], T]
"""An answer that can be read once the scan has run."""

Kind = Literal["integer", "float", "decimal", "text", "null", "ordered", "objects", "other"]
"""`ordered` is a boolean, a date, a time or bytes; `objects` is a column of any Python values."""


class Column(NamedTuple):
    data: Any
    """The engine's expression or array."""
    kind: Kind
    type: Any
    """The engine's own type."""
    single: bool = False


class Scan(ABC):
    ignores_case = False
    is_part = False
    """The frame is one chunk of several."""

    @abstractmethod
    def fields(self, parent: Column | None) -> list[str]:
        """The frame's columns, or a struct's fields."""

    @abstractmethod
    def field(self, parent: Column | None, name: str) -> Column: ...

    @abstractmethod
    def rows(self) -> Later[int]: ...

    @abstractmethod
    def count(self, column: Column) -> Later[int]:
        """The values that are neither null nor NaN. No other answer counts those either."""

    @abstractmethod
    def distinct(self, columns: Sequence[Column]) -> Later[int]: ...

    @abstractmethod
    def extreme(self, column: Column, which: Literal["min", "max"]) -> Later[Any]: ...

    @abstractmethod
    def values(self, column: Column) -> Later[Iterable[list[Any]]]:
        """Batches of Python values, with None for null. Several columns' values line up."""

    @abstractmethod
    def float_total(self, column: Column, how: How) -> Later[Total]: ...

    @abstractmethod
    def exact_total(self, column: Column, how: How) -> Later[Total]:
        """Of integers or decimals, however large."""

    @abstractmethod
    def fingerprint(self, columns: Sequence[Column]) -> Later[int]:
        """The sum of the rows' hashes. It need not be reduced."""

    @abstractmethod
    def sketch(self, columns: Sequence[Column], blank: Sketch) -> Later[Sketch]: ...

    @abstractmethod
    def having(self, columns: Sequence[Column], hashes: Collection[int]) -> Any:
        """The frame, with only the rows in which these columns have one of these hashes."""

    def text_total(self, column: Column, how: How) -> Later[Total]:
        return self.python_total(column, how)

    def python_total(self, column: Column, how: How) -> Later[Total]:
        batches = self.values(column)
        return lambda: add_up(total_of(batch, how) for batch in batches())

    def crc32(self, column: Column) -> Later[int]:
        batches = self.values(column)
        return lambda: sum(texts.crc32_total(batch, single=column.single) for batch in batches())

    def grouped(self, by: Sequence[Column]) -> "Scan":
        """A scan that answers each question for each group of rows. Running this scan runs it too."""
        raise MeasureError("This source cannot be measured by groups.")

    def each_group(self) -> Iterator[Sequence[Any]]:
        """Of a grouped scan that has run: the keys. Until the next one is taken, every answer is of that group."""
        raise NotImplementedError

    def run(self) -> None:  # noqa: B027
        """Scan the frame. An engine that holds it in memory answers each question as it is read."""

    def column(self, reference: str) -> Column:
        """A column that has the whole name, dots and all, comes before a struct's field."""
        column = None
        for name in (reference,) if reference in self.fields(None) else path_of(reference):
            names = self.fields(column)
            found = [other for other in names if other == name]
            if not found and self.ignores_case:
                found = [other for other in names if other.lower() == name.lower()]
                found += [other for other in names if found and other == f"{name}_1"]  # DuckDB's name for the second.
            if not found:
                raise ColumnNotFound.among(reference, names or self.fields(None))
            if len(found) > 1:
                raise ColumnNotFound(f"the data has {len(found)} columns named {name!r}. Rename all but one.")
            column = self.field(column, found[0])
        if column is None:
            raise ColumnNotFound.among(reference, self.fields(None))
        return column
