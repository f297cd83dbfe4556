"""Which content a read took: each that was current from its run's start to its own time, and not ruled out."""

from msgspec import field

from tallystick_schemas.figures import balance
from tallystick_stream.fold.messages.base import Record
from tallystick_stream.fold.messages.to_subjects import Read
from tallystick_stream.fold.subjects.contents import Doubt
from tallystick_stream.fold.subjects.reads import Judgement
from tallystick_stream.fold.subjects.timeline import WINDOW, Timeline
from tallystick_stream.fold.subjects.versions import Content, Version

Span = tuple[int, int]


class Taker(Record, tag="taker"):
    """A read, as long as anything may be built on it. Stored: add fields only at the end."""

    run: str
    id: str
    partition: str
    at: int
    spans: list[Span]
    """It took whatever was current between each two times."""
    absent: list[tuple[str, int]] = field(default_factory=list)
    """But for these versions, by partition and serial, which its figures show that it did not."""
    latest: int = 0
    """The last time in the spans of this read, or of any of the dataset's reads before it."""
    doubt: Doubt | None = None
    told: int | None = None
    """A digest of the last answer, so that the same is not sent again."""

    @property
    def until(self) -> int:
        return max(until for _, until in self.spans)


def is_ruled_out(read: Read, content: Content) -> bool:
    total = content.total
    return total is not None and any(check.ok is False for check in balance.judge_read(read.rule, read.figures, total))


def window(read: Read, versions: list[Version]) -> Span:
    """A run takes nothing that it has itself overwritten by then, and nothing that it goes on to write."""
    since, until = read.started, read.at
    for version in versions:
        use = version.use
        if use.run != read.run or isinstance(use, Read):
            continue
        if use.at >= read.at and use.order > read.order:
            until = min(until, use.at - 1)
        elif use.at <= read.at and use.partition == read.partition and not use.appends:
            since = max(since, use.at)
    return min(since, until), until


def of_partition(line: Timeline, read: Read, judgement: Judgement) -> Taker:
    named = [] if read.version is None else line.labelled(read.version)
    if named:
        version = next((v for v in reversed(named) if v.use.at <= read.at), named[0])
        return Taker(read.run, read.name, read.partition, read.at, [(version.use.at, version.use.at)])
    first, last = line.index_at(read.started - 1), line.index_at(read.at)
    since, until = window(read, [line.at(index) for index in range(max(first + 1, last - WINDOW), last + 1)])
    spans = [] if judgement.flipped or judgement.result in ("mismatched", "stale") else _spans(line, read, since, until)
    if not spans and judgement.index is not None and judgement.index >= 0:
        times = line.head.times[judgement.index : judgement.index + 2]
        spans = [(max(times[0], min([until, *(time - 1 for time in times[1:])])),) * 2]
    spans = spans or [(until, until)]
    absent = [(read.partition, serial) for serial in _absent(line, read, judgement, min(read.started, spans[-1][0]))]
    return Taker(read.run, read.name, read.partition, read.at, spans, absent, doubt=Doubt.of(read))


def vouches_until(line: Timeline, read: Read, taker: Taker) -> int:
    """A read that agrees says nothing of what was written after the content that it took."""
    took_the_latest = line.head.versions and line.index_at(taker.until) >= line.index_at(read.at)
    return read.at if took_the_latest else taker.until


def _spans(line: Timeline, read: Read, since: int, until: int) -> list[Span]:
    first, last = line.index_at(since), line.index_at(until)
    if first == last and (read.at == until or not read.figures.measures):
        return [(since, until)] if not is_ruled_out(read, line.content_at(last)) or _is_retracted(line, last) else []
    spans, taken_epoch, times = list[Span](), None, line.head.times
    for index in range(last, first - 1, -1):
        content = line.content_at(index)
        # An append holds all that it was appended to.
        if content.epoch != taken_epoch and (_is_retracted(line, index) or not is_ruled_out(read, content)):
            start = since if index == first else times[index]
            spans.append((start, until if index == last else max(start, times[index + 1] - 1)))
            taken_epoch = None if _is_retracted(line, index) else content.epoch
    return spans


def _is_retracted(line: Timeline, index: int) -> bool:
    return index >= 0 and line.at(index).fate == "retracted"


def _absent(line: Timeline, read: Read, judgement: Judgement, since: int) -> list[int]:
    if judgement.result != "matched":
        return []
    absent = [serial for serial in judgement.flipped if serial > 0 and line.version(serial).counts]
    if line.head.last_retraction > since:
        absent += [
            version.serial
            for version in line.back_from(read.at)
            if version.fate == "retracted" and version.serial not in judgement.flipped
            if is_ruled_out(read, line.apply(version.before, version))
        ]
    return absent
