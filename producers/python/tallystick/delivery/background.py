"""A thread that carries events to the ledger while the job goes on."""

import threading
import time
from collections import deque
from contextlib import suppress

from tallystick.delivery.outbox import Busy, Outbox, Unreadable, first_request
from tallystick.delivery.spool.writer import Place
from tallystick.delivery.transports import Undelivered, open_transport
from tallystick.errors import warn
from tallystick.settings import Target

_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 5.0
_QUIET_SECONDS = 30.0
_TRIES_AT_CLOSE = 4


class BackgroundSender:
    """Each event is in the outbox before `send` returns, and leaves it only when the ledger has confirmed it."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._outbox = Outbox(target)
        self._transport = open_transport(target)
        self._changed = threading.Condition()
        self._waiting: deque[tuple[bytes, Place | None]] = deque()
        self._files: set[str] = set()
        self._heartbeat: bytes | None = None
        self._backlog_due = True
        self._closing = self._closed = self._warned = False
        self._problem = self._outbox_problem = ""
        self._thread = threading.Thread(target=self._work, name="tallystick-sender", daemon=True)
        with suppress(RuntimeError):  # The interpreter is shutting down, so the events stay in the outbox.
            self._thread.start()

    def send(self, event: bytes, *, last: bool = False) -> None:
        place = None
        try:
            place = self._outbox.keep(event)
            self._files.add(place.file)
        except OSError as error:
            self._outbox_problem = error.strerror or str(error)
        with self._changed:
            self._waiting.append((event, place))
            if last:  # What the run's other processes left behind must not arrive after the seal.
                self._backlog_due, self._heartbeat = True, None
            self._changed.notify()

    def beat(self, heartbeat: bytes) -> None:
        """Only the newest waits, and only in memory."""
        with self._changed:
            self._heartbeat = heartbeat
            self._changed.notify()

    def close(self, deadline: float) -> bool:
        with self._changed:
            self._closing = True
            self._changed.notify()
        if self._thread.is_alive():
            self._thread.join(max(deadline - time.monotonic(), 0))
        with self._changed:
            self._closed = True
            delivered = not self._waiting
            self._outbox.close(delivered=self._files if delivered else ())
        if not delivered:
            self._warn()
        return delivered

    def _work(self) -> None:
        pause, failing_since, tries_left = _FIRST_PAUSE_SECONDS, None, _TRIES_AT_CLOSE
        while tries_left and self._wait_for_work():
            try:
                self._deliver_some()
                pause, failing_since, self._problem = _FIRST_PAUSE_SECONDS, None, ""
            except Exception as error:  # Whatever a client library raises, the job must not see it.
                self._problem = str(error) or type(error).__name__
                failing_since = failing_since or time.monotonic()
                if time.monotonic() - failing_since > _QUIET_SECONDS:
                    self._warn()
                if self._closing:
                    tries_left -= not isinstance(error, Busy)
                    time.sleep(_FIRST_PAUSE_SECONDS * 2)
                else:
                    with self._changed:
                        self._changed.wait_for(lambda: self._closing, pause)
                    pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
        with suppress(Exception):
            self._transport.close()

    def _wait_for_work(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._heartbeat or self._closing)
            return not self._closed and bool(self._waiting or not self._closing)

    def _deliver_some(self) -> None:
        with self._changed:
            backlog_due, self._backlog_due = self._backlog_due, False
            events = first_request(event for event, _ in self._waiting)
        if backlog_due:
            self._deliver_backlog()
        if events and not self._closed:
            self._transport.deliver(events)
            with self._changed:
                places = [self._waiting.popleft()[1] for _ in events]
                self._outbox.confirm(filter(None, places))
        elif not events:
            self._deliver_heartbeat()

    def _deliver_backlog(self) -> None:
        """Older events go first: a read that overtook its write would raise an alert until the write came."""
        try:
            for _ in self._outbox.deliver_backlog(self._transport):
                if self._closed:
                    return
        except Undelivered as error:
            # A backlog that cannot be read must not hold up this run's events for ever.
            self._backlog_due = not isinstance(error, Unreadable)
            if self._backlog_due:
                raise
            warn(str(error))

    def _deliver_heartbeat(self) -> None:
        with self._changed:
            heartbeat, self._heartbeat = self._heartbeat, None
        if heartbeat:
            self._transport.deliver([heartbeat])

    def _warn(self) -> None:
        with self._changed:
            lost = sum(place is None for _, place in self._waiting)
            if self._warned and not (lost and self._closed):
                return
            self._warned, count = True, len(self._waiting)
        trouble = f"the ledger at {self._target} is not taking events ({self._problem or 'no answer in time'})."
        if lost:
            fate = "are lost" if self._closed else "will be lost if the job ends first"
            warn(
                f"{trouble} The outbox cannot be written either ({self._outbox_problem}), so {lost} event(s) {fate}. "
                "The job is not affected. Set TALLYSTICK_OUTBOX to a folder with room."
            )
        else:
            warn(
                f"{trouble} The job is not affected: {count} event(s) wait in the outbox, {self._outbox.directory}. "
                "The next job delivers them, and so does `tallystick flush`."
            )
