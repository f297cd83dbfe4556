"""The entries that the fold puts out, as frozen structs. They are the ledger's truth, and each field is a column."""

import re
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_args

import msgspec
from msgspec import Meta, Struct

from tallystick_schemas import formats
from tallystick_schemas.figures.balance import Comparison

REPORTED = "\x1f"
"""In the `id` of a read or version that came of a report, it parts the report's id from a number."""

REDACTED = "[redacted]"

Instant = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]
JsonText = Annotated[str, Meta(extra_json_schema={"contentMediaType": "application/json"})]

Topic = Literal["runs", "datasets", "alerts", "strays", "progress"]
Outcome = Literal["succeeded", "aborted", "failed", "lost"]
Verdict = Literal["balanced", "unbalanced", "unchecked"]
AlertState = Literal["firing", "acknowledged", "resolved"]
VersionState = Literal[
    "pending", "committed", "suspect", "observed", "superseded", "replaced", "void", "retracted", "withdrawn"
]
FailureState = Literal["open", "acknowledged", "accepted", "ended"]
TrustLevel = Literal["broken", "tainted", "pending", "unchecked", "accepted", "sound"]
SpanState = Literal["audited", "duplicated", "lost", "unchecked"]
ReadResult = Literal["matched", "mismatched", "stale", "unchecked", "opening", "not_compared"]
AlertRule = Literal[
    "mismatch",
    "dataset_mismatch",
    "stale_read",
    "missing_checkpoint",
    "out_of_bounds",
    "assertion_failed",
    "run_failed",
    "run_overdue",
    "run_lost",
    "run_incomplete",
    "missed_schedule",
    "late_event",
    "conflict",
]


class BaseEntry(Struct, frozen=True, gc=False, kw_only=True):
    """Every subclass needs `kw_only`, or its fields would be put before these."""

    TOPIC: ClassVar[Topic]
    KEY: ClassVar[str]

    # These two come first in the JSON, where a reader can tell an entry's kind without parsing it.
    format: int = formats.ENTRY.current
    entry: str

    def address(self) -> tuple[Topic, str]:
        """The public topic that carries this entry, and its key there."""
        return self.TOPIC, getattr(self, self.KEY) or ""


class EventEntry(BaseEntry, frozen=True, kw_only=True):
    """An accepted event. `body` is the event as it came; the other fields are read from it."""

    entry: Literal["event"] = "event"
    run: str | None
    id: str
    job: str | None
    type: str
    time: Instant
    received: Instant
    hash: str
    body: JsonText
    message: JsonText | None = None
    """The message of another dialect that this event, and those right after it, were made from.

    Each `{"$attachment":"DIGEST"}` in it stands for the text of that attachment.
    """
    names_job: bool = False
    """The run's earlier entries carry its id as their job, and this event gives the real name."""
    sender: str | None = None
    """The name of the token that it came with."""
    seq: int | None = None
    frame: str | None = None
    checkpoint: str | None = None
    shard: int | None = None
    role: str | None = None
    dataset: str | None = None
    partition: str | None = None
    measures: dict[str, str] | None = None
    inputs: list[str] | None = None
    outputs: list[str] | None = None
    step: str | None = None
    """The name of the step that a report is of."""
    aliases: dict[str, list[str]] | None = None

    def address(self) -> tuple[Topic, str]:
        return ("runs", self.run) if self.run is not None else ("datasets", self.dataset or self.job or self.id)


class CheckEntry(BaseEntry, frozen=True, kw_only=True):
    """One comparison of one measure. `judgement` is set between runs, where a later one replaces it."""

    entry: Literal["check"] = "check"
    scope: Literal["run", "dataset", "job"] = "run"
    """Within the run, against a dataset, or against the job's declaration. Only the first is in the run's record."""
    run: str
    job: str
    id: str
    frame: str
    checkpoint: str
    dataset: str | None
    partition: str | None
    against: str | None
    plus: str | None = None
    measure: str
    expected: str | None
    actual: str | None
    difference: str | None
    ok: bool | None
    reason: str | None
    tolerance: str | None
    received: Instant
    judgement: int | None = None
    group: str | None = None
    """Such as `currency=EUR`. Null for the totals."""

    @classmethod
    def of(cls, result: Comparison, **where: Any) -> Self:
        return cls(
            measure=result.measure,
            expected=result.expected,
            actual=result.actual,
            difference=result.difference,
            ok=result.ok,
            reason=result.reason,
            tolerance=result.tolerance,
            group=result.group,
            **where,
        )

    def address(self) -> tuple[Topic, str]:
        return ("runs", self.run) if self.scope == "run" else ("datasets", self.dataset or self.job)


class RunSummary(BaseEntry, frozen=True, kw_only=True):
    KEY = "run"

    run: str
    job: str
    parent: str | None
    partition: str | None
    code: str | None
    params: JsonText | None
    info: JsonText | None
    error: str | None
    started: Instant
    ended: Instant | None
    opened: Instant
    """When the first of the run's events was received."""
    events: int
    skipped: bool = False


class ProgressEntry(RunSummary, frozen=True, kw_only=True):
    """How an open run stands. The next one, or the seal, replaces it."""

    TOPIC = "progress"

    entry: Literal["progress"] = "progress"
    status: Literal["running", "overdue", "ended"]
    outcome: Outcome | None
    verdict: Verdict | None


class SealEntry(RunSummary, frozen=True, kw_only=True):
    """A run's last entry."""

    TOPIC = "runs"

    entry: Literal["seal"] = "seal"
    outcome: Outcome
    verdict: Verdict
    complete: bool | None
    missing: list[str]
    frames: dict[str, dict[str, str]]
    """Each frame's last measures."""
    root: str
    sealed: Instant
    reads: int
    """How many of its reads are judged against their datasets."""
    closed: Instant
    """When the last of the run's events was received."""


class ReadEntry(BaseEntry, frozen=True, kw_only=True):
    """How a read stands against its dataset. The checks with the same `judgement` give the figures."""

    TOPIC = "datasets"
    KEY = "dataset"

    entry: Literal["read"] = "read"
    run: str
    job: str
    id: str
    checkpoint: str
    dataset: str
    partition: str | None
    version: str | None
    result: ReadResult
    judgement: int
    time: Instant
    received: Instant


class ReviewEntry(BaseEntry, frozen=True, kw_only=True):
    """A sealed run has been held against its job's `requires` and `bounds`. Its checks come before this."""

    TOPIC = "datasets"
    KEY = "job"

    entry: Literal["review"] = "review"
    run: str
    job: str
    received: Instant


class VersionEntry(BaseEntry, frozen=True, kw_only=True):
    """A partition's content at one time. A later entry with the same `serial` replaces it."""

    TOPIC = "datasets"
    KEY = "dataset"

    entry: Literal["version"] = "version"
    dataset: str
    partition: str | None
    serial: int
    version: str
    role: Literal["writes", "appends", "deletes", "lacks", "reads"]
    """`lacks`: an overwrite of several partitions lost all the rows of this one, and left it as it was."""
    state: VersionState
    run: str
    job: str
    id: str
    measures: dict[str, str] | None
    """The whole content, or null while that is unknown."""
    written: dict[str, str]
    """The figures of this one checkpoint."""
    time: Instant
    received: Instant


class RecordsEntry(BaseEntry, frozen=True, kw_only=True):
    """The records that two sketches differ by. It is outside the run's record, which its events can give again."""

    entry: Literal["records"] = "records"
    scope: Literal["run", "dataset", "version"]
    """Behind a failed check within a run, behind a failed read, or between a version and the content before it."""
    run: str
    job: str
    id: str
    frame: str | None = None
    checkpoint: str | None = None
    dataset: str | None
    partition: str | None
    version: str | None = None
    against: str | None
    measure: str
    found: JsonText | None
    """`[key, change, rows]` for each record, or null if there was nothing to compare with."""
    estimate: int | None
    """How many rows differ, if they are too many to name."""
    judgement: int | None = None
    body: JsonText | None = None
    """Of a version: the sketch of its whole content."""
    basis: int | None = None
    """Set if that sketch lacks rows which nobody measured. Those with one basis lack the same."""
    time: Instant
    received: Instant

    def address(self) -> tuple[Topic, str]:
        return "datasets", self.dataset or self.job


class AlertEntry(BaseEntry, frozen=True, kw_only=True):
    """An alert has changed. A later entry for the same `alert` replaces it."""

    TOPIC = "alerts"
    KEY = "alert"

    entry: Literal["alert"] = "alert"
    alert: str
    rule: AlertRule
    state: AlertState
    run: str | None
    job: str | None
    dataset: str | None
    partition: str | None
    frame: str | None
    checkpoint: str | None
    message: str
    raised: Instant
    resolved: Instant | None
    changed: Instant
    failures: int
    """How many times the check has failed since the alert was raised."""
    needs_acknowledge: bool
    acknowledged_by: str | None
    acknowledged_reason: str | None
    acknowledged_sender: str | None = None
    open_failures: int | None = None
    resolved_by: str | None = None
    """The run that repaired the last of its failures."""


class FailureEntry(BaseEntry, frozen=True, kw_only=True):
    """One failed check or run in an alert. A later entry for the same `failure` replaces it."""

    TOPIC = "datasets"  # Readers of `alerts` rely on finding nothing else there.
    KEY = "alert"

    entry: Literal["failure"] = "failure"
    alert: str
    failure: str
    state: FailureState
    run: str | None
    job: str | None
    partition: str | None
    message: str
    reached: list[str]
    """The first few datasets and partitions that it has damaged."""
    taints: bool
    """Some content that it did not damage itself is built from what it did."""
    ended_by: str | None
    accepted: str | None
    raised: Instant
    changed: Instant


class TrustEntry(BaseEntry, frozen=True, kw_only=True):
    """The trust of a partition's content, or of a run and what it read. The next one for the same replaces it."""

    entry: Literal["trust"] = "trust"
    dataset: str | None
    partition: str | None
    run: str | None
    trust: TrustLevel
    reason: str | None
    strict_reason: str | None
    """What only a strict gate objects to."""
    unchecked_reason: str | None
    """Given even where something worse comes first."""
    waits_for: list[str]
    """Some of the open runs behind it."""
    alerts: list[str]
    """Those whose failures lie behind it."""
    culprits: list[str]
    """The runs whose broken or tainted writes are in the content, or the first 200."""
    received: Instant

    def address(self) -> tuple[Topic, str]:
        return "datasets", self.dataset or self.run or ""


class StreamEntry(BaseEntry, frozen=True, kw_only=True):
    """How far one job's reading of a lane is audited. The next one for the same replaces it."""

    TOPIC = "datasets"
    KEY = "dataset"

    entry: Literal["stream"] = "stream"
    dataset: str
    job: str
    lane: str
    target: str | None
    """The dataset that the rows go to."""
    audited_from: int | None
    audited_to: int | None
    """The first position after that which has no verdict."""
    last: Instant | None
    """The time of the latest record that is audited."""
    waiting_since: Instant | None
    trust: TrustLevel
    reason: str | None
    alerts: list[str]
    run: str | None
    received: Instant


class SpanEntry(BaseEntry, frozen=True, kw_only=True):
    """A range of a lane with one verdict. The next one with the same `from_offset` replaces it."""

    TOPIC = "datasets"
    KEY = "dataset"

    entry: Literal["span"] = "span"
    dataset: str
    job: str
    lane: str
    from_offset: int
    to_offset: int
    state: SpanState | None
    """Null once another range has taken it in."""
    first: Instant | None
    last: Instant | None
    reason: str | None
    alert: str | None
    accepted: str | None
    run: str | None
    received: Instant


class AttachmentEntry(BaseEntry, frozen=True, kw_only=True):
    """A part of any number of messages, or one piece of a long part. A later copy replaces it."""

    TOPIC = "datasets"
    KEY = "digest"

    entry: Literal["attachment"] = "attachment"
    digest: str
    """The first half of the SHA-256 of the whole text."""
    piece: int
    body: str


class StrayEntry(BaseEntry, frozen=True, kw_only=True):
    """Input kept outside any run's record."""

    TOPIC = "strays"
    KEY = "run"

    entry: Literal["stray"] = "stray"
    kind: Literal["rejected", "conflict", "late"]
    reason: str
    run: str | None
    body: str
    received: Instant
    sender: str | None = None


class HorizonEntry(BaseEntry, frozen=True, kw_only=True):
    """Each ledger drops the runs from before `horizon` that nothing rests on, and no such run is taken again."""

    TOPIC = "datasets"
    KEY = "entry"

    entry: Literal["horizon"] = "horizon"
    horizon: Instant
    received: Instant
    asked_by: str | None
    sender: str | None


class RedactionEntry(BaseEntry, frozen=True, kw_only=True):
    """Each ledger erases the run's free text, and so should whoever keeps a copy of its entries."""

    TOPIC = "datasets"
    KEY = "run"

    entry: Literal["redaction"] = "redaction"
    run: str
    reason: str
    received: Instant
    asked_by: str | None
    sender: str | None


Entry = (
    EventEntry
    | CheckEntry
    | ProgressEntry
    | SealEntry
    | ReadEntry
    | ReviewEntry
    | VersionEntry
    | RecordsEntry
    | AlertEntry
    | FailureEntry
    | TrustEntry
    | StreamEntry
    | SpanEntry
    | StrayEntry
    | AttachmentEntry
    | HorizonEntry
    | RedactionEntry
)

MODELS: dict[str, type[Entry]] = {msgspec.structs.fields(model)[1].default: model for model in get_args(Entry)}

encode: Callable[[BaseEntry], bytes] = msgspec.json.Encoder().encode
"""One line of JSON."""

_Model = TypeVar("_Model", bound=BaseEntry)


def from_stored(model: type[_Model], line: str) -> _Model:
    """From a line as the logs hash it, which leaves out nulls."""
    return model(**_nulls(model) | msgspec.json.decode(line))


@cache
def _nulls(model: type[BaseEntry]) -> dict[str, None]:
    return {field.name: None for field in msgspec.structs.fields(model) if field.required}


_START = re.compile(rb'\{"format":([1-9][0-9]{0,8}),"entry":"')


def upgraded(line: bytes) -> dict[str, Any] | None:
    """An encoded entry of any format so far, as a JSON object of today's. None if it is no entry."""
    if (start := _START.match(line)) is None:
        return None
    formats.ENTRY.check(found := int(start[1]), "An entry")
    try:
        document = formats.ENTRY.upgraded(msgspec.json.decode(line), found)
        return document | {"format": formats.ENTRY.current} if document["entry"] in MODELS else None
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
