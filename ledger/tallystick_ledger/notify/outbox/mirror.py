"""An outbox's tables, copied row by row to where the next holder of the lease finds them.

Nothing is sent before the copy has it. So whatever one server may have sent, the next has under the same id.
"""

import json
import sqlite3
import threading
from collections.abc import Sequence

from msgspec import msgpack

from tallystick_ledger.notify.outbox.storage import Outbox
from tallystick_ledger.store.lease import LeaseLost, Tenure

_KEY_COLUMNS = """
    select t.name, c.name from sqlite_schema t, pragma_table_info(t.name) c
    where t.type = 'table' and c.pk > 0 order by t.name, c.pk
"""


class Mirror:
    """`tables` makes those that the maker of messages keeps in the outbox's file. With no lease, it does nothing."""

    def __init__(self, outbox: Outbox, tenure: Tenure | None, tables: Sequence[str]) -> None:
        self._outbox, self._tenure, self._prefix = outbox, tenure, f"{outbox.path.stem}/"
        self._saving = threading.Lock()
        self._keys: dict[str, list[str]] = {}
        rows = tenure.records(self._prefix) if tenure else {}
        self.is_inherited = bool(rows)
        """Whether the tables are now an earlier holder's, whose entries may have had other numbers."""
        if tenure is None:
            return
        with outbox.batch() as batch:
            for statement in (*tables, "create temp table unsaved (name text, key text, primary key (name, key))"):
                batch.db.execute(statement)
            for table, column in batch.db.execute(_KEY_COLUMNS).fetchall():
                self._keys.setdefault(table, []).append(column)
            if rows:
                self._restore(batch.db, rows)
            for table in self._keys:
                self._watch(batch.db, table)
            self._version = batch.db.execute("pragma data_version").fetchone()

    def save(self, *, even_if_unchanged: bool = False) -> bool:
        """Return False if another server has taken over."""
        if self._tenure is None:
            return True
        with self._saving:
            with self._outbox.batch() as batch:
                # A redaction writes by another connection, which the triggers do not see.
                if (version := batch.db.execute("pragma data_version").fetchone()) != self._version:
                    self._version = version
                    for table in self._keys:
                        batch.db.execute(f"{self._noted(table, table)} from {table}")
                unsaved = batch.db.execute("delete from unsaved returning name, key").fetchall()
                changes = {f"{self._prefix}{table}/{key}": self._row(batch.db, table, key) for table, key in unsaved}
            try:
                if changes or even_if_unchanged:
                    self._tenure.commit(changes)
            except LeaseLost:
                return False
            return True

    def may_send(self, _destination: str) -> bool:
        return self.save(even_if_unchanged=True)

    def _restore(self, db: sqlite3.Connection, rows: dict[str, bytes]) -> None:
        for table in self._keys:
            db.execute(f"delete from {table}")
        for key, value in rows.items():
            if (table := key.partition("/")[0]) in self._keys:
                row = msgpack.decode(value)
                db.execute(
                    f"replace into {table} ({', '.join(row)}) values ({', '.join('?' * len(row))})", [*row.values()]
                )

    def _noted(self, table: str, row: str) -> str:
        key = ", ".join(f"{row}.{column}" for column in self._keys[table])
        return f"insert or ignore into unsaved select '{table}', json_array({key})"

    def _watch(self, db: sqlite3.Connection, table: str) -> None:
        for change, row in (("insert", "new"), ("update", "new"), ("delete", "old")):
            noted = self._noted(table, row)
            db.execute(f"create temp trigger {table}_{change} after {change} on {table} begin {noted}; end")
        if not self.is_inherited:
            db.execute(f"{self._noted(table, table)} from {table}")

    def _row(self, db: sqlite3.Connection, table: str, key: str) -> bytes | None:
        where = " and ".join(f"{column} = ?" for column in self._keys[table])
        cursor = db.execute(f"select * from {table} where {where}", json.loads(key))
        row = cursor.fetchone()
        return row and msgpack.encode({column[0]: value for column, value in zip(cursor.description, row, strict=True)})
