"""Notifications as they run: beside a server for as long as it lives, or once."""

import logging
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
from tallystick_ledger.periodic import repeating
from tallystick_ledger.store.database import Store

log = logging.getLogger(__name__)

FILE = "notifications.sqlite"
_SHORTEST_REST_SECONDS = 0.1
_LONGEST_REST_SECONDS = 0.5
_MARKS_RETRY_SECONDS = 60


@contextmanager
def running(
    store: Store, folder: Path, settings: Settings, marks: Watermarks, registry: CollectorRegistry
) -> Iterator[None]:
    senders = destinations.senders(settings, folder)
    with closing(Outbox(folder / FILE)) as outbox, closing(marks):
        watch = _Watch(Notifier(store, outbox, settings, marks))
        dispatcher = Dispatcher(outbox, senders, may_send=lambda _: watch.has_read_marks)
        registry.register(OutboxMetrics(outbox, dispatcher))
        log.info("Notifications go to: %s", ", ".join(senders))
        try:
            with dispatcher, repeating(watch.step, "Notifications are held up, and will be tried again."):
                yield
        finally:
            watch.write_marks()


def plan_once(store: Store, outbox: Outbox, settings: Settings) -> None:
    """There is no later moment to wait for, so all news is enqueued."""
    notifier = Notifier(store, outbox, settings, LedgerWatermarks(store))
    notifier.progress.read_marks()
    notifier.progress.write_marks()
    notifier.step(at_once=True)


class _Watch:
    """A step with nothing new asks the ledger nothing, and a busy ledger is asked a few times a second at most."""

    def __init__(self, notifier: Notifier) -> None:
        self._notifier = notifier
        self._marks_due = 0.0
        self.has_read_marks = False

    def step(self) -> float:
        self.has_read_marks = self.has_read_marks or self._read_marks()
        if not self.has_read_marks:
            return _LONGEST_REST_SECONDS
        due = self._notifier.step()
        self.write_marks()
        return min(max(due - time.time(), _SHORTEST_REST_SECONDS), _LONGEST_REST_SECONDS)

    def write_marks(self) -> None:
        try:
            if self.has_read_marks and time.monotonic() >= self._marks_due:
                self._notifier.progress.write_marks()
        except Exception as error:
            self._marks_due = time.monotonic() + _MARKS_RETRY_SECONDS
            log.warning("What has been sent could not be noted (%r), so a restored backup may repeat it.", error)

    def _read_marks(self) -> bool:
        """With Kafka away there is nothing to tell either. Once there is, a repeat is better than silence."""
        is_last_try = self._notifier.has_work()
        try:
            self._notifier.progress.read_marks()
        except Exception as error:
            if not is_last_try:
                return False
            log.warning("What other servers have sent could not be read (%r), so some may be sent again.", error)
        return True
