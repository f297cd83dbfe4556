"""Asking the ledger for what the planner needs."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec
from msgspec import Struct

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.queries.lineage.graph import alias_groups
from tallystick_ledger.store.ledger import MAX_LIMITS, Ledger
from tallystick_ledger.workflows.plan.cascade import Edges, Uses
from tallystick_ledger.workflows.plan.contents import Reading, Version
from tallystick_ledger.workflows.plan.model import Unit

_LINKS = """
    select job, direction = 'input', dataset from lineage
    union select job, false, dataset from declared_datasets where job is not null
"""
_CHILD_JOBS = "select distinct job from runs where parent in (select run from runs where job = $1)"


class Trouble(Struct):
    job: str
    partition: str
    kind: str
    detail: str


class OldCode(Struct):
    job: str
    partitions: list[str]


class Readers(Struct):
    """The partitions of one job that read the same thing."""

    reading: Reading
    partitions: list[str]


class _History(Struct):
    dataset: str
    partition: str
    versions: list[Version]


class Part(Struct):
    run: str
    job: str
    partition: str
    params: str | None
    is_part: bool
    """Of the attempt itself, and not a run of another job inside it."""


@dataclass
class Candidates:
    troubles: list[Trouble] = field(default_factory=list)
    old_code: list[OldCode] = field(default_factory=list)
    readers: list[Readers] = field(default_factory=list)
    histories: dict[str, dict[str, list[Version]]] = field(default_factory=lambda: defaultdict(dict))
    under_way: dict[Unit, str] = field(default_factory=dict)


class Loader:
    """A dataset with aliases goes by one of its names throughout."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        groups = alias_groups((row[0], row[1]) for row in self._rows("select dataset, alias from aliases"))
        self._names = {name: min(group) for name, group in groups.items()}
        self.inputs: dict[str, set[str]] = defaultdict(set)
        self.outputs: dict[str, set[str]] = defaultdict(set)
        for job, is_input, dataset in self._rows(_LINKS):
            (self.inputs if is_input else self.outputs)[job].add(self.name_of(dataset))

    def name_of(self, dataset: str) -> str:
        return self._names.get(dataset, dataset)

    def below(self, jobs: Iterable[str], datasets: Iterable[str] = ()) -> set[str]:
        """These jobs, the readers of these datasets, and every job that any of them has ever fed."""
        readers = defaultdict(list)
        for job, inputs in self.inputs.items():
            for dataset in inputs:
                readers[dataset].append(job)
        found, waiting = set[str](), [*jobs, *(job for dataset in datasets for job in readers[dataset])]
        while waiting:
            if (job := waiting.pop()) not in found:
                found.add(job)
                waiting += (reader for dataset in self.outputs.get(job, ()) for reader in readers.pop(dataset, ()))
        return found

    def writers_of(self, datasets: set[str]) -> set[str]:
        return {job for job, outputs in self.outputs.items() if outputs & datasets}

    def child_jobs(self, job: str) -> set[str]:
        return {name for (name,) in self._rows(_CHILD_JOBS, job)}

    def doubts(
        self, jobs: Collection[str] | None = None, job: str | None = None, code: str | None = None
    ) -> Candidates:
        """`job` is about to run, with `code`."""
        found = Candidates()
        for kind, text in self._after_uses("doubts", jobs, job, code):
            match kind:
                case "trouble":
                    found.troubles.append(msgspec.json.decode(text, type=Trouble))
                case "code":
                    found.old_code.append(msgspec.json.decode(text, type=OldCode))
                case "reading":
                    found.readers.append(msgspec.json.decode(text, type=Readers))
                case "history":
                    history = msgspec.json.decode(text, type=_History)
                    found.histories[history.dataset][history.partition] = history.versions
                case "open":
                    run = msgspec.json.decode(text, type=Trouble)
                    found.under_way[Unit(run.job, run.partition)] = run.detail
        return found

    def edges(self, jobs: Collection[str] | None) -> Edges:
        edges = Edges()
        for job, direction, dataset, units, partitions in self._after_uses("edges", jobs):
            if direction == "units":
                edges.partitions[job] = msgspec.json.decode(units)
            elif direction == "inputs":
                edges.readers[dataset].append(Uses(job, dataset, units, partitions))
            else:
                edges.writes[job].append(Uses(job, dataset, units, partitions))
        return edges

    def partitions(self) -> dict[str, set[str]]:
        """By dataset, those that hold something."""
        found: dict[str, set[str]] = defaultdict(set)
        for dataset, names in self._rows("select dataset, list(partition)::json from datasets group by dataset"):
            found[self.name_of(dataset)].update(filter(None, msgspec.json.decode(names)))
        return found

    def runs_in_use(self) -> set[str]:
        """Those without which a plan could be another."""
        return {run for (run,) in self._after_uses("in_use", None)}

    def latest_attempt(self, unit: Unit, jobs: Collection[str]) -> list[Part]:
        return [Part(*row) for row in self._after_uses("attempt", jobs, *unit)]

    def _after_uses(self, name: str, jobs: Collection[str] | None, *params: Any) -> list[list[Any]]:
        scope = None if jobs is None else sorted(jobs)
        return self._rows(_sql("uses") + _sql(name), scope, [*self._names], [*self._names.values()], *params)

    def _rows(self, sql: str, *params: Any) -> list[list[Any]]:
        result = self._ledger.query(sql, params, MAX_LIMITS)
        if result.truncated:
            raise LedgerError(f"More than {MAX_LIMITS.rows:,} things are out of date, which is too many to plan.")
        return result.rows


@cache
def _sql(name: str) -> str:
    return (files(__package__) / "sql" / f"{name}.sql").read_text(encoding="utf-8")
