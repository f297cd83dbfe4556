"""The trust of each partition as it now stands, and the failures that its content keeps open."""

from msgspec.structs import replace

from tallystick_schemas.partitions import WHOLE
from tallystick_stream.fold import trust
from tallystick_stream.fold.messages.base import Record
from tallystick_stream.fold.messages.between_subjects import Accepted, Basis, Hold
from tallystick_stream.fold.messages.to_subjects import Announced, Tested, Write
from tallystick_stream.fold.subjects import builds, contents
from tallystick_stream.fold.subjects.alerts import Acknowledgement
from tallystick_stream.fold.subjects.lines import Lines, Place
from tallystick_stream.fold.subjects.post import Post
from tallystick_stream.fold.subjects.spreading import Spread
from tallystick_stream.fold.subjects.timeline import WINDOW, Timeline
from tallystick_stream.fold.subjects.versions import FOR_EVER, Dispute, Version
from tallystick_stream.fold.trust import SOUND, Trust

_CULPRITS_NAMED = 200
_EARLY_KEPT = 8


class Early(Record, tag="early"):
    bases: list[Basis]


class Verdicts:
    """One dataset during one batch. Changes are noted as they come, and published once they have all been."""

    def __init__(self, lines: Lines, post: Post, spread: Spread) -> None:
        self._lines, self._post, self._spread = lines, post, spread
        self._changed: dict[str, dict[int, Version]] = {}
        self._was_cleared = lines.head.cleared > -FOR_EVER

    def note(self, line: Timeline, version: Version) -> None:
        self._spread.note(line, version)
        line.keep(version)
        self._touch(version.use.partition)[version.serial] = version

    def base(self, basis: Basis, now: int) -> None:
        line = self._lines(basis.partition)
        if (version := line.written_by(basis.run, basis.id)) is not None:
            self._rest_on(line, version, basis)
        else:  # It comes by another way than its write, and may overtake it.
            early: Early = line.group.get("e") or Early([])
            awaited = [other for other in early.bases[:-_EARLY_KEPT] if other.received > now]
            line.group.put("e", Early([*awaited, *early.bases[-_EARLY_KEPT:], basis]))

    def catch_up(self, line: Timeline, version: Version) -> None:
        """Give a new version what was heard of it before it came."""
        if (early := line.group.get("e")) is not None:
            own = [basis for basis in early.bases if basis.run == version.use.run and basis.id == version.use.id]
            others = [basis for basis in early.bases if basis not in own]
            line.group.put("e", Early(others) if others else None)
            for basis in own:
                self._rest_on(line, version, basis)

    def expect(self, announced: Announced) -> None:
        head = self._lines(announced.partition).head
        others = [run for run in head.expected if run != announced.run]
        head.expected = others if announced.is_over else [*others, announced.run]
        self._touch(announced.partition)

    def test(self, tested: Tested) -> None:
        """An assertion that names no partition of a partitioned dataset is taken to test the one last written."""
        recent = (change.partition for change in reversed(self._lines.rollup.changes) if change.at <= tested.at)
        for partition in (tested.partition, *([] if tested.partition else [next(recent, WHOLE)])):
            line = self._lines(partition)
            if versions := contents.parts(line, tested.at, tested.at).versions:
                others = [test for test in versions[0].tests if test[0].failure != tested.fault.failure]
                versions[0].tests = [*others[-WINDOW:], (tested.fault, None)]
                self._lines.set_place(tested.fault.failure, Place(partition, versions[0].serial))
                self.note(line, versions[0])
                return

    def dispute(self, partition: str, reading: int, dispute: Dispute | None) -> None:
        """What a read has to say against the content, in place of what it said before."""
        head = self._lines(partition).head
        if dispute is None and not head.disputes:
            return
        head.disputes = [other for other in head.disputes[-WINDOW:] if other.reading != reading]
        if dispute is not None:
            head.disputes.append(dispute)
            self._lines.set_place(dispute.fault.failure, Place(partition, 0))
            if not head.versions and partition not in self._lines.head.disputed:
                self._lines.head.disputed.append(partition)
        self._touch(partition)

    def agree(self, partition: str, compared: list[str], at: int) -> None:
        head = self._lines(partition).head
        for name in compared:
            head.agreed[name] = max(at, head.agreed.get(name, -FOR_EVER))
        if head.disputes:
            self._touch(partition)

    def accept_failure(self, accepted: Accepted) -> None:
        if (place := self._lines.place_of(accepted.failure)) is None:
            return
        line = self._lines(place.partition)
        self._touch(place.partition)
        for dispute in line.head.disputes:
            if dispute.fault.failure == accepted.failure:
                dispute.accepted = accepted.note
        if version := line.find(place.serial):
            version.tests = [(f, accepted.note if f.failure == accepted.failure else n) for f, n in version.tests]
            self.note(line, version)

    def accept_content(self, level: str, ack: Acknowledgement) -> bool:
        """Accept what stood against it when the sender asked. Return whether there is such content."""
        lines = self._lines
        is_known = False
        for partition in dict.fromkeys((level, *lines.within(level), *(lines.head.disputed if not level else ()))):
            line = lines(partition)
            is_known = is_known or bool(line.head.versions or line.head.disputes)
            for version in contents.parts(line, whole_history=True).versions:
                if version.use.at <= ack.time:
                    self._waive(line, version, ack.note)
            for dispute in line.head.disputes:
                if dispute.accepted is None and dispute.at <= ack.time:
                    dispute.accepted, fault = ack.note, dispute.fault
                    self._touch(partition)
                    self._post.send(
                        Hold(fault.alert, fault.failure, lines.name, partition, ack.received, is_accepted=True)
                    )
        return is_known

    def follow_whole(self) -> None:
        """A checkpoint that overwrites the whole overwrites every partition too."""
        lines = self._lines
        if WHOLE not in self._changed or not lines.rollup.changes:
            return
        repair, cleared = contents.last_repair(lines(WHOLE)), lines.head.cleared
        if repair is None or (isinstance(repair.use, Write) and repair.use.origin == "checkpoint"):
            lines.head.cleared = lines(WHOLE).head.last_overwrite if repair is None else repair.use.at
        if cleared != lines.head.cleared:
            self._was_cleared = True
            self._spread.note_cleared(min(time for time in (cleared, lines.head.cleared) if time > -FOR_EVER))

    def publish(self, now: int) -> list[str]:
        """Return the partitions that were touched."""
        lines = self._lines
        if WHOLE in self._changed and lines.rollup.changes and self._was_cleared:
            for partition in lines.names():
                self._touch(partition)
        changed, self._changed = self._changed, {}
        for partition, versions in changed.items():
            line = lines(partition)
            self._hold(line, partition, versions, now)
            self._tell(line, partition, now)
        return list(changed)

    def _rest_on(self, line: Timeline, version: Version, basis: Basis) -> None:
        version.basis, version.is_traced = basis.trust, basis.is_traced
        version.excuse, version.run_failure = basis.excuse, basis.failure
        self.note(line, version)

    def _touch(self, partition: str) -> dict[int, Version]:
        return self._changed.setdefault(partition, {})

    def _waive(self, line: Timeline, version: Version, note: str) -> None:
        found = contents.trust_of(version)
        if found.broken or found.tainted or found.unchecked:
            version.waiver = (found, f"{note} ({found.broken or found.tainted or found.unchecked})")
            self.note(line, version)

    def _tell(self, line: Timeline, partition: str, now: int) -> None:
        head, lines = line.head, self._lines
        parts = contents.parts(line)
        found = SOUND
        if partition != WHOLE and lines.head.cleared > -FOR_EVER and head.versions:
            parts = contents.after(line, parts, lines.head.cleared)
            if not (parts.versions and parts.versions[-1].is_overwrite):
                found = contents.trust_in(lines(WHOLE), contents.parts(lines(WHOLE)))
        found = trust.merged((found, contents.trust_in(line, parts)))
        culprits = list(head.base_culprits) if parts.reaches_base else []
        if found.broken or found.tainted:
            trusts = ((version.use.run, contents.trust_of(version)) for version in reversed(parts.versions))
            culprits += [run for run, own in trusts if own.broken or own.tainted]
        self._list_trouble(line, partition, found)
        found = trust.merged((found, *self._disputes(line), *(Trust(waits_for=(run,)) for run in head.expected)))
        told = (found, list(dict.fromkeys(culprits))[:_CULPRITS_NAMED])
        if told != (head.told or (None if head.versions else (SOUND, []))):
            head.told = told
            entry = builds.entry(found, now, dataset=lines.name, partition=partition or None, culprits=told[1])
            self._post.entries.append(entry)

    def _list_trouble(self, line: Timeline, partition: str, current: Trust) -> None:
        head = line.head
        until = None if not head.troubled else FOR_EVER
        if until is not None and not current.spreads:
            until = max([head.last_retraction, *head.times[-1:]])
        if partition != WHOLE and until != head.troubled_until:
            head.troubled_until = until
            self._lines.set_troubled(partition, until)

    def _disputes(self, line: Timeline) -> list[Trust]:
        head = line.head
        if not head.disputes:
            return []
        head.disputes = [d for d in head.disputes if any(head.agreed.get(name, d.at) <= d.at for name in d.differed)]
        overwrite = next((v for v in line.back_from(FOR_EVER) if v.counts and v.is_overwrite), None)
        since = head.last_overwrite if overwrite is None else overwrite.use.at
        return [
            replace(d.fault, reason=f"it is disputed: {d.fault.reason}").trust(d.accepted)
            for d in head.disputes
            if d.of >= since and (d.version is None or line.version(d.version).counts)
        ]

    def _hold(self, line: Timeline, partition: str, changed: dict[int, Version], now: int) -> None:
        """Tell each failure whether this content still keeps it open."""
        head = line.head
        head.damaged.update(serial for serial, version in changed.items() if contents.trust_of(version).causes)
        if not head.damaged:
            return
        repair = contents.last_repair(line)
        cleared = -FOR_EVER if partition == WHOLE else self._lines.head.cleared
        only_appends = bool(changed) and all(version.is_append for version in changed.values())
        for serial in sorted(head.damaged & changed.keys() if only_appends else head.damaged):
            version = line.version(serial)
            is_replaced = version.replaced_at is not None and version.replaced_at < FOR_EVER
            is_overwritten = version.use.at < max(head.last_overwrite, cleared) or (
                repair is not None and line.is_before(version, repair)
            )
            stays = version.counts and not is_replaced and not is_overwritten
            if stays or version.held or serial in changed:
                by = repair if is_overwritten else line.labelled(version.use.label)[-1] if is_replaced else None
                found = contents.trust_of(version)
                self._shift(version, found, stays, by.use.run if by else None, now, is_news=serial in changed)
                line.keep(version)
                if not found.causes:
                    head.damaged.discard(serial)
            if version.use.at < head.last_overwrite:
                head.damaged.discard(serial)

    def _shift(self, version: Version, found: Trust, stays: bool, by: str | None, now: int, *, is_news: bool) -> None:
        reached = {cause[:2] for cause in contents.reaching(version, found)}
        tested = {fault.failure for fault, _ in version.tests}
        own = {cause[:2] for cause in found.causes if not cause.dataset and cause.failure not in tested}
        before = {(alert, failure): reaches for alert, failure, reaches in version.held}
        after = {cause[:2]: cause[:2] in reached for cause in found.causes if cause.alert and stays}
        version.held = [(*key, reaches) for key, reaches in after.items()]
        is_waived = version.waiver is not None and found.accepted == version.waiver[1]
        for key in sorted({*before, *after, *(own if is_news and not stays else ())}):
            damaged = (after.get(key) is True) - (before.get(key) is True)
            tainted = (after.get(key) is False) - (before.get(key) is False)
            if damaged or tainted or key not in after:
                use, is_accepted = version.use, is_waived and damaged < 0
                about = (damaged, tainted, version.is_append and not version.lacks, key in own, is_accepted, by)
                self._post.send(Hold(key[0], key[1], use.dataset, use.partition, now, *about))
