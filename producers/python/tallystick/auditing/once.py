"""An audit up to the present commits, or of the ranges that someone names, as one run."""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from tallystick.auditing.auditor import Auditor, Judged
from tallystick.errors import MeasureError
from tallystick.reconciling.records import Change, Record
from tallystick.sources.kafka.topic import Layout
from tallystick.streaming.tallies import Sender, Tally
from tallystick_schemas import spans
from tallystick_schemas.spans import Range

DOOMED = "they expired before the group had committed them"


class Partition(NamedTuple):
    number: int
    tallies: list[Tally]
    waiting: int
    """How many offsets the group has yet to commit past."""


class Audit(NamedTuple):
    run: str
    partitions: list[Partition]
    counts: Mapping[Change, int]
    only_in: Mapping[str, Sequence[str]]
    records: Iterable[Record]
    verdict: Literal["equal", "different", "unchecked"]


def committed(auditor: Auditor) -> tuple[Layout, dict[int, int]]:
    """A commit past a partition's end is left from before the topic was cut back, and says nothing."""
    group = auditor.stream.group
    commits = auditor.topic.commits(group) if group else None
    layout = auditor.topic.layout()
    if commits is None:
        return layout, dict(layout.ends)
    if any(at > layout.ends.get(n, 0) for n, at in commits.items()):
        ends = auditor.topic.layout(with_open_transactions=True).ends
        commits = {n: at for n, at in commits.items() if at <= ends.get(n, 0)}
    return layout, {n: min(at, layout.ends[n]) for n, at in commits.items() if n in layout.ends}


def audit(auditor: Auditor, sender: Sender, again: Mapping[str, Range], limit: int | None) -> Audit:
    layout, commits = committed(auditor)
    wanted = _recounted(layout, commits, again) or {n: (layout.starts[n], at) for n, at in commits.items()}
    ranges = auditor.read(layout, {n: (max(start, layout.starts[n]), end) for n, (start, end) in wanted.items()})
    auditor.refuse_another_encoding(at_once=True)
    is_whole = not again and not any(layout.starts.values()) and all(start == 0 for start, _ in ranges.values())
    judged, strangers = _judged(auditor, layout, ranges, commits, is_whole=is_whole)
    if (settle := auditor.stream.terms.settle) and judged.findings and judged.findings.differ:
        auditor.workspace.progress(f"Waiting {settle:g} s for the target to settle")
        time.sleep(settle)
        judged, strangers = _judged(auditor, layout, ranges, commits, is_whole=is_whole)
    partitions = []
    for n, end in layout.ends.items():
        if n in wanted or not again:
            gone = _expired(auditor, layout, n, wanted[n], again=bool(again)) if n in wanted else []
            waiting = end - max(commits.get(n, 0), layout.starts[n])
            partitions.append(Partition(n, gone + judged.tallies.get(n, []), waiting))
    tallies = [tally for partition in partitions for tally in partition.tallies]
    for tally in tallies:
        sender.send(tally)
    if strangers is not None:
        _send_totals(sender, tallies, strangers)
    found, run = judged.findings, sender.run.id
    counts = found.counts() if found else {}
    sender.run.info({"records": counts} if counts else {})
    fails = bool(strangers) or any(is_failure(tally, auditor.stream.allows_duplicates) for tally in tallies)
    is_checked = bool(tallies) and not any(tally.unchecked for tally in tallies)
    return Audit(
        run,
        partitions,
        counts,
        found.sides.columns.only_in if found else {},
        found.records(limit, values=auditor.stream.terms.values) if found and counts else [],
        "different" if fails else "equal" if is_checked else "unchecked",
    )


def is_failure(tally: Tally, allows_duplicates: bool) -> bool:
    return tally.arrived != tally.expected or (tally.duplicates > 0 and not allows_duplicates)


def _judged(
    auditor: Auditor, layout: Layout, ranges: dict[int, Range], commits: Mapping[int, int], *, is_whole: bool
) -> tuple[Judged, int | None]:
    """Only while the topic has all its records can a row be known to have come from none of them."""
    is_small = sum(end - start for start, end in ranges.values()) <= 20 * spans.GRID
    by_key = not auditor.stream.position
    judged = auditor.judge(layout, ranges, commits, whole=by_key and (is_whole or not is_small))
    found = judged.findings
    return judged, found.add_rows_of_no_record() if found and is_whole and by_key else None


def _expired(auditor: Auditor, layout: Layout, partition: int, wanted: Range, *, again: bool) -> list[Tally]:
    start, lane = layout.starts[partition], spans.lane_of(layout.id, partition)
    if again:
        return (
            auditor.expired(layout, partition, (wanted[0], min(start, wanted[1])), start) if wanted[0] < start else []
        )
    if wanted[1] < start - 1:  # One offset may be only the marker that ends a transaction.
        return Tally.unjudged(lane, (wanted[1], start), DOOMED)
    first = auditor.last_arrived(partition, start)
    return auditor.expired(layout, partition, (first, start), start) if first < start <= wanted[1] else []


def _recounted(layout: Layout, commits: Mapping[int, int], again: Mapping[str, Range]) -> dict[int, Range]:
    numbers = {name: n for n in layout.ends for name in (str(n), spans.lane_of(layout.id, n))}
    ranges = {}
    for lane, (start, end) in again.items():
        if lane not in numbers:
            raise MeasureError(
                f"The topic has no lane {lane}. Its lanes are {spans.lane_of(layout.id, 0)} and so on. If it was "
                "recreated, the old records cannot be counted again: accept their loss with `tallystick ack --accept`."
            )
        if start >= (at := commits.get(numbers[lane], 0)):
            raise MeasureError(f"The group has not committed past offset {start} of lane {lane}, so it is only lag.")
        ranges[numbers[lane]] = start, min(end, at)
    return ranges


def _send_totals(sender: Sender, tallies: Sequence[Tally], strangers: int) -> None:
    """A row of no record has no offset, so no span can hold it."""
    arrived = sum(int(tally.arrived.measures.get("count", 0)) for tally in tallies)
    source = sender.run.checkpoint("source", measures={"count": arrived}, frame="keys")
    sender.run.checkpoint("target", measures={"count": arrived + strangers}, frame="keys", after=source)
