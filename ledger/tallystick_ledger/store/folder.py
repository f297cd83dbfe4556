"""A ledger's folder, and the lock that gives it to one process at a time."""

import fcntl
import json
import os
from pathlib import Path
from typing import Any

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.store.files import write_atomically


def sync(path: Path) -> None:
    """Wait until a file, or the names in a folder, are on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.inbox = path / "inbox"
        self.database = path / "ledger.duckdb"
        self.state = path / "state.sqlite"
        # DuckDB's own lock vanishes if its process opens the file a second time, so this one is the gate.
        self._lock = path / "ledger.lock"
        self._address = path / "server.json"
        self._held: int | None = None

    def try_lock(self) -> bool:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(self._lock, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            raise LedgerError(
                f"{self.path} cannot be used as a ledger folder: {error.strerror}. Give --url a writable folder."
            ) from None
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return False
        self._held = descriptor
        self._address.unlink(missing_ok=True)  # Left by a server that was killed.
        return True

    def unlock(self) -> None:
        if self._held is not None:
            self._address.unlink(missing_ok=True)
            os.close(self._held)
            self._held = None

    def write_server_address(self, **facts: Any) -> None:
        """Tell the commands that find the folder locked where its server is."""
        write_atomically(self._address, json.dumps({"format": 1, **facts}).encode(), 0o600)

    def server(self) -> dict[str, Any] | None:
        try:
            facts: dict[str, Any] = json.loads(self._address.read_bytes())
        except FileNotFoundError:
            return None
        except PermissionError:
            raise LedgerError(f"Another user's server holds {self.path}. Give --url its http:// address.") from None
        return facts
