"""Judging one read against the versions of its partition. Nothing here changes anything."""

from collections.abc import Iterator

from msgspec import Struct

from tallystick_schemas.entries import ReadResult
from tallystick_schemas.figures import balance
from tallystick_schemas.figures.balance import Comparison
from tallystick_schemas.figures.measures import Figures, combine, kind_of, negate
from tallystick_schemas.times import SECOND
from tallystick_stream.fold.messages.to_subjects import Read, Write
from tallystick_stream.fold.subjects.timeline import WINDOW, Timeline
from tallystick_stream.fold.subjects.versions import FOR_EVER, Content, Version

SLACK = 60 * SECOND
"""How far two producers' clocks may disagree."""
FREE_DOUBTS = 7
"""Up to this many writes in doubt, every combination is tried. Past it, a run's writes land in their order."""
_MOST_WORLDS = 256


class Judgement(Struct, frozen=True, gc=False):
    result: ReadResult
    comparisons: tuple[Comparison, ...] = ()
    against: str | None = None
    version: str | None = None
    index: int | None = None
    """Where in the window the content that it matched stands."""
    flipped: frozenset[int] = frozenset()
    firm: bool = False
    """Only a write from before the read, or a retraction, could change it."""
    suspects_landed: bool = False
    """Of a read of all partitions: it shows that the suspect versions landed, apart from those `absent`."""
    absent: tuple[Version, ...] = ()
    expected: Figures | None = None
    """What a read that failed should have found."""
    opens: bool = False
    """It gives the total, which was not known."""


class World(Struct, frozen=True, gc=False):
    """The content as it would be if the versions in `flipped` had gone the other way."""

    content: Content
    flipped: frozenset[int] = frozenset()
    stopped: frozenset[str] = frozenset()


class TooManyWorlds(Exception):
    pass


NOT_COMPARED = Judgement("not_compared")


def unchecked(read: Read, reason: str) -> Judgement:
    return Judgement("unchecked", tuple(balance.unchecked(read.figures, reason)))


def matching(read: Read, content: Content) -> tuple[Comparison, ...]:
    """The comparisons if the read agrees with the content, else none."""
    total = content.total
    results = () if total is None else tuple(balance.judge_read(read.rule, read.figures, total))
    return results if all(result.ok for result in results) else ()


def disagreement(read: Read, content: Content, against: str, version: str | None) -> Judgement:
    """The judgement of a read that matches nothing, in terms of the content that it should have found."""
    total = content.total
    results = () if total is None else tuple(balance.judge_read(read.rule, read.figures, total))
    if not results:
        return unchecked(read, f"it has no measure that can be compared with {against}")
    failed = any(result.ok is False for result in results)
    return Judgement("mismatched" if failed else "unchecked", results, against, version, expected=total)


def judge(line: Timeline, read: Read, *, is_source: bool, seeks_stale: bool) -> Judgement:
    if read.version is not None:
        return _judge_named(line, read, read.version, is_source=is_source)
    first = line.index_at(read.started - SLACK)
    last = _before_own_writes(line, read, line.index_at(max(read.time, read.at) + SLACK))
    now = min(line.index_at(read.at), last)
    if now - first > WINDOW and line.at(now - WINDOW).use.run == read.run:
        first = now - WINDOW  # It cannot be far behind what its own run has written.
    for index in (*range(now, last + 1), *range(now - 1, first - 1, -1)):
        # Neither a later reader's word nor a source's earlier state is evidence for this read.
        if isinstance(line.at(index).use, Read) if index > now else is_source:
            continue
        if results := matching(read, line.content_at(index)):
            return _matched(line, index, results, firm=True)
    if is_source:
        return _of_source(read, line.content_at(now))
    if line.head.floor is not None and read.started < line.head.floor:
        return unchecked(read, f"its run started before the last {WINDOW} versions")
    return _judge_with_doubt(line, read, min(first, now), now, last, seeks_stale=seeks_stale)


def _of_appends(line: Timeline, read: Read, first: int, now: int, last: int) -> Judgement | None:
    """A read of content that is known only by what was appended to it."""
    content, version = line.content_at(now), _current(line, now)
    if content.figures is None or version is None or read.rule.expect != "same":
        return None
    if results := matching(read, Content(content.figures, True)):
        return Judgement("matched", results, against(version), version.use.label, now, opens=True)
    if any(matching(read, Content(line.content_at(index).figures, True)) for index in range(first, now)):
        return None
    in_doubt = [v for v in map(line.at, range(now + 1)) if v.state != "replaced" and v.counts and _may_lack(read, v)]
    # The least that it can hold is without the appends in doubt, and after every delete that may have landed.
    unsure = [v for v in map(line.at, range(last + 1)) if v.deletes and not v.counts and _may_lack(read, v)]
    unsure += [v for v in map(line.at, range(now + 1, last + 1)) if v.deletes and v.counts]
    least = [*(negate(v.use.figures) for v in in_doubt if not v.deletes), *(v.use.figures for v in unsure)]
    return short_of(read, combine([content.figures, *least]), "the appends to it", is_all=not (in_doubt or unsure))


def _may_lack(read: Read, version: Version) -> bool:
    return version.doubt_until > read.started and not (version.use.run == read.run and version.outcome != "failed")


def short_of(read: Read, appended: Figures, against: str, *, is_all: bool) -> Judgement | None:
    """Rows that nobody measured can only add to those appended. If `is_all` gives the same count, there are none."""
    results = balance.judge_read(read.rule, read.figures, appended)
    has_no_others = is_all and any(check.subject == "count" and check.difference == "0" for check in results)
    kept = tuple(
        check
        for check in results
        if has_no_others or (kind_of(check.measure).only_falls and (check.difference or "").startswith("-"))
    )
    if any(check.ok is False for check in kept):
        return Judgement("mismatched", kept, against, expected=appended)
    return None


def _judge_named(line: Timeline, read: Read, label: str, *, is_source: bool) -> Judgement:
    versions = line.labelled(label)
    written = [version for version in versions if isinstance(version.use, Write)]
    if not written:
        if is_source:
            earlier = [version for version in versions if version.use.at <= read.at]
            return _of_source(read, earlier[-1].content if earlier else Content(), is_named=True)
        if not versions:
            return unchecked(read, f"no write of version {label} has been recorded")
    # A label that was written again means what it meant when it was read.
    versions = written or versions
    target = next((v for v in reversed(versions) if v.use.at <= read.at and v.counts), versions[-1])
    for version in (target, *(v for v in versions if v.use.at > read.at or v.doubt_until > read.started)):
        content = version.content if version.counts else line.apply(version.before, version)
        if results := matching(read, content):
            return Judgement("matched", results, against(version), label, line.index_of(version), firm=True)
    index = line.index_of(target)
    if index is None or not target.counts:
        return disagreement(read, target.content, against(target), label)
    if not target.content.known and index != line.index_at(read.at):
        return unchecked(read, f"the total of version {label} is not known")
    return _judge_with_doubt(line, read, index, index, index, named=target)


def _of_source(read: Read, content: Content, *, is_named: bool = False) -> Judgement:
    if read.rule.expect != "same" or not (read.figures.measures or is_named):
        return NOT_COMPARED
    total = content.total
    if total is not None and all(c.ok is not False for c in balance.judge_read(read.rule, read.figures, total)):
        return NOT_COMPARED
    return Judgement("opening", opens=True)


def _judge_with_doubt(
    line: Timeline,
    read: Read,
    first: int,
    now: int,
    last: int,
    named: Version | None = None,
    *,
    seeks_stale: bool = False,
) -> Judgement:
    unknown: World | None = None
    try:
        for index, world in _worlds(line, read, first, last, named):
            if results := matching(read, world.content):
                return _matched(line, index, results, world.flipped)
            if not world.content.known and _excuses(line, read, world, index, now):
                unknown = unknown or world
    except TooManyWorlds:
        return unchecked(read, "too many writes were under way to tell which of them it saw")
    content = line.content_at(now)
    if not content.known:
        return _of_appends(line, read, first, now, last) or _of_source(read, content)
    if unknown is not None:
        if all(line.version(serial).outcome not in (None, "succeeded") for serial in unknown.flipped if serial > 0):
            opening = Judgement("opening", flipped=unknown.flipped, opens=True)
            return opening if read.rule.expect == "same" else NOT_COMPARED
        return unchecked(read, "the first recorded write was still under way, and what was there before is not known")
    version = _current(line, now)
    judgement = disagreement(read, content, against(version), _label(version))
    if judgement.result == "mismatched" and seeks_stale and read.rule.expect == "same":
        for index, world in _older(line, read, max(now - WINDOW + 1, -1), first):
            if matching(read, world.content):
                older = _current(line, index, world.flipped)
                return Judgement(
                    "stale", judgement.comparisons, judgement.against, _label(older), expected=content.total
                )
    return judgement


def _older(line: Timeline, read: Read, start: int, stop: int) -> Iterator[tuple[int, World]]:
    """The earlier contents, and then the same with the writes that were retracted only after the read."""
    yield from ((index, World(line.content_at(index))) for index in range(stop - 1, start - 1, -1))
    versions = [line.at(index) for index in range(max(start, 0), stop)]
    undone = frozenset(v.serial for v in versions if v.fate == "retracted" and v.fate_at > read.started)
    content = line.content_at(max(start, 0) - 1)
    for index, version in enumerate(versions if undone else (), start=max(start, 0)):
        if version.counts or version.serial in undone:
            content = line.apply(content, version, undone)
            yield index, World(content, undone)


def alternatives(line: Timeline, read: Read, index: int) -> list[World]:
    """What else the content at one place in the window may have been. It raises TooManyWorlds."""
    return [world for _, world in _worlds(line, read, index, index, None)]


def _excuses(line: Timeline, read: Read, world: World, index: int, now: int) -> bool:
    """Whether the read may have come before every write that made the total known."""
    if not world.flipped:
        return False
    absent = {serial for serial in world.flipped if serial > 0}
    if any(line.at(i).counts and line.head.versions[i] not in absent for i in range(index + 1, now + 1)):
        return False
    return all(
        (version.outcome != "succeeded" or read.at < version.ended)
        and version.fate != "seen"
        and version.use.run != read.run
        for version in map(line.version, absent)
    )


def _worlds(line: Timeline, read: Read, first: int, last: int, named: Version | None) -> Iterator[tuple[int, World]]:
    """Each content that may have been current from `first` to `last`, given the writes in doubt."""
    start = first + 1
    for index in range(first, -1, -1):
        version = line.at(index)
        if version.doubt_until > read.started or isinstance(version.use, Read):
            start = index
        if version.counts and not version.is_append and version.doubt_until <= read.started:
            break
    doubtful = {
        version.serial
        for version in map(line.at, range(start, last + 1))
        if version.doubt_until > read.started and version is not named
    }
    # A run's own writes land in their order, and the contents between them have been tried.
    doubtful.difference_update([serial for serial in sorted(doubtful) if line.version(serial).use.run == read.run][:-2])
    while start < last and line.head.versions[start] not in doubtful and isinstance(line.at(start).use, Write):
        start += 1
    worlds = [World(line.content_at(start - 1))]
    for index in range(start, last + 1):
        version = line.at(index)
        if isinstance(version.use, Read):
            if version.use.at > read.at:
                return
            worlds = _after_opening(line, version, version.use, index)
        else:
            in_order = len(doubtful) > FREE_DOUBTS
            worlds = _after_write(line, worlds, version, version.serial in doubtful, in_order)
        if len(worlds) > _MOST_WORLDS:
            raise TooManyWorlds
        if index >= first:
            yield from ((index, world) for world in worlds if world.flipped)


def _after_write(line: Timeline, worlds: list[World], version: Version, in_doubt: bool, in_order: bool) -> list[World]:
    run, found = version.use.run, []
    for world in worlds:
        for lands in (version.counts, not version.counts) if in_doubt else (version.counts,):
            if lands and in_doubt and run in world.stopped:
                continue
            flipped = world.flipped if lands == version.counts else world.flipped | {version.serial}
            if not lands:
                found.append(World(world.content, flipped, world.stopped | {run} if in_order else world.stopped))
            elif version.is_append or not any(other.content.epoch == version.serial for other in found):
                found.append(World(line.apply(world.content, version, flipped), flipped, world.stopped))
    return found


def _after_opening(line: Timeline, opening: Version, read: Read, index: int) -> list[World]:
    """An opening balance may have missed an append that was under way, or have held one not yet reported."""
    near = map(line.at, range(max(index - WINDOW, 0), min(index + WINDOW, len(line.head.versions))))
    under_way = [
        version.serial
        for version in near
        if version.is_append and version.use.run != read.run
        if version.use.started <= read.at and version.use.at <= read.at + SLACK
        if (version.ended if version.outcome == "succeeded" else FOR_EVER) > read.started
    ]
    choices: list[frozenset[int]] = [frozenset()]
    for serial in under_way[-FREE_DOUBTS:]:
        choices += [choice | {-serial} for choice in choices]
    return [World(line.apply(opening.before, opening, choice), choice) for choice in choices]


def _before_own_writes(line: Timeline, read: Read, last: int) -> int:
    """A job that rewrites what it read must not be found to agree with its own output."""
    for index in range(max(line.index_at(read.at - 1) + 1, 0), last + 1):
        use = line.at(index).use
        if use.run == read.run and use.order > read.order:
            return index - 1
    return last


def _current(line: Timeline, index: int, flipped: frozenset[int] = frozenset()) -> Version | None:
    versions = map(line.at, range(index, -1, -1))
    return next((v for v in versions if v.counts != (v.serial in flipped) and not v.lacks), None)


def _matched(
    line: Timeline,
    index: int,
    results: tuple[Comparison, ...],
    flipped: frozenset[int] = frozenset(),
    *,
    firm: bool = False,
) -> Judgement:
    version = _current(line, index, flipped)
    return Judgement("matched", results, against(version), _label(version), index, flipped, firm)


def _label(version: Version | None) -> str | None:
    return None if version is None else version.use.label


def against(version: Version | None) -> str:
    if version is None:
        return "an earlier version"
    verb = "written" if isinstance(version.use, Write) else "first read"
    return f"version {version.use.label}, {verb} by {version.use.job}"
