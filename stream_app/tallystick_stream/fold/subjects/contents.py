"""Which versions make up a partition's content at a time, and what stands against them."""

from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tallystick_schemas import partitions
from tallystick_stream.fold import findings, trust
from tallystick_stream.fold.messages.to_subjects import Read, Write
from tallystick_stream.fold.subjects.timeline import Timeline
from tallystick_stream.fold.subjects.versions import FOR_EVER, Version
from tallystick_stream.fold.trust import SOUND, Cause, Trust

_OBSERVED = Trust(unchecked="it is known only from a read; measure it where it is written")


class Parts(Struct, frozen=True, gc=False):
    versions: list[Version]
    """The latest first."""
    reaches_base: bool
    """The content also holds what came before the window."""


class Doubt(NamedTuple):
    """What a read can tell of a write whose run had not ended, and whose rows may not have landed yet."""

    run: str
    started: int
    measures: list[str]

    @classmethod
    def of(cls, read: Read) -> "Doubt":
        return cls(read.run, read.started, list(read.figures.measures) if read.rule.expect == "same" else [])

    def may_have_missed(self, version: Version) -> bool:
        if version.use.run == self.run or version.doubt_until <= self.started or version.is_streaming:
            return False
        old, new = (content.total.measures if content.total else {} for content in (version.before, version.content))
        return all(old[name] == new[name] for name in self.measures if name in old and name in new)


def first_basis(write: Write) -> Trust | None:
    """What is known of a write until its run's paths are."""
    match write.origin:
        case "checkpoint":
            return Trust(waits_for=(write.run,))
        case "late":
            return Trust(unchecked=f"run {write.run} sent this write after its seal; send it before the end")
        case "report" | "lineage":
            return Trust(unchecked=findings.uncompared(write.run, write.job))
    return None


def trust_of(version: Version) -> Trust:
    """Of this one version, without those that it was appended to."""
    use = version.use
    if isinstance(use, Read):
        found = _OBSERVED
    else:
        found = version.basis or Trust(unchecked=findings.untraced(use.run))
        is_confirmed = version.fate == "happened" and not use.appends
        if use.outcome is not None and use.outcome != "succeeded" and not is_confirmed:
            failure = version.run_failure or findings.of_outcome(use.run, use.job, use.outcome)
            found = trust.merged((found, failure.trust(version.excuse)))
    if version.tests:
        found = trust.merged((found, *(fault.trust(accepted) for fault, accepted in version.tests)))
    if version.waiver is not None and found.within(version.waiver[0]):
        return Trust(waits_for=found.waits_for, accepted=version.waiver[1])
    return _marked(found, use.dataset, use.partition, version.is_append) if found.causes else found


@lru_cache(maxsize=2048)
def _marked(found: Trust, dataset: str, partition: str, is_append: bool) -> Trust:
    """Each read of a long line of damaged appends asks this of every one."""
    here = (Cause(*cause[:2], dataset, partition) for cause in _reaching(found, dataset, partition, is_append))
    return replace(found, causes=trust.bounded({*found.causes, *here}))


def reaching(version: Version, found: Trust) -> Iterator[Cause]:
    """The failures that have damaged this version. Building it again would not repair it, or it is their own write."""
    return _reaching(found, version.use.dataset, version.use.partition, version.is_append)


def _reaching(found: Trust, dataset: str, partition: str, is_append: bool) -> Iterator[Cause]:
    for cause in found.causes:
        is_same_place = cause.dataset == dataset and partitions.overlap(cause.partition, partition)
        if cause.alert and (not cause.dataset or is_append or is_same_place):
            yield cause


def as_read(version: Version) -> Trust:
    """To whoever read it while it stood, a retracted version is as bad as a broken one."""
    found, use = trust_of(version), version.use
    if version.fate != "retracted":
        return found
    reason = f"it is built from version {use.label} of {partitions.named(use.dataset, use.partition)}, since retracted"
    causes = (*found.causes, Cause("", str(version.serial), use.dataset, use.partition))
    return Trust(tainted=reason, causes=trust.bounded(causes))


def parts(
    line: Timeline,
    since: int = FOR_EVER,
    until: int = FOR_EVER,
    absent: Collection[int] = (),
    stop: int = 0,
    *,
    whole_history: bool = False,
    doubt: Doubt | None = None,
) -> Parts:
    """The versions in any content that was current between two times, or now. It goes no further back than `stop`."""
    is_old = whole_history or since < line.head.exact_from
    found: list[Version] = []
    replaced = set(absent)
    opening: Version | None = None
    for version in line.back_from(until, whole_history=is_old):
        use = version.use
        if version.serial == stop and not replaced:
            return Parts([*found, version], False)
        if version.serial in replaced or version.fate == "void":
            continue
        if version.fate == "retracted":
            found += [version] if version.fate_at > since else []
        elif isinstance(use, Read):
            opening = opening or version
            if use.at < line.head.first_write and use.at <= since:
                break
        else:
            found.append(version)
            if use.at > since or (doubt is not None and doubt.may_have_missed(version)):
                continue
            if not use.appends:
                return Parts(found, False)
            replaced.update(version.same_label)
    reaches_base = not is_old and line.head.base_trust is not None
    return Parts([opening] if opening and not found and not reaches_base else found, reaches_base)


def after(line: Timeline, found: Parts, time: int) -> Parts:
    is_base_later = line.head.floor is not None and line.head.floor >= time
    return Parts(
        [version for version in found.versions if version.use.at >= time], found.reaches_base and is_base_later
    )


def trust_in(line: Timeline, found: Parts) -> Trust:
    base = line.head.base_trust if found.reaches_base else None
    return trust.merged((base or SOUND, *map(as_read, found.versions)))


def last_repair(line: Timeline) -> Version | None:
    """The latest overwrite in the window that is known to have landed, and whose inputs are known."""
    for version in line.back_from(FOR_EVER):
        use = version.use
        if isinstance(use, Read) or use.appends or not version.counts or (use.origin and not version.is_traced):
            continue
        if use.outcome == "succeeded" or version.fate == "happened" or version.is_streaming:
            return version
    return None


def absorb(line: Timeline, version: Version) -> None:
    """Take a version that has left the window into the trust of the base."""
    head, use = line.head, version.use
    head.exact_from = max(head.exact_from, use.at)
    if version.fate == "retracted" or version.replaced_at is not None:
        head.exact_from = max(head.exact_from, version.fate_at, *head.times[-1:])
    elif version.counts and isinstance(use, Write):
        found = trust_of(version)
        if not use.appends:
            head.base_trust, head.base_culprits, head.last_overwrite = None, [], use.at
        head.base_trust = trust.merged((head.base_trust or SOUND, found))
        if (found.broken or found.tainted) and use.run not in head.base_culprits[-1:]:
            head.base_culprits = [*head.base_culprits[-99:], use.run]


def rebuild_base(line: Timeline) -> None:
    """After news of a version from before the window. It reads the whole history, which is rarely needed."""
    head = line.head
    head.base_trust, head.base_culprits, head.last_overwrite = None, [], -FOR_EVER
    head.exact_from = max(head.exact_from, head.floor or 0)
    in_window = set(head.versions)
    for version in line.history():
        if version.serial not in in_window:
            absorb(line, version)
    line.save_head()
