"""Where a ledger's entries come from: the embedded host, or one set of Kafka topics."""

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.folder import Folder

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
