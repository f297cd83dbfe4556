"""Instants. Inside the fold they are microseconds since 1970; on the wire they are RFC 3339."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from tallystick_schemas.limits import quoted

SECOND = 1_000_000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:(\d\d)(?:\.\d+)?(?:[Zz]|[+-]\d\d:?\d\d)", re.ASCII)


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


def spell(instant: int) -> str:
    seconds, fraction = divmod(instant, SECOND)
    return f"{_spell_second(seconds)}.{fraction:06d}Z"


@lru_cache(maxsize=1024)
def _spell_second(seconds: int) -> str:
    return (_EPOCH + timedelta(seconds=seconds)).isoformat()[:19]
