"""A ledger folder that this process holds, for the length of one command."""

from collections.abc import Sequence
from typing import Any, Self

from tallystick_ledger.audit import log
from tallystick_ledger.client.progress import Progress
from tallystick_ledger.errors import StateLost
from tallystick_ledger.ingest.embedded.fold import Embedded
from tallystick_ledger.ingest.embedded.restore import restore
from tallystick_ledger.ingest.source import EMBEDDED, FED_BY, feed
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.folder import Folder
from tallystick_ledger.store.ledger import Ledger, Limits, Result
from tallystick_schemas.submission import Receipt
from tallystick_stream.fold.messages.orders import Order


class Local(Ledger):
    def __init__(self, folder: Folder, progress: Progress) -> None:
        self.folder, self._progress = folder, progress
        self._is_new = not folder.database.exists() and not folder.inbox.exists()
        self.store = Store(folder.database)
        self._fold = Embedded(folder, self.store)
        self._is_current = False
        self._has_submitted = False
        self._state_lost: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if self._has_submitted and failure is None:
                self.catch_up()
            if failure is None:
                log.keep_up(self.folder.path, self.store, self._progress.say)
        finally:
            self._fold.close()
            self.store.close()

    def query(self, sql: str, params: Sequence[Any] = (), limits: Limits | None = None) -> Result:
        if self._is_new:
            self._progress.say(f"There was no ledger in {self.folder.path}, so this one is new and empty.")
            self._is_new = False
        self.catch_up()
        return self.store.query(sql, params, limits)

    def submit(self, messages: list[bytes]) -> Receipt:
        if not self._has_submitted:
            feed(self.store, self.folder, EMBEDDED)
            self.catch_up()
        self._has_submitted, self._is_current, self._is_new = True, False, False
        receipt = self._fold.submit([(messages, "direct", None)])[0]
        if self.store.fresh_leaves.is_half_full():
            log.keep_up(self.folder.path, self.store, self._progress.say)
        return receipt

    def order(self, orders: Sequence[Order]) -> None:
        self._fold.order(orders)

    def await_fold(self, seconds: float) -> str | None:
        """This process does the folding, and finishes it however long that takes."""
        if (fed_by := self.store.fact(FED_BY)) not in (None, EMBEDDED):
            return f"This ledger is fed by {fed_by} and its server is not running. Start `tallystick serve --kafka`."
        self._is_current = False
        self.catch_up()
        return self._state_lost

    def restore_state(self) -> bool:
        """Return whether it had been lost."""
        if self.store.fact(FED_BY) not in (None, EMBEDDED):
            return False
        try:
            self._fold.check_state()
        except StateLost:
            restore(self.folder, self.store)
            self._state_lost, self._is_current = None, False
            return True
        return False

    def catch_up(self) -> None:
        if self._is_current:
            return
        fed_by = self.store.fact(FED_BY)
        if fed_by is None:
            feed(self.store, self.folder, EMBEDDED)
        if fed_by in (None, EMBEDDED):
            try:
                self._fold.tick(progress=self._progress.folded)
            except StateLost as error:
                if self._state_lost is None:
                    self._progress.say(f"Warning: {error}")
                self._state_lost = str(error)
        else:
            self._progress.say(f"This ledger is fed by {fed_by} and its server is not running, so it may be behind.")
        self._is_current = True
