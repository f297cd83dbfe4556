"""Dagster: one module of definitions, in which each job makes its assets."""

import keyword
import re
from collections.abc import Iterator

from tallystick_ledger.workflows.overrides import Settings
from tallystick_ledger.workflows.schedule.assets import Asset, Assets
from tallystick_ledger.workflows.schedule.names import Rule
from tallystick_ledger.workflows.schedule.output import HEADER, Output, comment
from tallystick_ledger.workflows.schedule.workflow import Flow, Task, Workflow

MODES = ("time", "assets")

_RESERVED = {"conf", "config", "context", "meta", "arg_dict", "dict", "input_arg_dict", "output_arg_dict"}
_RESERVED |= {"int", "str", "float", "bool", "input", "output", "type", *keyword.kwlist, *keyword.softkwlist}
# An asset's key becomes the name of an input and of an output too, so it keeps to the stricter rule of those.
_IDS = Rule(re.compile(r"[^A-Za-z0-9_]+|^(?=[0-9])"), 180, frozenset(_RESERVED))
_EMAIL = re.compile(r"[\w.+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,7}", re.ASCII)

_PREAMBLE = f"""{HEADER}
import os
import subprocess

import dagster as dg

assets = []
jobs = []
schedules = []


def run(step, timeout):
    with subprocess.Popen(step, cwd=workdir) as process:
        try:
            status = process.wait(timeout)
        except BaseException:
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()
            raise
    if status:
        raise dg.Failure(f"Exit status {{status}} from {{step}}")


def task(name, steps, specs, timeout=None, **options):
    @dg.multi_asset(name=name, specs=specs, **options)
    def materialize():
        for step in steps:
            run(step, timeout)
        for spec in specs:
            yield dg.MaterializeResult(asset_key=spec.key)

    assets.append(materialize)


def job(name, keys, cron=None, zone=None):
    jobs.append(dg.define_asset_job(name, selection=dg.AssetSelection.assets(*keys)))
    if cron:
        schedules.append(dg.ScheduleDefinition(job=jobs[-1], cron_schedule=cron, execution_timezone=zone))

"""


def render(workflow: Workflow) -> Output:
    writer = _Writer(workflow)
    given = workflow.settings.workdir
    workdir = given and f"os.path.join(os.path.dirname(__file__), {given!r})"
    lines = [_PREAMBLE, f"workdir = {workdir}", *writer.sources()]
    for flow in workflow.flows:
        lines += [line for task in flow.tasks for line in writer.task(task)]
        started = flow.tasks if workflow.settings.by == "time" else [task for task in flow.tasks if not task.waits]
        lines += writer.job(flow, started)
    lines.append("\ndefs = dg.Definitions(assets=assets, jobs=jobs, schedules=schedules)\n")
    return Output(_file_name(workflow.settings), "\n".join(lines).encode())


def _file_name(settings: Settings) -> str:
    return f"{settings.name}_definitions.py"


class _Writer:
    def __init__(self, workflow: Workflow) -> None:
        self._workflow, self._assets = workflow, Assets(workflow.graph)
        # Dagster keeps the names of ops and of jobs together.
        taken = {f"{flow.name}_job" for flow in workflow.flows} | {"__ASSET_JOB"}
        self._ids = Rule(_IDS.forbidden, _IDS.longest, _IDS.reserved | taken).ids(workflow.graph.jobs)
        labels = self._assets.labels()
        keys = _IDS.ids(labels.values())
        self._keys = {asset: keys[label] for asset, label in labels.items()}

    def sources(self) -> Iterator[str]:
        for asset in sorted({asset for job in self._workflow.graph.jobs for asset in self._assets.sources(job)}):
            yield f"assets.append(dg.AssetSpec({self._keys[asset]!r}, metadata={{'dataset': {asset.dataset!r}}}))"

    def task(self, task: Task) -> Iterator[str]:
        job, graph = task.job, self._workflow.graph
        yield ""
        yield from (comment(graph.why(link)) for link in graph.links[job.name])
        yield f"task(\n    {self._ids[job.name]!r},\n    steps=["
        yield from (f"        {list(step)!r}," for step in task.steps)
        yield "    ],\n    specs=["
        yield from (f"        dg.AssetSpec({self._spec(asset, task)})," for asset in self._made_by(task))
        yield "    ],"
        if job.timeout_seconds:
            yield f"    timeout={job.timeout_seconds},"
        if job.retries:
            yield f"    retry_policy=dg.RetryPolicy(max_retries={job.retries}, delay={job.retry_delay_seconds}),"
        if job.pool:
            yield f"    pool={_IDS.ids([job.pool])[job.pool]!r},"
        yield ")"

    def job(self, flow: Flow, tasks: list[Task]) -> Iterator[str]:
        yield f"\njob(\n    {flow.name + '_job'!r},\n    keys=["
        yield from (f"        {self._keys[asset]!r}," for task in tasks for asset in self._made_by(task))
        yield "    ],"
        if flow.clock:
            yield f"    cron={flow.croniter_schedule('Dagster')!r},\n    zone={flow.clock.zone!r},"
        yield ")"

    def _made_by(self, task: Task) -> list[Asset]:
        return self._assets.made_by(task.job.name) or [Asset(None, task.job.name)]

    def _spec(self, asset: Asset, task: Task) -> str:
        job = task.job
        needed = [*self._assets.sources(job.name), *map(self._assets.of, self._workflow.graph.links[job.name])]
        facts = {"job": job.name} | ({"dataset": asset.dataset} if asset.dataset else {})
        parts = [repr(self._keys[asset]), f"deps={[self._keys[one] for one in needed]!r}", f"metadata={facts!r}"]
        if job.owner:
            owner = job.owner if _EMAIL.fullmatch(job.owner) else "team:" + _IDS.ids([job.owner])[job.owner]
            parts.append(f"owners={[owner]!r}")
        if task.waits and self._workflow.settings.by == "assets":
            parts.append(f"automation_condition={self._condition(task)}")
        return ", ".join(parts)

    def _condition(self, task: Task) -> str:
        """Eager, but blind to sources: nothing ever materializes those, so they would be missing for ever."""
        awaited = ", ".join(repr(self._keys[self._assets.of(link)]) for link in task.waits)
        return f"dg.AutomationCondition.eager().allow(dg.AssetSelection.assets({awaited}))"
