"""What each kind of measure can say, and the arithmetic of figures."""

from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation
from functools import lru_cache, reduce
from typing import NamedTuple

from msgspec import Struct

from tallystick_schemas import limits
from tallystick_schemas.figures import sketches
from tallystick_schemas.figures.exact import EXACT, ZERO, number, plain
from tallystick_schemas.figures.sketches import Sketch

FINGERPRINT_PRIME = sketches.PRIME
AT_LEAST = "at_least(count)"
"""The rows of an overwrite that may have replaced only some partitions. The dataset has no fewer."""
NOT_FINITE = frozenset({"NaN", "Infinity", "-Infinity"})
IF_WIDENED = "float32 "
"""Before a measure's name in `rounding`: a bound that counts only against figures that are not of 32-bit floats."""


class Kind(NamedTuple):
    adds: bool = False
    """The measure of two frames together is the sum of their measures."""
    only_falls: bool = False
    """Dropping rows cannot raise it."""
    counts: bool = False
    """It is a whole number, zero or more."""
    modulus: int | None = None
    is_amount: bool = False
    """A small change in the rows makes a small change in it, so a tolerance can bound it."""


KINDS = {
    "count": Kind(adds=True, only_falls=True, counts=True),
    "sum": Kind(adds=True, is_amount=True),
    "abs_sum": Kind(adds=True, only_falls=True),
    "trunc_sum": Kind(adds=True, is_amount=True),
    "abs_trunc_sum": Kind(adds=True, only_falls=True),
    "crc32": Kind(adds=True),
    "fingerprint": Kind(adds=True, modulus=FINGERPRINT_PRIME),
}
_ONE_TO_ONE = Kind()


@lru_cache(maxsize=4096)
def kind_of(measure: str) -> Kind:
    function, bracket, rest = measure.partition("(")
    if measure == "count" or (bracket and rest.endswith(")")):
        return KINDS.get(function, _ONE_TO_ONE)
    return _ONE_TO_ONE


class Figures(Struct, array_like=True, frozen=True, gc=False, omit_defaults=True):
    """The measures of some rows, and for sums of floats, how far rounding may have moved each."""

    measures: dict[str, str]
    rounding: dict[str, str] | None = None
    sketch: Sketch | None = None
    unread: dict[str, int] | None = None
    """How many values each sum left out, because they were not numbers."""
    groups: "Groups | None" = None


GroupKey = tuple[str | None, ...]


class Groups(Struct, array_like=True, frozen=True, gc=False):
    """The figures of each group of rows. A group that is absent has no rows."""

    by: list[str]
    rows: dict[GroupKey, Figures] | None
    """None once a sum of figures has more groups than the limit."""

    def keyed_by(self, columns: Sequence[str]) -> dict[GroupKey, Figures]:
        """By some of its columns, in their order."""
        if self.rows is None or list(columns) == self.by:
            return self.rows or {}
        places = [self.by.index(column) for column in columns]
        return _merged((tuple(key[place] for place in places), row) for key, row in self.rows.items())


def shared_columns(sides: Sequence[Figures]) -> list[str]:
    """The columns by which every side is grouped."""
    groups = [side.groups for side in sides if side.groups is not None]
    if not groups or len(groups) < len(sides):
        return []
    return [column for column in groups[0].by if all(column in other.by for other in groups)]


def add(measure: str, values: Sequence[str]) -> str:
    """Sum the values of a measure that adds up. One that is not a number makes the sum NaN."""
    if len(values) == 1:
        return values[0]
    try:
        total = reduce(EXACT.add, map(Decimal, values))
    except InvalidOperation:
        return "NaN"
    if not total.is_finite():
        return "NaN"
    modulus = kind_of(measure).modulus
    return plain(total) if modulus is None else str(int(total) % modulus)


def rounding_of(measure: str, parts: Iterable[Figures]) -> Decimal:
    total = ZERO
    for part in parts:
        if part.rounding and measure in part.rounding:
            total = EXACT.add(total, Decimal(part.rounding[measure]))
    return total


def rounding_between(measure: str, ours: Sequence[Figures], theirs: Sequence[Figures]) -> Decimal:
    if not any(side.rounding for side in (*ours, *theirs)):
        return ZERO
    narrow = [rounding_of(IF_WIDENED + measure, side) for side in (ours, theirs)]
    return EXACT.add(rounding_of(measure, [*ours, *theirs]), ZERO if all(narrow) else EXACT.add(*narrow))


def combine(parts: Sequence[Figures]) -> Figures:
    """Return the figures of all the parts together: each measure that adds up and that every part has."""
    measures = {
        name: add(name, [part.measures[name] for part in parts])
        for name in parts[0].measures
        if kind_of(name).adds and all(name in part.measures for part in parts)
    }
    sketch = parts[0].sketch and sketches.add([part.sketch for part in parts])
    unread = _unread(parts) if any(part.unread for part in parts) else None
    groups = _combined_groups(parts) if any(part.groups for part in parts) else None
    if not any(part.rounding for part in parts):
        return Figures(measures, None, sketch, unread, groups)
    bounds = {key: rounding_of(key, parts) for name in measures for key in (name, IF_WIDENED + name)}
    return Figures(measures, {name: plain(bound) for name, bound in bounds.items() if bound}, sketch, unread, groups)


def is_empty(figures: Figures) -> bool:
    """Whether these are the figures of no rows. Rows that were deleted and added again can leave a count of zero."""
    count = figures.measures.get("count")
    if count is None or number(count) != ZERO:
        return False
    sums = (name for name in figures.measures if kind_of(name).adds)
    is_zero = all(number(figures.measures[name]) == ZERO for name in sums)
    return is_zero and not (figures.groups and figures.groups.rows != {})


def _combined_groups(parts: Sequence[Figures]) -> Groups | None:
    parts = [part for part in parts if part.groups or not is_empty(part)]
    if not (by := shared_columns(parts)):
        return None
    groups = [part.groups for part in parts if part.groups]
    if any(each.rows is None for each in groups):
        return Groups(by, None)
    merged = _merged(pair for each in groups for pair in each.keyed_by(by).items())
    rows = {key: row for key, row in merged.items() if not is_empty(row)}
    return Groups(by, rows if len(rows) <= limits.GROUPS else None)


def _merged(rows: Iterable[tuple[GroupKey, Figures]]) -> dict[GroupKey, Figures]:
    parts: dict[GroupKey, list[Figures]] = {}
    for key, figures in rows:
        parts.setdefault(key, []).append(figures)
    return {key: found[0] if len(found) == 1 else combine(found) for key, found in parts.items()}


def _unread(parts: Sequence[Figures]) -> dict[str, int] | None:
    counts = Counter[str]()
    for part in parts:
        counts.update(part.unread or {})
    return dict(+counts) or None


def negate(figures: Figures) -> Figures:
    """Return the figures that take these out of a total, rounding included."""
    sketch = figures.sketch and sketches.negate(figures.sketch)
    unread = figures.unread and {name: -count for name, count in figures.unread.items()}
    groups = figures.groups
    if groups is not None and groups.rows:
        groups = Groups(groups.by, {key: negate(row) for key, row in groups.rows.items()})
    return Figures(_negated(figures.measures), figures.rounding and _negated(figures.rounding), sketch, unread, groups)


def taken_out(figures: Figures) -> Figures:
    """Return what deleting these rows adds to a total. Unlike `negate`, it brings rounding of its own."""
    adding = {name: value for name, value in figures.measures.items() if kind_of(name).adds}
    groups = figures.groups
    if groups is not None and groups.rows:
        groups = Groups(groups.by, {key: taken_out(row) for key, row in groups.rows.items()})
    sketch = figures.sketch and sketches.negate(figures.sketch)
    return Figures(_negated(adding), figures.rounding, sketch, figures.unread, groups)


def keys_alone(figures: Figures) -> Figures:
    """Return what a part of some rows tells of them all: no measure, and some of their groups."""
    groups = figures.groups
    return Figures({}, groups=groups and Groups(groups.by, groups.rows and dict.fromkeys(groups.rows, Figures({}))))


def _negated(values: dict[str, str]) -> dict[str, str]:
    return {name: text[1:] if text[:1] == "-" else "-" + text.lstrip("+") for name, text in values.items()}
