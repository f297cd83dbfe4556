"""Measuring by groups. The totals are those of the groups added up, so the rows are scanned once."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeAlias
from uuid import UUID

from tallystick import wire
from tallystick.errors import MeasureError
from tallystick.measuring import texts
from tallystick.measuring.catalog import Result, is_missing, of_no_rows
from tallystick.measuring.names import Measure, path_of, spell
from tallystick_schemas import limits
from tallystick_schemas.figures.measures import GroupKey

By: TypeAlias = str | Iterable[str] | None

GROUPS = "by"
"""Among measures, the function of the one that asks for groups. Among results, the name of its answer."""


class GroupResults(NamedTuple):
    by: tuple[str, ...]
    rows: dict[GroupKey, dict[str, Result]]

    def plus(self, other: "GroupResults") -> "GroupResults":
        for key, results in other.rows.items():
            self.add(key, results)
        return self

    def text(self) -> str:
        return str(len(self.rows))

    def add(self, key: GroupKey, results: dict[str, Result]) -> None:
        earlier = self.rows.get(key)
        self.rows[key] = results if earlier is None else {name: earlier[name].plus(results[name]) for name in results}
        if len(self.rows) > limits.GROUPS:
            raise too_many()

    def total(self, measure: Measure) -> Result:
        parts = [results[measure.name] for results in self.rows.values()]
        return reduce(lambda first, second: first.plus(second), parts) if parts else of_no_rows(measure)


def columns_in(*given: By) -> tuple[str, ...]:
    """The columns of `by` and `partition_by` together, each in one spelling."""
    names = [name for names in given if names is not None for name in ([names] if isinstance(names, str) else names)]
    if not all(isinstance(name, str) and name.strip() not in ("", "*") for name in names):
        raise MeasureError('Groups need the names of their columns, as in by="currency" or by=["day", "currency"].')
    columns = tuple(dict.fromkeys(spell(path_of(wire.name("by", name))) for name in names))
    if len(columns) > limits.GROUP_COLUMNS:
        raise MeasureError(f"{len(columns):,} columns to group by are more than the limit of {limits.GROUP_COLUMNS}.")
    return columns


def in_groups(measures: Sequence[Measure], by: Sequence[str]) -> tuple[Measure, ...]:
    """The measures, with the request to take them by these columns too. It goes wherever measures do."""
    return (*measures, Measure(GROUPS, GROUPS, tuple(by))) if by else tuple(measures)


def needs_all_rows(measure: Measure) -> bool:
    """Its total cannot be had from those of the groups."""
    return measure.function == "distinct" or measure.sketch is not None


def key_of(values: Iterable[Any]) -> GroupKey:
    return tuple(map(_key_text, values))


def too_many() -> MeasureError:
    return MeasureError(f"The data has more than {limits.GROUPS:,} groups, which is the limit. Group by less.")


def _key_text(value: Any) -> str | None:
    """The same on every engine. A date is the time at which it starts, which is how pandas holds one."""
    if is_missing(value):
        return None
    if isinstance(value, str | UUID):
        return wire.text(texts.extreme_text(str(value))).replace("\0", "\\0")
    return texts.extreme_text(value).removesuffix("T00:00:00")
