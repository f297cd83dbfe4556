"""The entries in DuckDB, the views on them, and the one door for queries."""

from tallystick_ledger.store.database import Store

__all__ = ["Store"]
