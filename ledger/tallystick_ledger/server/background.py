"""Work that goes on beside the routes for as long as the server runs."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tallystick_ledger.audit import log
from tallystick_ledger.notify import destinations, service
from tallystick_ledger.notify.watermarks import LedgerWatermarks, Watermarks
from tallystick_ledger.server.services import Services

_SECONDS_BETWEEN_UPDATES = 2
_SECONDS_AFTER_A_FAILURE = 60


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
    stopping = threading.Event()

    def warn(text: str) -> None:
        logging.getLogger(__name__).warning(text)
        stopping.wait(_SECONDS_AFTER_A_FAILURE)

    def work() -> None:
        while not stopping.wait(_SECONDS_BETWEEN_UPDATES):
            log.keep_up(services.folder.path, services.store, warn)

    thread = threading.Thread(target=work, name="audit log", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
        log.keep_up(services.folder.path, services.store, warn)
