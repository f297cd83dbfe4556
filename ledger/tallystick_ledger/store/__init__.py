"""The entries in DuckDB, the views on them, and the one door for queries."""
