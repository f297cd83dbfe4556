"""Whether a job's inputs are ready and balanced, and which versions they are."""

import json
from collections.abc import Iterator
from hashlib import sha256
from typing import Any, NamedTuple

from tallystick_ledger.queries import gate, lookup
from tallystick_ledger.queries.gate import Kind, Objection
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.store.ledger import Ledger
from tallystick_ledger.workflows.plan import planner
from tallystick_ledger.workflows.schedule.model import JobGraph

_VERSIONS = """
    select md5(string_agg(to_json([partition, version]), ',' order by partition)),
           arg_max(partition, (time, partition)), arg_max(version, (time, partition))
    from datasets where dataset = $1 and state != 'observed' and measures is not null having count(*) > 0
"""


class Start(NamedTuple):
    key: str
    """The same for the same job and versions."""
    inputs: list[dict[str, Any]]


class Wait(NamedTuple):
    objection: Objection


class Current(NamedTuple):
    """Its inputs were written again, and hold what it has read already."""


def decide(ledger: Ledger, graph: JobGraph, name: str) -> Start | Wait | Current:
    """Every reason not to start a job belongs here."""
    latest = {writer: lookup.latest_attempt(ledger, writer) for writer in graph.upstream(name)}
    versions = {dataset: ledger.rows(_VERSIONS, [dataset]) for dataset in graph.gated_inputs(name)}
    measured = {dataset: found[0] for dataset, found in versions.items() if found}
    # Where a job leaves no version, its run stands for what it wrote.
    unmeasured = {
        link.writer
        for link in graph.links[name]
        if link.dataset is None or not measured.keys() & graph.written_as.get(link.dataset, [link.dataset])
    }
    runs = {writer: run["run"] for writer in sorted(unmeasured) if (run := latest[writer])}
    is_lenient = graph.jobs[name].gate == "allow-unchecked"
    for objection in _objections(ledger, latest, list(measured), list(runs.values())):
        if gate.exit_status([objection], allow_unchecked=is_lenient):
            return Wait(objection)
    may_skip = graph.jobs[name].if_stale is not False and graph.is_watched(name) and measured and not runs
    if may_skip and planner.has_read_all(ledger, name, list(measured)):
        return Current()
    state = json.dumps([name, {dataset: row[0] for dataset, row in measured.items()}, runs])
    inputs = [{"dataset": dataset, "partition": row[1], "version": row[2]} for dataset, row in measured.items()]
    return Start(sha256(state.encode()).hexdigest()[:32], inputs + [{"job": j, "run": r} for j, r in runs.items()])


def _objections(
    ledger: Ledger, latest: dict[str, Row | None], datasets: list[str], runs: list[str]
) -> Iterator[Objection]:
    for writer, run in latest.items():
        if run is None:
            yield Objection(Kind.OPEN, f"{writer} has never run")
        elif run["status"] != "sealed":
            yield Objection(Kind.OPEN, f"run {run['run']} of {writer} is not sealed yet")
        elif run["outcome"] != "succeeded":
            yield from (objection for objection in gate.of_run(ledger, run["run"]) if objection.kind is Kind.BAD)
    for dataset in datasets:
        yield from gate.of_dataset(ledger, dataset, None)
    for name in runs:
        yield from gate.of_run(ledger, name)
