"""Times to run at."""

from collections.abc import Collection
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from cronsim import CronSim

from tallystick_schemas.cron import _NICKNAMES, NEVER, checked_expression, checked_zone

_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")


class CronSchedule(NamedTuple):
    cron: str
    zone: str

    def __str__(self) -> str:
        return f"{self.cron} ({self.zone})"


@lru_cache(maxsize=1024)
def clock(cron: str, zone: str | None = None) -> CronSchedule | None:
    """None for `never`. Raises ValueError, with the cause."""
    text = " ".join(checked_expression(cron).split())
    if text == NEVER:
        return None
    text = _NICKNAMES.get(text, text)
    if len(text.split()) != 5:
        raise ValueError(f"{cron!r} has seconds, and a schedule takes five fields, such as 0 2 * * *")
    return CronSchedule(text, checked_zone(zone or "UTC"))


@lru_cache(maxsize=1024)
def runs_a_year(clock: CronSchedule) -> float:
    """Near enough to tell the faster of two clocks."""
    fields = _fields(clock.cron)
    by_date = min(len(fields.days) / 31, 1)
    by_weekday = min(sum(1 if isinstance(day, int) else 0.25 for day in fields.weekdays) / 7, 1)
    share_of_days = by_date * by_weekday if fields.day_and else min(by_date + by_weekday, 1)
    return len(fields.minutes) * len(fields.hours) * len(fields.months) * 30.4 * share_of_days


def quartz(clock: CronSchedule) -> str:
    """The same times for Quartz, which has seconds, counts weekdays from 1 and wants `?` in one day field."""
    fields = _fields(clock.cron)
    _, _, date, _, weekday = clock.cron.upper().split()
    if "*" not in (date, weekday) or (date != "L" and "L" in date) or "#" in weekday or "L" in weekday:
        raise ValueError(f"Quartz cannot express the days of {clock.cron!r}; give plain dates or plain weekdays")
    if weekday == "*":
        days, weekdays = date if date == "L" else _listed(fields.days, 31), "?"
    else:
        numbers = sorted({day % 7 for day in fields.weekdays if isinstance(day, int)})
        days, weekdays = "?", ",".join(_WEEKDAYS[number] for number in numbers)
    return f"0 {_listed(fields.minutes, 60)} {_listed(fields.hours, 24)} {days} {_listed(fields.months, 12)} {weekdays}"


def _fields(cron: str) -> CronSim:
    return CronSim(cron, datetime(2000, 1, 1, tzinfo=UTC))


def _listed(values: Collection[int], most: int) -> str:
    return "*" if len(values) == most else ",".join(map(str, sorted(values)))
