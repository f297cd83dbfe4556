"""The pure core: SQL and column lists in, laws and their queries out. It knows no dbt and does no I/O."""
