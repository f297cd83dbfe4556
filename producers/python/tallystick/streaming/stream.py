"""`tallystick.stream`: counting each message as it is handled, and sending the counts once they are committed."""

import os
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self
from urllib.parse import quote

from tallystick import code, runs, wire
from tallystick.errors import SourceError, warn
from tallystick.measuring.keys import Keyed
from tallystick.recording import exits
from tallystick.recording.emitter import Listener
from tallystick.recording.exits import Outcome
from tallystick.sources.kafka import values
from tallystick.sources.kafka.topic import Topic
from tallystick.sources.locations import Url
from tallystick.streaming.closing import Closer
from tallystick.streaming.counting import Counted, Counter, in_types_of
from tallystick.streaming.messages import Message, commits_of, message_of
from tallystick.streaming.tallies import Sender
from tallystick.wire import Seconds

_AS_IT_CAME: Any = object()
_MOST_UNCOMMITTED = 1_000_000


@dataclass
class _Lane:
    """One partition, for as long as this consumer owns it."""

    partition: int
    sent: int
    committed: int
    seen: dict[int, Counted] = field(default_factory=dict)
    is_first: bool = True
    late_copies: int = 0


class Stream:
    """Make one with `tallystick.stream`. Its methods never wait for the ledger or a broker."""

    def __init__(
        self,
        start: Callable[[], runs.Run],
        sender: Callable[[Callable[[], runs.Run]], Sender],
        counter: Counter,
        closer: Callable[[str], Closer],
        every: float,
    ) -> None:
        self._start, self._sender, self._counter, self._closer_of = start, sender(self._next_run), counter, closer
        self._closer: Closer | None = None
        self._topic: str | None = None
        self._lanes: dict[int, _Lane] = {}
        self._revoked: list[_Lane] = []
        self._lock, self._sending, self._stopped = threading.RLock(), threading.RLock(), threading.Event()
        _ = self._sender.run
        threading.Thread(target=self._keep_sending, args=[every], name="tallystick-stream", daemon=True).start()

    def add(self, message: Any, row: Any = _AS_IT_CAME, *, value: Any = _AS_IT_CAME) -> None:
        """Count a message that has been handled.

        row: what was stored, as a mapping or an object. None says that nothing was, which is a loss.
        value: the message's fields, if its value is not JSON.
        """
        found, unchecked = message_of(message), None
        value = found.value if value is _AS_IT_CAME else value
        if value is None:  # A tombstone has no fields to lose.
            return self._note(found, Counted(found.milliseconds, None, None))
        if isinstance(value, bytes | str) and self._counter.reads_fields:
            try:
                value = values.read(value.encode() if isinstance(value, str) else value)
            except values.Unreadable as error:
                value, unchecked = row or {}, f"a value is {error}; pass its fields to add() as value="
        source = self._counter.values(value.row if isinstance(value, values.Change) else value)
        stored = source if row is _AS_IT_CAME else None if row is None else self._counter.values(row)
        source = source if stored is None or stored is source else in_types_of(source, stored)
        return self._note(found, Counted(found.milliseconds, source, stored, 0, unchecked))

    def skip(self, message: Any) -> None:
        """Note a message that the job leaves out by design."""
        found = message_of(message)
        self._note(found, Counted(found.milliseconds, None, None))

    def committed(self, what: Any) -> None:
        """Give what the group has committed: a message, several, or offsets by partition as its client takes them."""
        with self._lock:
            for topic, partition, offset in commits_of(what):
                if topic == self._topic and (lane := self._lanes.get(partition)):
                    lane.committed = max(lane.committed, offset)

    def revoked(self, partitions: Iterable[Any]) -> None:
        """Forget what was not committed, since the next owner will count it."""
        with self._lock:
            for one in partitions:
                is_ours = getattr(one, "topic", self._topic) == self._topic
                if is_ours and (lane := self._lanes.pop(getattr(one, "partition", one), None)):
                    self._revoked.append(lane)

    def flush(self) -> None:
        """Send what has been committed now, and not at the next interval."""
        with exits.uninterrupted, self._sending:
            with self._lock:
                is_due = any(lane.sent < lane.committed for lane in (*self._revoked, *self._lanes.values()))
            if not is_due:
                return
            self._closer = self._closer or self._closer_of(self._topic or "")
            self._closer.look()
            for lane in self._take_committed():
                span = lane.sent, lane.committed
                for tally in self._closer.tallies(lane.partition, span, lane.seen, is_first=lane.is_first):
                    tally.duplicates, lane.late_copies = tally.duplicates + lane.late_copies, 0
                    self._sender.send(tally)

    def close(self, error: BaseException | None = None) -> None:
        self._send_end(*exits.outcome_of(error))
        exits.forget(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close(error)

    def _note(self, message: Message, counted: Counted) -> None:
        with exits.uninterrupted, self._lock:
            self._topic = message.topic if self._topic is None else self._topic
            if message.topic != self._topic:
                raise ValueError(f"This stream counts {self._topic}. For {message.topic}, open another.")
            lane = self._lanes.get(message.partition)
            if lane is not None and len(lane.seen) >= _MOST_UNCOMMITTED and lane.sent == lane.committed:
                warn(f"{_MOST_UNCOMMITTED:,} messages are dropped from the audit, as committed() was not called.")
                lane = None
            if lane is None:
                lane = self._lanes[message.partition] = _Lane(message.partition, message.offset, message.offset)
            if lane.is_first and message.offset < lane.sent == lane.committed:  # Handlers can finish out of order.
                lane.sent = lane.committed = message.offset
            if message.offset < lane.sent:
                lane.late_copies += counted.row is not None
            elif (before := lane.seen.get(message.offset)) is None or before.row is None:
                lane.seen[message.offset] = counted
            elif counted.row is not None:
                lane.seen[message.offset] = counted._replace(copies=before.copies + 1)

    def _take_committed(self) -> list[_Lane]:
        """Copies of the lanes as they stood. Each goes on from its commit."""
        with self._lock:
            taken = []
            for lane in (*self._revoked, *self._lanes.values()):
                if lane.sent < lane.committed:
                    taken.append(replace(lane))
                    lane.seen = {offset: one for offset, one in lane.seen.items() if offset >= lane.committed}
                    lane.sent, lane.late_copies, lane.is_first = lane.committed, 0, False
            self._revoked = []
            return taken

    def _keep_sending(self, seconds: float) -> None:
        while not self._stopped.wait(seconds):
            with self._sending:
                if not self._stopped.is_set():
                    self._flush_or_warn()
                    _ = self._sender.run  # It rotates even while the topic is idle.

    def _flush_or_warn(self) -> None:
        """The job goes on, and the ledger finds the hole."""
        try:
            self.flush()
        except (SourceError, ValueError, TypeError, ArithmeticError) as error:
            warn(f"some offsets of {self._topic} are not counted: {error}")

    def _next_run(self) -> runs.Run:
        """The last to be watched is ended first, so a signal finds the run still open for the last spans."""
        run = self._start()
        exits.forget(self)
        exits.watch(self)
        return run

    def _send_end(self, outcome: Outcome, error: str | None) -> None:
        """Being stopped is how an endless job ends."""
        with self._sending:
            if not self._stopped.is_set():
                self._stopped.set()
                self._flush_or_warn()
                self._sender.end(*(("failed", error) if outcome == "failed" else ("succeeded", None)))
                if self._closer:
                    self._closer.close()

    def _close(self, since: float) -> bool:
        return True

    def _after_fork_in_child(self) -> None:
        self._lock, self._sending, self._stopped = threading.RLock(), threading.RLock(), threading.Event()
        self._stopped.set()


def stream(
    job: str,
    *,
    reads: str,
    measures: str | Iterable[str] = ("count",),
    key: Keyed = None,
    writes: str | None = None,
    brokers: str | None = None,
    duplicates: Literal["allow", "forbid"] | None = None,
    counts_source: bool = True,
    every: Seconds = 5,
    url: runs.Url = None,
    listeners: Listener | Iterable[Listener] = (),
) -> Stream:
    """Audit one topic from inside its consumer. Use it in a `with` block.

    reads: the topic's name as a dataset, such as "kafka:payments".
    writes: the dataset that the rows go to, which a loss then breaks.
    brokers: HOST:PORT. With it, lanes are named by the topic's id, and offsets that were stepped over are looked up.
    duplicates: "forbid" alerts if a message is stored twice. Default: as the job is declared, else "allow".
    counts_source: False if another sender gives the topic's side, in spans with `appends`.
    every: how often to send. A process that is killed leaves that much unchecked.
    """
    if duplicates not in (None, "allow", "forbid"):
        raise ValueError(f"duplicates must be 'allow' or 'forbid', not {duplicates!r}")
    counter, digest = Counter(measures, key), os.environ.get("TALLYSTICK_CODE") or code.of_caller()
    into = writes and wire.name("writes", writes)

    def topic(name: str) -> Topic | None:
        address = brokers and f"kafka://{brokers.removeprefix('kafka://')}#{quote(name)}"
        return Topic(Url.of(address)) if address else None

    topic("any")  # A mistyped address fails here, and not in the background.
    return Stream(
        lambda: runs.run(job, url=url, code=digest, listeners=listeners),
        lambda start: Sender(start, "stored", reads, into=into, duplicates=duplicates),
        counter,
        lambda name: Closer(counter, name or reads, topic(name), counts_source=counts_source),
        wire.seconds("every", every),
    )
