"""One dataset during one batch. News is noted as it comes; `refresh` then works out what follows from it, once."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field

from tallystick_schemas.entries import VersionState
from tallystick_schemas.partitions import WHOLE
from tallystick_stream.fold import findings
from tallystick_stream.fold.clock import Clock
from tallystick_stream.fold.messages.between_subjects import Fed, ReadChecked, Waived
from tallystick_stream.fold.messages.orders import ForgetUses
from tallystick_stream.fold.messages.to_subjects import Named, Read, Settled, Spared, Write
from tallystick_stream.fold.state import State
from tallystick_stream.fold.subjects import contents, entries, forgetting, levels, settling, takers
from tallystick_stream.fold.subjects.alerts import Alerts
from tallystick_stream.fold.subjects.lines import Lines
from tallystick_stream.fold.subjects.post import Post
from tallystick_stream.fold.subjects.reads import SLACK, Judgement
from tallystick_stream.fold.subjects.spreading import Spread
from tallystick_stream.fold.subjects.streams.feeding import Feeds
from tallystick_stream.fold.subjects.timeline import LONGEST_WINDOW, WINDOW, Timeline
from tallystick_stream.fold.subjects.verdicts import Verdicts
from tallystick_stream.fold.subjects.versions import FOR_EVER, Dispute, Reading, Version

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
    def __init__(self, name: str, state: State, clock: Clock, alerts: Alerts, post: Post) -> None:
        self._name, self._state, self._clock, self._alerts, self._post = name, state, clock, alerts, post
        self._lines = Lines(name, state)
        self._news: dict[str, News] = {}
        self._refreshed: dict[str, None] = {}
        self._spread = Spread(self._lines, post)
        self.verdicts = Verdicts(self._lines, post, self._spread)

    def write(self, write: Write) -> None:
        lines, whole = self._lines, self._lines.rollup
        if write.origin != "lineage":
            lines.head.last_measured = max(lines.head.last_measured, write.at)
        elif lines.head.last_measured >= (write.started if write.outcome == "succeeded" else 1 - FOR_EVER):
            return  # A run inside this one has measured the write, or the run failed before it could.
        line, news = lines(write.partition), self._touch(write.partition)
        is_first = line.head.first_write == FOR_EVER and lines.note_write(write.partition)
        if is_first or write.at < lines.first_write:
            for _, taker in self._spread.since(write.at):
                self._reconsider(taker.partition, write.at)
        version = Version(line.next_serial(), write, basis=contents.first_basis(write))
        version.is_traced = write.origin == "late"
        line.add(version)
        self.verdicts.catch_up(line, version)
        line.head.first_write = min(line.head.first_write, write.at)
        news.since, news.rewritten = min(news.since, write.at), True
        if (retracted := line.retracted_at(write.label)) is not None and write.at <= retracted:
            line.retract(version, retracted)
        elif version.lacks and write.at < line.spared_at(write.job):
            version.fate, version.fate_at = "void", line.spared_at(write.job)
        if write.partition == WHOLE:
            whole.last_whole_write = max(whole.last_whole_write, write.at)
            for partition in dict.fromkeys(change.partition for change in whole.changes[-WINDOW:]):
                if lines(partition).head.revisable_reads:
                    self._reconsider(partition, write.at)
        else:
            whole.first_write, whole.last_write = min(whole.first_write, write.at), max(whole.last_write, write.at)

    def settle(self, settled: Settled) -> None:
        line = self._lines(settled.partition)
        if (version := line.written_by(settled.run, settled.id)) is None:
            return
        news = self._touch(settled.partition)
        if isinstance(version.use, Write):
            version.use.outcome, version.use.ended = settled.outcome, settled.ended
        line.save(version)
        news.settled = True
        if version.same_label:
            news.since = min(news.since, version.use.at)
        elif settled.outcome != "succeeded":
            news.since = min(news.since, settled.ended)

    def spare(self, spared: Spared) -> None:
        for partition in spared.partitions:
            line = self._lines(partition)
            line.note_spared(spared.job, spared.at)
            for version in line.back_from(spared.at - 1):
                if version.lacks and version.counts and version.use.job == spared.job:
                    version.fate, version.fate_at = "void", spared.at
                    line.save(version)
                    self._reconsider(partition, version.use.at)

    def read(self, read: Read) -> None:
        line = self._lines(read.partition)
        if read.partition != WHOLE and not line.head.serial:
            self._lines.note_read(read.partition)
        reading = Reading(line.next_serial(), read)
        line.save_reading(reading)
        index = bisect_right(line.head.read_times, read.at)
        line.head.reads.insert(index, reading.serial)
        line.head.read_times.insert(index, read.at)
        self._touch(read.partition).reads.add(reading.serial)

    def name_as_input(self, named: Named) -> None:
        """It has no figures, so there is nothing to judge. It still takes what was there."""
        self._post.plan(named.at, lambda: self._spread.take(levels.taken(self._lines, named.as_read(), None)))

    def feed(self, fed: Fed) -> None:
        """The reads since then are answered again."""
        feeds = self._lines.head.feeds = self._lines.head.feeds or Feeds()
        if (since := feeds.note(fed)) is not None:
            self._spread.note_cleared(since)

    def waive_streams(self, note: str, at: int) -> bool:
        """Return whether any stream feeds it."""
        feeds = self._lines.head.feeds
        for stream in feeds.datasets if feeds else ():
            self._post.send(Waived(stream, self._name, note, at))
        return feeds is not None

    def look_again(self, partition: str) -> None:
        self._touch(partition).reads.update(self._lines(partition).head.waiting_reads)

    def retract(self, partition: str, label: str, run: str | None, at: int) -> None:
        """It applies to the earlier writes of that version, those that have not arrived yet too, or to one run's."""
        line, news = self._lines(partition), self._touch(partition)
        if run is None:
            line.note_retraction(label, at)
        for version in line.labelled(label):
            if version.fate != "retracted" and version.use.at <= at and run in (None, version.use.run):
                line.retract(version, at)
                news.since, news.retracted = min(news.since, at), min(news.retracted, version.use.at)
                news.rewritten = True

    def forget(self, pruned: ForgetUses) -> None:
        forgetting.forget(self._lines, pruned)

    def refresh(self) -> None:
        """Partitions come before the levels that are their sums. Judging a level can settle partitions again."""
        while self._news:
            for partition in sorted(self._news, key=lambda name: -name.count("=") if name else 1):
                news = self._news.pop(partition)
                self._refresh(partition, news)
                if partition != WHOLE and (news.since < FOR_EVER or news.settled or news.rewritten):
                    self._tell_levels(partition, news)
        self.verdicts.follow_whole()
        self._spread.refresh()

    def finish(self) -> None:
        """Publish the trust that the batch has led to, and let old versions and reads leave the windows."""
        now = self._clock.now
        self._refreshed.update(dict.fromkeys(self.verdicts.publish(self._post.now)))
        for line in map(self._lines, self._refreshed):
            for version in line.trim(now):
                contents.absorb(line, version)
            self._trim_reads(line)
            line.save_head()
        self._refreshed = {}
        self._lines.save(now)

    def _touch(self, partition: str) -> News:
        return self._news.get(partition) or self._news.setdefault(partition, News())

    def _reconsider(self, partition: str, since: int) -> None:
        news = self._touch(partition)
        news.since = min(news.since, since)

    def _tell_levels(self, partition: str, news: News) -> None:
        for level in self._lines.levels_above(partition):
            if self._lines(level).head.reads:
                above = self._touch(level)
                above.since = min(above.since, news.since, news.retracted)
                above.rewritten, above.settled = above.rewritten or news.rewritten, True

    def _refresh(self, partition: str, news: News) -> None:
        line = self._lines(partition)
        head = line.head
        if (since := min(news.since, news.retracted)) < FOR_EVER:
            line.recompute(since)
        settling.list_suspects(line)
        is_full = max(len(head.versions), len(head.reads)) > LONGEST_WINDOW
        due = news.reads | self._revisable(line, news) | set(head.waiting_reads if is_full else ())
        since = news.since
        earliest = min([since, *(line.reading(serial).read.at for serial in due)])
        waiting = set(head.waiting_reads)
        for index in range(bisect_left(head.read_times, earliest), len(head.reads)):
            if (serial := head.reads[index]) in due or head.read_times[index] >= since:
                reading = line.reading(serial)
                can_wait = not is_full and self._waits_until(reading.read) > self._clock.now
                # In a backlog, each late write would otherwise judge every waiting read again.
                if not (can_wait and serial in waiting and serial not in due):
                    since = min(since, self._judge(line, reading, can_wait=can_wait))
        settling.list_suspects(line)
        self._publish(partition, line)
        self._refreshed[partition] = None

    def _revisable(self, line: Timeline, news: News) -> set[int]:
        """The earlier reads that this news could bear on."""
        if not news.rewritten and not news.settled:
            return set()
        found = set()
        for reading in map(line.reading, line.head.revisable_reads):
            read = reading.read
            is_near = read.version is not None or max(read.time, read.at) + SLACK >= news.since
            could_open = bool(self._lines.rollup.changes) and not self._lines.is_written_as(read.partition)
            leans = reading.failure is None and (reading.result != "not_compared" or could_open)
            if news.retracted <= read.at + SLACK or (news.rewritten and is_near) or (news.settled and leans):
                found.add(reading.serial)
        return found

    def _waits_until(self, read: Read) -> int:
        """For a read that looks wrong.

        The write that explains it may have been received first and still be on its way from another partition.
        After an outage of ours, it may still be in its job's outbox.
        """
        return max(read.received, self._clock.caught_up(read.at))

    def _judge(self, line: Timeline, reading: Reading, *, can_wait: bool) -> int:
        """Judge a read and act on it. Return the time from which that changed the versions, if it did."""
        read, head = reading.read, line.head
        opened = None if reading.opened is None else line.version(reading.opened)
        if opened is not None:
            if line.index_of(opened) is None:
                return FOR_EVER
            line.remove(opened)
            line.recompute(read.at)
        judged = levels.judge(self._lines, reading, self._clock.now, seeks_stale=not can_wait)
        judgement, parts = judged
        fates = settling.fates(line, read, judgement)
        fates += [] if parts is None else settling.fates_of_parts(parts, read, judgement, self._lines)
        taker = levels.taken(self._lines, read, judged)
        changed = self._open(line, reading, opened, judgement.opens and parts is None)
        must_wait = can_wait and (bool(fates) or judgement.result in ("mismatched", "stale"))
        _list(head.waiting_reads, reading.serial, must_wait)
        _list(head.revisable_reads, reading.serial, not judgement.firm and not must_wait and read.rule.expect != "any")
        line.save_reading(reading)
        if must_wait:
            self._state.timers.set(self._waits_until(read), f"{self._name}\0{read.partition}")
            return changed
        for version, fate in fates:
            changed = min(changed, self._seal_fate(line, version, fate, read))
        changed = min(changed, settling.learn(line, read, judgement))
        if entries.publish_read(reading, judgement, self._post.entries, self._alerts):
            self._weigh(line, reading, judgement, taker)
        self._spread.take(taker, line, reading)
        return min(changed, read.at) if parts is not None and judgement.opens else changed

    def _weigh(self, line: Timeline, reading: Reading, judgement: Judgement, taker: takers.Taker) -> None:
        """What a read's own check means for the content that it read, and for what its run builds from it."""
        read, dispute = reading.read, None
        fault = findings.fault(reading.failure) if reading.failure else None
        if judgement.result == "matched":
            agreed, until = findings.agreed(read, judgement.comparisons), takers.vouches_until(line, read, taker)
            self._alerts.read_rightly(read, agreed, until if read.version is None else read.at)
            if read.rule.expect == "same":
                self.verdicts.agree(read.partition, agreed, until)
        elif fault is not None and read.rule.expect == "same" and judgement.result == "mismatched":
            differed = findings.differed(read, judgement.comparisons)
            top = next((version.serial for version in line.back_from(taker.until) if version.counts), None)
            dispute = Dispute(reading.serial, fault, read.at, taker.until, top, differed)
        self.verdicts.dispute(read.partition, reading.serial, dispute)
        unchecked = findings.unchecked(judgement.comparisons, read.checkpoint, read.run, read.job)
        if fault or unchecked or reading.is_objected_to:
            reading.is_objected_to = True
            self._post.send(ReadChecked(read.run, read.name, read.at, fault, unchecked))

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
                self.verdicts.note(line, opened)
        return read.at if opens != (opened is not None) else FOR_EVER

    def _seal_fate(self, line: Timeline, version: Version, fate: settling.Fate, read: Read) -> int:
        version.fate, version.fate_at = fate, settling.settled_at(read)
        partition = version.use.partition
        self._lines(partition).save(version)
        if partition != read.partition:
            self._reconsider(partition, version.use.at)
            return FOR_EVER
        line.recompute(version.use.at)
        return read.at

    def _publish(self, partition: str, line: Timeline) -> None:
        for version in line.changed.values():
            self._tell(version, version.state)
            self.verdicts.note(line, version)
        line.changed = {}
        current = line.content_at(len(line.head.versions) - 1)
        if partition != WHOLE and current != line.head.current:
            self._lines.rollup.move(line.head.current, current)
            line.head.current = current
        if partition != WHOLE and line.head.versions and not line.head.is_listed:
            line.head.is_listed = True
            self._lines.list_name(partition)

    def _tell(self, version: Version, state: VersionState) -> None:
        if version.use.figures.sketch is not None:
            entries.publish_records(version, state, self._post.entries)
        told = (state, version.content.total)
        if told == version.told:
            return
        if version.use.partition != WHOLE:
            self._lines.rollup.note(version, version.told[0] if version.told else None, state)
        version.told = told
        self._post.entries.append(entries.version_entry(version, state))

    def _trim_reads(self, line: Timeline) -> None:
        head = line.head
        while len(head.reads) > _READS_KEPT and head.reads[0] not in head.waiting_reads:
            oldest = line.reading(head.reads[0])
            if oldest.read.received > self._clock.now and len(head.reads) <= LONGEST_WINDOW // 2:
                break
            line.drop_reading(oldest.serial)
            _list(head.revisable_reads, oldest.serial, False)
            del head.reads[0], head.read_times[0]


def _list(serials: list[int], serial: int, belongs: bool) -> None:
    if belongs != (serial in serials):
        (serials.append if belongs else serials.remove)(serial)
