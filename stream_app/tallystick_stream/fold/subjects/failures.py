"""One failed check or run, and when it is over. Stored: add fields only at the end."""

from msgspec import field

from tallystick_schemas import partitions, times
from tallystick_schemas.entries import AlertRule, FailureEntry, FailureState
from tallystick_stream.fold.messages.base import Record
from tallystick_stream.fold.messages.between_subjects import Hold
from tallystick_stream.fold.messages.to_subjects import Finding

OF_READS: tuple[AlertRule, ...] = ("dataset_mismatch", "stale_read")
OF_RUNS: tuple[AlertRule, ...] = ("run_failed", "run_lost", "run_incomplete")
PART = "part of "
"""Before the name of a measure that was compared in a read of a subset."""

_PLACES_KEPT = 8


class Failure(Record, tag="failure"):
    finding: Finding | None = None
    """None if the damage was heard of first."""
    is_passed: bool = False
    """A later run has passed the check, read rightly or succeeded."""
    is_withdrawn: bool = False
    is_on_a_path: bool = False
    """It reached a write of its own run."""
    is_waived: bool = False
    """Content that it damaged was accepted as it is."""
    is_untraced: bool = False
    """It reached an append before paths were recorded, so no repair can be seen."""
    damaged: int = 0
    """How many versions that it reached are still part of some content."""
    appends: int = 0
    tainted: int = 0
    places: list[tuple[str, str]] = field(default_factory=list)
    """Some of the datasets and partitions that it has reached."""
    is_acknowledged: bool = False
    accepted: str | None = None
    ended_by: str | None = None
    told: tuple[FailureState, int, bool, str] | None = None

    @property
    def is_open(self) -> bool:
        if self.finding is None or self.is_withdrawn or self.accepted is not None:
            return False
        needs_a_pass = self.finding.rule in OF_READS + OF_RUNS or not self.is_on_a_path
        return self.damaged > 0 or self.is_untraced or (needs_a_pass and not (self.is_passed or self.is_waived))

    @property
    def state(self) -> FailureState:
        if self.is_open:
            return "acknowledged" if self.is_acknowledged else "open"
        return "accepted" if self.accepted is not None or self.is_waived else "ended"

    @property
    def _disputed(self) -> str | None:
        """The dataset, if it is of a full read. Accepting what the reader built says nothing of that."""
        finding = self.finding
        if finding is None or finding.rule != "dataset_mismatch":
            return None
        return None if any(name.startswith(PART) for name in finding.measures) else finding.dataset

    def hold(self, hold: Hold) -> None:
        self.damaged += hold.damaged
        self.appends += hold.damaged * hold.is_append
        self.tainted += hold.tainted
        self.is_on_a_path = self.is_on_a_path or hold.is_own
        self.is_waived = self.is_waived or (hold.is_accepted and self._disputed in (None, hold.dataset))
        place = (hold.dataset, hold.partition)
        if hold.damaged > 0 and place not in self.places and len(self.places) < _PLACES_KEPT:
            self.places.append(place)
        if hold.damaged < 0 or (hold.is_own and not hold.damaged):
            self.ended_by = hold.repaired_by

    def partitions(self) -> list[str]:
        own = (self.finding.partition, self.finding.scope) if self.finding else ()
        return list(dict.fromkeys(filter(None, (*own, *(partition for _, partition in self.places)))))

    def entry(self, alert: str, name: str, finding: Finding, at: int) -> FailureEntry | None:
        """None if the ledger knows all this."""
        told = (self.state, len(self.places), self.tainted > 0, finding.message)
        if told == self.told:
            return None
        self.told = told
        return FailureEntry(
            alert=alert,
            failure=name,
            state=self.state,
            run=finding.run,
            job=finding.job,
            partition=finding.partition or finding.scope,
            message=finding.message,
            reached=[partitions.named(*place) for place in self.places],
            taints=self.tainted > 0,
            ended_by=self.ended_by if self.state == "ended" else None,
            accepted=self.accepted,
            raised=times.spell(finding.at),
            changed=times.spell(max(at, finding.at)),
        )
