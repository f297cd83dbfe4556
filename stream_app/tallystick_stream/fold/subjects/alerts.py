"""Opening and ending the failures that alerts hold. The result is the same in whatever order things are heard."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import field

from tallystick_stream.fold import findings
from tallystick_stream.fold.findings import alert_id
from tallystick_stream.fold.messages.base import Record, shard_of
from tallystick_stream.fold.messages.between_subjects import Accepted, Hold
from tallystick_stream.fold.messages.to_subjects import Closed, Finding, Read
from tallystick_stream.fold.state import Group, State
from tallystick_stream.fold.subjects.alert import Alert
from tallystick_stream.fold.subjects.failures import OF_READS, OF_RUNS, PART, Failure
from tallystick_stream.fold.subjects.post import Post
from tallystick_stream.fold.subjects.versions import FOR_EVER

_INLINE_VALUES = 24
_SHARD_DIGITS = 6
_NEVER = -FOR_EVER
"""Not 0, as a clock that was never set gives times from before 1970."""
_RETIRED = "z"
"""Before a job's name, for the time at which it was retired."""


class RightReads(Record, tag="right"):
    """When a job last read a partition rightly, in each measure, and the alerts that wait for it to."""

    times: dict[str, int] = field(default_factory=dict)
    alerts: list[str] = field(default_factory=list)

    def follow(self, finding: Finding) -> bool:
        return all(self.times.get(name, _NEVER) > finding.started for name in finding.measures or [""])


class Acknowledgement(NamedTuple):
    failures: list[str] | None
    """None for those of the runs that had started by `time`."""
    accepts: bool
    by: str | None
    reason: str
    time: int
    received: int
    sender: str | None

    @property
    def note(self) -> str:
        return f"accepted by {self.by or 'someone'}: {self.reason[:200]}"


def read_in(read: Read, compared: list[str]) -> list[str]:
    """What a later read must get right to end the failure of this one. A full read will do for a subset too."""
    return compared if read.rule.expect == "same" else [PART + name for name in compared]


class Alerts:
    """A check that has never failed is stored as a bare number: when its latest pass started.

    `catch_up` works out all that follows from the batch so far. It is called before news for an open alert, so
    that an alert's history does not depend on where the batches were cut.
    """

    def __init__(self, state: State, post: Post, catch_up: Callable[[], None]) -> None:
        self._state, self._post, self._catch_up = state, post, catch_up
        self._held: dict[str, dict[str, int]] = {}

    def hear(self, finding: Finding) -> None:
        name = findings.alert_of(finding)
        if finding.result == "failed":
            self._fail(name, finding)
        elif finding.result == "passed":
            self._pass(name, finding.started, finding.at, finding.run, finding.measures)
        elif (alert := self._alert(name)) is not None:
            failure = self._failure(name, key := findings.failure_id(name, finding.witness))
            failure.is_withdrawn |= finding.result == "withdrawn"
            failure.is_untraced |= finding.result == "kept"
            self._update(name, alert, {key: failure}, finding.at)

    def repair(self, finding: Finding, run: str | None) -> None:
        """End just this failure."""
        name = findings.alert_of(finding)
        if (alert := self._alert(name)) is not None:
            self._end(name, alert, [findings.failure_id(name, finding.witness)], finding.at, run, lambda _: True)

    def clear(self, closed: Closed) -> None:
        for rule in closed.cleared:
            if rule not in OF_RUNS:
                self._pass(alert_id(rule, closed.job, None, None, None), closed.started, closed.at, closed.run)
        if closed.is_conclusive and not closed.skipped:
            self._succeed(closed)

    def read_rightly(self, read: Read, compared: list[str], at: int) -> None:
        group, key = self._reads_of(read.dataset, read.partition, read.job)
        right: RightReads = group.get(key) or RightReads()
        for name in ["", *read_in(read, compared), *[PART + name for name in compared]]:
            if at > right.times.get(name, _NEVER):
                right.times[name] = at
        where = (read.dataset, read.partition or None, read.frame, read.checkpoint)

        def ends(finding: Finding) -> bool:
            return finding.job == read.job and right.follow(finding)

        for name in dict.fromkeys([*right.alerts, *(alert_id(rule, *where) for rule in OF_READS)]):
            if (alert := self._alert(name)) is not None:
                self._end(name, alert, list(alert.awaiting), read.received, read.run, ends)
        group.put(key, right)

    def retire(self, job: str, at: int) -> None:
        """No later run will pass, so none is waited for. A failure that has damaged content lasts while that does."""
        group = self._group_of(job)
        group.put(_RETIRED + job, max(at, _or_never(group.get(_RETIRED + job))))
        self._catch_up()
        for name in sorted(name for name, _ in group.items(f"{shard_of(job):06x}"[0])):
            if (alert := self._alert(name)) is not None:
                self._end(name, alert, list(alert.awaiting), at, None, lambda f: f.job == job and self._is_retired(f))

    def hold(self, hold: Hold) -> None:
        failure = self._failure(hold.alert, hold.failure)
        failure.hold(hold)
        self._group(hold.alert).put("x" + hold.failure, failure)
        self._held.setdefault(hold.alert, {})[hold.failure] = hold.at

    def count_holds(self) -> None:
        """Once all have been heard, so that an alert does not resolve while its damage moves from place to place."""
        held, self._held = self._held, {}
        for name, times in held.items():
            if (alert := self._alert(name)) is not None:
                self._update(name, alert, {key: self._failure(name, key) for key in times}, max(times.values()))

    def acknowledge(self, name: str, ack: Acknowledgement) -> bool:
        """Return whether there is such an alert."""
        alert = self._alert(name) if findings.is_alert_id(name) else None
        if alert is None:
            return False
        listed = [*alert.firing, *alert.acknowledged] or alert.ended
        named = {key: self._failure(name, key) for key in (listed if ack.failures is None else ack.failures)}
        covered = {}
        for key, failure in named.items():
            finding = failure.finding
            if finding is None or findings.alert_of(finding) != name:
                continue
            if ack.failures is not None or finding.started <= ack.time:
                covered[key] = failure
                self._cover(alert, key, failure, finding, ack)
        if covered or not named:
            alert.by, alert.reason, alert.sender = ack.by, ack.reason, ack.sender
            self._update(name, alert, covered, ack.received, is_news=True)
        return True

    def forget(self, name: str, failures: list[str]) -> None:
        """Of pruned runs. One that some content still holds stays."""
        group, alert = self._group(name), self._alert(name)
        loaded = ((key, self._failure(name, key)) for key in failures)
        gone = {key for key, failure in loaded if not (failure.is_open or failure.damaged or failure.tainted)}
        for key in gone:
            group.put("x" + key, None)
        if alert is not None:
            alert.awaiting = {key: since for key, since in alert.awaiting.items() if key not in gone}
            alert.ended = [key for key in alert.ended if key not in gone]
            group.put(name, alert)

    def _cover(self, alert: Alert, key: str, failure: Failure, finding: Finding, ack: Acknowledgement) -> None:
        if not ack.accepts:
            failure.is_acknowledged = True
            if failure.is_open and _difference(finding) not in alert.covered:
                alert.covered.append(_difference(finding))
        elif failure.accepted is None:
            failure.accepted = ack.note
            if finding.run is not None:
                self._post.send(Accepted(key, ack.note, finding.run))
            if finding.dataset is not None and finding.subject == finding.dataset:
                self._post.send(Accepted(key, ack.note, None, finding.dataset))

    def _group(self, name: str) -> Group:
        return self._state.group("a" + name[:_SHARD_DIGITS], _INLINE_VALUES)

    def _group_of(self, subject: str) -> Group:
        return self._group(f"{shard_of(subject):06x}")

    def _reads_of(self, dataset: str, partition: str | None, job: str | None) -> tuple[Group, str]:
        return self._group_of(dataset), f"r{dataset}\0{partition or ''}\0{job}"

    def _failure(self, alert: str, key: str) -> Failure:
        return self._group(alert).get("x" + key) or Failure()

    def _alert(self, name: str) -> Alert | None:
        alert = self._group(name).get(name)
        return self._upgraded(name, alert) if isinstance(alert, Alert) else None

    def _upgraded(self, name: str, alert: Alert) -> Alert:
        while alert.earlier:
            old = alert.earlier.pop(0)
            failure = Failure(old.finding, is_untraced=old.kept, is_acknowledged=old.acknowledged)
            key = findings.failure_id(name, old.finding.witness)
            alert.awaiting[key] = (old.started, None)
            alert.file(key, failure, old.finding)
            self._group(name).put("x" + key, failure)
            self._group(name).put(name, alert)
        return alert

    def _fail(self, name: str, finding: Finding) -> None:
        alert = self._alert(name)
        if alert is not None and alert.is_open and finding.rule not in OF_READS:
            self._catch_up()
        if alert is None:
            alert = Alert(finding, _or_never(self._group(name).get(name)))
        failure = self._failure(name, key := findings.failure_id(name, finding.witness))
        known = None if failure.is_withdrawn else failure.finding
        if known is not None and known.message == finding.message:
            return
        failure.finding, failure.is_withdrawn = finding, False
        failure.is_passed = self._was_passed(name, alert, finding)
        if not failure.is_passed:
            alert.awaiting[key] = (finding.started, finding.scope)
        if not alert.is_open and (failure.is_open or not alert.raised):
            alert.raise_again(finding.at)
        if finding.started > alert.shown.started and not alert.is_open:
            alert.shown = finding
        failure.is_acknowledged = _difference(finding) in alert.covered
        alert.count += known is None
        alert.file(key, failure, finding)
        self._update(name, alert, {key: failure}, finding.at, is_news=True)

    def _is_retired(self, finding: Finding) -> bool:
        """A wrong read may dispute its dataset, so it is left for someone to accept."""
        retired = self._group_of(finding.subject).get(_RETIRED + finding.subject)
        return finding.rule not in OF_READS and _or_never(retired) > finding.started

    def _was_passed(self, name: str, alert: Alert, finding: Finding) -> bool:
        if self._is_retired(finding):
            return True
        if finding.rule in OF_RUNS:
            succeeded = self._group(name).get(_success_key(finding.subject, finding.scope))
            return _or_never(succeeded) > finding.started
        if finding.rule not in OF_READS:
            return alert.passed > finding.started
        group, key = self._reads_of(finding.subject, finding.partition, finding.job)
        right: RightReads = group.get(key) or RightReads()
        if name not in right.alerts:
            right.alerts.append(name)
            group.put(key, right)
        return right.follow(finding)

    def _pass(self, name: str, started: int, at: int, run: str | None, unchecked: Sequence[str] = ()) -> None:
        """A pass that left some measures unchecked ends only the failures of the others."""
        group = self._group(name)
        if not isinstance(known := group.get(name), Alert):
            if not unchecked and (known is None or started > known):
                group.put(name, started)
        elif started > known.passed:
            alert, left = self._upgraded(name, known), set(unchecked)
            if not left:
                alert.passed = started
                group.put(name, alert)
            if earlier := [key for key, (since, _) in alert.awaiting.items() if since < started]:
                self._catch_up()
                self._end(name, alert, earlier, at, run, lambda finding: left.isdisjoint(finding.measures))

    def _succeed(self, closed: Closed) -> None:
        """A run with no partition counts for each one that it wrote, and any run makes up for one with none."""
        group, scopes = self._group_of(closed.job), {None, closed.partition, *closed.written}
        for key in (_success_key(closed.job, scope) for scope in scopes):
            if closed.started > _or_never(group.get(key)):
                group.put(key, closed.started)
        for name in (alert_id(rule, closed.job, None, None, None) for rule in OF_RUNS):
            if (alert := self._alert(name)) is None:
                continue
            waiting = alert.awaiting.items()
            if earlier := [key for key, (since, scope) in waiting if since < closed.started and scope in scopes]:
                self._catch_up()
                self._end(name, alert, earlier, closed.at, closed.run, lambda _: True)

    def _end(
        self, name: str, alert: Alert, keys: list[str], at: int, run: str | None, ends: Callable[[Finding], bool]
    ) -> None:
        passed = {key: f for key in keys if (f := self._failure(name, key)).finding and ends(f.finding)}
        for key, failure in passed.items():
            alert.awaiting.pop(key, None)
            failure.is_passed, failure.ended_by = True, run if failure.is_open else failure.ended_by
        if passed:
            self._update(name, alert, passed, at)

    def _update(self, name: str, alert: Alert, changed: dict[str, Failure], at: int, *, is_news: bool = False) -> None:
        group = self._group(name)
        for key, failure in changed.items():
            if (finding := failure.finding) is None:
                continue
            if failure.is_open and key not in alert.firing and key not in alert.acknowledged:
                # Its repair was retracted, or its damage has shown only now.
                if alert.state == "resolved" and not alert.is_open:
                    alert.raise_again(at)
                alert.count += key not in alert.ended
            alert.file(key, failure, finding)
            group.put("x" + key, failure)
            if (told := failure.entry(name, key, finding, at)) is not None:
                self._post.entries.append(told)
        if (entry := alert.entry(name, lambda key: self._failure(name, key), at, is_news=is_news)) is not None:
            self._post.entries.append(entry)
        group.put(name, alert)


def _success_key(job: str, partition: str | None) -> str:
    return f"s{job}\0{partition or ''}"


def _difference(finding: Finding) -> str:
    return f"{finding.job}\0{finding.amount}"


def _or_never(passed: int | None) -> int:
    return _NEVER if passed is None else passed
