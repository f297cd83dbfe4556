"""Putting each emitter's events in the order of their seq, and knowing which never came."""

from collections.abc import Iterator

from msgspec.structs import replace

from tallystick_stream.fold.messages.to_runs import RunEvent
from tallystick_stream.fold.runs.state import Emitter, Run

_GAPS_NAMED = 20


def is_taken(run: Run, event: RunEvent) -> bool:
    if event.seq is None:
        return False
    emitter = run.emitter(event.emitter)
    if event.seq > emitter.last:
        return False
    return event.seq <= emitter.placed or run.held_event(event.emitter, event.seq) is not None


def admit(run: Run, event: RunEvent) -> list[tuple[RunEvent, int]]:
    """Return the events whose turn has now come, in order, each with the time at which it counts."""
    if event.seq is None:
        return [(event, event.at)]
    emitter = run.emitter(event.emitter)
    had_gap = emitter.last > emitter.placed
    emitter.last = max(emitter.last, event.seq)
    ready = []
    if event.seq == emitter.placed + 1:
        ready.append(_take_turn(emitter, event))
        while emitter.last > emitter.placed and (held := run.held_event(event.emitter, emitter.placed + 1)):
            run.set_held_event(event.emitter, emitter.placed + 1, None)
            ready.append(_take_turn(emitter, held))
    else:
        run.set_held_event(event.emitter, event.seq, replace(event, body="", message=None))
    run.head.gaps += (emitter.last > emitter.placed) - had_gap
    run.save_emitter(event.emitter, emitter)
    return ready


def announce(run: Run, last_seqs: dict[str, int]) -> None:
    for name, last in last_seqs.items():
        emitter = run.emitter(name)
        if last > emitter.last:
            run.head.gaps += emitter.last == emitter.placed
            emitter.last = last
            run.save_emitter(name, emitter)


def give_up(run: Run, missing: list[str]) -> Iterator[tuple[RunEvent, int, bool]]:
    """Yield the events held behind gaps, each with its time and whether a gap is right before it. Name the gaps."""
    held: dict[str, list[RunEvent]] = {}
    for event in run.held_events():
        held.setdefault(event.emitter, []).append(event)
    gaps = []
    for name, emitter in run.emitters():
        for event in sorted(held.get(name, ()), key=lambda event: event.seq or 0):
            follows_gap = event.seq != emitter.placed + 1
            if follows_gap:
                gaps.append(_gap(name, emitter.placed + 1, (event.seq or 0) - 1))
            yield *_take_turn(emitter, event), follows_gap
        if emitter.last > emitter.placed:
            gaps.append(_gap(name, emitter.placed + 1, emitter.last))
    missing.extend(gaps[:_GAPS_NAMED])
    if len(gaps) > _GAPS_NAMED:
        missing.append(f"{len(gaps) - _GAPS_NAMED} more gaps")


def _take_turn(emitter: Emitter, event: RunEvent) -> tuple[RunEvent, int]:
    emitter.placed = event.seq or 0
    # With no time of its own, an event that overtook a lower seq still happened after it.
    emitter.at = event.at if event.time is not None else max(event.at, emitter.at)
    return event, emitter.at


def _gap(emitter: str, first: int, last: int) -> str:
    span = f"seq {first}" if first == last else f"seq {first} to {last}"
    return f"{span} of emitter {emitter[:200]}" if emitter else span
