"""A run's life: running, overdue, ended, and the deadlines between them.

| the run is | and then                               | it becomes         |
| running    | `overdue_after` of silence             | overdue            |
| overdue    | any new event or heartbeat             | running            |
| either     | `lost_after` of silence, or it dies    | sealed, as lost    |
| running    | the same, with its end implied         | sealed             |
| any        | an end                                 | ended              |
| ended      | an end has `emitters` and no gap is left | sealed, complete |
| ended      | its grace passes                       | sealed             |
"""

from typing import Literal

from msgspec.structs import astuple, replace

from tallystick_schemas.entries import Outcome
from tallystick_schemas.times import SECOND
from tallystick_stream.fold.clock import Clock
from tallystick_stream.fold.messages.to_runs import Ended, RunEvent, Started
from tallystick_stream.fold.messages.to_subjects import Finding
from tallystick_stream.fold.runs import order
from tallystick_stream.fold.runs.state import Ending, Run, RunState

OVERDUE_AFTER = 6 * 3600 * SECOND
LOST_AFTER = 24 * 3600 * SECOND
GRACE = 5 * SECOND
GRACE_WITH_A_GAP = 60 * SECOND
_LONGEST_UNHEARD = 300 * SECOND

_BADNESS: dict[Outcome, int] = {"succeeded": 0, "aborted": 1, "failed": 2, "lost": 3}

Next = Literal["overdue", "lost", "sealed"]


def worst(one: Outcome, other: Outcome) -> Outcome:
    return other if _BADNESS[other] > _BADNESS[one] else one


def merged(first: Started | None, later: Started | None) -> Started | None:
    """Of several starts, the first to give a field stands."""
    if first is None or later is None:
        return first or later
    return Started(*(new if old is None else old for old, new in zip(astuple(first), astuple(later), strict=True)))


def hear(run: Run, at: int) -> None:
    head = run.head
    head.heard = max(head.heard, at)
    if head.overdue:
        clear_overdue(run, at)


def clear_overdue(run: Run, at: int) -> None:
    head = run.head
    head.overdue = False
    # The alert was raised under the name that the run had then, which may have been its id.
    for job in dict.fromkeys((head.name, head.run)):
        run.messages.append(Finding("withdrawn", "run_overdue", job, None, None, None, head.started, at, head.run))


def become_overdue(run: Run, now: int) -> None:
    run.head.overdue = True
    run.fail("run_overdue", now, f"run {run.head.run} has been silent for {span(now - run.head.heard)}")


def end(run: Run, event: RunEvent, ended: Ended) -> None:
    """Of several ends, the worst wins."""
    head = run.head
    if head.failed_step is not None and ended.outcome != "failed":
        ended = replace(ended, outcome="failed", error=head.failed_step)
    new = Ending(ended.outcome, ended.error, event.time, event.received, head.heard, ended.grace, False)
    old = head.end or new
    head.end = new if _BADNESS[new.outcome] > _BADNESS[old.outcome] else old
    if head.failed_step is not None:
        head.end.time, head.end.received = old.time, old.received
    head.end.error = head.end.error or (ended.error if ended.outcome == head.end.outcome else None)
    head.end.heard = head.heard
    head.end.grace = max((grace for grace in (old.grace, new.grace) if grace is not None), default=None)
    head.end.counted = old.counted or ended.emitters is not None
    head.end.skipped = old.skipped or ended.skipped
    order.announce(run, ended.emitters or {})


def is_end_implied(head: RunState) -> bool:
    return head.implied_end is not None and not head.open_steps


def implied_ending(head: RunState) -> Ending:
    outcome: Outcome = "succeeded" if head.failed_step is None else "failed"
    return Ending(outcome, head.failed_step, head.implied_end, head.closed, head.heard, None, False, implied=True)


def is_skipped(head: RunState) -> bool:
    """A run that measured something has done work, whatever its end says."""
    return head.end is not None and head.end.skipped and head.end.outcome == "succeeded" and not head.points


def report_failure(run: Run, at: int) -> None:
    ending = run.head.end
    if ending is not None and ending.outcome in ("failed", "aborted"):
        cause = ending.error.strip().rpartition("\n")[2][:300] if ending.error else ""
        verb = "failed" if ending.outcome == "failed" else "was aborted"
        run.fail("run_failed", at, f"run {run.head.run} {verb}" + (f": {cause}" if cause else ""))
    elif ending is None and run.head.failed_step is not None:
        run.fail("run_failed", at, f"run {run.head.run} failed: {run.head.failed_step[:300]}")


def is_whole(head: RunState) -> bool:
    return head.end is not None and head.end.counted and not head.gaps


def deadlines(head: RunState, clock: Clock) -> list[tuple[int, Next]]:
    """What happens if nothing more is heard, and when. Where two have passed, the first listed wins."""
    if head.end is not None:
        grace = head.end.grace if head.end.grace is not None else GRACE_WITH_A_GAP if head.gaps else GRACE
        return [(clock.deadline(head.end.heard, grace, head.door), "sealed")]
    start = head.start
    lost_after = LOST_AFTER if start is None or start.lost_after is None else start.lost_after
    found: list[tuple[int, Next]] = [(clock.deadline(head.heard, lost_after, head.door), "lost")]
    if not head.overdue and not is_end_implied(head):
        overdue_after = OVERDUE_AFTER if start is None or start.overdue_after is None else start.overdue_after
        found.append((clock.deadline(head.heard, overdue_after, head.door), "overdue"))
    return found


def unheard(head: RunState) -> int:
    """A job may report a write, and finish it or undo it a while later, before it dies."""
    lost_after = None if head.start is None else head.start.lost_after
    return _LONGEST_UNHEARD if lost_after is None else min(lost_after, _LONGEST_UNHEARD)


def span(micros: int) -> str:
    seconds = micros // SECOND
    if seconds < 120:
        return f"{seconds} s"
    return f"{seconds // 60} min" if seconds < 7200 else f"{seconds // 3600} h"
