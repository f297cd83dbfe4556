"""Adding rows by statements that are planned once. Planning one costs as much as adding five hundred rows."""

import duckdb

from tallystick_ledger.store.tables import tables


class Inserter:
    """For one connection. Make a new one when the tables or views have changed, or each use is planned again."""

    def __init__(self, db: duckdb.DuckDBPyConnection) -> None:
        self._db = db
        self._prepared: set[str] = set()

    def add(self, table: str, after: int, count: int, text: bytes) -> None:
        """`text` is `count` entries as JSON lines."""
        if table not in self._prepared:
            self._db.execute(f"prepare add_{table} as {tables()[table].insert()}")
            self._prepared.add(table)
        # EXECUTE takes no parameters, and is planned again unless its arguments have the very types.
        self._db.execute("set variable lines = ?", [text.decode()])
        self._db.execute(f"execute add_{table}({after:d}::bigint, {count:d}::bigint, getvariable('lines'))")
