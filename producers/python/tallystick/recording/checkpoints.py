"""A run's checkpoints: what each one follows, when it is sent, and how it is judged in the job's own process."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, Literal

import msgspec

from tallystick import wire
from tallystick.engines.base import DeferredMeasure
from tallystick.errors import MeasureError, Mismatch, warn
from tallystick.measuring.names import renamed_column
from tallystick.measuring.reading import Reading, figures_of
from tallystick.recording import steps
from tallystick.recording.emitter import Emitter, new_id
from tallystick.recording.lines import Lines
from tallystick.wire import Event
from tallystick_schemas import limits
from tallystick_schemas.figures import balance, sketches
from tallystick_schemas.figures.balance import Comparison
from tallystick_schemas.figures.measures import Figures

OnMismatch = Literal["alert", "warn", "raise"]

_OF_STORED_DATA = {*steps.ROLES, "partition_by"}
_FAILURES_SHOWN = 8


class Checkpoint:
    """A handle to pass in `after` or `plus`."""

    def __init__(self, book: "CheckpointLog", name: str, frame: str, fields: Event) -> None:
        self.id = new_id()
        self.name = name
        self.frame = frame
        self.checks: tuple[Comparison, ...] = ()
        """Its comparisons within the run, once it and those that it names are measured."""
        self._book = book
        self._fields = fields
        self._after: list[Checkpoint | str] = []
        self._plus: list[Checkpoint | str] = []
        self._names: Sequence[str] = ()
        self._by: Sequence[str] = ()
        self._aggregates = "keeps" in fields
        self._reading: Reading | None = None
        self._figures: Figures | None = None
        self._ride: DeferredMeasure | None = None

    @property
    def measures(self) -> dict[str, str]:
        """Exact values as text. Empty while a lazy frame waits for its action."""
        return dict(self._figures.measures) if self._figures else {}

    @property
    def info(self) -> dict[str, Any]:
        copy: dict[str, Any] = wire.as_json(self._fields.get("info", {}))
        return copy

    @property
    def pending(self) -> bool:
        return self._figures is None

    def _sides(self) -> list["Checkpoint"]:
        return [side for side in (*self._after, *self._plus) if isinstance(side, Checkpoint)]

    def _compares(self) -> bool:
        return bool(self._after) and self._fields.get("expect") != "any"

    def __repr__(self) -> str:
        return f"<Checkpoint {self.frame}/{self.name} {'pending' if self.pending else self.measures}>"

    def _as_reference(self) -> list["Checkpoint"]:
        return [self]


class CheckpointLog:
    def __init__(self, emitter: Emitter, on_mismatch: OnMismatch, *, sees_whole_run: bool) -> None:
        self.on_mismatch = on_mismatch
        self.checkpoints: list[Checkpoint] = []
        self._emitter = emitter
        self._sees_whole_run = sees_whole_run
        self._lines = Lines()
        self._frames: set[str] = set()
        self._latest: dict[tuple[str | None, str], Checkpoint] = {}
        self._unjudged: list[Checkpoint] = []
        self._warned: set[tuple[str, str]] = set()

    @property
    def lock(self) -> "threading.RLock":
        return self._emitter.lock

    def draft(
        self, name: str, frame: str, step: steps.Step, came_from: Sequence[Checkpoint] | None = None
    ) -> Checkpoint:
        """Check the step, and find what it follows. `came_from` is known for a tracked frame."""
        checkpoint = Checkpoint(self, wire.name("name", name), wire.name("frame", frame), steps.fields_of(step))
        with self.lock:
            checkpoint._plus = self._resolve(step.get("plus"), frame)
            if step.get("after") is not None:
                checkpoint._after = self._resolve(step.get("after"), frame)
            elif "reads" not in checkpoint._fields and "span" not in checkpoint._fields:
                checkpoint._after = list(self._default_after(checkpoint, came_from))
                if not checkpoint._after and came_from is None and self._may_follow_another_process(checkpoint):
                    checkpoint._fields["after"] = None  # Only the ledger knows what the others have sent.
        return checkpoint

    def enter(
        self, checkpoint: Checkpoint, measures: Iterable[str], renames: Mapping[str, str], by: Sequence[str] = ()
    ) -> None:
        """From here on, later checkpoints can follow it."""
        checkpoint._names, checkpoint._by = list(measures), by
        if renames:
            checkpoint._fields["renames"] = dict(renames)
        if "span" in checkpoint._fields:
            return
        with self.lock:
            frame, name = checkpoint.frame, checkpoint.name
            dataset = next((checkpoint._fields[role] for role in steps.ROLES if role in checkpoint._fields), None)
            self._lines.of(frame).add(len(self.checkpoints), name, _names(checkpoint._after), dataset)
            self._latest[frame, name] = self._latest[None, name] = checkpoint
            self._frames.add(frame)
            self.checkpoints.append(checkpoint)

    def settle(self, checkpoint: Checkpoint, reading: Reading) -> None:
        """Send the checkpoint with its figures, then judge all that can now be judged."""
        with self.lock:
            if not checkpoint.pending:
                return
            figures = _figures(checkpoint, reading)
            _refuse_if_too_large(checkpoint, grouped := steps.group_fields(figures.groups))
            checkpoint._reading, checkpoint._figures = reading, figures
            checkpoint._ride = None
            self._unjudged.append(checkpoint)
            ready = [c for c in self._unjudged if not any(side.pending for side in c._sides())]
            self._unjudged = [c for c in self._unjudged if c not in ready]
        sketch = reading.sketch and sketches.to_json(reading.sketch)
        extras = wire.given(rounding=figures.rounding, sketch=sketch, unread=figures.unread) | grouped
        self._emitter.emit("checkpoint", _event(checkpoint, reading.values) | extras)
        for measure, count in reading.skipped().items():
            self.warn_once(
                checkpoint,
                f"{measure} leaves out {count:,} value(s) that are not numbers, so it is unchecked.",
                measure,
            )
        for judged in ready:
            judged.checks = _judge(judged)
        for judged in ready:
            self._object(judged)

    def close(self, *, succeeded: bool) -> None:
        """A checkpoint that was never measured must leave the run unchecked, and must not touch a dataset."""
        for checkpoint in self.checkpoints:
            if checkpoint._ride and succeeded:
                checkpoint._ride.catch_up()
        pending = [checkpoint for checkpoint in self.checkpoints if checkpoint.pending]
        for checkpoint in pending:
            ride, checkpoint._ride = checkpoint._ride, None
            reason = ride.abandon() if ride else "its chunks were never finished"
            if succeeded:
                self.warn_once(checkpoint, f"was not measured, because {reason}.")
            if succeeded and checkpoint._compares():
                event = _event(checkpoint, {}) | {"info": checkpoint.info | {"not_measured": reason}}
                self._emitter.emit("checkpoint", {key: event[key] for key in event.keys() - _OF_STORED_DATA})
        if pending:
            self._emitter.emit("info", {"values": {"not_measured": [f"{c.frame}/{c.name}" for c in pending]}})

    def warn_once(self, checkpoint: Checkpoint, message: str, subject: str | None = None) -> None:
        if (key := (checkpoint.name, subject or message)) not in self._warned:
            self._warned.add(key)
            warn(f"checkpoint {checkpoint.name!r} of {checkpoint.frame!r}: {message}")

    def _may_follow_another_process(self, checkpoint: Checkpoint) -> bool:
        """To the ledger our threads are one emitter, so it could give a new name another thread's checkpoint."""
        is_first = checkpoint.frame not in self._frames
        return not self._sees_whole_run and (is_first or (checkpoint.frame, checkpoint.name) in self._latest)

    def _named(self, frame: str, name: str) -> Checkpoint | None:
        """This thread's own use comes first."""
        if (own := self._lines.of(frame).last_named(name)) is not None:
            return self.checkpoints[own]
        return self._latest.get((frame, name)) or self._latest.get((None, name))

    def _default_after(self, checkpoint: Checkpoint, came_from: Sequence[Checkpoint] | None) -> Sequence[Checkpoint]:
        if came_from is not None:
            # A part that was checkpointed and then put in `plus` leaves us following what it followed.
            parents = (p for side in came_from for p in (side._after if side in checkpoint._plus else [side]))
            return list(dict.fromkeys(parent for parent in parents if isinstance(parent, Checkpoint)))
        line = self._lines.of(checkpoint.frame)
        if same_name := line.turn(checkpoint.name).goes_back_to:
            return [side for name in same_name.follows if (side := self._named(checkpoint.frame, name))]
        earlier = (self.checkpoints[number] for number in reversed(line.numbers))
        return list(islice((side for side in earlier if side not in checkpoint._plus), 1))

    def _resolve(self, references: Any, frame: str) -> list[Checkpoint | str]:
        found: list[Checkpoint | str] = []
        is_one = hasattr(type(references), "_as_reference")
        for reference in [] if references is None else [references] if is_one else steps.listed(references):
            if isinstance(reference, str):
                found.append(self._named(frame, reference) or wire.name("after", reference))
            elif hasattr(type(reference), "_as_reference"):
                found += reference._as_reference()
            else:
                raise TypeError(f"after and plus take checkpoints, tracked frames or names, not {type(reference)}")
        for side in found:
            if isinstance(side, Checkpoint) and side._book is not self:
                raise ValueError(f"Checkpoint {side.name!r} is of another run. Link runs with reads= and writes=.")
        return found

    def _object(self, checkpoint: Checkpoint) -> None:
        if self.on_mismatch == "alert":
            return
        failed = [check for check in checkpoint.checks if check.ok is False]
        for check in checkpoint.checks:
            if check.ok is None:
                self.warn_once(checkpoint, f"{check.measure} is not checked here: {check.reason}.", check.measure)
        if failed and self.on_mismatch == "warn":
            warn(describe(checkpoint.name, _names(checkpoint._after), failed))
        elif failed:
            raise Mismatch(describe(checkpoint.name, _names(checkpoint._after), failed), failed)


def describe(name: str, after: Iterable[str], failed: Sequence[Comparison]) -> str:
    details = "; ".join(f"{c.subject} is {c.actual}, expected {c.expected}" for c in failed[:_FAILURES_SHOWN])
    if len(failed) > _FAILURES_SHOWN:
        details += f"; {len(failed) - _FAILURES_SHOWN:,} more differ"
    return f"Checkpoint {name!r} does not balance with {' + '.join(map(repr, after))}: {details}."


def _names(sides: Iterable[Checkpoint | str]) -> list[str]:
    return [side if isinstance(side, str) else side.name for side in sides]


def _ids(sides: Iterable[Checkpoint | str]) -> list[str]:
    """The shards of one checkpoint have an id each, and only their name means all of them."""
    return [side if isinstance(side, str) else side.name if "shard" in side._fields else side.id for side in sides]


def _event(checkpoint: Checkpoint, measures: Mapping[str, str]) -> Event:
    identity = {"id": checkpoint.id, "name": checkpoint.name, "frame": checkpoint.frame, "measures": measures}
    references = {"after": _ids(checkpoint._after), "plus": _ids(checkpoint._plus) or None}
    return wire.given(**identity | references | checkpoint._fields)


def _refuse_if_too_large(checkpoint: Checkpoint, grouped: Event) -> None:
    if grouped and len(msgspec.json.encode(grouped)) > limits.EVENT_BYTES - limits.SKETCH_BYTES * 3 // 2:
        raise MeasureError(
            f"The groups of checkpoint {checkpoint.name!r} do not fit in an event, whose limit is 1 MiB. "
            "Group by less, or take fewer measures."
        )


def _figures(checkpoint: Checkpoint, reading: Reading) -> Figures:
    old_names = {new: old for old, new in checkpoint._fields.get("renames", {}).items()}
    after = checkpoint._after if checkpoint._compares() else []
    is_left_to_the_ledger = "after" in checkpoint._fields
    return figures_of(
        reading,
        [side._reading if isinstance(side, Checkpoint) else None for side in after] + [None] * is_left_to_the_ledger,
        old_names,
        aggregates=checkpoint._aggregates or "count" not in reading.values or "count" in old_names.values(),
        stored=any(role in checkpoint._fields for role in steps.ROLES),
    )


def _judge(checkpoint: Checkpoint) -> tuple[Comparison, ...]:
    if not checkpoint._compares() or not checkpoint._figures:
        return ()
    sides = [checkpoint, *checkpoint._after, *checkpoint._plus]
    if any(isinstance(side, str) or "shard" in side._fields for side in sides):
        return tuple(balance.unchecked(checkpoint._figures, "it needs figures that this process does not have"))
    after, plus = (
        [side._figures for side in group if isinstance(side, Checkpoint) and side._figures]
        for group in (checkpoint._after, checkpoint._plus)
    )
    return tuple(balance.judge(steps.rule_of(checkpoint._fields), checkpoint._figures, after, plus))


def measure_what_it_names(checkpoint: Checkpoint) -> None:
    """To stop a bad publish, the verdict must come before the job's action does."""
    if checkpoint._book.on_mismatch == "raise" and checkpoint._compares():
        for side in checkpoint._sides():
            if side._ride:
                side._ride.force()


def earlier_measures(checkpoint: Checkpoint) -> list[str]:
    return list(
        dict.fromkeys(name for side in checkpoint._after if isinstance(side, Checkpoint) for name in side._names)
    )


def declared_renames(checkpoint: Checkpoint, renames: Mapping[str, str] | None, by: Sequence[str]) -> dict[str, str]:
    """The user may name columns. The event names measures."""
    if not renames:
        return {}
    measures = [*earlier_measures(checkpoint), *(old for old in renames if "(" in old)]
    earlier = (side._by for side in checkpoint._after if isinstance(side, Checkpoint))
    columns = {old: new for grouped in earlier for old in grouped if (new := renamed_column(old, renames)) != old}
    if not checkpoint._sides():  # Only the ledger knows by what the earlier figures are grouped.
        columns = {old: new for old, new in renames.items() if new in by}
    return steps.renamed_measures(measures, renames) | steps.whole_measures(renames) | columns
