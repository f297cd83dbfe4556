"""The figures of a span, and the runs that carry them to the ledger."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from tallystick import runs, wire
from tallystick.recording.exits import Outcome
from tallystick.wire import Event
from tallystick_schemas import limits, spans, times
from tallystick_schemas.figures import sketches
from tallystick_schemas.figures.measures import Figures, combine

_RUN_SECONDS = 3600
_SPANS_A_RUN = limits.EVENTS_IN_A_RUN // 10


@dataclass(slots=True)
class Tally:
    """What arrived of some offsets, and what the source holds there, if that is known."""

    lane: str
    start: int
    end: int
    arrived: Figures
    expected: Figures | None
    times: tuple[int, ...] = ()
    """Of its first and its last record, in milliseconds."""
    duplicates: int = 0
    records: list[tuple[int, str, str]] = field(default_factory=list)
    """The offset, the key and the change of each that differs."""
    unchecked: str | None = None
    note: str | None = None

    @classmethod
    def unjudged(cls, lane: str, span: spans.Range, reason: str) -> list["Tally"]:
        return [cls(lane, start, end, Figures({}), Figures({}), unchecked=reason) for start, end in spans.cut(*span)]

    @property
    def is_plain(self) -> bool:
        """There is nothing to say of it, but that it arrived."""
        return self.arrived == self.expected and not (self.duplicates or self.unchecked or self.records)

    def leads_to(self, other: "Tally") -> bool:
        is_alike = self.is_plain and other.is_plain and self.arrived.measures.keys() == other.arrived.measures.keys()
        return is_alike and self.end == other.start and self.end % spans.GRID != 0

    def plus(self, other: "Tally") -> "Tally":
        both, moments = combine([self.arrived, other.arrived]), sorted(self.times + other.times)
        return Tally(self.lane, self.start, other.end, both, both, (*moments[:1], *moments[-1:]))

    def fields(self, **span: object) -> Event:
        first, last = map(_spelled, self.times) if self.times else (None, None)
        info = wire.given(
            first=first,
            last=last,
            duplicates=self.duplicates or None,
            records=self.records[: spans.RECORDS_NAMED] or None,
            note=self.note,
        )
        more = wire.given(expected=self.expected and self.expected.measures, unchecked=self.unchecked, **span)
        return wire.given(
            span={"lane": self.lane, "from": self.start, "to": self.end} | more,
            measures=self.arrived.measures,
            sketch=self.arrived.sketch and sketches.to_json(self.arrived.sketch),
            info=info or None,
        )


class Sender:
    """It starts a new run every hour, so that an endless stream has seals and stays within a run's limits."""

    def __init__(self, start: Callable[[], runs.Run], name: str, dataset: str, **span: object) -> None:
        self._start, self._span = start, span
        self._common = {"name": name, "reads": wire.name("reads", dataset)}
        self._run: runs.Run | None = None
        self._sent, self._began = 0, 0.0

    @property
    def run(self) -> runs.Run:
        if self._run and (self._sent >= _SPANS_A_RUN or time.monotonic() - self._began >= _RUN_SECONDS):
            self.end()
        if self._run is None:
            self._run, self._sent, self._began = self._start(), 0, time.monotonic()
        return self._run

    def send(self, tally: Tally, behind: float | None = None) -> None:
        """`behind` is since when records past this span have been waiting for their audit."""
        since = None if behind is None else times.spell(int(behind * times.SECOND))
        runs.send_span(self.run, self._common | tally.fields(behind=since, **self._span))
        self._sent += 1

    def end(self, outcome: Outcome = "succeeded", error: str | None = None) -> None:
        run, self._run = self._run, None
        if run is not None:
            run.end(outcome, error)


def _spelled(milliseconds: int) -> str | None:
    """A record's time is whatever its producer chose."""
    is_time = 0 <= milliseconds < 253_402_300_800_000
    return times.spell(milliseconds * 1000).removesuffix("000Z") + "Z" if is_time else None
