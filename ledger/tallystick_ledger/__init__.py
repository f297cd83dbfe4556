"""The ledger: DuckDB, the embedded host, the server and the commands."""
