"""Whether a slice still holds what a run read from it.

Only an equal fingerprint or an equal version proves that it does, and any measure that differs disproves it.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from tallystick_ledger.workflows.plan.model import WHOLE, Change, Slice
from tallystick_schemas import partitions
from tallystick_schemas.figures import exact
from tallystick_schemas.figures.measures import Figures, combine, taken_out


class Version(Struct, frozen=True, gc=False):
    dataset: str
    label: str
    role: Literal["writes", "appends", "deletes", "lacks", "reads"]
    time: int
    job: str
    measures: dict[str, str]
    """Of this write alone."""
    dropped: int | None = None
    """When it was retracted."""
    in_place: bool = False
    """Its run also read the dataset."""

    @property
    def is_increment(self) -> bool:
        return self.role not in ("writes", "reads")


class Reading(Struct, frozen=True, gc=False):
    job: str
    dataset: str
    partition: str
    started: int
    time: int
    label: str | None = None
    """The version that it named or matched."""
    is_measured: bool = True
    rewrote: int | None = None
    """When its run last wrote to what it read."""


Content = list[Version]
"""An overwrite, if one is known, and the appends and deletes since."""
Verdict = Literal["same", "changed", "unproven"]


def changes(reading: Reading, history: Mapping[str, Sequence[Version]]) -> Iterator[Change]:
    """`history` has the versions of the dataset by partition, in order of time."""
    is_written_whole = any(version.role != "reads" for version in history.get(WHOLE, ()))
    within = [reading.partition]
    if reading.partition not in history and "=" in reading.partition:
        within = [name for name in history if name and partitions.overlap(reading.partition, name)]
    for partition in history if reading.partition == WHOLE else (*within, WHOLE):
        versions = _without_openings([v for v in history.get(partition, ()) if v.role != "lacks"])
        is_own = partition == reading.partition
        if not is_own and (partition == WHOLE or is_written_whole):
            versions = [version for version in versions if version.role != "reads"]
        if versions and (change := _change(reading, partition, versions, is_own=is_own)):
            yield change


def _without_openings(versions: Sequence[Version]) -> list[Version]:
    """Once a slice is written, a read only tells its total. Before that, a read that differs is news."""
    first_write = next((place for place, version in enumerate(versions) if version.role != "reads"), len(versions))
    return [version for place, version in enumerate(versions) if place < first_write or version.role != "reads"]


def _change(reading: Reading, partition: str, versions: list[Version], *, is_own: bool) -> Change | None:
    if reading.rewrote is None:
        possible = _possibly_seen(reading, versions, is_own=is_own)
    else:
        # Jobs that update a dataset in place would each make the other stale for ever.
        fresh = [v for v in versions if v.time > reading.time and not v.in_place and v.job != reading.job]
        until = max(reading.rewrote, reading.time)
        possible = [_content([v for v in versions if v.time <= until and v not in fresh], reading.started)]
        versions = [v for v in versions if v.time <= reading.time or v.job == reading.job or not v.in_place]
        versions = [v for v in versions if v.time <= until or v in fresh]
        if fresh and fresh[0].time <= until:
            versions = fresh
    current = _content(versions, None)
    for seen in possible:
        gone, added = _apart(seen, current)
        if (verdict := compare(gone, added)) == "same":
            continue
        where = Slice(versions[-1].dataset, partition)
        labels = (seen[-1].label if seen else None, current[-1].label if current else None)
        if not seen and not is_own and partition != WHOLE:
            return Change(where, *labels, "new")
        if not gone and all(version.role == "appends" for version in added):
            rows = exact.number(_total(added).get("count", ""))
            return Change(where, *labels, "appended", None if rows is None else int(rows))
        return Change(where, *labels, verdict)
    return None


def _possibly_seen(reading: Reading, versions: list[Version], *, is_own: bool) -> list[Content]:
    """A read is reported after it was done, so a write during the run may have come too late for it."""
    last = sum(version.time <= reading.time for version in versions)
    named = [place + 1 for place, v in enumerate(versions) if is_own and v.label == reading.label]
    last = max((place for place in named if place <= last), default=named[0] if named else last)
    if not last and is_own and versions[0].role == "reads":
        last = 1  # The first sight of a source, by whoever, is no change to it.
    seen = _content(versions[:last], reading.started)
    if named and not reading.is_measured:
        return [seen]
    during = [place for place, v in enumerate(versions[:last]) if v.time > reading.started and v.role != "reads"]
    earlier = [_content(versions[:place], reading.started) for place in during]
    if reading.is_measured:
        earlier = [other for other in earlier if other and _could_pass_for(other, seen)]
    return [seen, *earlier]


def _could_pass_for(one: Content, other: Content) -> bool:
    first, second = map(_total, _apart(one, other))
    return all(
        _is_fingerprint(name) or _equal(first[name], second[name]) for name in first.keys() & second.keys()
    ) and (bool(first) == bool(second))


def _content(versions: Sequence[Version], at: int | None) -> Content:
    """With the retractions up to a time, or with all of them."""
    held: dict[tuple[str, str] | None, Version] = {}
    for version in versions:
        if version.dropped is not None and (at is None or version.dropped <= at):
            continue
        if not version.is_increment:
            held.clear()
        key = (version.role, version.label) if version.is_increment else None
        held.pop(key, None)
        held[key] = version
    return list(held.values())


def _apart(one: Content, other: Content) -> tuple[Content, Content]:
    """What each has that the other has not. An append of no rows is nothing, and so is a retry of one."""

    def only_in(content: Content, rest: Content) -> Content:
        shared, appended = set(map(id, rest)), {(v.role, v.label): v.measures for v in rest}
        return [
            version
            for version in content
            if id(version) not in shared
            if not version.is_increment
            or (
                version.measures.get("count") != "0" and appended.get((version.role, version.label)) != version.measures
            )
        ]

    return only_in(one, other), only_in(other, one)


def compare(before: Content, after: Content) -> Verdict:
    if not before or not after:
        return "changed" if before or after else "same"
    first, second = _total(before), _total(after)
    common = first.keys() & second.keys()
    if not all(_equal(first[name], second[name]) for name in common):
        return "changed"
    is_proven = any(_is_fingerprint(name) and exact.number(first[name]) is not None for name in common)
    return "same" if is_proven or {v.label for v in before} == {v.label for v in after} else "unproven"


def _total(content: Content) -> dict[str, str]:
    parts = [taken_out(Figures(v.measures)) if v.role == "deletes" else Figures(v.measures) for v in content]
    if len(parts) < 2:
        return parts[0].measures if parts else {}
    return combine(parts).measures


def _is_fingerprint(measure: str) -> bool:
    return measure.startswith("fingerprint(")


def _equal(one: str, other: str) -> bool:
    return one == other or ((number := exact.number(one)) is not None and number == exact.number(other))
