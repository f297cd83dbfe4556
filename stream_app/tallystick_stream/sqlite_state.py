"""Committed state on local disk, for both hosts. SQLite, because the fold reads single keys and DuckDB scans."""

import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from tallystick_schemas import formats
from tallystick_stream import sqlite_file
from tallystick_stream.fold.state import Changes
from tallystick_stream.sqlite_file import blob

_CACHE_KIB = 16 * 1024
# With a row id, new values go to the end of the file and only the small keys are scattered.
_CREATE = ["create table state (key blob primary key, value blob not null)"]
_DELETE = "delete from state where key = ?"
_UPSERT = "insert into state values {} on conflict (key) do update set value = excluded.value"


class Disk:
    """An ordered key-value store. With `durable` off, a power cut can undo the last commits but never tear one.

    One that is `exclusive` keeps its lock until it is closed, which spares each read the taking of it.
    """

    def __init__(self, path: Path, *, durable: bool, exclusive: bool = False) -> None:
        self._path, self._durable, self._exclusive = path, durable, exclusive
        self._db = self._open()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Each read locks and unlocks the file, which is most of its cost. Those in this block share one lock."""
        self._db.execute("begin")
        try:
            yield
        finally:
            self._db.rollback()

    def get(self, key: bytes) -> bytes | None:
        row = self._db.execute("select value from state where key = ?", (blob(key),)).fetchone()
        return None if row is None else cast(bytes, row[0])

    def scan(self, start: bytes, stop: bytes, most: int = sys.maxsize) -> list[tuple[bytes, bytes]]:
        query = "select key, value from state where key >= ? and key < ? order by key limit ?"
        return self._db.execute(query, (start, stop, most)).fetchall()

    def items(self) -> Iterator[tuple[bytes, bytes]]:
        """All of them, without holding them in memory."""
        return self._db.execute("select key, value from state")

    def apply(self, changes: Changes) -> None:
        """All or nothing."""
        items = sorted(changes.items())
        self._db.execute("begin immediate")
        try:
            self._db.executemany(_DELETE, [(blob(k),) for k, v in items if v is None])
            sqlite_file.insert(self._db, _UPSERT, ((blob(k), blob(v)) for k, v in items if v is not None))
            self._db.execute("commit")
        finally:
            if self._db.in_transaction:
                self._db.execute("rollback")

    def is_whole(self) -> bool:
        return self._db.execute("pragma quick_check(1)").fetchall() == [("ok",)]

    def clear(self) -> None:
        self.close()
        sqlite_file.delete(self._path)
        self._db = self._open()

    def close(self) -> None:
        self._db.close()

    def _open(self) -> sqlite3.Connection:
        db = sqlite_file.connect(self._path, formats.STATE, _CREATE)
        db.execute(f"pragma locking_mode = {'exclusive' if self._exclusive else 'normal'}")
        db.execute("pragma journal_mode = wal")
        db.execute(f"pragma synchronous = {'full' if self._durable else 'normal'}")
        db.execute(f"pragma cache_size = -{_CACHE_KIB}")
        db.execute(f"pragma journal_size_limit = {_CACHE_KIB * 1024}")
        db.execute(f"pragma wal_autocheckpoint = {_CACHE_KIB // 4}")
        return db
