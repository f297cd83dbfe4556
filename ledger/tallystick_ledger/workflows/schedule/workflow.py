"""A graph made ready for any engine: what each task runs, and which clock it goes by."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.workflows import commands
from tallystick_ledger.workflows.cron import CronSchedule, for_croniter, runs_a_year
from tallystick_ledger.workflows.overrides import Settings
from tallystick_ledger.workflows.schedule.model import Job, JobGraph, Link, Note
from tallystick_ledger.workflows.schedule.names import digest

_NAMED = 50


class Task(NamedTuple):
    job: Job
    steps: list[commands.Arguments]
    waits: list[Link]
    """The links from jobs on the same clock. No engine can order the others."""
    clock: CronSchedule | None
    """Set if this task waits for none."""


class Flow(NamedTuple):
    """The jobs of one clock, writers first."""

    name: str
    clock: CronSchedule | None
    tasks: list[Task]

    def croniter_schedule(self, engine: str) -> str | None:
        try:
            return self.clock and for_croniter(self.clock)
        except ValueError as error:
            jobs = _some([task.job.name for task in self.tasks])
            raise LedgerError(f"Nothing was written. {engine} {error}, in the `schedule` of: {jobs}.") from None


@dataclass(frozen=True)
class Workflow:
    graph: JobGraph
    settings: Settings
    flows: list[Flow]
    notes: list[Note]

    @property
    def tasks(self) -> list[Task]:
        return [task for flow in self.flows for task in flow.tasks]


def arrange(graph: JobGraph, settings: Settings) -> Workflow:
    default = settings.schedule.clock() if settings.schedule else None
    clocks = _clocks(graph, default)
    grouped: dict[CronSchedule | None, list[Task]] = defaultdict(list)
    for name, job in graph.jobs.items():
        waits = [link for link in graph.links[name] if clocks[link.writer] == clocks[name]]
        task = Task(job, commands.steps(graph, job, settings), waits, None if waits else clocks[name])
        grouped[clocks[name]].append(task)
    flows = [
        Flow(settings.name if clock == default or len(grouped) == 1 else _flow_name(settings, clock), clock, tasks)
        for clock, tasks in grouped.items()
    ]
    notes = [*graph.notes, *_crossings(graph, clocks), *_placeholders(graph), *_untriggered(flows, settings)]
    notes += _unwatched(graph)
    return Workflow(graph, settings, sorted(flows, key=lambda flow: flow.name), notes)


def _clocks(graph: JobGraph, default: CronSchedule | None) -> dict[str, CronSchedule | None]:
    """A job with no clock takes the fastest among its writers, else among its readers, else the default."""
    clocks = {name: job.clock for name, job in graph.jobs.items()}
    upstream = {name: graph.upstream(name) for name in graph.jobs}
    passes = ((list(graph.jobs), upstream), (list(reversed(graph.jobs)), graph.downstream()))
    is_spreading = any(clocks.values())
    while is_spreading:
        is_spreading = False
        for order, neighbours in passes:
            for name in order:
                if clocks[name] is None and (near := {c for other in neighbours[name] if (c := clocks[other])}):
                    clocks[name] = max(near, key=lambda clock: (runs_a_year(clock), clock))
                    is_spreading = True
    return {name: clock or default for name, clock in clocks.items()}


def _flow_name(settings: Settings, clock: CronSchedule | None) -> str:
    return f"{settings.name}_{digest(str(clock)) if clock else 'unscheduled'}"


def _crossings(graph: JobGraph, clocks: dict[str, CronSchedule | None]) -> Iterator[Note]:
    for name in graph.jobs:
        for writer in graph.upstream(name):
            if clocks[writer] != clocks[name]:
                yield Note(
                    f"{name} runs at {clocks[name]} and does not wait for {writer}, which runs at {clocks[writer]}. "
                    "To order them, give them one schedule."
                )


def _placeholders(graph: JobGraph) -> Iterator[Note]:
    if bare := [name for name, job in graph.jobs.items() if job.command is None]:
        yield Note(
            f"No command, so a placeholder that fails: {', '.join(sorted(bare))}. "
            "Give each a `command` in the overrides file.",
            is_warning=True,
        )
    if unused := [name for name, job in graph.jobs.items() if job.has_unused_command]:
        yield Note(
            f"The command that an event gave is not used for: {_some(unused)}. "
            "If you trust all who can send events, add --event-commands."
        )


def _untriggered(flows: list[Flow], settings: Settings) -> Iterator[Note]:
    idle = [task.job.name for flow in flows for task in flow.tasks if task.waits and not task.job.trigger]
    if idle and settings.by == "triggers":
        yield Note(f"Nothing starts these, as they have no `trigger`: {_some(idle)}.", is_warning=True)


def _unwatched(graph: JobGraph) -> Iterator[Note]:
    if always := [name for name, job in graph.jobs.items() if job.if_stale and not graph.is_watched(name)]:
        yield Note(
            f"These always run in spite of `if_stale`, as the ledger cannot see all their inputs: {_some(always)}."
        )


def _some(names: list[str]) -> str:
    return ", ".join(sorted(names)[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")
