"""Numbering a run's events, and passing each to the ledger and the listeners. The end is last, and comes once."""

import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import msgspec

from tallystick.delivery import Destination, open_channel
from tallystick.errors import warn
from tallystick.recording import exits
from tallystick.recording.counter import Counter
from tallystick.settings import Target
from tallystick.wire import Event
from tallystick_schemas import limits, times

Listener = Callable[[Event], object]

# With the time that the interpreter needs to stop, this keeps a job's delay under five seconds.
CLOSE_SECONDS = 4.0
_USERS_FIELDS = ("info", "values", "params", "sql")
_encode, _decode = msgspec.json.encode, msgspec.json.decode


def new_id() -> str:
    return os.urandom(8).hex()


class Emitter:
    def __init__(
        self, run: str, job: str | None, target: Target | None, listeners: Iterable[Listener], *, owns_run: bool
    ) -> None:
        self.name = new_id()
        self.counter = Counter()
        with suppress(OSError):
            self.counter.share()
        self.owns_run = owns_run
        self.is_forked = False
        self.lock = threading.RLock()
        self._common = {"run": run} | ({"job": job} if job else {})
        self.target = target
        self._listeners = list(listeners)
        self._unheard: list[bytes] = []
        self._channel: Destination | None = None
        self._delivered = True
        self._stopped = threading.Event()
        self._warned: set[object] = set()

    @property
    def is_over(self) -> bool:
        return self._stopped.is_set() or self.counter.ended

    def adopt(self, job: str, name: str, counter: Counter) -> None:
        """Go on in the sequence of the process that started the run."""
        self.counter.close()
        self._common["job"], self.name, self.counter = job, name, counter

    def emit(self, kind: str, fields: Event) -> None:
        with exits.uninterrupted, self.lock:
            with self.counter.held():
                data = None if self.is_over else self._send(kind, fields)
            if data:
                self._tell_listeners(data)
            elif kind != "end":
                what = f"checkpoint {fields['name']!r}" if kind == "checkpoint" else f"an {kind} event"
                self._warn_once("late", f"run {self._common['run']} has ended, so {what} was not sent.")

    def start_heartbeats(self, interval_seconds: float) -> None:
        def beat() -> None:
            while not self._stopped.wait(interval_seconds):
                with self.lock:
                    if not self.is_over:
                        data = _encode(self._stamped("heartbeat"))
                        if self._channel:
                            self._channel.beat(data)
                        self._tell_listeners(data)

        with suppress(RuntimeError):  # The interpreter is shutting down.
            threading.Thread(target=beat, name="tallystick-heartbeat", daemon=True).start()

    def close(self, deadline: float) -> bool:
        with self.lock:
            self._stopped.set()
            channel, self._channel = self._channel, None
            self.counter.close()
        if channel:
            self._delivered = channel.close(deadline)
        return self._delivered

    def after_fork_in_child(self) -> None:
        """The child may add to the run. Its threads, its files and its end stay the parent's."""
        self.lock, self._stopped = threading.RLock(), threading.Event()
        self.owns_run, self.is_forked, self._channel, self._unheard = False, True, None, []
        if not self.counter.is_shared:
            self.name, self.counter.last = new_id(), 0

    def _stamped(self, kind: str) -> Event:
        now = times.spell(time.time_ns() // 1000)
        return {"type": kind, **self._common, "id": new_id(), "time": now, "emitter": self.name}

    def _send(self, kind: str, fields: Event) -> bytes:
        seq = self.counter.last + 1
        event = self._stamped(kind) | {"seq": seq} | fields
        if kind == "end":
            event["emitters"] = {self.name: seq}
        data = _within_limit(event)
        self.counter.last, self.counter.ended = seq, kind == "end"
        if self.target and not self._channel:
            self._channel = open_channel(self.target, self._common["run"] if self.owns_run else None)
        if self._channel:
            self._channel.send(data, last=kind == "end")
        return data

    def _tell_listeners(self, data: bytes) -> None:
        """An event that a listener itself causes waits its turn, so that all hear the same order."""
        self._unheard.append(data)
        if len(self._unheard) > 1:
            return
        try:
            for waiting in self._unheard:
                for index, listener in enumerate(self._listeners):
                    try:
                        listener(_decode(waiting))
                    except Exception as error:
                        self._warn_once(index, f"the listener {listener!r} raised {error!r}. The job goes on.")
        finally:
            self._unheard.clear()

    def _warn_once(self, subject: object, message: str) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            warn(message)


def _within_limit(event: Event) -> bytes:
    """The ledger would reject the whole event, and its figures matter more than its notes."""
    data = _encode(event)
    if len(data) <= limits.EVENT_BYTES:
        return data
    note = "left out: the event was larger than 1 MiB"
    cut = {field: note if field == "sql" else {"tallystick": note} for field in _USERS_FIELDS if field in event}
    warn(f"a {event['type']} event is larger than the limit of 1 MiB, so it is sent without its {', '.join(cut)}.")
    return _encode(event | cut)
