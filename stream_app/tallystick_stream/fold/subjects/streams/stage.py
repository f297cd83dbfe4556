"""Takes each span by way of its job, which adds what it declares, to its lane. Stored: add fields only at the end."""

from msgspec import field
from msgspec.structs import replace

from tallystick_schemas import events
from tallystick_schemas.times import SECOND
from tallystick_stream.fold import findings
from tallystick_stream.fold.clock import Clock
from tallystick_stream.fold.messages.base import Record
from tallystick_stream.fold.messages.between_subjects import Accepted, Hold, Spanned, Waived, Watch
from tallystick_stream.fold.state import State
from tallystick_stream.fold.subjects.alerts import Alerts
from tallystick_stream.fold.subjects.post import Post
from tallystick_stream.fold.subjects.streams.lane import TIMER, Lane, LaneState
from tallystick_stream.fold.subjects.streams.pairing import Cell
from tallystick_stream.fold.subjects.streams.reader import ReaderState


class Consumer(Record, tag="consumer"):
    """What a job declares of the streams that it reads. Each has the time at which it was declared."""

    max_lag: tuple[int, int] | None = None
    duplicates: tuple[int, str] | None = None
    datasets: list[str] = field(default_factory=list)


class Stream(Record, tag="stream"):
    lanes: list[str] = field(default_factory=list)
    max_lags: dict[str, int] = field(default_factory=dict)


OfStreams = Consumer | Stream | LaneState | ReaderState | Cell


class Streams:
    def __init__(self, state: State, clock: Clock, alerts: Alerts, post: Post) -> None:
        self._state, self._clock, self._alerts, self._post = state, clock, alerts, post

    def declare(self, job: events.Job, at: int) -> None:
        group = self._state.group("t" + job.job)
        if job.max_lag is None and job.duplicates is None and group.get("j") is None:
            return
        known: Consumer = group.get("j") or Consumer()
        if job.max_lag is not None and (known.max_lag is None or known.max_lag[0] <= at):
            known.max_lag = at, int(job.max_lag * SECOND)
        if job.duplicates is not None and (known.duplicates is None or known.duplicates[0] <= at):
            known.duplicates = at, job.duplicates
        known.datasets = list(dict.fromkeys([*known.datasets, *events.dataset_names(job.inputs)]))
        group.put("j", known)
        for dataset in known.datasets if known.max_lag else ():
            self._post.send(Watch(dataset, job.job, known.max_lag[1] if known.max_lag else 0))

    def _forward(self, event: Spanned) -> None:
        """From the job to the dataset."""
        group, span = self._state.group("t" + event.job), event.span
        if not span.is_source:
            known: Consumer = group.get("j") or Consumer()
            if span.dataset not in known.datasets:
                known.datasets.append(span.dataset)
                group.put("j", known)
                if known.max_lag:
                    self._post.send(Watch(span.dataset, event.job, known.max_lag[1]))
            if span.forbids is None and known.duplicates:
                span = replace(span, forbids=known.duplicates[1] == "forbid")
        self._post.send(replace(event, span=span, has_left_job=True))

    def handle(self, message: Spanned | Watch | Waived) -> None:
        match message:
            case Spanned(has_left_job=False):
                self._forward(message)
            case Spanned():
                self._lane(message.span.dataset, message.span.lane).take(message)
            case Watch():
                stream = self._stream(message.dataset)
                stream.max_lags.pop(message.job, None)
                stream.max_lags |= {message.job: message.max_lag} if message.max_lag else {}
                self._state.group("t" + message.dataset).put("d", stream)
                self._all(message.dataset)
            case Waived():
                self.waive(message)

    def waive(self, waived: Waived) -> bool:
        """Accept all that stood against a stream, or against its way into one dataset. Return whether it is one."""
        lanes = self._all(waived.dataset)
        for reader in (reader for lane in lanes for reader in lane.readers.values()):
            is_meant = waived.into in (None, reader.state.into)
            for fault in map(findings.fault, reader.accept(waived.note, before=waived.at) if is_meant else ()):
                self._post.send(Hold(fault.alert, fault.failure, waived.dataset, "", waived.at, is_accepted=True))
        return bool(lanes)

    def accept(self, dataset: str, accepted: Accepted) -> None:
        for reader in (reader for lane in self._all(dataset) for reader in lane.readers.values()):
            reader.accept(accepted.note, failure=accepted.failure)

    def look_again(self, timer: str) -> None:
        self._lane(*timer.removeprefix(TIMER).split("\0"))

    def _stream(self, dataset: str) -> Stream:
        return self._state.group("t" + dataset).get("d") or Stream()

    def _all(self, dataset: str) -> list[Lane]:
        return [self._lane(dataset, name) for name in self._stream(dataset).lanes]

    def _lane(self, dataset: str, name: str) -> Lane:
        lanes = self._post.lanes
        if (dataset, name) not in lanes:
            stream = self._stream(dataset)
            if name not in stream.lanes:
                stream.lanes.append(name)
                self._state.group("t" + dataset).put("d", stream)
            parts = (self._state, self._clock, self._alerts, self._post)
            lanes[dataset, name] = Lane(dataset, name, stream.max_lags, *parts)
        return lanes[dataset, name]
