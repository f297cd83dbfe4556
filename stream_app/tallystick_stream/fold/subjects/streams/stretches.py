"""What is known of each position of a lane, as a short list of ranges. Stored: add fields only at the end."""

from bisect import bisect_left, bisect_right

from msgspec.structs import replace

from tallystick_schemas import spans
from tallystick_schemas.entries import SpanState
from tallystick_stream.fold.messages.base import Record

MOST = 400
"""Past this many, the oldest neighbours are joined under the worse of their states."""

_BADNESS: dict[SpanState, int] = {"audited": 0, "duplicated": 1, "unchecked": 2, "lost": 3}


class Stretch(Record):
    start: int
    end: int
    state: SpanState
    at: int
    run: str | None = None
    first: int | None = None
    last: int | None = None
    """No record of it is from before `first`, or from after `last`."""
    reason: str | None = None
    witness: str | None = None
    """Set while it holds a failure."""
    amount: str = ""
    accepted: str | None = None

    @property
    def stands_against(self) -> bool:
        return self.accepted is None and (self.witness is not None or self.state == "unchecked")


def painted(known: list[Stretch], new: Stretch) -> list[Stretch]:
    """A verdict replaces what was known of its positions. That they could not be checked replaces nothing."""
    low = bisect_right(known, new.start, key=lambda one: one.end)
    high = bisect_left(known, new.end, key=lambda one: one.start)
    under = known[low:high]
    if new.state == "unchecked":
        holes = spans.holes(new.start, new.end, ((one.start, one.end) for one in under))
        middle = sorted([*under, *(replace(new, start=a, end=b) for a, b in holes)], key=lambda one: one.start)
    elif new.witness and [(o.start, o.end, o.amount) for o in under] == [(new.start, new.end, new.amount)]:
        return known  # The same loss, counted again, is still acknowledged or accepted.
    else:
        left = [replace(one, end=new.start) for one in under[:1] if one.start < new.start]
        middle = [*left, new, *(replace(one, start=new.end) for one in under[-1:] if one.end > new.end)]
    low, high, middle = max(low - 1, 0), high + 1, [*known[max(low - 1, 0) : low], *middle, *known[high : high + 1]]
    return _bounded([*known[:low], *_joined(middle), *known[high:]])


def _joined(stretches: list[Stretch]) -> list[Stretch]:
    found: list[Stretch] = []
    for one in stretches:
        last = found[-1] if found else None
        if last and last.end == one.start and _said(last) == _said(one):
            found[-1] = _both(last, one, max(last, one, key=lambda stretch: stretch.at))
        else:
            found.append(one)
    return found


def _said(one: Stretch) -> tuple[str | None, ...]:
    return one.state, one.reason, one.witness, one.accepted


def _bounded(stretches: list[Stretch]) -> list[Stretch]:
    """A hole between the two is swallowed, so it must not come out as anything better than unchecked."""
    while len(stretches) > MOST:
        place = min(range(len(stretches) // 2), key=lambda n: _cost(stretches[n], stretches[n + 1]))
        one, other = stretches[place : place + 2]
        worse = max(other, one, key=_weight)
        if one.end < other.start and not worse.stands_against:
            worse = Stretch(0, 0, "unchecked", worse.at, reason="some of them were never judged")
        stretches[place : place + 2] = [_both(one, other, worse)]
    return stretches


def _weight(one: Stretch) -> tuple[bool, bool, int]:
    return one.stands_against, one.witness is not None, _BADNESS[one.state]


def _cost(one: Stretch, other: Stretch) -> tuple[bool, int]:
    return one.end < other.start, one.stands_against + other.stands_against


def _both(one: Stretch, other: Stretch, like: Stretch) -> Stretch:
    moments = [at for at in (one.first, one.last, other.first, other.last) if at is not None]
    first, last = min(moments, default=None), max(moments, default=None)
    return replace(like, start=one.start, end=other.end, first=first, last=last)
