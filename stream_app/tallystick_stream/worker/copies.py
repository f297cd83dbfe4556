"""A worker's folder, with a copy of the state of each shard that it has held. All of it can be deleted."""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from tallystick_schemas.formats import NewerFormat
from tallystick_stream import sqlite_file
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


@contextmanager
def open_copy(path: Path) -> Iterator[Disk]:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    try:
        copy = Disk(path, durable=False, exclusive=True)
    except (sqlite3.DatabaseError, NewerFormat):
        sqlite_file.delete(path)
        copy = Disk(path, durable=False, exclusive=True)
    try:
        yield copy
    except sqlite3.DatabaseError as error:
        if sqlite_file.is_damage(error):
            copy.clear()
        raise
    finally:
        copy.close()
