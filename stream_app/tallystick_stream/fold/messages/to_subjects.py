"""What a run tells the datasets, jobs and alerts that it bears on."""

from typing import Literal

from msgspec import field

from tallystick_schemas.entries import AlertRule, Outcome
from tallystick_schemas.figures.balance import Rule
from tallystick_schemas.figures.measures import Figures
from tallystick_schemas.submission import Channel
from tallystick_stream.fold.messages.base import Record, shard_of
from tallystick_stream.fold.trust import Fault


class Use(Record):
    """A checkpoint that names a dataset."""

    dataset: str
    partition: str
    run: str
    job: str
    id: str
    at: int
    received: int
    order: int
    """Its place among the checkpoints of its run."""
    figures: Figures
    version: str | None
    label: str
    """The name of a version that this makes: `version`, or the start of the event's hash."""
    started: int
    """When its run started."""

    @property
    def shard(self) -> int:
        return shard_of(self.dataset)


Change = Literal["deletes", "lacks"]


class Write(Use, tag="write"):
    appends: bool
    """It adds its figures to the content's. Those of a delete are negative."""
    outcome: Outcome | None
    ended: int | None
    origin: Literal["checkpoint", "report", "lineage", "late"] | None = None
    """None if it is from before paths were recorded."""
    change: Change | None = None


class Read(Use, tag="read"):
    frame: str
    checkpoint: str
    rule: Rule
    time: int
    group: str | None = None
    """Set if it is one of the partitions of a `partition_by` read."""

    @property
    def name(self) -> str:
        return read_name(self.id, self.group)


def read_name(event: str, group: str | None) -> str:
    """What tells a read from the others of its run."""
    return event if group is None else f"{event}\0{group}"


class Spared(Record, tag="spared"):
    """A job's overwrite of several partitions rightly had no rows for these. Its earlier loss of them is made good."""

    dataset: str
    partitions: list[str]
    job: str
    at: int

    @property
    def shard(self) -> int:
        return shard_of(self.dataset)


class Settled(Record, tag="settled"):
    """The run that made a write is over."""

    dataset: str
    partition: str
    run: str
    id: str
    outcome: Outcome
    ended: int

    @property
    def shard(self) -> int:
        return shard_of(self.dataset)


class Finding(Record, tag="finding"):
    """What a run showed about one alert.

    `failed` and `passed` count by `started`, so that their order of arrival does not matter. `withdrawn` takes
    back the failure of `witness`. Only format 1 sends `kept`, which says that its lost rows reached an append.
    """

    result: Literal["failed", "passed", "withdrawn", "kept"]
    rule: AlertRule
    subject: str
    """The job, or for a rule between runs, the dataset."""
    partition: str | None
    frame: str | None
    checkpoint: str | None
    started: int
    at: int
    witness: str = ""
    run: str | None = None
    job: str | None = None
    dataset: str | None = None
    message: str = ""
    amount: str = ""
    """What was lost. An acknowledgement covers the amount that was seen."""
    measures: list[str] = field(default_factory=list)
    """Of a failure, those that failed. Of a pass, those that it left unchecked."""
    scope: str | None = None
    """Of the failure of a run, its partition."""

    @property
    def shard(self) -> int:
        return shard_of(self.subject)


class Reached(Record):
    """A checkpoint, with all its shards in."""

    id: str
    frame: str
    name: str
    measures: dict[str, str]
    received: int


class OfRun(Record):
    job: str
    run: str
    partition: str | None
    started: int
    received: int

    @property
    def shard(self) -> int:
        return shard_of(self.job)


class Activity(OfRun, tag="activity"):
    """A run has begun, or has reached more checkpoints."""

    door: Channel
    points: list[Reached]


class Closed(OfRun, tag="closed"):
    """A run was sealed."""

    at: int
    cleared: list[AlertRule]
    """The rules for a whole job that it did not break."""
    is_conclusive: bool
    """It succeeded, and no event is known to be missing."""
    is_good: bool
    """Nor did a check within it fail."""
    figures: dict[str, dict[str, str]]
    """The last figures under each checkpoint name, for as many as fit."""
    other_names: list[str]
    parent: str | None = None
    skipped: bool = False
    written: list[str] = field(default_factory=list)
    """Of a run with no partition of its own, those that it wrote."""


class Named(Record, tag="named"):
    """An input with no figures. The run took it at some time from `since` to `at`."""

    dataset: str
    partition: str
    version: str | None
    run: str
    id: str
    since: int
    at: int

    @property
    def shard(self) -> int:
        return shard_of(self.dataset)

    def as_read(self) -> Read:
        use = (self.dataset, self.partition, self.run, "", self.id, self.at, self.at, -1, Figures({}), self.version)
        return Read(*use, "", self.since, "", "", Rule(), self.at)


class Announced(Record, tag="announced"):
    """A run has written, but the write waits for an earlier event or for its other shards. It ends at the seal."""

    dataset: str
    partition: str
    run: str
    is_over: bool = False

    @property
    def shard(self) -> int:
        return shard_of(self.dataset)


class Tested(Record, tag="tested"):
    """An assertion failed on a dataset that its step did not write."""

    dataset: str
    partition: str
    at: int
    fault: Fault

    @property
    def shard(self) -> int:
        return shard_of(self.dataset)


ToDatasets = Announced | Write | Read | Named | Tested | Settled | Spared
