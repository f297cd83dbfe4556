"""pandas. Columns that NumPy holds are measured here, those that Arrow holds by Arrow, and objects one by one."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from tallystick.engines.base import Call, DeferredMeasure, Engine
from tallystick.errors import MeasureError
from tallystick.measuring import floats, row_sql
from tallystick.measuring.catalog import distinct_of, extreme_of
from tallystick.measuring.names import path_of, spell
from tallystick.measuring.scan import Column, Kind, Later, Scan
from tallystick.measuring.totals import How, Total, add_up
from tallystick_schemas.figures.sketches import Sketch

_BLOCKS = floats.Blocks(
    floats.Arithmetic(np.abs, np.trunc, np.rint, np.multiply, np.subtract),
    widen=lambda block: block.astype(np.float64),
    without_nan=lambda block: block[block == block],
    pairwise_sum=lambda block: float(np.add.reduce(block)),
    count=len,
)
_KINDS: dict[str, Kind] = {
    "i": "integer",
    "u": "integer",
    "f": "float",
    "b": "ordered",
    "M": "ordered",
    "O": "objects",
}
_OUR_STACK_FRAMES = 3
_STEPS = ("GroupBy", "Resampler", "Indexer", "Rolling", "Expanding")
_AGGREGATIONS = frozenset(
    {"agg", "aggregate", "apply", "count", "first", "last", "max", "mean", "median", "min", "nunique", "size", "sum"}
)


class PandasScan(Scan):
    """A column's data is a Series. The named levels of the index count as columns, as they do in a group-by."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame

    def fields(self, parent: Column | None) -> list[str]:
        if parent is None:
            names = _labels(self._frame)
            return names + [
                str(name) for name in self._frame.index.names if name is not None and str(name) not in names
            ]
        if _is_arrow(parent.data):
            return list(_arrow_scan().fields(_as_arrow(parent)))
        objects = parent.data if parent.kind == "objects" else ()
        return list(dict.fromkeys(str(key) for value in objects if isinstance(value, Mapping) for key in value))

    def column(self, reference: str) -> Column:
        """A column of dicts with no rows, or only nulls, cannot show its fields."""
        top = path_of(reference)[0]
        if reference not in self.fields(None) and top != reference and top in self.fields(None):
            parent = self.field(None, top)
            if parent.kind == "objects" and not parent.data.notna().any():
                return parent
        return super().column(reference)

    def field(self, parent: Column | None, name: str) -> Column:
        if parent is not None:
            if _is_arrow(parent.data):
                return _column(parent.data.struct.field(name))
            values = [value.get(name) if isinstance(value, Mapping) else None for value in parent.data]
            return _column(pd.Series(values, dtype=object))
        if name in (labels := _labels(self._frame)):
            return _column(self._frame.iloc[:, labels.index(name)])
        level = [str(level) for level in self._frame.index.names].index(name)
        return _column(pd.Series(self._frame.index.get_level_values(level)))

    def grouped(self, by: Sequence[Column]) -> Scan:
        from tallystick.engines.pandas_groups import PandasGroups

        return PandasGroups(self, by)

    def rows(self) -> Later[int]:
        return self._frame.__len__

    def count(self, column: Column) -> Later[int]:
        if _is_arrow(column.data):
            return _arrow_scan().count(_as_arrow(column))
        return lambda: int(_decoded(column).count())

    def distinct(self, columns: Sequence[Column]) -> Later[int]:
        if all(_is_arrow(column.data) for column in columns):
            return _arrow_scan().distinct([_as_arrow(column) for column in columns])

        def count() -> int:
            try:
                if len(columns) == 1:
                    return int(columns[0].data.nunique())
                table = pd.DataFrame({index: column.data.array for index, column in enumerate(columns)}, copy=False)
                return len(table.drop_duplicates().dropna())
            except (TypeError, NotImplementedError):  # Lists and dicts cannot be hashed.
                return len(distinct_of([self.values(column)() for column in columns]))

        return count

    def extreme(self, column: Column, which: Literal["min", "max"]) -> Later[Any]:
        if _is_arrow(column.data):
            return _arrow_scan().extreme(_as_arrow(column), which)
        if column.kind in ("objects", "text"):
            return lambda: extreme_of((extreme_of(batch, which) for batch in self.values(column)()), which)
        return lambda: _python(getattr(_decoded(column), which)())

    def values(self, column: Column) -> Later[Iterable[list[Any]]]:
        if _is_arrow(column.data):
            return _arrow_scan().values(_as_arrow(column))

        def batches() -> Iterator[list[Any]]:
            for start in range(0, len(column.data), floats.BLOCK_ROWS):
                block = column.data.iloc[start : start + floats.BLOCK_ROWS]
                objects = block.astype(object).to_numpy(copy=True)
                objects[block.isna().to_numpy()] = None
                yield objects.tolist()

        return batches

    def text_total(self, column: Column, how: How) -> Later[Total]:
        if _is_arrow(column.data):
            return _arrow_scan().text_total(_as_arrow(column), how)
        return self.python_total(column, how)

    def float_total(self, column: Column, how: How) -> Later[Total]:
        if _is_arrow(column.data):
            return _arrow_scan(self.is_part).float_total(_as_arrow(column), how)

        def total() -> Total:
            with np.errstate(all="ignore"):  # Infinities are results like any other.
                blocks = _blocks(column, np.nan)
                return floats.in_memory(blocks, _BLOCKS, how, single=column.single, is_part=self.is_part)

        return total

    def exact_total(self, column: Column, how: How) -> Later[Total]:
        if _is_arrow(column.data):
            return _arrow_scan().exact_total(_as_arrow(column), how)
        return lambda: add_up(Total.of(_integer_total(block, how)) for block in _blocks(column, 0))

    def fingerprint(self, columns: Sequence[Column]) -> Later[int]:
        from tallystick.engines import hashing

        _refuse_nested(columns)
        return lambda: hashing.fingerprint(self.to_hash(columns))

    def sketch(self, columns: Sequence[Column], blank: Sketch) -> Later[Sketch]:
        from tallystick.engines import hashing

        _refuse_nested(columns)
        return lambda: hashing.sketch(self.to_hash(columns), blank)

    def having(self, columns: Sequence[Column], hashes: Collection[int]) -> Any:
        from tallystick.engines import hashing

        _refuse_nested(columns)
        return self._frame.iloc[hashing.places(self.to_hash(columns), hashes)]

    def to_hash(self, columns: Sequence[Column]) -> Any:
        from tallystick.engines import hashing

        _refuse_nested(columns)
        named = {}
        for place, column in enumerate(columns):
            series = column.data
            if isinstance(series.dtype, pd.CategoricalDtype):
                series = series.astype(object)
            is_text = series.dtype == object and pd.api.types.infer_dtype(series) == "string"
            if (series.dtype == object and not is_text) or _is_exotic(series):
                texts = hashing.spelled(self.values(column._replace(data=series))())
                named[f"{hashing.SPELLED}{place}"] = pd.Series(texts, dtype=object)
                continue
            if is_text:
                series = _as_text(series)
            elif series.dtype.kind == "M" and not _is_arrow(series) and series.dt.tz is not None:
                series = series.dt.tz_convert(None)
            named[f"c{place}"] = series.reset_index(drop=True)
        if any(map(_is_arrow, named.values())):
            from tallystick.engines.arrow import stream_to_hash

            return stream_to_hash(named)
        return pd.DataFrame(named, copy=False)


def _refuse_nested(columns: Sequence[Column]) -> None:
    for column in columns:
        if column.kind == "other":
            raise row_sql.no_common_text(column.type)


def _as_text(series: Any) -> Any:
    """DuckDB would guess the type of a column of objects from a sample."""
    try:
        return series.astype("string")
    except UnicodeError:
        raise MeasureError("the column holds text that is not valid Unicode. Decode it first.") from None


def _is_exotic(series: Any) -> bool:
    """DuckDB reads only NumPy's common types, pandas' masked ones and Arrow's."""
    return isinstance(series.dtype, pd.SparseDtype | pd.PeriodDtype | pd.IntervalDtype) or series.dtype == np.float16


def _labels(frame: pd.DataFrame) -> list[str]:
    return [str(label) for label in frame.columns]


def _column(series: Any) -> Column:
    if _is_arrow(series):
        return _as_arrow(Column(series, "other", series.dtype))._replace(data=series)
    dtype = series.dtype.categories.dtype if isinstance(series.dtype, pd.CategoricalDtype) else series.dtype
    kind = "text" if isinstance(dtype, pd.StringDtype) else _KINDS.get(dtype.kind, "other")
    return Column(series, kind, dtype, single=kind == "float" and getattr(dtype, "itemsize", 8) < 8)


def _is_arrow(series: Any) -> bool:
    return isinstance(series.array, pd.arrays.ArrowExtensionArray)


def _arrow_scan(is_part: bool = False) -> Scan:
    from tallystick.engines.arrow import ArrowScan

    scan = ArrowScan(None)
    scan.is_part = is_part
    return scan


def _as_arrow(column: Column) -> Column:
    from tallystick.engines.arrow import column_of

    return column_of(column.data.array.__arrow_array__())


def _decoded(column: Column) -> Any:
    is_coded = isinstance(column.data.dtype, pd.CategoricalDtype)
    return column.data.dropna().astype(column.type) if is_coded else column.data


def _python(value: Any) -> Any:
    return None if pd.isna(value) else value.item() if isinstance(value, np.generic) else value


def _blocks(column: Column, missing: float) -> list[Any]:
    series = _decoded(column)
    if isinstance(series.dtype, np.dtype):
        values = series.to_numpy()
    else:
        values = series.to_numpy(getattr(series.dtype, "numpy_dtype", None), na_value=missing)
    return [values[start : start + floats.BLOCK_ROWS] for start in range(0, len(values), floats.BLOCK_ROWS)]


def _integer_total(block: Any, how: How) -> int:
    """NumPy wraps around on overflow, so a block that could cause one is added in two halves."""
    if how.absolute and block.dtype.kind == "i":
        block = np.abs(block).view(f"u{block.dtype.itemsize}")
    if block.dtype.itemsize < 8 or _is_small(block):
        return int(block.sum(dtype=np.int64 if block.dtype.kind == "i" else np.uint64))
    return (int((block >> 32).sum()) << 32) + int((block & 0xFFFFFFFF).sum())


def _is_small(block: Any) -> bool:
    limit = 2**63 // len(block)
    # One pass settles it for a block with no negative values.
    return int(block.view(np.uint64).max()) < limit or max(-int(block.min()), int(block.max())) < limit


class Pandas(Engine):
    relabelling = frozenset({"rename", "set_axis", "add_prefix", "add_suffix", "columns="})
    stacking = frozenset({"concat"})
    takes_wrappers = True

    def is_frame(self, value: Any) -> bool:
        return isinstance(value, pd.DataFrame)

    def can_measure(self, value: Any) -> bool:
        return isinstance(value, pd.DataFrame | pd.Series)

    def leads_to_frame(self, value: Any, call: Call) -> bool:
        """A column stays plain. The Series of an aggregation is tracked, as `reset_index` will make it a frame."""
        if isinstance(value, pd.Series):
            is_grouped = type(call.target).__name__.endswith(("GroupBy", "Resampler"))
            return isinstance(call.target, pd.Series) or (is_grouped and call.name in _AGGREGATIONS)
        return any(step in type(value).__name__ for step in _STEPS)

    def scan(self, frame: Any) -> PandasScan:
        return PandasScan(frame.to_frame() if isinstance(frame, pd.Series) else frame)

    def columns(self, frame: Any) -> list[str]:
        return _labels(frame) if self.is_frame(frame) else [str(0 if frame.name is None else frame.name)]

    def concat(self, frames: Sequence[Any], **options: Any) -> Any:
        return pd.concat(frames, **options)

    def act(self, function: Callable[..., Any], call: Call, rides: Sequence[DeferredMeasure]) -> Any:
        options = dict(call.kwargs)
        if call.name in ("query", "eval") and self.is_frame(call.target):  # `@name` is sought in the caller's frame.
            options["level"] = options.get("level", 0) + _OUR_STACK_FRAMES
        return function(*call.args, **options)

    def stacks(self, call: Call) -> bool:
        return super().stacks(call) and call.kwargs.get("axis", 0) in (0, "index", "rows")

    def aliases(self, call: Call) -> Iterator[tuple[str, str]]:
        if call.name in ("agg", "aggregate"):
            for new, value in call.kwargs.items():
                pair = (value.column, value.aggfunc) if isinstance(value, pd.NamedAgg) else value
                if isinstance(pair, tuple) and pair[1:] == ("sum",):
                    yield str(pair[0]), new

    def renames(self, call: Call, before: list[str] | None, result: Any) -> dict[str, str]:
        if isinstance(call.target, pd.Series) and call.name in ("rename", "reset_index", "to_frame"):
            return {spell(self.columns(call.target)): spell(self.columns(result)[-1:])}
        if call.name.startswith("merge") or call.name == "join":
            suffix = call.kwargs.get("lsuffix") or call.kwargs.get("suffixes", ("_x",))[0] or ""
            ours = self.columns(call.target)
            added = set(self.columns(result)).difference(ours)
            return {spell([label]): spell([label + suffix]) for label in ours if label + suffix in added}
        return super().renames(call, before, result)


ENGINE = Pandas()
