"""What the run stage remembers. These are stored, so add fields only at the end, with defaults.

Each run has one group. The first character of a value's name says what it is:

    h  Head, or Tombstone once sealed     i  an event's hash, by its id      x  a stray already recorded
    e  Emitter                            q  an event held behind a gap      v  the run's info
    p  Point, by its number               c  a point's number, by an id      w  the points that wait for something
    n  a name's use in a frame            r  a name's use in the run         f  a frame's last point
    N, R, F  the same for one emitter     s, g  shards                       o  a point that wrote a dataset
    t  a reported step's Progress         a  an assertion's last result      m  a reported step's figures, by name
    d  the digests of a sealed run's events
"""

from dataclasses import dataclass

from msgspec import field

from tallystick_schemas.entries import AlertRule, Entry, Outcome
from tallystick_schemas.figures.measures import Figures
from tallystick_schemas.submission import Channel
from tallystick_stream.fold.clock import Clock
from tallystick_stream.fold.messages import (
    Activity,
    DatasetUse,
    Finding,
    Reached,
    Record,
    RunEvent,
    Started,
    Step,
    ToSubjects,
)
from tallystick_stream.fold.state import Group


class Ending(Record):
    outcome: Outcome
    error: str | None
    time: int | None
    received: int
    heard: int
    grace: int | None
    counted: bool
    """An end gave each emitter's last seq."""
    unheard: int = 0
    """How long a run that fell silent may have gone on working."""
    skipped: bool = False
    implied: bool = False


class RunState(Record, tag="head"):
    run: str
    started: int
    opened: int
    closed: int
    heard: int
    """When the run last gave a sign of life, as far as deadlines go."""
    door: Channel
    job: str | None = None
    start: Started | None = None
    end: Ending | None = None
    overdue: bool = False
    timer: int | None = None
    events: int = 0
    refused: int = 0
    gaps: int = 0
    """How many emitters have a seq missing."""
    points: int = 0
    undecided: int = 0
    reads: int = 0
    passed: int = 0
    failed: int = 0
    unchecked: int = 0
    writes_told: Outcome | None = None
    reported: int = 0
    """The time of the latest report that gave a field of `start`."""
    open_steps: int = 0
    told: int = 0
    """How many reads and writes of reported steps were passed on."""
    failed_step: str | None = None
    implied_end: int | None = None
    """When its latest step reported, if the run may send no end of its own."""
    named_by_step: bool = False
    """Only a step has named the job, and a step may spell its parent's name in another way."""

    @property
    def name(self) -> str:
        return self.job or self.run


class Tombstone(Record, tag="tombstone"):
    job: str
    outcome: Outcome
    started: int
    buckets: int
    ended: int = 0
    named_by_step: bool = False
    end_was_implied: bool = False


class Emitter(Record, tag="emitter"):
    placed: int = 0
    """Every seq up to this one is in."""
    last: int = 0
    """The highest seq that was seen or announced."""
    at: int = 0


class PlacedCheckpoint(Record, tag="point"):
    """A checkpoint in its place in the run, or all the shards of one."""

    number: int
    id: str
    label: str
    step: Step
    emitter: str | None
    """None without a seq."""
    at: int
    time: int
    received: int
    previous: int | None = None
    after: list[int] = field(default_factory=list)
    plus: list[int] = field(default_factory=list)
    awaits_after: list[str] = field(default_factory=list)
    awaits_plus: list[str] = field(default_factory=list)
    shards_out: int = 0
    only_echoes: bool = False
    doubt: str | None = None
    judged: bool = False
    failure: Finding | None = None
    feeds_append: bool = False


class NameUse(Record, tag="use"):
    last: int
    follows: list[str]
    """The names that its first use followed."""


class ShardUse(Record, tag="shard"):
    round: int
    figures: Figures
    emitter: str | None


class Waiting(Record, tag="waiting"):
    points: list[int]


class Notes(Record, tag="notes"):
    values: dict[str, str]
    size: int = 0


class Known(Record):
    """All that a step's reports have said of one dataset."""

    use: DatasetUse
    rank: int
    at: int
    told: DatasetUse | None = None
    told_id: str = ""


class Progress(Record, tag="progress"):
    """A step that is known from reports. `id` and `at` are those of the one that ended it, or else of the latest."""

    frame: str
    id: str
    at: int
    received: int
    outcome: Outcome | None = None
    told: Outcome | None = None
    reads: dict[str, Known] = field(default_factory=dict)
    writes: dict[str, Known] = field(default_factory=dict)


Stored = (
    RunState
    | Tombstone
    | Emitter
    | PlacedCheckpoint
    | NameUse
    | ShardUse
    | Waiting
    | Notes
    | Progress
    | Reached
    | RunEvent
    | Clock
    | bytes
    | int
)


@dataclass(slots=True)
class Run:
    """An open run, and where its output goes."""

    head: RunState
    group: Group
    entries: list[Entry]
    messages: list[ToSubjects]
    reached: list[Reached] | None = None
    """What the job has yet to be told, in this batch. None if there is no news, not even that the run began."""

    @property
    def partition(self) -> str | None:
        return self.head.start.partition if self.head.start else None

    def tell_job(self) -> None:
        head = self.head
        if self.reached is not None:
            about = (head.name, head.run, self.partition, head.started, head.closed)
            self.messages.append(Activity(*about, head.door, self.reached))
            self.reached = None

    def point(self, number: int) -> PlacedCheckpoint:
        point: PlacedCheckpoint = self.group.get(f"p{number}")
        return point

    def save(self, point: PlacedCheckpoint) -> None:
        self.group.put(f"p{point.number}", point)

    def fail(self, rule: AlertRule, at: int, message: str) -> None:
        """Raise one of the alerts that cover a whole job."""
        head = self.head
        self.messages.append(
            Finding(
                "failed",
                rule,
                head.name,
                None,
                None,
                None,
                head.started,
                at,
                head.run,
                head.run,
                head.name,
                None,
                message,
            )
        )
