"""An audit of a stream for the terminal. With JSON or CSV, the records alone go to standard output."""

from collections import defaultdict
from collections.abc import Iterator

import click

from tallystick.auditing.auditor import Auditor
from tallystick.auditing.once import Audit, Partition
from tallystick.streaming.tallies import Tally
from tallystick_ledger.cli import reconcile_view
from tallystick_ledger.formatting import counted, printable
from tallystick_schemas import spans
from tallystick_schemas.spans import Range


def show(found: Audit, auditor: Auditor, limit: int | None, output_format: str) -> None:
    for line in _summary(found, auditor):
        click.echo(printable(line), err=output_format != "table")
    reconcile_view.show_records(found.records, sum(found.counts.values()), auditor.stream.terms, limit, output_format)


def finding(tally: Tally) -> str | None:
    """What there is to say of one span."""
    where = f"{spans.lane_named(tally.lane)}, {spans.offsets([(tally.start, tally.end)])}"
    if tally.records or tally.note:
        return f"{where}: {tally.note or spans.described(tally.records)}"
    return f"{where}: unchecked, as {tally.unchecked}" if tally.unchecked else None


def _summary(found: Audit, auditor: Auditor) -> Iterator[str]:
    tallies, stream = [tally for partition in found.partitions for tally in partition.tallies], auditor.stream
    records = sum(int(tally.expected.measures.get("count", 0)) for tally in tallies if tally.expected)
    yield f"source  {auditor.topic.label}, {counted(records, 'record')}" + (
        f" that {stream.group} has committed past" if stream.group else ""
    )
    yield f"target  {auditor.target.source.label}"
    yield f"result  {_result(found, stream.group)}"
    yield f"run     {found.run}"
    for partition in found.partitions:
        yield from _of_partition(partition)
    if stream.terms.settle is not None:
        yield f"A record counts only if it still differed after {stream.terms.settle:g} s."


def _result(found: Audit, group: str | None) -> str:
    changes = ", ".join(f"{count:,} {change}" for change, count in found.counts.items())
    if found.verdict == "different":
        return f"DIFFERENT: {changes or 'records expired before they arrived'}"
    if found.verdict == "equal":
        return "every record arrived" + (f", {changes}" if changes else "")
    if any(partition.tallies for partition in found.partitions):
        return "UNCHECKED: some offsets could not be judged, and the rest arrived"
    return "UNCHECKED: " + (
        f"{group} has committed past none of the topic's records" if group else "the topic is empty"
    )


def _of_partition(partition: Partition) -> Iterator[str]:
    tallies = partition.tallies
    reach = f"audited {spans.offsets([(tallies[0].start, tallies[-1].end)])}" if tallies else "nothing audited"
    yield f"Partition {partition.number}: {reach}" + f"; {partition.waiting:,} not committed yet" * bool(
        partition.waiting
    )
    said: dict[str, list[Range]] = defaultdict(list)
    for tally in tallies:
        is_listed = 0 < len(tally.records) < spans.RECORDS_NAMED
        for offset, _, change in tally.records if is_listed else ():
            said[change].append((offset, offset + 1))
        if not is_listed and (tally.records or tally.note or tally.unchecked):
            words = "lost, by expiry" if tally.note else "many differ" if tally.records else None
            said[words or f"unchecked, as {tally.unchecked}"].append((tally.start, tally.end))
    yield from (f"  {spans.offsets(spans.joined(ranges))}: {words}" for words, ranges in said.items())
