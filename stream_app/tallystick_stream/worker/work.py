"""What each stage does with a span of its input. No record can stop it: one that it cannot handle is a stray."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import msgspec

from tallystick_schemas import formats, framing, times
from tallystick_schemas.limits import EVENT_BYTES, MIB
from tallystick_schemas.submission import Channel
from tallystick_stream.fold.messages import ToRuns, decode_for_runs
from tallystick_stream.fold.messages.base import Tick
from tallystick_stream.fold.messages.to_runs import Died
from tallystick_stream.fold.quarantine import GuardedStage, rejected
from tallystick_stream.fold.route import Router
from tallystick_stream.fold.stage import Effects, Stage
from tallystick_stream.fold.state import Backing, Uncommitted
from tallystick_stream.kafka.position import Cursor
from tallystick_stream.kafka.records import (
    BROKER_TIME,
    DIED,
    DOOR,
    RECEIVED,
    REJECTED,
    SENDER,
    Output,
    Record,
    Span,
)
from tallystick_stream.kafka.topics import Refusal

TICK = times.SECOND // 2
LONGEST_GAP = 3 * times.SECOND

_STEP_MESSAGES = 2_000
_STEP_BYTES = 2 * MIB
_HEADER_BYTES = 16 * 1024
_WAITING_TICKS = 10_000
_SERVER_EARLY, _SERVER_LATE = 60 * times.SECOND, times.SECOND


class Work(Protocol):
    def note_end(self, at: int, end: int, period: int = TICK) -> None:
        """All that had reached the partition by `at` lies before the offset `end`. One in each period counts."""

    def steps(self, span: Span, cursor: Cursor, now: int) -> Iterator[Cursor]:
        """Handle the span a part at a time. Each cursor may be committed with the output and changes so far."""


class _Piece(NamedTuple):
    data: bytes
    received: int
    door: Channel
    rejected: str | None = None
    died: str | None = None
    sender: str | None = None

    @property
    def body(self) -> str:
        return _as_text(self.data)


class _RouteStage:
    def fold(self, messages: Iterable[_Piece]) -> Effects[ToRuns]:
        router = Router()
        for data, received, door, reason, died, sender in messages:
            if died is not None:
                router.messages.append(Died(died, received))
            elif reason is not None:
                router.reject(data, reason, received, sender=sender)
            else:
                router.route((data,), received, door, sender)
        routed, strays = router.take()
        return Effects(strays, routed, {})


class RouteWork:
    def __init__(self, output: Output, state: Uncommitted, source: int, sources: int) -> None:
        self._stage = GuardedStage(lambda _: _RouteStage(), state, output.encode)
        self._output, self._source, self._sources = output, source, sources
        # Dropping a sample leaves a gap between ticks, which only delays deadlines.
        self._ends: deque[tuple[int, int]] = deque(maxlen=_WAITING_TICKS)
        self._sampled = 0

    def note_end(self, at: int, end: int, period: int = TICK) -> None:
        if at // period > self._sampled // period:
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
                    self._output.add(*self._stage.fold(pieces, now))
                    yield Cursor(record.offset, index, received, ticked := self._tick(record.offset, ticked))
                    pieces, size = [], 0
                received = max(received + 1, arrived)
                pieces.append(_Piece(found[index], received, "direct"))
                size += len(found[index])
        self._output.add(*self._stage.fold(pieces, now))
        done = cursor.done if span.end == cursor.offset else 0
        yield Cursor(span.end, done, received, self._tick(span.end, ticked))

    def _tick(self, routed: int, ticked: int) -> int:
        ticks = []
        while self._ends and self._ends[0][1] <= routed:
            at, _ = self._ends.popleft()
            if at > ticked:
                ticks.append(Tick(at, self._source, self._sources, LONGEST_GAP))
                ticked = at
        self._output.add(self._output.encode((), ticks))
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


class RunWork:
    def __init__(self, output: Output, state: Uncommitted, make_stage: Callable[[Backing], Stage[Any, Any]]) -> None:
        self._output, self._stage = output, GuardedStage(make_stage, state, output.encode)

    def note_end(self, at: int, end: int, period: int = TICK) -> None:
        """Time reaches this stage as ticks in its input."""

    def steps(self, span: Span, cursor: Cursor, now: int) -> Iterator[Cursor]:
        if batch := messages_in(span.records, decode_for_runs, self._output, now):
            self._output.add(*self._stage.fold(batch, now))
        yield Cursor(span.end)


def messages_in(
    records: Iterable[Record], decode: Callable[[bytes, int], list[Any]], strays: Output, now: int
) -> list[Any]:
    """Of records from a queue between the stages."""
    messages = []
    for record in records:
        key, value = record.key or b"", record.value or b""
        found = int(key) if key.isdigit() and len(key) < 4 else formats.MESSAGE.current
        formats.MESSAGE.check(found, "A record between the stages", Refusal)
        try:
            messages += decode(value, found)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            reason = "the record was sent to an internal topic; send events to the events topic"
            strays.add_entries([rejected(reason, None, _as_text(value), now)])
    return messages


def _as_text(data: bytes) -> str:
    return data[:EVENT_BYTES].decode(errors="backslashreplace")
