"""Alerts and seals, sent to the receivers that the operator names."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from tallystick_ledger.cli import options as shared

if TYPE_CHECKING:
    from tallystick_ledger.notify.watermarks import Marks
    from tallystick_ledger.server.services import Services

OPTIONS = [shared.webhook, shared.notifications, shared.link]


@contextmanager
def running(services: "Services", options: dict[str, Any]) -> Iterator[None]:
    if options.get("webhook") is None and options.get("notifications") is None:
        yield
        return
    from tallystick_ledger.notify import destinations
    from tallystick_ledger.notify import service

    settings = destinations.configure(options.get("notifications"), options.get("webhook"), options.get("link"))
    settings = settings.model_copy(update={"link": settings.link or services.url})
    with service.running(services.store, services.folder.path, settings, _marks(services), services.metrics.registry):
        yield


def _marks(services: "Services") -> "Marks":
    context = click.get_current_context(silent=True)
    if context is not None and context.params.get("kafka"):
        from tallystick_ledger.notify.kafka_watermarks import KafkaMarks

        return KafkaMarks(context.params["kafka"], context.params["prefix"])
    from tallystick_ledger.notify.watermarks import LedgerMarks

    return LedgerMarks(services.store)
