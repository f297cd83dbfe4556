"""PySpark. A checkpoint is an `observe` in the frame's plan, and a listener reads it when an action has succeeded.

Spark's own `Observation` will not do: it takes the first action's figures, though that may be a `show` of 20 rows.
"""

import os
import re
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

from pyspark.sql import Column, DataFrame

from tallystick.engines.base import Call, DeferredMeasure, Engine, sql_aliases
from tallystick.engines.spark_plan import sighting
from tallystick.engines.spark_scan import SparkScan
from tallystick.errors import MeasureError, warn
from tallystick.measuring.names import Measure
from tallystick.measuring.reading import Results, ask

_BUS_WAIT_MS = 10_000
# Some releases report these as finished when they have only been set up.
_NOT_ACTIONS = frozenset({"toLocalIterator", "rdd", "checkpoint", "localCheckpoint"})
_STEPS = ("GroupedData", "DataFrameNaFunctions", "DataFrameStatFunctions", "DataFrameWriter", "DataFrameWriterV2")


class _Listener:
    """One for each session, because Py4J cannot take a listener back. With no ride waiting it does nothing."""

    class Java:
        implements = ("org.apache.spark.sql.util.QueryExecutionListener",)

    def __init__(self, session: Any) -> None:
        from pyspark.java_gateway import ensure_callback_server_started

        self.rides: dict[str, SparkRide] = {}
        self._context = session.sparkContext
        self._counts_samples = tuple(map(int, re.findall(r"\d+", session.version)[:2])) < (4, 3)
        ensure_callback_server_started(self._context._gateway)  # type: ignore[no-untyped-call]
        session._jsparkSession.listenerManager().register(self)

    def onSuccess(self, action: str, execution: Any, nanoseconds: int) -> None:
        if not self.rides or action in _NOT_ACTIONS:
            return
        try:
            self._read(execution)
        except Exception as error:  # This is Spark's thread, and it has nobody to raise to.
            warn(f"the figures of a Spark action could not be read: {error}")

    def onFailure(self, action: str, execution: Any, error: Any) -> None:
        """A retry would add to the figures that a cache has already gathered."""
        with suppress(Exception):
            plan = execution.executedPlan().toString() if self.rides else ""
            for ride in list(self.rides.values()):
                if sighting(plan, ride.name, counts_samples=False).is_cached:
                    ride.give_up("an action failed while Spark was caching it")

    def wait(self) -> None:
        """Until Spark has told its listeners of every action so far."""
        with suppress(Exception):  # The session has stopped, or another listener is slow.
            self._context._jsc.sc().listenerBus().waitUntilEmpty(_BUS_WAIT_MS)

    def _read(self, execution: Any) -> None:
        metrics, plan = execution.observedMetrics(), execution.executedPlan().toString()
        for ride in [ride for ride in list(self.rides.values()) if ride.name in plan]:
            seen, row = sighting(plan, ride.name, counts_samples=self._counts_samples), metrics.get(ride.name)
            if not seen.doubt and row.isDefined():
                ride.answer(self._python_row(row.get()), is_cached=seen.is_cached)
            elif seen.doubt and seen.is_cached:
                ride.give_up(f"Spark cached it in an action where {seen.doubt}")
            else:
                ride.reason = seen.doubt or "Spark reported no figures for it"

    def _python_row(self, row: Any) -> Sequence[Any]:
        from pyspark.serializers import CPickleSerializer

        pickled = self._context._jvm.org.apache.spark.sql.api.python.PythonSQLUtils.toPyRow(row)
        values: Sequence[Any] = CPickleSerializer().loads(pickled)  # type: ignore[no-untyped-call]
        return values


_listeners: "weakref.WeakKeyDictionary[Any, _Listener]" = weakref.WeakKeyDictionary()
_registering = threading.Lock()


class SparkRide:
    def __init__(self, frame: Any, measures: Sequence[Measure], arrive: Callable[[Results], None]) -> None:
        self.name = f"tallystick_{os.urandom(8).hex()}"
        self.reason = "no action ran on the frame that it returned"
        self._scan = SparkScan(frame, rides=True)
        self._results, self._rows, self._arrive = ask(self._scan, measures), self._scan.rows(), arrive
        self.observed = frame.observe(self.name, *self._scan.questions)
        with _registering:
            if frame.sparkSession not in _listeners:
                _listeners[frame.sparkSession] = _Listener(frame.sparkSession)
            self._listener = _listeners[frame.sparkSession]
        self._listener.rides[self.name] = self

    def answer(self, row: Sequence[Any], *, is_cached: bool) -> None:
        self._scan.answers = row
        if is_cached and not self._rows():
            self.give_up("Spark served it from a cache, and counted no rows")
            return
        self.give_up("its figures could not be read")
        self._arrive(self._results())

    def give_up(self, reason: str) -> None:
        self.reason = reason
        self._listener.rides.pop(self.name, None)

    def force(self) -> None:
        self.give_up("its scan failed")
        self._scan.run()
        self._arrive(self._results())

    def catch_up(self) -> None:
        self._listener.wait()

    def abandon(self) -> str:
        self.give_up(self.reason)
        return f"{self.reason}; pass eager=True to give it a scan of its own"


class Spark(Engine):
    relabelling = frozenset({"withColumnRenamed", "withColumnsRenamed", "toDF"})
    stacking = frozenset({"union", "unionAll", "unionByName", "concat"})
    piping = frozenset({"transform"})
    defers_groups = False

    def is_frame(self, value: Any) -> bool:
        return isinstance(value, DataFrame) or (type(value).__name__ == "DataFrame" and hasattr(type(value), "observe"))

    def leads_to_frame(self, value: Any, call: Call) -> bool:
        return type(value).__name__ in _STEPS

    def is_lazy(self, frame: Any) -> bool:
        return True

    def scan(self, frame: Any) -> SparkScan:
        return SparkScan(frame)

    def concat(self, frames: Sequence[Any], **options: Any) -> Any:
        return reduce(lambda first, second: first.unionByName(second, **options), frames)

    def ride(
        self, frame: Any, measures: Sequence[Measure], arrive: Callable[[Results], None]
    ) -> tuple[Any, DeferredMeasure]:
        if frame.isStreaming:
            raise MeasureError("A streaming frame has no end to measure. Take checkpoints inside foreachBatch.")
        if ".connect." in type(frame).__module__:
            raise MeasureError("Through Spark Connect a checkpoint cannot ride on an action. Pass eager=True.")
        ride = SparkRide(frame, measures, arrive)
        return ride.observed, ride

    def take(self, frame: Any, measures: Sequence[Measure], rides: Sequence[DeferredMeasure]) -> Results:
        results = super().take(frame, measures, rides)
        for ride in rides[:1]:
            ride.catch_up()
        return results

    def act(self, function: Callable[..., Any], call: Call, rides: Sequence[DeferredMeasure]) -> Any:
        """When an action returns, its checkpoints have been sent."""
        result = super().act(function, call, rides)
        if rides and not (self.is_frame(result) or self.leads_to_frame(result, call) or isinstance(result, Column)):
            rides[0].catch_up()
        return result

    def aliases(self, call: Call) -> Iterator[tuple[str, str]]:
        if call.name in ("select", "selectExpr", "agg"):
            texts = [str(value).removeprefix("Column<'").removesuffix("'>") for value in call.flat_args()]
            yield from sql_aliases(texts)
            yield from ((match[1], match[0]) for text in texts if (match := re.fullmatch(r"sum\((.*)\)", text)))
        if call.name in ("sum", "agg"):
            named = (
                name
                for value in call.flat_args()
                for name in ([value] if isinstance(value, str) else value if isinstance(value, dict) else ())
            )
            yield from ((name, f"sum({name})") for name in named)


ENGINE = Spark()
