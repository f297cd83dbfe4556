"""The entries that describe a run: each accepted event, how the run stands, and its seal."""

from typing import Any

from tallystick_schemas import canonical, merkle, times
from tallystick_schemas.entries import EventEntry, ProgressEntry, SealEntry, Verdict
from tallystick_schemas.run_checks.records import Step
from tallystick_stream.fold.messages.to_runs import Edges, Noted, Reported, RunEvent, Span
from tallystick_stream.fold.runs import life
from tallystick_stream.fold.runs.state import Notes, Run, RunState

# A summary must fit a Kafka record however much the run said. What is left out here stays in the events.
_INFO_CHARACTERS = 256 * 1024
_FRAMES_CHARACTERS = 512 * 1024
_BASELINE_CHARACTERS = 128 * 1024
_NAMES_CHARACTERS = 2 * 1024 * 1024


def event_entry(head: RunState, event: RunEvent, *, names_job: bool) -> EventEntry:
    received = times.spell(event.received)
    detail = event.detail
    step = detail.as_step() if isinstance(detail, Span) else detail if isinstance(detail, Step) else None
    edges = detail if isinstance(detail, Edges) else None
    if (report := detail if isinstance(detail, Reported) else None) and (report.inputs or report.outputs):
        edges = Edges([use.dataset for use in report.inputs], [use.dataset for use in report.outputs])
    return EventEntry(
        run=head.run,
        id=event.id,
        job=head.job or head.run,
        type=event.type,
        time=received if event.time is None else times.spell(event.time),
        received=received,
        hash=event.hash.hex(),
        body=event.body,
        message=event.message,
        names_job=names_job,
        sender=event.sender,
        seq=event.seq,
        frame=step.frame if step else detail.frame if isinstance(detail, Noted) else None,
        checkpoint=step.name if step else None,
        shard=step.shard if step else None,
        role=step.role if step else None,
        dataset=step.dataset if step else None,
        partition=step.partition if step else None,
        measures=step.figures.measures if step else None,
        inputs=edges.inputs if edges else None,
        outputs=edges.outputs if edges else None,
        step=report.frame if report and report.step else None,
        aliases=report.aliases if report else None,
    )


def note(run: Run, noted: Noted) -> None:
    if noted.frame is not None:
        return
    notes = run.notes() or Notes({})
    for key, value in noted.values.items():
        if key in notes.values:
            notes.size -= len(key) + len(notes.values.pop(key))
        if notes.size + len(key) + len(value) <= _INFO_CHARACTERS:
            notes.values[key] = value
            notes.size += len(key) + len(value)
    run.save_notes(notes)


def progress(run: Run) -> ProgressEntry:
    head = run.head
    return ProgressEntry(
        status="ended" if head.end else "overdue" if head.overdue else "running",
        outcome=head.end.outcome if head.end else None,
        verdict="unbalanced" if head.failed else None,
        **_summary(run),
    )


def seal(run: Run, hashes: dict[str, bytes], complete: bool | None, missing: list[str], at: int) -> SealEntry:
    head = run.head
    if head.end is None:
        raise RuntimeError(f"run {head.run} has no outcome to seal")
    return SealEntry(
        outcome=head.end.outcome,
        verdict=_verdict(head, complete),
        complete=complete,
        missing=missing,
        frames=_frames(run),
        root=merkle.run_root(hashes.values()),
        sealed=times.spell(at),
        reads=head.reads,
        closed=times.spell(head.closed),
        **_summary(run),
    )


def by_name(run: Run) -> tuple[dict[str, dict[str, str]], list[str]]:
    """The last figures under each checkpoint name, and the names whose figures do not fit."""
    figures, names, size = {}, [], 0
    points = run.checkpoints.last_of_each_name()
    found = [(point.step.name, point.step.figures.measures) for point in points if not point.shards_out]
    for name, measures in found + [(reached.name, reached.measures) for reached in run.reported_figures()]:
        size += len(name) + 1 + _weight(measures)
        if size <= _BASELINE_CHARACTERS:
            figures[name] = measures
        elif (size := size - _weight(measures)) <= _NAMES_CHARACTERS:
            names.append(name)
    return figures, names


def _weight(measures: dict[str, str]) -> int:
    return sum(map(len, measures)) + sum(map(len, measures.values())) + 6 * len(measures)


def _verdict(head: RunState, complete: bool | None) -> Verdict:
    if head.failed:
        return "unbalanced"
    # An assertion speaks of the rows that are there, and says nothing of those that were lost.
    return "balanced" if head.passed > head.asserted and not head.unchecked and complete is not False else "unchecked"


def _frames(run: Run) -> dict[str, dict[str, str]]:
    frames, size = {}, 0
    found = [(point.step.frame, point.step.figures.measures) for point in run.checkpoints.last_of_each_frame()]
    for frame, measures in [(reached.frame, reached.measures) for reached in run.reported_figures()] + found:
        size += len(frame) + 1 + _weight(measures)
        if size > _FRAMES_CHARACTERS:
            break
        frames[frame] = measures
    return frames


def _summary(run: Run) -> dict[str, Any]:
    head, start, end = run.head, run.head.start, run.head.end
    notes = run.notes()
    ended = None
    if end is not None and end.outcome != "lost":
        ended = times.spell(end.received if end.time is None else end.time)
    return {
        "run": head.run,
        "job": head.name,
        "parent": start and start.parent,
        "partition": start and start.partition,
        "code": start and start.code,
        "params": start and start.params,
        "info": notes and _json_object(notes.values),
        "error": end and end.error,
        "started": times.spell(head.started),
        "ended": ended,
        "opened": times.spell(head.opened),
        "events": head.events,
        "skipped": life.is_skipped(head),
    }


def _json_object(values: dict[str, str]) -> str:
    return "{" + ",".join(f"{canonical.dumps(key).decode()}:{values[key]}" for key in sorted(values)) + "}"
