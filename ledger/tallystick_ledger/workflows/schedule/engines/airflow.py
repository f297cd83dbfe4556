"""Airflow 3: one DAG for each clock, or one for each job that assets or the server's triggers start."""

import json
import re
import shlex
from collections.abc import Iterator

from tallystick_ledger.notify.outbox import Message, Retry, Sender, http
from tallystick_ledger.workflows.commands import Arguments
from tallystick_ledger.workflows.cron import CronSchedule
from tallystick_ledger.workflows.overrides import Server, Settings
from tallystick_ledger.workflows.schedule.assets import Asset, Assets
from tallystick_ledger.workflows.schedule.names import Rule
from tallystick_ledger.workflows.schedule.output import HEADER, Output, comment
from tallystick_ledger.workflows.schedule.workflow import Flow, Task, Workflow

MODES = ("time", "assets", "triggers")

# Ids name the folders of logs, so they are kept to ASCII and well under a file name's 255 bytes.
_IDS = Rule(re.compile(r"[^A-Za-z0-9_.-]+|\.\.+|^\."), 180)
_ASSET_NAMES = Rule(re.compile(r"[^!-~]+"), 1000, frozenset({"self", "context"}))
_URI_PATHS = Rule(re.compile(r"[^A-Za-z0-9_.-]+"), 200)
# bash_command is a Jinja template, which also rewrites line breaks, and one that ends in .sh names a file.
_NOT_PLAIN = re.compile(r"\{[{%#]|[\x00-\x1f\x7f]|\.(?:ba)?sh$")

_PREAMBLE = f"""{HEADER}
import os
from datetime import timedelta

import pendulum
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, Asset

asset = {{}}
task = {{}}"""


def dag_id(settings: Settings, job: str) -> str:
    return f"{settings.name}.{_IDS.id(job)}"


def render(workflow: Workflow) -> Output:
    writer = _Writer(workflow)
    # Left to itself, Airflow runs each command in an empty temporary folder.
    workdir = f"workdir = os.path.join(os.path.dirname(__file__), {workflow.settings.workdir or '.'!r}, '')\n"
    lines = [_PREAMBLE, workdir, *writer.assets()]
    for flow in workflow.flows:
        if workflow.settings.by == "time":
            lines += writer.dag_of_flow(flow)
        else:
            lines += [line for task in flow.tasks for line in writer.dag_of_task(task, flow)]
    return Output(f"{workflow.settings.name}_dags.py", "\n".join([*lines, ""]).encode())


class _Writer:
    def __init__(self, workflow: Workflow) -> None:
        self._workflow, self._assets = workflow, Assets(workflow.graph)
        self._ids = _IDS.ids(workflow.graph.jobs)
        labels = self._assets.labels()
        names = _ASSET_NAMES.ids(labels.values())
        self._names = {asset: names[label] for asset, label in labels.items()}

    def assets(self) -> Iterator[str]:
        jobs = self._workflow.graph.jobs
        used = {asset for job in jobs for asset in (*self._assets.sources(job), *self._assets.made_by(job))}
        for name in sorted(self._names[asset] for asset in used):
            # Airflow leaves a scheme that starts with x- alone, and asks a provider about any other.
            yield f"asset[{name!r}] = Asset(name={name!r}, uri={'x-tallystick://asset/' + _URI_PATHS.id(name)!r})"

    def dag_of_flow(self, flow: Flow) -> Iterator[str]:
        yield from _dag(flow.name, repr(flow.croniter_schedule("Airflow")), flow.clock, starts_paused=True)
        for task in flow.tasks:
            yield from self._operator(task)
            for link in task.waits:
                yield f"    {comment(self._workflow.graph.why(link))}"
            for writer in dict.fromkeys(link.writer for link in task.waits):
                yield f"    task[{self._ids[writer]!r}] >> task[{self._ids[task.job.name]!r}]"

    def dag_of_task(self, task: Task, flow: Flow) -> Iterator[str]:
        awaited = [*map(self._assets.of, task.waits)] or self._assets.sources(task.job.name)
        if task.clock or not awaited or self._workflow.settings.by != "assets":
            schedule = repr(task.clock and flow.croniter_schedule("Airflow"))
        else:
            schedule = self._listed(awaited) if task.job.wait_for == "all" else self._listed(awaited, " | ", "()")
        # A paused DAG would miss what starts it, and one that only follows others does nothing by itself.
        name = dag_id(self._workflow.settings, task.job.name)
        yield from _dag(name, schedule, flow.clock, starts_paused=not task.waits)
        yield from (f"    {comment(self._workflow.graph.why(link))}" for link in task.waits)
        yield from self._operator(task)

    def _operator(self, task: Task) -> Iterator[str]:
        job, task_id = task.job, self._ids[task.job.name]
        inlets = [*self._assets.sources(job.name), *map(self._assets.of, self._workflow.graph.links[job.name])]
        arguments = {
            "task_id": repr(task_id),
            "bash_command": repr(" && ".join(map(_bash, task.steps))),
            "cwd": "workdir",
            # Otherwise a job that exits with 99 would count as skipped.
            "skip_on_exit_code": "None",
            "do_xcom_push": "False",
            "retries": str(job.retries),
            "retry_delay": job.retries and f"timedelta(seconds={job.retry_delay_seconds})",
            "execution_timeout": job.timeout_seconds and f"timedelta(seconds={job.timeout_seconds})",
            "owner": job.owner and repr(job.owner),
            "pool": job.pool and repr(job.pool),
            "inlets": inlets and self._listed(inlets),
            "outlets": (outlets := self._assets.made_by(job.name)) and self._listed(outlets),
        }
        yield f"    task[{task_id!r}] = BashOperator("
        yield from (f"        {name}={value}," for name, value in arguments.items() if value)
        yield "    )"

    def _listed(self, assets: list[Asset], separator: str = ", ", brackets: str = "[]") -> str:
        return brackets[0] + separator.join(f"asset[{self._names[asset]!r}]" for asset in assets) + brackets[1]


def _dag(name: str, schedule: str, clock: CronSchedule | None, *, starts_paused: bool) -> Iterator[str]:
    yield "\nwith DAG("
    yield f"    dag_id={name!r},"
    yield f"    schedule={schedule},"
    yield f"    start_date=pendulum.datetime(2020, 1, 1, tz={clock.zone if clock else 'UTC'!r}),"
    yield "    catchup=False,\n    max_active_runs=1,\n    tags=['tallystick'],"
    if not starts_paused:
        yield "    is_paused_upon_creation=False,"
    yield "):"


def _bash(step: Arguments) -> str:
    return " ".join(_escaped(part) if _NOT_PLAIN.search(part) else shlex.quote(part) for part in step)


def _escaped(text: str) -> str:
    return "$'" + re.sub(r"[{'\\\x00-\x1f\x7f]", lambda found: f"\\x{ord(found[0]):02x}", text) + "'"


def starter(server: Server, settings: Settings) -> Sender:
    if settings.by != "triggers":
        raise ValueError("Airflow can start one job only if it has a DAG of its own. Set `by: triggers`")
    if not server.token and not (server.username and server.password):
        raise ValueError("give `username` and `password`, or `token`")
    return _Starter(server, settings)


class _Starter:
    def __init__(self, server: Server, settings: Settings) -> None:
        self._server, self._settings, self._token = server, settings, server.token
        self._url = server.url.rstrip("/")

    def __call__(self, message: Message) -> None:
        trigger = json.loads(message.body)
        url = f"{self._url}/api/v2/dags/{dag_id(self._settings, trigger['job'])}/dagRuns"
        run = {"dag_run_id": f"tallystick__{message.key}", "logical_date": None, "conf": trigger}
        answer = self._post(url, run)
        if answer.status in (401, 403) and not self._server.token:
            self._token = None
            answer = self._post(url, run)
        # A conflict on the run's id means that an earlier attempt got through.
        if answer.status != 409:
            answer.check()

    def _post(self, url: str, body: object) -> http.Answer:
        self._token = self._token or self._log_in()
        return http.request(url, json.dumps(body).encode(), {"Authorization": f"Bearer {self._token}"})

    def _log_in(self) -> str:
        login = {"username": self._server.username, "password": self._server.password}
        answer = http.request(f"{self._url}/auth/token", json.dumps(login).encode())
        answer.check()
        try:
            return str(json.loads(answer.body)["access_token"])
        except (ValueError, LookupError, TypeError):
            raise Retry("it gave no token. Is this the address of Airflow 3's API server?") from None
