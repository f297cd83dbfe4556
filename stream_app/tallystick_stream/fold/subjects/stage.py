"""The subject stage: takes each message to its dataset or its alert, and records the events of no run."""

from collections.abc import Iterable
from typing import Literal, Never

from tallystick_schemas import canonical, events, sql_lineage, times
from tallystick_schemas.entries import Entry, EventEntry, StrayEntry
from tallystick_schemas.limits import quoted
from tallystick_stream.fold.clock import Clock
from tallystick_stream.fold.messages import (
    Activity,
    Closed,
    Finding,
    Read,
    ServerAlive,
    Settled,
    StandaloneEvent,
    Tick,
    ToSubjects,
    Write,
)
from tallystick_stream.fold.stage import Effects
from tallystick_stream.fold.state import Backing, State
from tallystick_stream.fold.subjects import expectations, timetable
from tallystick_stream.fold.subjects.alerts import Alert, Alerts
from tallystick_stream.fold.subjects.dataset import Dataset
from tallystick_stream.fold.subjects.rollup import Rollup
from tallystick_stream.fold.subjects.timeline import FOR_EVER, PartitionState, Reading, Serials, Version

_OfJobs = (
    expectations.Declaration | expectations.Baseline | expectations.Parts | timetable.Timetable | timetable.LastStart
)
Stored = Alert | Rollup | PartitionState | Version | Reading | Serials | _OfJobs | Clock | bytes | int

_TIMERS_IN_A_TICK = 5_000


class SubjectStage:
    def __init__(self, backing: Backing) -> None:
        self._state = State(backing, b"s", Stored)
        self._clock: Clock = self._state.group("clock").get("clock") or Clock()
        self._entries: list[Entry] = []
        self._alerts = Alerts(self._state, self._entries)
        self._datasets: dict[str, Dataset] = {}

    def fold(self, messages: Iterable[ToSubjects]) -> Effects[Never]:
        for message in messages:
            match message:
                case Finding(result="kept", rule="dataset_mismatch"):
                    self._dataset(message.subject).keep_loss(message.partition or "", message.witness)
                case Finding():
                    self._alerts.hear(message)
                case Activity():
                    job = self._state.group("j" + message.job)
                    timetable.note_start(job, message, self._alerts)
                    expectations.judge_bounds(job, message, self._entries, self._alerts)
                case Closed():
                    self._alerts.clear(message)
                    expectations.review(self._state.group("j" + message.job), message, self._entries, self._alerts)
                case Write():
                    self._dataset(message.dataset).write(message)
                case Read():
                    self._dataset(message.dataset).read(message)
                case Settled():
                    self._dataset(message.dataset).settle(message)
                case StandaloneEvent():
                    self._record(message)
                case Tick():
                    self._tick(message)
        for dataset in self._datasets.values():
            dataset.refresh()
        entries = self._entries.copy()
        self._entries.clear()
        self._datasets = {}
        return Effects(entries, [], self._state.take_changes())

    @property
    def folded_to(self) -> int:
        """The clock, held back by any read whose turn has come but did not fit in the last tick."""
        now = self._clock.now
        return next((at - 1 for at, name in self._state.timers.due(now) if "\0" in name), now)

    def _dataset(self, name: str) -> Dataset:
        dataset = self._datasets.get(name)
        if dataset is None:
            dataset = self._datasets[name] = Dataset(name, self._state, self._clock, self._alerts, self._entries)
        return dataset

    def _tick(self, tick: Tick) -> None:
        if self._clock.is_set_back(tick):
            self._set_back(tick.at)
        moved = self._clock.tick(tick)
        if tick.pulsed > self._clock.pulsed:
            self._clock.pulse(ServerAlive(tick.pulsed))
        self._state.group("clock").put("clock", self._clock)
        for _, name in self._state.timers.take_due(self._clock.now, _TIMERS_IN_A_TICK) if moved else ():
            subject, is_dataset, partition = name.partition("\0")
            if is_dataset:
                self._dataset(subject).look_again(partition)
            elif again := timetable.look(self._state.group("j" + subject), subject, self._clock, self._alerts):
                self._state.timers.set(again, subject)

    def _set_back(self, now: int) -> None:
        """Each schedule is next due by the clock as it now stands."""
        for at, name in self._state.timers.take_due(FOR_EVER, FOR_EVER):
            again = at if "\0" in name else timetable.set_back(self._state.group("j" + name), now)
            if again is not None:
                self._state.timers.set(again, name)

    def _declare(self, job: events.Job, at: int) -> None:
        group = self._state.group("j" + job.job)
        expectations.declare(group, job, at)
        if first_look := timetable.declare(group, job, at, self._alerts):
            self._state.timers.set(first_look, job.job)

    def _record(self, statement: StandaloneEvent) -> None:
        document = canonical.loads(statement.body.encode())[0]
        event = events.MODELS[document["type"]].model_validate(document)
        seen = self._state.group(f"e{statement.shard}")
        if statement.can_repeat and (known := seen.get("i" + statement.id)) is not None:
            if known != statement.hash and not seen.get(mark := "x" + statement.hash.hex()):
                seen.put(mark, 1)
                reason = f"id: {quoted(statement.id)} was already used for other content, and the first stands"
                self._stray(statement, "conflict", reason)
            return
        at = statement.received if event.time is None else min(times.micros(event.time), statement.received)
        if isinstance(event, events.Job):
            self._declare(event, at)
        elif isinstance(event, events.Retract):
            self._dataset(event.dataset).retract(event.partition or "", event.version, at)
        elif isinstance(event, events.Acknowledge) and not self._acknowledge(event, statement):
            self._stray(statement, "rejected", f"alert: there is no alert {quoted(event.alert)}; `alerts` lists them")
            return
        if statement.can_repeat:
            seen.put("i" + statement.id, statement.hash)
        self._entries.append(_entry(statement, event))

    def _acknowledge(self, event: events.Acknowledge, statement: StandaloneEvent) -> bool:
        for dataset in self._datasets.values():
            dataset.refresh()  # The alert may come of a read in this very batch.
        return self._alerts.acknowledge(
            event.alert, event.by or statement.sender, event.reason, statement.received, statement.sender
        )

    def _stray(self, statement: StandaloneEvent, kind: Literal["rejected", "conflict"], reason: str) -> None:
        received = times.spell(statement.received)
        self._entries.append(
            StrayEntry(
                kind=kind, reason=reason, run=None, body=statement.body, received=received, sender=statement.sender
            )
        )


def _entry(statement: StandaloneEvent, event: events.Event) -> EventEntry:
    inputs = outputs = None
    if isinstance(event, events.Job):
        inputs, outputs, _ = sql_lineage.of_job(event)
    elif isinstance(event, events.Dataset):
        inputs, outputs = events.dataset_names(event.inputs), [event.dataset]
    return EventEntry(
        run=None,
        id=statement.id,
        job=event.job if isinstance(event, events.Job | events.Dataset) else None,
        type=event.type,
        time=times.spell(statement.received if event.time is None else times.micros(event.time)),
        received=times.spell(statement.received),
        hash=statement.hash.hex(),
        body=statement.body,
        message=statement.message,
        sender=statement.sender,
        dataset=event.dataset if isinstance(event, events.Dataset | events.Retract) else None,
        partition=(event.partition or None) if isinstance(event, events.Retract) else None,
        inputs=inputs,
        outputs=outputs,
    )
