"""Jobs, and the links that put them in order."""

from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Literal, NamedTuple

from tallystick_ledger.workflows.cron import CronSchedule

Gate = Literal["off", "balanced", "allow-unchecked"]


class Source(Enum):
    """How it is known that a job reads or writes a dataset, strongest first."""

    OVERRIDE = "overrides file"
    DECLARED = "declared"
    SQL = "its SQL"
    DATASET = "dataset lineage"
    OBSERVED = "recent runs"

    @property
    def weakness(self) -> int:
        return list(Source).index(self)


Uses = dict[str, Source]
"""Datasets, each with the strongest evidence for it."""


@dataclass(frozen=True, slots=True)
class Job:
    name: str
    inputs: Uses = field(default_factory=dict)
    outputs: Uses = field(default_factory=dict)
    command: tuple[str, ...] | None = None
    """Arguments to run as they are, with no shell. Never from an event, unless the operator has opted in."""
    has_unused_command: bool = False
    """An event gave one, and the operator has not opted in."""
    clock: CronSchedule | None = None
    retries: int = 0
    retry_delay_seconds: int = 300
    timeout_seconds: int | None = None
    owner: str | None = None
    pool: str | None = None
    gate: Gate = "off"
    wait_for: Literal["all", "any"] = "all"
    trigger: str | None = None
    if_stale: bool | None = None
    """Skip it when its work is current. Unless the operator says, a trigger does and a generated task does not."""


class Link(NamedTuple):
    """`writer` runs before `reader`. With no dataset, the overrides file asked for it."""

    writer: str
    reader: str
    dataset: str | None


class Note(NamedTuple):
    text: str
    is_warning: bool = False
    """The schedule may be wrong or incomplete because of it."""


@dataclass(frozen=True)
class JobGraph:
    jobs: dict[str, Job]
    """Writers come before their readers. The order depends on the graph alone."""
    links: dict[str, list[Link]]
    """For every job, what it waits for."""
    writers: dict[str, list[str]]
    """For every dataset that is written, its jobs: the skipped ones too."""
    written_as: dict[str, list[str]]
    """For a dataset with aliases, the names that its writers use. Balances are kept under those."""
    notes: list[Note]

    def upstream(self, job: str) -> list[str]:
        return sorted({link.writer for link in self.links[job]})

    def downstream(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {name: [] for name in self.jobs}
        for name in self.jobs:
            for writer in self.upstream(name):
                found[writer].append(name)
        return found

    def gated_inputs(self, job: str) -> list[str]:
        """Inputs that another job answers for. A source has no verdict, and a job must be able to repair its own."""
        linked = {link.dataset for link in self.links[job]}
        return sorted(
            name
            for dataset in self.jobs[job].inputs
            if dataset in linked or any(writer not in self.jobs for writer in self.writers.get(dataset, ()))
            for name in self.written_as.get(dataset, [dataset])
        )

    def is_watched(self, job: str) -> bool:
        """Whether the ledger hears of every change that should make the job run."""
        inputs, links = self.jobs[job].inputs, self.links[job]
        return bool(inputs) and all(map(self.writers.get, inputs)) and all(link.dataset for link in links)

    @cached_property
    def read_if_stale(self) -> set[str]:
        return {dataset for job in self.jobs.values() if job.if_stale for dataset in job.inputs}

    def evidence(self, link: Link) -> tuple[Source, Source]:
        """For the write, and for the read."""
        if link.dataset is None:
            return Source.OVERRIDE, Source.OVERRIDE
        return self.jobs[link.writer].outputs[link.dataset], self.jobs[link.reader].inputs[link.dataset]

    def why(self, link: Link) -> str:
        if link.dataset is None:
            return f"{link.reader} is `after` {link.writer} ({Source.OVERRIDE.value})"
        writes, reads = self.evidence(link)
        return f"{link.writer} writes {link.dataset} ({writes.value}), and {link.reader} reads it ({reads.value})"
