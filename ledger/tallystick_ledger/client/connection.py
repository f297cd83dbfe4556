"""From the one setting, a URL, to something that takes events and answers queries."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Protocol

from tallystick.settings import Target, resolve_url
from tallystick_ledger.client.progress import Progress
from tallystick_ledger.client.remote import Remote
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.store.folder import Folder
from tallystick_ledger.store.ledger import Ledger
from tallystick_schemas.submission import Receipt

_WAIT_SECONDS = 600
_PATIENCE_SECONDS = 3
_RETRY_SECONDS = 0.03


class Connection(Ledger, Protocol):
    def submit(self, messages: list[bytes]) -> Receipt:
        """Return once the messages are durable."""

    def await_fold(self, seconds: float) -> str | None:
        """Wait until queries see all that follows from the events accepted by now. If they do not in time, say why."""


def target_of(url: str | Path | None) -> Target:
    try:
        return resolve_url(url)
    except ValueError as error:
        raise LedgerError(str(error)) from None


def refuse_if_absent(url: str | None) -> None:
    """A mistyped folder would otherwise be a new, empty ledger, which verifies well and exports nothing."""
    target = target_of(url)
    folder = Folder(Path(target.address))
    if target.kind == "folder" and not folder.database.exists() and not folder.inbox.exists():
        raise LedgerError(f"There is no ledger in {folder.path}. Give --url its folder, or its server's address.")


@contextmanager
def connect(url: str | Path | None, progress: Progress | None = None) -> Iterator[Connection]:
    """A folder is held until the block ends, and others wait for it, so never sleep or read a pipe inside."""
    target = target_of(url)
    if target.kind == "kafka":
        raise LedgerError(
            f"{target} can only be sent to. To read the ledger, give --url the http:// address of `tallystick serve`."
        )
    if target.kind == "http":
        yield Remote(target.address)
        return
    progress = progress or Progress()
    folder = Folder(Path(target.address))
    server = hold(folder, progress.say)
    if server is not None:
        yield server
        return
    with ExitStack() as stack:
        stack.callback(folder.unlock)
        from tallystick_ledger.client.local import Local

        yield stack.enter_context(Local(folder, progress))


def hold(folder: Folder, say: Callable[[str], None]) -> Remote | None:
    """Lock the folder and return None, or return the server that has it."""
    began, has_said = time.monotonic(), False
    while not folder.try_lock():
        if (facts := folder.server()) is not None:
            server = Remote(facts["url"], token=facts.get("token"), door="direct")
            if server.is_listening():
                return server
        waited = time.monotonic() - began
        if waited > _WAIT_SECONDS:
            raise LedgerError(f"Another process has held {folder.path} for {waited:.0f} s. Stop it, or try later.")
        if waited > _PATIENCE_SECONDS and not has_said:
            say(f"Waiting for another command that is using {folder.path}")
            has_said = True
        time.sleep(_RETRY_SECONDS)
    return None
