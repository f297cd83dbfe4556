"""What carries trust from one subject to another."""

from typing import Literal

from msgspec import field

from tallystick_stream.fold.messages.base import Record, shard_of, shard_of_id
from tallystick_stream.fold.messages.to_runs import Span
from tallystick_stream.fold.trust import SOUND, Fault, Trust


class Node(Record):
    """A place on some paths. It holds what is found there, and all that its parents hold."""

    parents: list[int] = field(default_factory=list)
    trust: Trust = SOUND
    faults: list[Fault] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    read_checks: list[str] = field(default_factory=list)
    """Reads whose own checks count here, though what they took does not."""


Waits = Literal["run", "inputs", "nothing"]


class PathEnd(Record):
    dataset: str
    partition: str
    id: str
    node: int
    unchecked: str | None = None
    """Set if the write itself passed no comparison."""
    waits_for: Waits = "run"
    """What keeps it pending."""


class Paths(Record, tag="paths"):
    """What lies behind each of a run's writes. A node's parents come before it, and the last holds the whole run.

    It goes by way of the job, so that whatever the declaration has against the run is heard first.
    """

    run: str
    job: str | None
    """None once it has left the job."""
    revision: int
    received: int
    is_sealed: bool
    nodes: list[Node]
    writes: list[PathEnd]
    last_read: int
    faults: list[Fault]
    """Those that count for every write."""
    failure: Fault | None
    """The run's own, which counts for each write that a read has not confirmed."""

    @property
    def shard(self) -> int:
        return shard_of(self.job or self.run)

    @property
    def can_change(self) -> bool:
        """Whether a later retraction or acceptance could bear on it."""
        return bool(self.faults or self.failure or any(n.faults or n.reads or n.read_checks for n in self.nodes))


class ToBuild(Record):
    run: str

    @property
    def shard(self) -> int:
        return shard_of(self.run)


class Took(ToBuild, tag="took"):
    """The trust of what a read took, as its run inherits it."""

    id: str
    at: int
    trust: Trust


class ReadChecked(ToBuild, tag="read checked"):
    """A read's own check failed, could not be made, or has stopped being either."""

    id: str
    at: int
    fault: Fault | None
    unchecked: str | None


class Breach(ToBuild, tag="breach"):
    """The run broke its job's declaration."""

    fault: Fault


class Accepted(Record, tag="accepted"):
    """For the run that a failure is of, or for the dataset that it disputes or was found in."""

    failure: str
    note: str
    run: str | None
    dataset: str | None = None

    @property
    def shard(self) -> int:
        return shard_of(self.run or self.dataset or "")


class Basis(Record, tag="basis"):
    """What a write's path gives it."""

    dataset: str
    partition: str
    run: str
    id: str
    trust: Trust
    is_traced: bool
    excuse: str | None
    failure: Fault | None
    received: int = 0
    """Its write has come by the time of a tick this late, if it ever does."""

    @property
    def shard(self) -> int:
        return shard_of(self.dataset)


class Hold(Record, tag="hold"):
    """A version with a failure behind it has come into a partition's content (1), or has left it (-1)."""

    alert: str
    failure: str
    dataset: str
    partition: str
    at: int
    damaged: int = 0
    tainted: int = 0
    is_append: bool = False
    is_own: bool = False
    """The failure is on the version's own path."""
    is_accepted: bool = False
    repaired_by: str | None = None

    @property
    def shard(self) -> int:
        return shard_of_id(self.alert)


class Spanned(Record, tag="spanned"):
    """A span on its way to its lane, by way of its job."""

    span: Span
    run: str
    job: str
    id: str
    at: int
    received: int
    has_left_job: bool = False

    @property
    def shard(self) -> int:
        return shard_of(self.span.dataset if self.has_left_job else self.job)


class ToDataset(Record):
    dataset: str

    @property
    def shard(self) -> int:
        return shard_of(self.dataset)


class Watch(ToDataset, tag="watch"):
    """A job that reads this stream has declared a `max_lag`, or with 0, none."""

    job: str
    max_lag: int


class Waived(ToDataset, tag="waived"):
    """All that stood against this stream is accepted, or with `into`, against its way into that dataset."""

    into: str | None
    note: str
    at: int


class Fed(ToDataset, tag="fed"):
    """What one lane of a stream now gives the dataset that its rows go to. A loss counts from `since`."""

    stream: str
    job: str
    lane: str
    trust: Trust
    since: int
    at: int


BetweenSubjects = Paths | Took | ReadChecked | Breach | Accepted | Basis | Hold | Spanned | Watch | Waived | Fed
