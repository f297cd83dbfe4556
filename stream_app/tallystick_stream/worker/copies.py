"""A worker's folder, with a copy of the state of each shard that it has held. All of it can be deleted."""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from tallystick_schemas.formats import NewerFormat
from tallystick_stream.fold.state import Changes
from tallystick_stream.sqlite_state import Disk


@contextmanager
def own_folder(parent: Path) -> Iterator[Path]:
    """The first numbered folder that no running worker holds, so a restarted one finds its own again."""
    for number in count():
        folder = parent / str(number)
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with (folder / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield folder
            return


class LocalCopy:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._disk = Disk(path, durable=False)
        except (sqlite3.DatabaseError, NewerFormat):
            self._start_again()

    def get(self, key: bytes) -> bytes | None:
        return self._disk.get(key)

    def scan(self, start: bytes, stop: bytes) -> list[tuple[bytes, bytes]]:
        return self._disk.scan(start, stop)

    def apply(self, changes: Changes) -> None:
        self._disk.apply(changes)

    def clear(self) -> None:
        self._disk.close()
        self._start_again()

    def close(self) -> None:
        self._disk.close()

    def _start_again(self) -> None:
        for suffix in ("", "-wal", "-shm"):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)
        self._disk = Disk(self._path, durable=False)


@contextmanager
def open_copy(path: Path) -> Iterator[LocalCopy]:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    copy = LocalCopy(path)
    try:
        yield copy
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            copy.clear()
        raise
    finally:
        copy.close()
