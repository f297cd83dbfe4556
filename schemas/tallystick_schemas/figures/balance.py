"""The balance rule: a checkpoint, with those in `plus`, must equal the sum of those in `after`."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from tallystick_schemas.figures.exact import EXACT, ZERO, number, plain
from tallystick_schemas.figures.measures import AT_LEAST, NOT_FINITE, Figures, add, kind_of, rounding_of

Expect = Literal["same", "subset", "any"]


class Rule(Struct, array_like=True, frozen=True, gc=False):
    """What a step says of itself."""

    expect: Expect = "same"
    keeps: list[str] | None = None
    renames: dict[str, str] | None = None
    tolerance: dict[str, str] | str | None = None


class Comparison(Struct, array_like=True, frozen=True, gc=False):
    """One check. `ok` is None when it was called for and could not be made."""

    measure: str
    expected: str | None
    actual: str | None
    difference: str | None
    ok: bool | None
    reason: str | None = None
    tolerance: str | None = None


def judge(
    rule: Rule,
    actual: Figures,
    after: Sequence[Figures],
    plus: Sequence[Figures] = (),
    *,
    in_parts: bool = False,
) -> list[Comparison]:
    """Judge one step. `in_parts` says that a side was itself summed from shards."""
    if rule.expect == "any" or not after:
        return []
    if rule.renames:
        after = [_renamed(side, rule.renames) for side in after]
        plus = [_renamed(side, _unapplied(rule.renames, side)) for side in plus]
    in_parts = in_parts or len(after) > 1 or bool(plus)
    results, ours = [], [actual, *plus]
    for measure in _named(rule, after):
        kind = kind_of(measure)
        if (rule.expect == "subset" and not kind.only_falls) or (in_parts and not kind.adds):
            continue
        results.append(_check(rule, measure, ours, after))
    return results


def judge_read(rule: Rule, read: Figures, content: Figures) -> list[Comparison]:
    """Compare a read with stored content, on what both measured: a reader need not repeat every measure."""
    if AT_LEAST in content.measures and "count" in read.measures and rule.expect == "same":
        return [_against_floor(rule, read, content.measures[AT_LEAST])]
    if rule.renames:
        content = _renamed(content, _unapplied(rule.renames, content))
    keeps = rule.keeps if rule.keeps is not None else content.measures
    kept = {(rule.renames or {}).get(name, name) for name in keeps}
    return [
        _check(rule, measure, [read], [content])
        for measure in read.measures
        if measure in kept and measure in content.measures and (rule.expect == "same" or kind_of(measure).only_falls)
    ]


def _against_floor(rule: Rule, read: Figures, floor: str) -> Comparison:
    found = _check(rule, "count", [read], [Figures({"count": floor})])
    if found.ok is False and Decimal(found.difference or 0) > 0:
        return Comparison("count", None, found.actual, None, None, "the write may have replaced only some partitions")
    return found


def unchecked(actual: Figures | None, reason: str) -> list[Comparison]:
    """Say of each measure why it could not be compared."""
    if actual is None or not actual.measures:
        return [Comparison("count", None, None, None, None, reason)]
    return [Comparison(name, None, value, None, None, reason) for name, value in actual.measures.items()]


def _named(rule: Rule, after: Sequence[Figures]) -> Iterable[str]:
    if rule.keeps is not None:
        renames = rule.renames or {}
        new_names = set(renames.values())
        return dict.fromkeys(name if name in new_names else renames.get(name, name) for name in rule.keeps)
    if len(after) == 1:
        return after[0].measures
    return dict.fromkeys(name for side in after for name in side.measures)


def _unapplied(renames: dict[str, str], side: Figures) -> dict[str, str]:
    """A side may have been measured before the rename or after it."""
    return {old: new for old, new in renames.items() if new not in side.measures or new in renames}


def _renamed(side: Figures, renames: dict[str, str]) -> Figures:
    def apply(values: dict[str, str]) -> dict[str, str]:
        # A renamed column replaces one that already had the new name.
        kept = {name: value for name, value in values.items() if name not in renames}
        return kept | {renames[name]: value for name, value in values.items() if name in renames}

    return Figures(apply(side.measures), side.rounding and apply(side.rounding))


def _total(measure: str, sides: Sequence[Figures]) -> str | None:
    values = [side.measures[measure] for side in sides if measure in side.measures]
    return add(measure, values) if len(values) == len(sides) else None


def _check(rule: Rule, measure: str, ours: Sequence[Figures], theirs: Sequence[Figures]) -> Comparison:
    expected = theirs[0].measures.get(measure) if len(theirs) == 1 else _total(measure, theirs)
    actual = ours[0].measures.get(measure) if len(ours) == 1 else _total(measure, ours)
    if expected is None:
        return Comparison(measure, None, actual, None, None, f"an earlier checkpoint has no {measure}")
    if actual is None:
        where = "a checkpoint in plus" if measure in ours[0].measures else "this checkpoint"
        return Comparison(measure, expected, None, None, None, f"{measure} is not measured at {where}")
    tolerance = rule.tolerance.get(measure) if isinstance(rule.tolerance, dict) else rule.tolerance
    adds = kind_of(measure).adds
    if adds and expected == actual and expected not in NOT_FINITE:
        return Comparison(measure, expected, actual, "0", True, None, tolerance)
    wanted, found = number(expected), number(actual)
    if wanted is None or found is None:
        if adds and (expected in NOT_FINITE or actual in NOT_FINITE):
            return Comparison(measure, expected, actual, None, None, f"{measure} is not a finite number")
        same = expected == actual
        return Comparison(measure, expected, actual, None, same, None if same else "the values differ")
    difference = EXACT.subtract(found, wanted)
    reason = None
    if difference and (modulus := kind_of(measure).modulus):
        return _of_other_rows(measure, expected, actual, int(difference) % modulus, tolerance)
    if difference:
        allowed = None if tolerance is None else allowance(tolerance, wanted)
        reason = _objection(rule.expect, difference, allowed, rounding_of(measure, [*ours, *theirs]))
    return Comparison(measure, expected, actual, plain(difference), reason is None, reason, tolerance)


def _of_other_rows(measure: str, expected: str, actual: str, difference: int, tolerance: str | None) -> Comparison:
    """How far apart two hashes are says nothing, so one cannot tell a change that is allowed from any other."""
    if difference and tolerance is not None and allowance(tolerance, Decimal(1)):
        reason = "the step has a tolerance, and a fingerprint cannot tell how far a value moved"
        return Comparison(measure, expected, actual, None, None, reason, tolerance)
    return Comparison(
        measure, expected, actual, str(difference), not difference, "the rows differ" if difference else None
    )


def allowance(tolerance: str, expected: Decimal) -> Decimal:
    if tolerance.endswith("%"):
        return EXACT.divide(EXACT.multiply(expected.copy_abs(), Decimal(tolerance[:-1])), 100)
    return Decimal(tolerance)


def _objection(expect: Expect, difference: Decimal, allowed: Decimal | None, rounding: Decimal) -> str | None:
    size = EXACT.subtract(difference.copy_abs(), rounding.copy_abs())
    if size <= ZERO:
        return None
    if expect == "subset":
        if difference > ZERO:
            return "a subset cannot grow"
        return "it fell by more than the tolerance" if allowed is not None and size > allowed else None
    if allowed is None:
        return "the figures differ"
    return "the figures differ by more than the tolerance" if size > allowed else None
