"""What a read, or a new write, shows about the writes of runs that did not succeed."""

from collections.abc import Callable
from typing import Literal

from tallystick_stream.fold.messages.to_subjects import Read
from tallystick_stream.fold.subjects.reads import Judgement
from tallystick_stream.fold.subjects.rollup import Rollup
from tallystick_stream.fold.subjects.timeline import Timeline
from tallystick_stream.fold.subjects.versions import FOR_EVER, Version

Fate = Literal["happened", "void"]


def list_suspects(line: Timeline) -> None:
    """Keep the head's list true, and let an overwrite settle the suspects before it."""
    head = line.head
    failed = [serial for serial, version in line.changed.items() if version.outcome not in (None, "succeeded")]
    if not failed and not head.suspects:
        return
    epoch = line.content_at(len(head.versions) - 1).epoch
    versions = [line.version(serial) for serial in dict.fromkeys(head.suspects + failed)]
    for version in versions:
        if version.superseded != (version.content.epoch != epoch):
            version.superseded = not version.superseded
            line.save(version)
    head.suspects = [version.serial for version in versions if version.state == "suspect"]


def settled_at(read: Read) -> int:
    """Just after the read, so that what it settled is still in doubt for the read itself."""
    return read.at + 1


def fates(line: Timeline, read: Read, judgement: Judgement) -> list[tuple[Version, Fate]]:
    # A read that is judged again, in the light of a late write, may take back what it had settled.
    found: list[tuple[Version, Fate]] = [
        (version, "void" if version.counts else "happened")
        for version in (line.version(serial) for serial in judgement.flipped if serial > 0)
        if version.fate in ("happened", "void") and version.fate_at == settled_at(read)
    ]
    if not line.head.suspects or (judgement.index is None and not judgement.opens):
        return found
    seen = line.index_at(read.at) if judgement.index is None else judgement.index
    saw_the_latest = read.version is None and all(
        line.at(index).state != "committed" for index in range(seen + 1, line.index_at(read.at) + 1)
    )
    for version in map(line.version, line.head.suspects):
        if not _can_settle(read, version):
            continue
        index = line.index_of(version)
        if version.serial not in judgement.flipped and (index is None or index <= seen):
            found.append((version, "happened"))
        elif saw_the_latest and read.started >= version.ended:  # An earlier run may have read before it landed.
            found.append((version, "void"))
    return found


def fates_of_parts(
    rollup: Rollup, read: Read, judgement: Judgement, line_of: Callable[[str], Timeline]
) -> list[tuple[Version, Fate]]:
    if not judgement.suspects_landed or not rollup.unsettled:
        return []
    versions = (line_of(change.partition).version(change.serial) for change in rollup.changes)
    return [
        (version, "void" if any(version is other for other in judgement.absent) else "happened")
        for version in versions
        if _can_settle(read, version) and read.started >= version.ended
    ]


def learn(line: Timeline, read: Read, judgement: Judgement) -> int:
    """Keep what a match showed. Return the time from which that changed the contents, if it did."""
    if judgement.index is None or judgement.index < 0 or read.rule.expect != "same":
        return FOR_EVER
    matched = line.at(judgement.index)
    if matched.outcome is None and matched.fate is None and matched.serial not in judgement.flipped:
        matched.fate = "seen"
        line.save(matched)
    adjusted = {-serial for serial in judgement.flipped if serial < 0}
    # While an append's run is open, its end may yet show that it was not under way at the opening.
    if not adjusted or any(line.version(serial).outcome is None for serial in adjusted):
        return FOR_EVER
    opening = next(v for v in map(line.at, range(judgement.index, -1, -1)) if isinstance(v.use, Read))
    opening.adjustments = sorted(set(opening.adjustments) ^ adjusted)
    line.save(opening)
    line.recompute(opening.use.at)
    return read.at


def _can_settle(read: Read, version: Version) -> bool:
    """A failing job may undo its write, so only a full read from after the failure counts."""
    return version.state == "suspect" and read.rule.expect == "same" and read.at >= version.ended
