"""The engines. One is recognised by the module of the user's own frame, so none is ever imported unasked."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from importlib import import_module
from typing import Any, TypeVar, overload

from tallystick.engines.base import Engine
from tallystick.measuring.catalog import known
from tallystick.measuring.groups import By, columns_in, in_groups
from tallystick.measuring.keys import Key, Keyed, covering, key_of, settled
from tallystick.measuring.reading import Reading
from tallystick_schemas import extras
from tallystick_schemas.figures import groups
from tallystick_schemas.figures.record_keys import hashes_of

F = TypeVar("F")

ADAPTERS = {
    "pandas": "pandas",
    "polars": "polars",
    "pyarrow": "arrow",
    "duckdb": "duckdb",
    "pyspark": "spark",
}
"""An engine's top module, and ours for it in this package. To add an engine, add its module, a line here, and
its oldest release to `extras.OLDEST`."""


def engine_of(value: object) -> Engine | None:
    """The engine that the value belongs to, though it may not be a frame."""
    kind: Any = type(value)
    return _engine_of_type(kind)


def engine_of_frame(frame: object) -> Engine:
    engine = engine_of(frame)
    if engine is None or not engine.can_measure(frame):
        raise TypeError(
            f"{type(frame).__name__} is not a frame that can be measured. Give a pandas, Polars or PySpark frame, "
            "a PyArrow table, a DuckDB relation or a tallystick.table."
        )
    return engine


@overload
def measure(frame: object, measures: str | Iterable[str] = ("count",)) -> dict[str, str]: ...
@overload
def measure(
    frame: object, measures: str | Iterable[str] = ("count",), *, by: By = None, partition_by: By = None
) -> dict[str, dict[str, str]]: ...
def measure(
    frame: object, measures: str | Iterable[str] = ("count",), *, by: By = None, partition_by: By = None
) -> dict[str, Any]:
    """Measure a frame now, outside any run, and return exact values as text. A lazy frame is scanned.

    by, partition_by: return the values of each group, under a name such as `currency=EUR`.
    """
    reading = reading_of(getattr(frame, "_tally_data", frame), measures, by=columns_in(partition_by, by))
    if not reading.by:
        return reading.values
    return {groups.spell(reading.by, key): part.values for key, part in reading.groups.items()}


def reading_of(frame: object, measures: str | Iterable[str], key: Keyed = None, by: Sequence[str] = ()) -> Reading:
    engine, wanted, named = engine_of_frame(frame), known(measures), key_of(key)
    if named or any(measure.columns == ("*",) for measure in wanted):
        wanted = settled(engine.scan(frame), covering(wanted, named), named, insists=True)
    return Reading.of(engine.take(frame, in_groups(wanted, by), []))


def find(frame: F, key: Keyed, keys: Iterable[object]) -> F:
    """The rows of a frame that have these keys, as the engine's own frame. A lazy frame stays lazy.

    key: the key's columns, in the order that the checkpoint named them.
    keys: as the ledger shows them, hashed or not, or plain values, with a tuple for a key of several columns.
    """
    frame = getattr(frame, "_tally_data", frame)
    columns = (key_of(key) or Key()).columns
    hashes = {found for one in ([keys] if isinstance(keys, str) else keys) for found in hashes_of(one, len(columns))}
    scan = engine_of_frame(frame).scan(frame)
    rows: F = scan.having([scan.column(column) for column in columns], hashes)
    return rows


@lru_cache(maxsize=1024)
def _engine_of_type(kind: type) -> Engine | None:
    if isinstance(own := getattr(kind, "_tally_engine", None), Engine):
        return own
    for base in kind.__mro__:
        if (package := str(base.__module__).partition(".")[0].removeprefix("_")) in ADAPTERS:
            return _load(package)
    return None


@cache
def _load(package: str) -> Engine:
    extras.refuse_if_old(package)
    engine: Engine = import_module(f"{__name__}.{ADAPTERS[package]}").ENGINE
    return engine
