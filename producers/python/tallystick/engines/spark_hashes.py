"""Row hashes and sketches as Spark's expressions, with the same values whether ANSI mode is on or off."""

from collections.abc import Collection, Sequence
from typing import Any

from pyspark.sql import functions as F
from pyspark.sql import types as T

from tallystick.measuring import row_sql
from tallystick.measuring.scan import Column
from tallystick_schemas.figures.row_hashes import (
    DAY_MICROSECONDS,
    LARGEST_WHOLE_FLOAT,
    NULL,
    SALT,
    SMALLEST_PLAIN_FLOAT,
)
from tallystick_schemas.figures.sketches import NO_INTEGER, PARTS, TEXT_KEY_BYTES, WORD, Sketch

_UNSIGNED = T.DecimalType(20, 0)


def fields(columns: Sequence[Column]) -> list[Any]:
    return [F.coalesce(_field(column), F.lit(NULL)) for column in columns]


def hashed(texts: Sequence[Any]) -> Any:
    return _number(_hash_in_hex(texts))


def is_among(texts: Sequence[Any], hashes: Collection[int]) -> Any:
    return _hash_in_hex(texts).isin([f"{value:016X}" for value in hashes]) if hashes else F.lit(False)


def sketch(frame: Any, texts: Sequence[Any], blank: Sketch) -> Sketch:
    key, limbs = _key([texts[place] for place in blank.key], blank)
    low, high = (F.conv(F.substring("h", start, 8), 16, 10).cast("long") for start in (9, 1))
    places = [F.shiftright(F.col(half), bits) % blank.width for half in ("low", "high") for bits in (0, 16)]
    check = F.shiftright(F.shiftright("high", 1) * F.shiftright("low", 1), 15) % WORD
    lanes = [check.cast(_UNSIGNED), _number(F.col("h")), *limbs]
    cells = (
        frame.select(_hash_in_hex(texts).alias("h"), key.alias("k"))
        .select("*", low.alias("low"), high.alias("high"))
        .select(F.array(*places).alias("places"), *(lane.alias(f"w{n}") for n, lane in enumerate(lanes)))
        .select("*", F.posexplode("places").alias("part", "place"))
        .groupBy("part", "place")
        .agg(F.count(F.lit(1)), *(F.sum(f"w{n}") for n in range(len(lanes))))
        .collect()
    )
    rows = ([*(place if n == part else None for n in range(PARTS)), *sums] for part, place, *sums in cells)
    return row_sql.filled(blank, rows)


def _key(texts: Sequence[Any], blank: Sketch) -> tuple[Any, list[Any]]:
    """The key in one column, and its limbs in terms of that column as `k`."""
    if blank.mode == "hash":
        return hashed(texts), [F.col("k")]
    if blank.mode == "int":
        whole = F.when(texts[0].rlike(r"\A-?[0-9]{1,19}\z"), texts[0]).cast(_UNSIGNED)
        return whole, [F.when(F.abs("k") < NO_INTEGER, F.col("k")).otherwise(F.lit(NO_INTEGER).cast(_UNSIGNED))]
    text = F.concat_ws("|", *texts)
    too_long = F.concat(F.lit("fe"), F.substring(_digest(texts), 1, 16))
    digits = F.when(F.octet_length(text) <= TEXT_KEY_BYTES, F.hex(text)).otherwise(too_long)
    limbs = [_number(F.substring("k", start, 16)) for start in range(1, 2 * TEXT_KEY_BYTES, 16)]
    return F.rpad(digits, 2 * TEXT_KEY_BYTES, "0"), limbs


def _digest(texts: Sequence[Any]) -> Any:
    return F.md5(F.concat_ws("|", F.lit(SALT), *texts).cast("binary"))


def _hash_in_hex(texts: Sequence[Any]) -> Any:
    """The hash is little-endian. A pattern turns its bytes round while naming the digest only once."""
    return F.upper(F.regexp_replace(_digest(texts), "(..)" * 8 + ".*", "$8$7$6$5$4$3$2$1"))


def _number(digits: Any) -> Any:
    return F.conv(digits, 16, 10).cast(_UNSIGNED)


def _field(column: Column) -> Any:
    x, dtype = column.data, column.type
    if column.kind in ("integer", "null"):
        return x.cast("string")
    if column.kind == "text":
        return F.concat(F.octet_length(x).cast("string"), F.lit(":"), x)
    if column.kind == "decimal":
        return _plain(x, dtype.scale)
    if column.kind == "float":
        return _float(x.cast("double"))
    if isinstance(dtype, T.BooleanType):
        return x.cast("int").cast("string")
    if isinstance(dtype, T.DateType):
        return F.unix_date(x).cast("string")
    if isinstance(dtype, T.BinaryType):
        return F.concat(F.lit("x"), F.lower(F.hex(x)))
    if isinstance(dtype, T.TimestampType):
        return _instant(F.unix_micros(x))
    if isinstance(dtype, T.TimestampNTZType):  # A cast would go by way of the session's zone.
        seconds = (F.unix_date(x.cast("date")).cast("long") * 24 + F.hour(x)) * 3600 + F.minute(x) * 60
        return _instant(seconds * 10**6 + (F.date_part(F.lit("SECOND"), x) * 10**6).cast("long"))
    raise row_sql.no_common_text(dtype.simpleString())


def _instant(microseconds: Any) -> Any:
    days = (microseconds.cast(_UNSIGNED) / DAY_MICROSECONDS).cast("long")
    return F.when(microseconds % DAY_MICROSECONDS == 0, days).otherwise(microseconds).cast("string")


def _plain(decimal: Any, scale: int) -> Any:
    """Without ANSI mode, a cast gives a number with over six places an exponent."""
    if scale <= 6:
        text = decimal.cast("string")
        return F.regexp_replace(text, r"\.?0+\z", "") if scale else text
    return F.call_function("format_number", decimal, F.lit("0." + "#" * scale))


def _float(x: Any) -> Any:
    """Java's own text of a float is not always the shortest, so it is rounded to 15 digits and read back."""
    size, short = F.abs(x), F.format_string("%.14e", x)
    bits = F.reflect(F.lit("java.lang.Double"), F.lit("doubleToLongBits"), x)
    is_short = (size >= SMALLEST_PLAIN_FLOAT) & (size < 1e15) & (short.cast("double") == x)
    return (
        F.when(x.isNull() | F.isnan(x), F.lit(NULL))
        .when((size < LARGEST_WHOLE_FLOAT) & (F.rint(x) == x), x.cast("long").cast("string"))
        .when((size > 1) & is_short, _plain(short.cast(T.DecimalType(38, 15)), 15))
        .when((size < 1) & is_short, _plain(short.cast(T.DecimalType(38, 30)), 30))
        .otherwise(F.concat(F.lit("f"), bits))
    )
