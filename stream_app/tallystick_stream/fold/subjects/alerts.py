"""Alerts. One stands while a failure has no later-started pass, whatever the order in which the two were heard."""

import re
from functools import lru_cache
from hashlib import sha256

from msgspec import field

from tallystick_schemas import times
from tallystick_schemas.entries import AlertEntry, AlertRule, AlertState, Entry
from tallystick_stream.fold.messages import Closed, Finding, Record, shard_of
from tallystick_stream.fold.state import Group, State
from tallystick_stream.fold.subjects.timeline import FOR_EVER

_FAILURES_KEPT = 64
_INLINE_ALERTS = 24
_ID = re.compile(r"[0-9a-f]{16}")
_SHARD_DIGITS = 6


class Failure(Record):
    finding: Finding
    started: int
    kept: bool = False
    acknowledged: bool = False


class Alert(Record, tag="alert"):
    shown: Finding
    passed: int = -FOR_EVER
    """When the latest run to pass the check started."""
    failures: list[Failure] = field(default_factory=list)
    state: AlertState = "resolved"
    raised: int = 0
    resolved: int | None = None
    changed: int = 0
    count: int = 0
    by: str | None = None
    reason: str | None = None
    sender: str | None = None


@lru_cache(maxsize=16_384)
def alert_id(rule: AlertRule, subject: str, partition: str | None, frame: str | None, checkpoint: str | None) -> str:
    """It starts with its subject's shard, so that an acknowledgement finds its way with nothing but the id."""
    identity = "\0".join((rule, subject, partition or "", frame or "", checkpoint or ""))
    return f"{shard_of(subject):06x}{sha256(identity.encode()).hexdigest()[:10]}"


def shard_of_alert(alert: str) -> int:
    return int(alert[:_SHARD_DIGITS], 16) if _ID.fullmatch(alert) else shard_of(alert)


class Alerts:
    """A check that has never failed is stored as a bare number: when its latest pass started."""

    def __init__(self, state: State, entries: list[Entry]) -> None:
        self._state, self._entries = state, entries

    def hear(self, finding: Finding) -> None:
        name = alert_id(finding.rule, finding.subject, finding.partition, finding.frame, finding.checkpoint)
        if finding.result == "passed" and not finding.measures:
            self._pass(name, finding.started, finding.at)
            return
        alert: Alert | int | None = self._group(name).get(name)
        if finding.result in ("failed", "kept"):
            self._fail(name, alert if isinstance(alert, Alert) else Alert(finding, _or_never(alert)), finding)
        elif isinstance(alert, Alert):
            alert.failures = [failure for failure in alert.failures if not _is_cleared_by(failure, finding)]
            self._settle(name, alert, finding.at)

    def clear(self, closed: Closed) -> None:
        for rule in closed.cleared:
            self._pass(alert_id(rule, closed.job, None, None, None), closed.started, closed.at)

    def acknowledge(self, name: str, by: str | None, reason: str, at: int, sender: str | None) -> bool:
        """Return whether there is such an alert."""
        alert = self._group(name).get(name) if _ID.fullmatch(name) else None
        if not isinstance(alert, Alert):
            return False
        alert.by, alert.reason, alert.sender = by, reason, sender
        for failure in alert.failures:
            # From here on it is an ordinary alert, which the next pass resolves.
            failure.acknowledged, failure.kept, failure.started = True, False, max(failure.started, alert.passed)
        self._settle(name, alert, at, is_news=True)
        return True

    def _group(self, name: str) -> Group:
        return self._state.group("a" + name[:_SHARD_DIGITS], _INLINE_ALERTS)

    def _pass(self, name: str, started: int, at: int) -> None:
        group = self._group(name)
        alert: Alert | int | None = group.get(name)
        if not isinstance(alert, Alert):
            if started > _or_never(alert):
                group.put(name, started)
        elif started > alert.passed:
            alert.passed = started
            self._settle(name, alert, at)

    def _fail(self, name: str, alert: Alert, finding: Finding) -> None:
        kept, is_first = finding.result == "kept", not alert.raised
        known = next((f for f in alert.failures if f.finding.witness == finding.witness), None)
        if known is not None:
            if known.finding.message == finding.message and (known.kept or not kept):
                return
            alert.failures.remove(known)
            kept = kept or known.kept
        is_accepted = not kept and any(f.acknowledged and f.finding.amount == finding.amount for f in alert.failures)
        alert.failures.append(Failure(finding, finding.started, kept, is_accepted))
        is_live = kept or finding.started >= alert.passed
        if alert.state == "resolved" and (is_live or is_first):
            alert.raised, alert.resolved, alert.count = finding.at, finding.at, 0
            alert.by = alert.reason = alert.sender = None
        alert.count += known is None
        if finding.started > alert.shown.started and not is_live and alert.state == "resolved":
            alert.shown = finding
        self._settle(name, alert, finding.at, is_news=True)

    def _settle(self, name: str, alert: Alert, at: int, *, is_news: bool = False) -> None:
        live = [failure for failure in alert.failures if failure.kept or failure.started >= alert.passed]
        live.sort(key=lambda failure: (not failure.acknowledged, failure.kept, failure.finding.started))
        alert.failures = live[-_FAILURES_KEPT:]
        state: AlertState = "resolved" if not live else "acknowledged" if live[-1].acknowledged else "firing"
        shown = live[-1].finding if live else alert.shown
        if is_news or state != alert.state or shown != alert.shown:
            alert.changed = max(alert.changed, at)
            if live or alert.state != "resolved":
                alert.resolved = None if live else alert.changed
            alert.state, alert.shown = state, shown
            self._entries.append(_entry(name, alert))
        self._group(name).put(name, alert)


def _or_never(passed: int | None) -> int:
    """Not 0, as a clock that was never set gives times from before 1970."""
    return -FOR_EVER if passed is None else passed


def _is_cleared_by(failure: Failure, finding: Finding) -> bool:
    if finding.result == "withdrawn":
        return failure.finding.witness == finding.witness
    # A pass that left some measures unchecked clears only the failures of the others.
    is_later = finding.started > failure.started
    return is_later and not failure.kept and not set(failure.finding.measures) & set(finding.measures)


def _entry(name: str, alert: Alert) -> AlertEntry:
    shown = alert.shown
    return AlertEntry(
        alert=name,
        rule=shown.rule,
        state=alert.state,
        run=shown.run,
        job=shown.job,
        dataset=shown.dataset,
        partition=shown.partition,
        frame=shown.frame,
        checkpoint=shown.checkpoint,
        message=shown.message,
        raised=times.spell(alert.raised),
        resolved=None if alert.resolved is None else times.spell(alert.resolved),
        changed=times.spell(alert.changed),
        failures=alert.count,
        needs_acknowledge=any(failure.kept for failure in alert.failures),
        acknowledged_by=alert.by,
        acknowledged_reason=alert.reason,
        acknowledged_sender=alert.sender,
    )
