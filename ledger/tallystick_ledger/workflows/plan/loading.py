"""Asking the ledger for what the planner needs."""

import re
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
# Planning a query can cost more than running it, so a question about a few jobs first goes without these parts.
_OPTIONAL = frozenset({"named", "in_step", "trust"})
_TRIED_FIRST = frozenset[str]()
_FEW_JOBS = 16
_DURING = re.compile(r"derived\.is_(?:during|since)\(.*?\)")
_BLOCK = re.compile(r"^ *-- (if|unless) (\w+)\n(.*?)^ *-- end\n", re.DOTALL | re.MULTILINE)
_RUNS_AT_ONCE = 400_000
_SIZES = "select job, count(*) from runs where derived.is_among(job, $1::varchar[]) group by job"
_CHILD_JOBS = """
    select distinct job from runs where parent is not null and parent in (select run from runs where job = $1)
"""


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
    started: int


@dataclass
class Candidates:
    troubles: list[Trouble] = field(default_factory=list)
    old_code: list[OldCode] = field(default_factory=list)
    readers: list[Readers] = field(default_factory=list)
    histories: dict[str, dict[str, list[Version]]] = field(default_factory=lambda: defaultdict(dict))
    under_way: dict[Unit, str] = field(default_factory=dict)
    parts: list[Part] = field(default_factory=list)
    """The latest attempt at the unit that was asked about, in the order in which its runs started."""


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

    def above(self, jobs: Iterable[str]) -> set[str]:
        """These jobs, every job that has ever fed any of them, and the others that write where those do."""
        found, fresh = set[str](), set(jobs)
        while fresh:
            found |= fresh
            fresh = self.writers_of(self.inputs_of(fresh)) - found
        return found | self.writers_of({dataset for job in found for dataset in self.outputs.get(job, ())})

    def writers_of(self, datasets: set[str]) -> set[str]:
        return {job for job, outputs in self.outputs.items() if not outputs.isdisjoint(datasets)}

    def inputs_of(self, jobs: Iterable[str]) -> set[str]:
        return {dataset for job in jobs for dataset in self.inputs.get(job, ())}

    def child_jobs(self, job: str) -> set[str]:
        return {name for (name,) in self._rows(_CHILD_JOBS, job)}

    def doubts(
        self, jobs: Collection[str] | None = None, unit: Unit | None = None, code: str | None = None
    ) -> Candidates:
        """Whole only for these jobs, or if `unit` is about to run with `code`, for that and the jobs inside it."""
        job, partition = unit or (None, None)
        wide = jobs and {*jobs, *self.writers_of(self.inputs_of(jobs))}
        words = _OPTIONAL if jobs is None else _TRIED_FIRST
        while True:
            scope = wide if words else jobs
            rows = self._after_uses("doubts", scope, job, code, partition, sorted(wide or ()), words=words)
            if not (needs := {msgspec.json.decode(text) for kind, text in rows if kind == "needs"}):
                break
            words |= needs
        found = Candidates()
        for kind, text in rows:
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
                case "part":
                    found.parts.append(msgspec.json.decode(text, type=Part))
        found.parts.sort(key=lambda part: part.started)
        return found

    def edges(self, jobs: Collection[str] | None) -> Edges:
        edges = Edges()
        found = (row for some in self._in_batches(jobs) for row in self._after_uses("edges", some))
        for job, direction, dataset, units, partitions in found:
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

    def _in_batches(self, jobs: Collection[str] | None) -> list[Collection[str] | None]:
        """A list cannot spill to disk, so those of a very large ledger are made for some of the jobs at a time."""
        batches: dict[int, list[str]] = defaultdict(list)
        runs = 0
        for job, count in self._rows(_SIZES, None if jobs is None else sorted(jobs)):
            runs += count
            batches[runs // _RUNS_AT_ONCE].append(job)
        return [*batches.values()] if len(batches) > 1 else [jobs]

    def _after_uses(
        self, name: str, jobs: Collection[str] | None, *params: Any, words: frozenset[str] = _OPTIONAL
    ) -> list[list[Any]]:
        scope = None if jobs is None else sorted(jobs)
        words |= {"many"} if scope is None or len(scope) > _FEW_JOBS else set()
        return self._rows(_sql(name, words), scope, [*self._names], [*self._names.values()], *params)

    def _rows(self, sql: str, *params: Any) -> list[list[Any]]:
        result = self._ledger.query(sql, params, MAX_LIMITS)
        if result.truncated:
            raise LedgerError(f"More than {MAX_LIMITS.rows:,} things are out of date, which is too many to plan.")
        return result.rows


@cache
def _sql(name: str, words: frozenset[str]) -> str:
    text = "".join((files(__package__) / "sql" / f"{file}.sql").read_text(encoding="utf-8") for file in ("uses", name))
    if "many" in words:
        text = _DURING.sub("true", text).replace("as KEPT_IF_FEW", "as not materialized")
    text = text.replace("as KEPT_IF_FEW", "as materialized")
    return _BLOCK.sub(lambda block: block[3] if (block[2] in words) == (block[1] == "if") else "", text)
