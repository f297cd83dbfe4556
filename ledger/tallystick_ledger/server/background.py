"""Work that goes on beside the routes for as long as the server runs."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tallystick_ledger.audit import log
from tallystick_ledger.notify import destinations, service
from tallystick_ledger.notify.watermarks import LedgerWatermarks, Watermarks
from tallystick_ledger.periodic import repeating
from tallystick_ledger.server.services import Services

_SECONDS_BETWEEN_UPDATES = 2


@dataclass(frozen=True)
class Tasks:
    """What the operator asked for, beyond the audit logs."""

    webhook: str | None = None
    notifications: Path | None = None
    link: str | None = None
    triggers: Path | None = None


@contextmanager
def running(services: Services, tasks: Tasks, kafka: str | None, prefix: str) -> Iterator[None]:
    store, folder, registry = services.store, services.folder.path, services.metrics.registry
    with ExitStack() as stack:
        stack.enter_context(_audit_logs(services))
        if tasks.webhook is not None or tasks.notifications is not None:
            settings = destinations.configure(tasks.notifications, tasks.webhook, tasks.link)
            settings = settings.model_copy(update={"link": settings.link or services.url})
            stack.enter_context(
                service.running(store, folder, settings, _watermarks(services, kafka, prefix), registry)
            )
        if tasks.triggers is not None:
            from tallystick_ledger.workflows.triggers import service as triggers

            stack.enter_context(triggers.running(store, folder, tasks.triggers, registry))
        yield


def _watermarks(services: Services, kafka: str | None, prefix: str) -> Watermarks:
    if kafka is None:
        return LedgerWatermarks(services.store)
    from tallystick_ledger.notify.kafka_watermarks import KafkaWatermarks

    return KafkaWatermarks(kafka, prefix)


@contextmanager
def _audit_logs(services: Services) -> Iterator[None]:
    """Takes new entries into the audit logs, so that an edit to one shows from then on."""
    folder, store = services.folder.path, services.store

    def update() -> float:
        if store.last_entry:
            with log.opened(folder, store):
                pass
        return _SECONDS_BETWEEN_UPDATES

    try:
        with repeating(update, "The newest entries are not in the audit log yet."):
            yield
    finally:
        log.keep_up(folder, store, logging.getLogger(__name__).warning)
