"""Giving a checkpoint its place in the run: which earlier ones it follows, and which shards are one with it."""

from msgspec.structs import replace

from tallystick_schemas.figures.measures import combine
from tallystick_stream.fold.messages import Reached, RunEvent, Step
from tallystick_stream.fold.runs import judging
from tallystick_stream.fold.runs.state import NameUse, PlacedCheckpoint, Run, ShardUse, Waiting

_LABEL_BYTES = 8
_AFTER_A_GAP = "an earlier event of its emitter never came, so what it follows is not known"


def place(run: Run, event: RunEvent, step: Step, at: int, gap_at: int | None = None) -> None:
    """`gap_at` is how many points the run had at the last gap before this event, if there is one."""
    emitter = None if event.seq is None else event.emitter
    point = PlacedCheckpoint(
        run.head.points,
        event.id,
        label(event, step),
        step,
        emitter,
        at,
        at if event.time is None else event.time,
        event.received,
    )
    if step.shards is not None and step.shards > 1:
        point = _as_shard(run, point, step.shards)
    is_new = point.number == run.head.points
    run.head.points += is_new
    run.head.undecided += is_new
    run.save(point)

    freed = _free_waiting(run, point, event.id, emitter) if run.head.undecided > 1 else []
    follows = _link(run, point, step, emitter, is_new, freed, gap_at)
    run.group.put("c" + event.id, point.number)
    if not point.only_echoes:
        _register(run, point, emitter, follows)
    if not point.shards_out:
        judging.tell_dataset(run, point)
        run.reached = run.reached or []
        run.reached.append(Reached(point.id, step.frame, step.name, point.step.figures.measures, point.received))
        if not is_new:
            freed += _take_waiting(run, f"\0{point.number}")
    for candidate in (point, *freed):
        _judge_when_ready(run, candidate)


def label(event: RunEvent, step: Step) -> str:
    """The name of the version that a checkpoint makes."""
    return step.version or event.hash[:_LABEL_BYTES].hex()


def _as_shard(run: Run, shard: PlacedCheckpoint, shards: int) -> PlacedCheckpoint:
    """Return the point that this shard belongs to. The nth use of each shard number belongs to the nth round."""
    step = shard.step
    name = f"{step.frame}\0{step.name}\0{shards}\0{step.dataset}\0{step.partition}\0"
    before: ShardUse | None = run.group.get(f"s{name}{step.shard}")
    turn = 0 if before is None else before.round + 1
    run.group.put(f"s{name}{step.shard}", ShardUse(turn, step.figures, shard.emitter))
    # A retried task sends its shard again. Only the other shards can show that it was a new round.
    is_echo = (
        before is not None
        and before.figures == step.figures
        and (shard.emitter is None or shard.emitter != before.emitter)
    )
    number: int | None = run.group.get(f"g{name}{turn}")
    if number is None:
        run.group.put(f"g{name}{turn}", shard.number)
        shard.shards_out, shard.only_echoes = shards - 1, is_echo
        return shard
    whole = run.point(number)
    if step.shard == 1:
        whole.id, whole.label = shard.id, shard.label
    figures = combine([whole.step.figures, step.figures])
    whole.step = replace(step if step.shard == 1 else whole.step, figures=figures)
    whole.shards_out -= 1
    whole.only_echoes = whole.only_echoes and is_echo and whole.shards_out > 0
    whole.at, whole.time = max(whole.at, shard.at), max(whole.time, shard.time)
    whole.received = max(whole.received, shard.received)
    return whole


def _link(
    run: Run,
    point: PlacedCheckpoint,
    step: Step,
    emitter: str | None,
    is_new: bool,
    freed: list[PlacedCheckpoint],
    gap_at: int | None,
) -> list[str]:
    """Fill in the point's `after` and `plus`. Return the names that it follows."""
    group, frame = run.group, step.frame
    own_previous: int | None = None if emitter is None else group.get(f"F{emitter}\0{frame}")
    if is_new:
        point.previous = own_previous if own_previous is not None else group.get("f" + frame)
    if step.plus:
        _refer(run, point, step.plus, emitter, point.plus, point.awaits_plus, gap_at)
    if step.after is not None:
        return _refer(run, point, step.after, emitter, point.after, point.awaits_after, gap_at)
    if step.role == "reads":
        return []
    if gap_at is not None:
        point.doubt = _AFTER_A_GAP
        return []
    if not is_new and own_previous is None:
        return _names(run, point)
    use: NameUse | None = group.get(
        f"n{frame}\0{step.name}" if own_previous is None else f"N{emitter}\0{frame}\0{step.name}"
    )
    if use is not None:
        return _refer(run, point, use.follows, emitter, point.after, point.awaits_after, None)
    number = point.previous if is_new else own_previous
    # A checkpoint that was waiting for this one is not before it, though it came first.
    skipped = {point.number, *point.plus, *[other.number for other in freed]}
    while number is not None and number in skipped:
        number = run.point(number).previous
    if number is None:
        return []
    if number not in point.after:
        point.after.append(number)
    return [run.point(number).step.name]


def _names(run: Run, point: PlacedCheckpoint) -> list[str]:
    return list(dict.fromkeys([*(run.point(n).step.name for n in point.after), *point.awaits_after]))


def _refer(
    run: Run,
    point: PlacedCheckpoint,
    references: list[str],
    emitter: str | None,
    found: list[int],
    awaited: list[str],
    gap_at: int | None,
) -> list[str]:
    names = []
    known = set(found)
    for reference in dict.fromkeys(references):
        number: int | None = run.group.get("c" + reference)
        if number is None:
            number = _by_name(run, reference, point.step.frame, emitter)
            if gap_at is not None and number is not None and number < gap_at:
                point.doubt = _AFTER_A_GAP
        if number is None or number == point.number:
            names.append(reference)
            if reference not in awaited:
                awaited.append(reference)
                _wait(run, reference, point)
            continue
        names.append(run.point(number).step.name)
        if number not in known:
            known.add(number)
            found.append(number)
    return names


def _by_name(run: Run, name: str, frame: str, emitter: str | None) -> int | None:
    """The emitter's own use comes first, so that workers running the same code do not cross."""
    get = run.group.get
    use: NameUse | None = (emitter is not None and get(f"N{emitter}\0{frame}\0{name}")) or get(f"n{frame}\0{name}")
    if use is not None:
        return use.last
    own: int | None = None if emitter is None else get(f"R{emitter}\0{name}")
    return own if own is not None else get("r" + name)


def _register(run: Run, point: PlacedCheckpoint, emitter: str | None, follows: list[str]) -> None:
    get, put, number = run.group.get, run.group.put, point.number
    frame, name = point.step.frame, point.step.name
    use: NameUse | None = get(key := f"n{frame}\0{name}")
    put(key, NameUse(number, follows if use is None else use.follows))
    put("r" + name, number)
    put("f" + frame, number)
    if emitter is not None:
        use = get(key := f"N{emitter}\0{frame}\0{name}")
        put(key, NameUse(number, follows if use is None else use.follows))
        put(f"R{emitter}\0{name}", number)
        put(f"F{emitter}\0{frame}", number)


def _wait(run: Run, what: str, point: PlacedCheckpoint) -> None:
    waiting: Waiting = run.group.get("w" + what) or Waiting([])
    waiting.points.append(point.number)
    run.group.put("w" + what, waiting)


def _take_waiting(run: Run, what: str) -> list[PlacedCheckpoint]:
    waiting: Waiting | None = run.group.get("w" + what)
    if waiting is None:
        return []
    run.group.put("w" + what, None)
    return [run.point(number) for number in waiting.points]


def _free_waiting(run: Run, point: PlacedCheckpoint, event_id: str, emitter: str | None) -> list[PlacedCheckpoint]:
    """Give this point to those that named it before it came."""
    freed = []
    for reference in dict.fromkeys((event_id, point.step.name)):
        for other in _take_waiting(run, reference):
            is_later_use = (emitter is not None and emitter == other.emitter) or other.step.name == reference
            if other is point or (reference != event_id and is_later_use):
                _wait(run, reference, other)
                continue
            for awaited, found in ((other.awaits_after, other.after), (other.awaits_plus, other.plus)):
                if reference in awaited:
                    awaited.remove(reference)
                    found += [] if point.number in found else [point.number]
            run.save(other)
            freed.append(other)
    return freed


def _judge_when_ready(run: Run, point: PlacedCheckpoint) -> None:
    if point.judged or point.shards_out or point.awaits_after or point.awaits_plus:
        return
    after = [run.point(number) for number in point.after]
    plus = [run.point(number) for number in point.plus]
    for other in after + plus:
        if other.shards_out:
            _wait(run, f"\0{other.number}", point)
            return
    judging.judge(run, point, after, plus)
