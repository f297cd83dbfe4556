"""Putting each emitter's events in the order of their seq, and knowing which never came."""

from collections.abc import Iterator

from msgspec.structs import replace

from tallystick_stream.fold.messages import RunEvent
from tallystick_stream.fold.runs.state import Emitter, Run

_GAPS_NAMED = 20


def is_taken(run: Run, event: RunEvent) -> bool:
    if event.seq is None:
        return False
    emitter: Emitter | None = run.group.get("e" + event.emitter)
    if emitter is None or event.seq > emitter.last:
        return False
    return event.seq <= emitter.placed or run.group.get(_held(event.emitter, event.seq)) is not None


def admit(run: Run, event: RunEvent) -> list[tuple[RunEvent, int]]:
    """Return the events whose turn has now come, in order, each with the time at which it counts."""
    if event.seq is None:
        return [(event, event.at)]
    emitter: Emitter = run.group.get("e" + event.emitter) or Emitter()
    had_gap = emitter.last > emitter.placed
    emitter.last = max(emitter.last, event.seq)
    ready = []
    if event.seq == emitter.placed + 1:
        ready.append(_take_turn(emitter, event))
        while emitter.last > emitter.placed and (held := run.group.get(_held(event.emitter, emitter.placed + 1))):
            run.group.put(_held(event.emitter, emitter.placed + 1), None)
            ready.append(_take_turn(emitter, held))
    else:
        run.group.put(_held(event.emitter, event.seq), replace(event, body="", message=None))
    run.head.gaps += (emitter.last > emitter.placed) - had_gap
    run.group.put("e" + event.emitter, emitter)
    return ready


def announce(run: Run, last_seqs: dict[str, int]) -> None:
    for name, last in last_seqs.items():
        emitter: Emitter = run.group.get("e" + name) or Emitter()
        if last > emitter.last:
            run.head.gaps += emitter.last == emitter.placed
            emitter.last = last
            run.group.put("e" + name, emitter)


def give_up(run: Run, missing: list[str]) -> Iterator[tuple[RunEvent, int, bool]]:
    """Yield the events held behind gaps, each with its time and whether a gap is right before it. Name the gaps."""
    held: dict[str, list[RunEvent]] = {}
    for _, event in run.group.items("q"):
        held.setdefault(event.emitter, []).append(event)
    gaps = []
    for key, emitter in sorted(run.group.items("e")):
        for event in sorted(held.get(key[1:], ()), key=lambda event: event.seq or 0):
            follows_gap = event.seq != emitter.placed + 1
            if follows_gap:
                gaps.append(_gap(key[1:], emitter.placed + 1, (event.seq or 0) - 1))
            yield *_take_turn(emitter, event), follows_gap
        if emitter.last > emitter.placed:
            gaps.append(_gap(key[1:], emitter.placed + 1, emitter.last))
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


def _held(emitter: str, seq: int) -> str:
    return f"q{seq}\0{emitter}"
