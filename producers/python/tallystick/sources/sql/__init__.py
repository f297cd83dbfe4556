"""SQL that takes measures inside a database, for data that never leaves it."""
