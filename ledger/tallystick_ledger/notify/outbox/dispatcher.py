"""Sending an outbox's messages, with a thread for each destination so that a dead one delays no other."""

import logging
import random
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from tallystick_ledger.notify.outbox.storage import Message, Outbox

log = logging.getLogger(__name__)

GIVE_UP_SECONDS = 3 * 86_400
_LONGEST_WAIT_SECONDS = 300
_LONGEST_PAUSE_SECONDS = 30
_LONGEST_ASKED_SECONDS = 3600
_HELD_BACK_SECONDS = 0.25
_STOP_SECONDS = 3

Sender = Callable[[Message], None]
"""Returns once the destination has taken the message. Any exception but Refused and Gone means another attempt."""


class Retry(Exception):
    def __init__(self, reason: str, after: float = 0) -> None:
        super().__init__(reason)
        self.after = after
        """The seconds that the destination asked for."""


class Refused(Exception):
    """No attempt at this message can succeed, so it is dropped."""


class Gone(Exception):
    """The destination wants nothing more. Its messages wait for the next start, and perhaps a new address."""


def back_off(failures: int, longest: float) -> float:
    """1, 2, 4… seconds, less up to a fifth, so that those who failed together do not come back together."""
    return min(2.0 ** min(failures - 1, 30), longest) * random.uniform(0.8, 1)


class Dispatcher:
    """Sends in the background for the length of a `with` block, or else once, by `drain`."""

    def __init__(
        self, outbox: Outbox, senders: Mapping[str, Sender], may_send: Callable[[str], bool] = lambda _: True
    ) -> None:
        self.outbox, self._senders, self._may_send = outbox, senders, may_send
        self._wakers = {name: threading.Event() for name in senders}
        self._threads: list[threading.Thread] = []
        self._is_stopping = False
        self.sent = dict.fromkeys(senders, 0)
        self.failed = dict.fromkeys(senders, 0)

    def __enter__(self) -> Self:
        self.outbox.on_enqueue(self._wake)
        for name in self.outbox.backlogs().keys() - self._senders.keys():
            log.warning("%s holds messages for %s, which the settings no longer name.", self.outbox.path, name)
        self._threads = [threading.Thread(target=self._work, args=[name], daemon=True) for name in self._senders]
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """An attempt that hangs is abandoned. Its message goes again after the next start, under the same id."""
        self._is_stopping = True
        for name in self._senders:
            self._wake(name)
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def drain(self) -> None:
        """Send all that is due, and return."""
        with ThreadPoolExecutor(max(1, len(self._senders))) as pool:
            list(pool.map(self._send_due, self._senders))

    def _wake(self, name: str) -> None:
        if name in self._wakers:
            self._wakers[name].set()

    def _work(self, name: str) -> None:
        while not self._is_stopping:
            try:
                wait = self._send_due(name)
            except Exception:
                if self._is_stopping:
                    return
                log.exception("Sending to %s has stopped for a while.", name)
                wait = _LONGEST_PAUSE_SECONDS
            if wait is None:
                return
            self._wakers[name].wait(wait)
            self._wakers[name].clear()

    def _send_due(self, name: str) -> float | None:
        """Return the seconds until there may be more to do, or None if the destination is gone."""
        while not self._is_stopping and (message := self.outbox.next(name)) is not None:
            if (wait := message.due - self.outbox.clock()) > 0:
                return min(wait, _LONGEST_WAIT_SECONDS)
            if not self._may_send(name):
                return _HELD_BACK_SECONDS
            try:
                self._senders[name](message)
            except Exception as error:
                self.failed[name] += 1
                if isinstance(error, Gone):
                    log.error("%s: %s. Its messages are kept. Correct its address, and start again.", name, error)
                    return None
                self._fail(message, error)
            else:
                self.outbox.finish(message)
                self.sent[name] += 1
        return _LONGEST_WAIT_SECONDS

    def _fail(self, message: Message, error: Exception) -> None:
        reason = str(error) if isinstance(error, Retry | Refused) else repr(error)
        # A message that only sat out a long stop of ours has not had its chances yet.
        is_hopeless = self.outbox.clock() - message.created > GIVE_UP_SECONDS and message.attempts >= 10
        if isinstance(error, Refused) or is_hopeless:
            log.error("%s: %s. The message %s is given up.", message.destination, reason, message.id)
            self.outbox.finish(message, reason)
            return
        asked = min(error.after, _LONGEST_ASKED_SECONDS) if isinstance(error, Retry) else 0
        seconds = max(asked, back_off(message.attempts + 1, _LONGEST_WAIT_SECONDS))
        log.warning("%s: %s. The message is kept, and is due again in %.0f s.", message.destination, reason, seconds)
        self.outbox.postpone(message, reason, seconds, lambda n: max(asked, back_off(n, _LONGEST_PAUSE_SECONDS)))
