"""Notifications as they run: beside a server for as long as it lives, or once."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from prometheus_client import CollectorRegistry

from tallystick_ledger.notify import destinations
from tallystick_ledger.notify.notifier import Notifier
from tallystick_ledger.notify.outbox import Dispatcher, Outbox
from tallystick_ledger.notify.outbox.metrics import OutboxMetrics
from tallystick_ledger.notify.settings import Settings
from tallystick_ledger.notify.watermarks import LedgerWatermarks, Watermarks
from tallystick_ledger.store.database import Store

log = logging.getLogger(__name__)

FILE = "notifications.sqlite"
_SHORTEST_REST_SECONDS = 0.1
_LONGEST_REST_SECONDS = 0.5
_REST_AFTER_FAILURE_SECONDS = 5
_MARKS_RETRY_SECONDS = 60
_STOP_SECONDS = 8


@contextmanager
def running(
    store: Store, folder: Path, settings: Settings, marks: Watermarks, registry: CollectorRegistry
) -> Iterator[None]:
    senders = destinations.senders(settings, folder)
    with closing(Outbox(folder / FILE)) as outbox:
        dispatcher = Dispatcher(outbox, senders)
        registry.register(OutboxMetrics(outbox, dispatcher))
        watch = _Watch(Notifier(store, outbox, settings, marks), dispatcher, marks)
        log.info("Notifications go to: %s", ", ".join(senders))
        watch.start()
        try:
            yield
        finally:
            watch.stopping.set()
            watch.join(_STOP_SECONDS)


def plan_once(store: Store, outbox: Outbox, settings: Settings) -> None:
    """There is no later moment to wait for, so all news is enqueued."""
    planner = Notifier(store, outbox, settings, LedgerWatermarks(store))
    planner.progress.read_marks()
    planner.progress.write_marks()
    planner.step(at_once=True)


class _Watch(threading.Thread):
    """A step with nothing new asks the ledger nothing, and a busy ledger is asked a few times a second at most."""

    def __init__(self, planner: Notifier, dispatcher: Dispatcher, marks: Watermarks) -> None:
        super().__init__(name="notifications", daemon=True)
        self._planner, self._courier, self._marks = planner, dispatcher, marks
        self._marks_due = 0.0
        self.stopping = threading.Event()

    def run(self) -> None:
        with closing(self._marks):
            if not self._read_marks():
                return
            with self._courier:
                while not self.stopping.wait(self._step()):
                    self._write_marks()
            self._write_marks()

    def _read_marks(self) -> bool:
        """With Kafka away there is nothing to tell either. Once there is, a repeat is better than silence."""
        while not self.stopping.is_set():
            is_last_try = True
            try:
                is_last_try = self._planner.has_work()
                self._planner.progress.read_marks()
            except Exception as error:
                if not is_last_try:
                    self.stopping.wait(_LONGEST_REST_SECONDS)
                    continue
                log.warning("What other servers have sent could not be read (%r), so some may be sent again.", error)
            return True
        return False

    def _step(self) -> float:
        try:
            due = self._planner.step()
        except Exception:
            if not self.stopping.is_set():
                log.exception("Notifications are held up. Nothing is lost, and they will be tried again.")
            return _REST_AFTER_FAILURE_SECONDS
        return min(max(due - time.time(), _SHORTEST_REST_SECONDS), _LONGEST_REST_SECONDS)

    def _write_marks(self) -> None:
        try:
            if time.monotonic() >= self._marks_due:
                self._planner.progress.write_marks()
        except Exception as error:
            self._marks_due = time.monotonic() + _MARKS_RETRY_SECONDS
            log.warning("What has been sent could not be noted (%r), so a restored backup may repeat it.", error)
