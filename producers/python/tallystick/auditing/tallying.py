"""From findings to spans. Within a cell of the grid, the offsets that went wrong are cut out as a span of their own."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping

from tallystick.auditing.findings import Finding, Findings
from tallystick.auditing.terms import StreamTerms
from tallystick.measuring.keys import fingerprint_of
from tallystick.measuring.names import spell
from tallystick.streaming.tallies import Tally
from tallystick_schemas import spans
from tallystick_schemas.figures.measures import Figures
from tallystick_schemas.figures.sketches import PRIME
from tallystick_schemas.spans import GRID, Range

_COLUMNS_NAMED = 5


def tallies(found: Findings, topic: str, ranges: Mapping[int, Range], stream: StreamTerms) -> dict[int, list[Tally]]:
    """By partition, in order."""
    sides, edges = found.sides, _edges(found)
    shown = zip(sides.source.operands, sides.source.names, strict=True)
    measure = fingerprint_of([operand.mark.replace("{}", spell([name])) for operand, name in shown]).name
    cuts = {partition: list(spans.cut(*span, edges[partition])) for partition, span in ranges.items()}
    sums, unmatched = _sums(found, cuts), _unmatched(sides.columns.only_in)
    made: dict[int, list[Tally]] = {partition: [] for partition in cuts}
    for partition, pieces in cuts.items():
        for start, end in pieces:
            count, total, *moments = sums.get((partition, start), (0, 0))
            figures = {"count": str(count), measure: str(total % PRIME)}
            both = Figures(dict(figures)), Figures(figures)
            tally = Tally(spans.lane_of(topic, partition), start, end, *both, tuple(moments))
            tally.unchecked = unmatched if count else None
            made[partition].append(tally)
    is_whole = len(sides.key) == 1 and sides.source.operands[sides.key[0]].kind == "integer"
    shows_keys = (stream.terms.key_mode or ("int" if is_whole else "hash")) != "hash" or not stream.terms.key
    for finding in found:
        lane = made[finding.partition]
        tally = lane[bisect_right(lane, finding.offset, key=lambda one: one.start) - 1]
        _count(tally, measure, finding, finding.key[:100] if shows_keys else f"#{finding.key_hash:016x}")
    return made


def _count(tally: Tally, measure: str, finding: Finding, key: str) -> None:
    measures = tally.arrived.measures
    measures["count"] = str(int(measures["count"]) + finding.rows)
    measures[measure] = str((int(measures[measure]) + finding.fingerprint) % PRIME)
    tally.duplicates += finding.copies
    tally.unchecked = tally.unchecked or finding.unchecked
    if finding.change and len(tally.records) < spans.RECORDS_NAMED:
        tally.records.append((finding.offset, key, finding.change))


def _edges(found: Findings) -> dict[int, list[int]]:
    hulls: dict[tuple[int, int, bool], Range] = {}
    for one in found:
        cell = (one.partition, one.offset // GRID, one.change is None)
        hulls[cell] = hulls.get(cell, (one.offset, 0))[0], one.offset + 1
    edges: dict[int, list[int]] = defaultdict(list)
    for (partition, *_), hull in hulls.items():
        edges[partition] += hull
    return edges


def _sums(found: Findings, cuts: Mapping[int, list[Range]]) -> dict[tuple[int, int], list[int]]:
    """By partition and start: the count, the sum of the hashes, and the first and last time."""
    starts = list(_starts(cuts))
    rows = found.workspace.duck.execute(
        "SELECT p, start, count_if(kind = 0)::BIGINT, sum(if(kind = 0, h, 0)), min(t), max(t) "
        f"FROM {found.ours} AS a ASOF JOIN (SELECT unnest($1::INTEGER[]) AS n, unnest($2::BIGINT[]) AS start) AS b "
        "ON a.p = b.n AND a.o >= b.start GROUP BY ALL",
        [str([partition for partition, _ in starts]), str([start for _, start in starts])],
    ).fetchall()
    return {(partition, start): rest for partition, start, *rest in rows}


def _starts(cuts: Mapping[int, list[Range]]) -> Iterator[tuple[int, int]]:
    return ((partition, start) for partition, pieces in cuts.items() for start, _ in pieces)


def _unmatched(only_in: Mapping[str, list[str]]) -> str | None:
    sides = [f"only the {side} has {', '.join(names[:_COLUMNS_NAMED])}" for side, names in only_in.items()]
    return f"{' and '.join(sides)[:1000]}, so pass --ignore, --rename or --columns" if sides else None
