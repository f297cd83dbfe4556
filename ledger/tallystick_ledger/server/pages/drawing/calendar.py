"""A dataset's partitions in order of time, or else of name, each with its trust, and with a place for each gap."""

import re
from bisect import bisect_right
from calendar import monthrange
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date
from typing import NamedTuple

from tallystick_ledger.queries.standing import worst
from tallystick_schemas import periods
from tallystick_schemas.periods import Gap, Period, Rhythm

_MONTHS = 12
_TILES = 400
_MOSTLY = 0.9


class Cell(NamedTuple):
    label: str
    trust: str
    """Or `missing` for a gap, or empty for a day on which nothing is expected."""
    partitions: Sequence[str] = ()
    lacks: Sequence[str] = ()


class Month(NamedTuple):
    first: date
    days: list[Cell]


class Calendar(NamedTuple):
    cells: list[Cell]
    """One for each partition or expected date that is shown."""
    months: Sequence[Month] = ()
    """The same by month, if they are days."""
    gaps: Sequence[Gap] = ()
    rhythm: Rhythm | None = None
    undated: Sequence[Cell] = ()
    earlier: str | None = None
    """The last month before those shown that has any."""
    left_out: int = 0


def calendar(
    trusts: dict[str, str], known: Collection[str], period: Period | None = None, until: date | None = None
) -> Calendar:
    """`trusts` is by partition, for those to show. A gap is a date, in the period, that none of those `known` has."""
    every = {name: found for name in known if (found := periods.dated(name))}
    dates = {name: every[name] for name in trusts if name in every}
    if not dates or len(every) < _MOSTLY * len(known):
        return Calendar(_tiles(trusts), left_out=max(0, len(trusts) - _TILES))
    days = {found.day for found in every.values()}
    rhythm = periods.rhythm_of(days)
    gaps = periods.gaps(every.values(), rhythm, period and (max(period[0], min(days)), min(period[1], max(days))))
    by_day: dict[date, list[str]] = defaultdict(list)
    for name, found in dates.items():
        by_day[found.day.replace(day=1) if rhythm is Rhythm.MONTHLY else found.day].append(name)
    first, last = min(by_day), min(max(by_day), max(until or date.max, min(by_day)))
    end = Rhythm.MONTHLY.number(last)
    start = max(Rhythm.MONTHLY.number(first), end + 1 - (_TILES if rhythm is Rhythm.MONTHLY else _MONTHS))
    starts = [Rhythm.MONTHLY.day(number, first) for number in range(start, end + 1)]

    def cell(day: date) -> Cell:
        gap = gaps[place - 1] if (place := bisect_right(gaps, day, key=lambda gap: gap.first)) else None
        is_in_gap = gap is not None and day <= gap.last and rhythm.day(rhythm.number(day), first) == day
        names = sorted(by_day.get(day, ()))
        trust = worst(trusts[name] for name in names) if names else "missing" if is_in_gap else ""
        return Cell(rhythm.spell(day), trust, names, gap.lacks if gap and is_in_gap else ())

    undated = _tiles({name: trust for name, trust in trusts.items() if name not in dates})
    if rhythm is Rhythm.MONTHLY:
        return Calendar([*map(cell, starts)], (), gaps, rhythm, undated)
    months = [Month(one, [cell(one.replace(day=n + 1)) for n in range(_length(one))]) for one in starts]
    earlier = max((day for day in by_day if day < starts[0]), default=None)
    cells = [day for month in months for day in month.days if day.trust]
    return Calendar(cells, months, gaps, rhythm, undated, Rhythm.MONTHLY.spell(earlier) if earlier else None)


def _length(month: date) -> int:
    return monthrange(month.year, month.month)[1]


def _tiles(trusts: dict[str, str]) -> list[Cell]:
    """If they do not all fit, those that are not sound are the last to go."""
    kept = sorted(trusts, key=lambda name: (trusts[name] == "sound", trusts[name] == "unchecked", name))[:_TILES]
    return [Cell(name, trusts[name], [name]) for name in sorted(kept, key=_naturally)]


def _naturally(name: str) -> str:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name)
