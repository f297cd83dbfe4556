"""Judging ranges of a topic's offsets against a target."""

import re
import shutil
import time
from collections.abc import Mapping
from typing import NamedTuple

from tallystick.auditing import sides, tallying
from tallystick.auditing.findings import Findings
from tallystick.auditing.terms import StreamTerms
from tallystick.errors import SourceError
from tallystick.sources.kafka.records import Kind
from tallystick.sources.kafka.source import RecordSource, TopicSource
from tallystick.sources.kafka.topic import Layout, Topic
from tallystick.streaming.tallies import Tally
from tallystick_schemas import spans
from tallystick_schemas.figures.measures import Figures
from tallystick_schemas.spans import Range

EXPIRED = "they expired before they were audited"
COMPACTED = "they were read after min.compaction.lag.ms, and compaction may have removed records"

_UNREADABLE_BEFORE_REFUSAL = 20
_OFFSETS_LOOKED_BACK = 100_000


class Judged(NamedTuple):
    ranges: dict[int, Range]
    tallies: dict[int, list[Tally]]
    findings: Findings | None
    """It lasts until the next read."""


class Auditor:
    def __init__(self, topic: Topic, target: sides.Target, stream: StreamTerms) -> None:
        self.topic, self.target, self.stream = topic, target, stream
        self.workspace = target.source.workspace
        self._batch, self._ahead = RecordSource(topic, self.workspace), TopicSource(topic, self.workspace)
        self._ahead.is_audited, self._ahead.records.names = True, self._batch.records.names
        self._is_dense: bool | None = None
        """Whether every offset so far has held a row that the target must have."""

    def read(self, layout: Layout, ranges: Mapping[int, Range], most_bytes: float = float("inf")) -> dict[int, Range]:
        """Return the ranges that were read whole. They start later if records expired meanwhile."""
        self._clear()
        records = self._batch.records
        taken = records.take(ranges, most_bytes)
        now = self.topic.layout()
        if now.id != layout.id:
            raise SourceError(f"{self.topic.label} was recreated while it was read. Run it again.")
        taken = {n: (min(max(start, now.starts[n]), end), end) for n, (start, end) in taken.items()}
        records.forget(" OR ".join(f"p = {n} AND o < {start}" for n, (start, _) in taken.items()) or "false")
        if width := sum(end - start for start, end in taken.values()):
            ((rows,),) = self.workspace.fetch(f"SELECT count(*) FROM {records.table} WHERE kind = {Kind.ROW:d}")
            self._is_dense = self._is_dense is not False and rows == width and not self.stream.terms.where
        return {n: span for n, span in taken.items() if span[0] < span[1]}

    def refuse_another_encoding(self, *, at_once: bool) -> None:
        """A few bad values among good ones are only unchecked."""
        unread = f"SELECT p, o, k FROM {self._batch.records.table} WHERE kind = {Kind.UNREADABLE:d} ORDER BY p, o"
        found = [] if self._batch.columns() else self.workspace.fetch(f"{unread} LIMIT {_UNREADABLE_BEFORE_REFUSAL}")
        if found and (at_once or len(found) == _UNREADABLE_BEFORE_REFUSAL or "Registry" in found[0][2]):
            raise self._batch.refusal(*found[0])

    def judge(self, layout: Layout, ranges: dict[int, Range], audited: Mapping[int, int], *, whole: bool) -> Judged:
        """Judge what was read. `audited` is how far the other partitions are. With `whole`, all the target is read."""
        if not ranges:
            return Judged({}, {}, None)
        paired = sides.paired(self._batch, self.target, self.stream, None if whole else ranges)
        reached = {**audited, **{n: end for n, (_, end) in ranges.items()}}
        keeps_history = paired.is_latest and bool(self.stream.position)
        found = Findings(self._batch, paired, ranges, lambda: self._read_ahead(reached), keeps_history=keeps_history)
        tallies = tallying.tallies(found, layout.id, ranges, self.stream)
        if paired.by_position and (lag := self.topic.compaction_lag) is not None:
            for tally in (tally for lane in tallies.values() for tally in lane):
                has_gaps = tally.expected and int(tally.expected.measures["count"]) < tally.end - tally.start
                if has_gaps and (not tally.times or tally.times[0] / 1000 < time.time() - lag):
                    tally.unchecked = tally.unchecked or COMPACTED
        return Judged(ranges, tallies, found)

    def expired(self, layout: Layout, partition: int, span: Range, uncommitted: int) -> list[Tally]:
        """The group has committed past records that are gone. From `uncommitted` on, they were gone before it did."""
        is_placed = bool(self.stream.position) and self.topic.compaction_lag is None and not self._batch.is_latest
        absent = spans.holes(*span, sides.offsets_in(self.target, self.stream, partition, span) if is_placed else [])
        since = span[0] if is_placed and self._is_dense else uncommitted
        lost = [(max(start, since), end) for start, end in absent if end > since]
        lane, made = spans.lane_of(layout.id, partition), []
        for start, end in spans.cut(*span):
            ours = [(max(a, start), min(b, end)) for a, b in lost if a < end and b > start]
            for first, last in spans.cut(start, end, (ours[0][0], ours[-1][1]) if ours else ()):
                missing = sum(b - a for a, b in ours if first <= a < last)
                if missing:
                    why = "the target has no rows for them" if is_placed else "the group had not committed them"
                    arrived, expected = (Figures({"count": str(last - first - less)}) for less in (missing, 0))
                    note = f"{spans.offsets(ours)} expired from the topic, and {why}"
                    made.append(Tally(lane, first, last, arrived, expected, note=note))
                else:
                    made += Tally.unjudged(lane, (first, last), EXPIRED)
        return made

    def last_arrived(self, partition: int, start: int) -> int:
        """Where the target's rows end, among the offsets just before the partition's start."""
        if not (self.stream.position and start) or self.topic.compaction_lag is not None or self._batch.is_latest:
            return start
        present = sides.offsets_in(self.target, self.stream, partition, (max(start - _OFFSETS_LOOKED_BACK, 0), start))
        is_marker = present and present[-1][1] == start - 1 and not self._is_dense
        return present[-1][1] if present and not is_marker else start

    def next_record(self, partition: int, span: Range) -> int:
        """The first offset of a range that holds a record, or its end."""
        return next((records[0].offset for _, records, _ in self.topic.read({partition: span}) if records), span[1])

    def _read_ahead(self, reached: Mapping[int, int]) -> RecordSource:
        ahead, batch = self._ahead, self._batch
        ahead.reached |= {n: max(at, ahead.reached.get(n, 0)) for n, at in reached.items()}
        ahead.records.forget(" OR ".join(f"p = {n} AND o < {at}" for n, at in reached.items()))
        ahead.key, ahead.made, ahead.kinds, ahead.latest = batch.key, batch.made, batch.kinds, False
        ahead.catch_up()
        return ahead

    def _clear(self) -> None:
        """Nothing of one look may outlast it, or a service would grow without end."""
        self.target.source.release()
        self._batch.records.forget()
        for (table,) in self.workspace.fetch("SELECT table_name FROM duckdb_tables() WHERE database_name = 'memory'"):
            if re.fullmatch(r"t[0-9]+", table):
                self.workspace.duck.execute(f"DROP TABLE {table}")
        for folder in self.workspace.folder.glob("[0-9]*/"):
            shutil.rmtree(folder)
