"""From the messages that a consumer has committed past to their spans."""

from collections.abc import Iterator, Mapping

from tallystick.errors import SourceError, warn
from tallystick.sources.kafka import values
from tallystick.sources.kafka.topic import Layout, Topic
from tallystick.streaming.counting import Counted, Counter
from tallystick.streaming.tallies import Tally
from tallystick_schemas import spans
from tallystick_schemas.spans import Range

STEPPED_OVER = "the consumer stepped over some of them; pass brokers= to learn whether those held records"

_MARKERS_LOOKED_BACK = 100


class Closer:
    """With a `topic`, it looks up the offsets that the consumer never saw. Without `counts_source`, another does."""

    def __init__(self, counter: Counter, name: str, topic: Topic | None, *, counts_source: bool) -> None:
        self._counter, self._name, self._topic, self._counts_source = counter, name, topic, counts_source
        self._layout: Layout | None = None

    def look(self) -> None:
        """Without the topic's id no lane can be named, so the first look must succeed."""
        try:
            self._layout = self._topic.layout() if self._topic else None
        except SourceError:
            if self._layout is None:
                raise

    def close(self) -> None:
        if self._topic is not None:
            self._topic.close()

    def tallies(self, partition: int, span: Range, seen: Mapping[int, Counted], *, is_first: bool) -> Iterator[Tally]:
        lane = spans.lane_of(self._layout.id if self._layout else self._name, partition)
        first = self._after_last_record(partition, span[0]) if is_first else span[0]
        for start, end in spans.cut(first, span[1]):
            counted = {offset: seen[offset] for offset in range(start, end) if offset in seen}
            doubt = None
            if len(counted) < end - start and self._counts_source:
                doubt = self._add_unseen(partition, (start, end), counted)
            yield self._tally(lane, (start, end), counted, doubt)

    def _tally(self, lane: str, span: Range, counted: Mapping[int, Counted], doubt: str | None) -> Tally:
        counter, records = self._counter, list(counted.values())
        rows = [one.row for one in records if one.row is not None]
        tally = Tally(lane, *span, counter.figures(rows, with_sketch=not self._counts_source), None)
        moments = sorted(one.milliseconds for one in records if one.milliseconds >= 0)
        tally.times, tally.duplicates = (*moments[:1], *moments[-1:]), sum(one.copies for one in records)
        doubts = (doubt, counter.doubt if rows else None, *(one.unchecked for one in records))
        tally.unchecked = next(filter(None, doubts), None)
        if self._counts_source:
            differing = sorted(offset for offset, one in counted.items() if one.source != one.row)
            sources = [one.source for one in records if one.source is not None]
            tally.expected = counter.figures(sources) if differing else tally.arrived
            for offset in differing if tally.expected != tally.arrived else ():
                _, source, row, *_ = counted[offset]
                key = counter.key_of(source) if source and any(value is not None for value in source) else ""
                tally.records.append((offset, key, "missing" if row is None else "changed"))
        return tally

    def _add_unseen(self, partition: int, span: Range, counted: dict[int, Counted]) -> str | None:
        """Return why that could not be done."""
        if self._topic is None or self._layout is None:
            return STEPPED_OVER
        start = min(max(span[0], self._layout.starts.get(partition, 0)), span[1])
        expired = [offset for offset in range(span[0], start) if offset not in counted]
        if len(expired) > 1:  # One may be only the marker that ends a transaction.
            counted |= dict.fromkeys(expired, Counted(-1, self._counter.values({}), None))
        try:
            for _, records, _ in self._topic.read({partition: (start, span[1])}):
                for record in (record for record in records if record.offset not in counted and record.value):
                    counted[record.offset] = Counted(record.timestamp, self._counter.values(_row(record.value)), None)
        except SourceError as error:
            warn(str(error))
            return (
                "the consumer stepped over some of them, and the broker could not be asked whether those held records"
            )
        return None

    def _after_last_record(self, partition: int, first: int) -> int:
        """The partition's last owner stopped at its last record, and markers may lie between that and our first."""
        if self._topic is None or self._layout is None:
            return first
        since = max(first - _MARKERS_LOOKED_BACK, self._layout.starts.get(partition, 0))
        try:
            ends = [some[-1].offset + 1 for _, some, _ in self._topic.read({partition: (since, first)}) if some]
        except SourceError:
            return first
        return ends[-1] if ends else min(since, first)


def _row(value: bytes) -> values.Row:
    try:
        found = values.read(value)
    except values.Unreadable:
        return {}
    return found if isinstance(found, dict) else found.row
