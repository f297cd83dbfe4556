"""One stage on one partition: how it commits, and how it comes back. Its I/O is handed in.

The compacted state topic is the truth. The copy on local disk only saves reading all of it again.
"""

from collections.abc import AsyncIterator, Iterator
from typing import Protocol

import msgspec
from msgspec import Struct, structs

from tallystick_schemas import formats
from tallystick_schemas.times import SECOND
from tallystick_stream.fold.messages import decode_for_runs
from tallystick_stream.fold.runs import RunStage
from tallystick_stream.fold.state import Backing, Changes, Uncommitted
from tallystick_stream.kafka.large_values import WholeValues
from tallystick_stream.kafka.layout import Layout
from tallystick_stream.kafka.position import POSITION, Cursor, Position
from tallystick_stream.kafka.records import ASKED, Output, Sends, Span
from tallystick_stream.kafka.topics import Refusal, StageName
from tallystick_stream.worker.work import FoldWork, RouteWork, SubjectWork, Work

MARKER = b"\0opened"
BOOKMARK = b"\0bookmark"

_REMEMBERED_OWNERS = 16
_QUIET_COMMIT = 5 * SECOND
_QUIET_CHANGES = 200


class Log(Protocol):
    """Kafka, as one shard uses it."""

    async def take_over(self) -> None:
        """Fence every earlier owner, and settle the transaction that it left open."""

    def read_state(self, start: int) -> AsyncIterator[Changes]:
        """The committed changes from that offset up to the takeover, in order."""

    async def begin(self) -> None: ...

    async def send(self, sends: Sends, changes: Changes) -> int:
        """Return the offset of the last change, once the broker holds everything."""

    async def commit(self) -> None: ...

    def now(self) -> int: ...


class Copy(Backing, Protocol):
    def apply(self, changes: Changes) -> None:
        """All or nothing."""

    def clear(self) -> None: ...


class _Stamp(Struct):
    format: int


class _Bookmark(Struct, frozen=True):
    """The commit that a copy holds. It is stored in the copy alone."""

    offset: int
    owner: str
    commits: int
    at: int


class Shard:
    def __init__(self, layout: Layout, stage: StageName, partition: int, log: Log, copy: Copy, at: Position) -> None:
        self._log, self._copy, self._values = log, copy, WholeValues(copy)
        self._state = Uncommitted(self._values)
        self.output, self.work = _work(layout, stage, partition, self._state)
        self.committed = at
        self.cursor = at.cursor
        self._committed_at = log.now()
        self._can_be_asked, self._prompt_until = stage == "subjects", 0

    @classmethod
    async def open(cls, layout: Layout, stage: StageName, partition: int, log: Log, copy: Copy, owner: str) -> "Shard":
        """`owner` is a name that has never been used before."""
        await log.take_over()
        found = await _catch_up(log, copy, layout.tombstones) or await _rebuild(log, copy)
        input_id = layout.ids[layout.topics.inputs[stage]]
        cursor, owners = (found.cursor, found.owners) if found else (Cursor(), [])
        if found and found.input_id != input_id:  # The events topic was made again, so it starts at 0.
            cursor = cursor._replace(offset=0, done=0)
        position = Position(formats.STATE.current, input_id, cursor, [*owners[1 - _REMEMBERED_OWNERS :], (owner, 0)])
        return cls(layout, stage, partition, log, copy, position)

    def fold(self, span: Span) -> Iterator[bool]:
        """Each step folds a part of the span, and says whether that was the last."""
        if self._can_be_asked and any(name == ASKED for record in span.records for name, _ in record.headers):
            self._prompt_until = self._log.now() + _QUIET_COMMIT
        for cursor in self.work.steps(span, self.cursor, self._log.now()):
            self.cursor = cursor
            yield cursor.offset == span.end

    def must_commit(self) -> bool:
        """Ticks and heartbeats put nothing out, and folding them again is harmless, so they can wait for company.

        They do not while a gate is waiting, since it learns of progress from the committed position.
        """
        if self.output.sends or len(self._state.changes) > _QUIET_CHANGES:
            return True
        now = self._log.now()
        is_due = now < self._prompt_until or now - self._committed_at > _QUIET_COMMIT
        return is_due and self.cursor != self.committed.cursor

    async def commit(self) -> None:
        """The order of a shard's side effects. After any failure, drop the shard and open it again."""
        *earlier, (owner, commits) = self.committed.owners
        position = structs.replace(self.committed, cursor=self.cursor, owners=[*earlier, (owner, commits + 1)])
        changes = self._values.to_store(self._state.changes) | {POSITION: msgspec.json.encode(position)}
        # 1. A crash from here to step 3 leaves a transaction that the next owner aborts, and nobody reads.
        await self._log.begin()
        # 2. Entries, messages, state and position go together.
        offset = await self._log.send(self.output.take(), changes)
        # 3. Now they count. A crash leaves the copy behind, and the next owner reads what it lacks.
        await self._log.commit()
        # 4. The copy never holds what was not committed.
        self._committed_at = self._log.now()
        bookmark = _Bookmark(offset, owner, commits + 1, self._committed_at)
        self._copy.apply(changes | {BOOKMARK: msgspec.json.encode(bookmark)})
        self.committed, self._state.changes = position, {}


def _work(layout: Layout, stage: StageName, partition: int, state: Uncommitted) -> tuple[Output, Work]:
    topics, count = layout.topics, layout.partitions
    if stage == "route":
        output = Output(topics, count, topics.inputs["runs"])
        return output, RouteWork(output, state, partition, layout.event_partitions)
    if stage == "runs":
        output = Output(topics, count, topics.inputs["subjects"])
        return output, FoldWork(output, state, lambda b: RunStage(b, source=partition, sources=count), decode_for_runs)
    output = Output(topics, count, topics.inputs["subjects"])
    return output, SubjectWork(output, state, partition, count)


async def _catch_up(log: Log, copy: Copy, tombstones: int) -> Position | None:
    """None if the copy cannot be trusted."""
    try:
        bookmark = msgspec.json.decode(copy.get(BOOKMARK) or b"", type=_Bookmark)
    except msgspec.DecodeError:
        return None
    if log.now() - bookmark.at > tombstones // 2:
        return None  # Compaction may have dropped deletions that the copy has not seen.
    # A copy that is ahead of the topic, or from another one, holds a commit that the topic does not know.
    found = await _apply(log, copy, bookmark.offset)
    return found if found and dict(found.owners).get(bookmark.owner, 0) >= bookmark.commits else None


async def _rebuild(log: Log, copy: Copy) -> Position | None:
    copy.clear()
    return await _apply(log, copy, 0)


async def _apply(log: Log, copy: Copy, start: int) -> Position | None:
    latest = None
    async for changes in log.read_state(start):
        latest = changes.get(POSITION, latest)
        copy.apply(changes)
    if latest is None:
        return None
    formats.STATE.check(msgspec.json.decode(latest, type=_Stamp).format, "The state topic", Refusal)
    return msgspec.json.decode(latest, type=Position)
