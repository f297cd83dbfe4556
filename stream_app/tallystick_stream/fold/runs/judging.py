"""Recording the checks of each checkpoint, and telling the next stage what they mean for alerts and datasets."""

from collections import defaultdict

from msgspec.structs import replace

from tallystick_schemas import times
from tallystick_schemas.entries import CheckEntry
from tallystick_schemas.figures.balance import Comparison
from tallystick_schemas.figures.measures import Figures
from tallystick_schemas.run_checks import judging, placing
from tallystick_schemas.run_checks.judging import Judged
from tallystick_schemas.run_checks.records import Step
from tallystick_stream.fold import findings, records, spans
from tallystick_stream.fold.messages.between_subjects import Spanned
from tallystick_stream.fold.messages.to_runs import RunEvent, Span
from tallystick_stream.fold.messages.to_subjects import Finding, Reached, Read, Settled, Write
from tallystick_stream.fold.runs import slices
from tallystick_stream.fold.runs.state import FailedGroup, PlacedCheckpoint, Run, RunState

_LABEL_BYTES = 8


def take(run: Run, event: RunEvent, step: Step, at: int, gap_at: int | None = None) -> None:
    """`gap_at` is how many checkpoints the run had at the last gap before this event, if there is one."""
    emitter, time = None if event.seq is None else event.emitter, at if event.time is None else event.time
    point = PlacedCheckpoint(run.head.points, event.id, label(event, step), step, emitter, at, time, event.received)
    placed = placing.place(run.checkpoints, point, gap_at)
    if (whole := placed.whole) is not None:
        tell_dataset(run, whole)
        run.reached = run.reached or []
        run.reached.append(Reached(whole.id, step.frame, step.name, whole.step.figures.measures, whole.received))
    for each in placed.judged:
        _record(run, each)


def take_span(run: Run, event: RunEvent, span: Span) -> None:
    """Its lane judges it. One that carries both sides counts towards the run's own verdict too."""
    head = run.head
    if span.expected is not None and span.start < span.end:
        verdict = spans.judge(spans.own_source(span), [span], forbids_duplicates=bool(span.forbids))
        head.failed += verdict.fails
        head.unchecked += verdict.state == "unchecked"
        head.passed += not verdict.fails and verdict.state != "unchecked"
    run.messages.append(Spanned(span, head.run, head.name, event.id, event.at, event.received))


def label(event: RunEvent, step: Step) -> str:
    """The name of the version that a checkpoint makes."""
    return step.version or event.hash[:_LABEL_BYTES].hex()


def finish(run: Run) -> list[str]:
    """At the seal, record what could not be compared. Return what never came."""
    judged, missing = judging.finish(run.checkpoints)
    for each in judged:
        if each.point.shards_out:
            tell_dataset(run, each.point)
        _record(run, each)
    return missing


def tell_dataset(run: Run, point: PlacedCheckpoint) -> None:
    head, step = run.head, point.step
    if step.dataset is None:
        return
    parts = slices.of(step)
    head.slices += len(parts) if step.partition_by else 0
    if step.role == "reads":
        head.reads += len(parts)
        about = (step.frame, step.name, step.rule, point.time)
        run.messages += [Read(*_use(head, point, part.partition, part.figures), *about, part.group) for part in parts]
        return
    run.add_write(point)
    run.messages += [write(head, point, part.partition, slices.effect(step, part)) for part in parts]


def write(head: RunState, point: PlacedCheckpoint, partition: str, effect: slices.Effect) -> Write:
    ended = None if head.writes_told is None else _ended(head, point)
    about = (effect.appends, head.writes_told, ended)
    return Write(*_use(head, point, partition, effect.figures), *about, "checkpoint", effect.change)


def _use(
    head: RunState, point: PlacedCheckpoint, partition: str, figures: Figures
) -> tuple[str, str, str, str, str, int, int, int, Figures, str | None, str, int]:
    where = (point.step.dataset or "", partition, head.run, head.name, point.id)
    return (*where, point.at, point.received, point.number, figures, point.step.version, point.label, head.started)


def settle_writes(run: Run) -> None:
    """Tell each dataset that the run wrote how the run ended, unless it has been told."""
    head = run.head
    if head.end is None or head.writes_told == head.end.outcome:
        return
    head.writes_told = head.end.outcome
    for point in run.writes():
        about = (head.run, point.id, head.end.outcome, _ended(head, point))
        run.messages += [Settled(point.step.dataset or "", part.partition, *about) for part in slices.of(point.step)]


def _ended(head: RunState, write: PlacedCheckpoint) -> int:
    """When the run ended, on the clock that dated the write."""
    if head.end is None:
        raise RuntimeError(f"run {head.run} has not ended")
    if head.end.time is not None:
        return max(write.at, min(head.end.time, head.end.received))
    return write.at + max(head.end.received - write.received, 0) + head.end.unheard


def _record(run: Run, judged: Judged[PlacedCheckpoint]) -> None:
    point, results = judged.point, judged.results
    if results:
        against, along = judged.against, judged.along if point.step.plus else None
        _write_checks(run, point, results, against, along)
        named = point.step.figures.sketch and _name_records(run, point, judged.after, judged.plus, results, against)
        failed, unchecked = [], []
        for result in results:
            if result.ok:
                point.has_passed = True
            elif result.ok is None:
                unchecked.append(result)
            else:
                failed.append(result)
        head = run.head
        head.passed += len(results) - len(failed) - len(unchecked)
        head.failed += len(failed)
        head.unchecked += len(unchecked)
        if failed:
            _report_failure(run, point, failed, against, along, named or "")
        elif len(unchecked) < len(results):
            run.messages.append(_pass(run, point, [result.measure for result in unchecked]))
        if unchecked and not point.unchecked:
            point.unchecked = findings.unchecked(unchecked, point.step.name, head.run, head.name, point.step.diagnosis)
        run.save(point)


def _write_checks(
    run: Run, point: PlacedCheckpoint, results: list[Comparison], against: str | None, plus: str | None
) -> None:
    head, step = run.head, point.step
    job, received = head.name, times.spell(point.received)
    for result in results:
        run.entries.append(
            CheckEntry.of(
                result,
                run=head.run,
                job=job,
                id=point.id,
                frame=step.frame,
                checkpoint=step.name,
                dataset=step.dataset,
                partition=step.partition,
                against=against,
                plus=plus,
                received=received,
            )
        )


def _name_records(
    run: Run,
    point: PlacedCheckpoint,
    after: list[PlacedCheckpoint],
    plus: list[PlacedCheckpoint],
    results: list[Comparison],
    against: str | None,
) -> str:
    """Put out the records behind a failed fingerprint, and return the first few for the alert."""
    head, step = run.head, point.step
    theirs, ours = ([other.step.figures for other in side] for side in (after, [point, *plus]))
    found = records.behind([result for result in results if result.ok is False], theirs, ours, step.rule.renames)
    if found is None or step.figures.sketch is None:
        return ""
    about = {"scope": "run", "run": head.run, "job": head.name, "id": point.id, "against": against}
    where = {"frame": step.frame, "checkpoint": step.name, "dataset": step.dataset, "partition": step.partition}
    when = {"time": times.spell(point.at), "received": times.spell(point.received)}
    run.entries.append(records.entry(step.figures.sketch.measure, found, **about, **where, **when))
    return records.sentence(found)


def _pass(run: Run, point: PlacedCheckpoint, unchecked: list[str]) -> Finding:
    head, step = run.head, point.step
    where = (head.name, step.partition or run.partition, step.frame, step.name)
    return Finding("passed", "mismatch", *where, head.started, point.received, run=head.run, measures=unchecked)


def _report_failure(
    run: Run, point: PlacedCheckpoint, failed: list[Comparison], against: str | None, plus: str | None, named: str
) -> None:
    head, step = run.head, point.step
    sides = f"{step.name} + {plus}" if plus else step.name, f"at {against}"
    _note_groups(point, failed, *sides)
    point.failure = replace(
        _pass(run, point, []),
        result="failed",
        witness=f"{head.run}\0{point.id}",
        job=head.name,
        dataset=step.dataset,
        message=(step.diagnosis or findings.describe(failed, *sides)) + named,
        amount=findings.amount(failed),
        measures=list(dict.fromkeys(result.measure for result in failed)),
    )
    run.messages.append(point.failure)


def _note_groups(point: PlacedCheckpoint, failed: list[Comparison], where: str, against: str) -> None:
    """For a later write whose partitions they are."""
    by_group: dict[str, list[Comparison]] = defaultdict(list)
    for result in failed:
        if result.group is not None:
            by_group[result.group].append(result)
    point.failed_groups = [
        FailedGroup(group, findings.describe(own, where, against), any(c.expected not in ("0", "") for c in own))
        for group, own in by_group.items()
    ]
    explained = {result.measure for own in by_group.values() for result in own}
    point.fails_as_a_whole = any(result.measure not in explained for result in failed)
