"""What a job's declaration expects of each run: the checkpoints in `requires`, and figures within `bounds`.

Each job has one group: `d` its Declaration, `s` its Timetable, `l` its latest start, `b…` a Baseline for the job and
one for each partition, `x…` the open runs that broke a bound, and `p` the Parts of its latest parent runs.
"""

from collections.abc import Callable
from decimal import Decimal

from msgspec import field

from tallystick_schemas import events, times
from tallystick_schemas.entries import AlertRule, CheckEntry, Entry, ReviewEntry
from tallystick_schemas.figures import exact
from tallystick_schemas.figures.balance import Comparison, allowance
from tallystick_stream.fold.messages.base import Record
from tallystick_stream.fold.messages.to_subjects import Activity, Closed, Finding, Reached
from tallystick_stream.fold.state import Group
from tallystick_stream.fold.subjects.versions import FOR_EVER

Hear = Callable[[Finding], None]

_PARENTS_KEPT = 200


class Limits(Record):
    least: str | None
    most: str | None
    change: str | None


class Declaration(Record, tag="declaration"):
    """Each field has the time at which it was declared, so that the latest stands in any order of arrival."""

    requires: list[str] = field(default_factory=list)
    requires_at: int = -FOR_EVER
    bounds: dict[str, dict[str, Limits]] = field(default_factory=dict)
    bounds_at: int = -FOR_EVER


class Baseline(Record, tag="baseline"):
    """The figures of the latest good run, by checkpoint."""

    started: int
    run: str
    figures: dict[str, dict[str, str]]


class Parts(Record, tag="parts"):
    """By parent run, the required checkpoints that its children of the same job sent, as they do under `exec`."""

    sent: dict[str, list[str]] = field(default_factory=dict)


def declare(group: Group, job: events.Job, at: int) -> None:
    declared: Declaration = group.get("d") or Declaration()
    if job.requires is not None and at >= declared.requires_at:
        declared.requires, declared.requires_at = list(dict.fromkeys(job.requires)), at
    if job.bounds is not None and at >= declared.bounds_at:
        declared.bounds_at = at
        declared.bounds = {
            checkpoint: {name: Limits(b.min, b.max, b.max_change) for name, b in measures.items()}
            for checkpoint, measures in job.bounds.items()
        }
    group.put("d", declared)


def judge_bounds(group: Group, activity: Activity, entries: list[Entry], hear: Hear) -> None:
    declared: Declaration | None = group.get("d")
    if declared is None:
        return
    for point in activity.points:
        if not (bounds := declared.bounds.get(point.name)):
            continue
        baseline: Baseline | None = group.get("b" + (activity.partition or "")) or group.get("b")
        before = baseline.figures.get(point.name, {}) if baseline else {}
        results = [
            result
            for measure, limits in bounds.items()
            for result in _compare(measure, point.measures.get(measure), limits, before.get(measure))
        ]
        entries.extend(_check(activity, point, against, result) for against, result in results)
        failed = [(against, result) for against, result in results if result.ok is False]
        if failed:
            group.put("x" + activity.run, 1)
        if failed or all(result.ok for _, result in results):
            problems = [f"{r.measure} is {r.actual} at {point.name}, {r.reason}" for _, r in failed[:3]]
            hear(_finding("out_of_bounds", activity, point, "; ".join(problems)))


def review(group: Group, closed: Closed, entries: list[Entry], hear: Hear) -> None:
    """At the seal: look for the required checkpoints, and make a run with nothing wrong the baseline."""
    declared: Declaration | None = group.get("d")
    is_good = closed.is_good
    if group.get("x" + closed.run):
        group.put("x" + closed.run, None)
        is_good = False
    if declared is not None and (declared.requires or declared.bounds):
        for name in _still_required(group, declared.requires, closed):
            is_good = _require(name, closed, entries, hear) and is_good
        entries.append(ReviewEntry(run=closed.run, job=closed.job, received=times.spell(closed.received)))
    if is_good and closed.figures:
        by_partition = closed.partition and declared is not None and declared.bounds
        for key in ("b", f"b{closed.partition}") if by_partition else ("b",):
            baseline: Baseline | None = group.get(key)
            if baseline is None or baseline.started <= closed.started:
                group.put(key, Baseline(closed.started, closed.run, closed.figures))


def _still_required(group: Group, required: list[str], closed: Closed) -> list[str]:
    """Leave out what a child run has answered for, and tell the parent what this run answers for."""
    parts: Parts = group.get("p") or Parts()
    answered = parts.sent.pop(closed.run, None)
    if closed.parent and required:
        sent = [name for name in required if closed.skipped or name in closed.figures or name in closed.other_names]
        parts.sent[closed.parent] = list(dict.fromkeys([*parts.sent.get(closed.parent, ()), *sent]))
        if len(parts.sent) > _PARENTS_KEPT:
            del parts.sent[next(iter(parts.sent))]
    if answered is not None or (closed.parent and required):
        group.put("p", parts)
    return [] if closed.skipped else [name for name in required if name not in (answered or ())]


def _require(name: str, closed: Closed, entries: list[Entry], hear: Hear) -> bool:
    came = name in closed.figures or name in closed.other_names
    # A run that failed, or whose events were lost, has an alert of its own for that.
    ok = came or (False if closed.is_conclusive else None)
    reason = None if came else "it never came" if ok is False else "it never came, and the run did not finish whole"
    point = Reached("", "main", name, {}, closed.received)
    entries.append(_check(closed, point, "requires", Comparison("present", "1", str(int(came)), None, ok, reason)))
    if ok is not None:
        problem = "" if ok else f"run {closed.run} succeeded without its required checkpoint {name}"
        hear(_finding("missing_checkpoint", closed, point, problem))
    return came


def _compare(measure: str, text: str | None, limits: Limits, before: str | None) -> list[tuple[str, Comparison]]:
    value = None if text is None else exact.number(text)
    if value is None:
        reason = f"{measure} is not measured here" if text is None else f"{measure} is not a number"
        return [("bounds", Comparison(measure, None, text, None, None, reason))]

    def result(expected: str, ok: bool, reason: str, tolerance: str | None = None) -> Comparison:
        difference = exact.plain(exact.EXACT.subtract(value, Decimal(expected)))
        return Comparison(measure, expected, text, difference, ok, None if ok else reason, tolerance)

    found = []
    if limits.least is not None:
        reason = f"below its minimum of {limits.least}"
        found.append(("its minimum", result(limits.least, value >= Decimal(limits.least), reason)))
    if limits.most is not None:
        reason = f"above its maximum of {limits.most}"
        found.append(("its maximum", result(limits.most, value <= Decimal(limits.most), reason)))
    if limits.change is not None and before is not None and (last := exact.number(before)) is not None:
        is_near = exact.EXACT.subtract(value, last).copy_abs() <= allowance(limits.change, last)
        reason = f"more than {limits.change} from its last good value of {before}"
        found.append(("its last good value", result(before, is_near, reason, limits.change)))
    return found


def _check(run: Activity | Closed, point: Reached, against: str, result: Comparison) -> CheckEntry:
    return CheckEntry.of(
        result,
        scope="job",
        run=run.run,
        job=run.job,
        id=point.id,
        frame=point.frame,
        checkpoint=point.name,
        dataset=None,
        partition=run.partition,
        against=against,
        received=times.spell(point.received),
    )


def _finding(rule: AlertRule, run: Activity | Closed, point: Reached, problem: str) -> Finding:
    frame = point.frame if rule == "out_of_bounds" else None
    where = (run.job, run.partition, frame, point.name, run.started, point.received)
    about = (f"{run.run}\0{point.id}", run.run, run.job, None, problem, problem if frame else "")
    return Finding("failed" if problem else "passed", rule, *where, *about)
