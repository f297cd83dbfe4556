"""Partitions as stretches of time: the date in a name, the dates that a dataset lacks, and choosing a period."""

import re
from calendar import monthrange
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import date
from enum import Enum
from itertools import pairwise
from typing import NamedTuple

from tallystick_schemas import partitions, patterns

_DATE = re.compile(r"(?<![0-9])((?:19|20)[0-9]{2})([-/]?)([01][0-9])(?:\2([0-3][0-9]))?(?![0-9])")
_PERIOD = re.compile(r"(?:\w+=)?((?:19|20)[0-9]{2})(?:-([0-9]{2})(?:-([0-9]{2}))?)?")
_IN_PARTS = ("year", "month", "day")
_DAYS_TO_SHOW_A_HABIT = 14
_USUALLY = 2 / 3

Period = tuple[date, date]
"""Its first and last days."""


class Dated(NamedTuple):
    day: date
    rest: str
    """What else the partition says, such as `region=eu`."""


class Gap(NamedTuple):
    first: date
    last: date
    length: int
    lacks: tuple[str, ...] = ()
    """Empty if nothing at all was written."""


class Rhythm(Enum):
    """How often a dataset gains a partition. Each expected date has a number, one more than the date before."""

    DAILY = "day"
    WEEKDAYS = "weekday"
    WEEKLY = "week"
    MONTHLY = "month"

    def number(self, day: date) -> int:
        weeks, weekday = divmod(day.toordinal() - 1, 7)
        match self:
            case Rhythm.DAILY:
                return day.toordinal()
            case Rhythm.WEEKDAYS:
                return 5 * weeks + min(weekday, 5)
            case Rhythm.WEEKLY:
                return weeks
            case Rhythm.MONTHLY:
                return 12 * day.year + day.month - 1

    def day(self, number: int, like: date) -> date:
        """`like` is any of the dataset's dates."""
        match self:
            case Rhythm.DAILY:
                return date.fromordinal(number)
            case Rhythm.WEEKDAYS:
                return date.fromordinal(1 + number // 5 * 7 + number % 5)
            case Rhythm.WEEKLY:
                return date.fromordinal(1 + number * 7 + like.weekday())
            case Rhythm.MONTHLY:
                return date(number // 12, number % 12 + 1, 1)

    def spell(self, day: date) -> str:
        return day.isoformat()[: 7 if self is Rhythm.MONTHLY else 10]

    def span(self, gap: Gap) -> str:
        return self.spell(gap.first) + (f" to {self.spell(gap.last)}" if gap.length > 1 else "")


def dated(partition: str) -> Dated | None:
    """From `day=2026-11-05`, `20261105`, `2026-11-05T03`, `month=2026-11` or `day=5/month=11/year=2026`."""
    pairs = sorted(partitions.pairs(partition))
    values = {key: value for key, _, value in (pair.partition("=") for pair in pairs)}
    with suppress(ValueError, KeyError, OverflowError):
        day = date(int(values["year"]), int(values["month"]), int(values.get("day", "1")))
        return Dated(day, "/".join(pair for pair in pairs if pair.partition("=")[0] not in _IN_PARTS))
    for pair in pairs:
        if (found := _DATE.search(pair)) and (found[2] or found[4]):
            with suppress(ValueError):
                rest = [other for other in (pair[found.end() :].strip("/ "), *pairs) if other and other != pair]
                return Dated(date(int(found[1]), int(found[3]), int(found[4] or 1)), "/".join(rest))
    return None


def rhythm_of(days: Collection[date]) -> Rhythm:
    weekdays = {day.weekday() for day in days}
    is_month_end = all(day.day == monthrange(day.year, day.month)[1] for day in days)
    if len(days) > 1 and (is_month_end or all(day.day == 1 for day in days)):
        return Rhythm.MONTHLY
    if (max(days) - min(days)).days < _DAYS_TO_SHOW_A_HABIT:
        return Rhythm.DAILY
    return Rhythm.WEEKLY if len(weekdays) == 1 else Rhythm.WEEKDAYS if max(weekdays) < 5 else Rhythm.DAILY


def gaps(found: Collection[Dated], rhythm: Rhythm, period: Period | None = None) -> list[Gap]:
    """The dates with nothing, and those that lack a part which most others have. By default, from first to last."""
    like = next(iter(found)).day
    by_rest: dict[str, set[int]] = defaultdict(set)
    for day, rest in found:
        by_rest[rest].add(rhythm.number(day))
    written = set().union(*by_rest.values())
    low, high = (min(written), max(written)) if period is None else map(rhythm.number, period)
    if period is not None:
        low, high = low + (rhythm.day(low, like) < period[0]), high - (rhythm.day(high, like) > period[1])
    written = {number for number in written if low <= number <= high}
    lacking: dict[int, list[str]] = defaultdict(list)
    for rest, numbers in sorted(by_rest.items()):
        span = range(min(numbers), max(numbers))
        if len(numbers) > _USUALLY * len(span):
            for number in written.intersection(span) - numbers:
                lacking[number].append(rest)
    spans: list[tuple[int, int, tuple[str, ...]]] = [(n, n, tuple(rests)) for n, rests in lacking.items()]
    spans += [(a + 1, b - 1, ()) for a, b in pairwise([low - 1, *sorted(written), high + 1]) if b - a > 1]
    return [Gap(rhythm.day(a, like), rhythm.day(b, like), b - a + 1, lacks) for a, b, lacks in sorted(spans)]


def chosen(pattern: str, names: Iterable[str]) -> list[str]:
    """The partitions that a pattern means: the one so named and those within it, or failing that a period or a glob.

    A period is a year, month or day, or two with `..` between, both included. It may follow a key, as in `day=2026-11`.
    """
    names = sorted(names)
    if within := [name for name in names if partitions.covers(pattern, name)]:
        return within
    if period := period_of(pattern):
        return [name for name in names if (found := dated(name)) and period[0] <= found.day <= period[1]]
    return [name for name in names if patterns.matches([pattern], name, partitions.values(name))]


def period_of(text: str) -> Period | None:
    ends = [_PERIOD.fullmatch(end) for end in text.split("..", 1)]
    if ends[0] is None or ends[-1] is None:
        return None
    (year, month, day), (last_year, last_month, last_day) = ends[0].groups(), ends[-1].groups()
    try:
        first = date(int(year), int(month or 1), int(day or 1))
        last = date(int(last_year), int(last_month or 12), int(last_day or 1))
    except ValueError:
        return None
    return first, last if last_day else last.replace(day=monthrange(last.year, last.month)[1])
