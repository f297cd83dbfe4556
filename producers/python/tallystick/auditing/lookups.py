"""Conditions that fetch only the rows that are wanted from a database. Where none is safe, all the rows come."""

import re
from collections.abc import Mapping, Sequence

from tallystick.measuring import row_sql
from tallystick.sources.base import Source
from tallystick.sources.databases.base import Database, UrlSource
from tallystick.sources.databases.cursors import AlchemyTable
from tallystick.sources.operands import Held
from tallystick_schemas.spans import Range

_SPELLINGS: dict[Held | None, re.Pattern[str]] = {
    "integer": re.compile(r"-?[0-9]{1,19}"),
    "uuid": re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
    "text": re.compile(r"[^\\\x00-\x1f]*"),  # Databases disagree on what a backslash means.
}
_SPARSEST = 2
"""A range of numbers is asked for if it holds at most this many for each that is wanted."""


def by_position(
    target: Source, columns: Sequence[str], kinds: Mapping[str, Held], ranges: Mapping[int, Range]
) -> str | None:
    partition, offset = (_named(target, name) for name in columns)
    if not (partition and offset) or any(kinds.get(name) != "integer" for name in columns):
        return None
    return " OR ".join(f"{partition} = {n} AND {offset} >= {a} AND {offset} < {b}" for n, (a, b) in ranges.items())


def by_key(target: Source, column: str, kind: Held | None, keys: Sequence[str | None]) -> str | None:
    name, present = _named(target, column), [key for key in keys if key is not None]
    if not name or kind not in _SPELLINGS or not all(map(_SPELLINGS[kind].fullmatch, present)):
        return None
    conditions = [f"{name} IS NULL"] if len(present) < len(keys) else []
    numbers = sorted(map(int, present)) if kind == "integer" else []
    if numbers and numbers[-1] - numbers[0] < _SPARSEST * len(numbers):
        conditions.append(f"{name} BETWEEN {numbers[0]} AND {numbers[-1]}")
    elif present:
        conditions.append(f"{name} IN ({', '.join(map(str, numbers) if numbers else map(row_sql.literal, present))})")
    return " OR ".join(conditions) or "1 = 0"


def _named(target: Source, column: str) -> str | None:
    if isinstance(target, Database):
        return target.dialect.quoted(column)
    if isinstance(target, AlchemyTable):  # Its quotes are not known.
        return column if re.fullmatch(r"[a-z_][a-z0-9_]*", column) else None
    return row_sql.quoted(column) if isinstance(target, UrlSource) else None
