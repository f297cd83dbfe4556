"""The thread that watches for the server, and the senders that it feeds."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tallystick_ledger.notify.outbox import Dispatcher, Outbox, Sender, http
from tallystick_ledger.notify.outbox.mirror import Mirror
from tallystick_ledger.notify.receivers.webhook import Webhook
from tallystick_ledger.periodic import repeating
from tallystick_ledger.settings.values import suggest
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.lease import Tenure
from tallystick_ledger.workflows.overrides import Overrides
from tallystick_ledger.workflows.schedule import engines
from tallystick_ledger.workflows.triggers.watching import TABLES, Watcher

_IDLE_SECONDS = 30
_SHORTEST_REST_SECONDS = 0.1
_LONGEST_REST_SECONDS = 30
# On a busy ledger, watching takes at most a fifth of the time.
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
def running(
    folder: Path, overrides: Overrides, since: float, store: Store, tenure: Tenure | None
) -> Iterator[Dispatcher]:
    """`since` is when the server started."""
    with closing(Outbox(folder / "triggers.sqlite")) as outbox:
        mirror = Mirror(outbox, tenure, TABLES)
        watcher = Watcher(store, overrides, outbox)
        if tenure:
            watcher.take_over(since, is_inherited=mirror.is_inherited)
        try:
            with (
                Dispatcher(outbox, senders(overrides), mirror.may_send) as dispatcher,
                repeating(_Pacing(store, watcher, mirror).step, "No job is triggered until this is put right."),
            ):
                yield dispatcher
        finally:
            mirror.save()


class _Pacing:
    def __init__(self, store: Store, watcher: Watcher, mirror: Mirror) -> None:
        self._store, self._watcher, self._mirror = store, watcher, mirror
        self._seen, self._idle_until = -1, 0.0

    def step(self) -> float:
        last, began = self._store.last_entry, time.monotonic()
        if last != self._seen or began > self._idle_until:
            self._watcher.step()
            self._seen, self._idle_until = last, began + _IDLE_SECONDS
        rest = (time.monotonic() - began) * _REST_FOR_EACH_SECOND
        self._mirror.save()
        return min(max(rest, _SHORTEST_REST_SECONDS), _LONGEST_REST_SECONDS)
