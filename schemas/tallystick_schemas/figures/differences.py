"""Naming the records by which two sketches differ: all of them, or none and an estimate."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from tallystick_schemas.figures import record_keys, sketches
from tallystick_schemas.figures.sketches import PARTS, PRIME, WORD, Cell, Sketch

Change = Literal["missing", "extra", "duplicated", "changed", "late"]

_ORDER = ("missing", "duplicated", "changed", "late", "extra")
_KEYS_IN_A_MESSAGE = 3


class Difference(NamedTuple):
    key: str
    change: Change
    rows: int
    """How many more rows have this key afterwards."""


class Differences(NamedTuple):
    records: tuple[Difference, ...] = ()
    estimate: int | None = None
    """Set when there are too many to name, and then `records` is empty. A changed record counts twice."""

    @property
    def complete(self) -> bool:
        return self.estimate is None

    def keys(self, *changes: Change) -> list[str]:
        """The keys with one of these changes, or all."""
        return [record.key for record in self.records if not changes or record.change in changes]


def between(
    before: Sequence[Sketch | None], after: Sequence[Sketch | None], renames: Mapping[str, str] | None = None
) -> Differences | None:
    """Compare two sums of sketches. None if one is absent, or if they are not of the same columns and key."""
    if not before or not after or after[0] is None:
        return None
    ours, names = after[0].measure, renames or {}

    def renamed(sketch: Sketch | None) -> Sketch | None:
        return replace(sketch, measure=ours) if sketch and names.get(sketch.measure) == ours else sketch

    was, now = sketches.add(list(map(renamed, before))), sketches.add(list(map(renamed, after)))
    delta = sketches.subtract(now, was) if was and now else None
    return None if delta is None else decode(delta)


def decode(delta: Sketch) -> Differences:
    """Of `after` less `before`. What was peeled before a failure is dropped: half of a change may be stuck."""
    cells = delta.cells()
    peeled = _peel(cells, delta.width)
    if any(map(any, cells)):
        return Differences(estimate=max(estimate(delta), len(peeled) + 2))
    by_key: dict[tuple[str, int], list[int]] = {}
    for place, (limbs, copies) in enumerate(peeled):
        key = record_keys.shown(limbs, delta.mode)
        is_unknown = delta.mode == "int" and key == record_keys.UNKNOWN
        by_key.setdefault((key, place if is_unknown else -1), []).append(copies)
    records = (Difference(key, _change(copies), sum(copies)) for (key, _), copies in by_key.items())
    return Differences(tuple(sorted(records, key=order)))


def estimate(delta: Sketch) -> int:
    """How many rows differ, from the spread of the counts. A row with n surplus copies counts n² times."""
    width, counts = delta.width, [_signed(cell[0]) for cell in delta.cells()]
    net = sum(counts[:width])
    spread = (width * sum(count * count for count in counts) - PARTS * net * net) // (PARTS * (width - 1))
    return min(max(spread, abs(net)), 2**62)


def order(record: Difference) -> tuple[int, int, str]:
    """The worst news first, and then numbers in their order."""
    is_number = re.fullmatch(r"-?[0-9]+", record.key)
    return _ORDER.index(record.change), int(record.key) if is_number else 0, record.key


def describe(found: Differences) -> str:
    """Such as: 4 missing (3, 5, 8, …), 1 changed (7)."""
    if found.estimate is not None:
        return f"about {found.estimate:,} rows differ, which is too many to name"
    parts = []
    for change, count in Counter(record.change for record in found.records).items():
        keys = found.keys(change)[:_KEYS_IN_A_MESSAGE] + ["…"] * (count > _KEYS_IN_A_MESSAGE)
        parts.append(f"{count:,} {change} ({', '.join(keys)})")
    return ", ".join(parts) or "no record differs"


def _peel(cells: list[Cell], width: int) -> list[tuple[tuple[int, ...], int]]:
    """Take out each row that is alone in a cell, until none is. Return their keys and their numbers of copies."""
    peeled: list[tuple[tuple[int, ...], int]] = []
    waiting = list(range(len(cells)))
    # Each true row empties a cell for good, so only a forged sketch could go on for longer.
    while waiting and len(peeled) < len(cells):
        place = waiting.pop()
        pure = cells[place]
        copies = _signed(pure[0])
        if not copies:
            continue
        inverse = copies if abs(copies) == 1 else pow(copies, -1, PRIME)
        row_hash = pure[2] * inverse % PRIME
        if copies * sketches.check_of(row_hash) % WORD != pure[1]:
            continue
        places = sketches.places_of(row_hash, width)
        if place in places:
            peeled.append((tuple(limb * inverse % PRIME for limb in pure[3:]), copies))
            for other in places:
                count, check, *rest = (ours - theirs for ours, theirs in zip(cells[other], pure, strict=True))
                cells[other] = [count % WORD, check % WORD, *[lane % PRIME for lane in rest]]
            waiting += places
    return peeled


def _signed(count: int) -> int:
    return count - WORD if count >= WORD // 2 else count


def _change(copies: Sequence[int]) -> Change:
    """One surplus copy cannot be told from a new row, so it takes two to prove a duplicate."""
    if min(copies) < 0:
        return "missing" if max(copies) < 0 else "changed"
    return "duplicated" if sum(copies) > 1 else "extra"
