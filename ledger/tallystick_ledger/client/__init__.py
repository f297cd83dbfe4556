"""Query a ledger from Python, and get Arrow, pandas or Polars. A folder and a server give the same answers."""

import re
from collections.abc import Callable, Sequence
from datetime import date, datetime
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tallystick_ledger.client import connection
from tallystick_ledger.client.remote import Remote
from tallystick_ledger.errors import LedgerError, QueryError
from tallystick_ledger.store.ledger import MAX_LIMITS, Ledger, Limits, Result

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

__all__ = ["Client", "LedgerError", "QueryError", "Rows"]

_INTEGER = re.compile(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)")
_DECIMAL = re.compile(r"DECIMAL\((\d+), ?(\d+)\)")
_TIMESTAMP = re.compile(r"TIMESTAMP[A-Z_ ]*")


class Rows:
    """A query's whole answer. Times are in UTC, and exact figures stay text, as they are in the views."""

    def __init__(self, result: Result, types: list[str]) -> None:
        self.columns = result.columns
        self._types = types
        self._values = [list(map(_reader(kind), (row[i] for row in result.rows))) for i, kind in enumerate(types)]

    def __len__(self) -> int:
        return len(self._values[0])

    def __repr__(self) -> str:
        return f"<{len(self):,} rows of {', '.join(self.columns)}>"

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in zip(*self._values, strict=True)]

    def to_arrow(self) -> "pyarrow.Table":
        arrow = _library("pyarrow")
        return arrow.table(
            [_array(arrow, *column) for column in zip(self._values, self._types, strict=True)], self.columns
        )

    def to_pandas(self) -> "pandas.DataFrame":
        """Whole numbers and booleans get the types that allow a null, so that no count turns into a float."""
        library, arrow = _library("pandas"), _library("pyarrow")
        nullable = {arrow.int64(): library.Int64Dtype(), arrow.bool_(): library.BooleanDtype()}
        frame: pandas.DataFrame = self.to_arrow().to_pandas(types_mapper=nullable.get)
        return frame

    def to_polars(self) -> "polars.DataFrame":
        frame: polars.DataFrame = _library("polars").from_arrow(self.to_arrow())
        return frame


class Client:
    """`url` and `token` default to TALLYSTICK_URL and TALLYSTICK_TOKEN. It holds a folder only while a query runs."""

    def __init__(self, url: str | Path | None = None, *, token: str | None = None) -> None:
        self._target, self._token = connection.target_of(url), token

    def __repr__(self) -> str:
        return f"Client({str(self._target)!r})"

    def sql(
        self, query: str, params: Sequence[Any] = (), *, max_rows: int = MAX_LIMITS.rows, timeout: float = 60
    ) -> Rows:
        """Each `?` takes one of `params`. An answer of more than `max_rows` is an error, never a part in silence."""
        if isinstance(params, str | bytes | dict):
            raise QueryError("params is a list, with one value for each ? in the query.")
        values = [value.isoformat() if isinstance(value, date) else value for value in params]
        limits = Limits(min(max_rows, MAX_LIMITS.rows), min(timeout, MAX_LIMITS.seconds))
        if self._target.kind == "http":
            return _ask(Remote(self._target.address, self._token), query, values, limits)
        if self._target.kind == "folder" and not Path(self._target.address).is_dir():
            raise LedgerError(f"There is no ledger in {self._target}. Check the path, or TALLYSTICK_URL.")
        with connection.connect(str(self._target)) as ledger:
            return _ask(ledger, query, values, limits)

    def runs(self, **equal: Any) -> Rows:
        """The latest first. Keywords name columns: `runs(job="load_orders", verdict="unbalanced")`."""
        return self._view("runs", "started desc, run", equal)

    def alerts(self, **equal: Any) -> Rows:
        return self._view("alerts", "raised desc, alert", equal)

    def datasets(self, **equal: Any) -> Rows:
        return self._view("datasets", "dataset, partition", equal)

    def _view(self, view: str, order: str, equal: dict[str, Any]) -> Rows:
        from tallystick.measuring.row_sql import quoted  # Every command loads this module, and few need that one.

        names = list(map(quoted, equal))
        where = " and ".join(f"{name} is not distinct from ?" for name in names) or "true"
        return self.sql(f"from {view} where {where} order by {order}", list(equal.values()))


def _ask(ledger: Ledger, query: str, params: list[Any], limits: Limits) -> Rows:
    result = ledger.query(query, params, limits)
    if result.truncated:
        raise QueryError(
            f"The answer has more than {limits.rows:,} rows. Narrow the query, or use `tallystick export` for Parquet."
        )
    return Rows(result, list(result.types) or [""] * len(result.columns))


def _reader(kind: str) -> Callable[[Any], Any]:
    """From a value of JSON to the Python value of its SQL type."""
    read: Callable[[Any], Any] = _untyped
    if kind.endswith("[]"):
        item = _reader(kind[:-2])
        return lambda values: None if values is None else list(map(item, values))
    if kind in ("DOUBLE", "FLOAT"):
        read = float
    elif kind == "DATE":
        read = date.fromisoformat
    elif _TIMESTAMP.fullmatch(kind):
        read = datetime.fromisoformat
    elif _DECIMAL.fullmatch(kind):
        read = Decimal
    return lambda value: None if value is None else read(value)


def _untyped(value: Any) -> Any:
    """A server's fractions come as Decimal whatever they were, so with no type to go by, all become floats."""
    if isinstance(value, list):
        return list(map(_untyped, value))
    if isinstance(value, dict):
        return {key: _untyped(item) for key, item in value.items()}
    return float(value) if isinstance(value, Decimal) else value


def _array(arrow: Any, values: list[Any], kind: str) -> Any:
    try:
        return arrow.array(values, _arrow_type(arrow, kind))
    except OverflowError:
        return arrow.array(values, arrow.decimal128(38, 0))


def _arrow_type(arrow: Any, kind: str) -> Any:
    """None leaves it to Arrow to infer."""
    if kind.endswith("[]"):
        item = _arrow_type(arrow, kind[:-2])
        return None if item is None else arrow.list_(item)
    if digits := _DECIMAL.fullmatch(kind):
        return arrow.decimal128(int(digits[1]), int(digits[2]))
    if _INTEGER.fullmatch(kind):
        return arrow.int64()
    if _TIMESTAMP.fullmatch(kind):
        return arrow.timestamp("us", "UTC")
    simple = {
        "VARCHAR": "string",
        "JSON": "string",
        "BOOLEAN": "bool",
        "DOUBLE": "double",
        "FLOAT": "double",
        "DATE": "date32",
    }
    return arrow.type_for_alias(simple[kind]) if kind in simple else None


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise LedgerError(f"This needs {name}: pip install {name}. Without it, records() gives dictionaries.") from None
