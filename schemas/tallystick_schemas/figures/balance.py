"""The balance rule: a checkpoint, with those in `plus`, must equal the sum of those in `after`."""

from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from tallystick_schemas import limits
from tallystick_schemas.figures import groups
from tallystick_schemas.figures.exact import EXACT, ZERO, number, plain
from tallystick_schemas.figures.measures import (
    AT_LEAST,
    IF_WIDENED,
    NOT_FINITE,
    Figures,
    Groups,
    add,
    kind_of,
    rounding_between,
    shared_columns,
)

Expect = Literal["same", "subset", "any"]
T = TypeVar("T")

_MEASURES_SHOWN = 8
_NO_MEASURE = "no measure of the earlier checkpoint carries over this step; take one that adds up, such as count"
_NO_MEASURE_FOR_A_FILTER = "a filter is checked on count or abs_sum; take one of them, or give it a tolerance"

# A date is the time at which it starts, as in a fingerprint. pandas writes such a time as a date.
_MIDNIGHT = "T00:00:00"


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
    group: str | None = None
    """Such as `currency=EUR`. None for the totals."""

    @property
    def subject(self) -> str:
        return groups.subject(self.measure, self.group)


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
        return list(_alone(rule, actual, follows=bool(after)).values())
    misnamed = _misnamed(rule, [actual, *plus, *after], after)
    if rule.renames:
        after = [_renamed(side, rule.renames) for side in after]
        plus = [_renamed(side, _unapplied(rule.renames, side)) for side in plus]
    in_parts = in_parts or len(after) > 1 or bool(plus)
    results, ours, called_for = {}, [actual, *plus], _called_for(rule, after)
    for measure in called_for:
        if not in_parts or kind_of(measure).adds:
            results[measure] = _check(rule, measure, ours, after)
        elif measure in _tolerances(rule):
            results[measure] = _not_made(measure, actual, f"{measure} does not add up, so parts cannot be held to it")
    by_group = _by_group(rule, results.values(), ours, after) if actual.groups else []
    results |= misnamed
    if not results:
        return unchecked(actual, _NO_MEASURE_FOR_A_FILTER if rule.expect == "subset" else _NO_MEASURE)
    if actual.unread:
        results |= {name: _unread(name, None, actual) for name in actual.unread if name not in results}
    return [*results.values(), *by_group]


def keeps_nothing(rule: Rule, results: Sequence[Comparison]) -> bool:
    """Whether a filter with no bound has dropped every row, which any filter that is broken could do as well."""
    if rule.expect != "subset" or rule.tolerance is not None or any(result.ok is False for result in results):
        return False
    passed = [result for result in results if result.ok and result.group is None]
    telling = [result for result in passed if result.measure == "count"] or passed
    return not any(number(c.actual or "0") for c in telling) and any(number(c.expected or "0") for c in telling)


def judge_read(rule: Rule, read: Figures, content: Figures) -> list[Comparison]:
    """Compare a read with stored content, on what both measured: a reader need not repeat every measure."""
    if AT_LEAST in content.measures and "count" in read.measures and rule.expect == "same":
        return [_against_floor(rule, read, content.measures[AT_LEAST])]
    if rule.renames:
        content = _renamed(content, _unapplied(rule.renames, content))
    shared = Figures({name: value for name, value in content.measures.items() if name in read.measures})
    called_for = _called_for(rule, [shared])
    # A sum that left values out is already unchecked in the run that took it.
    unread = {*(read.unread or ()), *(content.unread or ())}
    totals = [
        _check(rule, measure, [read], [content])
        for measure in read.measures
        if measure in called_for and measure in shared.measures and measure not in unread
    ]
    # Content that has outgrown the limit of groups is compared on its totals.
    if read.groups and content.groups and content.groups.rows is not None:
        return totals + _by_group(rule, totals, [read], [content])
    return totals


def _by_group(
    rule: Rule, totals: Iterable[Comparison], ours: Sequence[Figures], theirs: Sequence[Figures]
) -> list[Comparison]:
    """Each group as the totals were judged, by the columns and on the measures that every side has."""
    if not (by := shared_columns([*ours, *theirs])):
        return []
    grouped = [side.groups for side in (*ours, *theirs) if side.groups]
    measures = [result.measure for result in totals if result.ok is not None]
    if any(side.rows is None for side in grouped):
        reason = f"its shards have more than {limits.GROUPS:,} groups together, which is the limit; group by less"
        return [Comparison(measure, None, None, None, None, reason, None, "/".join(by)) for measure in measures]
    sides = [side.keyed_by(by) for side in grouped]
    measures = [name for name in measures if all(name in row.measures for side in sides for row in side.values())]
    no_rows = Figures({name: "" if name.startswith(("min(", "max(")) else "0" for name in measures})
    results = []
    for key in dict.fromkeys(key for side in sides for key in side):
        rows, name = [side.get(key, no_rows) for side in sides], groups.spell(by, key)
        mine, others = rows[: len(ours)], rows[len(ours) :]
        results += [replace(_check(rule, measure, mine, others), group=name) for measure in measures]
    return results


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


def _not_made(measure: str, actual: Figures, reason: str) -> Comparison:
    return Comparison(measure, None, actual.measures.get(measure), None, None, reason)


def _alone(rule: Rule, actual: Figures, *, follows: bool) -> dict[str, Comparison]:
    """What can be said of a checkpoint that is compared with no earlier one."""
    found = {name: _unread(name, None, actual) for name in actual.unread or ()}
    if rule.expect != "any":
        return found | _misnamed(rule, [actual], ())
    if follows and rule.tolerance is not None:
        return {c.measure: c for c in unchecked(actual, "its tolerance bounds nothing while its expect is any")} | found
    return found


def _misnamed(rule: Rule, sides: Sequence[Figures], after: Sequence[Figures]) -> dict[str, Comparison]:
    """A name that is no measure would leave the user believing in a check that is not made."""
    if rule.keeps is None and not rule.renames and not isinstance(rule.tolerance, dict):
        return {}
    renames, taken = rule.renames or {}, dict.fromkeys(name for side in sides for name in side.measures)
    if after:
        wrong = {old: "renames" for old in renames if not any(old in _names_in(side) for side in after)}
    else:
        wrong = {new: "renames" for new in renames.values() if new not in _names_in(sides[0])}
    for option, names in (("keeps", rule.keeps or ()), ("tolerance", _tolerances(rule))):
        wrong |= {name: option for name in names if name not in taken and renames.get(name) not in taken}
    known = ", ".join(list(taken)[:_MEASURES_SHOWN]) or "none"
    return {
        name: _not_made(name, sides[0], f"{option} names {name}, which is not measured; take it, or name: {known}")
        for name, option in wrong.items()
    }


def _names_in(side: Figures) -> Collection[str]:
    """What a rename may name."""
    return [*side.measures, *side.groups.by] if side.groups else side.measures


def _falls(rule: Rule, measure: str) -> bool:
    """Whether dropping rows cannot raise it. A count stays one under the name of a sum."""
    if kind_of(measure).only_falls or not rule.renames:
        return kind_of(measure).only_falls
    return any(new == measure and kind_of(old).only_falls for old, new in rule.renames.items())


def _called_for(rule: Rule, after: Sequence[Figures]) -> Collection[str]:
    """The measures that the step speaks of, by their new names. `after` is already renamed."""
    names: Collection[str]
    if rule.keeps is not None:
        names = dict.fromkeys(_new_name(rule, name) for name in rule.keeps)
    elif len(after) == 1:
        names = after[0].measures
    else:
        names = dict.fromkeys(name for side in after for name in side.measures)
    if rule.expect == "subset":
        falling = [name for name in names if _falls(rule, name)]
        # A bare amount is in the unit of the rows where they are counted, and would mean nothing for a sum.
        bounds_sums = isinstance(rule.tolerance, str) and (rule.tolerance.endswith("%") or not falling)
        names = [name for name in names if _falls(rule, name) or (bounds_sums and kind_of(name).is_amount)]
    return dict.fromkeys([*names, *_tolerances(rule)]) if isinstance(rule.tolerance, dict) else names


def _new_name(rule: Rule, name: str) -> str:
    return name if not rule.renames or name in rule.renames.values() else rule.renames.get(name, name)


def _tolerances(rule: Rule) -> dict[str, str]:
    """Those that are given by measure."""
    if not isinstance(rule.tolerance, dict):
        return {}
    return (
        {_new_name(rule, name): amount for name, amount in rule.tolerance.items()} if rule.renames else rule.tolerance
    )


def _unread(measure: str, expected: str | None, ours: Figures, others: Sequence[Figures] = ()) -> Comparison:
    count = sum((side.unread or {}).get(measure, 0) for side in (ours, *others))
    reason = f"{measure} left out {count:,} value(s) that are not numbers; clean or cast the column before measuring it"
    return Comparison(measure, expected, ours.measures.get(measure), None, None, reason)


def _unapplied(renames: dict[str, str], side: Figures) -> dict[str, str]:
    """A side may have been measured before the rename or after it."""
    return {old: new for old, new in renames.items() if new not in _names_in(side) or new in renames}


def _renamed(side: Figures, renames: dict[str, str]) -> Figures:
    names = renames | {IF_WIDENED + old: IF_WIDENED + new for old, new in renames.items()}

    def apply(values: dict[str, T]) -> dict[str, T]:
        # A renamed column replaces one that already had the new name.
        kept = {name: value for name, value in values.items() if name not in names}
        return kept | {names[name]: value for name, value in values.items() if name in names}

    def of(figures: Figures, grouped: Groups | None = None) -> Figures:
        rounding, unread = figures.rounding and apply(figures.rounding), figures.unread and apply(figures.unread)
        return Figures(apply(figures.measures), rounding, None, unread, grouped)

    if side.groups is None:
        return of(side)
    rows = side.groups.rows and {key: of(row) for key, row in side.groups.rows.items()}
    return of(side, Groups([renames.get(column, column) for column in side.groups.by], rows))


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
    for side in (*ours, *theirs):
        if side.unread and measure in side.unread:
            return _unread(measure, expected, ours[0], [*ours[1:], *theirs])
    tolerance = _tolerances(rule).get(measure) if isinstance(rule.tolerance, dict) else rule.tolerance
    adds = kind_of(measure).adds
    if adds and expected == actual and expected not in NOT_FINITE:
        return Comparison(measure, expected, actual, "0", True, None, tolerance)
    wanted, found = number(expected), number(actual)
    if wanted is None or found is None:
        if adds and (expected in NOT_FINITE or actual in NOT_FINITE):
            return Comparison(measure, expected, actual, None, None, f"{measure} is not a finite number")
        same = expected.removesuffix(_MIDNIGHT) == actual.removesuffix(_MIDNIGHT)
        return Comparison(measure, expected, actual, None, same, None if same else "the values differ")
    difference = EXACT.subtract(found, wanted)
    reason = None
    if difference and (modulus := kind_of(measure).modulus):
        return _of_other_rows(measure, expected, actual, int(difference) % modulus, tolerance)
    if difference:
        allowed = None if tolerance is None else allowance(tolerance, wanted)
        # Dropping rows can move a signed sum either way.
        expect = rule.expect if _falls(rule, measure) else "same"
        reason = _objection(expect, difference, allowed, rounding_between(measure, ours, theirs))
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
