"""Values as text: the form that `crc32` hashes, which is Spark's, and the form of a `min` or `max`."""

import math
import numbers
import struct
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from hashlib import sha256
from typing import Any
from zlib import crc32

from tallystick.errors import MeasureError
from tallystick.measuring.totals import WIDE
from tallystick_schemas import limits
from tallystick_schemas.figures import exact

_LONGEST_EXTREME = 1_000


def crc32_total(values: Sequence[Any], *, single: bool = False) -> int:
    try:
        return sum(map(crc32, map(str.encode, filter(None, values)))) if _all_text(values) else _mixed(values, single)
    except UnicodeError:
        raise MeasureError("the column holds text that is not valid Unicode. Decode it first.") from None


def _all_text(values: Sequence[Any]) -> bool:
    return set(map(type, values)) <= {str, type(None)}


def _mixed(values: Sequence[Any], single: bool) -> int:
    return sum(
        crc32(value if isinstance(value, bytes | bytearray) else hashed_text(value, single).encode())
        for value in values
        if value is not None and not (isinstance(value, float) and math.isnan(value))
    )


def hashed_text(value: Any, single: bool = False) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str | int | Decimal | numbers.Integral):
        return str(value)
    if isinstance(value, float):
        return _as_java_prints(value, single)
    if isinstance(value, datetime):
        return _in_utc(value, " ")
    if isinstance(value, date):
        return value.isoformat()
    if value is None:
        return "null"
    if isinstance(value, Mapping):
        return "{" + ", ".join(map(hashed_text, value.values())) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(hashed_text, value)) + "]"
    if type(value).__module__ == "numpy" and type(plain := value.tolist()) is not type(value):
        return hashed_text(plain)
    raise MeasureError(f"{type(value).__name__} values have no text that all engines agree on. Cast them to text.")


def extreme_text(value: Any) -> str:
    """Empty if there were no values."""
    if value is None:
        return ""
    if isinstance(value, float | Decimal):
        number = WIDE.normalize(Decimal(str(value)))
        is_plain = number.is_finite() and abs(number.adjusted()) < limits.DIGITS - 40
        return exact.plain(number) if is_plain else str(number)
    if isinstance(value, datetime):
        return _in_utc(value, "T")
    if isinstance(value, time):
        return value.isoformat()
    text = value.hex() if isinstance(value, bytes | bytearray) else hashed_text(value)
    if len(text) > _LONGEST_EXTREME:
        return f"{text[:_LONGEST_EXTREME]}… {sha256(text.encode(errors='replace')).hexdigest()}"
    return text


def _in_utc(moment: datetime, separator: str) -> str:
    """To the microsecond. A time with no zone is taken as it stands."""
    naive = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    return naive.isoformat(separator, "microseconds").rstrip("0").rstrip(".")


def _as_java_prints(value: float, single: bool) -> str:
    if not math.isfinite(value):
        return str(Decimal(value))
    text = _shortest_single(value) if single else float.__repr__(value)
    if value == 0 or 1e-3 <= abs(float(text)) < 1e7:
        return repr(float(text))
    number = WIDE.normalize(Decimal(text))
    digits = "".join(map(str, number.as_tuple().digits))
    return f"{'-' * (value < 0)}{digits[0]}.{digits[1:] or '0'}E{number.adjusted()}"


def _shortest_single(value: float) -> str:
    for places in range(1, 8):
        text = f"{value:.{places}e}"
        if abs(float(text)) < 3.4028235677e38 and struct.unpack("f", struct.pack("f", float(text)))[0] == value:
            return text
    return f"{value:.8e}"
