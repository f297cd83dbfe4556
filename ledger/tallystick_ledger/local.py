"""A ledger folder that this process holds, for the length of one command."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from tallystick_ledger.audit import log
from tallystick_ledger.embedded.ledger import Embedded
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.folder import Folder
from tallystick_ledger.results import Limits, Result
from tallystick_ledger.store import Store
from tallystick_stream.fold.route import Receipt

if TYPE_CHECKING:
    from tallystick_ledger.connection import Watcher

FED_BY = "fed by"
EMBEDDED = "the embedded host"


def topics_of(prefix: str) -> str:
    return f"the Kafka topics {prefix}.*"


def feed(store: Store, folder: Folder, source: str) -> None:
    """Claim the ledger for one source of entries. Two folds would each seal the same runs."""
    found = store.fact(FED_BY)
    if found not in (None, source) and store.last_entry:
        raise LedgerError(
            f"{folder.path} is fed by {found}, so it cannot be fed by {source}. Nothing was changed. "
            "Start `tallystick serve` as it was before, or give --url a new folder."
            + (" `tallystick move` takes an embedded ledger to Kafka." if found == EMBEDDED else "")
        )
    if found != source:
        store.set_fact(FED_BY, source)


class Local:
    def __init__(self, folder: Folder, watcher: "Watcher") -> None:
        self.folder, self._watcher = folder, watcher
        self._is_new = not folder.database.exists() and not folder.inbox.exists()
        self.store = Store(folder.database)
        self._fold = Embedded(folder, self.store)
        self._is_current = False
        self._has_submitted = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if self._has_submitted and failure is None:
                self.catch_up()
            if failure is None:
                log.keep_up(self.folder.path, self.store, self._watcher.say)
        finally:
            self._fold.close()
            self.store.close()

    def query(self, sql: str, params: Sequence[Any] = (), limits: Limits | None = None) -> Result:
        if self._is_new:
            self._watcher.say(f"There was no ledger in {self.folder.path}, so this one is new and empty.")
            self._is_new = False
        self.catch_up()
        return self.store.query(sql, params, limits)

    def submit(self, messages: list[bytes]) -> Receipt:
        if not self._has_submitted:
            feed(self.store, self.folder, EMBEDDED)
            self.catch_up()
        self._has_submitted, self._is_current, self._is_new = True, False, False
        return self._fold.submit([(messages, "direct", None)])[0]

    def catch_up(self) -> None:
        if self._is_current:
            return
        fed_by = self.store.fact(FED_BY)
        if fed_by is None:
            feed(self.store, self.folder, EMBEDDED)
        if fed_by in (None, EMBEDDED):
            self._fold.look(progress=self._watcher.folded)
        else:
            self._watcher.say(f"This ledger is fed by {fed_by} and its server is not running, so it may be behind.")
        self._is_current = True
