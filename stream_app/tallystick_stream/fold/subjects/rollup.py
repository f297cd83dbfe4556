"""The sum of a dataset's partitions, kept as they change, and judging a read of the whole against it."""

from bisect import insort
from collections.abc import Callable, Iterator
from itertools import combinations, product
from math import prod

from msgspec import field
from msgspec.structs import replace

from tallystick_schemas.entries import VersionState
from tallystick_schemas.figures import sketches
from tallystick_schemas.figures.measures import Figures, combine, negate
from tallystick_schemas.figures.sketches import Sketch
from tallystick_stream.fold.messages.base import Record
from tallystick_stream.fold.messages.to_subjects import Read
from tallystick_stream.fold.subjects import reads
from tallystick_stream.fold.subjects.reads import FREE_DOUBTS, SLACK, Judgement, World
from tallystick_stream.fold.subjects.sums import Sum, Tally
from tallystick_stream.fold.subjects.takers import Span, is_ruled_out
from tallystick_stream.fold.subjects.timeline import LONGEST_WINDOW, WINDOW, Timeline
from tallystick_stream.fold.subjects.versions import FOR_EVER, NOTHING, Content, Version

_AGAINST = "the sum of the partitions"
_MOST_SUMS = 1_024
_MOST_SHAPES = 3


class Change(Record, order=True):
    at: int
    received: int
    partition: str
    serial: int


class Opening(Record):
    """What a read of the whole showed to be in the partitions whose totals are unknown."""

    read: int
    at: int
    remainder: Figures


class Rollup(Record, tag="dataset"):
    tally: Tally = field(default_factory=dict)
    first_write: int = FOR_EVER
    last_write: int = -FOR_EVER
    last_whole_write: int = -FOR_EVER
    """The latest write with no partition."""
    changes: list[Change] = field(default_factory=list)
    horizon: int = -FOR_EVER
    """Up to when the versions that have left `changes` were still in doubt, apart from the `unsettled`."""
    unsettled: int = 0
    opening: Opening | None = None
    sums: dict[str, Sketch] = field(default_factory=dict)
    """The sum of the partitions' sketches, for each of a few shapes."""

    def move(self, old: Content, new: Content) -> None:
        self.tally = Sum(self.tally).shifted(old, new).totals
        if (old.figures and old.figures.sketch) or (new.figures and new.figures.sketch):
            self.sums = _resketched(self.sums, old, new)
        if old.figures is not None and not old.known and new.known:
            self.opening = None  # Some of the remainder was in that partition.

    def note(self, version: Version, was: VersionState | None, now: VersionState) -> None:
        use = version.use
        change = Change(use.at, use.received, use.partition, version.serial)
        self.unsettled += _is_unsettled(now) - _is_unsettled(was)
        if now == "withdrawn":
            self.changes = [other for other in self.changes if other != change]
        elif was is None or (now == "suspect" and change not in self.changes):
            insort(self.changes, change)
        elif not _is_unsettled(now) and self.changes and change < self.changes[0]:
            self.horizon = max(self.horizon, _settled_at(version))

    def trim(self, now: int, line_of: Callable[[str], Timeline]) -> None:
        index = 0
        while len(self.changes) - index > WINDOW:
            is_full = len(self.changes) > LONGEST_WINDOW
            if self.changes[index + WINDOW // 2].received > now and not is_full:
                break
            change = self.changes[index]
            version = line_of(change.partition).version(change.serial)
            if version.state == "suspect" and index < WINDOW:
                index += 1
                continue
            self.horizon = max(self.horizon, change.at, _settled_at(version))
            del self.changes[index]


def _is_unsettled(state: VersionState | None) -> bool:
    return state in ("pending", "suspect")


def judge(rollup: Rollup, total: Sum, read: Read, serial: int, line_of: Callable[[str], Timeline]) -> Judgement:
    """Judge a read of the whole. It may become, or stop being, the rollup's opening balance."""
    if rollup.opening is not None and rollup.opening.read == serial:
        rollup.opening = None
    if read.version is not None:
        return reads.unchecked(read, "it names a version, and only the partitions have versions")
    remainder = rollup.opening.remainder if rollup.opening and rollup.opening.at <= read.at else None
    is_latest = not rollup.changes or rollup.changes[-1].at <= read.at
    if is_latest and (results := total.matching(read, remainder)):
        return Judgement("matched", results, _AGAINST, firm=True, suspects_landed=True)
    versions = [line_of(change.partition).version(change.serial) for change in rollup.changes]
    past = list(_past(total, versions))
    now = next(tally for version, tally in past if version is None or version.use.at <= read.at)
    older, instants = [], [(read.at, now)]
    replaced_at = FOR_EVER
    for version, tally in past:
        if version is None or (version.use.at <= max(read.time, read.at) + SLACK and not _is_own_later(version, read)):
            if replaced_at < read.started - SLACK:
                older.append(tally)
            elif results := tally.matching(read, remainder):
                return Judgement("matched", results, _AGAINST, firm=True)
            elif version is not None and tally is not now:
                instants.append((version.use.at, tally))
        replaced_at = version.use.at if version else replaced_at
    in_doubt = [version for version in versions if version.doubt_until > read.started]
    for tally, absent in _in_doubt(read, in_doubt, instants, line_of):
        if results := tally.matching(read, remainder):
            return Judgement("matched", results, _AGAINST, absent=absent, suspects_landed=True)
    doubtful = [version for version in in_doubt if version.use.at <= read.at]
    is_clear = rollup.horizon <= read.started and rollup.unsettled <= sum(_is_unsettled(v.state) for v in versions)
    if now.has_unknown and remainder is None:
        return _open(rollup, read, serial, now) if is_clear and not doubtful else reads.NOT_COMPARED
    if not is_clear or (len(doubtful) > FREE_DOUBTS and len({v.use.run for v in doubtful}) > FREE_DOUBTS):
        return reads.unchecked(read, "too many partitions were being written to tell which of them it saw")
    judgement = reads.disagreement(read, now.content(remainder), _AGAINST, None)
    if read.figures.sketch is not None and judgement.expected is not None:
        judgement = replace(judgement, expected=_with_sketch(judgement.expected, rollup, read, versions))
    could_be_stale = judgement.result == "mismatched" and read.rule.expect == "same"
    if could_be_stale and any(tally.matching(read, remainder) for tally in older[:WINDOW]):
        return Judgement("stale", judgement.comparisons, _AGAINST, expected=judgement.expected)
    return judgement


def _open(rollup: Rollup, read: Read, serial: int, now: Sum) -> Judgement:
    if read.rule.expect != "same":
        return reads.NOT_COMPARED
    appended = now.figures()
    if (short := reads.short_of(read, appended, _AGAINST, is_all=True)) is not None:
        return short
    rollup.opening = Opening(serial, read.at, combine([read.figures, negate(appended)]))
    results = reads.matching(read, Content(appended, True))
    return Judgement("matched" if results else "opening", results, _AGAINST if results else None, opens=True)


def spans(
    rollup: Rollup, total: Sum, read: Read, line_of: Callable[[str], Timeline], since: int, until: int
) -> list[Span]:
    """When the sum was as the read found it: between two times, or failing that, within the allowance around them."""
    remainder = rollup.opening.remainder if rollup.opening and rollup.opening.at <= read.at else None
    versions = [line_of(change.partition).version(change.serial) for change in rollup.changes]
    inside, near, end = list[Span](), list[Span](), FOR_EVER
    for version, tally in _past(total, versions):
        start = min(since, end) if version is None else version.use.at
        if end < since - SLACK:
            break
        forms = (Sum(tally.totals), tally) if tally.by else (tally,)
        if start <= until + SLACK and not any(is_ruled_out(read, form.content(remainder)) for form in forms):
            if start <= until and end >= since:
                inside.append((max(start, since), min(end, until)))
            else:
                near.append((start, start) if start > until else (end, end))
        end = start - 1
    return [span for span in inside if span[0] <= span[1]] or near


def _is_own_later(version: Version, read: Read) -> bool:
    return version.use.run == read.run and version.use.order > read.order


def _past(tally: Sum, versions: list[Version]) -> Iterator[tuple[Version | None, Sum]]:
    """The whole as each version left it, latest first, and then as it was before them all."""
    for version in reversed(versions):
        yield version, tally
        tally = tally.shifted(version.content, version.before)
    yield None, tally


def _in_doubt(
    read: Read, versions: list[Version], instants: list[tuple[int, Sum]], line_of: Callable[[str], Timeline]
) -> Iterator[tuple[Sum, tuple[Version, ...]]]:
    """What else the whole may have been at each instant, with the writes that it would then lack."""
    left = _MOST_SUMS
    for at, whole in instants if versions else ():
        doubtful = [version for version in versions if version.use.at <= at]
        lines = [line_of(partition) for partition in dict.fromkeys(version.use.partition for version in doubtful)]
        choices = _choices(read, lines, at) if len(lines) <= left.bit_length() else None
        if choices is not None and (count := prod(map(len, choices))) <= left:
            left -= count
            for worlds in product(*choices):
                tally, absent = whole, list[Version]()
                for line, world in zip(lines, worlds, strict=True):
                    if world.flipped:
                        tally = tally.shifted(line.content_at(line.index_at(at)), world.content)
                        absent += [v for n in world.flipped if n > 0 and (v := line.version(n)).counts]
                yield tally, tuple(absent)
        elif at == read.at:
            for chosen in _without(doubtful):
                yield _flipped(whole, chosen, line_of), tuple(version for version in chosen if version.counts)


def _choices(read: Read, lines: list[Timeline], at: int) -> list[list[World]] | None:
    """For each partition, its content as recorded and each other that it may have had. None if they are too many."""
    try:
        return [[World(NOTHING), *reads.alternatives(line, read, line.index_at(at))] for line in lines]
    except reads.TooManyWorlds:
        return None


def _flipped(tally: Sum, versions: tuple[Version, ...], line_of: Callable[[str], Timeline]) -> Sum:
    for version in versions:
        other = version.before if version.counts else line_of(version.use.partition).apply(version.before, version)
        tally = tally.shifted(version.content, other)
    return tally


def _without(doubtful: list[Version]) -> Iterator[tuple[Version, ...]]:
    """The sets of writes that the read may not have seen: any of a few, or of many, the last ones of some runs."""
    if len(doubtful) <= FREE_DOUBTS:
        groups = [[version] for version in doubtful]
    else:
        runs: dict[str, list[Version]] = {}
        for version in doubtful:
            runs.setdefault(version.use.run, []).append(version)
        groups = list(runs.values())
        for group in groups:
            yield from (tuple(group[-count:]) for count in range(1, min(len(group), WINDOW)))
    for size in range(1, len(groups) + 1 if len(groups) <= FREE_DOUBTS else 2):
        for chosen in combinations(groups, size):
            yield tuple(version for group in chosen for version in group)


def _settled_at(version: Version) -> int:
    return version.doubt_until if version.doubt_until < FOR_EVER else version.use.at


def _resketched(sums: dict[str, Sketch], old: Content, new: Content) -> dict[str, Sketch]:
    sums = dict(sums)
    gone, come = (content.figures and content.figures.sketch for content in (old, new))
    for sketch in (gone and sketches.negate(gone), come):
        if sketch and (sketch.shape in sums or len(sums) < _MOST_SHAPES):
            total = sketches.add([sketch, sums.pop(sketch.shape)]) if sketch.shape in sums else sketch
            if total and any(total.data):
                sums[sketch.shape] = total
    return sums


def _with_sketch(whole: Figures, rollup: Rollup, read: Read, versions: list[Version]) -> Figures:
    """A sum that adds up to the whole's fingerprint holds every partition."""
    sums, renames = rollup.sums, read.rule.renames or {}
    for version in reversed(versions):
        if version.use.at > read.at:
            sums = _resketched(sums, version.content, version.before)
    for sketch in sums.values():
        is_wanted = read.figures.sketch and read.figures.sketch.measure in (sketch.measure, renames.get(sketch.measure))
        if is_wanted and whole.measures.get(sketch.measure) == str(sketch.fingerprint()):
            return replace(whole, sketch=sketch)
    return whole
