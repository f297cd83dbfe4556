"""What each stage does with a span of its input. No record can stop it: one that it cannot handle is a stray."""

import logging
import sqlite3
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple, Protocol

import msgspec

from tallystick_schemas import formats, framing, times
from tallystick_schemas.entries import StrayEntry
from tallystick_schemas.limits import EVENT_BYTES, MIB
from tallystick_schemas.submission import Channel
from tallystick_stream.fold.messages import (
    Died,
    RunEvent,
    ServerAlive,
    StandaloneEvent,
    Tick,
    decode_for_subjects,
)
from tallystick_stream.fold.route import Router
from tallystick_stream.fold.stage import Stage
from tallystick_stream.fold.state import Backing, Uncommitted
from tallystick_stream.fold.subjects import SubjectStage
from tallystick_stream.kafka.position import Cursor
from tallystick_stream.kafka.records import (
    BROKER_TIME,
    CAUSE,
    DIED,
    DOOR,
    RECEIVED,
    REJECTED,
    SENDER,
    Output,
    Record,
    Span,
    cause_of,
)
from tallystick_stream.kafka.topics import Refusal

TICK = times.SECOND // 2
LONGEST_GAP = 3 * times.SECOND

_STEP_MESSAGES = 2_000
_STEP_BYTES = 2 * MIB
_HEADER_BYTES = 16 * 1024
_WAITING_TICKS = 10_000
_SERVER_EARLY, _SERVER_LATE = 60 * times.SECOND, times.SECOND
# These say that the machine is in trouble, not that the message is bad.
_NOT_THE_MESSAGE = (sqlite3.Error, OSError, MemoryError)

log = logging.getLogger(__name__)


class Work(Protocol):
    def note_end(self, at: int, end: int) -> None:
        """All that had reached the partition by `at` lies before the offset `end`."""

    def steps(self, span: Span, cursor: Cursor, now: int) -> Iterator[Cursor]:
        """Handle the span a part at a time. Each cursor may be committed with the output and changes so far."""


class _Piece(NamedTuple):
    data: bytes
    received: int
    door: Channel
    rejected: str | None = None
    died: str | None = None
    sender: str | None = None


class RouteWork:
    def __init__(self, output: Output, source: int, sources: int) -> None:
        self._output, self._source, self._sources = output, source, sources
        # Dropping a sample leaves a gap between ticks, which only delays deadlines.
        self._ends: deque[tuple[int, int]] = deque(maxlen=_WAITING_TICKS)
        self._sampled = 0

    def note_end(self, at: int, end: int) -> None:
        if at // TICK > self._sampled // TICK:
            self._ends.append((at, end))
            self._sampled = at

    def steps(self, span: Span, cursor: Cursor, now: int) -> Iterator[Cursor]:
        pieces: list[_Piece] = []
        size, received, ticked = 0, cursor.received, cursor.ticked
        for record in span.records:
            arrived = record.timestamp * 1000 if record.timestamp_type == BROKER_TIME else now
            if record.headers and (piece := _from_our_server(record, arrived, received)):
                pieces.append(piece)
                size, received = size + len(piece.data), piece.received
                continue
            found = framing.split(record.value or b"")
            for index in range(cursor.done if record.offset == cursor.offset else 0, len(found)):
                if len(pieces) >= _STEP_MESSAGES or size >= _STEP_BYTES:
                    self._route(pieces)
                    yield Cursor(record.offset, index, received, ticked := self._tick(record.offset, ticked))
                    pieces, size = [], 0
                received = max(received + 1, arrived)
                pieces.append(_Piece(found[index], received, "direct"))
                size += len(found[index])
        self._route(pieces)
        done = cursor.done if span.end == cursor.offset else 0
        yield Cursor(span.end, done, received, self._tick(span.end, ticked))

    def _route(self, pieces: Sequence[_Piece]) -> None:
        router = Router()
        try:
            for data, received, door, rejected, died, sender in pieces:
                if died is not None:
                    router.messages.append(Died(died, received))
                elif rejected is not None:
                    router.reject(data, rejected, received, sender=sender)
                else:
                    router.route((data,), received, door, sender)
            self._output.add(router.entries, router.messages)
        except _NOT_THE_MESSAGE:
            raise
        except Exception as error:
            if len(pieces) == 1:
                body = pieces[0].data[:EVENT_BYTES].decode(errors="backslashreplace")
                self._output.add([_set_aside(error, None, body, pieces[0].received)])
            else:
                self._route(pieces[: len(pieces) // 2])
                self._route(pieces[len(pieces) // 2 :])

    def _tick(self, routed: int, ticked: int) -> int:
        ticks = []
        while self._ends and self._ends[0][1] <= routed:
            at, _ = self._ends.popleft()
            if at > ticked:
                ticks.append(Tick(at, self._source, self._sources, LONGEST_GAP))
                ticked = at
        self._output.add((), ticks)
        return ticked


def _from_our_server(record: Record, arrived: int, previous: int) -> _Piece | None:
    headers = {name: (value or b"")[:_HEADER_BYTES].decode(errors="replace") for name, value in record.headers}
    if DOOR not in headers:
        return None
    stamp = headers.get(RECEIVED, "")
    claimed = int(stamp) if len(stamp) < 20 and stamp.isascii() and stamp.isdigit() else arrived
    # Anyone can set a header, so it counts only while the broker's clock bears it out.
    if arrived - _SERVER_EARLY <= claimed <= arrived + _SERVER_LATE:
        arrived = claimed
    door: Channel = "http" if headers[DOOR] == "http" else "direct"
    received = max(previous + 1, arrived)
    return _Piece(record.value or b"", received, door, headers.get(REJECTED), headers.get(DIED), headers.get(SENDER))


class FoldWork:
    """A stage that keeps state."""

    def __init__(
        self,
        output: Output,
        state: Uncommitted,
        make_stage: Callable[[Backing], Stage[Any, Any]],
        decode: Callable[[bytes, int], Sequence[Any]],
    ) -> None:
        self._output, self._state, self._make_stage, self._decode = output, state, make_stage, decode
        self._stage = make_stage(state)

    def note_end(self, at: int, end: int) -> None:
        """Time reaches these stages as ticks in their input."""

    def steps(self, span: Span, cursor: Cursor, now: int) -> Iterator[Cursor]:
        self._take(span.records, now)
        yield Cursor(span.end)

    def _take(self, records: Iterable[Record], now: int) -> None:
        if batch := [message for record in records for message in self._messages(record, now)]:
            self._fold(batch, now)

    def _messages(self, record: Record, now: int) -> Sequence[Any]:
        key, value = record.key or b"", record.value or b""
        found = int(key) if key.isdigit() and len(key) < 4 else formats.MESSAGE.current
        formats.MESSAGE.check(found, "A record between the stages", Refusal)
        try:
            return self._decode(value, found)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            reason = "the record was sent to an internal topic; send events to the events topic"
            body = value[:EVENT_BYTES].decode(errors="backslashreplace")
            self._output.add([_stray(reason, None, body, now)])
            return ()

    def _fold(self, batch: Sequence[Any], now: int) -> None:
        try:
            effects = self._stage.fold(batch)
            self._output.add(effects.entries, effects.messages)
        except _NOT_THE_MESSAGE:
            raise
        except Exception as error:
            self._stage = self._make_stage(self._state)
            if len(batch) > 1:
                self._fold(batch[: len(batch) // 2], now)
                self._fold(batch[len(batch) // 2 :], now)
            elif isinstance(batch[0], Tick | ServerAlive):
                raise  # Setting time aside would stop every deadline while all looked well.
            else:
                (message,) = batch
                body = message.body if isinstance(message, RunEvent | StandaloneEvent) else repr(message)[:EVENT_BYTES]
                self._output.add([_set_aside(error, getattr(message, "run", None), body, now)])
        else:
            self._state.changes |= effects.changes


class SubjectWork(FoldWork):
    """Subjects write to each other, so a tick cannot say that all before it is done with.

    Each such record carries the time of its first cause, through every hop. Records of different causes are folded
    apart, or else an old time would be handed on for as long as new events kept coming.
    """

    _stage: SubjectStage

    def __init__(self, output: Output, state: Uncommitted) -> None:
        super().__init__(output, state, SubjectStage, decode_for_subjects)

    def steps(self, span: Span, cursor: Cursor, now: int) -> Iterator[Cursor]:
        for cause, records in groupby(span.records, cause_of):
            self._output.headers = [(CAUSE, b"%d" % (cursor.ticked if cause is None else cause))]
            self._take(records, now)
        yield Cursor(span.end, ticked=self._stage.folded_to)


def _set_aside(error: Exception, run: str | None, body: str, received: int) -> StrayEntry:
    log.error("A message made the fold fail, and is kept as a stray", exc_info=error)
    return _stray(f"Tallystick failed on this message ({error!a:.200}); please report it", run, body, received)


def _stray(reason: str, run: str | None, body: str, received: int) -> StrayEntry:
    return StrayEntry(kind="rejected", reason=reason, run=run, body=body, received=times.spell(received))
