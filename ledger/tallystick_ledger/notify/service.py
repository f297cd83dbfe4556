"""Notifications as they run: beside a server for as long as it lives, or once."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from tallystick_ledger.notify import notices
from tallystick_ledger.notify.notifier import Notifier
from tallystick_ledger.notify.outbox import Dispatcher, Outbox, Sender
from tallystick_ledger.notify.outbox.mirror import Mirror
from tallystick_ledger.notify.settings import Settings
from tallystick_ledger.notify.watermarks import LedgerWatermarks, Watermarks
from tallystick_ledger.periodic import repeating
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.lease import Tenure

log = logging.getLogger(__name__)

FILE = "notifications.sqlite"
_REST_SECONDS = 0.1
_LONGEST_WAIT_SECONDS = 0.4
_MARKS_RETRY_SECONDS = 60


@contextmanager
def running(
    store: Store,
    folder: Path,
    settings: Settings,
    senders: Mapping[str, Sender],
    marks: Watermarks,
    tenure: Tenure | None,
) -> Iterator[Dispatcher]:
    with closing(Outbox(folder / FILE)) as outbox:
        mirror = Mirror(outbox, tenure, notices.TABLES)
        watch = _Watch(store, Notifier(store, outbox, settings, marks, is_inherited=mirror.is_inherited), mirror)
        dispatcher = Dispatcher(outbox, senders, may_send=lambda name: watch.has_read_marks and mirror.may_send(name))
        log.info("Notifications go to: %s", ", ".join(senders))
        try:
            with dispatcher, repeating(watch.step, "Notifications are held up, and will be tried again."):
                yield dispatcher
        finally:
            watch.save()


def plan_once(store: Store, outbox: Outbox, settings: Settings) -> None:
    """There is no later moment to wait for, so all news is enqueued."""
    notifier = Notifier(store, outbox, settings, LedgerWatermarks(store))
    notifier.progress.read_marks()
    notifier.progress.write_marks()
    notifier.step(at_once=True)


class _Watch:
    """A step with nothing new asks the ledger nothing, and a busy ledger is asked a few times a second at most."""

    def __init__(self, store: Store, notifier: Notifier, mirror: Mirror) -> None:
        self._store, self._notifier, self._mirror = store, notifier, mirror
        self._seen, self._due, self._marks_due = 0, 0.0, 0.0
        self.has_read_marks = mirror.is_inherited

    def step(self) -> float:
        self.has_read_marks = self.has_read_marks or self._read_marks()
        if not self.has_read_marks:
            return _LONGEST_WAIT_SECONDS
        self._store.await_entry(self._seen, min(self._due - time.time(), _LONGEST_WAIT_SECONDS))
        self._seen = self._store.last_entry
        self._due = self._notifier.step()
        self.save()
        return _REST_SECONDS

    def save(self) -> None:
        try:
            if self.has_read_marks:
                self._mirror.save()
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
