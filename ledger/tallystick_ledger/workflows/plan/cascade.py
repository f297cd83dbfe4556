"""From what is out of date itself to all that must run, in an order in which writers come before their readers."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from tallystick_ledger.workflows.plan.model import WHOLE, Item, Reason, Slice, Unit, telling
from tallystick_schemas import partitions


class _Own(Mapping[str, list[str]]):
    """Each partition uses the one of its own name, and no other. That is so common that it is worth no dictionary."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)

    def __getitem__(self, name: str) -> list[str]:
        if name not in self._names:
            raise KeyError(name)
        return [name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@dataclass
class Uses:
    """How one job reads, or writes, one dataset. Most are never looked at, so each stays JSON until it is."""

    job: str
    dataset: str
    units_json: str
    partitions_json: str

    @cached_property
    def pairs(self) -> list[tuple[str, str]]:
        """Each of the job's partitions, with a partition of the dataset that it used."""
        used = zip(msgspec.json.decode(self.units_json), msgspec.json.decode(self.partitions_json), strict=True)
        return [(unit, unit if partition is None else partition) for unit, partition in used]

    @cached_property
    def by_unit(self) -> Mapping[str, list[str]]:
        return _grouped(self.pairs) if '"' in self.partitions_json else _Own(msgspec.json.decode(self.units_json))

    @cached_property
    def by_partition(self) -> Mapping[str, list[str]]:
        return self.by_unit if isinstance(self.by_unit, _Own) else _grouped((used, unit) for unit, used in self.pairs)

    @cached_property
    def is_aligned(self) -> bool:
        """Each partition of the job uses the partition of its own name."""
        return WHOLE not in self.by_unit and all(unit in used for unit, used in self.by_unit.items())

    @cached_property
    def _shapes(self) -> set[tuple[str, ...]]:
        has_keys = "=" in self.units_json or "=" in self.partitions_json
        return {tuple(partitions.keys(name)) for name in self.by_partition if name} if has_keys else set()

    def readers_of(self, written: str) -> list[str]:
        """The job's partitions that read this one, or a level above or below it."""
        read = self.by_partition
        levels: Iterable[str] = (written, WHOLE)
        if "=" in written and self._shapes - {tuple(partitions.keys(written))}:
            levels = [name for name in read if partitions.overlap(name, written)]
        return [unit for level in levels for unit in read.get(level, ())]

    def of(self, unit: str) -> list[str]:
        """A partition that has not got this far before is expected to do as the others do."""
        return self.by_unit.get(unit) or ([unit] if unit and self.is_aligned else [])


@dataclass
class Edges:
    readers: dict[str, list[Uses]] = field(default_factory=lambda: defaultdict(list))
    """By dataset."""
    writes: dict[str, list[Uses]] = field(default_factory=lambda: defaultdict(list))
    """By job."""
    partitions: dict[str, list[str]] = field(default_factory=dict)
    """By job, those that have run."""

    def outputs(self, unit: Unit) -> list[Slice]:
        return [Slice(uses.dataset, name) for uses in self.writes.get(unit.job, ()) for name in uses.of(unit.partition)]

    def readers_of(self, written: Slice) -> list[Unit]:
        found: list[Unit] = []
        for uses in self.readers.get(written.dataset, ()):
            names = uses.readers_of(written.partition) if written.partition else uses.by_unit
            found += [Unit(uses.job, name) for name in names]
        return found

    def updates_in_place(self, unit: Unit, dataset: str) -> bool:
        own = [uses for uses in self.readers.get(dataset, ()) if uses.job == unit.job]
        read = {name for uses in own for name in uses.of(unit.partition)}
        written = {name for where, name in self.outputs(unit) if where == dataset} if read else set()
        return bool(written) and bool(read & written or WHOLE in read | written)

    def drop(self, is_skipped: Callable[[str], bool]) -> None:
        for readers in self.readers.values():
            readers[:] = [uses for uses in readers if not is_skipped(uses.job)]


def unbuilt(edges: Edges, present: Mapping[str, set[str]]) -> Iterator[tuple[Unit, Slice]]:
    """Partitions that a job has never run for, though each input that it follows has them. They join the edges."""
    followed: dict[str, list[Uses]] = defaultdict(list)
    for uses in (uses for readers in edges.readers.values() for uses in readers if uses.is_aligned):
        followed[uses.job].append(uses)
    coming, waiting = defaultdict(set, {name: set(found) for name, found in present.items()}), sorted(followed)
    while waiting:
        job = waiting.pop()
        done = set(edges.partitions.get(job, ()))
        shapes, first = set(map(_shape, done)), min(done - {WHOLE}, default=WHOLE)
        offered = set.intersection(*(coming[uses.dataset] for uses in followed[job])) - done
        for name in sorted(name for name in offered if _shape(name) in shapes and name > first):
            edges.partitions[job].append(name)
            for uses in followed[job]:
                uses.by_partition = {**uses.by_partition, name: [*uses.by_partition.get(name, ()), name]}
                uses.by_unit = {**uses.by_unit, name: [name]}
            for dataset, partition in edges.outputs(Unit(job, name)):
                coming[dataset].add(partition)
                waiting += [uses.job for uses in edges.readers.get(dataset, ()) if uses.is_aligned]
            yield Unit(job, name), Slice(followed[job][0].dataset, name)


def _shape(partition: str) -> str:
    """The same for two days, and not for two regions, which other jobs may be there for."""
    return re.sub(r"\d+", "0", partition)


def ordered(stale: Mapping[Unit, list[Reason]], edges: Edges) -> tuple[list[Item], dict[Unit, list[Unit]]]:
    """Return the plan, and for each unit in it, those that it waits for."""
    above: dict[Unit, list[Unit]] = {unit: [] for unit in stale}
    below: dict[Unit, list[Unit]] = {}
    waiting = sorted(stale)
    for unit in waiting:
        below[unit] = list(dict.fromkeys(_fed_by(unit, edges)))
        for reader in below[unit]:
            if reader not in above:
                above[reader] = []
                waiting.append(reader)
            above[reader].append(unit)
    items = [
        Item(unit, telling([*stale.get(unit, ()), *_because_of(above[unit])]), step)
        for step, units in enumerate(_steps(above, below, stale), start=1)
        for unit in units
    ]
    return items, above


def _fed_by(unit: Unit, edges: Edges) -> Iterator[Unit]:
    for written in edges.outputs(unit):
        readers = edges.readers_of(written)
        # Updates in place do not wait for one another, or none could go first.
        if unit in readers:
            readers = [reader for reader in readers if not edges.updates_in_place(reader, written.dataset)]
        yield from readers


def _steps(
    above: dict[Unit, list[Unit]], below: dict[Unit, list[Unit]], stale: Mapping[Unit, object]
) -> Iterator[list[Unit]]:
    waits = {unit: len(writers) for unit, writers in above.items()}
    ready = [unit for unit, count in waits.items() if not count]
    while waits:
        # In a cycle, something goes first that has a reason to run already.
        ready = sorted(ready) or [min(waits, key=lambda u: (u not in stale and waits[u] == len(above[u]), u))]
        yield ready
        freed = []
        for unit in ready:
            del waits[unit]
        for reader in (reader for unit in ready for reader in below[unit] if reader in waits):
            waits[reader] -= 1
            if not waits[reader]:
                freed.append(reader)
        ready = freed


def _because_of(writers: list[Unit]) -> list[Reason]:
    if not writers:
        return []
    more = f" and {len(writers) - 1:,} more" if len(writers) > 1 else ""
    return [Reason("upstream", f"upstream {min(writers)}{more} will run")]


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups
