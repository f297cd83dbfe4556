"""A record that differs, from the rows that have its key."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

Change = Literal["missing", "extra", "changed", "duplicated", "unsettled"]
CHANGES: Sequence[Change] = ("missing", "extra", "changed", "duplicated", "unsettled")

Values = dict[str, str | None]

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")


class Record(NamedTuple):
    key: str
    """As the ledger shows one: `null` for a null, and a JSON array for several columns."""
    change: Change
    columns: list[str]
    """Those that differ, by the source's names."""
    source: Values | None = None
    """If values were asked for: those of the columns that differ, or of a whole row that only this side has."""
    target: Values | None = None


class Row(NamedTuple):
    sign: int
    """1 in the source, and -1 in the target."""
    hashes: Sequence[int]
    values: Sequence[str | None] | None


def spelled(key: Sequence[str | None], are_numbers: Sequence[bool]) -> str:
    if len(key) == 1:
        return "null" if key[0] is None else key[0]
    parts = (
        text if text and is_number and _NUMBER.fullmatch(text) else json.dumps(text, ensure_ascii=False)
        for text, is_number in zip(key, are_numbers, strict=True)
    )
    return f"[{','.join(parts)}]"


def record(key: str, change: Change, rows: Sequence[Row], names: Sequence[str]) -> Record:
    places = _differing(rows)
    columns = [names[place] for place in places]
    if not rows or rows[0].values is None:
        return Record(key, change, columns)
    net: Counter[tuple[int, ...]] = Counter()
    for row in rows:
        net[tuple(row.hashes)] += row.sign
    sides = []
    for sign in (1, -1):
        ours = (row for row in rows if row.sign == sign)
        shown = max(ours, key=lambda row: net[tuple(row.hashes)] * row.sign, default=None)
        sides.append(shown and {names[n]: (shown.values or ())[n] for n in places or range(len(names))})
    return Record(key, change, columns, *sides)


def _differing(rows: Sequence[Row]) -> list[int]:
    """Among repeated rows, values may only have changed places. Then each column that varies is named."""
    varying = [n for n, values in enumerate(zip(*(row.hashes for row in rows), strict=True)) if len(set(values)) > 1]
    in_source = sum(row.sign == 1 for row in rows)
    if 2 * in_source == len(rows):
        return [n for n in varying if sum(row.sign * row.hashes[n] for row in rows)] or varying
    return varying if in_source == 1 else []
