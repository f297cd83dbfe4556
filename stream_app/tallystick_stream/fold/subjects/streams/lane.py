"""One lane: the spans that wait for their other side, and the deadlines of its holes and its lag."""

from bisect import insort
from collections.abc import Mapping

from msgspec import field

from tallystick_schemas import spans, times
from tallystick_schemas.spans import GRID
from tallystick_schemas.times import SECOND
from tallystick_stream.fold import spans as judging
from tallystick_stream.fold.clock import Clock
from tallystick_stream.fold.messages.base import Record
from tallystick_stream.fold.messages.between_subjects import Spanned
from tallystick_stream.fold.messages.to_runs import Span
from tallystick_stream.fold.state import State
from tallystick_stream.fold.subjects.alerts import Alerts
from tallystick_stream.fold.subjects.post import Post
from tallystick_stream.fold.subjects.streams import pairing
from tallystick_stream.fold.subjects.streams.pairing import Cell
from tallystick_stream.fold.subjects.streams.reader import Reader, ReaderState

PATIENCE = 3600 * SECOND
"""For how long a hole may wait for its spans."""
MOST_OPEN_CELLS = 10_000
TIMER = "\0"
"""No name of a job or a dataset starts with this."""

_CLOSED_CELLS_KEPT = 16
"""Of the source's, for a reader that has not been heard of yet, and for a recount."""
_SIGHTINGS_KEPT = 64
_MINUTE = 60 * SECOND


class LaneState(Record, tag="lane"):
    """The source's side. Stored: add fields only at the end."""

    first: int | None = None
    reached: int = 0
    cells: list[int] = field(default_factory=list)
    closed: list[int] = field(default_factory=list)
    sightings: list[tuple[int, int]] = field(default_factory=list)
    """Positions that the source has reached, each with the time at which that was heard."""
    readers: list[str] = field(default_factory=list)
    timer: int | None = None


class Lane:
    """During one batch. `max_lags` is by job."""

    def __init__(
        self,
        dataset: str,
        name: str,
        max_lags: Mapping[str, int],
        state: State,
        clock: Clock,
        alerts: Alerts,
        post: Post,
    ) -> None:
        self._dataset, self._name, self._max_lags = dataset, name, max_lags
        self._timers, self._clock, self._alerts, self._post = state.timers, clock, alerts, post
        self._group = state.group(f"l{dataset}\0{name}", inline=4)
        self._head: LaneState = self._group.get("h") or LaneState()
        self.readers = {job: self._reader(job, self._group.get("r" + job)) for job in self._head.readers}

    def take(self, event: Spanned) -> None:
        span = event.span
        if not span.is_source:
            self._read(self._join(event.job), span, event)
        elif span.start < span.end:
            self._append(span, event)

    def finish(self) -> None:
        """Meet the deadlines that have passed, set the next, and tell the ledger."""
        head, now = self._head, max(self._post.now, self._clock.now)
        for job in self._max_lags if head.first is not None else ():
            self._join(job)
        deadlines = []
        for reader in self.readers.values():
            since = self._waiting_since(reader)
            deadlines += [self._meet_holes(reader, now), self._meet_lag(reader, since, now)]
            if reader.is_changed:
                reader.publish(since, now)
            self._group.put("r" + reader.job, reader.state)
        if head.timer is not None:
            self._timers.cancel(head.timer, self._timer)
        head.timer = min(filter(None, deadlines), default=None)
        if head.timer is not None:
            self._timers.set(head.timer, self._timer)
        self._group.put("h", head)

    @property
    def _timer(self) -> str:
        return f"{TIMER}{self._dataset}\0{self._name}"

    def _reader(self, job: str, state: ReaderState) -> Reader:
        return Reader(self._dataset, self._name, job, state, self._alerts, self._post)

    def _join(self, job: str) -> Reader:
        if job not in self.readers:
            self._head.readers.append(job)
            self.readers[job] = self._reader(job, ReaderState())
            self.readers[job].is_changed = True
        return self.readers[job]

    def _read(self, reader: Reader, span: Span, event: Spanned) -> None:
        state, cell = reader.state, span.start // GRID
        state.run, state.into, state.forbids_duplicates = event.run, span.into or state.into, bool(span.forbids)
        reader.is_changed = True
        if span.end >= state.reached:  # A recount says nothing of the lag.
            state.behind = span.behind
        if span.start == span.end:
            return
        state.first, state.reached = min(span.start, _or(state.first, span.start)), max(state.reached, span.end)
        if span.expected is not None:
            reader.judge(judging.own_source(span), [span], event)
            self._close(cell)
            return
        own = self._add(f"c{cell}\0{reader.job}", span, state.cells, cell)
        if pair := pairing.paired(span, own, self._spans(f"s{cell}")):
            reader.judge(pair[1], pair[0], event)
            self._fill_holes(reader, cell, event)
        self._close(cell)
        if len(state.cells) > MOST_OPEN_CELLS:
            self._cut_off(reader, state.cells[0], "its source", event.received)

    def _append(self, span: Span, event: Spanned) -> None:
        head, cell = self._head, span.start // GRID
        if span.end > head.reached:
            head.sightings.append((span.end, event.received))
            if len(head.sightings) > _SIGHTINGS_KEPT:  # The lag is then understated, which raises no false alarm.
                head.sightings[1:] = head.sightings[2::2]
        head.first, head.reached = min(span.start, _or(head.first, span.start)), max(head.reached, span.end)
        head.closed = [other for other in head.closed if other != cell]
        own = self._add(f"s{cell}", span, head.cells, cell)
        for reader in self.readers.values():
            reader.is_changed = True
            if pair := pairing.paired(span, own, self._spans(f"c{cell}\0{reader.job}")):
                reader.judge(*pair, event)
                self._fill_holes(reader, cell, event)
        self._close(cell)
        if len(head.cells) > MOST_OPEN_CELLS:
            oldest = head.cells.pop(0)
            self._group.put(f"s{oldest}", None)
            for reader in self.readers.values():
                self._cut_off(reader, oldest, reader.job, event.received)

    def _fill_holes(self, reader: Reader, cell: int, event: Spanned) -> None:
        """Among resends, one span can complete a longer chain as well as the shortest."""
        read, source = self._spans(f"c{cell}\0{reader.job}"), self._spans(f"s{cell}")
        for start, end in reader.holes(cell * GRID, (cell + 1) * GRID):
            over = (span for span in read if span.start <= start < span.end)
            pair = next(filter(None, (pairing.paired(span, read, source) for span in over)), None)
            if pair and reader.holes(start, end):
                reader.judge(pair[1], pair[0], event)

    def _spans(self, key: str) -> list[Span]:
        cell: Cell | None = self._group.get(key)
        return cell.spans if cell else []

    def _add(self, key: str, span: Span, listed: list[int], number: int) -> list[Span]:
        cell: Cell = self._group.get(key) or Cell([])
        cell.add(span)
        self._group.put(key, cell)
        if number not in listed:
            insort(listed, number)
        return cell.spans

    def _close(self, cell: int) -> None:
        """Let a cell leave the state, if all of it has been judged."""
        head, done = self._head, [reader for reader in self.readers.values() if not _has_holes(reader, cell)]
        for reader in done:
            self._drop(reader, cell)
        if done and len(done) == len(self.readers) and cell in head.cells:
            head.cells.remove(cell)
            head.closed.append(cell)
            if len(head.closed) > _CLOSED_CELLS_KEPT:
                self._group.put(f"s{head.closed.pop(0)}", None)

    def _drop(self, reader: Reader, cell: int) -> None:
        if cell in reader.state.cells:
            reader.state.cells.remove(cell)
            self._group.put(f"c{cell}\0{reader.job}", None)

    def _cut_off(self, reader: Reader, cell: int, silent: str, at: int) -> None:
        start, end = cell * GRID, (cell + 1) * GRID
        if reader.holes(start, end):
            reason = f"{silent} was more than {MOST_OPEN_CELLS * GRID:,} offsets behind in sending its spans"
            reader.give_up(start, end, reason, at)
            where = f"{self._dataset}, {spans.lane_named(self._name)}"
            reader.overflow(end, f"{where}: offsets from {start} on are left unchecked, as {reason}", at)
        self._drop(reader, cell)

    def _meet_holes(self, reader: Reader, now: int) -> int | None:
        """Return the next deadline."""
        head, state = self._head, reader.state
        if head.first is not None and state.first is not None:
            start, end = (
                -(-max(head.first, state.first) // GRID) * GRID,
                min(head.reached, state.reached) // GRID * GRID,
            )
            state.owed = (start, end) if start < end else None
        start, end = reader.extent or (0, 0)
        holes = reader.holes(start, end)
        if not holes:
            state.deadlines = []
        elif not state.deadlines or state.deadlines[-1][1] < holes[-1][1]:
            at = -(-now // _MINUTE) * _MINUTE
            state.deadlines = [*(one for one in state.deadlines if one[0] != at), (at, end)]
        while state.deadlines and self._due(state.deadlines[0][0], PATIENCE) <= self._clock.now:
            end = state.deadlines.pop(0)[1]
            reader.give_up(start, end, "one side had not counted them an hour after both had gone on", now)
            for cell in [cell for cell in {*state.cells, *head.cells} if cell < end // GRID]:
                self._close(cell)
        return self._due(state.deadlines[0][0], PATIENCE) if state.deadlines else None

    def _waiting_since(self, reader: Reader) -> int | None:
        sighted = next((at for end, at in self._head.sightings if end > reader.state.reached), None)
        return min((at for at in (sighted, reader.state.behind) if at is not None), default=None)

    def _meet_lag(self, reader: Reader, since: int | None, now: int) -> int | None:
        """Return the next deadline."""
        allowed = self._max_lags.get(reader.job)
        deadline = self._due(since, allowed) if allowed and since is not None else None
        if since is None or deadline is None or deadline > self._clock.now:
            if since is None or not allowed or since + allowed > now:
                reader.catch_up(now)
            return deadline
        waited = f"has waited at offset {reader.state.reached} since {times.spell(since)[:19]}Z"
        where, limit = f"{spans.lane_named(self._name)} of {self._dataset}", f"{(allowed or 0) / SECOND:g} s"
        reader.fall_behind(f"the audit of {reader.job} is behind: {where} {waited}, and max_lag is {limit}", now)
        return None

    def _due(self, since: int, patience: int) -> int:
        """Spans may have been held up by an outage of ours."""
        return self._clock.deadline(since, patience, "http")


def _has_holes(reader: Reader, cell: int) -> bool:
    return bool(reader.holes(cell * GRID, (cell + 1) * GRID))


def _or(value: int | None, default: int) -> int:
    return default if value is None else value
