"""Calling an outside address for as long as a lost row would page someone, so that silence does too."""

import logging
import time

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.ingest.host import Host
from tallystick_ledger.notify.outbox import Dispatcher, Gone, Retry, http
from tallystick_ledger.store.lease import Tenure

log = logging.getLogger(__name__)

_EVERY_SECONDS = 30
_LOOK_SECONDS = 1
_STUCK_SECONDS = 900


class Heartbeat:
    def __init__(self, url: str, host: Host, dispatchers: list[Dispatcher], tenure: Tenure | None) -> None:
        self._url, self._host, self._dispatchers, self._tenure = url, host, dispatchers, tenure
        self._is_beating = False

    def step(self) -> float:
        if problem := self._host.problem() or self._stuck():
            if self._is_beating:
                log.warning("The heartbeat has stopped. %s", problem)
            self._is_beating = False
            return _LOOK_SECONDS
        self._is_beating = True
        if self._tenure:
            self._tenure.commit({})
        try:
            http.request(self._url, b'{"status":"ready"}').check()
        except (Retry, Gone) as error:
            raise LedgerError(f"--heartbeat: {error}.") from None
        return _EVERY_SECONDS

    def _stuck(self) -> str | None:
        for dispatcher in self._dispatchers:
            for name, backlog in dispatcher.outbox.backlogs().items():
                if name in dispatcher.sent and backlog.oldest and time.time() - backlog.oldest > _STUCK_SECONDS:
                    return f"A message has waited over {_STUCK_SECONDS // 60} minutes for {name}."
        return None
