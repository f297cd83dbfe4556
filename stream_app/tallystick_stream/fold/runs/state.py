"""What the run stage remembers, and under which keys. Add fields only at the end, with defaults.

Each run has one group, which it shares with its `CheckpointIndex`. No two kinds of value start with the same letter.
"""

from msgspec import field

from tallystick_schemas.entries import AlertRule, Entry, Outcome
from tallystick_schemas.run_checks.index import CheckpointIndex
from tallystick_schemas.run_checks.records import NameUse, Placement, ShardUse, Waiting
from tallystick_schemas.submission import Channel
from tallystick_stream.fold.clock import Clock
from tallystick_stream.fold.messages import ToSubjects
from tallystick_stream.fold.messages.base import Record
from tallystick_stream.fold.messages.to_runs import Asserted, DatasetUse, RunEvent, Started
from tallystick_stream.fold.messages.to_subjects import Activity, Finding, Reached
from tallystick_stream.fold.state import Group
from tallystick_stream.fold.trust import Fault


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
    asserted: int = 0
    """How many of the checks that passed are assertions."""
    is_traced: bool = False
    """False if it began before paths were recorded."""
    traced_events: int = 0
    traced_at: int = 0
    """How many events it had when its paths were last told, and when that was."""
    writes: int = 0
    has_links: bool = False
    slices: int = 0
    """How many partitions its `partition_by` checkpoints have read and written."""
    announced: list[tuple[str, str]] = field(default_factory=list)
    """The datasets and partitions that were told to expect a write."""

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


class FailedGroup(Record):
    group: str
    message: str
    had_rows: bool


class PlacedCheckpoint(Placement, tag="point"):
    failure: Finding | None = None
    unused: bool = False
    has_passed: bool = False
    unchecked: str | None = None
    failed_groups: list[FailedGroup] = field(default_factory=list)
    fails_as_a_whole: bool = True
    """Its failure is not all in those groups."""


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
    is_streaming: bool = False


class Link(Record, tag="link"):
    """The datasets that one `lineage` event names, or the inputs of one reported step."""

    id: str
    step: str | None
    since: int
    at: int
    inputs: dict[str, DatasetUse] = field(default_factory=dict)
    outputs: dict[str, DatasetUse] = field(default_factory=dict)
    told: list[str] = field(default_factory=list)


class FailedAssertion(Record, tag="assertion"):
    step: str
    dataset: str | None
    fault: Fault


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
    | Link
    | FailedAssertion
    | Reached
    | RunEvent
    | Clock
    | bytes
    | int
)


class RunMemory:
    """The part of a run's group that outlives the seal."""

    __slots__ = ("_group",)

    def __init__(self, group: Group) -> None:
        self._group = group

    def stored_head(self) -> RunState | Tombstone | None:
        head: RunState | Tombstone | None = self._group.get("h")
        return head

    def add_stray(self, event_hash: bytes) -> bool:
        """Return whether it is new."""
        key = "x" + event_hash[:16].hex()
        if self._group.get(key):
            return False
        self._group.put(key, 1)
        return True

    def digests(self, bucket: int) -> bytes:
        found: bytes = self._group.get(f"d{bucket}") or b""
        return found

    def shrink(self, tombstone: Tombstone, digests: dict[int, bytes]) -> None:
        """Forget all else, but for the strays."""
        strays = self._group.items("x")
        self._group.clear()
        for key, value in [("h", tombstone), *strays, *((f"d{n}", joined) for n, joined in digests.items())]:
            self._group.put(key, value)


class Run(RunMemory):
    """An open run, and where its output goes. A value that is changed in place must be saved again."""

    __slots__ = ("checkpoints", "entries", "head", "messages", "reached")

    def __init__(self, head: RunState, group: Group, entries: list[Entry], messages: list[ToSubjects]) -> None:
        super().__init__(group)
        self.head, self.entries, self.messages = head, entries, messages
        self.checkpoints: CheckpointIndex[PlacedCheckpoint] = CheckpointIndex(group, head)
        self.reached: list[Reached] | None = None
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

    def save_head(self) -> None:
        self._group.put("h", self.head)

    def point(self, number: int) -> PlacedCheckpoint:
        return self.checkpoints[number]

    def save(self, point: PlacedCheckpoint) -> None:
        self.checkpoints.save(point)

    def add_write(self, point: PlacedCheckpoint) -> None:
        self._group.put(f"o{point.number}", point.number)
        self.head.writes += 1

    def writes(self) -> list[PlacedCheckpoint]:
        """The checkpoints that changed a dataset, in order."""
        return [self.point(number) for number in sorted(number for _, number in self._group.items("o"))]

    def event_hash(self, event_id: str) -> bytes | None:
        known: bytes | None = self._group.get("i" + event_id)
        return known

    def add_event(self, event: RunEvent) -> None:
        self._group.put("i" + event.id, event.hash)

    def event_hashes(self) -> dict[str, bytes]:
        return {key[1:]: digest for key, digest in self._group.items("i")}

    def emitter(self, name: str) -> Emitter:
        return self._group.get("e" + name) or Emitter()

    def save_emitter(self, name: str, emitter: Emitter) -> None:
        self._group.put("e" + name, emitter)

    def emitters(self) -> list[tuple[str, Emitter]]:
        return [(key[1:], emitter) for key, emitter in sorted(self._group.items("e"))]

    def held_event(self, emitter: str, seq: int) -> RunEvent | None:
        """One that waits behind a gap."""
        event: RunEvent | None = self._group.get(f"q{seq}\0{emitter}")
        return event

    def set_held_event(self, emitter: str, seq: int, event: RunEvent | None) -> None:
        self._group.put(f"q{seq}\0{emitter}", event)

    def held_events(self) -> list[RunEvent]:
        return [event for _, event in self._group.items("q")]

    def notes(self) -> Notes | None:
        notes: Notes | None = self._group.get("v")
        return notes

    def save_notes(self, notes: Notes) -> None:
        self._group.put("v", notes)

    def reported_step(self, step_id: str) -> Progress | None:
        step: Progress | None = self._group.get("t" + step_id)
        return step

    def save_reported_step(self, step_id: str, step: Progress) -> None:
        self._group.put("t" + step_id, step)

    def reported_steps(self) -> list[tuple[str, Progress]]:
        return [(key[1:], step) for key, step in sorted(self._group.items("t"))]

    def save_reported_figures(self, reached: Reached) -> None:
        self._group.put("m" + reached.name, reached)

    def reported_figures(self) -> list[Reached]:
        """By name, which puts what a step wrote after what it read."""
        return [reached for _, reached in sorted(self._group.items("m"))] if self.head.told else []

    def add_assertion(self, step_id: str, assertion: Asserted) -> bool:
        """Return whether its result is not the one that it had last."""
        key, result = f"a{step_id}\0{assertion.dataset}\0{assertion.name}", 1 + assertion.ok
        if self._group.get(key) == result:
            return False
        self._group.put(key, result)
        return True

    def set_failed_assertion(self, step_id: str, assertion: Asserted, fault: Fault | None) -> None:
        failed = fault and FailedAssertion(step_id, assertion.dataset, fault)
        self._group.put(f"b{step_id}\0{assertion.dataset}\0{assertion.name}", failed)

    def failed_assertions(self) -> list[FailedAssertion]:
        return [failed for _, failed in sorted(self._group.items("b"))] if self.head.failed else []

    def link_of_step(self, step_id: str) -> Link | None:
        link: Link | None = self._group.get("l" + step_id)
        return link

    def save_link(self, link: Link) -> None:
        self._group.put("l" + (f"\0{link.id}" if link.step is None else link.step), link)
        self.head.has_links = True

    def links(self) -> list[Link]:
        found: list[Link] = [link for _, link in self._group.items("l")] if self.head.has_links else []
        return sorted(found, key=lambda link: (link.at, link.id))

    def fail(self, rule: AlertRule, at: int, message: str) -> Finding:
        """Raise one of the alerts that cover a whole job."""
        head = self.head
        about = (head.started, at, head.run, head.run, head.name, None, message)
        self.messages.append(
            finding := Finding("failed", rule, head.name, None, None, None, *about, scope=self.partition)
        )
        return finding
