"""An _INFO file holds one straight line of checkpoints, and a run can branch."""

from collections.abc import Sequence
from typing import Any

from tallystick_ledger.errors import LedgerError
from tallystick_schemas.figures.measures import Figures, combine

Event = dict[str, Any]


def leading_to(events: Sequence[Event], frame: str | None, name: str | None) -> list[Event]:
    """The checkpoints that lead to the one which describes the data, without the rows that were split off."""
    events = _whole(events)
    frames = list(dict.fromkeys(_frame(event) for event in events if name in (None, event["name"])))
    if frame is None and len(frames) > 1:
        raise LedgerError(f"The run has several frames. Pass --frame with one of: {', '.join(frames)}.")
    ours = [event for event in events if frame in (None, _frame(event)) and name in (None, event["name"])]
    if not ours:
        known = ", ".join(dict.fromkeys(f"{_frame(event)}/{event['name']}" for event in events)) or "none"
        raise LedgerError(f"The run has no such checkpoint. It has: {known}.")
    split_off = {reference for event in events for reference in event.get("plus") or ()}
    last = max(reversed(ours), key=lambda event: (not {event["id"], event["name"]} & split_off, _writes(event)))
    line = [last]
    while (previous := _previous(line[-1], events)) and not any(previous is event for event in line):
        line.append(previous)
    return line[::-1]


def _frame(event: Event) -> str:
    return event.get("frame") or "main"


def _writes(event: Event) -> bool:
    return bool(event.get("writes") or event.get("appends"))


def _previous(event: Event, events: Sequence[Event]) -> Event | None:
    """A union has no one checkpoint before it, so the line starts there."""
    earlier = events[: next(index for index, other in enumerate(events) if other is event)][::-1]
    in_frame = [other for other in earlier if _frame(other) == _frame(event)]
    if event.get("after") is None:
        plus = set(event.get("plus") or ())
        return None if event.get("reads") else next((e for e in in_frame if not {e["id"], e["name"]} & plus), None)
    if len(event["after"]) != 1:
        return None
    by_name = (other for other in (*in_frame, *earlier) if other["name"] == event["after"][0])
    return next((other for other in events if other["id"] == event["after"][0]), None) or next(by_name, None)


def _whole(events: Sequence[Event]) -> list[Event]:
    """Shards are added up. A checkpoint that lacks a shard, or was never measured, is left out."""
    found: list[Event] = []
    shards: dict[tuple[str, str], dict[int, Figures]] = {}
    for event in events:
        if event.get("shards"):
            parts = shards.setdefault((_frame(event), event["name"]), {})
            parts[event["shard"]] = Figures({name: str(value) for name, value in event["measures"].items()})
            if len(parts) == event["shards"]:
                found.append(event | {"measures": combine(list(parts.values())).measures})
                parts.clear()
        elif event["measures"]:
            found.append(event)
    return found
