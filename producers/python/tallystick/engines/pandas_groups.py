"""The groups of a pandas frame."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from tallystick.engines import numpy_sums
from tallystick.engines.gathered import GatheredScan
from tallystick.engines.pandas import PandasScan
from tallystick.errors import MeasureError
from tallystick.measuring import groups
from tallystick.measuring.scan import Column, Later
from tallystick.measuring.totals import How, Total
from tallystick_schemas import limits

_FIRST_ROWS = 100_000


class PandasGroups(GatheredScan):
    whole: PandasScan

    def __init__(self, whole: PandasScan, by: Sequence[Column]) -> None:
        super().__init__(whole)
        self._by = by

    def each_group(self) -> Iterator[Sequence[Any]]:
        # Groups are numbered as they first appear, which for most data is within its first rows.
        codes, counts = self._coded
        early = codes[:_FIRST_ROWS] if len(counts) and codes[:_FIRST_ROWS].max() == len(counts) - 1 else codes
        places = np.searchsorted(np.maximum.accumulate(early), np.arange(len(counts)))
        firsts = (column._replace(data=column.data.take(places)) for column in self._by)
        keys = zip(*(chain.from_iterable(self.whole.values(column)()) for column in firsts), strict=True)
        for place, key in enumerate(keys):
            self.current = place
            yield key

    def rows(self) -> Later[int]:
        return lambda: int(self._coded[1][self.current])

    def exact_total(self, column: Column, how: How) -> Later[Total]:
        in_parts = super().exact_total(column, how)
        if column.data.dtype not in (np.int64, np.int32, np.uint64) or how.absolute:
            return in_parts
        values = column.data.to_numpy()
        return self._or_else(lambda codes, counts: numpy_sums.of_integers(values, codes, len(counts)), in_parts)

    def float_total(self, column: Column, how: How) -> Later[Total]:
        in_parts = super().float_total(column, how)
        if column.data.dtype != np.float64 or how != How():
            return in_parts
        return self._or_else(partial(numpy_sums.of_doubles, column.data.to_numpy()), in_parts)

    def _or_else(self, at_once: Callable[[Any, Any], list[Total] | None], in_parts: Later[Total]) -> Later[Total]:
        totals = cache(lambda: at_once(*self._coded))
        return lambda: found[self.current] if (found := totals()) else in_parts()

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
    def _coded(self) -> tuple[Any, Any]:
        """The number of each row's group, and the rows in each group."""
        codes, count = _coded(self._by[0].data)
        for column in self._by[1:]:
            more, kinds = _coded(column.data)
            codes, count = _coded(codes * kinds + more)
        return codes, np.bincount(codes, minlength=count)

    @cached_property
    def _sorted(self) -> tuple[Any, list[int]]:
        """The rows' numbers in the order of their groups, and where each group starts and the last ends."""
        codes, counts = self._coded
        edges = [0, *counts.cumsum().tolist()]
        # NumPy sorts 16 bits and fewer in linear time.
        return np.argsort(codes.astype(np.uint8 if len(counts) <= 256 else np.uint16), kind="stable"), edges


def _coded(values: Any) -> tuple[Any, int]:
    try:
        codes, distinct = pd.factorize(values)
        if len(codes) and codes.min() < 0:  # Null becomes a group like any other, numbered in its turn.
            codes, distinct = pd.factorize(codes)
    except TypeError:
        raise MeasureError(
            "Lists and dicts cannot be the keys of groups. Name a field in them, or cast them."
        ) from None
    if len(distinct) > limits.GROUPS:
        raise groups.too_many()
    return codes, len(distinct)
