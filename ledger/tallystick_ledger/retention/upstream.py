"""The runs whose writes some runs may have read, and so on upstream. The cost is linear in the reads and writes."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import accumulate
from typing import NamedTuple

from tallystick_ledger.store.ledger import Ledger
from tallystick_schemas import canonical, partitions
from tallystick_stream.fold.subjects.reads import SLACK
from tallystick_stream.fold.subjects.versions import FOR_EVER

_HOPS = 20
_READS = """
    with taken as (
        select run, dataset, coalesce(partition, '') as partition, version, time from reads
        union all select run, unnest(inputs), '', null, time from entry.event
    ),
    named as (select dataset, coalesce(partition, '') as partition, version, min(time) as made
              from versions group by all)
    select dataset, partition, epoch_us(least(started, made)), epoch_us(time)
    from (from taken where run in (select unnest($1::json::varchar[])))
    join (select run, started from runs) using (run) left join named using (dataset, partition, version)
    where $2 or (run, dataset) not in (select (run, dataset) from entry.version where role != 'reads')
"""
_WRITES = """
    select coalesce(partition, ''), epoch_us(time), epoch_us(min(time) filter (
        role = 'writes' and state = 'committed'
    ) over (
        partition by partition order by time rows between 1 following and unbounded following
    )), run
    from versions where dataset = $1 and role != 'reads'
"""


class _Read(NamedTuple):
    partition: str
    since: int
    until: int


class _Write(NamedTuple):
    partition: str
    at: int
    overwritten: int | None
    run: str


def of(ledger: Ledger, runs: Collection[str]) -> set[str]:
    """With those runs. A job that reads its own output would lead through all its runs, so that counts for one step."""
    seen, newest = set(runs), set(runs)
    for hop in range(_HOPS):
        reads = defaultdict(list)
        for dataset, *read in ledger.rows(_READS, [canonical.dumps(list(newest)).decode(), hop == 0]):
            reads[dataset].append(_Read(*read))
        newest = set()
        for dataset, some in reads.items():
            newest.update(_writers([_Write(*row) for row in ledger.rows(_WRITES, [dataset])], some))
        if not (newest := newest - seen):
            break
        seen |= newest
    return seen


def _writers(writes: list[_Write], reads: list[_Read]) -> Iterator[str]:
    """Two partitions may share rows unless they differ in a key that both have."""
    by_keys = defaultdict(list)
    for read in reads:
        by_keys[frozenset(partitions.keys(read.partition))].append(read)
    for keys, alike in by_keys.items():
        indexes: dict[tuple[str, ...], dict[str | None, _Spans]] = {}
        for write in writes:
            shared = sorted(keys.intersection(partitions.keys(write.partition)))
            if (index := indexes.get(tuple(shared))) is None:
                index = indexes[tuple(shared)] = _by_level(alike, shared)
            if (spans := index.get(partitions.level(write.partition, shared))) and spans.meet(write):
                yield write.run


def _by_level(reads: list[_Read], keys: list[str]) -> dict[str | None, "_Spans"]:
    found = defaultdict(list)
    for read in reads:
        found[partitions.level(read.partition, keys)].append((read.since, read.until))
    return {level: _Spans(sorted(spans)) for level, spans in found.items()}


class _Spans:
    def __init__(self, ordered: list[tuple[int, int]]) -> None:
        self._starts = [since for since, _ in ordered]
        self._latest_end = list(accumulate((until for _, until in ordered), max))

    def meet(self, write: _Write) -> bool:
        """Whether one of them began before the write was overwritten, and ended after it was made."""
        count = bisect_left(self._starts, FOR_EVER if write.overwritten is None else write.overwritten)
        return count > 0 and self._latest_end[count - 1] + SLACK >= write.at
