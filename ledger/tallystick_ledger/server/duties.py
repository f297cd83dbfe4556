"""What only one server of a ledger does at a time: notify, trigger, and show that it can."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tallystick_ledger.notify import destinations, service
from tallystick_ledger.notify.outbox import Dispatcher
from tallystick_ledger.notify.outbox.metrics import OutboxMetrics
from tallystick_ledger.notify.watermarks import LedgerWatermarks, Watermarks
from tallystick_ledger.periodic import repeating
from tallystick_ledger.server.heartbeat import Heartbeat
from tallystick_ledger.server.services import Services
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.lease import Tenure

_Sending = Callable[[Store, Tenure | None], AbstractContextManager[Dispatcher]]


@dataclass(frozen=True)
class Tasks:
    """What the operator asked for."""

    webhook: str | None = None
    notifications: Path | None = None
    link: str | None = None
    triggers: Path | None = None
    heartbeat: str | None = None
    keep: int | None = None
    """In microseconds."""
    archive: Path | None = None


class Duties:
    """Their settings are read at the start, so that a mistake does not wait for a failover to show."""

    def __init__(self, tasks: Tasks, folder: Path, url: str, kafka: str | None, prefix: str) -> None:
        self._tasks, self._folder, self._kafka, self._prefix = tasks, folder, kafka, prefix
        self._started = time.time()
        self.destinations: dict[str, str] = {}
        """By name, a digest of each place that this server would send to."""
        self._sendings: list[_Sending] = []
        if tasks.webhook is not None or tasks.notifications is not None:
            self._sendings.append(self._notifying(url))
        if tasks.triggers is not None:
            self._sendings.append(self._triggering(tasks.triggers))
        if tasks.heartbeat is not None:
            self.destinations["the heartbeat"] = destinations.digest(tasks.heartbeat)

    @contextmanager
    def running(self, services: Services, tenure: Tenure | None) -> Iterator[None]:
        registry = services.metrics.registry
        with ExitStack() as stack:
            dispatchers = [stack.enter_context(sending(services.store, tenure)) for sending in self._sendings]
            for metrics in map(OutboxMetrics, dispatchers):
                registry.register(metrics)
                stack.callback(registry.unregister, metrics)
            if url := self._tasks.heartbeat:
                heartbeat = Heartbeat(url, services.host, dispatchers, tenure)
                stack.enter_context(repeating(heartbeat.step, "The heartbeat was not sent."))
            yield

    def _notifying(self, url: str) -> _Sending:
        settings = destinations.configure(self._tasks.notifications, self._tasks.webhook, self._tasks.link)
        settings = settings.model_copy(update={"link": settings.link or url})
        senders = destinations.senders(settings, self._folder)
        digests = destinations.digests(settings, self._folder)
        self.destinations |= {f"receiver {name}": digest for name, digest in digests.items()}
        return lambda store, tenure: service.running(store, self._folder, settings, senders, self._marks(store), tenure)

    def _triggering(self, file: Path) -> _Sending:
        from tallystick_ledger.workflows.overrides import Overrides
        from tallystick_ledger.workflows.triggers import service as triggers

        overrides = Overrides.load(file)
        for name in triggers.senders(overrides):
            self.destinations[f"trigger {name}"] = destinations.digest(overrides.server(name).url)
        return partial(triggers.running, self._folder, overrides, self._started)

    def _marks(self, store: Store) -> Watermarks:
        if self._kafka is None:
            return LedgerWatermarks(store)
        from tallystick_ledger.notify.kafka_watermarks import KafkaWatermarks

        return KafkaWatermarks(self._kafka, self._prefix, self._started)
