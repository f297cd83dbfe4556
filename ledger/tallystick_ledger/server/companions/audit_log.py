"""Taking new entries into the audit logs, so that an edit to one shows from then on."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tallystick_ledger.server.services import Services

OPTIONS: list[Any] = []

_SECONDS_BETWEEN_UPDATES = 2
_SECONDS_AFTER_A_FAILURE = 60


@contextmanager
def running(services: "Services", options: dict[str, Any]) -> Iterator[None]:
    from tallystick_ledger.audit import log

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
