"""Days of a small warehouse whose content does not grow, with a fault now and then."""

import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

Event = dict[str, Any]

_COMPACT_EVERY = 7
_SLOTS = 3


class Warehouse:
    """A load from a source, a merge that reads its own output, appends that are compacted, and a report."""

    def __init__(self, name: str, seed: int, fault_rate: float) -> None:
        self._name, self._random, self._fault_rate = name, random.Random(seed), fault_rate
        self._rows = dict.fromkeys(["orders", "history", "clicks"], 0)
        self._day = 0

    def day(self, at: datetime) -> list[Event]:
        """Its runs take six minutes from `at`."""
        events = [
            event
            for place, (job, points) in enumerate(self._jobs())
            for event in self._run(job, points, at + timedelta(minutes=place))
        ]
        self._day += 1
        return events

    def _jobs(self) -> Iterator[tuple[str, list[Event]]]:
        rows, source = self._rows, 1_000 + self._day
        rows["orders"] = source - self._lost()
        yield "load", [self._point("in", source, reads="source"), self._point("out", rows["orders"], writes="orders")]

        points = [self._point("in", rows["orders"], reads="orders")]
        if self._day % 30:  # Otherwise it is rebuilt.
            points.append(self._point("old", rows["history"], reads="history", frame="old"))
        rows["history"] = rows["orders"] - self._lost()
        yield "merge", [*points, self._point("out", rows["history"], writes="history")]

        if self._day % _COMPACT_EVERY == 0:
            rows["clicks"] = source
            yield "compact", [self._point("in", source), self._point("out", source, writes="clicks")]
        added = 50 - self._lost()
        rows["clicks"] += added
        yield "collect", [self._point("in", 50), self._point("out", added, appends="clicks")]

        clicks = self._point("clicks", rows["clicks"] - self._lost(), reads="clicks", frame="clicks")
        report = self._point("out", rows["history"], writes="report", partition=f"slot={self._day % _SLOTS}")
        yield "report", [self._point("in", rows["history"], reads="history"), clicks, report]

    def _lost(self) -> int:
        return int(self._random.random() < self._fault_rate)

    def _point(self, name: str, count: int, **fields: str) -> Event:
        named = {role: f"{self._name}.{fields[role]}" for role in fields.keys() & {"reads", "writes", "appends"}}
        return {"type": "checkpoint", "name": name, "measures": {"count": count}, **fields, **named}

    def _run(self, job: str, points: list[Event], at: datetime) -> list[Event]:
        end: Event = {"type": "end", "emitters": {"e": len(points) + 2}}
        if self._lost():
            end |= {"outcome": "failed", "error": "the connection was closed"}
        common = {"run": f"{self._random.getrandbits(96):024x}", "job": f"{self._name}.{job}", "emitter": "e"}
        return [
            event | common | {"seq": seq, "time": (at + timedelta(seconds=seq)).isoformat()}
            for seq, event in enumerate([{"type": "start"}, *points, end], start=1)
        ]
