"""Making a backup: it is copied under another name, opened to prove it whole, and only then given its own."""

import shutil
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from tallystick_ledger.client import connection
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.ingest.embedded.commit import Committer
from tallystick_ledger.store import snapshot
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.folder import Folder, sync
from tallystick_schemas import canonical
from tallystick_stream.sqlite_state import Disk

ROUTE = "/api/v1/backup"
COPY_SECONDS = 3600


def make(folder: Folder, target: Path, say: Callable[[str], None]) -> int:
    """Return how many entries the backup's ledger holds."""
    target = target.resolve()
    _check(folder, target)
    target.parent.mkdir(parents=True, exist_ok=True)
    # Only its owner can enter it, as the folder may hold keys.
    draft = Path(tempfile.mkdtemp(prefix=f"{target.name}.", suffix=".new", dir=target.parent))
    try:
        _fill(folder, draft, say)
        entries = _prove(Folder(draft))
        for path in [*draft.rglob("*"), draft]:
            sync(path)
        draft.rename(target)
        sync(target.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return entries


def _check(folder: Folder, target: Path) -> None:
    if not folder.database.exists() and not folder.inbox.exists():
        raise LedgerError(f"There is no ledger in {folder.path}. Give --url the folder to copy.")
    if target.is_relative_to(folder.path.resolve()):
        raise LedgerError(f"{target} is inside the ledger's folder. Choose a place outside it.")
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise LedgerError(f"{target} is already there, and was left as it is. Name a new folder.")


def _fill(folder: Folder, draft: Path, say: Callable[[str], None]) -> None:
    server = connection.hold(folder, say)
    if server is None:
        try:
            snapshot.copy(folder.path, draft)
        finally:
            folder.unlock()
        return
    status, answer = server.post(ROUTE, canonical.dumps({"into": str(draft)}), COPY_SECONDS)
    if status != 200:
        raise LedgerError(server.explain(status, answer))


def _prove(backup: Folder) -> int:
    with closing(Store(backup.database)) as store:
        if backup.state.exists():
            with closing(Disk(backup.state, durable=True)) as state:
                Committer(state, store)
        return store.last_entry
