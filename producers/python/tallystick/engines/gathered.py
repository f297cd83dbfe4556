"""Groups of a frame in memory: each column is sorted into its groups, and the engine's scan takes each part."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Literal, TypeVar

from tallystick.measuring.scan import Column, Later, Scan
from tallystick.measuring.totals import How, Total
from tallystick_schemas.figures.sketches import Sketch

T = TypeVar("T")


class GatheredScan(Scan):
    """`whole` must answer from a column's data alone."""

    def __init__(self, whole: Scan) -> None:
        self.whole = whole
        self.current = 0
        """The number of the group that answers are of."""

    @abstractmethod
    def part(self, column: Column) -> Later[Column]:
        """The current group's rows of the column."""

    @abstractmethod
    def row_hashes(self, columns: Sequence[Column]) -> Column: ...

    def fields(self, parent: Column | None) -> list[str]:
        return self.whole.fields(parent)

    def field(self, parent: Column | None, name: str) -> Column:
        return self.whole.field(parent, name)

    def column(self, reference: str) -> Column:
        return self.whole.column(reference)

    def count(self, column: Column) -> Later[int]:
        return self._of_part(self.whole.count, column)

    def distinct(self, columns: Sequence[Column]) -> Later[int]:
        parts = [self.part(column) for column in columns]
        return lambda: self.whole.distinct([part() for part in parts])()

    def extreme(self, column: Column, which: Literal["min", "max"]) -> Later[Any]:
        return self._of_part(self.whole.extreme, column, which)

    def values(self, column: Column) -> Later[Iterable[list[Any]]]:
        return self._of_part(self.whole.values, column)

    def float_total(self, column: Column, how: How) -> Later[Total]:
        return self._of_part(self.whole.float_total, column, how)

    def exact_total(self, column: Column, how: How) -> Later[Total]:
        return self._of_part(self.whole.exact_total, column, how)

    def text_total(self, column: Column, how: How) -> Later[Total]:
        return self._of_part(self.whole.text_total, column, how)

    def fingerprint(self, columns: Sequence[Column]) -> Later[int]:
        total = self.exact_total(self.row_hashes(columns), How())
        return lambda: int(total().value)

    def sketch(self, columns: Sequence[Column], blank: Sketch) -> Later[Sketch]:
        return self.whole.sketch(columns, blank)

    def having(self, columns: Sequence[Column], hashes: Collection[int]) -> Any:
        return self.whole.having(columns, hashes)

    def _of_part(self, question: Callable[..., Later[T]], column: Column, *options: Any) -> Later[T]:
        part = self.part(column)
        return lambda: question(part(), *options)()
