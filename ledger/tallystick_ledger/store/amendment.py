"""The one way to change or drop stored entries: a transaction that also stores the receipts for it."""

from collections.abc import Sequence
from typing import Any

import duckdb

from tallystick_ledger.store.ledger import Ledger, Limits, Result
from tallystick_ledger.store.receipts import Receipt
from tallystick_ledger.store.tables import tables
from tallystick_schemas import entries


class Amendment(Ledger):
    """Its queries are not guarded, and may write."""

    def __init__(self, db: duckdb.DuckDBPyConnection, last_entry: int) -> None:
        self._db, self.last_entry = db, last_entry
        self.positions: dict[str, int] = {}

    def query(self, sql: str, params: Sequence[Any] = (), limits: Limits | None = None) -> Result:
        cursor = self._db.execute(sql, params)
        return Result([column[0] for column in cursor.description], list(map(list, cursor.fetchall())))

    def add(self, receipts: Sequence[Receipt]) -> None:
        """All of one kind."""
        if receipts:
            text = b"\n".join(map(entries.encode, receipts)).decode()
            self._db.execute(tables()[receipts[0].entry].insert(), [self.last_entry, len(receipts), text])
            self.last_entry += len(receipts)
