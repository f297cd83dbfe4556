"""The groups of a Polars frame: the questions of a lazy scan, asked in a `group_by`."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import polars as pl

from tallystick.engines import polars_scan
from tallystick.measuring import groups
from tallystick.measuring.scan import Column, Later
from tallystick_schemas import limits


class PolarsGroups(polars_scan.PolarsScan):
    def __init__(self, frame: pl.DataFrame | pl.LazyFrame, by: Sequence[Column]) -> None:
        super().__init__(frame.lazy())
        self._keys = [column.data.alias(f"tallystick key {place}") for place, column in enumerate(by)]
        self._current = 0
        self._ask(pl.len())

    def query(self) -> pl.LazyFrame:
        return self._staged().group_by(self._keys).agg(self._questions).head(limits.GROUPS + 1)

    def each_group(self) -> Iterator[Sequence[Any]]:
        if len(self.answers) > limits.GROUPS:
            raise groups.too_many()
        for place, key in enumerate(self.answers.select(self.answers.columns[: len(self._keys)]).iter_rows()):
            self._current = place
            yield key

    def fingerprint(self, columns: Sequence[Column]) -> Later[int]:
        from tallystick.engines import hashing

        def of_batch(rows: pl.Series) -> pl.Series:
            stream = polars_scan.stream_of(rows.struct.unnest())
            return hashing.of_each_row(stream, lambda hashes: pl.DataFrame(hashing.Stream(hashes))).to_series()

        hashes = self.once(
            pl.struct(polars_scan.to_hash(columns)).map_batches(of_batch, pl.UInt64, is_elementwise=True)
        )
        return self.sum(hashes.cast(pl.Int128))

    def _ask(self, expression: pl.Expr) -> Later[Any]:
        name = self._name(expression)
        answers = cache(lambda: list(self.answers.get_column(name)))
        return lambda: answers()[self._current]

    def _series(self, expression: pl.Expr) -> Later[pl.Series]:
        return self._ask(expression)
