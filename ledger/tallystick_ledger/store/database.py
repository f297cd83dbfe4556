"""The DuckDB file. One process has it open; in that process one thread writes at a time, and any may query."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.store import by_table, derived, duckdb_file, guarded_query, schema, wide_rows
from tallystick_ledger.store.amendment import Amendment
from tallystick_ledger.store.fresh_leaves import FreshLeaves
from tallystick_ledger.store.inserting import Inserter
from tallystick_ledger.store.ledger import Ledger, Limits, Result
from tallystick_ledger.store.respelling import respell

_LAST_ENTRY = "entries"


class Store(Ledger):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._writing = threading.RLock()
        self._listeners: list[Callable[[], None]] = []
        self._grown = threading.Condition()
        self._is_broken = False
        self._queries, self._quiet = 0, threading.Condition()
        self.auditing = threading.RLock()
        """Held by whoever erases or drops entries, and by whoever must not see that half done."""
        self.draft = duckdb_file.draft_of(path)
        """The one other file that DuckDB may write."""
        self.fresh_leaves = FreshLeaves()
        with self._explaining("opened"):
            if not path.exists():
                duckdb_file.create(path)
            self._db, self._positions = self._open()

    def append(self, lines: list[bytes], positions: dict[str, int]) -> None:
        grouped = by_table.by_table(lines)
        respelt = {kind: respell(kind, rows) for kind, rows in grouped.items()}
        added = {kind: (len(rows), respelt[kind].text) for kind, rows in grouped.items()}
        with self._writing:
            self._reopen_if_broken()
            before = last = self.last_entry
            if (levels := wide_rows.levels(self._positions, added)) and wide_rows.is_bulky(levels):
                with self._explaining("written"):
                    self._db.execute("set max_vacuum_tasks = 0")
            with self._transaction() as db:
                for kind, (count, text) in added.items():
                    self._inserter.add(kind, last, count, text)
                    last += count
                derived.update(db, before, {kind: text for kind, (_, text) in added.items()})
                if derived.is_due_for_compaction(before, last):
                    derived.compact(db)
                positions = self._store_positions(db, positions | levels | {_LAST_ENTRY: last})
            self._positions = positions
            self.fresh_leaves.note(before, last, respelt)
        if lines:
            with self._grown:
                self._grown.notify_all()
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

    def await_entry(self, after: int, seconds: float) -> None:
        """Return once there is an entry past `after`, or when the time is up."""
        with self._grown:
            self._grown.wait_for(lambda: self.last_entry > after, seconds)

    def query(self, sql: str, params: Sequence[Any] = (), limits: Limits | None = None) -> Result:
        self._reopen_if_broken()
        with self._querying(), self._explaining("read"), self._db.cursor() as cursor:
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
            self._inserter = Inserter(self._db)

    @contextmanager
    def amending(self) -> Iterator[Amendment]:
        with self._writing:
            self._reopen_if_broken()
            with self._transaction() as db:
                yield (amendment := Amendment(db, self.last_entry))
                positions = self._store_positions(db, amendment.positions | {_LAST_ENTRY: amendment.last_entry})
            self._positions = positions

    def rewrite(self) -> None:
        """Copy all that is stored to a new file, since the free blocks of the old one hold what was deleted."""
        with self._writing, self._explaining("rewritten"):
            duckdb_file.remove(self.draft)
            try:
                duckdb_file.copy(self._db, self.draft)
                with self._quiet:
                    self._quiet.wait_for(lambda: not self._queries)
                    self._is_broken = True
                    self._db.close()
                    duckdb_file.put_in_place(self.draft, self._path)
                    self._reopen_if_broken()
            finally:
                duckdb_file.remove(self.draft)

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
        db = duckdb_file.connect(self._path)
        try:
            schema.prepare(db, self._path)
            ((self._memory,),) = db.execute("select parse_formatted_bytes(current_setting('memory_limit'))").fetchall()
            positions = dict(db.execute("from kept.positions").fetchall())
            if not wide_rows.is_bulky(positions):
                db.execute("reset max_vacuum_tasks")
            # From here on no query can lift the limits that `duckdb_file.connect` set.
            db.execute("set allowed_configs = ['max_vacuum_tasks']; set lock_configuration = true")
        except BaseException:
            db.close()
            raise
        self._inserter = Inserter(db)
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

    @contextmanager
    def _querying(self) -> Iterator[None]:
        with self._quiet:
            self._queries += 1
        try:
            yield
        finally:
            with self._quiet:
                self._queries -= 1
                self._quiet.notify_all()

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
            if duckdb_file.is_damage(error):
                raise LedgerError(
                    f"{self._path} is damaged: {error} Restore the folder from a backup. "
                    "A server on Kafka can also be given an empty folder, which it fills from the topics."
                ) from error
            raise LedgerError(
                f"{self._path} could not be {verb}: {error} Nothing that was accepted is lost. "
                "Check the disk's free space and the folder's permissions, and try again."
            ) from error
