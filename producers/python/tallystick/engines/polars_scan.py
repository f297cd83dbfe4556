"""Measures as expressions of Polars."""

from collections.abc import Callable, Collection, Iterable, Sequence
from decimal import Decimal
from functools import reduce
from typing import Any, Literal

import polars as pl
from msgspec.structs import replace

from tallystick.engines import polars_uuids
from tallystick.engines.query import SUMMABLE_DIGITS, QueryScan
from tallystick.measuring import floats, row_sql
from tallystick.measuring.catalog import extreme_of
from tallystick.measuring.scan import Column, Kind, Later
from tallystick.measuring.totals import WIDE, How, Total, add_up, total_of
from tallystick_schemas.figures import sketches
from tallystick_schemas.figures.sketches import Sketch

# A double this large has no fraction, so adding it rounds, several times faster than `round` does.
_ROUNDER = 1.5 * 2**52
_ARITHMETIC = floats.Arithmetic(
    absolute=lambda x: x.abs(),
    truncate=lambda x: x.abs().floor() * x.sign(),
    nearby_whole=lambda x: x + _ROUNDER - _ROUNDER,
    times=lambda x, factor: x * factor,
    minus=lambda x, y: x - y,
)
_BLOCKS = floats.Blocks(
    _ARITHMETIC,
    widen=lambda block: block.cast(pl.Float64),
    without_nan=lambda block: block.drop_nans(),
    pairwise_sum=lambda block: block.sum(),
    count=lambda block: len(block) - block.null_count(),
)


class PolarsScan(QueryScan):
    arithmetic = _ARITHMETIC

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self._frame = frame
        self._schema = frame.collect_schema()
        self._questions: list[pl.Expr] = []
        self._stages: list[pl.Expr] = []
        self._grouped: PolarsScan | None = None
        self.answers = pl.DataFrame()

    def grouped(self, by: Sequence[Column]) -> "PolarsScan":
        from tallystick.engines.polars_groups import PolarsGroups

        self._grouped = PolarsGroups(self._frame, by)
        return self._grouped

    def asked(self) -> list["PolarsScan"]:
        """Of this scan and that of its groups, those that have a query to run."""
        return [scan for scan in (self, self._grouped) if scan is not None and scan._questions]

    def query(self) -> pl.LazyFrame:
        return self._staged().select(self._questions)

    def _staged(self) -> pl.LazyFrame:
        return reduce(pl.LazyFrame.with_columns, self._stages, self._frame.lazy())

    def once(self, expression: pl.Expr) -> pl.Expr:
        if isinstance(self._frame, pl.DataFrame):
            return expression
        name = f"tallystick {len(self._stages)}"
        self._stages.append(expression.alias(name))
        return pl.col(name)

    def run(self) -> None:
        for scan in self.asked():
            frame = scan._frame
            scan.answers = frame.select(scan._questions) if isinstance(frame, pl.DataFrame) else scan.query().collect()

    def fields(self, parent: Column | None) -> list[str]:
        if parent is None:
            return self._schema.names()
        return [field.name for field in parent.type.fields] if isinstance(parent.type, pl.Struct) else []

    def field(self, parent: Column | None, name: str) -> Column:
        # By position, because `pl.col` takes some names for patterns.
        position = self.fields(parent).index(name)
        if parent is None:
            return _column(pl.nth(position), self._schema[name])
        return _column(parent.data.struct[position], parent.type.fields[position].dtype)

    def rows(self) -> Later[int]:
        return self._ask(pl.len()) if isinstance(self._frame, pl.LazyFrame) else self._frame.__len__

    def count(self, column: Column) -> Later[int]:
        return self._ask(_present(column).count())

    def distinct(self, columns: Sequence[Column]) -> Later[int]:
        if len(columns) == 1:
            values = _present(columns[0])
            return self._ask(values.n_unique() - (values.null_count() > 0).cast(pl.UInt32))
        parts = [_present(column).alias(str(index)) for index, column in enumerate(columns)]
        return self._ask(pl.struct(parts).filter(pl.all_horizontal(part.is_not_null() for part in parts)).n_unique())

    def extreme(self, column: Column, which: Literal["min", "max"]) -> Later[Any]:
        if not _is_numeric(column.type):
            return self._ask(getattr(_present(column), which)())
        doubles = column.data.cast(pl.Float64)
        nearest = self._ask(column.data.filter(doubles == getattr(doubles, which)()).unique().implode())
        return lambda: extreme_of(map(Decimal, nearest()), which)

    def values(self, column: Column) -> Later[Iterable[list[Any]]]:
        series = self._series(column.data)
        return lambda: (block.to_list() for block in _blocks(series()))

    def present_values(self, column: Column) -> Later[Iterable[list[Any]]]:
        return self.values(column._replace(data=column.data.drop_nulls()))

    def sum(self, expression: pl.Expr) -> Later[Any]:
        return self._ask(expression.sum())

    def doubles(self, column: Column) -> Any:
        return _present(column).cast(pl.Float64)

    def where_text(self, text: pl.Expr, pattern: str, *, matches: bool = True) -> pl.Expr:
        return pl.when(text.str.contains(f"^(?:{pattern})$") == matches).then(text)

    def as_decimal(self, text: pl.Expr, precision: int, scale: int) -> Column:
        return _column(text.cast(pl.Decimal(precision, scale)), pl.Decimal(precision, scale))

    def float_total(self, column: Column, how: How) -> Later[Total]:
        if isinstance(self._frame, pl.LazyFrame):
            return super().float_total(column, how)
        series = self._series(column.data)
        return lambda: floats.in_memory(_blocks(series()), _BLOCKS, how, single=column.single, is_part=self.is_part)

    def exact_total(self, column: Column, how: How) -> Later[Total]:
        """Polars wraps around on overflow, so values that could cause one are added elsewhere."""
        scale = column.type.scale if column.kind == "decimal" else 0
        units = column.data.to_physical() if column.kind == "decimal" else column.data
        is_wide = (
            (column.type.precision or 38) > SUMMABLE_DIGITS if column.kind == "decimal" else "128" in str(column.type)
        )
        if isinstance(self._frame, pl.DataFrame):
            series = self._series(units)
            return lambda: _scaled(add_up(_block_total(block, scale, how) for block in _blocks(series())), scale)
        large: Later[Iterable[list[Any]]] = list
        if is_wide:
            is_small = units.cast(pl.Float64).abs() < 10.0**SUMMABLE_DIGITS
            large, units = self.values(column._replace(data=column.data.filter(~is_small))), units.filter(is_small)
        small = self.sum(_prepared(units.cast(pl.Int128), scale, how))
        return lambda: add_up([_scaled(Total.of(small()), scale), *(total_of(batch, how) for batch in large())])

    def fingerprint(self, columns: Sequence[Column]) -> Later[int]:
        from tallystick.engines import hashing

        parts = self._in_batches(columns, lambda rows: str(hashing.fingerprint(rows)).encode())
        return lambda: sum(map(int, parts()))

    def sketch(self, columns: Sequence[Column], blank: Sketch) -> Later[Sketch]:
        from tallystick.engines import hashing

        parts = self._in_batches(columns, lambda rows: hashing.sketch(rows, blank).data)
        return lambda: reduce(
            lambda total, data: sketches.add([total, replace(blank, data=data)]) or blank, parts(), blank
        )

    def having(self, columns: Sequence[Column], hashes: Collection[int]) -> Any:
        from tallystick.engines import hashing

        def wanted(rows: pl.Series) -> pl.Series:
            places = hashing.places(stream_of(rows.struct.unnest()), hashes)
            return pl.int_range(len(rows), eager=True).is_in(places)

        return self._frame.filter(pl.struct(to_hash(columns)).map_batches(wanted, pl.Boolean, is_elementwise=True))

    def _in_batches(self, columns: Sequence[Column], digest: Callable[[Any], bytes]) -> Later[Iterable[bytes]]:
        """A lazy frame is digested as it streams by. Each batch leaves its result in its first row."""
        frame, fields = self._frame, to_hash(columns)
        if isinstance(frame, pl.DataFrame):
            return lambda: [digest(stream_of(frame.select(fields)))]

        def of_batch(rows: pl.Series) -> pl.Series:
            first = pl.Series([digest(stream_of(rows.struct.unnest()))], dtype=pl.Binary)
            return first.extend_constant(None, len(rows)).head(len(rows))

        return self._series(pl.struct(fields).map_batches(of_batch, pl.Binary, is_elementwise=True).drop_nulls())

    def _ask(self, expression: pl.Expr) -> Later[Any]:
        name = self._name(expression)
        return lambda: self.answers[name][0]

    def _name(self, expression: pl.Expr) -> str:
        name = str(len(self._questions))
        self._questions.append(expression.alias(name))
        return name

    def _series(self, expression: pl.Expr) -> Later[pl.Series]:
        frame = self._frame
        if isinstance(frame, pl.DataFrame):
            return lambda: frame.select(expression).to_series()
        return self._ask(expression.implode())


def _column(data: pl.Expr, dtype: Any) -> Column:
    if _is_numeric(dtype):
        plain = data.ext.storage().replace(["NaN", "nan"], None).str.replace(r"(\.[0-9]*[1-9])0+$|\.0*$", "${1}")
        return Column(plain, "text", dtype)
    if hasattr(dtype, "ext_storage") and dtype.ext_storage() in (pl.String, pl.Binary):
        return _column(data.ext.storage(), dtype.ext_storage())._replace(type=dtype)
    if dtype == pl.Categorical or dtype == pl.Enum:
        return Column(data.cast(pl.String), "text", pl.String)
    kinds: dict[Kind, bool] = {
        "integer": dtype.is_integer(),
        "float": dtype.is_float(),
        "decimal": dtype.is_decimal(),
        "text": dtype == pl.String,
        "null": dtype == pl.Null,
        "ordered": dtype in (pl.Boolean, pl.Date, pl.Datetime, pl.Time, pl.Binary),
    }
    kind: Kind = next((kind for kind, holds in kinds.items() if holds), "other")
    return Column(data, kind, dtype, single=kind == "float" and dtype != pl.Float64)


def _is_numeric(dtype: Any) -> bool:
    """ADBC gives PostgreSQL's numeric as text."""
    return hasattr(dtype, "ext_metadata") and '"numeric"' in (dtype.ext_metadata() or "")


def to_hash(columns: Sequence[Column]) -> list[pl.Expr]:
    """In types that DuckDB reads without loss."""
    from tallystick.engines.hashing import SPELLED

    fields = []
    for place, (data, kind, dtype, _) in enumerate(columns):
        if kind == "other":
            raise row_sql.no_common_text(dtype)
        is_spelled = kind == "null" or _is_numeric(dtype) or (kind == "integer" and "128" in str(dtype))
        if is_spelled or kind == "float":
            data = data.cast(pl.String if is_spelled else pl.Float64)
        elif dtype == pl.Datetime:
            data = data.to_physical().cast(pl.Datetime(dtype.time_unit))
        elif dtype == pl.Time:
            data = data.to_physical() // 1000
        prefix = SPELLED if is_spelled else polars_uuids.BYTES if dtype == pl.Binary else "c"
        fields.append(data.alias(f"{prefix}{place}"))
    return fields


def stream_of(rows: pl.DataFrame) -> Any:
    from tallystick.engines.hashing import Stream

    return Stream(polars_uuids.as_text(rows))


def _present(column: Column) -> Any:
    return column.data.fill_nan(None) if column.kind == "float" else column.data


def _blocks(series: pl.Series) -> list[pl.Series]:
    """Each is one piece of memory, because Polars adds pairwise only within a piece."""
    pieces = series.get_chunks() if series.n_chunks() <= 1 + len(series) // 10_000 else [series.rechunk()]
    size = 2 * floats.BLOCK_ROWS
    return [piece.slice(start, size) for piece in pieces for start in range(0, len(piece), size)]


def _prepared(units: Any, scale: int, how: How) -> Any:
    if how.truncated and scale:
        ones = pl.Series([10**scale], dtype=pl.Int128)
        one = pl.lit(ones).first() if isinstance(units, pl.Expr) else ones
        whole = units.abs() // one * one
        return whole if how.absolute else whole * units.sign()
    return units.abs() if how.absolute else units


def _block_total(units: pl.Series, scale: int, how: How) -> Total:
    low, high = (int(bound or 0) for bound in (units.min(), units.max()))  # type: ignore[arg-type]
    reach = max(-low, high) * len(units)
    if reach >= 2**127:
        values = [Decimal(value).scaleb(-scale, WIDE) for value in units.drop_nulls().to_list()]
        return _scaled(total_of(values, how), -scale)
    wide_enough = pl.Int64 if reach < 2**63 and not scale else pl.Int128
    units = units if units.dtype in (wide_enough, pl.Int128) else units.cast(wide_enough)
    return Total.of(_prepared(units, scale, how._replace(absolute=how.absolute and low < 0)).sum())


def _scaled(total: Total, scale: int) -> Total:
    return total._replace(value=total.value.scaleb(-scale, WIDE))
