"""Giving a checkpoint its place in the run: which earlier ones it follows, and which shards are one with it."""

from typing import Generic

from msgspec import Struct

from tallystick_schemas.run_checks import judging, rounds, shards
from tallystick_schemas.run_checks.index import CheckpointIndex, P
from tallystick_schemas.run_checks.judging import Judged
from tallystick_schemas.run_checks.records import Step
from tallystick_schemas.run_checks.rounds import Turn

_AFTER_A_GAP = "an earlier event of its emitter never came, so what it follows is not known"


class Placed(Struct, Generic[P], frozen=True, gc=False):
    whole: P | None
    """The checkpoint, if all its shards are now in."""
    judged: list[Judged[P]]


class _Arrival(Struct, frozen=True, gc=False):
    """One event, which may be only a shard of its checkpoint."""

    id: str
    step: Step
    emitter: str | None
    gap_at: int | None


def place(points: CheckpointIndex[P], point: P, gap_at: int | None = None) -> Placed[P]:
    """`point` has the next number. `gap_at` is how many there were at the last gap before it, if there is one."""
    counts, arrival = points.counts, _Arrival(point.id, point.step, point.emitter, gap_at)
    if point.step.is_sharded:
        if (whole := shards.retried(points, point)) is not None:
            points.set_id(arrival.id, whole.number)
            return Placed(None, [])
        point = shards.add(points, point)
    is_new = point.number == counts.points
    counts.points += is_new
    counts.undecided += is_new
    points.save(point)

    freed = _free_waiting(points, point, arrival) if counts.undecided > 1 else []
    shared_turn = _turn(points, arrival.step, None)
    own_turn = None if arrival.emitter is None else _turn(points, arrival.step, arrival.emitter)
    follows = _link(points, point, arrival, freed, shared_turn, own_turn, is_new=is_new)
    points.set_id(arrival.id, point.number)
    if point.is_repeat and not point.shards_out and shards.follows_news(points, point):
        point.is_repeat = False
    if not point.is_repeat:
        frame, name, dataset = point.step.frame, point.step.name, point.step.dataset
        points.set_last(frame, name, shared_turn.use(point.number, follows, dataset))
        if own_turn is not None:
            points.set_last(frame, name, own_turn.use(point.number, follows, dataset), arrival.emitter)
    if not point.shards_out and not is_new:
        freed += points.take_waiting(point.number)
    judged = judging.when_ready(points, point)
    for candidate in freed:
        judged += judging.when_ready(points, candidate)
    return Placed(None if point.shards_out or point.is_repeat else point, judged)


def _turn(points: CheckpointIndex[P], step: Step, emitter: str | None) -> Turn:
    last = points.last_in_frame(step.frame, emitter)
    if last is None:
        return rounds.next_turn(None, None)
    previous = points.last_use(step.frame, points[last].step.name, emitter)
    return rounds.next_turn(previous, points.last_use(step.frame, step.name, emitter))


def _link(
    points: CheckpointIndex[P],
    point: P,
    arrival: _Arrival,
    freed: list[P],
    shared_turn: Turn,
    own_turn: Turn | None,
    *,
    is_new: bool,
) -> list[str]:
    """Fill in the point's `after` and `plus`. Return the names that it follows."""
    step = arrival.step
    own_previous = None if arrival.emitter is None else points.last_in_frame(step.frame, arrival.emitter)
    if is_new:
        point.previous = own_previous if own_previous is not None else points.last_in_frame(step.frame)
    if step.plus:
        _refer(points, point, step.plus, arrival, point.plus, point.awaits_plus)
    if step.after is not None:
        return _refer(points, point, step.after, arrival, point.after, point.awaits_after)
    if step.role == "reads":
        return []
    if arrival.gap_at is not None:
        point.doubt = _AFTER_A_GAP
        return []
    if not is_new and own_previous is None:
        return list(dict.fromkeys([*(points[number].step.name for number in point.after), *point.awaits_after]))
    earlier = (shared_turn if own_turn is None or own_previous is None else own_turn).goes_back_to
    if earlier is not None:
        return _refer(points, point, earlier.follows, arrival, point.after, point.awaits_after)
    number = point.previous if is_new else own_previous
    # A checkpoint that was waiting for this one is not before it, though it came first.
    skipped = {point.number, *point.plus, *[other.number for other in freed]}
    while number is not None and number in skipped:
        number = points[number].previous
    if number is None:
        return []
    if number not in point.after:
        point.after.append(number)
    return [points[number].step.name]


def _refer(
    points: CheckpointIndex[P], point: P, references: list[str], arrival: _Arrival, found: list[int], awaited: list[str]
) -> list[str]:
    names = []
    known = set(found)
    for reference in dict.fromkeys(references):
        number = points.with_id(reference)
        if number is None:
            number = _by_name(points, reference, point.step.frame, arrival.emitter)
            if arrival.gap_at is not None and number is not None and number < arrival.gap_at:
                point.doubt = _AFTER_A_GAP
        if number is None or number == point.number:
            names.append(reference)
            if reference not in awaited:
                awaited.append(reference)
                points.wait(point, reference)
            continue
        names.append(points[number].step.name)
        if number not in known:
            known.add(number)
            found.append(number)
    return names


def _by_name(points: CheckpointIndex[P], name: str, frame: str, emitter: str | None) -> int | None:
    """The emitter's own use comes first, so that workers running the same code do not cross."""
    if use := (emitter is not None and points.last_use(frame, name, emitter)) or points.last_use(frame, name):
        return use.last
    own = None if emitter is None else points.last_named(name, emitter)
    return own if own is not None else points.last_named(name)


def _free_waiting(points: CheckpointIndex[P], point: P, arrival: _Arrival) -> list[P]:
    """Give this point to those that named it before it came."""
    freed = []
    for reference in dict.fromkeys((arrival.id, point.step.name)):
        for other in points.take_waiting(reference):
            is_of_one_emitter = arrival.emitter is not None and arrival.emitter == other.emitter
            is_later_use = is_of_one_emitter or other.step.name == reference
            if other is point or (reference != arrival.id and is_later_use):
                points.wait(other, reference)
                continue
            for awaited, found in ((other.awaits_after, other.after), (other.awaits_plus, other.plus)):
                if reference in awaited:
                    awaited.remove(reference)
                    if point.number not in found:
                        found.append(point.number)
            points.save(other)
            freed.append(other)
    return freed
