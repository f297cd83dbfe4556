"""Work that goes on beside the routes for as long as the server runs."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager

from tallystick_ledger.audit import log
from tallystick_ledger.periodic import repeating
from tallystick_ledger.server.access.sessions import SignOuts
from tallystick_ledger.server.duties import Duties
from tallystick_ledger.server.services import Services
from tallystick_ledger.store.lease import Lease, Tenure

_SECONDS_BETWEEN_UPDATES = 2
_LOOK_SECONDS = 0.1
_SIGN_OUT = "sign-out/"


@contextmanager
def running(services: Services, duties: Duties, lease: Lease | None) -> Iterator[None]:
    """With no lease, this is the ledger's only server."""
    with ExitStack() as stack:
        stack.enter_context(_audit_logs(services))
        if lease is None:
            stack.enter_context(duties.running(services, None))
        else:
            holder = stack.enter_context(closing(_Holder(lease, lambda tenure: duties.running(services, tenure))))
            stack.enter_context(repeating(holder.step, "This server could not take up its duties, and stands back."))
        yield


def share_sign_outs(sign_outs: SignOuts, lease: Lease) -> None:
    def hear(session: str, until: bytes) -> None:
        if int(until) > time.time():
            sign_outs.note(session, int(until))
        else:
            lease.tell(_SIGN_OUT + session, None)

    lease.listen(_SIGN_OUT, hear)
    sign_outs.tell_others = lambda session, until: lease.tell(_SIGN_OUT + session, b"%d" % until)


class _Holder:
    """Keeps the duties running for as long as this server holds the lease."""

    def __init__(self, lease: Lease, duties: Callable[[Tenure], AbstractContextManager[None]]) -> None:
        self._lease, self._duties = lease, duties
        self._tenure: Tenure | None = None
        self._running = ExitStack()

    def step(self) -> float:
        if (tenure := self._lease.tenure) is not self._tenure:
            self.close()
            self._tenure = tenure
            if tenure is not None:
                try:
                    self._running.enter_context(self._duties(tenure))
                except Exception:
                    tenure.resign()
                    raise
        return _LOOK_SECONDS

    def close(self) -> None:
        self._running.close()


@contextmanager
def _audit_logs(services: Services) -> Iterator[None]:
    """Takes new entries into the audit logs, so that an edit to one shows from then on."""
    folder, store = services.folder.path, services.store

    def update() -> float:
        if services.sharing:
            services.sharing.update()
        elif store.last_entry:
            with log.opened(folder, store):
                pass
        return _SECONDS_BETWEEN_UPDATES

    try:
        with repeating(update, "The newest entries are not in the audit log yet."):
            yield
    finally:
        log.keep_up(folder, store, logging.getLogger(__name__).warning)
