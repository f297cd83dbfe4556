"""The groups of an Arrow table. All questions are answered by one `group_by`."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tallystick.engines import arrow
from tallystick.engines.gathered import GatheredScan
from tallystick.engines.query import SUMMABLE_DIGITS
from tallystick.errors import MeasureError
from tallystick.measuring import groups
from tallystick.measuring.scan import Column, Later
from tallystick.measuring.totals import How, Total
from tallystick_schemas import limits


class ArrowGroups(GatheredScan):
    def __init__(self, whole: arrow.ArrowScan, by: Sequence[Column]) -> None:
        super().__init__(whole)
        self._keys = {f"key{place}": arrow.comparable(column) for place, column in enumerate(by)}
        self._inputs: dict[str, Any] = {}
        self._questions: list[tuple[Any, str]] = [([], "count_all")]
        self._answers: dict[str, Any] = {}

    def each_group(self) -> Iterator[Sequence[Any]]:
        table = pa.table(self._keys | self._inputs).group_by(list(self._keys)).aggregate(self._questions)
        if table.num_rows > limits.GROUPS:
            raise groups.too_many()
        self._answers = dict(zip(table.column_names, table.columns, strict=True))
        columns = (self.whole.values(arrow.column_of(table[name]))() for name in self._keys)
        for place, key in enumerate(zip(*map(chain.from_iterable, columns), strict=True)):
            self.current = place
            yield key

    def rows(self) -> Later[int]:
        return lambda: self._answers["count_all"][self.current].as_py()

    def part(self, column: Column) -> Later[Column]:
        if column.kind == "other":
            raise MeasureError(f"Arrow cannot group a column of type {column.type}. Name a field in it, or cast it.")
        rows = self._ask(arrow.plain(column.data), "list")
        return lambda: column._replace(data=pa.chunked_array([rows().values]))

    def exact_total(self, column: Column, how: How) -> Later[Total]:
        if how != How() or _could_overflow(column.data):
            return super().exact_total(column, how)
        total = self._ask(column.data, "sum")
        return lambda: Total.of(total().as_py())

    def row_hashes(self, columns: Sequence[Column]) -> Column:
        from tallystick.engines import hashing

        return arrow.column_of(hashing.of_each_row(arrow.to_hash(columns), pa.table).column(0))

    def _ask(self, data: Any, function: str) -> Later[Any]:
        name = str(len(self._inputs))
        self._inputs[name] = data
        self._questions.append((name, function))
        return lambda: self._answers[f"{name}_{function}"][self.current]


def _could_overflow(data: Any) -> bool:
    """In Arrow's own sum, which wraps around."""
    if pa.types.is_integer(data.type):
        return bool(max(abs(bound or 0) for bound in pc.min_max(data).as_py().values()) * len(data) >= 2**63)
    return not pa.types.is_decimal128(data.type) or data.type.precision > SUMMABLE_DIGITS
