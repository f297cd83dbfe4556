"""The folder and its DuckDB file: tables, views, migrations and the guarded query."""
