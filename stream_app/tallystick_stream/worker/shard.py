"""One stage on one partition: what it commits, and how it comes back. Its I/O is handed in.

The compacted state topic is the truth. The copy on local disk only saves reading all of it again.
"""

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Protocol

import msgspec
from msgspec import Struct, structs

from tallystick_schemas import formats
from tallystick_schemas.times import SECOND
from tallystick_stream.fold.runs import RunStage
from tallystick_stream.fold.state import Changes, Uncommitted, Writable
from tallystick_stream.kafka.large_values import WholeValues
from tallystick_stream.kafka.layout import Layout
from tallystick_stream.kafka.position import POSITION, Cursor, Position
from tallystick_stream.kafka.records import Output, Record, Span
from tallystick_stream.kafka.topics import Partition, Refusal, StageName
from tallystick_stream.worker.subject_work import SubjectWork
from tallystick_stream.worker.work import RouteWork, RunWork, Work

MARKER = b"\0opened"
BOOKMARK = b"\0bookmark"

_REMEMBERED_OWNERS = 16
_UNSAVED_KEYS, _UNSAVED_FOR = 4_000, SECOND


class StateLog(Protocol):
    def read_state(self, state: Partition, start: int) -> AsyncIterator[Changes]:
        """The committed changes from that offset up to the takeover, in order."""

    def now(self) -> int: ...


class Copy(Writable, Protocol):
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
    def __init__(
        self, layout: Layout, stage: StageName, partition: int, log: StateLog, copy: Copy, at: Position
    ) -> None:
        self._log, self._copy, self._unsaved, self._saved_at = log, copy, Uncommitted(copy), 0
        self._bookmark: _Bookmark | None = None
        self._values = WholeValues(self._unsaved)
        self.state = Uncommitted(self._values)
        self.stage = stage
        self.source = Partition(layout.topics.inputs[stage], partition)
        self.state_log = Partition(layout.topics.states[stage], partition)
        self.output, self.work = _work(layout, stage, partition, self.state)
        self.committed = at
        self.cursor = at.cursor
        self.records = 0
        """How many it has folded since someone last set this to 0."""
        self.done_with = 0
        """No record before this offset is needed again, even as a piece of a later one."""
        self._next_done_with = (0, 0)

    @classmethod
    async def open(
        cls, layout: Layout, stage: StageName, partition: int, log: StateLog, copy: Copy, owner: str
    ) -> "Shard":
        """Once the log has been taken over. `owner` is a name that has never been used before."""
        state = Partition(layout.topics.states[stage], partition)
        found = await _catch_up(log, state, copy, layout.tombstones) or await _rebuild(log, state, copy)
        input_id = layout.ids[layout.topics.inputs[stage]]
        cursor, owners = (found.cursor, found.owners) if found else (Cursor(), [])
        if found and found.input_id != input_id:  # The events topic was made again, so it starts at 0.
            cursor = cursor._replace(offset=0, done=0)
        position = Position(formats.STATE.current, input_id, cursor, [*owners[1 - _REMEMBERED_OWNERS :], (owner, 0)])
        return cls(layout, stage, partition, log, copy, position)

    def fold(self, span: Span) -> Iterator[bool]:
        """Each step folds a part of the span, and says whether that was the last."""
        for cursor in self.work.steps(span, self.cursor, self._log.now()):
            self.cursor = cursor
            yield cursor.offset == span.end
        self.records += len(span.records)

    def take(self, records: Sequence[Record]) -> None:
        """Fold records that were handed over by the stage before, and so have no offset."""
        for _ in self.fold(Span(records, self.cursor.offset)):
            pass

    def note_end_of_log(self, end_of_log: int) -> None:
        """A piece is read only once its transaction has ended, so the last piece was by then in the log."""
        offset, end = self._next_done_with
        if (committed := self.committed.cursor.offset) >= end:
            self.done_with, self._next_done_with = offset, (committed, end_of_log)

    def has_moved(self) -> bool:
        """A new owner has its name to commit."""
        return bool(self.state.changes) or self.cursor != self.committed.cursor or not self.committed.owners[-1][1]

    def changes_to_commit(self) -> Changes:
        return self._values.to_store(self.state.changes) | {POSITION: msgspec.json.encode(self._position())}

    def note_commit(self, changes: Changes, offset: int, now: int) -> None:
        """The state topic holds these changes, and the last at that offset."""
        self.committed, self.state.changes = self._position(), {}
        self._unsaved.apply(changes)
        self._bookmark = _Bookmark(offset, *self.committed.owners[-1], now)

    def must_save(self, now: int, *, is_pressed: bool) -> bool:
        """The copy takes several commits at once."""
        is_due = not is_pressed and abs(now - self._saved_at) >= _UNSAVED_FOR
        return is_due or len(self._unsaved.changes) > _UNSAVED_KEYS

    def save(self) -> int:
        """Bring the copy up to the last commit. Return how many keys that took."""
        if changes := self._unsaved.changes:
            self._copy.apply(changes | {BOOKMARK: msgspec.json.encode(self._bookmark)})
            self._unsaved.changes, self._saved_at = {}, self._log.now()
        return len(changes)

    def _position(self) -> Position:
        *earlier, (owner, commits) = self.committed.owners
        return structs.replace(self.committed, cursor=self.cursor, owners=[*earlier, (owner, commits + 1)])


def _work(layout: Layout, stage: StageName, partition: int, state: Uncommitted) -> tuple[Output, Work]:
    topics, count = layout.topics, layout.partitions
    if stage == "route":
        output = Output(topics, count, topics.inputs["runs"])
        return output, RouteWork(output, state, partition, layout.event_partitions)
    output = Output(topics, count, topics.inputs["subjects"])
    if stage == "runs":
        return output, RunWork(output, state, lambda backing: RunStage(backing, source=partition, sources=count))
    return output, SubjectWork(output, partition)


async def _catch_up(log: StateLog, state: Partition, copy: Copy, tombstones: int) -> Position | None:
    """None if the copy cannot be trusted."""
    try:
        bookmark = msgspec.json.decode(copy.get(BOOKMARK) or b"", type=_Bookmark)
    except msgspec.DecodeError:
        return None
    if log.now() - bookmark.at > tombstones // 2:
        return None  # Compaction may have dropped deletions that the copy has not seen.
    # A copy that is ahead of the topic, or from another one, holds a commit that the topic does not know.
    found = await _apply(log, state, copy, bookmark.offset)
    return found if found and dict(found.owners).get(bookmark.owner, 0) >= bookmark.commits else None


async def _rebuild(log: StateLog, state: Partition, copy: Copy) -> Position | None:
    copy.clear()
    return await _apply(log, state, copy, 0)


async def _apply(log: StateLog, state: Partition, copy: Copy, start: int) -> Position | None:
    latest = None
    async for changes in log.read_state(state, start):
        latest = changes.get(POSITION, latest)
        copy.apply(changes)
    if latest is None:
        return None
    formats.STATE.check(msgspec.json.decode(latest, type=_Stamp).format, "The state topic", Refusal)
    return msgspec.json.decode(latest, type=Position)
