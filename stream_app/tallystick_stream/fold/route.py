"""Stage one: from the bytes that were sent to messages for the run that they belong to. It keeps no state."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from tallystick_schemas import canonical, events, framing, intake, limits, ordinary, times
from tallystick_schemas.entries import Entry, StrayEntry
from tallystick_schemas.figures.balance import Rule
from tallystick_schemas.run_checks.records import Step
from tallystick_schemas.submission import Channel, Receipt
from tallystick_stream.fold import spans
from tallystick_stream.fold.findings import shard_of_alert
from tallystick_stream.fold.messages import ToRuns
from tallystick_stream.fold.messages.base import shard_of
from tallystick_stream.fold.messages.to_runs import (
    Asserted,
    Attachment,
    Beat,
    DatasetUse,
    Detail,
    Edges,
    Ended,
    Noted,
    Reported,
    RunEvent,
    StandaloneEvent,
    Started,
)

_SAME = Rule()
_SUMMARY_CHARACTERS = 64 * 1024
_STRAY_BYTES = limits.EVENT_BYTES
# DuckDB reads 2,048 pieces at once, and they must fit in its memory.
_PIECE_CHARACTERS = 16 * 1024

_Parsed = intake.Parsed[events.Event | ordinary.Event]


class Router:
    """Collects `messages` for the run stage and `entries` for what was rejected. The host takes both."""

    def __init__(self) -> None:
        self.messages: list[ToRuns] = []
        self.entries: list[Entry] = []
        self._attached: set[str] = set()

    def route_record(self, data: bytes, received: int, door: Channel = "direct", sender: str | None = None) -> Receipt:
        """Route a Kafka record, a request or a file: one message, an array or JSON lines."""
        return self.route(framing.split(data), received, door, sender)

    def route(
        self, messages: Iterable[bytes], received: int, door: Channel = "direct", sender: str | None = None
    ) -> Receipt:
        """Each message is received a microsecond after the one before, so that their order is kept."""
        receipt = Receipt()
        for index, message in enumerate(messages):
            result = intake.read_quickly(message)
            if isinstance(result, intake.Parsed):
                receipt.accepted += 1
                self.messages.append(_message(result, received + index, door, sender))
                continue
            if isinstance(result, intake.Rejected):
                receipt.rejected.append((index, result.reason))
                self.reject(message, result.reason, received + index, result.run, sender)
                continue
            receipt.accepted += 1
            if result.warnings:
                receipt.warnings.extend((index, warning) for warning in result.warnings)
            if result.attachments:
                self._attach(result.attachments)
            for parsed in result.events:
                self.messages.append(_message(parsed, received + index, door, sender))
        return receipt

    def reject(
        self, data: bytes, reason: str, received: int, run: str | None = None, sender: str | None = None
    ) -> None:
        body = data[:_STRAY_BYTES].decode(errors="backslashreplace")
        if len(data) > _STRAY_BYTES:
            reason += f" (the first {_STRAY_BYTES:,} of its {len(data):,} bytes are kept)"
        self.entries.append(
            StrayEntry(
                kind="rejected", reason=reason, run=run, body=body, received=times.spell(received), sender=sender
            )
        )

    def take(self) -> tuple[list[ToRuns], list[Entry]]:
        taken = self.messages, self.entries
        self.messages, self.entries, self._attached = [], [], set()
        return taken

    def _attach(self, parts: dict[str, str]) -> None:
        """The run stage drops those that it has seen. Dropping a batch's own repeats here only saves the trip."""
        for digest, text in parts.items():
            if digest not in self._attached:
                self._attached.add(digest)
                for piece, start in enumerate(range(0, len(text), _PIECE_CHARACTERS)):
                    self.messages.append(Attachment(digest, piece, text[start : start + _PIECE_CHARACTERS]))


def _message(parsed: _Parsed, received: int, door: Channel, sender: str | None) -> ToRuns:
    event = parsed.event
    detail: Detail
    if event.type == "checkpoint":
        detail = _step(event) if event.span is None else spans.of_checkpoint(event, event.span)
    elif event.type == "start":
        detail = _started(event)
    elif event.type == "end":
        error = event.error if isinstance(event.error, str) else _json(event.error)
        outcome = event.outcome or "succeeded"
        detail = Ended(outcome, _clipped(error), event.emitters, _span(event.grace), bool(event.skipped))
    elif event.type == "report":
        detail = _reported(event)
    elif event.type == "heartbeat":
        return Beat(event.run, event.job, received, door)
    elif event.type == "lineage":
        names = events.dataset_names(event.inputs), events.dataset_names(event.outputs)
        detail = Edges(*names, _named(event.inputs), _named(event.outputs))
    elif event.type == "info":
        detail = _noted(event.frame, event.values)
    else:
        return _statement(event, parsed, received, sender)
    return RunEvent(
        event.run,
        event.type,
        event.id or parsed.hash.hex(),
        parsed.hash,
        event.job,
        event.emitter or "",
        event.seq,
        None if event.time is None else times.micros(event.time),
        received,
        door,
        parsed.body,
        parsed.message,
        detail,
        sender,
    )


def _step(event: events.Checkpoint | ordinary.Checkpoint) -> Step:
    rule, (role, dataset) = _SAME, events.role_and_dataset(event)
    if event.expect or event.keeps is not None or event.renames or event.tolerance is not None:
        rule = Rule(event.expect or "same", event.keeps, event.renames, event.tolerance)
    return Step(
        event.name,
        event.frame or "main",
        event.figures(),
        rule,
        event.after,
        event.plus,
        role,
        dataset,
        event.partition or None,
        event.version,
        event.shard,
        event.shards,
        event.partition_by,
        event.diagnosis,
    )


def _started(event: events.Start | ordinary.Start) -> Started:
    params = _json(event.params)
    if params and len(params) > _SUMMARY_CHARACTERS:
        params = _json({"x_too_long": f"see the start event; its hash is {canonical.event_hash(event.params).hex()}"})
    return Started(
        event.parent,
        event.partition or None,
        _clipped(event.code),
        params,
        _span(event.overdue_after),
        _span(event.lost_after),
    )


def _named(datasets: events.Datasets | None) -> list[DatasetUse]:
    refs = (events.DatasetRef(dataset=item) if isinstance(item, str) else item for item in datasets or ())
    return [DatasetUse(ref.dataset, ref.partition or "", ref.version, None, None) for ref in refs]


def _noted(frame: str | None, values: dict[str, Any]) -> Noted:
    return Noted(frame, {key: canonical.dumps(value).decode() for key, value in values.items()})


def _reported(event: events.Report | ordinary.Report) -> Reported:
    inputs, outputs, start = event.inputs or [], event.outputs or [], None
    if event.parent or event.partition or event.code or event.overdue_after is not None or event.lost_after is not None:
        deadlines = (_span(event.overdue_after), _span(event.lost_after))
        start = Started(event.parent, event.partition or None, _clipped(event.code), None, *deadlines)
    return Reported(
        event.state,
        event.step or "",
        (event.step and (event.step_name or event.step)) or "main",
        [DatasetUse(use.dataset, use.partition or "", use.version, use.measures, use.whole) for use in inputs],
        [DatasetUse(use.dataset, use.partition or "", use.version, use.measures, use.whole) for use in outputs],
        [Asserted(a.name, a.ok, a.dataset, a.severity == "warn", a.expected, a.actual) for a in event.assertions or ()],
        {use.dataset: use.aliases for use in inputs + outputs if use.aliases} or None,
        _clipped(event.error),
        start,
        _noted(None, event.info) if event.info else None,
        bool(event.streaming),
        bool(event.implied_end),
    )


def _statement(
    event: events.Job | events.Dataset | events.Acknowledge | events.Retract | events.Retire,
    parsed: _Parsed,
    received: int,
    sender: str | None,
) -> StandaloneEvent:
    if isinstance(event, events.Acknowledge):
        shard = shard_of_alert(event.alert) if event.alert else shard_of(event.dataset or "")
    else:
        shard = shard_of(event.job if isinstance(event, events.Job | events.Retire) else event.dataset)
    # A replayed acknowledgement must never cover a later failure.
    can_repeat = event.id is not None or event.time is not None or isinstance(event, events.Acknowledge)
    identity = event.id or parsed.hash.hex()
    return StandaloneEvent(shard, identity, parsed.hash, can_repeat, received, parsed.body, parsed.message, sender)


def _json(value: Any) -> str | None:
    return None if value is None else canonical.canonical(value).decode()


def _clipped(text: str | None) -> str | None:
    """The whole text stays in the event. This copy goes into every summary of the run."""
    return text if text is None or len(text) <= _SUMMARY_CHARACTERS else text[:_SUMMARY_CHARACTERS] + "…"


def _span(seconds: Decimal | None) -> int | None:
    return None if seconds is None else int(seconds * times.SECOND)
