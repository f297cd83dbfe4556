"""The engines. One is recognised by the module of the user's own frame, so none is ever imported unasked."""

from collections.abc import Iterable
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from tallystick.engines.base import Engine
from tallystick.measuring.catalog import known
from tallystick.measuring.reading import Reading

ADAPTERS = {
    "pandas": "pandas",
    "polars": "polars",
    "pyarrow": "arrow",
    "duckdb": "duckdb",
    "_duckdb": "duckdb",
    "pyspark": "spark",
}
"""An engine's top module, and ours for it in this package. To add an engine, add its module and a line here."""


def engine_of(value: object) -> Engine | None:
    """The engine that the value belongs to, though it may not be a frame."""
    kind: Any = type(value)
    return _engine_of_type(kind)


def engine_of_frame(frame: object) -> Engine:
    engine = engine_of(frame)
    if engine is None or not engine.can_measure(frame):
        raise TypeError(
            f"{type(frame).__name__} is not a frame that can be measured. Give a pandas, Polars or PySpark frame, "
            "a PyArrow table or a DuckDB relation."
        )
    return engine


def measure(frame: object, measures: str | Iterable[str] = ("count",)) -> dict[str, str]:
    """Measure a frame now, outside any run, and return exact values as text. A lazy frame is scanned."""
    frame = getattr(frame, "_tally_data", frame)
    return Reading.of(engine_of_frame(frame).take(frame, known(measures), [])).values


@lru_cache(maxsize=1024)
def _engine_of_type(kind: type) -> Engine | None:
    for base in kind.__mro__:
        if adapter := ADAPTERS.get(str(base.__module__).partition(".")[0]):
            return _load(adapter)
    return None


@cache
def _load(adapter: str) -> Engine:
    engine: Engine = import_module(f"{__name__}.{adapter}").ENGINE
    return engine
