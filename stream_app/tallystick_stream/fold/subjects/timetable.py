"""A job's schedule: by the end of its grace, a run must have started since each time that it was due."""

from tallystick_schemas import cron, events
from tallystick_schemas.submission import Channel
from tallystick_schemas.times import SECOND
from tallystick_stream.fold.clock import Clock
from tallystick_stream.fold.messages.base import Record
from tallystick_stream.fold.messages.to_subjects import Activity, Finding
from tallystick_stream.fold.state import Group
from tallystick_stream.fold.subjects.alerts import Alerts

GRACE = 3600 * SECOND
_EARLY = 60 * SECOND
"""A scheduler's clock may be ahead of ours by this much, or by a twelfth of the interval if that is less."""


class Timetable(Record, tag="timetable"):
    cron: str
    zone: str
    grace: int
    declared: int
    due: int | None


class LastStart(Record, tag="last"):
    started: int
    door: Channel


def declare(group: Group, job: events.Job, at: int, alerts: Alerts) -> int | None:
    """Return when to look at the job next, if that has changed."""
    old: Timetable | None = group.get("s")
    if job.schedule is None or (old is not None and old.declared > at):
        return None
    expression, zone = job.schedule.cron, job.schedule.zone or "UTC"
    grace = GRACE if job.schedule.grace is None else int(job.schedule.grace * SECOND)
    if old is not None and (old.cron, old.zone) == (expression, zone):
        due = old.due  # Declaring it again, as a deployment does, must not excuse the run that is due.
    else:
        due = None if expression == cron.NEVER else cron.due_after(expression, zone, max(at, 0))
        alerts.hear(Finding("withdrawn", "missed_schedule", job.job, None, None, None, at, at))
    group.put("s", Timetable(expression, zone, grace, at, due))
    return None if due is None else due + grace


def set_back(group: Group, now: int) -> int | None:
    """Return when to look at the job next."""
    table: Timetable = group.get("s")
    if table.due is None:
        return None
    table.due = min(table.due, cron.due_after(table.cron, table.zone, now) or table.due)
    table.declared = min(table.declared, now)
    group.put("s", table)
    last: LastStart | None = group.get("l")
    if last is not None and last.started > now:
        group.put("l", LastStart(now, last.door))
    return table.due + table.grace


def note_start(group: Group, activity: Activity, alerts: Alerts) -> None:
    last: LastStart | None = group.get("l")
    if last is None or activity.started > last.started:
        group.put("l", LastStart(activity.started, activity.door))
        if group.get("s") is not None:
            where = (activity.job, None, None, None)
            alerts.hear(Finding("passed", "missed_schedule", *where, activity.started, activity.received))


def look(group: Group, job: str, clock: Clock, alerts: Alerts) -> int | None:
    """Judge the latest due time whose grace has passed. Return when to look again."""
    table: Timetable = group.get("s")
    last: LastStart = group.get("l") or LastStart(0, "direct")
    if table.due is None:
        return None
    deadline = clock.deadline(table.due, table.grace + cron.clock_change(table.due, table.zone), last.door)
    if not clock.has_passed(deadline, last.door):
        return deadline if deadline > clock.now else clock.now + SECOND
    due = max(table.due, cron.due_by(table.cron, table.zone, clock.now - table.grace) or 0)
    table.due = cron.due_after(table.cron, table.zone, due)
    group.put("s", table)
    earliest = due - (_EARLY if table.due is None else min(_EARLY, (table.due - due) // 12))
    if last.started < earliest:
        message = f"no run has started since it was due at {cron.local(due, table.zone):%Y-%m-%d %H:%M} {table.zone}"
        alerts.hear(
            Finding(
                "failed",
                "missed_schedule",
                job,
                None,
                None,
                None,
                earliest - 1,
                clock.now,
                "",
                None,
                job,
                None,
                message,
            )
        )
    return None if table.due is None else table.due + table.grace
