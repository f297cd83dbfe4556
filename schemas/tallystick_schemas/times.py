"""Instants. Inside the fold they are microseconds since 1970; on the wire they are RFC 3339."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from tallystick_schemas.limits import quoted

SECOND = 1_000_000

_MINUTE, _HOUR = 60 * SECOND, 3600 * SECOND
_MINUTES = [f"{minute:02d}:" for minute in range(60)]
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:(\d\d)(?:\.\d+)?(?:[Zz]|[+-]\d\d:?\d\d)", re.ASCII)
_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_SPAN = r"([0-9]+(?:\.[0-9]+)?) ?(ms|[dhms]) ?"


def parse(text: str) -> datetime:
    match = _RFC_3339.fullmatch(text)
    try:
        if match:
            without_leap_second = text[:17] + "59" + text[19:] if match[1] == "60" else text
            return datetime.fromisoformat(without_leap_second.upper()).astimezone(UTC)
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"{quoted(text)} is not an RFC 3339 time with an offset, such as 2026-03-01T02:00:00Z")


def micros(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


@lru_cache(maxsize=4096)
def spell(instant: int) -> str:
    digits = str(100 * SECOND + instant % _MINUTE)  # The leading 1 keeps the zeros, at a third of the cost of a format.
    return f"{_spell_hour(instant // _HOUR)}{_MINUTES[instant // _MINUTE % 60]}{digits[1:3]}.{digits[3:]}Z"


@lru_cache(maxsize=1024)
def _spell_hour(hours: int) -> str:
    return (_EPOCH + timedelta(hours=hours)).isoformat()[:14]


def seconds_in(text: str) -> float:
    """Of a length of time as people write it."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        return float(text)
    if not re.fullmatch(f"(?:{_SPAN})+", text):
        raise ValueError("expected seconds, or a length of time such as 90s, 15m, 1h30m or 2d")
    return sum(float(count) * _UNITS[unit] for count, unit in re.findall(_SPAN, text))
