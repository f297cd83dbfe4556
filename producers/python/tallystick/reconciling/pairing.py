"""Reading both sides, and settling how each pair of columns is compared."""

from collections.abc import Sequence

from tallystick.errors import MeasureError
from tallystick.reconciling import aligning, comparing, matching
from tallystick.reconciling.aligning import Way
from tallystick.reconciling.matching import Matched
from tallystick.reconciling.sides import InDatabase, Pulled
from tallystick.reconciling.terms import Terms
from tallystick.sources import operands
from tallystick.sources.base import Selection, Source
from tallystick.sources.databases.base import Database
from tallystick.sources.measuring import refuse_unless_it_can_stay
from tallystick.sources.operands import NUMBERS


def matched(sources: Sequence[Source], terms: Terms) -> tuple[Matched, list[Selection]]:
    source, target = (matching.Side(one.label, one.columns()) for one in sources)
    columns = matching.matched(source, target, terms)
    columns.places(terms.leeway.round)
    for side, one in enumerate(sources):
        one.keyed_by(columns.names(side)[: columns.keys])
    aliases = matching.aliases(terms.rename, target) if terms.where else {}
    return columns, [
        Selection(columns.names(0), terms.where, with_version=terms.settle is not None),
        Selection(columns.names(1), terms.target_where or terms.where, aliases),
    ]


def paired(sources: Sequence[Source], selections: Sequence[Selection], columns: Matched, terms: Terms) -> list[Pulled]:
    sides = aligned(sources, selections, columns, terms)
    ways = zip(*(side.operands for side in sides), strict=True)
    spelled = {n for n, (first, second) in enumerate(ways) if comparing.needs_fields((first, second))}
    for side in sides:
        if not isinstance(side, InDatabase):
            side.spell(spelled)
    return sides


def aligned(sources: Sequence[Source], selections: Sequence[Selection], columns: Matched, terms: Terms) -> list[Pulled]:
    """For a caller that works out each field only once anyway."""
    sides = [_side(*one, columns, terms) for one in zip(sources, selections, "st", strict=True)]
    places = dict(zip(columns.places(terms.leeway.round), terms.leeway.round.values(), strict=True))
    workspace, tables, chosen = sides[0].workspace, [side.table for side in sides], list[Way]()
    for n, way in enumerate(_guessed(sides)):
        way = aligning.aligned(*way) if not terms.in_database else _aligned_in_place(sides, n, way)
        if n in places and not all(operand.kind in NUMBERS for operand in way):
            raise MeasureError(f"{columns.pairs[n][0]} does not hold numbers, so it cannot be rounded.")
        ways = aligning.ways(way, places.get(n), terms.leeway)[: 1 if terms.in_database else None]
        chosen.append(comparing.best(workspace, tables, chosen[: columns.keys], ways))
    for place, side in enumerate(sides):
        side.operands = [way[place] for way in chosen]
        if isinstance(side, InDatabase):
            side.take_off({side.names[n]: count for n, count in places.items()}, terms.leeway)
    return sides


def _side(source: Source, selection: Selection, prefix: str, columns: Matched, terms: Terms) -> Pulled:
    if terms.in_database:
        refuse_unless_it_can_stay(source)
    kind = InDatabase if terms.in_database and isinstance(source, Database) else Pulled
    return kind(source, selection, columns.keys, prefix)


def _guessed(sides: Sequence[Pulled]) -> list[Way]:
    """Where neither side has a type, the values tell it."""
    ways: list[Way] = list(zip(sides[0].operands, sides[1].operands, strict=True))
    places = [n for n, (first, second) in enumerate(ways) if first.kind == second.kind == "untyped"]
    tables = [(side.workspace.duck.table(side.table), side.operands) for side in sides]
    guesses = (operands.guesses(table, [columns[n] for n in places]) for table, columns in tables)
    kinds = {n: aligning.kind_for(ours, theirs) for n, ours, theirs in zip(places, *guesses, strict=True)}
    floats = [n for n in places if kinds[n] == "float"]
    exact = {n for table, columns in tables for n in operands.beyond_floats(table, {n: columns[n] for n in floats})}
    for n, kind in kinds.items():
        first, second = (
            o.read_as("decimal")._replace(mark="decimal({})") if n in exact else o.read_as(kind) for o in ways[n]
        )
        ways[n] = first, second
    return ways


def _aligned_in_place(sides: Sequence[Pulled], n: int, way: Way) -> Way:
    """A database hashes a column as its own type, so there it cannot be read as another."""
    found = aligning.aligned(*way)
    staying = {place: side.source for place, side in enumerate(sides) if isinstance(side, InDatabase)}
    types = {(type(source), source.declared[sides[place].names[n]].type) for place, source in staying.items()}
    if len(staying) == 2 and len(types) == 1 and way[0].kind != "nested":
        return (way[0].read_as("text"), way[1].read_as("text")) if way[0].kind == "json" else way
    for place, source in staying.items():
        name = sides[place].names[n]
        if (found[place].mark != "{}" and found[place].kind != "uuid") or way[place].kind == "nested":
            raise MeasureError(
                f"{name} is {source.declared[name].type} in {source.label}, which cannot be compared there with what "
                f"the other side holds. Pass --ignore {name}, or leave out --in-database."
            )
    return found
