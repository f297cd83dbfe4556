"""What one stage hands the next. On Kafka these are stored, so add fields only at the end, with defaults."""

from collections.abc import Callable
from typing import Any, Literal
from zlib import crc32

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tallystick_schemas import formats
from tallystick_schemas.entries import AlertRule, Outcome
from tallystick_schemas.events import State
from tallystick_schemas.figures.balance import Rule
from tallystick_schemas.figures.measures import Figures
from tallystick_schemas.run_checks.records import Role
from tallystick_schemas.run_checks.records import Step as Step
from tallystick_schemas.submission import Channel
from tallystick_stream.fold.trust import SOUND, Fault, Trust


class Record(Struct, array_like=True, gc=False, tag_field="_"):
    """Times are microseconds since 1970, and spans are microseconds."""


def shard_of(name: str) -> int:
    """A stable number for a run, job or dataset. Its partition is this modulo the partition count."""
    return crc32(name.encode()) & 0xFFFFFF


def shard_of_id(alert: str) -> int:
    """An alert's id starts with its subject's shard."""
    return int(alert[:6], 16)


class Tick(Record, tag="tick"):
    """All that had reached partition `source` of the stage before by `at` has been handed on.

    It goes to every partition. More than `longest_gap` between two ticks is an outage of ours; None says that
    intake does not depend on whoever ticks, as with the embedded inbox.
    """

    at: int
    source: int = 0
    sources: int = 1
    longest_gap: int | None = None
    pulsed: int = 0
    """The latest Pulse, which the run stage passes on."""


class ServerAlive(Record, tag="pulse"):
    """Our server was taking events at `at`. It goes to every partition of the run stage."""

    at: int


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
    taken: list[DatasetUse] = []
    """The inputs again, with their partitions and versions."""
    made: list[DatasetUse] = []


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
    measures: list[str] = []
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
    written: list[str] = []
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


class Node(Record):
    """A place on some paths. It holds what is found there, and all that its parents hold."""

    parents: list[int] = []
    trust: Trust = SOUND
    faults: list[Fault] = []
    reads: list[str] = []
    read_checks: list[str] = []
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


class Prune(Record, tag="prune"):
    """It goes to every partition of the run stage."""

    before: int
    received: int
    by: str | None
    sender: str | None


class Redact(Record, tag="redact"):
    """It goes to every partition of both stages."""

    run: str
    reason: str
    received: int
    by: str | None
    sender: str | None


class Forget(Record, tag="forget"):
    """The ledger is dropping this run."""

    run: str
    is_timed: bool
    """Each of its events says when it happened."""

    @property
    def shard(self) -> int:
        return shard_of(self.run)


class ForgetUses(Record, tag="forget uses"):
    """The ledger is dropping these readers and writers of a dataset."""

    dataset: str
    runs: list[str]
    versions: dict[str, list[int]]
    """For each partition that they used, the serials of the versions that they made."""

    @property
    def shard(self) -> int:
        return shard_of(self.dataset)


class ForgetFailures(Record, tag="forget failures"):
    alert: str
    failures: list[str]

    @property
    def shard(self) -> int:
        return shard_of_id(self.alert)


ToBothStages = Redact | Forget | ForgetUses | ForgetFailures
Order = Prune | ToBothStages
"""These come from the holder of a ledger, and never by way of the events topic, to which any job can write."""
ToEveryShard = Tick | ServerAlive | Prune | Redact
ToRuns = Order | RunEvent | Beat | Died | StandaloneEvent | Attachment | Tick | ServerAlive
BetweenSubjects = Paths | Took | ReadChecked | Breach | Accepted | Basis | Hold | Spanned | Watch | Waived | Fed
ToDatasets = Announced | Write | Read | Named | Tested | Settled | Spared
ToSubjects = ToDatasets | Finding | Activity | Closed | StandaloneEvent | Tick | ToBothStages | BetweenSubjects

encode = msgspec.msgpack.Encoder().encode


def _decoder(kinds: Any) -> Callable[[bytes, int], list[Any]]:
    """It takes a packed list of messages, and their format."""
    decoder = msgspec.msgpack.Decoder(list[kinds])

    def decode(packed: bytes, found: int) -> list[Any]:
        if found < formats.MESSAGE.current:
            packed = encode(
                [formats.MESSAGE.upgraded(old, found) for old in msgspec.msgpack.decode(packed, type=list[list[Any]])]
            )
        return decoder.decode(packed)

    return decode


decode_for_runs, decode_for_subjects = _decoder(ToRuns), _decoder(ToSubjects)
