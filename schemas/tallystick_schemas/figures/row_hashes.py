"""The text of a row and its hash. This defines what every engine and every producer must give.

The text follows a value, not its type, so that a cast which loses nothing leaves a fingerprint as it was.
"""

import numbers
import struct
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from hashlib import md5
from typing import Any
from uuid import UUID

SALT = "v1"
NULL = "~"
DAY_MICROSECONDS = 86_400_000_000
FLOAT_DIGITS = 15
"""Every decimal of this many digits survives the trip through a 64-bit float."""
SMALLEST_PLAIN_FLOAT = 1e-15
LARGEST_WHOLE_FLOAT = 2.0**63

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def field_text(value: Any) -> str:
    """Raise TypeError for a value that engines have no common form for."""
    if value is None:
        return NULL
    if isinstance(value, str | UUID):
        text = value if isinstance(value, str) else str(value)
        return f"{len(text.encode())}:" + text
    if isinstance(value, int | numbers.Integral):
        return str(int(value))
    if isinstance(value, Decimal):
        return _decimal_text(value) if value.is_finite() else _float_text(float(value))
    if isinstance(value, numbers.Real):
        return _float_text(float(value))
    if isinstance(value, datetime):
        microseconds = ((value if value.tzinfo else value.replace(tzinfo=UTC)) - _EPOCH) // timedelta(microseconds=1)
        days, rest = divmod(microseconds, DAY_MICROSECONDS)
        return str(microseconds if rest else days)
    if isinstance(value, date):
        return str((value - _EPOCH.date()).days)
    if isinstance(value, time):
        return str(((value.hour * 60 + value.minute) * 60 + value.second) * 10**6 + value.microsecond)
    if isinstance(value, bytes | bytearray | memoryview):
        return "x" + value.hex()
    if type(value).__module__ == "numpy" and type(value).__name__.startswith("bool"):
        return str(int(value))
    raise TypeError(f"{type(value).__name__} values have no text that all engines agree on")


def row_text(values: Iterable[Any]) -> str:
    return "|".join(map(field_text, values))


def hash_of(text: str) -> int:
    """Of a row's text, or of a key's."""
    return int.from_bytes(md5(f"{SALT}|{text}".encode(), usedforsecurity=False).digest()[:8], "little")


def _decimal_text(value: Decimal) -> str:
    text = f"{value:f}" if value else "0"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _float_text(value: float) -> str:
    if value != value:
        return NULL
    if abs(value) < LARGEST_WHOLE_FLOAT:
        if value.is_integer():
            return str(int(value))
        short = f"{value:.{FLOAT_DIGITS - 1}e}"
        if abs(value) >= SMALLEST_PLAIN_FLOAT and float(short) == value:
            return _decimal_text(Decimal(short))
    return f"f{struct.unpack('<q', struct.pack('<d', value))[0]}"
