"""One shard of the subject stage: takes a message to its dataset, job, run or alert, and records events of no run."""

from collections.abc import Callable
from decimal import Decimal
from typing import Literal

from msgspec.structs import replace

from tallystick_schemas import canonical, cron, events, partitions, sql_lineage, times
from tallystick_schemas.entries import EventEntry, StrayEntry
from tallystick_schemas.limits import quoted
from tallystick_stream.fold import findings
from tallystick_stream.fold.clock import Clock
from tallystick_stream.fold.messages import ToSubjects
from tallystick_stream.fold.messages.base import ServerAlive, Tick
from tallystick_stream.fold.messages.between_subjects import (
    Accepted,
    Basis,
    BetweenSubjects,
    Breach,
    Fed,
    Hold,
    Paths,
    ReadChecked,
    Spanned,
    Took,
    Waived,
    Watch,
)
from tallystick_stream.fold.messages.orders import Forget, ForgetFailures, ForgetUses, Redact, ToBothStages
from tallystick_stream.fold.messages.to_runs import StandaloneEvent
from tallystick_stream.fold.messages.to_subjects import (
    Activity,
    Announced,
    Closed,
    Finding,
    Named,
    Read,
    Settled,
    Spared,
    Tested,
    Write,
)
from tallystick_stream.fold.state import Backing, Changes, State
from tallystick_stream.fold.subjects import builds, expectations, redacting, timetable
from tallystick_stream.fold.subjects.alert import Alert
from tallystick_stream.fold.subjects.alerts import Acknowledgement, Alerts, RightReads
from tallystick_stream.fold.subjects.dataset import Dataset
from tallystick_stream.fold.subjects.failures import Failure
from tallystick_stream.fold.subjects.lines import DatasetState, Place
from tallystick_stream.fold.subjects.post import Post
from tallystick_stream.fold.subjects.rollup import Opening, Rollup
from tallystick_stream.fold.subjects.streams.lane import TIMER
from tallystick_stream.fold.subjects.streams.stage import OfStreams, Streams
from tallystick_stream.fold.subjects.takers import Taker
from tallystick_stream.fold.subjects.verdicts import Early
from tallystick_stream.fold.subjects.versions import FOR_EVER, PartitionState, Reading, Serials, Version

_OfAlerts = Alert | Failure | RightReads
_OfDatasets = Early | DatasetState | Rollup | Opening | Taker | Place | PartitionState | Version | Reading | Serials
_OfJobs = (
    expectations.Declaration | expectations.Baseline | expectations.Parts | timetable.Timetable | timetable.LastStart
)
_OfRuns = Paths | builds.BuildState | builds.Input | builds.Told
Stored = _OfAlerts | _OfDatasets | _OfJobs | _OfRuns | OfStreams | Clock | bytes | int

_TIMERS_IN_A_TICK = 5_000


class SubjectShard:
    """`catch_up` works out all that follows from what has been handled. `space` starts every key."""

    def __init__(self, backing: Backing, space: bytes, post: Post, catch_up: Callable[[], None]) -> None:
        self._state = State(backing, space, Stored)
        self._clock: Clock = self._state.group("clock").get("clock") or Clock()
        self._post, self._entries, self._catch_up = post, post.entries, catch_up
        self._alerts = Alerts(self._state, post, catch_up)
        self._streams = Streams(self._state, self._clock, self._alerts, post)
        self._datasets: dict[str, Dataset] = {}
        self._builds: dict[str, builds.Build] = {}

    @property
    def latest_tick(self) -> int:
        return self._clock.latest

    def count_holds(self) -> None:
        self._alerts.count_holds()

    def take_changes(self) -> Changes:
        self._datasets, self._builds = {}, {}
        return self._state.take_changes()

    def handle(self, message: ToSubjects) -> None:
        match message:
            case Finding():
                self._alerts.hear(message)
            case Activity():
                job = self._state.group("j" + message.job)
                timetable.note_start(job, message, self._alerts)
                expectations.judge_bounds(job, message, self._entries, self._hear_of_declaration)
            case Closed():
                self._alerts.clear(message)
                job = self._state.group("j" + message.job)
                expectations.review(job, message, self._entries, self._hear_of_declaration)
            case Write():
                self._dataset(message.dataset).write(message)
            case Read():
                self._dataset(message.dataset).read(message)
            case Settled():
                self._dataset(message.dataset).settle(message)
            case Spared():
                self._dataset(message.dataset).spare(message)
            case Paths(job=str()):
                self._post.send(replace(message, job=None))
            case Named():
                self._dataset(message.dataset).name_as_input(message)
            case Announced():
                self._dataset(message.dataset).verdicts.expect(message)
            case Tested():
                self._dataset(message.dataset).verdicts.test(message)
            case StandaloneEvent():
                self._record(message)
            case Tick():
                self._tick(message)
            case Forget() | ForgetUses() | ForgetFailures() | Redact():
                self._obey(message)
            case _:
                self.deliver(message)

    def _obey(self, order: ToBothStages) -> None:
        self._catch_up()  # No work that is planned may need what goes.
        match order:
            case Forget():
                self._builds.pop(order.run, None)
                self._state.group("b" + order.run).clear()
            case ForgetUses():
                self._dataset(order.dataset).forget(order)
            case ForgetFailures():
                self._alerts.forget(order.alert, order.failures)
            case Redact():
                redacting.redact(self._state, order.run)

    def deliver(self, message: BetweenSubjects) -> None:
        match message:
            case Took():
                self._build(message.run).took(message)
            case Paths():
                self._build(message.run).trace(message)
            case Basis():
                self._dataset(message.dataset).verdicts.base(message, self._clock.now)
            case Hold():
                self._alerts.hold(message)
            case ReadChecked():
                self._build(message.run).checked(message)
            case Breach():
                self._build(message.run).breach(message)
            case Spanned() | Watch() | Waived():
                self._streams.handle(message)
            case Fed():
                self._dataset(message.dataset).feed(message)
            case Accepted(run=str(run)):
                self._build(run).accept(message)
            case Accepted(dataset=str(dataset)):
                self._dataset(dataset).verdicts.accept_failure(message)
                self._streams.accept(dataset, message)

    def _hear_of_declaration(self, finding: Finding) -> None:
        self._alerts.hear(finding)
        if finding.result == "failed" and finding.run is not None:
            self._post.send(Breach(finding.run, findings.fault(finding)))

    @property
    def folded_to(self) -> int:
        """The clock, held back by any read whose turn has come but did not fit in the last tick."""
        now = self._clock.now
        return next((at - 1 for at, name in self._state.timers.due(now) if "\0" in name), now)

    def _dataset(self, name: str) -> Dataset:
        dataset = self._datasets.get(name)
        if dataset is None:
            dataset = self._datasets[name] = Dataset(name, self._state, self._clock, self._alerts, self._post)
        self._post.stirred[name] = self._post.unfinished[name] = dataset
        return dataset

    def _build(self, run: str) -> builds.Build:
        build = self._builds.get(run)
        if build is None:
            build = self._builds[run] = builds.Build(run, self._state.group("b" + run), self._post)
        return build

    def _tick(self, tick: Tick) -> None:
        if self._clock.is_set_back(tick):
            self._set_back(tick.at)
        moved = self._clock.tick(tick)
        if tick.pulsed > self._clock.pulsed:
            self._clock.pulse(ServerAlive(tick.pulsed))
        self._state.group("clock").put("clock", self._clock)
        for _, name in self._state.timers.take_due(self._clock.now, _TIMERS_IN_A_TICK) if moved else ():
            subject, is_dataset, partition = name.partition("\0")
            if name.startswith(TIMER):
                self._streams.look_again(name)
            elif is_dataset:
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
        self._streams.declare(job, at)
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
        elif isinstance(event, events.Retire):
            self._declare(events.Job(job=event.job, schedule=events.Schedule(cron=cron.NEVER), max_lag=Decimal(0)), at)
            self._alerts.retire(event.job, at)
        elif isinstance(event, events.Retract):
            self._dataset(event.dataset).retract(event.partition or "", event.version, event.of_run, at)
        elif isinstance(event, events.Acknowledge) and (problem := self._acknowledge(event, statement, at)):
            self._stray(statement, "rejected", problem)
            return
        if statement.can_repeat:
            seen.put("i" + statement.id, statement.hash)
        self._entries.append(_entry(statement, event))

    def _acknowledge(self, event: events.Acknowledge, statement: StandaloneEvent, at: int) -> str | None:
        """Return what is wrong with it, if anything."""
        self._catch_up()  # The alert may come of a read in this very batch.
        who = (event.by or statement.sender, event.reason, at, statement.received, statement.sender)
        ack = Acknowledgement(event.failures, bool(event.accept), *who)
        if event.dataset is not None:
            is_known = self._dataset(event.dataset).verdicts.accept_content(event.partition or "", ack)
            if not event.partition:
                is_known |= self._streams.waive(Waived(event.dataset, None, ack.note, at))
                is_known |= self._dataset(event.dataset).waive_streams(ack.note, at)
            where = quoted(partitions.named(event.dataset, event.partition))
            return None if is_known else f"dataset: the ledger has no version of {where}; `datasets` lists them"
        is_known = self._alerts.acknowledge(event.alert or "", ack)
        return None if is_known else f"alert: there is no alert {quoted(event.alert or '')}; `alerts` lists them"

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
        job=event.job if isinstance(event, events.Job | events.Dataset | events.Retire) else None,
        type=event.type,
        time=times.spell(statement.received if event.time is None else times.micros(event.time)),
        received=times.spell(statement.received),
        hash=statement.hash.hex(),
        body=statement.body,
        message=statement.message,
        sender=statement.sender,
        dataset=event.dataset if isinstance(event, events.Dataset | events.Retract | events.Acknowledge) else None,
        partition=(event.partition or None) if isinstance(event, events.Retract | events.Acknowledge) else None,
        inputs=inputs,
        outputs=outputs,
    )
