"""Copying a ledger's folder. The caller sees to it that no entry is stored meanwhile; all else may go on.

The order makes the files agree:

1. SQLite files, each as one snapshot. The fold's state is then at the ledger's batch, or one ahead with that batch's
   entries in it, as after a crash.
2. The inbox. A file is removed only after its entries are stored, so all that the state lacks is still there.
3. The ledger and every other file.
"""

import shutil
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path

from tallystick.delivery.spool.lines import CLAIM, EVENTS
from tallystick_ledger.errors import LedgerError

# Locks, drafts, a job's or a server's signs of life, and what SQLite's snapshot already holds.
_LEFT_OUT = (".lock", ".new", ".tmp", CLAIM, ".sqlite-wal", ".sqlite-shm", ".sqlite-journal")
_SERVER = "server.json"


def copy(source: Path, target: Path) -> None:
    try:
        for path in _files(source):
            if path.suffix == ".sqlite":
                _snapshot(path, _place(path, source, target))
        for path in _files(source):
            if path.suffix != ".sqlite":
                _copy(path, _place(path, source, target))
    except (OSError, sqlite3.Error) as error:
        raise LedgerError(
            f"{source} could not be copied: {error}. No backup was made. Check the free space and the permissions."
        ) from None


def _files(folder: Path) -> list[Path]:
    found = []
    for path in sorted(folder.iterdir()):
        if not path.name.endswith(_LEFT_OUT) and path.name != _SERVER:
            found += _files(path) if path.is_dir() else [path] if path.is_file() else []
    return found


def _place(path: Path, source: Path, target: Path) -> Path:
    place = target / path.relative_to(source)
    place.parent.mkdir(parents=True, exist_ok=True)
    return place


def _snapshot(path: Path, place: Path) -> None:
    with closing(sqlite3.connect(path, timeout=60)) as live, closing(sqlite3.connect(place)) as snapshot:
        live.backup(snapshot)
    shutil.copymode(path, place)


def _copy(path: Path, place: Path) -> None:
    if path.suffix != EVENTS:
        shutil.copy2(path, place)
        return
    with suppress(FileNotFoundError):  # It was read to its end, and removed.
        data = path.read_bytes()
        place.write_bytes(data[: data.rfind(b"\n") + 1])  # A line that is being written is not yet acknowledged.


if __name__ == "__main__":
    try:
        copy(Path(sys.argv[1]), Path(sys.argv[2]))
    except LedgerError as failure:
        sys.exit(str(failure))
