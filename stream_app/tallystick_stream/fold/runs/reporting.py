"""Reports: each says how a run or one of its steps stands, and the latest word on a dataset replaces the earlier.

A step's datasets are told when the step is over, with the step's own outcome, so a long application holds nothing
back. A report that was overtaken can still correct what they were told.
"""

from msgspec.structs import replace

from tallystick_schemas import times
from tallystick_schemas.entries import REPORTED, CheckEntry, Outcome
from tallystick_schemas.figures.balance import Rule
from tallystick_schemas.figures.measures import AT_LEAST, Figures
from tallystick_stream.fold import findings
from tallystick_stream.fold.messages.to_runs import Asserted, DatasetUse, Ended, Reported, RunEvent
from tallystick_stream.fold.messages.to_subjects import Finding, Reached, Read, Settled, Tested, Write
from tallystick_stream.fold.runs import life, naming, summary
from tallystick_stream.fold.runs.state import Known, Progress, Run, RunState, Tombstone

_OVER: dict[str | None, Outcome] = {"succeeded": "succeeded", "failed": "failed", "aborted": "aborted"}
_SAME = Rule()
_LABEL_CHARACTERS = 16


def take(run: Run, event: RunEvent, report: Reported) -> Ended | None:
    """Return the run's end, if this report ends the run or makes its outcome worse."""
    head, outcome = run.head, _OVER.get(report.state)
    if report.start is not None:
        is_latest = event.at >= head.reported
        head.start = life.merged(report.start, head.start) if is_latest else life.merged(head.start, report.start)
        head.reported = max(head.reported, event.at)
    if report.implied_end:
        head.implied_end = max(head.implied_end or 0, event.at)
    if report.info is not None:
        summary.note(run, report.info)
    for assertion in report.assertions:
        _check(run, event, report, assertion)
    naming.note_report(run, event, report)
    _advance(run, event, report, outcome)
    if not report.step:
        return outcome and Ended(outcome, report.error, None, None)
    if outcome != "failed" or head.failed_step is not None:
        return None
    cause = (report.error or "").strip().partition("\n")[0]
    head.failed_step = f"step {report.frame} failed" + (f": {cause[:1000]}" if cause else "")
    life.report_failure(run, event.received)
    return Ended("failed", head.failed_step, None, None) if head.end else None


def finish(run: Run) -> None:
    """At the seal: a step that never said that it was over shares the run's outcome."""
    if run.head.end is not None and run.head.open_steps:
        for step_id, step in run.reported_steps():
            if step.outcome is None:
                step.outcome = run.head.end.outcome
                _tell(run, step)
                run.save_reported_step(step_id, step)


def is_harmless_when_late(event: RunEvent, report: Reported, sealed: Tombstone) -> bool:
    """It has no bad news, and adds a description, was overtaken by the end, or shows that an idle run went on."""
    was_overtaken = report.state in ("started", "running") and event.at <= sealed.ended
    went_on = sealed.end_was_implied and report.state not in ("failed", "aborted")
    return (report.state is None or was_overtaken or went_on) and all(assertion.ok for assertion in report.assertions)


def late_writes(event: RunEvent, report: Reported, sealed: Tombstone) -> list[Write]:
    """The run's record is closed, but its datasets were still written."""
    outcome = _OVER.get(report.state)
    if outcome is None:
        return []
    head = RunState(event.run, sealed.started, 0, 0, 0, event.door, sealed.job)
    step = Progress(report.frame, event.id, event.at, event.received, outcome)
    writes = (_write(head, step, Known(use, 0, event.at), f"{event.id}/{n}") for n, use in enumerate(report.outputs))
    return [replace(write, origin="late") for write in writes]


def _advance(run: Run, event: RunEvent, report: Reported, outcome: Outcome | None) -> None:
    compared = [use for use in report.inputs if use.whole and use.measures]
    step = run.reported_step(report.step)
    if step is None:
        if not (report.outputs or compared or outcome or report.implied_end):
            return
        step = Progress(report.frame, event.id, event.at, event.received)
        run.head.open_steps += 1
    if step.outcome is None and (outcome or event.at >= step.at):
        step.id, step.at = event.id, event.at
    step.received, step.is_streaming = event.received, step.is_streaming or report.streaming
    rank = 2 * event.at + (outcome is not None)  # Within one tick of the sender's clock, the end came last.
    for known, uses in ((step.reads, compared), (step.writes, report.outputs)):
        for use in uses:
            key = f"{use.dataset}\0{use.partition}"
            known[key] = _merged(known[key], use, rank) if key in known else Known(use, rank, event.at)
    if outcome is not None:
        run.head.open_steps -= step.outcome is None
        step.outcome = outcome if step.outcome is None else life.worst(step.outcome, outcome)
    if step.outcome is not None or (report.streaming and any(known.told is None for known in step.writes.values())):
        _tell(run, step)
    run.save_reported_step(report.step, step)


def _merged(known: Known, use: DatasetUse, rank: int) -> Known:
    """The same in any order of arrival. Once a measure is said to be of a part only, it stays so."""
    old, is_later = known.use, rank >= known.rank
    whole = old.whole if use.whole is None else [name for name in use.whole if old.whole is None or name in old.whole]
    version = (use.version or old.version) if is_later else (old.version or use.version)
    measures = old.measures
    if use.measures is not None and (is_later or measures is None):
        measures, known.rank, known.at = use.measures, rank, rank // 2
    known.use = DatasetUse(old.dataset, old.partition, version, measures, whole)
    return known


def _tell(run: Run, step: Progress) -> None:
    head = run.head
    for known in step.reads.values():
        if known.told is None:
            known.told, known.told_id = known.use, _next_id(head, step)
            head.reads += 1
            run.messages.append(_read(head, step, known))
            _reach(run, step, known, "read")
    for known in step.writes.values():
        if known.told != known.use:
            known.told, known.told_id = known.use, _next_id(head, step)
            run.messages.append(_write(head, step, known, known.told_id))
            _reach(run, step, known, "wrote")
        elif step.outcome is not None and step.told != step.outcome:
            where = (known.use.dataset, known.use.partition)
            run.messages.append(Settled(*where, head.run, known.told_id, step.outcome, step.at))
    step.told = step.outcome


def _next_id(head: RunState, step: Progress) -> str:
    head.told += 1
    return f"{step.id}{REPORTED}{head.told}"


def _reach(run: Run, step: Progress, known: Known, verb: str) -> None:
    """To the job's `requires` and `bounds`, it is a checkpoint like any other."""
    if known.use.measures:
        name = f"{verb} {known.use.dataset}"
        reached = Reached(known.told_id, step.frame, name, known.use.measures, step.received)
        run.reached = run.reached or []
        run.reached.append(reached)
        run.save_reported_figures(reached)


def _certain(use: DatasetUse) -> dict[str, str]:
    return {name: use.measures[name] for name in use.whole or () if use.measures and name in use.measures}


def _read(head: RunState, step: Progress, known: Known) -> Read:
    use = known.use
    label = use.version or step.id[:_LABEL_CHARACTERS]
    where = (use.dataset, use.partition, head.run, head.name, known.told_id, known.at, step.received, head.told)
    figures = Figures(_certain(use))
    return Read(*where, figures, use.version, label, head.started, step.frame, f"read {use.dataset}", _SAME, known.at)


def _write(head: RunState, step: Progress, known: Known, identity: str) -> Write:
    """What is not known to be the whole goes under another name, which no read is compared with."""
    use = known.use
    measures = _certain(use)
    if not measures and use.measures and "count" in use.measures:
        measures = {AT_LEAST if AT_LEAST in (use.whole or ()) else "written(count)": use.measures["count"]}
    label = use.version or step.id[:_LABEL_CHARACTERS]
    where = (use.dataset, use.partition, head.run, head.name, identity, step.at, step.received, head.told)
    ended = None if step.outcome is None else step.at
    return Write(*where, Figures(measures), use.version, label, head.started, False, step.outcome, ended, "report")


def _check(run: Run, event: RunEvent, report: Reported, assertion: Asserted) -> None:
    """A result counts as it comes, because a stream never ends. One that is only repeated counts once."""
    head = run.head
    if not run.add_assertion(report.step, assertion):
        return
    ok = None if assertion.only_warns and not assertion.ok else assertion.ok
    head.passed += ok is True
    head.asserted += ok is True
    head.failed += ok is False
    head.unchecked += ok is None
    run.entries.append(
        CheckEntry(
            run=head.run,
            job=head.name,
            id=event.id,
            frame=report.frame,
            checkpoint=assertion.name,
            dataset=assertion.dataset,
            partition=None,
            against=None,
            measure="assertion",
            expected=assertion.expected,
            actual=assertion.actual,
            difference=None,
            ok=ok,
            reason=None if ok else "it failed, and is set only to warn" if ok is None else "the assertion failed",
            tolerance=None,
            received=times.spell(event.received),
        )
    )
    if ok is not None:
        run.messages.append(finding := _finding(head, event, assertion))
        run.set_failed_assertion(report.step, assertion, None if ok else findings.fault(finding))
    if ok is False and assertion.dataset and all(use.dataset != assertion.dataset for use in report.outputs):
        partition = next((use.partition for use in report.inputs if use.dataset == assertion.dataset), "")
        run.messages.append(Tested(assertion.dataset, partition, event.at, findings.fault(finding)))


def _finding(head: RunState, event: RunEvent, assertion: Asserted) -> Finding:
    subject = assertion.dataset or head.name
    where = (subject, None, None, assertion.name, event.at, event.received)
    if assertion.ok:
        return Finding("passed", "assertion_failed", *where, run=head.run)
    given = (("expected", assertion.expected), ("found", assertion.actual))
    figures = ", ".join(f"{word} {value[:120]}" for word, value in given if value is not None)
    message = f"assertion {assertion.name} failed on {subject}" + (f": {figures}" if figures else "")
    about = (head.run, head.run, head.name, assertion.dataset, message, assertion.actual or "")
    return Finding("failed", "assertion_failed", *where, *about)
