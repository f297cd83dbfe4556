"""Measures as Spark aggregates, with the same values whether ANSI mode is on or off."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from pyspark.sql import functions as F
from pyspark.sql import types as T

from tallystick.engines import spark_hashes
from tallystick.engines.query import SUMMABLE_DIGITS, QueryScan
from tallystick.errors import MeasureError
from tallystick.measuring import floats, groups
from tallystick.measuring.scan import Column, Kind, Later
from tallystick.measuring.totals import BLANKS, NUMBER, WIDE, How, Total, add_up
from tallystick_schemas import limits
from tallystick_schemas.figures.sketches import Sketch

_HALF_DIGITS = 19
_ARITHMETIC = floats.Arithmetic(
    absolute=F.abs,
    truncate=lambda x: F.when(F.abs(x) >= 2.0**52, x).otherwise(x.cast("long").cast("double")),
    nearby_whole=F.rint,
    times=lambda x, factor: x * factor,
    minus=lambda x, y: x - y,
)
_KINDS: dict[Kind, tuple[type, ...]] = {
    "integer": (T.IntegralType,),
    "float": (T.FloatType, T.DoubleType),
    "decimal": (T.DecimalType,),
    "text": (T.StringType, T.CharType, T.VarcharType),
    "null": (T.NullType,),
    "ordered": (T.BooleanType, T.DateType, T.TimestampType, T.TimestampNTZType, T.BinaryType),
}


class SparkScan(QueryScan):
    arithmetic = _ARITHMETIC
    ignores_case = True

    def __init__(self, frame: Any, *, rides: bool = False) -> None:
        self._frame = frame
        self._rides = rides
        self._stages: list[Any] = []
        self.questions: list[Any] = []
        self.answers: Sequence[Any] = ()
        self._keys: list[Column] = []
        self._grouped: SparkScan | None = None
        self._groups: list[Any] = []

    def grouped(self, by: Sequence[Column]) -> "SparkScan":
        self._grouped = SparkScan(self._frame)
        self._grouped._keys = list(by)
        self._grouped.rows()
        return self._grouped

    def each_group(self) -> Iterator[Sequence[Any]]:
        if len(self._groups) > limits.GROUPS:
            raise groups.too_many()
        for row in self._groups:
            self.answers = row[len(self._keys) :]
            keys = zip(self._keys, row, strict=False)
            yield [datetime.fromisoformat(value) if value and _is_time(key) else value for key, value in keys]

    def run(self) -> None:
        if self._grouped is not None:
            self._grouped.run()
        staged = self._frame.select("*", *self._stages)
        if self._keys:
            keys = [_in_utc(key).cast("string") if _is_time(key) else _present(key) for key in self._keys]
            found = staged.groupBy(*(key.alias(f"key{place}") for place, key in enumerate(keys)))
            self._groups = found.agg(*self.questions).limit(limits.GROUPS + 1).collect()
        elif self.questions:
            (self.answers,) = staged.agg(*self.questions).collect()

    def fields(self, parent: Column | None) -> list[str]:
        struct = self._frame.schema if parent is None else parent.type
        return struct.fieldNames() if isinstance(struct, T.StructType) else []

    def field(self, parent: Column | None, name: str) -> Column:
        if parent is None:
            return _column(F.col("`" + name.replace("`", "``") + "`"), self._frame.schema[name].dataType)
        return _column(parent.data.getField(name), parent.type[name].dataType)

    def rows(self) -> Later[int]:
        return self._ask(F.count(F.lit(1)))

    def count(self, column: Column) -> Later[int]:
        return self._ask(F.count(_present(column)))

    def distinct(self, columns: Sequence[Column]) -> Later[int]:
        if self._rides:
            raise MeasureError("Spark cannot observe a distinct count. Pass eager=True to give it a scan of its own.")
        return self._ask(F.count_distinct(*map(_present, columns)))

    def extreme(self, column: Column, which: Literal["min", "max"]) -> Later[Any]:
        value = (F.min if which == "min" else F.max)(_in_utc(column))
        if not _is_time(column):
            return self._ask(value)
        text = self._ask(value.cast("string"))  # PySpark would convert it by way of the driver's own zone.
        return lambda: text() and datetime.fromisoformat(text())

    def values(self, column: Column) -> Later[Iterable[list[Any]]]:
        raise MeasureError("it would bring the whole column to the driver. Measure the union of the frames instead.")

    def present_values(self, column: Column) -> Later[Iterable[list[Any]]]:
        values = self._ask(F.collect_list(column.data))
        return lambda: [list(values())]

    def crc32(self, column: Column) -> Later[int]:
        value = _in_utc(column)
        if column.kind == "decimal":  # In ANSI mode a cast drops the exponent that Atum hashes.
            value = F.when(value.isNotNull(), F.format_string("%s", value))
        value = value if isinstance(column.type, T.BinaryType) else value.cast("string").cast("binary")
        total = self.sum(F.crc32(value).cast(T.DecimalType(20, 0)))
        return lambda: int(total() or 0)

    def sum(self, expression: Any) -> Later[Any]:
        return self._ask(F.sum(expression))

    def doubles(self, column: Column) -> Any:
        return _present(column).cast("double")

    def where_text(self, text: Any, pattern: str, *, matches: bool = True) -> Any:
        found = text.rlike(rf"\A(?:{pattern})\z")
        return F.when(found if matches else ~found, text)

    def as_decimal(self, text: Any, precision: int, scale: int) -> Column:
        return _column(text.cast(T.DecimalType(precision, scale)), T.DecimalType(precision, scale))

    def text_total(self, column: Column, how: How) -> Later[Total]:
        """Spark's own cast reads every spelling, so only numbers of over 20 digits go to the driver."""
        text, wide = F.btrim(column.data, F.lit(BLANKS)), T.DecimalType(38, 18)
        if not hasattr(type(text), "try_cast"):  # Before Spark 4.
            return super().text_total(column._replace(data=text), how)
        number = self.where_text(text, NUMBER).try_cast(wide)
        rest = column._replace(data=F.when(number.isNull(), text))
        totals = [self.exact_total(_column(number, wide), how), self.odd_text_total(rest, how)]
        return lambda: add_up(total() for total in totals)

    def exact_total(self, column: Column, how: How) -> Later[Total]:
        """On overflow Spark gives null or raises an error, so a wide decimal is added in two halves."""
        value, digits, scale = column.data, getattr(column.type, "precision", 20), getattr(column.type, "scale", 0)
        if column.kind == "integer":
            value = value.cast(T.DecimalType(digits, 0))
        if how.truncated and scale:
            value, digits, scale = F.when(value < 0, F.ceil(value)).otherwise(F.floor(value)), digits - scale + 1, 0

        def add(part: Any) -> Later[Any]:
            return self.sum(F.abs(part) if how.absolute else part)

        if digits <= SUMMABLE_DIGITS:
            total = add(value)
            return lambda: Total.of(total())
        unit = Decimal(1).scaleb(_HALF_DIGITS - scale)
        divisor = F.expr(f"{unit:f}BD")
        low = value % divisor
        highs, lows = add(((value - low) / divisor).cast(T.DecimalType(20, 0))), add(low)
        return lambda: Total.of(WIDE.multiply(highs() or 0, unit), lows())

    def fingerprint(self, columns: Sequence[Column]) -> Later[int]:
        hashed = spark_hashes.hashed(spark_hashes.fields(columns))
        if not self._rides:  # A float's bits come from a call to Java, which Spark allows in no aggregate.
            name = f"tallystick_{len(self._stages)}"
            self._stages.append(hashed.alias(name))
            hashed = F.col(name)
        total = self.sum(hashed)
        return lambda: int(total() or 0)

    def sketch(self, columns: Sequence[Column], blank: Sketch) -> Later[Sketch]:
        if self._rides:
            raise MeasureError("Spark cannot observe a key's sketch. Pass eager=True to give it a scan of its own.")
        fields = spark_hashes.fields(columns)
        return lambda: spark_hashes.sketch(self._frame, fields, blank)

    def having(self, columns: Sequence[Column], hashes: Collection[int]) -> Any:
        return self._frame.filter(spark_hashes.is_among(spark_hashes.fields(columns), hashes))

    def _ask(self, aggregate: Any) -> Later[Any]:
        position = len(self.questions)
        self.questions.append(aggregate.alias(f"m{position}"))
        return lambda: self.answers[position]


def _column(data: Any, dtype: Any) -> Column:
    kind: Kind = next((kind for kind, types in _KINDS.items() if isinstance(dtype, types)), "other")
    return Column(data, kind, dtype, single=isinstance(dtype, T.FloatType))


def _present(column: Column) -> Any:
    return F.when(~F.isnan(column.data), column.data) if column.kind == "float" else column.data


def _is_time(column: Column) -> bool:
    return isinstance(column.type, T.TimestampType | T.TimestampNTZType)


def _in_utc(column: Column) -> Any:
    """Whatever the session's zone is."""
    if not isinstance(column.type, T.TimestampType):
        return _present(column)
    return F.expr("TIMESTAMP_NTZ '1970-01-01'") + F.expr("INTERVAL '0.000001' SECOND") * F.unix_micros(column.data)
