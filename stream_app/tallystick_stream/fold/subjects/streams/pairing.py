"""Finding a range that both sides have counted whole. Spans that overlap are alternatives, and are never added."""

from collections import defaultdict, deque
from collections.abc import Sequence

from tallystick_stream.fold.messages.base import Record
from tallystick_stream.fold.messages.to_runs import Span

_SPANS_A_CELL = 2_000
_SKETCH_BYTES_A_CELL = 256 * 1024


class Cell(Record, tag="cell"):
    """What one side has sent between two lines of the grid."""

    spans: list[Span]

    def add(self, span: Span) -> None:
        others = [other for other in self.spans if (other.start, other.end) != (span.start, span.end)]
        self.spans = [*others[1 - _SPANS_A_CELL :], span]
        if sum(len(one.figures.sketch.data) for one in self.spans if one.figures.sketch) > _SKETCH_BYTES_A_CELL:
            self.spans = [one.without_sketch() for one in self.spans]


def paired(new: Span, own: Sequence[Span], other: Sequence[Span]) -> tuple[list[Span], list[Span]] | None:
    """The shortest chain of spans through the new one, and the other side's chain over the same positions."""
    starts, ends = {span.start for span in other}, {span.end for span in other}
    before, after = _walk(new.start, own, backwards=True), _walk(new.end, own)
    if ends.isdisjoint(after):
        return None
    for start in sorted(starts & before.keys(), reverse=True):
        theirs = _walk(start, other)
        if (end := min(theirs.keys() & after.keys(), default=None)) is not None:
            return [*_chain(before, start), new, *reversed(_chain(after, end))], _chain(theirs, end)[::-1]
    return None


def _walk(origin: int, spans: Sequence[Span], *, backwards: bool = False) -> dict[int, Span | None]:
    """Each position that adjoining spans lead to, with the span that leads there. A later span is tried first."""
    leaving = defaultdict(list)
    for span in reversed(spans):
        leaving[span.end if backwards else span.start].append(span)
    reached: dict[int, Span | None] = {origin: None}
    waiting = deque([origin])
    while waiting:
        for span in leaving[waiting.popleft()]:
            if (there := span.start if backwards else span.end) not in reached:
                reached[there] = span
                waiting.append(there)
    return reached


def _chain(reached: dict[int, Span | None], position: int) -> list[Span]:
    """From a position back to the origin of the walk."""
    chain = []
    while (span := reached[position]) is not None:
        chain.append(span)
        position = span.start + span.end - position
    return chain
