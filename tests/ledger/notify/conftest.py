import json
import time

import pytest

from tallystick_ledger.ingest.embedded.fold import Embedded
from tallystick_ledger.notify import destinations, service
from tallystick_ledger.notify.notifier import Notifier
from tallystick_ledger.notify.outbox import Dispatcher, Outbox
from tallystick_ledger.notify.settings import Settings
from tallystick_ledger.notify.watermarks import LedgerWatermarks
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.folder import Folder
from tests.support.receivers import SECRET, Listener


class Bench:
    """A real ledger and the notifier's real parts, stepped by hand under a clock that can jump."""

    def __init__(self, path, listener):
        self.folder, self.ahead, self.outbox = Folder(path), 0, None
        self.default = {"receivers": {"hook": {"webhook": listener.url, "secret": SECRET}}}
        path.mkdir()
        self.open()

    def open(self):
        self.store = Store(self.folder.database)
        self._fold = Embedded(self.folder, self.store)

    def close(self):
        self._stop()
        self._fold.close()
        self.store.close()

    def start(self, **settings):
        self._stop()
        settings = Settings.model_validate(self.default | settings)
        self.outbox = Outbox(self.folder.path / service.FILE, lambda: time.time() + self.ahead)
        self.planner = Notifier(self.store, self.outbox, settings, LedgerWatermarks(self.store))
        self.planner.progress.read_marks()
        self.dispatcher = Dispatcher(self.outbox, destinations.senders(settings, self.folder.path))
        return self

    def emit(self, *events):
        (receipt,) = self._fold.submit([([json.dumps(event).encode() for event in events], "direct", None)])
        assert not receipt.rejected
        self._fold.tick()
        return self

    def after(self, seconds):
        """Notice what is new, let the time pass, and send what is then due."""
        self.planner.step()
        self.ahead += seconds
        self.planner.step()
        self.dispatcher.drain()
        self.planner.progress.write_marks()
        return self

    def alert(self, **where):
        (row,) = [row for row in self.store.query("from alerts").records() if where.items() <= row.items()]
        return row

    def _stop(self):
        if self.outbox:
            self.outbox.close()
            self.outbox = None


@pytest.fixture(autouse=True)
def _no_real_receivers(monkeypatch):
    for name in ("WEBHOOK", "WEBHOOK_SECRET", "NOTIFICATIONS", "LINK"):
        monkeypatch.delenv(f"TALLYSTICK_{name}", raising=False)


@pytest.fixture
def listener():
    with Listener() as listener:
        yield listener


@pytest.fixture
def bench(tmp_path, listener):
    bench = Bench(tmp_path / "bench", listener)
    yield bench
    bench.close()
