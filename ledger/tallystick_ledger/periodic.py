"""Work that a server does again and again, beside its routes."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tallystick_ledger.errors import LedgerError

log = logging.getLogger(__name__)

_REST_AFTER_FAILURE_SECONDS = 5
_STOP_SECONDS = 8


@contextmanager
def repeating(step: Callable[[], float], if_it_fails: str) -> Iterator[None]:
    """Call `step` on a thread for the length of the block. It returns the seconds to rest.

    A step that fails is logged after the sentence `if_it_fails`, and tried again. One that hangs is left behind.
    """
    stopping = threading.Event()

    def attempt() -> float:
        try:
            return step()
        except Exception as error:
            if not stopping.is_set():
                log.error(f"{if_it_fails} {error}", exc_info=not isinstance(error, LedgerError))
            return _REST_AFTER_FAILURE_SECONDS

    def work() -> None:
        while not stopping.wait(attempt()):
            pass

    thread = threading.Thread(target=work, name=step.__qualname__, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(_STOP_SECONDS)
