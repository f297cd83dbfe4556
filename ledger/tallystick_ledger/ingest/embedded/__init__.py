"""The embedded host: the fold, its state and DuckDB in whichever process holds the folder."""
