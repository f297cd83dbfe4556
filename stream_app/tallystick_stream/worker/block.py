"""The shards that commit together: all three stages on some partitions. Its I/O is handed in.

What a stage puts out for the next stage's shard in the same block is handed over in memory, so an event and all that
follows from it there take one transaction. So is what its subjects tell each other. The rest goes through the queues.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Protocol, cast

from tallystick_schemas.limits import MIB
from tallystick_schemas.times import SECOND
from tallystick_stream.kafka.layout import Layout
from tallystick_stream.kafka.records import ASKED, Output, Record, Sends, Span
from tallystick_stream.kafka.topics import STAGES, Partition, StageName
from tallystick_stream.worker.dealing import sources_of
from tallystick_stream.worker.shard import Copy, Shard, StateLog
from tallystick_stream.worker.subject_work import JointWork, SubjectWork

_QUIET_COMMIT = 5 * SECOND
_QUIET_CHANGES = 200
_TURN_BYTES = MIB
_SAVED_AT_ONCE = 300  # Past this many keys, the other copies wait for a later commit, so that no pause is long.
_UNCOMMITTED = 2**63


class Log(StateLog, Protocol):
    """Kafka, as one block uses it."""

    async def take_over(self, states: list[Partition]) -> None:
        """Fence every earlier owner of these shards, and settle the transactions that they left open."""

    async def end_of(self, queue: Partition) -> int: ...

    async def begin(self) -> None: ...

    async def send(self, sends: Sends) -> dict[Partition, int]:
        """Return each partition's last offset, once the broker holds everything."""

    async def commit(self) -> None: ...


class Block:
    """`give` it input, let each stage `fold` in turn, and `commit` only after the last. Repeat while it `has_input`."""

    def __init__(self, layout: Layout, log: Log, shards: list[Shard], inherited: dict[Shard, int]) -> None:
        self._layout, self._log, self._inherited = layout, log, inherited
        self.shards = {shard.source: shard for shard in shards}
        self._subjects = [shard for shard in shards if shard.stage == "subjects"]
        self._queued = {shard: inherited[shard] for shard in self._subjects}
        """Up to where each one's queue may hold what this block's subjects told it."""
        self._joint = self._join(delivers=len(self._subjects) == 1 or self._has_read_its_own())
        self._steps: dict[Shard, Iterator[bool]] = {}
        self._handed: dict[Shard, list[Record]] = defaultdict(list)
        self._has_handed = False
        self._committed_at = log.now()
        self.sends: Sends = {}
        self.asked_at = 0
        """When a gate last asked how far the stages have come."""

    @classmethod
    async def open(
        cls, layout: Layout, numbers: range, log: Log, copies: Mapping[Partition, Copy], owner: str
    ) -> "Block":
        """`copies` has one for each source. `owner` is a name that has never been used before."""
        sources = sources_of(numbers, layout)
        await log.take_over([Partition(layout.topics.states[stage], p.partition) for p, stage in sources.items()])
        shards = [await Shard.open(layout, stage, p.partition, log, copies[p], owner) for p, stage in sources.items()]
        inherited = {shard: await log.end_of(shard.source) for shard in shards if shard.stage != "route"}
        return cls(layout, log, shards, inherited)

    def wanted(self) -> dict[Partition, int]:
        """The sources that may be read now, and from where.

        Earlier owners may have left messages in a queue, and one that is handed over must not overtake them.
        So a stage waits until those after it have folded what they inherited.
        """
        self._inherited = {shard: end for shard, end in self._inherited.items() if shard.cursor.offset < end}
        may_read = STAGES[max((STAGES.index(shard.stage) for shard in self._inherited), default=0) :]
        return {source: shard.cursor.offset for source, shard in self.shards.items() if shard.stage in may_read}

    def give(self, source: Partition, spans: Iterable[Span]) -> None:
        shard = self.shards[source]
        self._steps[shard] = (last for span in spans for last in shard.fold(self._noting_questions(shard, span)))

    def has_input(self, stage: StageName | None = None) -> bool:
        return any(stage in (None, shard.stage) for shard in (*self._steps, *self._handed))

    def fold(self, stage: StageName) -> None:
        """All that was handed to the stage, and as much of what it was given as makes a transaction of a fair size."""
        room, given = _TURN_BYTES, deque(shard for shard in self._steps if shard.stage == stage)
        while given and room > 0:
            if next(self._steps[shard := given.popleft()], None) is None:
                del self._steps[shard]
            elif stage != "subjects":  # Their output shows only once all have had their turn.
                given.append(shard)
            room -= self._pass_on(shard.output)
        self._take_handed(stage)
        if stage == "subjects":
            self._fold_subjects()

    def must_commit(self) -> bool:
        """Ticks and heartbeats in a queue put nothing out, and can be folded again, so they can wait for company.

        They do not while a gate is waiting, since it learns of progress from the committed position.
        """
        shards = self.shards.values()
        if self.sends or self._has_handed or sum(len(shard.state.changes) for shard in shards) > _QUIET_CHANGES:
            return True
        now = self._log.now()
        is_due = now - self.asked_at < _QUIET_COMMIT or now - self._committed_at > _QUIET_COMMIT
        return is_due and any(shard.has_moved() for shard in shards)

    async def commit(self) -> None:
        """The order of a block's side effects. After any failure, drop the block and open it again."""
        if self._handed:
            raise RuntimeError("a commit would lose messages that were handed over and not yet folded")
        for shard in self.shards.values():
            self._pass_on(shard.output)
        moved = {shard: shard.changes_to_commit() for shard in self.shards.values() if shard.has_moved()}
        states: Sends = {s.state_log: [(k, v, ()) for k, v in changes.items()] for s, changes in moved.items()}
        # 1. A crash from here to step 3 leaves a transaction that the next owner aborts, and nobody reads.
        await self._log.begin()
        # 2. Entries, messages, state and positions go together.
        last = await self._log.send(self.sends | states)
        # 3. Now they count. A crash leaves copies behind, and the next owner reads what each lacks.
        await self._log.commit()
        # 4. A copy never holds what was not committed.
        self._queued |= {shard: last[shard.source] + 1 for shard, end in self._queued.items() if end == _UNCOMMITTED}
        self.sends, self._has_handed, self._committed_at = {}, False, self._log.now()
        for shard, changes in moved.items():
            shard.note_commit(changes, last[shard.state_log], self._committed_at)
        saved = 0
        for shard in self.shards.values():
            if shard.must_save(self._committed_at, is_pressed=saved > _SAVED_AT_ONCE):
                saved += shard.save()

    def _take_handed(self, stage: StageName) -> None:
        for shard in [shard for shard in self._handed if shard.stage == stage]:
            shard.take(self._handed.pop(shard))
            self._pass_on(shard.output)

    def _fold_subjects(self) -> None:
        """A message in memory must not overtake one in a queue, so a new owner's shards deliver only after those."""
        ticked, now = min(shard.cursor.ticked for shard in self._subjects), self._log.now()
        self._joint.fold(ticked, now)
        if not self._joint.delivers and self._has_read_its_own():
            while self._pass_on(self._joint.output) and self._handed:
                self._take_handed("subjects")
                self._joint.fold(ticked, now)
            self._joint = self._join(delivers=True)
        for partition, records in self._joint.output.take().items():
            self.sends.setdefault(partition, []).extend(records)
            if partition in self.shards:
                self._queued[self.shards[partition]] = _UNCOMMITTED
        for shard in self._subjects:
            shard.cursor = shard.cursor._replace(ticked=self._joint.folded_to(shard.source.partition))

    def _has_read_its_own(self) -> bool:
        return all(shard.cursor.offset >= end for shard, end in self._queued.items())

    def _join(self, *, delivers: bool) -> JointWork:
        topics, count = self._layout.topics, self._layout.partitions
        shards = {shard.source.partition: (cast(SubjectWork, shard.work), shard.state) for shard in self._subjects}
        return JointWork(Output(topics, count, topics.inputs["subjects"]), shards, count, delivers=delivers)

    def _pass_on(self, output: Output) -> int:
        """Return the size of what was put out."""
        size = 0
        for partition, records in output.take().items():
            size += sum([len(value or b"") for _, value, _ in records])
            if (reader := self.shards.get(partition)) is None:
                self.sends.setdefault(partition, []).extend(records)
            else:
                self._handed[reader] += [Record(0, 0, 0, *record) for record in records]
                self._has_handed = True
        return size

    def _noting_questions(self, shard: Shard, span: Span) -> Span:
        if shard.stage == "subjects" and any(name == ASKED for record in span.records for name, _ in record.headers):
            self.asked_at = self._log.now()
        return span
