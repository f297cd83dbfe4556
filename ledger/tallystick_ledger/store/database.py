"""The DuckDB file. One process has it open; in that process one thread writes at a time, and any may query."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.store import by_table, derived, guarded_query, schema, wide_rows
from tallystick_ledger.store.damage import is_damage
from tallystick_ledger.store.ledger import Ledger, Limits, Result
from tallystick_ledger.store.tables import tables

_LAST_ENTRY = "entries"


class Store(Ledger):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._writing = threading.RLock()
        self._listeners: list[Callable[[], None]] = []
        self._is_broken = False
        with self._explaining("opened"):
            if not path.exists():
                _create(path)
            self._db, self._positions = self._open()

    def append(self, lines: list[bytes], positions: dict[str, int]) -> None:
        added = {kind: (len(rows), b"\n".join(rows)) for kind, rows in by_table.by_table(lines).items()}
        with self._writing:
            self._reopen_if_broken()
            before = last = self.last_entry
            if (levels := wide_rows.levels(self._positions, added)) and wide_rows.is_bulky(levels):
                with self._explaining("written"):
                    self._db.execute("set max_vacuum_tasks = 0")
            with self._transaction() as db:
                for kind, (count, text) in added.items():
                    db.execute(tables()[kind].insert(), [last, text.decode()])
                    last += count
                derived.update(db, before, {kind: text for kind, (_, text) in added.items()})
                if derived.is_due_for_compaction(before, last):
                    derived.compact(db)
                positions = self._store_positions(db, positions | levels | {_LAST_ENTRY: last})
            self._positions = positions
        if lines:
            for listener in self._listeners:
                listener()

    def positions(self) -> dict[str, int]:
        self._reopen_if_broken()
        return {
            name: at
            for name, at in self._positions.items()
            if name != _LAST_ENTRY and not name.startswith(wide_rows.PREFIX)
        }

    @property
    def last_entry(self) -> int:
        """The `n` of the newest entry. Every entry up to it can be queried."""
        return self._positions.get(_LAST_ENTRY, 0)

    def on_append(self, listener: Callable[[], None]) -> None:
        """Call a quick function, such as one that wakes a thread, after each commit of entries."""
        self._listeners.append(listener)

    def query(self, sql: str, params: Sequence[Any] = (), limits: Limits | None = None) -> Result:
        self._reopen_if_broken()
        with self._explaining("read"), self._db.cursor() as cursor:
            return guarded_query.query(cursor, sql, params, limits or Limits(), self._memory)

    def fact(self, name: str) -> str | None:
        self._reopen_if_broken()
        with self._writing, self._explaining("read"):
            return schema.facts(self._db).get(name)

    def set_fact(self, name: str, value: str, positions: dict[str, int] | None = None) -> None:
        """Any positions are stored in the same transaction."""
        with self._writing:
            self._reopen_if_broken()
            with self._transaction() as db:
                schema.set_fact(db, name, value)
                stored = self._store_positions(db, positions) if positions else self._positions
            self._positions = stored

    def rebuild(self) -> None:
        """Make the views, and the tables derived for them, again from the entries."""
        self._reopen_if_broken()
        with self._writing, self._explaining("written"):
            try:
                schema.prepare(self._db, self._path, force=True)
            except BaseException:
                self._roll_back()
                raise

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Nothing is written until the block ends, so the file and its log can be copied. Queries go on."""
        with self._writing:
            yield

    def close(self) -> None:
        # What a failed checkpoint leaves in the write-ahead log is read at the next opening.
        with self._writing, suppress(duckdb.Error):
            self._is_broken = False
            self._db.close()

    def _open(self) -> tuple[duckdb.DuckDBPyConnection, dict[str, int]]:
        db = _connect(self._path)
        try:
            schema.prepare(db, self._path)
            ((self._memory,),) = db.execute("select parse_formatted_bytes(current_setting('memory_limit'))").fetchall()
            positions = dict(db.execute("from kept.positions").fetchall())
            if not wide_rows.is_bulky(positions):
                db.execute("reset max_vacuum_tasks")
            # From here on no query can lift the limits that `_connect` set.
            db.execute("set allowed_configs = ['max_vacuum_tasks']; set lock_configuration = true")
        except BaseException:
            db.close()
            raise
        return db, positions

    def _reopen_if_broken(self) -> None:
        """After a checkpoint fails, as on a full disk, DuckDB refuses everything until it is opened again.

        The commit that set the checkpoint off has been stored, so the positions must be read again too.
        """
        if self._is_broken:
            with self._writing, self._explaining("opened again"):
                if self._is_broken:
                    with suppress(duckdb.Error):
                        self._db.close()
                    self._db, self._positions = self._open()
                    self._is_broken = False

    def _roll_back(self) -> None:
        with suppress(duckdb.Error):  # A commit that fails has rolled back already.
            self._db.rollback()

    def _store_positions(self, db: duckdb.DuckDBPyConnection, changed: dict[str, int]) -> dict[str, int]:
        positions = self._positions | changed
        db.execute("delete from kept.positions")
        db.execute("insert into kept.positions select unnest($1), unnest($2)", [[*positions], [*positions.values()]])
        return positions

    @contextmanager
    def _transaction(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with self._writing, self._explaining("written"):
            self._db.begin()
            try:
                yield self._db
                self._db.commit()
            except BaseException:
                self._roll_back()
                raise

    @contextmanager
    def _explaining(self, verb: str) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            self._is_broken |= isinstance(error, duckdb.FatalException)
            if is_damage(error):
                raise LedgerError(
                    f"{self._path} is damaged: {error} Restore the folder from a backup. "
                    "A server on Kafka can also be given an empty folder, which it fills from the topics."
                ) from error
            raise LedgerError(
                f"{self._path} could not be {verb}: {error} Nothing that was accepted is lost. "
                "Check the disk's free space and the folder's permissions, and try again."
            ) from error


def _connect(path: Path) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(
        path,
        config={
            # Nothing is fetched or loaded at run time, and a query cannot see Python's variables.
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "memory_limit": os.environ.get("TALLYSTICK_MEMORY", "256MB"),
            "allocator_bulk_deallocation_flush_threshold": "128MB",
            "max_temp_directory_size": "4GB",
            "max_vacuum_tasks": 0,  # Until the ledger is known not to be bulky.
            "storage_compatibility_version": "v2.0.0",
        },
    )
    # Read-only is not enough: without this, a query could read and write any file.
    db.execute("set global timezone = 'UTC'; set enable_external_access = false")
    return db


def _create(path: Path) -> None:
    """A full disk half way through would leave a file that never opens, so it gets its name only when whole."""
    draft = path.with_name(path.name + ".new")
    for leftover in (draft, draft.with_name(draft.name + ".wal")):
        leftover.unlink(missing_ok=True)
    with _connect(draft) as db:
        schema.prepare(db, path)
        db.execute("checkpoint")
    draft.rename(path)
