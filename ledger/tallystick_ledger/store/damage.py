"""Telling a damaged file from a disk that is merely full or closed to us."""

import re

# DuckDB gives these no class of their own.
_SIGNS = re.compile(
    r"Corrupt database file|Serialization Error"
    r"|IO Error: (Corrupt|Could not read enough bytes|The file .* is not a valid DuckDB|Failure while replaying WAL)"
)


def is_damage(error: Exception) -> bool:
    return _SIGNS.match(str(error)) is not None
