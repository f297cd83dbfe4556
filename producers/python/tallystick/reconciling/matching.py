"""Which column of the target stands for each column of the source."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tallystick.errors import ColumnNotFound, MeasureError
from tallystick.measuring.names import path_of
from tallystick.reconciling.terms import Terms

Pair = tuple[str, str]


class Side(NamedTuple):
    label: str
    columns: Sequence[str]


class Matched(NamedTuple):
    pairs: list[Pair]
    """The columns that are read. The key's come first."""
    keys: int
    only_in: dict[str, list[str]]
    """By `source` and `target`, the columns that nothing settles."""

    def names(self, side: int) -> list[str]:
        return [pair[side] for pair in self.pairs]

    def places(self, typed: Iterable[str]) -> list[int]:
        """Of columns that the user named, as either side spells them."""
        names = self.names(0) + self.names(1)
        return [names.index(name) % len(self.pairs) for name in _named(typed, Side("what is compared", names))]


def matched(source: Side, target: Side, terms: Terms) -> Matched:
    """A side with no columns at all is an empty file, and is taken to have the other's."""
    renames = {_one(old, source) if source.columns else old: new for old, new in terms.rename.items()}
    if not source.columns and not target.columns:
        source = source._replace(
            columns=list(dict.fromkeys([*terms.key, *terms.columns, *terms.grouped_by])) or ["column1"]
        )
    source = source if source.columns else source._replace(columns=target.columns)
    target = target if target.columns else target._replace(columns=[renames.get(c, c) for c in source.columns])
    partners = _partners(source.columns, target.columns, {old: _one(new, target) for old, new in renames.items()})

    def paired(typed: Iterable[str]) -> list[Pair]:
        backwards = {theirs: ours for ours, theirs in partners.items()}
        names = _named(typed, Side(source.label, [*source.columns, *(n for n in backwards if n not in partners)]))
        for name in names:
            if name not in partners and name not in backwards:
                raise ColumnNotFound(
                    f"{_absent(name, target)} If it has another name there, pass --rename {name}=NAME."
                )
        return [(name, partners[name]) if name in source.columns else (backwards[name], name) for name in names]

    key = list(dict.fromkeys(paired(terms.key)))
    ignored = {name.lower() for name in _named(terms.ignore, Side("either side", [*source.columns, *target.columns]))}
    if clash := [ours for ours, theirs in key if {ours.lower(), theirs.lower()} & ignored]:
        raise MeasureError(f"{clash[0]} is in the key, so it cannot be ignored.")
    measured = [".".join(path_of(name)) for measure in terms.measures for name in measure.columns if name != "*"]
    named = paired([*terms.columns, *measured, *terms.grouped_by])
    is_all = not terms.columns and (not terms.measures or any("*" in measure.columns for measure in terms.measures))
    rest = [pair for pair in partners.items() if is_all and not {name.lower() for name in pair} & ignored]
    if is_all and not key and not rest:
        raise MeasureError(f"{source.label} and {target.label} have no column in common. See --rename.")
    alone = {
        "source": [name for name in source.columns if name not in partners],
        "target": [name for name in target.columns if name not in partners.values()],
    }
    only_in = {side: [n for n in names if is_all and n.lower() not in ignored] for side, names in alone.items()}
    pairs = list(dict.fromkeys([*key, *rest, *named])) or [(source.columns[0], target.columns[0])]
    return Matched(pairs, len(key), {side: names for side, names in only_in.items() if names})


def aliases(renames: Mapping[str, str], target: Side) -> dict[str, str]:
    """The source's names for the target's columns, so that one condition serves both sides."""
    taken = {name.lower() for name in target.columns}
    return {old: _one(new, target) for old, new in renames.items() if target.columns and old.lower() not in taken}


def _partners(source: Sequence[str], target: Sequence[str], renames: Mapping[str, str]) -> dict[str, str]:
    """Renames first, then the same spelling, then any case."""
    if len(set(renames.values())) < len(renames):
        raise MeasureError("Two columns are renamed to one name.")
    found = dict(renames)
    for spelling in (str, str.casefold):
        free = {spelling(name): name for name in set(target) - set(found.values())}
        found |= {name: free.pop(spelling(name)) for name in source if name not in found and spelling(name) in free}
    return {name: found[name] for name in source if name in found}


def _named(typed: Iterable[str], side: Side) -> list[str]:
    """A list with commas is several names, unless a column is called just that."""
    known = {name.casefold() for name in side.columns}
    names = (
        part for text in typed for part in ([text] if text.casefold() in known else map(str.strip, text.split(",")))
    )
    return [_one(name, side) for name in names]


def _one(name: str, side: Side) -> str:
    found = [name] if name in side.columns else [c for c in side.columns if c.casefold() == name.casefold()]
    if not found:
        raise ColumnNotFound(_absent(name, side))
    return found[0]


def _absent(name: str, side: Side) -> str:
    text = str(ColumnNotFound.among(name, list(dict.fromkeys(side.columns))))
    return text.replace("the data has no column", f"In {side.label} there is no column", 1)
