"""The contents of partitions, added up in a form from which one can be taken away again."""

from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from types import MappingProxyType
from typing import NamedTuple

from msgspec.structs import replace

from tallystick_schemas import limits
from tallystick_schemas.figures.balance import Comparison
from tallystick_schemas.figures.exact import EXACT, ZERO, number, plain
from tallystick_schemas.figures.measures import Figures, GroupKey, Groups, combine, is_empty, kind_of, shared_columns
from tallystick_stream.fold.messages.to_subjects import Read
from tallystick_stream.fold.subjects import reads
from tallystick_stream.fold.subjects.versions import Content

Tally = dict[str, Decimal]
"""`=m` is the sum of measure m, `~m` its rounding, and `#m` how many partitions have it, out of `#`. `?` is how many
have no known total."""

_ONE = Decimal(1)


class Sum(NamedTuple):
    totals: Tally
    by: tuple[str, ...] = ()
    groups: Mapping[GroupKey, Tally] = MappingProxyType({})
    ungrouped: int = 0
    """How many of the partitions do not have those columns."""

    @property
    def has_unknown(self) -> bool:
        return bool(self.totals.get("?"))

    def shifted(self, old: Content, new: Content) -> "Sum":
        """With one partition's content in place of another."""
        totals = _plus(_plus(self.totals, _tally(new), EXACT.add), _tally(old), EXACT.subtract)
        if not self.by:
            return Sum(totals)
        groups = dict(self.groups)
        lacking = _add_groups(groups, self.by, new, EXACT.add) - _add_groups(groups, self.by, old, EXACT.subtract)
        return Sum(totals, self.by, groups, self.ungrouped + lacking)

    def figures(self) -> Figures:
        """The measures that every partition has."""
        if not self.by or self.ungrouped:
            return _figures(self.totals)
        rows = {key: _figures(tally) for key, tally in self.groups.items() if tally["#"]}
        return replace(_figures(self.totals), groups=Groups(list(self.by), rows))

    def content(self, remainder: Figures | None) -> Content:
        if remainder is not None:
            return Content(combine([self.figures(), remainder]), True)
        return Content(self.figures(), bool(self.totals.get("#")) and not self.has_unknown)

    def matching(self, read: Read, remainder: Figures | None) -> tuple[Comparison, ...]:
        """Most sums that a read is tried against differ in their totals, which are far cheaper to compare."""
        of_totals = reads.matching(read, Sum(self.totals).content(remainder))
        return reads.matching(read, self.content(remainder)) if of_totals and self.by else of_totals


def for_read(totals: Tally, read: Read, contents: Iterable[Content]) -> Sum:
    """Only the totals are kept up. For a read with groups, those of the partitions' `contents` are added up here."""
    if read.figures.groups is None:
        return Sum(totals)
    held = [content for content in contents if content.figures is not None and not is_empty(content.figures)]
    renames, wanted = read.rule.renames or {}, read.figures.groups.by
    shared = shared_columns([content.figures for content in held if content.figures])
    by = tuple(column for column in shared if renames.get(column, column) in wanted)
    groups: dict[GroupKey, Tally] = {}
    for content in held if by else ():
        if _add_groups(groups, by, content, EXACT.add) or len(groups) > limits.GROUPS:
            return Sum(totals)
    return Sum(totals, by, groups)


def _add_groups(
    groups: dict[GroupKey, Tally], by: tuple[str, ...], content: Content, add: Callable[[Decimal, Decimal], Decimal]
) -> bool:
    """Return whether the content has rows, and no groups by those columns."""
    if content.figures is None or is_empty(content.figures):
        return False
    own = content.figures.groups
    if own is None or own.rows is None or not set(by) <= set(own.by):
        return True
    for key, row in own.keyed_by(by).items():
        groups[key] = _plus(groups.get(key, {}), _tally(Content(row, True)), add)
    return False


def _tally(content: Content) -> Tally:
    if content.figures is None:
        return {}
    tally = {"#": _ONE} if content.known else {"#": _ONE, "?": _ONE}
    for name, text in content.figures.measures.items():
        if kind_of(name).adds and (value := number(text)) is not None:
            tally["=" + name], tally["#" + name] = value, _ONE
    return tally | {"~" + name: Decimal(bound) for name, bound in (content.figures.rounding or {}).items()}


def _plus(tally: Tally, other: Tally, add: Callable[[Decimal, Decimal], Decimal]) -> Tally:
    return tally | {key: add(tally.get(key, ZERO), value) for key, value in other.items()}


def _figures(tally: Tally) -> Figures:
    measures, rounding = {}, {}
    for key, value in tally.items():
        name = key[1:]
        if key[0] == "=" and tally["#" + name] == tally["#"]:
            modulus = kind_of(name).modulus
            measures[name] = plain(value) if modulus is None else str(int(value) % modulus)
            if bound := tally.get("~" + name):
                rounding[name] = plain(bound)
    return Figures(measures, rounding or None)
