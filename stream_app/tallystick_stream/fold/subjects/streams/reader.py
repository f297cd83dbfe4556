"""One job's reading of one lane: its verdicts, their failures and its trust. Stored: add fields only at the end."""

from collections.abc import Sequence

from msgspec import field
from msgspec.structs import replace

from tallystick_schemas import spans, times
from tallystick_schemas.entries import CheckEntry, SpanEntry, StreamEntry
from tallystick_schemas.spans import Range
from tallystick_stream.fold import findings, records, trust
from tallystick_stream.fold import spans as judging
from tallystick_stream.fold.messages.base import Record
from tallystick_stream.fold.messages.between_subjects import Fed, Spanned
from tallystick_stream.fold.messages.to_runs import Span
from tallystick_stream.fold.messages.to_subjects import Finding
from tallystick_stream.fold.subjects.alerts import Alerts
from tallystick_stream.fold.subjects.post import Post
from tallystick_stream.fold.subjects.streams import stretches
from tallystick_stream.fold.subjects.streams.stretches import Stretch
from tallystick_stream.fold.trust import Trust

_REASON_CHARACTERS = 300


class ReaderState(Record, tag="lane reader"):
    stretches: list[Stretch] = field(default_factory=list)
    first: int | None = None
    reached: int = 0
    owed: Range | None = None
    """The whole cells that both sides have passed, which must all be judged in time."""
    deadlines: list[tuple[int, int]] = field(default_factory=list)
    """By when the holes before a position must be filled."""
    cells: list[int] = field(default_factory=list)
    """Those in which it has spans that wait for the source's."""
    behind: int | None = None
    """Its own word on since when records have waited for the audit."""
    lateness: str | None = None
    """The witness of the failure, while it is further behind than its job allows."""
    overflow: int | None = None
    """Where the limit on open cells last cut it off."""
    forbids_duplicates: bool = False
    into: str | None = None
    run: str | None = None
    fed: Trust | None = None


class Reader:
    """During one batch."""

    def __init__(self, dataset: str, lane: str, job: str, state: ReaderState, alerts: Alerts, post: Post) -> None:
        self.dataset, self.lane, self.job, self.state = dataset, lane, job, state
        self._alerts, self._post = alerts, post
        self._before = {one.start: one for one in state.stretches}
        self.is_changed = False

    @property
    def extent(self) -> Range | None:
        """A lane starts at the first line of the grid that both sides cover, or at its first verdict."""
        known = self.state.stretches
        ranges = [*([(known[0].start, known[-1].end)] if known else []), *filter(None, [self.state.owed])]
        return (min(start for start, _ in ranges), max(end for _, end in ranges)) if ranges else None

    def holes(self, start: int, end: int) -> list[Range]:
        return spans.holes(start, end, ((one.start, one.end) for one in self.state.stretches))

    def judge(self, source: Sequence[Span], read: Sequence[Span], event: Spanned) -> None:
        verdict = judging.judge(source, read, forbids_duplicates=self.state.forbids_duplicates)
        start, end, run = read[0].start, read[-1].end, self.state.run
        new = Stretch(start, end, verdict.state, event.received, run, verdict.first, verdict.last, verdict.reason)
        if verdict.fails:
            new.witness, new.amount = f"{event.run}\0{event.id}", verdict.amount
            new.reason = (verdict.reason or "")[:_REASON_CHARACTERS]
        self._paint(new, verdict.reason)
        if verdict.fails:
            self._explain(verdict, new, read[-1], event)

    def give_up(self, start: int, end: int, reason: str, at: int) -> None:
        if self.holes(start, end):
            self._paint(Stretch(start, end, "unchecked", at, reason=reason), reason)

    def accept(self, note: str, *, failure: str | None = None, before: int = 0) -> list[Finding]:
        """One failure, or all that stood against the lane at a time. Return the failures."""
        found: list[Finding] = []
        for place, one in enumerate(self.state.stretches):
            finding = self._finding(one, one.reason) if one.witness else None
            is_named = finding and findings.fault(finding).failure == failure if failure else one.at <= before
            if one.stands_against and is_named:
                self.state.stretches[place], self.is_changed = replace(one, accepted=note), True
                found += filter(None, [finding])
        return found

    def fall_behind(self, message: str, at: int) -> None:
        if self.state.lateness is None:
            self.state.lateness, self.is_changed = f"{self.lane}\0{at}", True
            self._alerts.hear(self._of_lag("max_lag", self.state.lateness, at, message))

    def catch_up(self, at: int) -> None:
        if self.state.lateness is not None:
            self._alerts.repair(self._of_lag("max_lag", self.state.lateness, at, ""), self.state.run)
            self.state.lateness, self.is_changed = None, True

    def overflow(self, end: int, message: str, at: int) -> None:
        """The alert lasts until the lane is judged again."""
        if self.state.overflow is None:
            self.state.overflow = end
            self._alerts.hear(self._of_lag("open spans", f"{self.lane}\0{end}", at, message))

    def publish(self, waiting_since: int | None, at: int) -> None:
        state, when = self.state, times.spell(at)
        now = {one.start: one for one in state.stretches}
        gone = [one for start, one in self._before.items() if start not in now]
        changed = [one for start, one in now.items() if self._before.get(start) != one]
        self._post.entries += [self._entry(one, when, is_gone=one.start not in now) for one in (*gone, *changed)]
        self._before, found = now, self._trust()
        level, reason = found.verdict()
        start, end = self.extent or (0, 0)
        audited_to = next((hole for hole, _ in self.holes(start, end)), end) if now else None
        moments = (one.last for one in state.stretches if one.last is not None and one.end <= (audited_to or 0))
        self._post.entries.append(
            StreamEntry(
                dataset=self.dataset,
                job=self.job,
                lane=self.lane,
                target=state.into,
                audited_from=start if now else None,
                audited_to=audited_to,
                last=_spelled(max(moments, default=None)),
                waiting_since=_spelled(waiting_since),
                trust=level,
                reason=reason,
                alerts=list(dict.fromkeys(cause.alert for cause in found.causes)),
                run=state.run,
                received=when,
            )
        )
        self._feed(found, at)

    def _trust(self) -> Trust:
        known, parts = self.state.stretches, []
        for one in known:
            if one.witness is not None:
                parts.append(findings.fault(self._finding(one, one.reason)).trust(one.accepted))
            elif one.state == "unchecked":
                reason = f"{self._where(one.start, one.end)}: unchecked, as {one.reason}"
                parts.append(Trust(accepted=f"{one.accepted} ({reason})") if one.accepted else Trust(unchecked=reason))
        if holes := self.holes(*self.extent or (0, 0)):
            parts.append(Trust(unchecked=f"{self._where(*holes[0])}: one side has not counted them yet"))
        lane = f"{spans.lane_named(self.lane)} of {self.dataset}"
        if not known:
            parts.append(Trust(unchecked=f"no span that {self.job} has read from {lane} has been judged yet"))
        if self.state.lateness is not None:
            parts.append(Trust(unchecked=f"the audit of {lane} is further behind than the max_lag of {self.job}"))
        return trust.merged(parts)

    def _feed(self, found: Trust, at: int) -> None:
        """Tell the dataset that the rows go to, so that what is built from it inherits a loss."""
        state, told = self.state, Trust(accepted=found.accepted, broken=found.broken, causes=found.causes)
        if state.into is not None and told != state.fed:
            state.fed = told
            lost = (one for one in state.stretches if one.witness and one.stands_against)
            since = min((min(one.first or one.at, one.at) for one in lost), default=at)
            self._post.send(Fed(state.into, self.dataset, self.job, self.lane, told, since, at))

    def _paint(self, new: Stretch, reason: str | None) -> None:
        """A failure ends once no position is left under it, so no pass elsewhere can end it."""
        state, before = self.state, {one.witness: one for one in self.state.stretches if one.witness}
        state.stretches, self.is_changed = stretches.painted(state.stretches, new), True
        left = {one.witness for one in state.stretches if one.witness}
        if new.witness in left and new.witness not in before:
            self._alerts.hear(self._finding(new, reason))
        for one in (one for witness, one in before.items() if witness not in left):
            self._alerts.repair(replace(self._finding(one, one.reason), at=new.at), new.run)
        if state.overflow is not None and new.state != "unchecked":
            self._alerts.repair(self._of_lag("open spans", f"{self.lane}\0{state.overflow}", new.at, ""), new.run)
            state.overflow = None

    def _explain(self, verdict: judging.Verdict, new: Stretch, read: Span, event: Spanned) -> None:
        """Only a failure has entries of its own, so that the ledger grows slowly."""
        against = f"{spans.lane_named(self.lane)}, {spans.offsets([(new.start, new.end)])}"
        where = {"run": new.run or event.run, "job": self.job, "id": event.id, "frame": read.frame}
        where |= {"checkpoint": read.name, "dataset": self.dataset, "against": against}
        where |= {"scope": "dataset", "received": times.spell(event.received)}
        self._post.entries += [CheckEntry.of(result, partition=None, **where) for result in verdict.failed]
        if verdict.found is not None:
            measure = verdict.failed[-1].measure if verdict.failed else "count"
            self._post.entries.append(
                records.entry(measure, verdict.found, partition=None, time=times.spell(event.at), **where)
            )

    def _where(self, start: int, end: int) -> str:
        return f"{self.dataset}, {spans.lane_named(self.lane)}, {spans.offsets([(start, end)])}"

    def _finding(self, one: Stretch, reason: str | None) -> Finding:
        message = f"{self._where(one.start, one.end)}{judging.written(one.first, one.last)}: {reason}"
        about = (one.witness or "", one.run, self.job, self.dataset, message, f"{one.start} {one.end} {one.amount}")
        where = (self.dataset, None, None, f"{self.job}, lane {self.lane}", one.at, one.at)
        # No ordinary read measures `span`, so none can end this failure.
        return Finding("failed", "dataset_mismatch", *where, *about, ["span"])

    def _of_lag(self, name: str, witness: str, at: int, message: str) -> Finding:
        where = (self.dataset, None, None, f"{name} of {self.job}", at, at)
        return Finding(
            "failed", "missing_checkpoint", *where, witness, self.state.run, self.job, self.dataset, message, witness
        )

    def _entry(self, one: Stretch, when: str, *, is_gone: bool) -> SpanEntry:
        fault = findings.fault(self._finding(one, one.reason)) if one.witness else None
        return SpanEntry(
            dataset=self.dataset,
            job=self.job,
            lane=self.lane,
            from_offset=one.start,
            to_offset=one.end,
            state=None if is_gone else one.state,
            first=_spelled(one.first),
            last=_spelled(one.last),
            reason=one.reason,
            alert=fault.alert if fault else None,
            accepted=one.accepted,
            run=one.run,
            received=when,
        )


def _spelled(at: int | None) -> str | None:
    return None if at is None else times.spell(at)
