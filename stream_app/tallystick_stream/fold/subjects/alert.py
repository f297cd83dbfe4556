"""One alert: the failures that it holds, and what the ledger is told of it. Stored: add fields only at the end."""

from collections.abc import Callable
from itertools import islice

from msgspec import field

from tallystick_schemas import times
from tallystick_schemas.entries import AlertEntry, AlertState
from tallystick_stream.fold.messages.base import Record
from tallystick_stream.fold.messages.to_subjects import Finding
from tallystick_stream.fold.subjects.failures import Failure
from tallystick_stream.fold.subjects.versions import FOR_EVER

_LATEST = 16
_PARTITIONS_NAMED = 3
_ENDED_KEPT = 1_000
_STILL_TAINTED = ". Data built from it is still tainted; `tallystick plan` lists what must run again"


class EarlierFailure(Record, tag="Failure"):
    """As state format 1 held it, inside its alert."""

    finding: Finding
    started: int
    kept: bool = False
    acknowledged: bool = False


class Alert(Record, tag="alert"):
    shown: Finding
    passed: int = -FOR_EVER
    """When the latest run to pass the check started."""
    earlier: list[EarlierFailure] = field(default_factory=list)
    state: AlertState = "resolved"
    raised: int = 0
    resolved: int | None = None
    changed: int = 0
    count: int = 0
    by: str | None = None
    reason: str | None = None
    sender: str | None = None
    firing: dict[str, int] = field(default_factory=dict)
    """The open failures that nobody has acknowledged, each with the time at which its run started."""
    acknowledged: dict[str, int] = field(default_factory=dict)
    awaiting: dict[str, tuple[int, str | None]] = field(default_factory=dict)
    """The failures that no pass has followed, each with its time and its run's partition."""
    appended: set[str] = field(default_factory=set)
    """The firing failures that no later run can repair."""
    ended: list[str] = field(default_factory=list)
    """Since it was last raised."""
    covered: list[str] = field(default_factory=list)
    """The differences that were acknowledged."""
    resolved_by: str | None = None
    told: tuple[AlertState, str, int, int, bool] | None = None

    @property
    def is_open(self) -> bool:
        return bool(self.firing or self.acknowledged)

    def raise_again(self, at: int) -> None:
        self.raised, self.resolved, self.count, self.ended, self.covered = at, at, 0, [], []
        self.by = self.reason = self.sender = self.resolved_by = None

    def file(self, name: str, failure: Failure, finding: Finding) -> None:
        """Put a failure in the list where it now belongs."""
        was_open = name in self.firing or name in self.acknowledged
        state = failure.state
        for listed, belongs in ((self.firing, state == "open"), (self.acknowledged, state == "acknowledged")):
            if belongs:
                listed[name] = finding.started
            else:
                listed.pop(name, None)
        if state == "open" and (failure.appends or failure.is_untraced):
            self.appended.add(name)
        else:
            self.appended.discard(name)
        if not failure.is_open:
            if was_open or failure.told is None:
                self.ended = [*self.ended[1 - _ENDED_KEPT :], name]
                self.resolved_by = failure.ended_by if state == "ended" else None
            if state == "accepted":
                self.awaiting.pop(name, None)

    def entry(self, name: str, load: Callable[[str], Failure], at: int, *, is_news: bool) -> AlertEntry | None:
        """None if the ledger knows all this."""
        state: AlertState = "firing" if self.firing else "acknowledged" if self.acknowledged else "resolved"
        listed = self.firing or self.acknowledged or self.ended
        latest = [load(failure) for failure in islice(reversed(listed), _LATEST)]
        if self.is_open:
            self.shown = max((f.finding for f in latest if f.finding), key=lambda finding: finding.started)
        shown = self.shown
        message = shown.message + _where(shown, latest)
        if not self.is_open and any(failure.tainted and failure.state == "ended" for failure in latest):
            message += _STILL_TAINTED
        open_failures = len(self.firing) + len(self.acknowledged)
        told = (state, message, open_failures, self.count, bool(self.appended))
        if told == self.told and not is_news:
            return None
        self.changed = max(self.changed, at)
        if self.is_open or self.state != "resolved":
            self.resolved = None if self.is_open else self.changed
        self.state, self.told = state, told
        return AlertEntry(
            alert=name,
            rule=shown.rule,
            state=state,
            run=shown.run,
            job=shown.job,
            dataset=shown.dataset,
            partition=shown.partition,
            frame=shown.frame,
            checkpoint=shown.checkpoint,
            message=message,
            raised=times.spell(self.raised),
            resolved=None if self.resolved is None else times.spell(self.resolved),
            changed=times.spell(self.changed),
            failures=self.count,
            needs_acknowledge=bool(self.appended),
            acknowledged_by=self.by,
            acknowledged_reason=self.reason,
            acknowledged_sender=self.sender,
            open_failures=open_failures,
            resolved_by=None if self.is_open else self.resolved_by,
        )


def _where(shown: Finding, latest: list[Failure]) -> str:
    """Such as: ` (frame JPY; partitions day=1, day=2)`."""
    names = sorted({name for failure in latest for name in failure.partitions()})
    parts = [] if shown.frame in (None, "main") else [f"frame {shown.frame}"]
    if names:
        more = " and more" if len(names) > _PARTITIONS_NAMED else ""
        parts.append(f"partition{'s' if len(names) > 1 else ''} {', '.join(names[:_PARTITIONS_NAMED])}{more}")
    return f" ({'; '.join(parts)})" if parts else ""
