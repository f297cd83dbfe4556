"""One dataset during one batch. News is noted as it comes; `refresh` then works out what follows from it, once."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field

from tallystick_schemas.entries import Entry, VersionState
from tallystick_stream.fold.clock import Clock
from tallystick_stream.fold.messages import Read, Settled, Write
from tallystick_stream.fold.state import State
from tallystick_stream.fold.subjects import entries, reads, rollup, settling
from tallystick_stream.fold.subjects.alerts import Alerts
from tallystick_stream.fold.subjects.reads import SLACK, Judgement
from tallystick_stream.fold.subjects.rollup import Rollup
from tallystick_stream.fold.subjects.timeline import FOR_EVER, LONGEST_WINDOW, WINDOW, Reading, Timeline, Version

WHOLE = ""
_READS_KEPT = 2 * WINDOW


@dataclass(slots=True)
class News:
    """What has happened to one partition since it was last refreshed."""

    since: int = FOR_EVER
    """Contents from this time on may be wrong, and so may the judgements of the reads from then."""
    rewritten: bool = False
    """There is a new version, or one fewer, which could put right a read that failed."""
    settled: bool = False
    retracted: int = FOR_EVER
    reads: set[int] = field(default_factory=set)


class Dataset:
    def __init__(self, name: str, state: State, clock: Clock, alerts: Alerts, entries: list[Entry]) -> None:
        self._name, self._state, self._clock, self._alerts, self._entries = name, state, clock, alerts, entries
        self._lines: dict[str, Timeline] = {}
        self._news: dict[str, News] = {}
        self._rollup: Rollup = state.group("w" + name).get("h") or Rollup()

    def write(self, write: Write) -> None:
        line, news, whole = self._line(write.partition), self._touch(write.partition), self._rollup
        version = Version(line.next_serial(), write)
        line.group.put(f"u{write.run}\0{write.id}", version.serial)
        line.add(version)
        line.head.first_write = min(line.head.first_write, write.at)
        news.since, news.rewritten = min(news.since, write.at), True
        if (retracted := line.group.get("x" + write.label)) is not None and write.at <= retracted:
            line.retract(version, retracted)
        if write.partition == WHOLE:
            whole.last_whole_write = max(whole.last_whole_write, write.at)
            for partition in {change.partition for change in whole.changes[-WINDOW:]}:
                if self._line(partition).head.loose:
                    self._touch(partition).since = min(self._touch(partition).since, write.at)
        else:
            whole.first_write, whole.last_write = min(whole.first_write, write.at), max(whole.last_write, write.at)

    def settle(self, settled: Settled) -> None:
        line, news = self._line(settled.partition), self._touch(settled.partition)
        version = line.version(line.group.get(f"u{settled.run}\0{settled.id}"))
        if isinstance(version.use, Write):
            version.use.outcome, version.use.ended = settled.outcome, settled.ended
        line.save(version)
        news.settled = True
        if version.same_label:
            news.since = min(news.since, version.use.at)
        elif settled.outcome != "succeeded":
            news.since = min(news.since, settled.ended)

    def read(self, read: Read) -> None:
        line = self._line(read.partition)
        reading = Reading(line.next_serial(), read)
        line.group.put(f"r{reading.serial}", reading)
        index = bisect_right(line.head.read_times, read.at)
        line.head.reads.insert(index, reading.serial)
        line.head.read_times.insert(index, read.at)
        self._touch(read.partition).reads.add(reading.serial)

    def look_again(self, partition: str) -> None:
        self._touch(partition).reads.update(self._line(partition).head.held)

    def keep_loss(self, partition: str, witness: str) -> None:
        """The rows of this read went on to an append."""
        line = self._line(partition)
        for serial in reversed(line.head.reads):
            reading: Reading = line.group.get(f"r{serial}")
            if entries.witness(reading.read) == witness:
                entries.keep(reading, self._alerts)
                line.group.put(f"r{serial}", reading)
                return

    def retract(self, partition: str, label: str, at: int) -> None:
        """It applies to the earlier writes of that version, those that have not arrived yet too."""
        line, news = self._line(partition), self._touch(partition)
        line.group.put("x" + label, max(at, line.group.get("x" + label) or at))
        for version in line.labelled(label):
            if version.fate != "retracted" and version.use.at <= at:
                line.retract(version, at)
                news.since, news.retracted = min(news.since, at), min(news.retracted, version.use.at)
                news.rewritten = True

    def refresh(self) -> None:
        """Partitions come before the whole, which is their sum. Judging the whole can settle partitions again."""
        while self._news:
            for partition in [name for name in self._news if name != WHOLE]:
                news = self._news.pop(partition)
                self._refresh(partition, news)
                if self._line(WHOLE).head.reads and (news.since < FOR_EVER or news.settled or news.rewritten):
                    whole = self._touch(WHOLE)
                    whole.since = min(whole.since, news.since, news.retracted)
                    whole.rewritten, whole.settled = whole.rewritten or news.rewritten, True
            if WHOLE in self._news:
                self._refresh(WHOLE, self._news.pop(WHOLE))
        self._rollup.trim(self._clock.now, self._line)
        if self._rollup.changes or self._rollup.last_whole_write > -FOR_EVER:
            self._state.group("w" + self._name).put("h", self._rollup)

    def _line(self, partition: str) -> Timeline:
        line = self._lines.get(partition)
        if line is None:
            line = self._lines[partition] = Timeline(self._state.group(f"d{self._name}\0{partition}"))
        return line

    def _touch(self, partition: str) -> News:
        return self._news.get(partition) or self._news.setdefault(partition, News())

    def _refresh(self, partition: str, news: News) -> None:
        line = self._line(partition)
        head = line.head
        if (since := min(news.since, news.retracted)) < FOR_EVER:
            line.recompute(since)
        settling.list_suspects(line)
        is_full = max(len(head.versions), len(head.reads)) > LONGEST_WINDOW
        due = news.reads | self._doubted(line, news) | set(head.held if is_full else ())
        since = news.since
        earliest = min([since, *(line.group.get(f"r{serial}").read.at for serial in due)])
        for index in range(bisect_left(head.read_times, earliest), len(head.reads)):
            if head.reads[index] in due or head.read_times[index] >= since:
                reading: Reading = line.group.get(f"r{head.reads[index]}")
                since = min(since, self._judge(line, reading, can_wait=not is_full))
        settling.list_suspects(line)
        self._publish(partition, line)
        self._trim(line)
        line.group.put("h", head)

    def _doubted(self, line: Timeline, news: News) -> set[int]:
        """The earlier reads that this news could bear on."""
        if not news.rewritten and not news.settled:
            return set()
        doubted = set()
        for serial in line.head.loose:
            reading: Reading = line.group.get(f"r{serial}")
            read = reading.read
            is_near = read.version is not None or max(read.time, read.at) + SLACK >= news.since
            could_open = read.partition == WHOLE and bool(self._rollup.changes)
            leans = reading.failure is None and (reading.result != "not_compared" or could_open)
            if news.retracted <= read.at + SLACK or (news.rewritten and is_near) or (news.settled and leans):
                doubted.add(serial)
        return doubted

    def _judge(self, line: Timeline, reading: Reading, *, can_wait: bool) -> int:
        """Judge a read and act on it. Return the time from which that changed the versions, if it did."""
        read, head = reading.read, line.head
        opened = None if reading.opened is None else line.version(reading.opened)
        if opened is not None:
            if line.index_of(opened) is None:
                return FOR_EVER
            line.remove(opened)
            line.recompute(read.at)
        judgement, is_of_parts = self._decide(line, reading)
        changed = self._open(line, reading, opened, judgement.result == "opening" and not is_of_parts)
        fates = settling.fates(line, read, judgement) + settling.fates_of_parts(
            self._rollup, read, judgement, self._line
        )
        # The write that explains it may have been received first and still be on its way from another partition.
        # After an outage of ours, it may still be in its job's outbox.
        looks_wrong = bool(fates) or judgement.result in ("mismatched", "stale")
        until = max(read.received, self._clock.caught_up(read.at)) if looks_wrong else 0
        must_wait = can_wait and looks_wrong and until > self._clock.now
        _list(head.held, reading.serial, must_wait)
        _list(head.loose, reading.serial, not judgement.firm and not must_wait and read.rule.expect != "any")
        line.group.put(f"r{reading.serial}", reading)
        if must_wait:
            self._state.timers.set(until, f"{self._name}\0{read.partition}")
            return changed
        for version, fate in fates:
            changed = min(changed, self._seal_fate(line, version, fate, read))
        changed = min(changed, settling.learn(line, read, judgement))
        entries.publish_read(reading, judgement, self._entries, self._alerts)
        return min(changed, read.at) if is_of_parts and judgement.result == "opening" else changed

    def _decide(self, line: Timeline, reading: Reading) -> tuple[Judgement, bool]:
        """Return the judgement, and whether it is against the sum of the partitions."""
        read, whole = reading.read, self._rollup
        if read.rule.expect == "any":
            return reads.NOT_COMPARED, False
        own = reads.judge(line, read, is_source=min(line.head.first_write, whole.first_write) > read.at)
        if read.partition != WHOLE:
            is_outdated = bool(line.head.times) and line.head.times[-1] < whole.last_whole_write <= read.at + SLACK
            if is_outdated and own.result in ("mismatched", "stale"):
                return reads.unchecked(read, "the dataset has since been written with no partition"), False
            return own, False
        if whole.first_write > max(read.time, read.at) + SLACK or whole.last_write < whole.last_whole_write <= read.at:
            return own, False
        summed = rollup.judge(whole, read, reading.serial, self._line)
        is_recent = whole.first_write > read.started - SLACK or whole.last_whole_write > whole.last_write
        if summed.result != "matched" and (whole.first_write > read.at or (own.result == "matched" and is_recent)):
            return own, False
        if summed.result in ("mismatched", "stale") and line.head.first_write <= read.at:
            return reads.unchecked(read, "the dataset is written both by partition and with none"), True
        return summed, True

    def _open(self, line: Timeline, reading: Reading, opened: Version | None, opens: bool) -> int:
        """Make the read a version, or stop it being one. Return the time of the change, if there was one."""
        read = reading.read
        if opens:
            version = opened or Version(line.next_serial(), read)
            reading.opened = version.serial
            line.add(version)
            line.recompute(read.at)
        elif opened is not None:
            reading.opened = None
            line.changed.pop(opened.serial, None)
            if opened.told is not None:
                self._tell(opened, "withdrawn")
        return read.at if opens != (opened is not None) else FOR_EVER

    def _seal_fate(self, line: Timeline, version: Version, fate: settling.Fate, read: Read) -> int:
        version.fate, version.fate_at = fate, settling.settled_at(read)
        partition = version.use.partition
        self._line(partition).save(version)
        if partition != read.partition:
            news = self._touch(partition)
            news.since = min(news.since, version.use.at)
            return FOR_EVER
        line.recompute(version.use.at)
        return read.at

    def _publish(self, partition: str, line: Timeline) -> None:
        for version in line.changed.values():
            self._tell(version, version.state)
        line.changed = {}
        current = line.content_at(len(line.head.versions) - 1)
        if partition != WHOLE and current != line.head.current:
            self._rollup.move(line.head.current, current)
            line.head.current = current

    def _tell(self, version: Version, state: VersionState) -> None:
        if version.use.figures.sketch is not None:
            entries.publish_records(version, state, self._entries)
        told = (state, version.content.total)
        if told == version.told:
            return
        if version.use.partition != WHOLE:
            self._rollup.note(version, version.told[0] if version.told else None, state)
        version.told = told
        self._entries.append(entries.version_entry(version, state))

    def _trim(self, line: Timeline) -> None:
        head = line.head
        line.trim(self._clock.now)
        while len(head.reads) > _READS_KEPT and head.reads[0] not in head.held:
            oldest: Reading = line.group.get(f"r{head.reads[0]}")
            if oldest.read.received > self._clock.now and len(head.reads) <= LONGEST_WINDOW // 2:
                break
            line.group.put(f"r{oldest.serial}", None)
            _list(head.loose, oldest.serial, False)
            del head.reads[0], head.read_times[0]


def _list(serials: list[int], serial: int, belongs: bool) -> None:
    if belongs != (serial in serials):
        (serials.append if belongs else serials.remove)(serial)
