"""The thread that watches for the server, and the senders that it feeds."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import cast

from prometheus_client import CollectorRegistry

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.notify.outbox import Dispatcher, Outbox, Sender, http
from tallystick_ledger.notify.outbox.metrics import OutboxMetrics
from tallystick_ledger.notify.receivers.webhook import Webhook
from tallystick_ledger.settings.values import suggest
from tallystick_ledger.store.database import Store
from tallystick_ledger.workflows.overrides import Overrides
from tallystick_ledger.workflows.schedule import engines
from tallystick_ledger.workflows.triggers.watching import Followed, Watcher

log = logging.getLogger(__name__)

_IDLE_SECONDS = 30
_SHORTEST_REST_SECONDS = 0.1
_LONGEST_REST_SECONDS = 30
# On a busy ledger, looking takes at most a fifth of the time.
_REST_FOR_EACH_SECOND = 4


def senders(overrides: Overrides) -> dict[str, Sender]:
    used = sorted({job.trigger for job in overrides.settings.jobs.values() if job.trigger})
    if not used:
        raise overrides.error(("jobs",), "no job has a `trigger`, so the server would start nothing")
    return {name: _sender(overrides, name) for name in used}


def _sender(overrides: Overrides, name: str) -> Sender:
    server = overrides.server(name)
    starters = {kind: engines.engine(kind).starter for kind in engines.NAMES}
    try:
        http.checked_url(server.url)
        if server.kind == "webhook":
            return Webhook(server.url, server.secret or "")
        if (starter := starters.get(server.kind or "")) is None:
            known = [kind for kind, starter in starters.items() if starter] + ["webhook"]
            raise ValueError(
                f"{server.kind!r} is not a `kind` that takes triggers. {suggest(server.kind or '', known)}"
            )
        return starter(server, overrides.settings)
    except ValueError as error:
        raise overrides.error(("servers", name), str(error)) from None


@contextmanager
def running(store: Store, folder: Path, path: Path, registry: CollectorRegistry) -> Iterator[None]:
    overrides = Overrides.load(path)
    destinations = senders(overrides)
    woken, stopping = threading.Event(), threading.Event()
    with closing(Outbox(folder / "triggers.sqlite")) as outbox, Dispatcher(outbox, destinations) as dispatcher:
        registry.register(OutboxMetrics(outbox, dispatcher))
        watcher = Watcher(cast(Followed, store), overrides, outbox)
        store.on_append(woken.set)
        thread = threading.Thread(target=_watch, args=(watcher, woken, stopping), name="triggers", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            woken.set()
            thread.join()


def _watch(watcher: Watcher, woken: threading.Event, stopping: threading.Event) -> None:
    trouble = None
    while not stopping.is_set():
        woken.clear()
        began = time.monotonic()
        try:
            watcher.look()
            trouble = None
        except Exception as error:
            if str(error) != trouble:
                log.error(
                    "No job is triggered until this is put right. %s",
                    error,
                    exc_info=not isinstance(error, LedgerError),
                )
            trouble = str(error)
        rest = (time.monotonic() - began) * _REST_FOR_EACH_SECOND
        if not stopping.wait(min(max(rest, _SHORTEST_REST_SECONDS), _LONGEST_REST_SECONDS)):
            woken.wait(_IDLE_SECONDS)
