"""The events that producers send, as frozen models."""

from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

from msgspec.structs import replace
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from tallystick_schemas import canonical, limits, partitions, spans
from tallystick_schemas.cron import checked_expression, checked_zone
from tallystick_schemas.fields import (
    Allowance,
    Bound,
    Columns,
    Exact,
    KeyValue,
    LastSequence,
    Measures,
    Name,
    Names,
    Partition,
    Seconds,
    Sequence,
    SketchField,
    Time,
    Tolerance,
    Version,
)
from tallystick_schemas.figures import groups
from tallystick_schemas.figures.balance import Expect
from tallystick_schemas.figures.measures import Figures
from tallystick_schemas.limits import quoted
from tallystick_schemas.run_checks.records import Role

if TYPE_CHECKING:
    from tallystick_schemas import ordinary

SCHEMA_VERSION = 1

State = Literal["started", "running", "succeeded", "failed", "aborted"]
Outcome = Literal["succeeded", "failed", "aborted"]
Severity = Literal["error", "warn"]
Duplicates = Literal["allow", "forbid"]
ShortText = Annotated[str, Field(max_length=limits.NAME_CHARACTERS)]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="allow", defer_build=True)

    @classmethod
    def model_validate_json(cls, json_data: str | bytes | bytearray, **options: Any) -> Self:
        """pydantic's own parser reads a number through a float, which loses digits."""
        data = json_data.encode() if isinstance(json_data, str) else bytes(json_data)
        return cls.model_validate(canonical.loads(data)[0], **options)


class BaseEvent(Part):
    id: Name | None = Field(None, description="Default: the event's hash.")
    time: Time | None = Field(None, description="Default: when the event was received.")
    schema_version: Annotated[int, Field(ge=1, le=SCHEMA_VERSION)] | None = SCHEMA_VERSION


class RunEvent(BaseEvent):
    run: Name
    job: Name | None = Field(None, description="Default: the run's id.")
    emitter: Name | None = None
    seq: Sequence | None = Field(None, description="1, 2, 3… for each emitter, so that a gap shows.")


class Start(RunEvent):
    """A run has begun."""

    type: Literal["start"] = "start"
    parent: Name | None = None
    partition: Partition | None = None
    code: str | None = Field(None, description="Any text that changes with the code.")
    params: dict[str, Any] | None = None
    overdue_after: Seconds | None = None
    lost_after: Seconds | None = None


class Group(Part):
    """The measures of the rows that have one value in each column of `by`."""

    key: list[KeyValue]
    measures: Measures
    rounding: dict[str, Bound] | None = None


class Span(Part):
    """Positions in one ordered lane of a stream: from `from`, up to but not including `to`."""

    lane: Name = Field(description="Such as TOPIC_ID/2.")
    start: LastSequence = Field(alias="from")
    end: LastSequence = Field(alias="to")
    expected: Measures | None = Field(None, description="The source's measures, from a reader that knows both sides.")
    unchecked: ShortText | None = Field(None, description="Why it is no pass if the figures agree.")
    duplicates: Duplicates | None = Field(None, description="Default: as the job is declared.")
    into: Name | None = Field(None, description="The dataset that the reader's rows go to.")
    behind: Time | None = Field(None, description="Since when records past it have waited for their audit.")

    @model_validator(mode="after")
    def _is_within_a_cell(self) -> Self:
        if self.end < self.start:
            raise ValueError(f"to ({self.end}) is less than from ({self.start})")
        if self.end > (line := (self.start // spans.GRID + 1) * spans.GRID):
            raise ValueError(f"it crosses {line}; cut spans at every multiple of {spans.GRID}")
        return self


def role_and_dataset(event: "Checkpoint | ordinary.Checkpoint") -> tuple[Role | None, str | None]:
    reads, writes, appends, deletes = event.reads, event.writes, event.appends, event.deletes
    dataset = reads or writes or appends or deletes
    if dataset is None:
        return None, None
    if (reads, writes, appends, deletes).count(None) < 3:
        raise ValueError("reads, writes, appends, deletes: give only one of them; send a checkpoint for each")
    return "reads" if reads else "writes" if writes else "appends" if appends else "deletes", dataset


def advice(event: "Checkpoint | ordinary.Checkpoint") -> list[str]:
    warnings = []
    if (
        (event.appends or event.deletes)
        and event.id is None
        and event.seq is None
        and event.time is None
        and event.version is None
        and event.span is None
    ):
        warnings.append(
            f"{role_and_dataset(event)[0]}: with no id, seq, time or version, a second one of the same figures in "
            "this run counts as a repeat of this one; add one of them"
        )
    if type(event.tolerance) is dict:
        unused = [name for name in event.tolerance if name not in event.measures]
        warnings.extend(f"tolerance: {quoted(name)} is not among the measures" for name in unused[:10])
    return warnings


class Checkpoint(RunEvent):
    """The measures of a frame at one named point."""

    type: Literal["checkpoint"] = "checkpoint"
    name: Name
    measures: Measures
    rounding: dict[str, Bound] | None = Field(None, description="How far float rounding may have moved a sum.")
    unread: dict[Name, LastSequence] | None = Field(None, description="How many values each sum could not read.")
    by: Columns | None = Field(None, description="The columns of each group's key.")
    partition_by: Columns | None = Field(None, description="A by whose groups are the partitions read or written.")
    groups: list[Group] | None = Field(None, description="They add up to measures. At most 5,000.")
    frame: Name | None = Field(None, description="Default: main.")
    after: Names | None = None
    plus: Names | None = None
    expect: Expect | None = Field(None, description="Default: same.")
    keeps: Annotated[list[Name], Field(max_length=limits.MEASURES)] | None = None
    renames: dict[Name, Name] | None = Field(None, description="Measures, old name to new.")
    tolerance: Tolerance | None = None
    reads: Name | None = None
    writes: Name | None = None
    appends: Name | None = None
    deletes: Name | None = None
    partition: Partition | None = None
    version: Version | None = None
    shard: Sequence | None = None
    shards: Annotated[int, Field(ge=1, le=limits.EVENTS_IN_A_RUN)] | None = None
    info: dict[str, Any] | None = None
    diagnosis: ShortText | None = Field(None, description="The alert's message, if a check of this checkpoint fails.")
    sketch: SketchField | None = Field(None, description="Lets the ledger name the records that differ.")
    span: Span | None = Field(None, description="With reads or appends: the figures are of these positions only.")

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.span is not None:
            self._fits_a_span(self.span)
        role_and_dataset(self)
        if self.by or self.partition_by or self.groups is not None:
            self.figures()
        if (self.shard is None) != (self.shards is None):
            raise ValueError("shard, shards: give both or neither")
        if self.shard and self.shards and self.shard > self.shards:
            raise ValueError(f"shard: {self.shard} is more than shards ({self.shards}); count from 1")
        if self.sketch is not None and self.measures.get(self.sketch.measure) != str(self.sketch.fingerprint()):
            raise ValueError(f"sketch: it must add up to {self.sketch.measure[:80]} in measures, and it does not")
        return self

    def _fits_a_span(self, span: Span) -> None:
        if not (self.reads or self.appends):
            raise ValueError("span: name the stream in reads, or for its source, in appends")
        if stray := next((name for name in spans.NOT_WITH_A_SPAN if getattr(self, name)), None):
            raise ValueError(f"{stray}: a span makes no version and follows no checkpoint, so leave it out")
        if self.expect not in (None, "same"):
            raise ValueError("expect: both sides of a span must count the same records, so leave it out")
        if self.appends and (span.expected is not None or span.into):
            raise ValueError("span: only a reader's has expected or into")
        if span.start == span.end and self.measures.get("count", "0") != "0":
            raise ValueError("span: it holds no position, and yet its count is not 0; to is one past the last")
        copies = (self.info or {}).get("duplicates")
        if copies is not None and not (type(copies) is int and 0 <= copies < 2**63):
            raise ValueError("info.duplicates: beside a span, it is a whole number of zero or more")

    @property
    def role(self) -> Role | None:
        return role_and_dataset(self)[0]

    @property
    def dataset(self) -> str | None:
        return role_and_dataset(self)[1]

    def figures(self) -> Figures:
        unread = self.unread and {name: count for name, count in self.unread.items() if count}
        totals = Figures(self.measures, self.rounding, self.sketch, unread or None)
        by = self.by or self.partition_by
        if by is None and self.groups is None:
            return totals
        if by is None or self.groups is None:
            raise ValueError("groups: give them together with by or partition_by; no rows are an empty list")
        if not set(self.partition_by or ()) <= set(by):
            raise ValueError("partition_by: beside by, it may name only columns of by")
        partitions.refuse_shared_keys(self.partition, self.partition_by)
        rows = ((tuple(group.key), Figures(group.measures, group.rounding)) for group in self.groups)
        try:
            return replace(totals, groups=groups.gathered(by, rows, totals))
        except ValueError as error:
            raise ValueError(f"groups: {error}") from None


class DatasetRef(Part):
    dataset: Name
    partition: Partition | None = None
    version: Version | None = None


Datasets = list[Name | DatasetRef]


def dataset_names(datasets: Datasets | None) -> list[str]:
    return list(dict.fromkeys(item if isinstance(item, str) else item.dataset for item in datasets or ()))


class Lineage(RunEvent):
    """What a run read and wrote, without figures."""

    type: Literal["lineage"] = "lineage"
    inputs: Datasets | None = None
    outputs: Datasets | None = None
    sql: str | None = None


class Info(RunEvent):
    """Facts about a run or one of its frames. For each key the last value wins."""

    type: Literal["info"] = "info"
    values: dict[str, Any]
    frame: Name | None = None


class Heartbeat(RunEvent):
    """Moves the run's deadline. It is not stored, and a `seq` on it is ignored."""

    type: Literal["heartbeat"] = "heartbeat"


class End(RunEvent):
    """A run is over."""

    type: Literal["end"] = "end"
    outcome: Outcome | None = Field(None, description="Default: succeeded.")
    error: str | dict[str, Any] | None = None
    emitters: dict[str, LastSequence] | None = Field(None, description="Each emitter's last seq.")
    skipped: bool | None = Field(None, description="The work was current, so the run did none.")
    grace: Seconds | None = None


class Usage(DatasetRef):
    """What a step has done with a dataset so far."""

    measures: Measures | None = None
    whole: Names | None = Field(None, description="The measures that are of all its rows, not only of those touched.")
    aliases: Names | None = None


class Assertion(Part):
    name: Name
    ok: bool
    dataset: Name | None = None
    severity: Severity | None = Field(None, description="Default: error.")
    expected: ShortText | None = None
    actual: ShortText | None = None


class Report(RunEvent):
    """How a run, or one step of it, stands now. For producers that say all they know again in each message."""

    type: Literal["report"] = "report"
    state: State | None = None
    step: Name | None = Field(None, description="The id of one attempt at a part of the run. Default: the run itself.")
    step_name: Name | None = Field(None, description="The same in each run. Default: the step's id.")
    inputs: list[Usage] | None = None
    outputs: list[Usage] | None = None
    streaming: bool | None = Field(None, description="Its outputs change as it goes, not only when it is over.")
    implied_end: bool | None = Field(None, description="If the run falls silent with every step over, it has ended.")
    assertions: list[Assertion] | None = None
    error: str | None = None
    info: dict[str, Any] | None = None
    parent: Name | None = None
    partition: Partition | None = None
    code: str | None = None
    overdue_after: Seconds | None = None
    lost_after: Seconds | None = None


class Schedule(Part):
    cron: Annotated[Name, AfterValidator(checked_expression)]
    zone: Annotated[Name, AfterValidator(checked_zone)] | None = Field(None, description="An IANA zone. Default: UTC.")
    grace: Seconds | None = None


class Bounds(Part):
    min: Exact | None = None
    max: Exact | None = None
    max_change: Allowance | None = Field(None, description="From the last good run's value.")

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.model_extra:
            raise ValueError(f"{next(iter(self.model_extra))[:80]} is not one of min, max and max_change")
        if self.min is not None and self.max is not None and Decimal(self.min) > Decimal(self.max):
            raise ValueError(f"min ({self.min}) is more than max ({self.max})")
        return self


class Job(BaseEvent):
    """Declares a job. A later declaration replaces the fields that it gives."""

    type: Literal["job"] = "job"
    job: Name
    inputs: Datasets | None = None
    outputs: Datasets | None = None
    sql: str | None = None
    command: str | list[str] | None = None
    code: str | None = None
    owner: str | None = None
    runbook: str | None = None
    schedule: Schedule | None = None
    requires: Names | None = None
    bounds: dict[Name, dict[Name, Bounds]] | None = None
    max_lag: Seconds | None = Field(
        None, description="How long a stream's records may wait for their audit. 0: any time."
    )
    duplicates: Duplicates | None = Field(None, description="Of a stream's records. Default: allow.")


class Dataset(BaseEvent):
    """Declares a dataset. A later declaration replaces the fields that it gives."""

    type: Literal["dataset"] = "dataset"
    dataset: Name
    job: Name | None = Field(None, description="The job that builds it.")
    inputs: Datasets | None = Field(None, description="The datasets that it is built from.")
    owner: str | None = None
    info: dict[str, Any] | None = None
    aliases: Names | None = None


class Annotation(BaseEvent):
    reason: Annotated[str, Field(max_length=10_000)]
    by: Name | None = None

    @field_validator("reason")
    @classmethod
    def _says_something(cls, reason: str) -> str:
        if not reason.strip():
            raise ValueError("is empty; say why, for whoever reads the ledger later")
        return reason


class Acknowledge(Annotation):
    """Someone has seen an alert's failures. With `accept`, they take the data as it is."""

    type: Literal["acknowledge"] = "acknowledge"
    alert: Name | None = None
    failures: Annotated[list[Name], Field(max_length=limits.FAILURES_IN_AN_ACK)] | None = Field(
        None, description="Those that the sender saw. Default: those of the runs that had started by `time`."
    )
    accept: bool | None = None
    dataset: Name | None = Field(None, description="In place of `alert`: accept all that stands against its content.")
    partition: Partition | None = None

    @model_validator(mode="after")
    def _has_one_subject(self) -> Self:
        if (self.alert is None) == (self.dataset is None):
            raise ValueError("alert, dataset: give one of them")
        if self.dataset is not None and not self.accept:
            raise ValueError("accept: only an alert can be merely acknowledged; set accept to true for a dataset")
        return self


class Retract(Annotation):
    """Takes a wrong write out of the totals. The original stays visible."""

    type: Literal["retract"] = "retract"
    dataset: Name
    version: Version
    partition: Partition | None = None
    of_run: Name | None = Field(None, description="Only this run's write, where several gave the same version.")


class Retire(Annotation):
    """A job will not run again under this name. It stops alerting, and its history stays."""

    type: Literal["retire"] = "retire"
    job: Name
    successor: Name | None = Field(None, description="The name that it goes on under.")

    @model_validator(mode="after")
    def _is_another_name(self) -> Self:
        if self.successor == self.job:
            raise ValueError("successor: is the job itself; give its new name, or leave it out")
        return self


Event = Start | Checkpoint | Lineage | Info | Heartbeat | End | Report | Job | Dataset | Acknowledge | Retract | Retire

MODELS: dict[str, type[Event]] = {model.model_fields["type"].default: model for model in get_args(Event)}
