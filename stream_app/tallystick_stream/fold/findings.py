"""From comparisons to what an alert should hear of them."""

from collections.abc import Sequence

from tallystick_schemas.figures import groups
from tallystick_schemas.figures.balance import Comparison
from tallystick_schemas.figures.measures import kind_of

_MEASURES_IN_A_MESSAGE = 3
_CHARACTERS_OF_A_VALUE = 120


def describe(failed: Sequence[Comparison], where: str, against: str) -> str:
    """Such as: count is 990 at loaded, against 1000 at extracted (-10)."""
    totals = [c for c in failed if c.group is None][:_MEASURES_IN_A_MESSAGE]
    first, *others = shown = totals + [c for c in failed if c.group is not None][:_MEASURES_IN_A_MESSAGE]
    parts = [f"{_what(first)} is {_cut(first.actual)} at {where}, against {_cut(first.expected)} {against}{_by(first)}"]
    if _is_hash(first):
        parts = [f"{_what(first)} at {where} is not what it is {against}"]
    parts += [
        f"{_what(c)} differs" if _is_hash(c) else f"{_what(c)} is {_cut(c.actual)} against {_cut(c.expected)}{_by(c)}"
        for c in others
    ]
    if len(failed) > len(shown):
        parts.append(f"{len(failed) - len(shown):,} more differ")
    return "; ".join(parts)


def amount(failed: Sequence[Comparison]) -> str:
    return ";".join(f"{_what(c)}={_cut(c.difference or c.actual)}" for c in failed[:_MEASURES_IN_A_MESSAGE])


def _what(comparison: Comparison) -> str:
    return groups.subject(comparison.measure, comparison.group and _cut(comparison.group))


def _is_hash(comparison: Comparison) -> bool:
    return kind_of(comparison.measure).modulus is not None


def _by(comparison: Comparison) -> str:
    difference = comparison.difference
    return "" if difference is None else f" ({difference if difference.startswith('-') else '+' + difference})"


def _cut(value: str | None) -> str:
    text = value or '""'
    return text if len(text) <= _CHARACTERS_OF_A_VALUE else text[:_CHARACTERS_OF_A_VALUE] + "…"
