"""Events, as the router hands them to the run stage."""

from msgspec import field
from msgspec.structs import replace

from tallystick_schemas.entries import Outcome
from tallystick_schemas.events import State
from tallystick_schemas.figures.balance import Rule
from tallystick_schemas.figures.measures import Figures
from tallystick_schemas.run_checks.records import Role, Step
from tallystick_schemas.submission import Channel
from tallystick_stream.fold.messages.base import Record, shard_of


class Started(Record, tag="started"):
    parent: str | None
    partition: str | None
    code: str | None
    params: str | None
    overdue_after: int | None
    lost_after: int | None


class Noted(Record, tag="noted"):
    """Info, with each value as JSON text."""

    frame: str | None
    values: dict[str, str]


class Ended(Record, tag="ended"):
    outcome: Outcome
    error: str | None
    emitters: dict[str, int] | None
    grace: int | None
    skipped: bool = False


class DatasetUse(Record, tag="Touched"):
    dataset: str
    partition: str
    version: str | None
    measures: dict[str, str] | None
    whole: list[str] | None


class Edges(Record, tag="edges"):
    inputs: list[str]
    outputs: list[str]
    taken: list[DatasetUse] = field(default_factory=list)
    """The inputs again, with their partitions and versions."""
    made: list[DatasetUse] = field(default_factory=list)


class Asserted(Record):
    name: str
    ok: bool
    dataset: str | None
    only_warns: bool
    expected: str | None
    actual: str | None


class Reported(Record, tag="reported"):
    """A report. `step` is empty if it is of the run itself."""

    state: State | None
    step: str
    frame: str
    inputs: list[DatasetUse]
    outputs: list[DatasetUse]
    assertions: list[Asserted]
    aliases: dict[str, list[str]] | None
    error: str | None
    start: Started | None
    info: Noted | None
    streaming: bool
    implied_end: bool = False


class Span(Record, tag="span"):
    """A checkpoint of some positions in a lane of a stream."""

    name: str
    frame: str
    dataset: str
    is_source: bool
    lane: str
    start: int
    end: int
    figures: Figures
    expected: dict[str, str] | None
    unchecked: str | None
    forbids: bool | None
    """Whether a copy is a failure. None leaves that to the job's declaration."""
    into: str | None
    behind: int | None
    first: int | None
    last: int | None
    duplicates: int
    records: list[tuple[int, str, str]]
    note: str | None

    def as_step(self) -> Step:
        role: Role = "appends" if self.is_source else "reads"
        return Step(self.name, self.frame, self.figures, Rule(), None, None, role, self.dataset, None, None, None, None)

    def without_sketch(self) -> "Span":
        return replace(self, figures=replace(self.figures, sketch=None))


Detail = Span | Started | Step | Edges | Noted | Ended | Reported


class RunEvent(Record, tag="arrival"):
    """An event of a run."""

    run: str
    type: str
    id: str
    hash: bytes
    job: str | None
    emitter: str
    seq: int | None
    time: int | None
    received: int
    door: Channel
    body: str
    message: str | None
    detail: Detail
    sender: str | None = None

    @property
    def at(self) -> int:
        """When it happened. A producer's fast clock cannot put it after it was received."""
        return self.received if self.time is None or self.time > self.received else self.time

    @property
    def shard(self) -> int:
        return shard_of(self.run)


class Beat(Record, tag="beat"):
    run: str
    job: str | None
    received: int
    door: Channel

    @property
    def shard(self) -> int:
        return shard_of(self.run)


class Died(Record, tag="died"):
    """The run's process is gone, and all that it sent has been handed on."""

    run: str
    at: int
    is_final: bool = False
    """Seal it even if it has ended and is waiting for more."""

    @property
    def shard(self) -> int:
        return shard_of(self.run)


class StandaloneEvent(Record, tag="statement"):
    """An event that belongs to no run. The run stage passes it on."""

    shard: int
    id: str
    hash: bytes
    can_repeat: bool
    received: int
    body: str
    message: str | None
    sender: str | None = None


class Attachment(Record, tag="attachment"):
    """One piece of a part that was cut out of a message."""

    digest: str
    piece: int
    text: str

    @property
    def shard(self) -> int:
        return int(self.digest[:6], 16)
