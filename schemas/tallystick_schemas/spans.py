"""Positions in the lanes of a stream. A range is `(start, end)`, and holds its start but not its end."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

GRID = 1_000
"""Every sender cuts at each multiple of this, so the two sides of a lane are sure to end together."""
RECORDS_NAMED = 100
"""In the `info` of one span."""
NOT_WITH_A_SPAN = (
    "partition",
    "version",
    "after",
    "plus",
    "tolerance",
    "renames",
    "shards",
    "by",
    "partition_by",
    "keeps",
)

Range = tuple[int, int]

_RANGES_SHOWN = 8
_KEYS_SHOWN = 10


def cut(start: int, end: int, also: Iterable[int] = ()) -> Iterator[Range]:
    """At the grid, and at these positions."""
    lines = {start, end, *range(start - start % GRID + GRID, end, GRID), *(at for at in also if start < at < end)}
    return pairwise(sorted(lines)) if start < end else iter(())


def joined(ranges: Iterable[Range]) -> list[Range]:
    """In order, with those that touch or overlap as one."""
    found: list[Range] = []
    for start, end in sorted(ranges):
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(end, found[-1][1])
        else:
            found.append((start, end))
    return found


def holes(start: int, end: int, covered: Iterable[Range]) -> list[Range]:
    """What is left of a range. `covered` is in order."""
    found = []
    for since, until in covered:
        if start < min(since, end):
            found.append((start, min(since, end)))
        start = max(start, until)
    return [*found, (start, end)] if start < end else found


def offsets(ranges: Sequence[Range]) -> str:
    """For people, who count the last one in: `offset 7`, or `offsets 7, 20 to 29`."""
    shown = [f"{start}" if end == start + 1 else f"{start} to {end - 1}" for start, end in ranges[:_RANGES_SHOWN]]
    more = ["…"] * (len(ranges) > _RANGES_SHOWN)
    is_one = len(ranges) == 1 and ranges[0][1] == ranges[0][0] + 1
    return f"offset{'' if is_one else 's'} {', '.join(shown + more)}"


def lane_of(topic: str, partition: int) -> str:
    """`topic` is its id where that is known, so that a recreated topic starts afresh."""
    return f"{topic}/{partition}"


def lane_named(lane: str) -> str:
    topic, _, partition = lane.rpartition("/")
    return f"partition {partition}" if topic and partition.isdecimal() else f"lane {lane}"


def described(records: Sequence[tuple[int, str, str]]) -> str:
    """Such as: 2 missing at offsets 7 to 8 (keys 107, 108). Each record is its offset, its key and its change."""
    parts, more = [], "among others, " * (len(records) >= RECORDS_NAMED)
    for change in dict.fromkeys(change for *_, change in records):
        ours = [record for record in records if record[2] == change]
        keys = [key for _, key, _ in ours if key]
        shown = ", ".join(keys[:_KEYS_SHOWN] + ["…"] * (len(keys) > _KEYS_SHOWN))
        named = f" (key{'s' * (len(keys) > 1)} {shown})" if keys else ""
        parts.append(f"{len(ours)} {change} at {offsets(joined((at, at + 1) for at, *_ in ours))}{named}")
    return more + ", ".join(parts)
