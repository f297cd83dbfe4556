"""All that someone woken by an alert needs: what broke, by how much, what it affects, and what to type next."""

import json
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel

from tallystick_ledger.queries import lineage, runs
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.store.ledger import MAX_LIMITS, Ledger

_FIGURES_KEPT = 10
_JOBS_KEPT = 50
_JOBS_SHOWN = 10
_RUNS_LOOKED_AT = (20, 2**62)
_ERROR_CHARACTERS = 500
_SCOPES = {
    "mismatch": "run",
    "dataset_mismatch": "dataset",
    "stale_read": "dataset",
    "out_of_bounds": "job",
    "missing_checkpoint": "job",
}

_ASKED = """(select unnest(from_json($1, '["varchar"]')))"""
_JOBS = f"select job, owner, runbook from declared_jobs where job in {_ASKED}"
_DATASETS = f"select dataset, owner from declared_datasets where dataset in {_ASKED}"
# The range of times lets DuckDB skip nearly all of a large ledger.
_FAILED_CHECKS = f"""
    select run, scope, frame, checkpoint, dataset, partition, against, plus,
        concat_ws(' of ', measure, "group") as measure, expected, actual, difference
    from checks where ok = false and run in {_ASKED} and received between $2::timestamp and $3::timestamp
    order by received desc, "group" nulls first, measure
"""
_UNTRUSTED = f"""
    select alert, count(*) as untrusted_count,
           min_by(dataset || coalesce(' (' || partition || ')', '') || ' is ' || trust, (trust, dataset, partition), 10)
               as untrusted
    from (select *, unnest(alerts) as alert from derived.damage) where alert in {_ASKED} group by alert
"""
# Of each job's latest $2 runs that look good, the latest against which no failed check stands.
_GOOD_RUNS = f"""
    with latest as materialized (
        select job, run, started, opened from entry.seal
        where job in {_ASKED} and outcome = 'succeeded' and verdict != 'unbalanced' and complete is not false
            and skipped is not true
        qualify row_number() over (partition by job order by started desc, run desc) <= $2
    ),
    failed as (
        select run, judgement from entry.check
        where ok = false and received >= (select min(opened) - {runs.ALLOWANCE} from latest)
    ),
    bad as (
        select run from failed where judgement is null
        union all
        select run from entry.read semi join (from failed where judgement is not null) using (run)
        where received >= (select min(opened) - {runs.ALLOWANCE} from latest)
        group by run, id, dataset, received having arg_max(result, judgement) in ('mismatched', 'stale')
    )
    select job, arg_max(run, (started, run)) filter (is_good) as run, max(started) filter (is_good) as started,
           count(*) = $2 as may_have_more
    from (select *, run not in (from bad) as is_good from latest) group by job
"""


class Figure(BaseModel):
    measure: str
    against: str | None
    plus: str | None
    expected: str | None
    actual: str | None
    difference: str | None


class GoodRun(BaseModel):
    run: str
    started: str


class AlertDetails(BaseModel):
    """The alert's own columns come first. Made from those alone, it is still a message worth sending."""

    alert: str
    rule: str
    state: str
    message: str
    job: str | None
    run: str | None
    dataset: str | None
    partition: str | None
    frame: str | None
    checkpoint: str | None
    raised: str
    changed: str
    resolved: str | None
    failures: int
    needs_acknowledge: bool
    open_failures: int | None = None
    resolved_by: str | None = None
    untrusted: list[str] = []
    """At most 10 of the `untrusted_count` partitions that its failures leave broken or tainted."""
    untrusted_count: int = 0
    against: str | None = None
    """What `checkpoint` was compared with: another checkpoint, a dataset's version or a bound."""
    figures: list[Figure] = []
    error: str | None = None
    last_good_run: GoodRun | None = None
    downstream_jobs: list[str] = []
    """The nearest first, and at most 50 of `downstream_count`."""
    downstream_count: int = 0
    owner: str | None = None
    dataset_owner: str | None = None
    runbook: str | None = None
    link: str | None = None
    command: str = ""

    def facts(self) -> list[tuple[str, str]]:
        """Labels and texts for a person, without those that are empty. The texts are users' own, and not escaped."""
        return [(label, text) for label, text in self._facts() if text]

    def _facts(self) -> Iterator[tuple[str, str | None]]:
        yield from (("Job", self.job), ("Run", self.run), ("Dataset", self.dataset), ("Partition", self.partition))
        yield "Frame", None if self.frame == "main" else self.frame
        plus = self.figures[0].plus if self.figures else None
        yield "Checkpoint", f"{self.checkpoint} + {plus}" if plus else self.checkpoint
        yield "Against", self.against
        for figure in self.figures:
            difference = f", difference {figure.difference}" if figure.difference else ""
            yield figure.measure, f"expected {figure.expected}, actual {figure.actual}{difference}"
        yield "Error", self.error
        yield "Raised", _moment(self.raised) + (f", {self.failures:,} failures since" if self.failures > 1 else "")
        by_run = f", by run {self.resolved_by}" if self.resolved_by else ""
        yield "Resolved", self.resolved and _moment(self.resolved) + by_run
        more = self.untrusted_count - len(self.untrusted)
        yield "Not to be used", ", ".join(self.untrusted) + (f" and {more:,} more" if more else "")
        good = self.last_good_run
        yield "Last good run", f"{good.run}, started {_moment(good.started)}" if good else "none on record"
        more = self.downstream_count - _JOBS_SHOWN
        yield "Downstream", ", ".join(self.downstream_jobs[:_JOBS_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
        yield "Owner", self.owner
        yield "Dataset owner", self.dataset_owner if self.dataset_owner != self.owner else None
        yield from (("Runbook", self.runbook), ("Link", self.link), ("Next", self.command))
        if self.needs_acknowledge and self.state == "firing":
            accept = f"tallystick ack --accept {self.alert} --reason WHY"
            yield "To close", f"no later append restores these rows. Rebuild the data, or: {accept}"


def brief(source: Ledger, alert: Row, base_url: str | None = None) -> AlertDetails:
    """`alert` is a row of `alerts` or `alert_history`, and `base_url` is where a person finds the pages."""
    return brief_all(source, [alert], base_url)[0]


def brief_all(
    source: Ledger, alerts: Sequence[Row], base_url: str | None = None, graph: lineage.LiveGraph | None = None
) -> list[AlertDetails]:
    """The number of queries does not grow with the number of alerts. With no `graph`, it reads all the lineage."""
    spans = _spans(source, alerts)
    checks: dict[str, list[Row]] = defaultdict(list)
    if spans:
        span = min(run["opened"] for run in spans.values()), max(run["closed"] for run in spans.values())
        for check in _about(source, _FAILED_CHECKS, spans, *span):
            checks[check["run"]].append(check)
    damage = {row.pop("alert"): row for row in _about(source, _UNTRUSTED, (alert["alert"] for alert in alerts))}
    briefings = []
    for alert, around in zip(alerts, _surroundings(source, alerts, spans, graph), strict=True):
        figures = _figures(alert, checks[alert["run"]])
        found = {"against": figures[0].against if figures else None, "figures": figures}
        briefings.append(bare(alert | around | found | damage.get(alert["alert"], {}), base_url))
    return briefings


def outline(source: Ledger, alert: Row, graph: lineage.LiveGraph) -> AlertDetails:
    """A brief without its figures and what is untrusted, for a page that shows those in full."""
    return bare(alert | next(_surroundings(source, [alert], _spans(source, [alert]), graph)), None)


def _spans(source: Ledger, alerts: Sequence[Row]) -> dict[str, Row]:
    return runs.spans(source, {alert["run"]: alert["changed"] for alert in alerts if alert["run"] is not None})


def _surroundings(
    source: Ledger, alerts: Sequence[Row], spans: dict[str, Row], graph: lineage.LiveGraph | None
) -> Iterator[Row]:
    good: dict[str, GoodRun] = {}
    lacking = [alert["job"] for alert in alerts]
    for most in _RUNS_LOOKED_AT:
        found = _about(source, _GOOD_RUNS, lacking, most)
        good |= {row["job"]: GoodRun(**row) for row in found if row["run"] is not None}
        lacking = [row["job"] for row in found if row["run"] is None and row["may_have_more"]]
    trace = graph.trace if graph else partial(lineage.trace, lineage.load(source))
    affected = {names: _downstream(trace, *names) for names in {(alert["job"], alert["dataset"]) for alert in alerts}}
    for alert, people in zip(alerts, owners(source, alerts), strict=True):
        jobs = affected[alert["job"], alert["dataset"]]
        error = spans.get(alert["run"], {}).get("error") or ""
        yield people | {
            "error": error.strip().rpartition("\n")[2][:_ERROR_CHARACTERS] or None,
            "last_good_run": good.get(alert["job"]),
            "downstream_jobs": jobs[:_JOBS_KEPT],
            "downstream_count": len(jobs),
        }


def bare(alert: Row, base_url: str | None) -> AlertDetails:
    """What can be said without asking the ledger."""
    run = alert["run"]
    name = run if run and run.isprintable() and not run.startswith("-") else alert["alert"]
    link = base_url and f"{base_url.rstrip('/')}/alerts/{quote(alert['alert'], safe='')}"
    return AlertDetails.model_validate(alert | {"link": link, "command": f"tallystick show {shlex.quote(name)}"})


def owners(source: Ledger, alerts: Sequence[Row]) -> list[Row]:
    """For each alert: its `owner`, who is the job's or else the dataset's, `dataset_owner` and `runbook`."""
    jobs = {row["job"]: row for row in _about(source, _JOBS, (alert["job"] for alert in alerts))}
    datasets = {row["dataset"]: row["owner"] for row in _about(source, _DATASETS, (a["dataset"] for a in alerts))}
    found = [(jobs.get(alert["job"], {}), datasets.get(alert["dataset"]) or None) for alert in alerts]
    return [
        {"owner": job.get("owner") or keeper, "dataset_owner": keeper, "runbook": job.get("runbook") or None}
        for job, keeper in found
    ]


def _about(source: Ledger, sql: str, names: Iterable[str | None], *params: Any) -> list[Row]:
    asked = sorted({name for name in names if name is not None})
    return source.query(sql, [json.dumps(asked), *params], MAX_LIMITS._replace(seconds=20)).records() if asked else []


def _figures(alert: Row, failed: list[Row]) -> list[Figure]:
    """A name can fail many times in one run, in a loop or for each partition. Of each measure, the latest counts."""
    figures: dict[str, Figure] = {}
    for check in failed:
        is_here = all(alert[key] in (None, check[key]) for key in ("checkpoint", "frame", "dataset"))
        is_of_rule = _SCOPES.get(alert["rule"], check["scope"]) == check["scope"] and alert["checkpoint"]
        if is_here and is_of_rule and check["partition"] in (None, alert["partition"]):
            figures.setdefault(check["measure"], Figure(**check))
    return list(figures.values())[:_FIGURES_KEPT]


def _downstream(trace: Callable[[lineage.Question], lineage.Trace], job: str | None, dataset: str | None) -> list[str]:
    found: list[lineage.Found] = []
    for name in filter(None, (job, dataset)):
        with suppress(lineage.UnknownName):
            found += trace(lineage.Question(name, "downstream", seeks_cycles=False)).nodes.values()
    nodes = [one.node for one in sorted(found, key=lambda one: (one.depth, one.node)) if one.node.kind != "dataset"]
    return [name for name in dict.fromkeys(node.job or node.name for node in nodes) if name != job]


def _moment(instant: str) -> str:
    return f"{instant[:10]} {instant[11:19]}Z"
