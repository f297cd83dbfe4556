"""Times to run at."""

import re
from collections.abc import Collection
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from cronsim import CronSim

from tallystick_schemas.cron import NEVER, checked_expression, checked_zone, spelt_out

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
    text = spelt_out(text)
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


def for_croniter(clock: CronSchedule) -> str:
    """The same times for croniter, which Airflow and Dagster use. Raises ValueError.

    It reads steps, ranges and the two day fields in its own way, so all but the plainest fields are spelt out.
    """
    fields = _fields(clock.cron)
    minute, hour, date, month, weekday = clock.cron.split()
    plain = {day % 7 for day in fields.weekdays if isinstance(day, int)}
    counted = {(day[0] % 7, day[1]) for day in fields.weekdays if not isinstance(day, int)}
    every_date, every_weekday = set(range(1, 32)) <= fields.days, len(plain) == 7
    if (every_date and every_weekday) or (not fields.day_and and (every_date or every_weekday)):
        date = weekday = "*"
    else:
        is_mixed = bool(counted and (plain or not every_date)) and not every_weekday
        needs_both = fields.day_and and not every_date and not every_weekday
        is_no_date = fields.months == {2} and min(fields.days) > 29
        if is_mixed or needs_both or is_no_date or CronSim.LAST_WEEKDAY in fields.days:
            raise ValueError(f"cannot run on the days of {clock.cron!r}. Give plain dates or plain weekdays")
        dates = ",".join("L" if day == CronSim.LAST else str(day) for day in sorted(fields.days))
        nth = ",".join(f"L{day}" if n == CronSim.LAST else f"{day}#{n}" for day, n in sorted(counted))
        date = "*" if every_date else _unless_plain(date, dates)
        weekday = "*" if every_weekday else nth or _unless_plain(weekday, _listed(plain, 7), stops_at=6)
    minute, hour = _unless_plain(minute, _listed(fields.minutes, 60)), _unless_plain(hour, _listed(fields.hours, 24))
    return f"{minute} {hour} {date} {_unless_plain(month, _listed(fields.months, 12))} {weekday}"


def _unless_plain(given: str, spelt_out: str, stops_at: int = 59) -> str:
    if span := re.fullmatch(r"(\d+)-(\d+)", given):
        return given if int(span[1]) < int(span[2]) <= stops_at else spelt_out
    return given if re.fullmatch(r"\*/\d+", given) and "," in spelt_out else spelt_out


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
