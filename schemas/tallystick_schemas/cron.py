"""When a cron schedule is due, in its own zone and across its clock changes."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from tallystick_schemas import times
from tallystick_schemas.limits import quoted

NEVER = "never"
"""In place of an expression, it removes a schedule."""

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_ANY_TIME = times.parse("2020-01-01T00:00:00Z")


def spelt_out(expression: str) -> str:
    return _NICKNAMES.get(expression, expression)


def checked_expression(expression: str) -> str:
    try:
        if expression != NEVER:
            CronSim(spelt_out(expression), _ANY_TIME)
    except (CronSimError, ValueError) as error:
        raise ValueError(f'{quoted(expression)} is not a cron expression such as "0 2 * * *": {error}') from None
    return expression


def checked_zone(zone: str) -> str:
    try:
        ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{quoted(zone)} is not a time zone such as Europe/Prague") from None
    return zone


def due_after(expression: str, zone: str, instant: int) -> int | None:
    return _first(expression, zone, instant, reverse=False)


def due_by(expression: str, zone: str, instant: int) -> int | None:
    """The latest time, up to and including `instant`."""
    return _first(expression, zone, instant + times.SECOND, reverse=True)


def clock_change(instant: int, zone: str) -> int:
    """How far the clocks move at this time or in the hour after it. Schedulers disagree by as much on when it comes."""
    before, after = (local(instant + seconds * times.SECOND, zone).utcoffset() or timedelta() for seconds in (-1, 3600))
    return abs(after - before) // timedelta(microseconds=1)


def local(instant: int, zone: str) -> datetime:
    return datetime.fromtimestamp(instant // times.SECOND, ZoneInfo(zone))


def _first(expression: str, zone: str, instant: int, *, reverse: bool) -> int | None:
    found = next(CronSim(spelt_out(expression), local(instant, zone), reverse=reverse), None)
    return None if found is None else times.micros(found)
