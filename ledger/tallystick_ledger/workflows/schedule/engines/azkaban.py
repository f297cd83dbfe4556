"""Azkaban Flow 2.0: a project's zip, with one flow for each clock, or one for each job that the server triggers."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.notify.outbox import Gone, Message, Retry, Sender, http
from tallystick_ledger.workflows import cron
from tallystick_ledger.workflows.commands import Arguments
from tallystick_ledger.workflows.overrides import Server, Settings
from tallystick_ledger.workflows.schedule.model import Note
from tallystick_ledger.workflows.schedule.names import Rule
from tallystick_ledger.workflows.schedule.output import HEADER, Output, comment, zipped
from tallystick_ledger.workflows.schedule.workflow import Flow, Task, Workflow

MODES = ("time", "triggers")

_IDS = Rule(re.compile(r"[^A-Za-z0-9_-]+"), 100, frozenset({"ROOT"}))
# Azkaban splits a command by itself, knows no escapes, and expands ${name} and $(expression) even in quotes.
_BARE = re.compile(r"[\w@%+=:,./-]+", re.ASCII)
_QUOTABLE = re.compile(r"[!#%&(-\[\]-~][ !#%&(-\[\]-~]*(?<! )")


def render(workflow: Workflow) -> Output:
    name, ids = workflow.settings.name, _IDS.ids(workflow.graph.jobs)
    members = {f"{name}.project": f"{HEADER}\nazkaban-flow-version: 2.0\n"}
    notes = []
    for flow in _flows(workflow):
        lines = [HEADER, *([comment(f"Runs at {flow.clock}.")] if flow.clock else []), "nodes:"]
        for task in flow.tasks:
            lines += _node(task, ids, workflow, members)
        members[f"{flow.name}.flow"] = "\n".join([*lines, ""])
    if any(flow.clock for flow in workflow.flows):
        notes.append(
            Note("Azkaban keeps schedules outside the zip. --deploy sets them, in the server's own time zone.")
        )
    if any(task.job.pool for task in workflow.tasks):
        notes.append(Note("Azkaban has no pools, so `pool` is left out."))
    if workflow.settings.workdir:
        notes.append(Note("Azkaban runs commands in the project's own folder, so `workdir` is left out."))
    return Output(f"{name}.zip", zipped(members), tuple(notes))


def _flows(workflow: Workflow) -> list[Flow]:
    if workflow.settings.by == "time":
        return workflow.flows
    return [Flow(_IDS.id(task.job.name), task.clock, [task._replace(waits=[])]) for task in workflow.tasks]


def _node(task: Task, ids: dict[str, str], workflow: Workflow, members: dict[str, str]) -> Iterator[str]:
    job = task.job
    limit = ("timeout", "-k", "30", str(job.timeout_seconds)) if job.timeout_seconds else ()
    steps = [*task.steps[:-1], (*limit, *task.steps[-1])]
    commands = [line for step in steps if (line := _inline(step))]
    if len(commands) < len(steps):
        script = f"scripts/{_IDS.id(job.name)}.sh"
        members[script] = "\n".join([HEADER, "set -e", *map(shlex.join, steps[:-1]), f"exec {shlex.join(steps[-1])}\n"])
        commands = [f"sh {script}"]
    config: dict[str, str | int] = {f"command.{n}" if n else "command": line for n, line in enumerate(commands)}
    if job.retries:
        config |= {"retries": job.retries, "retry.backoff": job.retry_delay_seconds * 1000}
    yield f"  {comment(job.name + (f', owned by {job.owner}' if job.owner else ''))}"
    yield f"  - name: {json.dumps(ids[job.name])}\n    type: command"
    if task.waits:
        yield from (f"    {comment(workflow.graph.why(link))}" for link in task.waits)
        yield f"    dependsOn: {json.dumps(list(dict.fromkeys(ids[link.writer] for link in task.waits)))}"
    yield "    config:"
    yield from (f"      {key}: {json.dumps(value)}" for key, value in config.items())


def _inline(step: Arguments) -> str | None:
    """None unless Azkaban would split the line into these very arguments."""
    if not all(_QUOTABLE.fullmatch(part) for part in step):
        return None
    return " ".join(part if _BARE.fullmatch(part) else f"'{part}'" for part in step)


def deploy(server: Server, workflow: Workflow, output: Output) -> list[str]:
    project = workflow.settings.name
    try:
        times = {flow.name: cron.quartz(flow.clock) for flow in _flows(workflow) if flow.clock}
        session = _Session(server)
    except ValueError as error:
        raise LedgerError(f"Nothing was uploaded: {error}.") from None
    done = []
    try:
        session.create(project)
        version = session.upload(project, output).get("version")
        done.append(f"Uploaded version {version} of the project {project}.")
        for flow, quartz in times.items():
            session.call("/schedule", ajax="scheduleCronFlow", projectName=project, flow=flow, cronExpression=quartz)
            done.append(f"Scheduled {flow} at {quartz}.")
    except (Retry, Gone) as error:
        raise LedgerError(" ".join([*done, f"Azkaban: {error}. Deploying again is safe."])) from None
    return done


def starter(server: Server, settings: Settings) -> Sender:
    if settings.by != "triggers":
        raise ValueError("Azkaban can start one job only if it has a flow of its own. Set `by: triggers`")
    session = _Session(server)

    def start(message: Message) -> None:
        # Azkaban refuses a flow that is running already, and the outbox then tries again later.
        flow = _IDS.id(json.loads(message.body)["job"])
        session.call("/executor", ajax="executeFlow", project=settings.name, flow=flow, concurrentOption="skip")

    return start


class _Session:
    """Azkaban answers 200 to nearly everything, and puts its refusals in the body."""

    def __init__(self, server: Server) -> None:
        if not server.username or not server.password:
            raise ValueError("give `username` and `password`")
        self._server, self._id = server, ""

    def create(self, project: str) -> None:
        try:
            self.call("/manager", action="create", name=project, description="Generated from lineage by Tallystick")
        except Retry as error:
            if "already exists" not in str(error):
                raise

    def upload(self, project: str, output: Output) -> dict[str, Any]:
        fields = {"session.id": self._logged_in(), "ajax": "upload", "project": project}
        return self._post("/manager", fields, {"file": (output.name, output.content, "application/zip")})

    def call(self, path: str, **fields: str) -> dict[str, Any]:
        try:
            return self._post(path, {"session.id": self._logged_in(), **fields})
        except Retry:
            self._id = ""  # It may have expired.
            raise

    def _logged_in(self) -> str:
        if not self._id:
            login = {"action": "login", "username": self._server.username, "password": self._server.password}
            self._id = str(self._post("/", login).get("session.id", ""))
        return self._id

    def _post(self, path: str, fields: dict[str, Any], files: dict[str, Any] | None = None) -> dict[str, Any]:
        import httpx2  # Slow to load, and generating needs none of it.

        url = self._server.url.rstrip("/") + path
        form = httpx2.Request("POST", url, data=fields, files=files)
        answer = http.request(url, form.read(), {"Content-Type": form.headers["Content-Type"]})
        answer.check()
        try:
            said = dict(json.loads(answer.body))
        except (ValueError, TypeError):
            raise Retry("its answer is not JSON. Is this the address of Azkaban's web server?") from None
        if said.get("error") or said.get("status") == "error":
            raise Retry(f"it refused: {str(said.get('error') or said.get('message'))[:300]!r}")
        return said
