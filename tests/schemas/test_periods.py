from datetime import date, timedelta

import pytest

from tallystick_schemas import periods


@pytest.mark.parametrize(
    ("partition", "day", "rest"),
    [
        ("2026-11-05", "2026-11-05", ""),
        ("dt=20261105", "2026-11-05", ""),
        ("2026/11/05", "2026-11-05", ""),
        ("month=2026-11", "2026-11-01", ""),
        ("hour=2026-11-05T03", "2026-11-05", "T03"),
        ("day=2026-11-05/region=eu", "2026-11-05", "region=eu"),
        ("day=5/hour=3/month=11/year=2026", "2026-11-05", "hour=3"),
        ("day=2026-02-30", None, None),
        ("customer=202611", None, None),
        ("id=1202611050", None, None),
        ("month=x/year=2026", None, None),
    ],
)
def test_the_date_in_a_partition(partition, day, rest):
    assert periods.dated(partition) == (day and (date.fromisoformat(day), rest))


def days(count, step=1, without=(), keeps=lambda day: True):
    found = (date(2026, 11, 2) + timedelta(days=step * n) for n in range(count) if n not in without)
    return [f"day={day}" for day in found if keeps(day)]


@pytest.mark.parametrize(
    ("names", "period", "wanted"),
    [
        (days(90), "", []),
        (days(90, without=(3, 10, 11)), "", ["2026-11-05", "2026-11-12 to 2026-11-13"]),
        (days(40, without=(7,), keeps=lambda day: day.weekday() < 5), "", ["2026-11-09"]),
        (days(40, keeps=lambda day: day.weekday() < 5), "2026-11", []),
        (days(9, step=7, without=(2,)), "", ["2026-11-16"]),
        (["2026-01", "2026-02", "2026-05"], "", ["2026-03 to 2026-04"]),
        (["2026-01-31", "2026-02-28", "2026-04-30"], "", ["2026-03"]),
        (days(27), "2026-11", ["2026-11-01", "2026-11-29 to 2026-11-30"]),
        (
            [f"{day}/r={r}" for day in days(9) for r in "ab" if (day, r) != ("day=2026-11-04", "b")],
            "",
            ["2026-11-04r=b"],
        ),
        ([f"{day}/batch={n}" for n, day in enumerate(days(9))], "", []),
    ],
)
def test_the_gaps_follow_the_datasets_own_rhythm(names, period, wanted):
    found = [periods.dated(name) for name in names]
    rhythm = periods.rhythm_of({one.day for one in found})
    gaps = periods.gaps(found, rhythm, periods.period_of(period))
    assert [rhythm.span(gap) + "".join(gap.lacks) for gap in gaps] == wanted


NAMES = ["day=2026-10-31/r=a", "day=2026-11-01/r=a", "day=2026-11-01/r=b", "day=2026-11-30/r=a", "day=2026-12-01/r=a"]


@pytest.mark.parametrize(
    ("pattern", "wanted"),
    [
        ("day=2026-11-01/r=b", [2]),
        ("day=2026-11-01", [1, 2]),
        ("2026-11", [1, 2, 3]),
        ("day=2026-11", [1, 2, 3]),
        ("2026", [0, 1, 2, 3, 4]),
        ("2026-10-31..2026-11-01", [0, 1, 2]),
        ("day=2026-11-*/r=a", [1, 3]),
        ("2026-11-0*", [1, 2]),
        ("2026-13", []),
    ],
)
def test_a_pattern_chooses_partitions(pattern, wanted):
    assert periods.chosen(pattern, NAMES) == [NAMES[place] for place in wanted]
