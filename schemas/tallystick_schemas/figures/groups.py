"""Figures by group: how a group is named, and the rule that groups add up to their totals."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from tallystick_schemas import limits
from tallystick_schemas.figures.exact import EXACT
from tallystick_schemas.figures.measures import NOT_FINITE, Figures, GroupKey, Groups, add, kind_of, rounding_of


def spell(by: Sequence[str], key: GroupKey) -> str:
    """Such as `currency=EUR/day=1`, which is also how a partition is written."""
    pairs = sorted(zip(by, key, strict=True), key=lambda pair: pair[0])
    return "/".join(f"{column}={'null' if value is None else value}" for column, value in pairs)


def subject(measure: str, group: str | None) -> str:
    """What a check is of, such as `count of currency=EUR`."""
    return measure if group is None else f"{measure} of {group}"


def gathered(by: Sequence[str], rows: Iterable[tuple[GroupKey, Figures]], totals: Figures) -> Groups:
    """Raise ValueError unless the groups are distinct, few enough, and add up to the totals."""
    if len(set(by)) < len(by):
        raise ValueError("a column is named twice")
    found: dict[GroupKey, Figures] = {}
    for key, figures in rows:
        if len(key) != len(by):
            raise ValueError(f"the key {limits.quoted(list(key))} needs one value for each of {', '.join(by)[:200]}")
        if key in found:
            raise ValueError(f"{spell(by, key)[:200]} is given twice")
        found[key] = figures
    if len(found) > limits.GROUPS:
        raise ValueError(f"{len(found):,} groups are more than the limit of {limits.GROUPS:,}; group by less")
    named = dict.fromkeys(name for figures in found.values() for name in figures.measures) if found else totals.measures
    for measure in named:
        _refuse_unless_it_adds_up(measure, by, found, totals)
    return Groups(list(by), found)


def _refuse_unless_it_adds_up(
    measure: str, by: Sequence[str], rows: Mapping[GroupKey, Figures], totals: Figures
) -> None:
    if measure not in totals.measures:
        raise ValueError(f"{measure[:80]} is in a group and not in measures; give its total too")
    for key, figures in rows.items():
        if measure not in figures.measures:
            raise ValueError(f"{spell(by, key)[:200]} has no {measure[:80]}; give every group the same measures")
    if not kind_of(measure).adds:
        return
    total, added = totals.measures[measure], add(measure, ["0", *(row.measures[measure] for row in rows.values())])
    if total in NOT_FINITE:
        return
    allowed = rounding_of(measure, [totals, *rows.values()])
    if added in NOT_FINITE or EXACT.subtract(Decimal(added), Decimal(total)).copy_abs() > allowed:
        raise ValueError(f"{measure[:80]} adds up to {added} over the groups, and its total is {total}")
