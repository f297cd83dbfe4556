"""PyArrow tables and record batches."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from tallystick.engines.base import Call, Engine
from tallystick.engines.query import QueryScan
from tallystick.measuring import floats, row_sql
from tallystick.measuring.catalog import distinct_of
from tallystick.measuring.scan import Column, Kind, Later, Scan
from tallystick.measuring.totals import How, Total, add_up, total_of
from tallystick_schemas.figures.sketches import Sketch

_HASHED_ROWS = 131_072
_ARITHMETIC = floats.Arithmetic(pc.abs, pc.trunc, pc.trunc, pc.multiply, pc.subtract)
_BLOCKS = floats.Blocks(
    _ARITHMETIC,
    widen=lambda block: block.cast(pa.float64()),
    without_nan=lambda block: block.filter(pc.invert(pc.is_nan(block))),
    pairwise_sum=lambda block: pc.sum(block).as_py(),
    count=lambda block: len(block) - block.null_count,
)


class ArrowScan(QueryScan):
    """A column's data is a ChunkedArray."""

    arithmetic = _ARITHMETIC

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def fields(self, parent: Column | None) -> list[str]:
        if parent is None:
            return list(self._frame.schema.names)
        return [field.name for field in parent.type] if pa.types.is_struct(parent.type) else []

    def field(self, parent: Column | None, name: str) -> Column:
        position = self.fields(parent).index(name)
        return column_of(self._frame.column(position) if parent is None else pc.struct_field(parent.data, [position]))

    def grouped(self, by: Sequence[Column]) -> Scan:
        from tallystick.engines.arrow_groups import ArrowGroups

        return ArrowGroups(self, by)

    def rows(self) -> Later[int]:
        return lambda: self._frame.num_rows

    def count(self, column: Column) -> Later[int]:
        def present() -> int:
            data = plain(column.data) if pa.types.is_dictionary(column.data.type) else column.data
            nans = pc.sum(pc.is_nan(plain(data))).as_py() if column.kind == "float" else 0
            return int(len(data) - data.null_count - (nans or 0))

        return present

    def distinct(self, columns: Sequence[Column]) -> Later[int]:
        if any(column.kind == "other" for column in columns):
            return lambda: len(distinct_of([self.values(column)() for column in columns]))

        def count() -> int:
            arrays = [comparable(column) for column in columns]
            if len(arrays) == 1:
                return int(pc.count_distinct(arrays[0]).as_py())
            table = pa.table(arrays, names=[str(index) for index in range(len(arrays))])
            groups = table.group_by(table.column_names).aggregate([])
            return int(pc.sum(reduce(pc.and_, map(pc.is_valid, groups.columns))).as_py() or 0)

        return count

    def extreme(self, column: Column, which: Literal["min", "max"]) -> Later[Any]:
        def take() -> Any:
            bounds = pc.min_max(_in_microseconds(plain(column.data))).as_py()
            # Older releases give infinities the wrong way round for a column of nothing but NaN.
            return None if bounds["min"] is None or bounds["min"] > bounds["max"] else bounds[which]

        return take

    def values(self, column: Column) -> Later[Iterable[list[Any]]]:
        return lambda: (_in_microseconds(block).to_pylist() for block in _Blocks(column.data))

    def present_values(self, column: Column) -> Later[Iterable[list[Any]]]:
        return self.values(column._replace(data=column.data.drop_null()))

    def sum(self, expression: Any) -> Later[Any]:
        return lambda: pc.sum(expression).as_py()

    def doubles(self, column: Column) -> Any:
        return comparable(column)

    def where_text(self, text: Any, pattern: str, *, matches: bool = True) -> Any:
        found = pc.match_substring_regex(text, f"^(?:{pattern})$")
        return text.filter(found if matches else pc.invert(found))

    def as_decimal(self, text: Any, precision: int, scale: int) -> Column:
        return column_of(text.cast(pa.decimal128(precision, scale)))

    def text_total(self, column: Column, how: How) -> Later[Total]:
        add = super().text_total
        return lambda: add_up(add(column_of(block), how)() for block in _Blocks(column.data))

    def float_total(self, column: Column, how: How) -> Later[Total]:
        return lambda: floats.in_memory(_Blocks(column.data), _BLOCKS, how, single=column.single, is_part=self.is_part)

    def exact_total(self, column: Column, how: How) -> Later[Total]:
        return lambda: add_up(_block_total(block, how) for block in _Blocks(column.data))

    def fingerprint(self, columns: Sequence[Column]) -> Later[int]:
        from tallystick.engines import hashing

        _refuse_nested(columns)
        return lambda: hashing.fingerprint(to_hash(columns))

    def sketch(self, columns: Sequence[Column], blank: Sketch) -> Later[Sketch]:
        from tallystick.engines import hashing

        _refuse_nested(columns)
        return lambda: hashing.sketch(to_hash(columns), blank)

    def having(self, columns: Sequence[Column], hashes: Collection[int]) -> Any:
        from tallystick.engines import hashing

        _refuse_nested(columns)
        return self._frame.take(pa.array(hashing.places(to_hash(columns), hashes), pa.int64()))


def _refuse_nested(columns: Sequence[Column]) -> None:
    for column in columns:
        if column.kind == "other":
            raise row_sql.no_common_text(column.type)


def to_hash(columns: Sequence[Column]) -> Any:
    _refuse_nested(columns)
    return stream_to_hash({f"c{place}": column.data for place, column in enumerate(columns)})


def stream_to_hash(named: Mapping[str, Any]) -> Any:
    """Arrays, or pandas' series, in types that DuckDB reads without loss."""
    from tallystick.engines import hashing

    arrays = {}
    for name, values in named.items():
        column = column_of(values if isinstance(values, pa.ChunkedArray) else pa.array(values))
        data, dtype = plain(column.data), column.type
        if column.kind == "other" or (column.kind == "decimal" and not 0 <= dtype.scale <= dtype.precision <= 38):
            arrays[hashing.SPELLED + name] = pa.array(hashing.spelled([data.to_pylist()]), pa.large_string())
        elif pa.types.is_timestamp(dtype):
            arrays[name] = data.cast(pa.timestamp(dtype.unit))
        else:
            is_wide = pa.types.is_decimal256(dtype)
            arrays[name] = data.cast(pa.decimal128(dtype.precision, dtype.scale)) if is_wide else data
    table = pa.table(arrays)
    # DuckDB gives each batch to one thread.
    return hashing.Stream(pa.Table.from_batches(table.to_batches(_HASHED_ROWS), table.schema))


def column_of(data: Any) -> Column:
    data = data if isinstance(data, pa.ChunkedArray) else pa.chunked_array([data])
    data = _unwrapped(data) if isinstance(data.type, pa.BaseExtensionType) else data
    types = pa.types
    dtype = data.type.value_type if types.is_dictionary(data.type) else data.type
    kinds: dict[Kind, bool] = {
        "integer": types.is_integer(dtype),
        "float": types.is_floating(dtype),
        "decimal": types.is_decimal(dtype),
        "text": str(dtype) in ("string", "large_string", "string_view"),
        "null": types.is_null(dtype),
        "other": types.is_nested(dtype) or types.is_duration(dtype) or isinstance(dtype, pa.BaseExtensionType),
    }
    kind: Kind = next((kind for kind, holds in kinds.items() if holds), "ordered")
    return Column(data, kind, dtype, single=kind == "float" and dtype != pa.float64())


def _unwrapped(data: Any) -> Any:
    """The extension types that stand for a plain one, as that."""
    name = data.type.extension_name
    if name == "arrow.uuid":
        return pa.chunked_array([[value and str(value) for value in data.to_pylist()]], pa.large_string())
    if name not in ("arrow.opaque", "arrow.json", "arrow.bool8"):
        return data
    stored = pa.chunked_array([chunk.storage for chunk in data.chunks], data.type.storage_type)
    if name == "arrow.bool8":
        return stored.cast(pa.bool_())
    return _numeric(plain(stored)) if getattr(data.type, "type_name", None) == "numeric" else stored


def _numeric(text: Any) -> Any:
    """ADBC gives PostgreSQL's numeric as text. What no decimal can hold stays text, which can still be added."""
    text = pc.if_else(pc.equal(pc.utf8_lower(text), "nan"), pa.scalar(None, text.type), text)
    places = pc.max(pc.utf8_length(pc.replace_substring_regex(text, r"^[^.]*\.?", ""))).as_py() or 0
    digits = (pc.max(pc.utf8_length(text)).as_py() or 1) + places
    try:
        return text.cast((pa.decimal128 if digits <= 38 else pa.decimal256)(digits, places))
    except ValueError:
        return text


def plain(data: Any) -> Any:
    """Arrow has few kernels for its compact types."""
    if pa.types.is_dictionary(data.type):
        chunks = data.chunks if isinstance(data, pa.ChunkedArray) else None
        if chunks is None:
            return plain(data.dictionary).take(data.indices)
        return pa.chunked_array([plain(chunk) for chunk in chunks or [pa.array([], data.type)]])
    wider = {"string_view": pa.large_string(), "binary_view": pa.large_binary(), "halffloat": pa.float32()}
    if str(data.type).startswith(("decimal32", "decimal64")):
        return data.cast(pa.decimal128(data.type.precision, data.type.scale))
    return data.cast(wider[str(data.type)]) if str(data.type) in wider else data


def _in_microseconds(data: Any) -> Any:
    if pa.types.is_timestamp(data.type) and data.type.unit == "ns":
        floored = pc.floor_temporal(data.cast(pa.timestamp("ns")), unit="microsecond")
        return floored.cast(pa.timestamp("us", data.type.tz))
    if data.type == pa.time64("ns"):
        return data.cast(pa.time64("us"), safe=False)
    return data


def comparable(column: Column) -> Any:
    data = plain(column.data)
    if column.kind != "float":
        return data
    # Adding zero turns -0.0 into 0.0.
    return pc.if_else(pc.is_nan(data), pa.scalar(None, pa.float64()), pc.add(data.cast(pa.float64()), 0.0))


class _Blocks:
    """Can be walked twice, and decodes only one block at a time."""

    def __init__(self, data: Any) -> None:
        self._data = data

    def __iter__(self) -> Iterator[Any]:
        size = 2 * floats.BLOCK_ROWS
        for chunk in self._data.chunks:
            for start in range(0, len(chunk), size):
                yield plain(chunk.slice(start, size))


def _block_total(block: Any, how: How) -> Total:
    """Arrow wraps around on overflow, so a block that could cause one is added in a wider type."""
    low, high = (bound or 0 for bound in pc.min_max(block).as_py().values())
    reach = (max(-int(low), int(high)) + 1) * len(block)
    if pa.types.is_integer(block.type):
        block = block.cast(pa.int64() if reach < 2**63 else pa.decimal128(38, 0))
    elif reach * 10**block.type.scale >= 10**38 or block.type.precision > 38 or block.type.scale < 0:
        return total_of(block.to_pylist(), how)
    else:
        block = block.view(pa.decimal128(38, block.type.scale)) if pa.types.is_decimal128(block.type) else block
    block = pc.round(block, 0, "towards_zero") if how.truncated else block
    return Total.of(pc.sum(pc.abs(block) if how.absolute and low < 0 else block).as_py())


class Arrow(Engine):
    relabelling = frozenset({"rename_columns"})
    stacking = frozenset({"concat", "concat_tables", "concat_batches"})

    def is_frame(self, value: Any) -> bool:
        return isinstance(value, pa.Table | pa.RecordBatch)

    def leads_to_frame(self, value: Any, call: Call) -> bool:
        return isinstance(value, pa.TableGroupBy)

    def scan(self, frame: Any) -> ArrowScan:
        return ArrowScan(frame)

    def concat(self, frames: Sequence[Any], **options: Any) -> Any:
        return pa.concat_tables(map(pa.table, frames), **options)

    def aliases(self, call: Call) -> Iterable[tuple[str, str]]:
        wanted = call.flat_args() if call.name == "aggregate" else ()
        return [(item[0], f"{item[0]}_sum") for item in wanted if isinstance(item[0], str) and item[1] == "sum"]


ENGINE = Arrow()
