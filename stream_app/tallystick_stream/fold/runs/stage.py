"""The run stage: takes each message to its run, and seals the run when its time has come."""

from collections.abc import Iterable

from msgspec.structs import replace

from tallystick_schemas import limits
from tallystick_schemas.entries import AlertRule, AttachmentEntry, Entry, SealEntry
from tallystick_schemas.figures.measures import keys_alone
from tallystick_schemas.run_checks.records import Step
from tallystick_schemas.times import SECOND
from tallystick_stream.fold import findings
from tallystick_stream.fold.clock import Clock
from tallystick_stream.fold.messages import ToRuns, ToSubjects
from tallystick_stream.fold.messages.base import ServerAlive, Tick
from tallystick_stream.fold.messages.between_subjects import Spanned
from tallystick_stream.fold.messages.orders import Forget, ForgetFailures, ForgetUses, Prune, Redact
from tallystick_stream.fold.messages.to_runs import (
    Attachment,
    Beat,
    Died,
    Edges,
    Ended,
    Noted,
    Reported,
    RunEvent,
    Span,
    StandaloneEvent,
    Started,
)
from tallystick_stream.fold.messages.to_subjects import Announced, Closed, Write
from tallystick_stream.fold.runs import (
    forgetting,
    identity,
    judging,
    life,
    naming,
    order,
    reporting,
    slices,
    summary,
    tracing,
)
from tallystick_stream.fold.runs.state import Ending, Run, RunMemory, RunState, Stored, Tombstone
from tallystick_stream.fold.stage import Effects
from tallystick_stream.fold.state import RUN_SPACE, Backing, Group, State
from tallystick_stream.fold.trust import Fault

_INLINE_VALUES = 96
_ENDS_PAST_THE_LIMIT = 1_000
_DEADLINES_IN_A_TICK = 5_000  # More wait for the next tick, so that one commit stays small.
_CLOCK = "\0clock"
_ATTACHED = "\0attached"
_TOO_MANY = f"the run has {limits.EVENTS_IN_A_RUN:,} events, which is the limit; split the work into several runs"


class RunStage:
    """`source` is this stage's partition, out of `sources`."""

    def __init__(self, backing: Backing, source: int = 0, sources: int = 1, *, meets_deadlines: bool = True) -> None:
        self._deadlines_in_a_tick = _DEADLINES_IN_A_TICK if meets_deadlines else 0
        self._state = State(backing, RUN_SPACE, Stored)
        self._source, self._sources = source, sources
        self._clock: Clock = self._state.group(_CLOCK).get("clock") or Clock()
        self._entries: list[Entry] = []
        self._messages: list[ToSubjects] = []
        self._open: dict[str, Run] = {}
        self._changed: dict[str, None] = {}
        self._pruned = forgetting.Pruned(self._state)
        self._refused: dict[str, int] = {}

    def fold(self, messages: Iterable[ToRuns]) -> Effects[ToSubjects]:
        for message in messages:
            match message:
                case RunEvent():
                    self._arrive(message)
                case Beat():
                    self._beat(message)
                case Tick():
                    self._tick(message)
                case ServerAlive():
                    self._clock.pulse(message)
                    self._state.group(_CLOCK).put("clock", self._clock)
                case Died():
                    if (run := self._find(message.run)) is not None and run.head.end is None:
                        self._lose(run, message.at, "its process is gone")
                    elif run is not None and message.is_final:
                        self._seal(run, message.at)
                case StandaloneEvent():
                    self._messages.append(message)
                case Attachment():
                    self._attach(message)
                case Forget():
                    self._forget(message)
                case ForgetUses() | ForgetFailures():
                    self._messages.append(message)
                case Prune() | Redact():
                    self._obey(message)
        self._arm()
        self._entries.extend(summary.progress(self._open[name]) for name in self._changed if name in self._open)
        self._entries.extend(forgetting.stray(*refused) for refused in self._refused.items())
        self._refused = {}
        effects = Effects(self._entries, self._messages, self._state.take_changes())
        self._entries, self._messages, self._open, self._changed = [], [], {}, {}
        return effects

    def _group(self, name: str) -> Group:
        return self._state.group(name, _INLINE_VALUES)

    def _find(self, name: str) -> Run | None:
        run = self._open.get(name)
        if run is None and isinstance(head := RunMemory(self._group(name)).stored_head(), RunState):
            run = self._open[name] = Run(head, self._group(name), self._entries, self._messages)
        return run

    def _attach(self, part: Attachment) -> None:
        stored, name = self._state.group(_ATTACHED, inline=0), f"{part.digest}.{part.piece}"
        if stored.get(name) is None:
            stored.put(name, 1)
            self._entries.append(AttachmentEntry(digest=part.digest, piece=part.piece, body=part.text))

    def _obey(self, command: Prune | Redact) -> None:
        self._state.group(_ATTACHED, inline=0).clear()  # The ledger may let go of any of them.
        if isinstance(command, Prune):
            self._pruned.move_horizon(command.before)
        if self._source == 0:
            self._entries.append(forgetting.entry(command))
            if isinstance(command, Redact):
                self._messages.append(command)

    def _forget(self, command: Forget) -> None:
        self._messages.append(command)
        if isinstance(RunMemory(group := self._group(command.run)).stored_head(), Tombstone):
            group.clear()
            if not command.is_timed:
                self._pruned.mark(command.run)

    def _arrive(self, event: RunEvent) -> None:
        run = self._open.get(event.run) or self._find(event.run)
        if run is None:
            group = self._group(event.run)
            if isinstance(tombstone := (memory := RunMemory(group)).stored_head(), Tombstone):
                self._after_the_seal(memory, tombstone, event)
                return
            if self._pruned.covers(event):
                self._refused[event.run] = event.received
                return
            head = RunState(event.run, event.at, event.received, event.received, event.received, event.door, event.job)
            head.is_traced = True
            run = self._open[event.run] = Run(head, group, self._entries, self._messages)
        if self._is_new(run, event):
            self._accept(run, event)

    def _is_new(self, run: Run, event: RunEvent) -> bool:
        known = run.event_hash(event.id)
        if known == event.hash:
            return False
        head, out = run.head, (self._entries, self._messages)
        if known is not None or order.is_taken(run, event):
            reason = identity.reused_seq(event) if known is None else identity.reused_id(event)
            identity.set_aside(run, event, "conflict", reason, head.name, *out)
            return False
        if other := identity.other_job(event, head.name, named_by_step=head.named_by_step):
            identity.set_aside(run, event, "conflict", other, head.name, *out)
            return False
        if head.events >= limits.EVENTS_IN_A_RUN + (_ENDS_PAST_THE_LIMIT if event.type == "end" else 0):
            head.refused += identity.set_aside(run, event, "rejected", _TOO_MANY, head.name, *out)
            life.hear(run, max(event.received, self._clock.latest))
            return False
        return True

    def _accept(self, run: Run, event: RunEvent) -> None:
        head, detail = run.head, event.detail
        names_job = head.job is None and event.job is not None
        head.job = head.job or event.job
        if names_job or not head.events or (head.named_by_step and event.job == head.job):
            head.named_by_step = identity.is_of_step(event)
        if names_job or not head.events:
            run.reached = run.reached or []
        head.events += 1
        if (at := event.at) < head.started:
            head.started = at
        if event.received > head.closed:
            head.closed = event.received
        elif event.received < head.opened:
            head.opened = event.received
        if event.door == "http":
            head.door = "http"
        run.add_event(event)
        self._changed[head.run] = None
        self._entries.append(summary.event_entry(head, event, names_job=names_job))
        # An event that waited in a backlog is a sign of life now: the job could not have been heard sooner.
        life.hear(run, max(event.received, self._clock.latest))
        if isinstance(detail, Started):
            head.start = life.merged(head.start, detail)
        elif isinstance(detail, Reported):
            detail = reporting.take(run, event, detail) or detail
        elif isinstance(detail, Edges):
            naming.note_lineage(run, event, detail)
        admitted = order.admit(run, event)
        for ready, at in admitted:
            _apply(run, ready, at)
        if isinstance(detail, Step) and (detail.is_sharded or not admitted):
            naming.announce(run, detail)
        if isinstance(detail, Ended):
            life.end(run, event, detail)
            judging.settle_writes(run)
            if not head.gaps and not life.is_whole(head):
                life.report_failure(run, event.received)
        if head.end is not None and life.is_whole(head):
            self._seal(run, event.received)

    def _after_the_seal(self, memory: RunMemory, sealed: Tombstone, event: RunEvent) -> None:
        known, out = identity.recall(memory, sealed, event.id), (self._entries, self._messages)
        if known is not None:
            if not event.hash.startswith(known):
                identity.set_aside(memory, event, "conflict", identity.reused_id(event), sealed.job, *out)
            return
        if other := identity.other_job(event, sealed.job, named_by_step=sealed.named_by_step):
            identity.set_aside(memory, event, "conflict", other, sealed.job, *out)
            return
        reason = f"the run was already sealed as {sealed.outcome}; a retry needs a run id of its own"
        step = event.detail
        is_harmless = isinstance(step, Reported) and reporting.is_harmless_when_late(event, step, sealed)
        is_new = identity.set_aside(memory, event, "late", reason, sealed.job, *out, is_harmless=is_harmless)
        if is_new and isinstance(step, Span):
            self._messages.append(Spanned(step, event.run, sealed.job, event.id, event.at, event.received))
        if is_new and isinstance(step, Reported):
            self._messages += reporting.late_writes(event, step, sealed)
        if is_new and isinstance(step, Step) and step.dataset is not None and step.role != "reads":
            self._messages += _late_writes(event, step, step.dataset, sealed)

    def _beat(self, beat: Beat) -> None:
        if (run := self._find(beat.run)) is not None:
            if run.head.overdue:
                self._changed[beat.run] = None
            if beat.door == "http":
                run.head.door = "http"
            life.hear(run, max(beat.received, self._clock.latest))

    def _tick(self, tick: Tick) -> None:
        clock = self._clock
        moved = clock.tick(tick)
        self._state.group(_CLOCK).put("clock", clock)
        if not moved:
            return
        self._arm()
        for _, name in self._state.timers.take_due(clock.now, self._deadlines_in_a_tick):
            if (run := self._find(name)) is not None:
                run.head.timer = None
                self._meet_deadline(run)
        self._messages.append(Tick(clock.now, self._source, self._sources, tick.longest_gap, clock.pulsed))

    def _meet_deadline(self, run: Run) -> None:
        head, now = run.head, self._clock.now
        passed = (then for at, then in life.deadlines(head, self._clock) if self._clock.has_passed(at, head.door))
        match next(passed, None):
            case "sealed":
                self._seal(run, now)
            case "lost" if life.is_end_implied(head):
                head.end = life.implied_ending(head)
                self._seal(run, now)
            case "lost":
                self._lose(run, now, f"it has been silent for {life.span(now - head.heard)}", life.unheard(head))
            case "overdue":
                life.become_overdue(run, now)
                self._changed[head.run] = None

    def _arm(self) -> None:
        """Store the runs that were touched. A timer that is too early costs one look, so it is left alone."""
        for name, run in self._open.items():
            head = run.head
            run.tell_job()
            tracing.tell_if_due(run, max(head.heard, self._clock.now))
            at = min(at for at, _ in life.deadlines(head, self._clock))
            if at <= self._clock.now and not self._clock.has_passed(at, head.door):
                at = self._clock.now + SECOND
            if head.timer is None or at < head.timer:
                if head.timer is not None:
                    self._state.timers.cancel(head.timer, name)
                self._state.timers.set(at, name)
                head.timer = at
            run.save_head()

    def _lose(self, run: Run, at: int, why: str, unheard: int = 0) -> None:
        head = run.head
        head.end = Ending("lost", None, None, head.heard, head.heard, None, False, unheard)
        run.fail("run_lost", at, f"run {head.run} never sent an end, and {why}")
        self._seal(run, at)

    def _seal(self, run: Run, at: int) -> None:
        head = run.head
        missing = _give_up(run)
        complete = False if head.gaps or head.refused else True if life.is_whole(head) else None
        judging.settle_writes(run)
        reporting.finish(run)
        hashes = run.event_hashes()
        seal = summary.seal(run, hashes, complete, missing, max(at, head.closed))
        ended = (head.end and head.end.time) or head.closed
        tracing.tell(run, _report_seal(run, seal, at), min(ended, head.closed))
        self._messages += (Announced(*place, head.run, is_over=True) for place in head.announced)
        self._entries.append(seal)
        if head.timer is not None:
            self._state.timers.cancel(head.timer, head.run)
        tombstone = Tombstone(head.name, seal.outcome, head.started, 1, ended)
        tombstone.named_by_step, tombstone.end_was_implied = head.named_by_step, bool(head.end and head.end.implied)
        identity.shrink_to_digests(run, hashes, tombstone)
        del self._open[head.run]


def _apply(run: Run, event: RunEvent, at: int, gap_at: int | None = None) -> None:
    """Take an event whose turn has come."""
    if isinstance(event.detail, Step):
        judging.take(run, event, event.detail, at, gap_at)
    elif isinstance(event.detail, Span):
        judging.take_span(run, event, event.detail)
    elif isinstance(event.detail, Noted):
        summary.note(run, event.detail)


def _give_up(run: Run) -> list[str]:
    """Stop waiting: judge what can be judged, and return what never came."""
    head, missing, gap_at = run.head, list[str](), 0
    if head.gaps:
        for event, at, follows_gap in order.give_up(run, missing):
            gap_at = head.points if follows_gap else gap_at
            _apply(run, event, at, gap_at)
    if head.refused:
        missing.append(f"{head.refused:,} events past the limit of {limits.EVENTS_IN_A_RUN:,}")
    if head.points:
        missing += judging.finish(run)
    return missing


def _report_seal(run: Run, seal: SealEntry, at: int) -> list[Fault]:
    """Return the failure of a run that has a gap, which counts for every write."""
    head, faults = run.head, []
    run.tell_job()
    if head.overdue:
        life.clear_overdue(run, at)
    life.report_failure(run, at)
    cleared: list[AlertRule] = [] if seal.outcome == "lost" else ["run_overdue", "late_event", "conflict"]
    if seal.complete is False and seal.outcome != "lost":
        gap = run.fail("run_incomplete", at, f"run {seal.run} ended without {', '.join(seal.missing[:3])}")
        faults.append(findings.fault(gap))
    elif seal.complete is False:
        faults.append(findings.of_outcome(head.run, head.name, "lost"))
    is_conclusive = seal.outcome == "succeeded" and seal.complete is not False
    about = (head.name, head.run, run.partition, head.started, head.closed, at)
    is_good = is_conclusive and not head.failed
    writes = run.writes() if head.writes and not run.partition else []
    written = list(dict.fromkeys(part.partition for p in writes for part in slices.of(p.step) if part.partition))
    run.messages.append(
        Closed(*about, cleared, is_conclusive, is_good, *summary.by_name(run), seal.parent, seal.skipped, written)
    )
    return faults


def _late_writes(event: RunEvent, step: Step, dataset: str, sealed: Tombstone) -> list[Write]:
    """The run's record is closed, but the dataset was still written."""
    if step.is_sharded:
        step = replace(step, figures=keys_alone(step.figures))
    who = (event.run, sealed.job, event.id, event.at, event.received, limits.EVENTS_IN_A_RUN)
    version = (step.version, judging.label(event, step), sealed.started)
    writes = []
    for part in slices.of(step):
        figures, appends, change = slices.effect(step, part)
        ending = (sealed.outcome, event.at)
        writes.append(Write(dataset, part.partition, *who, figures, *version, appends, *ending, "late", change))
    return writes
