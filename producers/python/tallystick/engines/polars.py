"""Polars, eager and lazy. A lazy checkpoint is collected in the same query as the job's own sink."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import polars as pl

from tallystick.engines.base import Call, DeferredMeasure, Engine
from tallystick.engines.polars_scan import PolarsScan
from tallystick.measuring.names import Measure
from tallystick.measuring.reading import Results, ask

_SINKS = frozenset({"sink_parquet", "sink_csv", "sink_ipc", "sink_ndjson", "sink_batches"})


class PolarsRide:
    def __init__(self, frame: pl.LazyFrame, measures: Sequence[Measure], arrive: Callable[[Results], None]) -> None:
        self.scan = PolarsScan(frame)
        self._results, self._arrive = ask(self.scan, measures), arrive

    def arrive(self) -> None:
        self._arrive(self._results())

    def force(self) -> None:
        _collect([], [self])

    def catch_up(self) -> None:
        pass

    def abandon(self) -> str:
        return "no collect or sink was called on its tracked frame; pass eager=True to give it a scan of its own"


def _collect(
    queries: Sequence[pl.LazyFrame], rides: Sequence[DeferredMeasure], own: PolarsScan | None = None, **options: Any
) -> list[pl.DataFrame]:
    ours = [ride for ride in rides if isinstance(ride, PolarsRide)]
    scans = [asked for scan in (own, *(ride.scan for ride in ours)) if scan is not None for asked in scan.asked()]
    frames: list[pl.DataFrame] = pl.collect_all([*queries, *(scan.query() for scan in scans)], **options)
    for scan, answers in zip(scans, frames[len(queries) :], strict=True):
        scan.answers = answers
    for ride in ours:
        ride.arrive()
    return frames[: len(queries)]


class Polars(Engine):
    relabelling = frozenset({"rename", "columns="})
    stacking = frozenset({"vstack", "extend", "merge_sorted", "concat", "union"})

    def is_frame(self, value: Any) -> bool:
        return isinstance(value, pl.DataFrame | pl.LazyFrame)

    def leads_to_frame(self, value: Any, call: Call) -> bool:
        return type(value).__name__.endswith("GroupBy")

    def is_lazy(self, frame: Any) -> bool:
        return isinstance(frame, pl.LazyFrame)

    def scan(self, frame: Any) -> PolarsScan:
        return PolarsScan(frame)

    def concat(self, frames: Sequence[Any], **options: Any) -> Any:
        return pl.concat(frames, **options)

    def stacks(self, call: Call) -> bool:
        return super().stacks(call) and str(call.kwargs.get("how", "vertical")).startswith(("vertical", "diagonal"))

    def ride(
        self, frame: Any, measures: Sequence[Measure], arrive: Callable[[Results], None]
    ) -> tuple[Any, DeferredMeasure]:
        # Without the cache, Polars pushes filters down each branch apart, and scans the source for each.
        shared = frame.cache()
        return shared, PolarsRide(shared, measures, arrive)

    def take(self, frame: Any, measures: Sequence[Measure], rides: Sequence[DeferredMeasure]) -> Results:
        if not rides or not self.is_lazy(frame):
            return super().take(frame, measures, rides)
        scan = PolarsScan(frame)
        results = ask(scan, measures)
        _collect([], rides, scan)
        return results()

    def act(self, function: Callable[..., Any], call: Call, rides: Sequence[DeferredMeasure]) -> Any:
        options = {key: value for key, value in call.kwargs.items() if key in ("engine", "optimizations")}
        is_plain = rides and options.keys() == call.kwargs.keys()
        if rides and call.name in _SINKS and not call.kwargs.get("lazy"):
            _collect([function(*call.args, **{**call.kwargs, "lazy": True})], rides, **options)
            return None
        if is_plain and call.name == "collect" and self.is_lazy(call.target):
            return _collect([call.target], rides, **options)[0]
        if is_plain and function is pl.collect_all:
            return _collect(list(call.args[0]), rides, **options)
        return super().act(function, call, rides)

    def aliases(self, call: Call) -> Iterator[tuple[str, str]]:
        if call.name not in ("select", "with_columns", "agg"):
            return
        for name, value in (*((None, value) for value in call.flat_args()), *call.kwargs.items()):
            expression = pl.col(value) if isinstance(value, str) else value
            if isinstance(expression, pl.Expr) and len(roots := expression.meta.root_names()) == 1:
                bare, new = (
                    expression.meta.undo_aliases(),
                    name or expression.meta.output_name(raise_if_undetermined=False),
                )
                if new and new != roots[0] and (bare.meta.eq(pl.col(roots[0])) or bare.meta.eq(pl.col(roots[0]).sum())):
                    yield roots[0], new


ENGINE = Polars()
