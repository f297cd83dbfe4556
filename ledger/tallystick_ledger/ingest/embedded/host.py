"""The embedded host behind a server: one thread folds the waiting requests, and between them the inbox."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import NamedTuple

from tallystick_ledger.ingest.embedded.fold import Embedded
from tallystick_ledger.ingest.host import Freshness, Unavailable, lag_problem
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.folder import Folder
from tallystick_schemas.limits import REQUEST_BYTES
from tallystick_schemas.submission import Channel, Receipt
from tallystick_schemas.times import SECOND
from tallystick_stream.fold.messages.orders import Order

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5
_POLL_SECONDS = 0.1
_WAIT_SECONDS = 120
_MESSAGES_IN_A_COMMIT = 10_000
_MESSAGES_WAITING = 100_000
# A server that was frozen this long, as on a sleeping laptop, cannot tell whether the jobs were too.
_LONGEST_GAP = 10 * SECOND


class _Request(NamedTuple):
    messages: list[bytes]
    door: Channel
    sender: str | None
    size: int
    answer: Future[Receipt]


class EmbeddedHost:
    def __init__(self, store: Store, folder: Folder) -> None:
        self._ledger = Embedded(folder, store)
        self._folding = threading.Lock()
        self._changed = threading.Condition()
        self._waiting: list[_Request] = []
        self._part_way = 0
        self._stopping = False
        self._has_refused = False
        self._problem: str | None = None
        self._looked: float | None = None
        self._asked = self._folded_to = _now()
        self._thread = threading.Thread(target=self._work, name="fold", daemon=True)

    def start(self) -> None:
        self._look()
        self._thread.start()

    def submit(self, messages: list[bytes], door: Channel, sender: str | None = None) -> Receipt:
        total, is_long = Receipt(), len(messages) > _MESSAGES_IN_A_COMMIT
        with self._changed:
            self._part_way += is_long
        try:
            for start in range(0, len(messages), _MESSAGES_IN_A_COMMIT):
                total.extend(self._submit(messages[start : start + _MESSAGES_IN_A_COMMIT], door, sender), start)
        finally:
            with self._changed:
                self._part_way -= is_long
        return total

    def reject(self, refused: list[tuple[bytes, str]], sender: str | None) -> None:
        with self._alone():
            self._ledger.reject(refused, sender)

    def order(self, orders: Sequence[Order]) -> None:
        with self._alone():
            self._ledger.order(orders)

    def catch_up(self) -> None:
        with self._alone():
            self._look()

    def await_fold(self, seconds: float, moment: int | None = None) -> Freshness:
        until = _now() if moment is None else min(moment, _now())
        with self._changed:
            self._asked = max(self._asked, until)
            self._changed.notify_all()
            if self._changed.wait_for(lambda: self._folded_to >= until, seconds):
                return Freshness(until, None)
        return Freshness(until, self.problem() or "The server is working through a backlog.")

    def problem(self) -> str | None:
        return self._problem or lag_problem(self._lag())

    def gauges(self) -> dict[str, float]:
        with self._changed:
            waiting = sum(len(request.messages) for request in self._waiting)
        return {"intake_waiting_messages": waiting, "fold_behind_seconds": self._lag()}

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        if self._thread.is_alive():
            self._thread.join(_WAIT_SECONDS)
        self._ledger.close()

    @contextmanager
    def _alone(self) -> Iterator[None]:
        if not self._folding.acquire(timeout=_WAIT_SECONDS):
            raise Unavailable("The ledger is still folding a backlog. Try again shortly.")
        try:
            yield
        finally:
            self._folding.release()

    def _lag(self) -> float:
        return (_now() - self._folded_to) / SECOND

    def _submit(self, messages: list[bytes], door: Channel, sender: str | None) -> Receipt:
        request = _Request(messages, door, sender, sum(map(len, messages)), Future())
        with self._changed:
            count = sum(len(other.messages) for other in self._waiting)
            if self._stopping or count > _MESSAGES_WAITING or sum(r.size for r in self._waiting) > REQUEST_BYTES:
                self._has_refused = True
                raise Unavailable("The server has more events waiting than it can take. Send these again shortly.")
            self._waiting.append(request)
            self._changed.notify_all()
        try:
            return request.answer.result(_WAIT_SECONDS)
        except TimeoutError:
            raise Unavailable("The events were not stored in time. Sending them again is safe.") from None

    def _work(self) -> None:
        while self._has_more_to_do():
            try:
                with self._folding:
                    self._fold_waiting()
                    is_due = self._looked is None or time.monotonic() - self._looked >= _LOOK_SECONDS
                    if is_due or self._is_asked() or self._ledger.read_inbox():
                        self._look()
            except Exception as error:
                if self._problem != str(error):
                    log.exception("The fold failed, and will be tried again")
                self._problem = str(error)
            else:
                self._problem = None

    def _is_asked(self) -> bool:
        """Whether someone waits for a look that can be made now."""
        return self._asked > self._folded_to and not self._part_way and self._problem is None

    def _has_more_to_do(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._stopping or self._is_asked(), _POLL_SECONDS)
            return bool(self._waiting) or not self._stopping

    def _fold_waiting(self) -> None:
        with self._changed:
            requests, self._waiting = self._waiting, []
        if not requests:
            return
        try:
            receipts = self._ledger.submit([(request.messages, request.door, request.sender) for request in requests])
        except Exception as error:
            for request in requests:
                request.answer.set_exception(Unavailable(str(error)))
            raise
        for request, receipt in zip(requests, receipts, strict=True):
            request.answer.set_result(receipt)

    def _look(self) -> None:
        """Time stands still while a request is part way in: the rest of it had arrived too."""
        began = _now()
        self._fold_waiting()
        if not self._part_way:
            # A server that turns jobs away is down as far as they can tell, so it must not count their silence.
            is_serving, self._has_refused = not self._has_refused, False
            self._ledger.tick(serving=is_serving, longest_gap=None if self._looked is None else _LONGEST_GAP)
            with self._changed:
                self._folded_to = began
                self._changed.notify_all()
        else:
            self._ledger.read_inbox()
        self._looked = time.monotonic()


def _now() -> int:
    return time.monotonic_ns() // 1000
