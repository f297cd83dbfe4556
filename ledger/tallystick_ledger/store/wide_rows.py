"""Noticing a ledger whose entries are too long for DuckDB's usual housekeeping.

DuckDB holds 2,048 rows of a table in memory at once, however long they are, and it merges small groups of rows when it
checkpoints. A few hundred events of 1 MiB would so make a group that can be neither written nor read within the memory
limit. Unmerged, a group is no larger than the write-ahead log that it came from. Merging keeps a ledger of many small
commits compact, so it stops only once it has become a danger, and then for good.
"""

from tallystick_schemas.limits import MIB

PREFIX = "bulk of "

_BYTES_A_ROW = 12 * 1024
_MOST_EXCESS = 16 * MIB


def levels(before: dict[str, int], added: dict[str, tuple[int, bytes]]) -> dict[str, int]:
    """For each table, by how many bytes its latest rows exceed their share. `added` holds counts and texts."""
    found = {}
    for table, (count, text) in added.items():
        level = before.get(PREFIX + table, 0)
        if level <= _MOST_EXCESS and (new := max(level + len(text) - count * _BYTES_A_ROW, 0)) != level:
            found[PREFIX + table] = new
    return found


def is_bulky(positions: dict[str, int]) -> bool:
    return any(level > _MOST_EXCESS for name, level in positions.items() if name.startswith(PREFIX))
