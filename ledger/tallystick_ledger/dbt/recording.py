"""What a check found, as ordinary events: a run for the invocation, and under it a run for each model."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from hashlib import sha256
from itertools import count
from typing import Any

from msgspec.structs import replace

from tallystick_ledger.dbt import materializations
from tallystick_ledger.dbt.checking import Checked
from tallystick_ledger.dbt.laws.inquiry import diagnosis
from tallystick_ledger.dbt.project import Project
from tallystick_schemas.dialects.openlineage.reading import fitted

Event = dict[str, Any]

_SQL_CHARACTERS = 200_000
_DIAGNOSIS_CHARACTERS = 2_000
_FAILURES_NAMED = 5
_UNTRIED = "laws"


def events(
    project: Project, found: list[Checked], run: str, command: str, status: int, now: datetime
) -> Iterator[Event]:
    """The events are dated in the order of the models, all before `now`, so each run starts after its inputs' end."""
    built = [checked for checked in found if checked.figures is not None]
    ticks = count(-10 * (len(built) + 1))

    def of_run(name: str, job: str, *bodies: Event) -> Iterator[Event]:
        for seq, body in enumerate(bodies, 1):
            time = (now + timedelta(microseconds=next(ticks))).isoformat()
            whole = {"run": name, "job": job, "emitter": "dbt", "seq": seq, "time": time} | body
            yield whole | {"emitters": {"dbt": seq}} if body["type"] == "end" else whole

    error = {"outcome": "failed", "error": _failure(project, command, status)} if status else {}
    params = {"command": command, "target": project.target, "adapter": project.adapter}
    whole = of_run(run, project.job, {"type": "start", "params": params}, {"type": "end"} | error)
    yield next(whole)
    yield from _aliases(project, built)
    written = {checked.node.place for checked in built}
    for checked in built:
        inputs = [
            {"dataset": project.dataset(place)} | {"version": run} if place in written else project.dataset(place)
            for _, place in checked.inputs
        ]
        sql = checked.sql or checked.node.template
        yield from of_run(
            fitted(f"{run}.{checked.name}"),
            fitted(f"{project.job}.{checked.name}"),
            {"type": "start", "parent": run, "code": sha256(checked.node.template.encode()).hexdigest()[:16]},
            {"type": "lineage", "inputs": inputs, "sql": sql[:_SQL_CHARACTERS]},
            *_checkpoints(checked, project.dataset(checked.node.place), run),
            {"type": "end"},
        )
    yield from whole


def _failure(project: Project, command: str, status: int) -> str:
    failed = [result.name for result in project.results.values() if result.has_failed]
    more = f" and {len(failed) - _FAILURES_NAMED:,} more" * (len(failed) > _FAILURES_NAMED)
    named = f": {', '.join(failed[:_FAILURES_NAMED])}{more} failed" if failed else ""
    return f"dbt {command} exited with status {status}{named}"


def _aliases(project: Project, built: list[Checked]) -> Iterator[Event]:
    """OpenLineage's dbt integration calls a source by its name in the project, and all others by its table's."""
    for node in dict.fromkeys(node for checked in built for node, _ in checked.inputs):
        if node.kind == "source" and node.name != node.place.table:
            alias = project.dataset(replace(node.place, table=node.name))
            yield {"type": "dataset", "dataset": project.dataset(node.place), "aliases": [alias]}


def _checkpoints(checked: Checked, dataset: str, version: str) -> list[Event]:
    """The laws' two sides. A doubt is a measure on one side only, which leaves the write unchecked."""
    figures = checked.figures
    actual, rounding = (dict(figures.measures), dict(figures.rounding or {})) if figures else ({}, {})
    expected: dict[str, str] = {}
    tolerance: dict[str, str] = {}
    for verdict in checked.verdicts:
        law = verdict.law
        is_of_query = law.kind == "total" and not materializations.mirrors_query(checked.node)
        name = fitted(f"query({law.name})" if is_of_query else law.name)
        if verdict.ok is not None and verdict.expected is not None and verdict.actual is not None:
            expected[name], actual[name] = verdict.expected, verdict.actual
            rounding |= {name: verdict.rounding} if verdict.rounding else {}
            tolerance |= {name: verdict.tolerance} if verdict.tolerance else {}
    said_why = None
    if checked.status == "broken":
        said_why = diagnosis(checked.name, checked.verdicts)
    elif checked.doubt:
        expected[_UNTRIED], said_why = "0", f"{checked.name} is unchecked: {checked.doubt}"
    write = {"type": "checkpoint", "name": checked.name, "writes": dataset, "version": version, "measures": actual}
    said = {
        "rounding": rounding,
        "tolerance": tolerance,
        "diagnosis": said_why and said_why[:_DIAGNOSIS_CHARACTERS],
        "info": {"materialized": checked.node.materialized} | ({"unchecked": checked.doubt} if checked.doubt else {}),
    }
    write |= {key: value for key, value in said.items() if value}
    return (
        [{"type": "checkpoint", "name": f"laws of {checked.name}", "measures": expected}, write]
        if expected
        else [write]
    )
