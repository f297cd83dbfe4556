"""The fast path: ordinary events as structs, which cost a fraction of what their models do.

Each has those fields of its model that producers commonly send, with the same values. Nothing is refused here. An event
that has another field, or calls for a refusal or a warning, is left to its model, which says why.
"""

from typing import Annotated, Any, ClassVar, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from tallystick_schemas import canonical, events, fields, limits
from tallystick_schemas.figures.balance import Expect
from tallystick_schemas.figures.measures import Figures

_BACKSLASH, _NUL = ord("\\"), b"\\u0000"
_SMALL_BYTES = 2_048

Name = Annotated[str, Meta(min_length=1, max_length=limits.NAME_CHARACTERS)]
Names = Annotated[list[Name], Meta(max_length=limits.REFERENCES)]
ShortText = Annotated[str, Meta(max_length=limits.NAME_CHARACTERS)]
Sequence = Annotated[int, Meta(ge=1, le=limits.LAST_SEQUENCE)]
LastSequence = Annotated[int, Meta(ge=0, le=limits.LAST_SEQUENCE)]


class _Part(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """A field of type `Any` is as it was sent until `settle` puts it through the function that its model uses."""


class _RunEvent(_Part, kw_only=True, tag_field="type"):
    run: Name
    id: Name | None = None
    time: Any = None
    schema_version: Annotated[int, Meta(ge=1, le=events.SCHEMA_VERSION)] | None = events.SCHEMA_VERSION
    job: Name | None = None
    emitter: Name | None = None
    seq: Sequence | None = None

    def settle(self, form: bytes) -> None:
        if self.time is not None:
            self.time = fields.as_time(self.time)


class _Beginning(_RunEvent, kw_only=True):
    parent: Name | None = None
    partition: ShortText | None = None
    code: str | None = None
    overdue_after: Any = None
    lost_after: Any = None

    def settle(self, form: bytes) -> None:
        _RunEvent.settle(self, form)
        if self.overdue_after is not None:
            self.overdue_after = fields.as_seconds(self.overdue_after)
        if self.lost_after is not None:
            self.lost_after = fields.as_seconds(self.lost_after)


class Start(_Beginning, kw_only=True, tag="start"):
    type: ClassVar[Literal["start"]] = "start"

    params: dict[str, Any] | None = None

    def settle(self, form: bytes) -> None:
        _Beginning.settle(self, form)
        if self.params:
            _keep_to_the_limits(form)


class Checkpoint(_RunEvent, kw_only=True, tag="checkpoint"):
    type: ClassVar[Literal["checkpoint"]] = "checkpoint"

    name: Name
    measures: Any
    rounding: dict[str, Any] | None = None
    frame: Name | None = None
    after: Names | None = None
    plus: Names | None = None
    expect: Expect | None = None
    keeps: Annotated[list[Name], Meta(max_length=limits.MEASURES)] | None = None
    renames: dict[Name, Name] | None = None
    tolerance: Any = None
    reads: Name | None = None
    writes: Name | None = None
    appends: Name | None = None
    deletes: Name | None = None
    partition: ShortText | None = None
    version: Name | None = None
    info: dict[str, Any] | None = None
    diagnosis: ShortText | None = None

    partition_by: ClassVar[None] = None
    shard: ClassVar[None] = None
    shards: ClassVar[None] = None
    span: ClassVar[None] = None

    def settle(self, form: bytes) -> None:
        _RunEvent.settle(self, form)
        self.measures = fields.as_measures(self.measures)
        if self.rounding:
            self.rounding = {name: fields.as_bound(bound) for name, bound in self.rounding.items()}
        if self.tolerance is not None:
            self.tolerance = fields.as_tolerance(self.tolerance)
        if self.info:
            _keep_to_the_limits(form)
        events.role_and_dataset(self)
        if events.advice(self):
            raise ValueError("it calls for a warning")

    def figures(self) -> Figures:
        return Figures(self.measures, self.rounding)


class Heartbeat(_RunEvent, kw_only=True, tag="heartbeat"):
    type: ClassVar[Literal["heartbeat"]] = "heartbeat"

    seq: None = None


class End(_RunEvent, kw_only=True, tag="end"):
    type: ClassVar[Literal["end"]] = "end"

    outcome: events.Outcome | None = None
    error: str | dict[str, Any] | None = None
    emitters: dict[str, LastSequence] | None = None
    skipped: bool | None = None

    grace: ClassVar[None] = None

    def settle(self, form: bytes) -> None:
        _RunEvent.settle(self, form)
        if self.error:
            _keep_to_the_limits(form)


class Usage(_Part, kw_only=True):
    dataset: Name
    partition: ShortText | None = None
    version: Name | None = None
    measures: Any = None
    whole: Names | None = None
    aliases: Names | None = None


class Assertion(_Part, kw_only=True):
    name: Name
    ok: bool
    dataset: Name | None = None
    severity: events.Severity | None = None
    expected: ShortText | None = None
    actual: ShortText | None = None


class Report(_Beginning, kw_only=True, tag="report"):
    type: ClassVar[Literal["report"]] = "report"

    state: events.State | None = None
    step: Name | None = None
    step_name: Name | None = None
    inputs: list[Usage] | None = None
    outputs: list[Usage] | None = None
    streaming: bool | None = None
    implied_end: bool | None = None
    assertions: list[Assertion] | None = None
    error: str | None = None
    info: dict[str, Any] | None = None

    def settle(self, form: bytes) -> None:
        _Beginning.settle(self, form)
        if self.info:
            _keep_to_the_limits(form)
        for use in (*(self.inputs or ()), *(self.outputs or ())):
            if use.measures is not None:
                use.measures = fields.as_measures(use.measures)


Event = Start | Checkpoint | Heartbeat | End | Report

STRUCTS: dict[str, type[Event]] = {struct.type: struct for struct in get_args(Event)}


def _short_float(text: str) -> canonical.Written:
    if len(text) > limits.DIGITS:
        raise ValueError("it may have too many digits")
    return canonical.Written(text)


_decode = msgspec.json.Decoder(Event, float_hook=_short_float).decode
_NOT_ORDINARY = (msgspec.DecodeError, KeyError, TypeError, ValueError, RecursionError)


def from_message(message: bytes) -> tuple[Event, bytes] | None:
    """The event and its canonical form, straight from JSON that is small, compact, ASCII and without escapes."""
    if len(message) > _SMALL_BYTES or _BACKSLASH in message or not message.isascii():
        return None
    try:
        event = _decode(message)
        form = canonical.dumps_sorted(event)
        # Whatever decoding drops makes the form shorter: a space, a default, a repeated key, the sign of -0.
        if len(form) != len(message):
            return None
        event.settle(form)
    except _NOT_ORDINARY:
        return None
    return event, form


def from_document(document: dict[str, Any], form: bytes) -> Event | None:
    """No name may hold a NUL, which one search of the canonical `form` shows for them all."""
    if _BACKSLASH in form and _NUL in form:
        return None
    try:
        event = msgspec.convert(document, STRUCTS[document["type"]])
        event.settle(form)
    except _NOT_ORDINARY:
        return None
    return event


def _keep_to_the_limits(form: bytes) -> None:
    """For an event with values of the sender's own, which may be of any shape."""
    if canonical.may_break_a_limit(form):
        raise ValueError("it may be too deep, or have too many digits")
