"""From two sides to their figures, and the records that differ."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

from tallystick.measuring.catalog import Fingerprint
from tallystick.measuring.names import Measure
from tallystick.measuring.reading import Results, take
from tallystick.reconciling import figures, settling
from tallystick.reconciling.comparing import Comparison
from tallystick.reconciling.records import Record
from tallystick.reconciling.sides import Pulled
from tallystick.reconciling.terms import Terms
from tallystick_schemas.figures import differences, record_keys, sketches

_WIDEST = 1 << 16
_CELLS_A_ROW = 0.5
"""For each of a sketch's parts, with room for a wrong estimate."""


@dataclass
class Outcome:
    results: list[Results]
    comparison: Comparison | None = None
    unsettled: Set[int] = frozenset()
    estimate: int | None = None
    """Of the rows that differ, if they are too many to name where they lie."""

    def records(self, names: Sequence[str], limit: int | None, *, values: bool) -> Iterator[Record]:
        if self.comparison and self.comparison.counts:
            yield from self.comparison.records(names, limit, values=values)


def outcome_of(sides: Sequence[Pulled], measures: Sequence[Sequence[Measure]], terms: Terms) -> Outcome:
    if not sides[0].keys:
        return Outcome([side.results(ours) for side, ours in zip(sides, measures, strict=True)])
    return (_by_sketches if terms.in_database else _by_rows)(sides, measures, terms)


def _by_rows(sides: Sequence[Pulled], measures: Sequence[Sequence[Measure]], terms: Terms) -> Outcome:
    found, unsettled = _compared(sides, terms)
    sides[0].workspace.progress("Taking the figures")
    source = take(sides[0].scan(without=unsettled), measures[0])
    if terms.grouped_by:
        return Outcome([source, take(sides[1].scan(without=unsettled), measures[1])], found, unsettled)
    target = take(sides[1].scan(without=unsettled), measures[1][:-1])
    gone, came = (
        take(side.scan(without=unsettled, table=table), ours[-1:])
        for side, table, ours in zip(sides, found.tables, measures, strict=True)
    )
    target |= figures.shifted({name: source[name] for name in gone}, gone, came)
    return Outcome([source, target], found, unsettled)


def _by_sketches(sides: Sequence[Pulled], measures: Sequence[Sequence[Measure]], terms: Terms) -> Outcome:
    results = [side.results(ours) for side, ours in zip(sides, measures, strict=True)]
    named = _named(sides, [ours[-1] for ours in measures], results)
    if named.estimate is not None:
        return Outcome(results, estimate=named.estimate)
    hashes = {found for one in named.records for found in record_keys.hashes_of(one.key, sides[0].keys)}
    for side in sides:
        side.narrow(hashes)
    found, unsettled = _compared(sides, terms)
    if terms.settle is not None and hashes:
        gone, came = (side.results(ours, found.hashes()) for side, ours in zip(sides, measures, strict=True))
        results[1] = figures.shifted(results[0], gone, came)
    return Outcome(results, found, unsettled)


def _named(sides: Sequence[Pulled], whole: Sequence[Measure], results: Sequence[Results]) -> differences.Differences:
    """If the ledger's sketches are too narrow to name every key, wider ones are taken, which it never sees."""
    width = 0
    while True:
        ours, theirs = (found[measure.name] for found, measure in zip(results, whole, strict=True))
        assert isinstance(ours, Fingerprint) and isinstance(theirs, Fingerprint) and ours.sketch
        named = differences.between([ours.sketch], [theirs.sketch], {whole[0].name: whole[1].name})
        assert named is not None
        is_shown = ours.sketch.mode == "int" and all(record.key != record_keys.UNKNOWN for record in named.records)
        if named.complete and (is_shown or ours.sketch.mode == "hash"):
            return named
        wanted = max(2 * ours.sketch.width, 1 << int(_CELLS_A_ROW * (named.estimate or 0)).bit_length())
        if width == _WIDEST or wanted > 2 * _WIDEST:
            return named
        width = min(wanted, _WIDEST)
        blanks = [m._replace(sketch=sketches.empty(m.name, ours.sketch.key, "hash", width)) for m in whole]
        results = [side.results([measure]) for side, measure in zip(sides, blanks, strict=True)]


def _compared(sides: Sequence[Pulled], terms: Terms) -> tuple[Comparison, Set[int]]:
    source, target = sides

    def compare(unsettled: Set[int]) -> Comparison:
        source.workspace.progress("Comparing")
        ways = list(zip(source.compared, target.compared, strict=True))
        return Comparison(source.workspace, [source.table, target.table], ways, source.keys, unsettled)

    found = compare(frozenset())
    if terms.settle is None or not found.counts:
        return found, frozenset()
    unsettled = settling.settle(source, target, found.hashes(), terms.settle)
    return compare(unsettled), unsettled
