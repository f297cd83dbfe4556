"""The groups of a pandas frame."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from tallystick.engines.gathered import GatheredScan
from tallystick.engines.pandas import PandasScan
from tallystick.errors import MeasureError
from tallystick.measuring import groups
from tallystick.measuring.scan import Column, Later
from tallystick_schemas import limits


class PandasGroups(GatheredScan):
    whole: PandasScan

    def __init__(self, whole: PandasScan, by: Sequence[Column]) -> None:
        super().__init__(whole)
        self._by = by

    def each_group(self) -> Iterator[Sequence[Any]]:
        order, edges = self._sorted
        firsts = (column._replace(data=column.data.take(order[edges[:-1]])) for column in self._by)
        keys = zip(*(chain.from_iterable(self.whole.values(column)()) for column in firsts), strict=True)
        for place, key in enumerate(keys):
            self.current = place
            yield key

    def rows(self) -> Later[int]:
        return lambda: self._sorted[1][self.current + 1] - self._sorted[1][self.current]

    def part(self, column: Column) -> Later[Column]:
        gathered = None

        def rows() -> Column:
            nonlocal gathered
            order, edges = self._sorted
            if gathered is None:
                gathered = pd.Series(column.data.array.take(order), dtype=column.data.dtype, copy=False)
            return column._replace(data=gathered.iloc[edges[self.current] : edges[self.current + 1]])

        return rows

    def row_hashes(self, columns: Sequence[Column]) -> Column:
        from tallystick.engines import hashing

        hashes = hashing.of_each_row(self.whole.to_hash(columns), lambda relation: relation.df().iloc[:, 0])
        return Column(hashes, "integer", hashes.dtype)

    @cached_property
    def _sorted(self) -> tuple[Any, list[int]]:
        """The rows' numbers in the order of their groups, and where each group starts and the last ends."""
        codes, count = _coded(self._by[0].data)
        for column in self._by[1:]:
            more, kinds = _coded(column.data)
            codes, count = _coded(codes * kinds + more)
        edges = [0, *np.bincount(codes, minlength=count).cumsum().tolist()]
        # NumPy sorts 16 bits and fewer in linear time.
        return np.argsort(codes.astype(np.uint8 if count <= 256 else np.uint16), kind="stable"), edges


def _coded(values: Any) -> tuple[Any, int]:
    try:
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
    except TypeError:
        raise MeasureError(
            "Lists and dicts cannot be the keys of groups. Name a field in them, or cast them."
        ) from None
    if len(distinct) > limits.GROUPS:
        raise groups.too_many()
    return codes, len(distinct)
