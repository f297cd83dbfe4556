"""Judging a placed checkpoint, and telling the next stage what it means for alerts and datasets."""

from msgspec.structs import replace

from tallystick_schemas import times
from tallystick_schemas.entries import CheckEntry
from tallystick_schemas.figures import balance
from tallystick_schemas.figures.balance import Comparison
from tallystick_schemas.figures.measures import Figures
from tallystick_stream.fold import findings, records
from tallystick_stream.fold.messages import Finding, Read, Settled, Write
from tallystick_stream.fold.runs.state import PlacedCheckpoint, Run, RunState

_NAMES_SHOWN = 8


def judge(run: Run, point: PlacedCheckpoint, after: list[PlacedCheckpoint], plus: list[PlacedCheckpoint]) -> None:
    step = point.step
    if step.rule.expect == "any":
        results = []
    elif point.doubt:
        results = balance.unchecked(step.figures, point.doubt)
    elif plus and not after:
        results = balance.unchecked(step.figures, "it has a plus, and there is no earlier checkpoint to compare with")
    else:
        results = balance.judge(
            step.rule,
            step.figures,
            [other.step.figures for other in after],
            [other.step.figures for other in plus],
            in_parts=(step.shards or 1) > 1 or (len(after) == 1 and (after[0].step.shards or 1) > 1),
        )
    _record(run, point, after, plus, results)


def give_up(run: Run, missing: list[str]) -> None:
    """At the seal, say of each checkpoint that is still waiting what never came."""
    absent: dict[str, None] = {}
    for point in sorted((point for _, point in run.group.items("p") if not point.judged), key=lambda p: p.number):
        if point.only_echoes:
            continue
        after, plus = [run.point(n) for n in point.after], [run.point(n) for n in point.plus]
        lacks = [f"checkpoint {name}" for name in (*point.awaits_after, *point.awaits_plus)]
        lacks += [
            f"{other.shards_out} of the {other.step.shards} shards of {other.step.name}"
            for other in (point, *after, *plus)
            if other.shards_out
        ]
        results = balance.unchecked(point.step.figures, f"{_listed(lacks, ', ')} never came")
        if point.shards_out:
            # A part of the figures would be compared as if it were the whole, so the dataset is told none.
            point.step = replace(point.step, figures=Figures({}))
            tell_dataset(run, point)
        elif point.step.rule.expect == "any":
            results = []
        absent.update(dict.fromkeys(lacks))
        _record(run, point, after, plus, results)
    missing.extend(list(absent)[: 2 * _NAMES_SHOWN])


def tell_dataset(run: Run, point: PlacedCheckpoint) -> None:
    head, step = run.head, point.step
    if step.dataset is None:
        return
    use = (
        step.dataset,
        step.partition or "",
        head.run,
        head.name,
        point.id,
        point.at,
        point.received,
        point.number,
        step.figures,
        step.version,
        point.label,
        head.started,
    )
    if step.role == "reads":
        head.reads += 1
        run.messages.append(Read(*use, step.frame, step.name, step.rule, point.time))
        return
    run.group.put(f"o{point.number}", point.number)
    ended = None if head.writes_told is None else _ended(head, point)
    run.messages.append(Write(*use, step.role == "appends", head.writes_told, ended))


def settle_writes(run: Run) -> None:
    """Tell each dataset that the run wrote how the run ended, unless it has been told."""
    head = run.head
    if head.end is None or head.writes_told == head.end.outcome:
        return
    head.writes_told = head.end.outcome
    for number in sorted(number for _, number in run.group.items("o")):
        point = run.point(number)
        dataset, partition = point.step.dataset or "", point.step.partition or ""
        run.messages.append(Settled(dataset, partition, head.run, point.id, head.end.outcome, _ended(head, point)))


def _ended(head: RunState, write: PlacedCheckpoint) -> int:
    """When the run ended, on the clock that dated the write."""
    if head.end is None:
        raise RuntimeError(f"run {head.run} has not ended")
    if head.end.time is not None:
        return max(write.at, min(head.end.time, head.end.received))
    return write.at + max(head.end.received - write.received, 0) + head.end.unheard


def _record(
    run: Run,
    point: PlacedCheckpoint,
    after: list[PlacedCheckpoint],
    plus: list[PlacedCheckpoint],
    results: list[Comparison],
) -> None:
    point.judged = True
    run.head.undecided -= 1
    run.save(point)
    if results:
        against = _listed([other.step.name for other in after] + point.awaits_after)
        along = _listed([other.step.name for other in plus] + point.awaits_plus) if point.step.plus else None
        _write_checks(run, point, results, against, along)
        named = point.step.figures.sketch and _name_records(run, point, after, plus, results, against)
        _report(run, point, results, against, along, named or "")
    if point.step.role == "appends" or point.feeds_append:
        _keep_losses(run, point)


def _write_checks(
    run: Run, point: PlacedCheckpoint, results: list[Comparison], against: str | None, plus: str | None
) -> None:
    head, step = run.head, point.step
    received = times.spell(point.received)
    for result in results:
        head.passed += result.ok is True
        head.failed += result.ok is False
        head.unchecked += result.ok is None
        run.entries.append(
            CheckEntry(
                run=head.run,
                job=head.name,
                id=point.id,
                frame=step.frame,
                checkpoint=step.name,
                dataset=step.dataset,
                partition=step.partition,
                against=against,
                plus=plus,
                measure=result.measure,
                expected=result.expected,
                actual=result.actual,
                difference=result.difference,
                ok=result.ok,
                reason=result.reason,
                tolerance=result.tolerance,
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
    run.entries.append(records.entry(step.figures.sketch, found, **about, **where, **when))
    return records.sentence(found)


def _report(
    run: Run, point: PlacedCheckpoint, results: list[Comparison], against: str | None, plus: str | None, named: str
) -> None:
    head, step = run.head, point.step
    failed = [result for result in results if result.ok is False]
    unchecked = [result.measure for result in results if result.ok is None]
    if len(unchecked) == len(results):
        return
    partition = step.partition or run.partition
    finding = Finding("passed", "mismatch", head.name, partition, step.frame, step.name, head.started, point.received)
    if failed:
        point.failure = finding = replace(
            finding,
            result="failed",
            witness=f"{head.run}\0{point.id}",
            run=head.run,
            job=head.name,
            dataset=step.dataset,
            message=findings.describe(failed, f"{step.name} + {plus}" if plus else step.name, f"at {against}") + named,
            amount=findings.amount(failed),
            measures=[result.measure for result in failed[:_NAMES_SHOWN]],
        )
    else:
        finding.measures = unchecked
    run.messages.append(finding)


def _keep_losses(run: Run, append: PlacedCheckpoint) -> None:
    """Rows lost on the way to an append stay lost, so no later run may resolve the alerts on that way."""
    head, way = run.head, [append]
    while way:
        point = way.pop()
        point.feeds_append = True
        run.save(point)
        step = point.step
        if point.failure is not None:
            run.messages.append(replace(point.failure, result="kept"))
        if step.role == "reads" and step.dataset is not None:
            where = (step.dataset, step.partition, step.frame, step.name)
            witness = f"{head.run}\0{point.id}"
            run.messages.append(Finding("kept", "dataset_mismatch", *where, head.started, append.received, witness))
        for other in map(run.point, point.after):
            if not other.feeds_append:
                other.feeds_append = True
                way.append(other)


def _listed(names: list[str], separator: str = " + ") -> str | None:
    if len(names) > _NAMES_SHOWN:
        names = [*names[:_NAMES_SHOWN], f"{len(names) - _NAMES_SHOWN} more"]
    return separator.join(names) or None
