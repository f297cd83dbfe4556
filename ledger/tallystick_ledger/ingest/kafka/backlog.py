"""How far a server's ledger is behind the topics that it follows."""

import threading
import time

from tallystick_ledger.ingest.host import lag_problem
from tallystick_ledger.ingest.kafka.follower import Follower
from tallystick_stream.kafka.topics import Partition


class Backlog:
    """It notes where the topics end, and sees how long the follower takes to get there."""

    def __init__(self, follower: Follower) -> None:
        self._follower, self._lock = follower, threading.Lock()
        self._ends: dict[Partition, int] = {}
        self._noted, self._has_caught_up = time.monotonic(), False

    def seconds(self) -> float:
        reached, lags = self._follower.reached.copy(), self._follower.lags.copy()
        with self._lock:
            is_there = bool(self._ends) and all(reached.get(place, 0) >= end for place, end in self._ends.items())
            if is_there or not self._ends or not any(lags.values()):
                self._has_caught_up |= is_there or (bool(lags) and not any(lags.values()))
                self._ends = {place: offset + lags.get(place, 0) for place, offset in reached.items()}
                self._noted = time.monotonic()
            return time.monotonic() - self._noted

    def problem(self) -> str | None:
        seconds = self.seconds()
        if not self._has_caught_up:
            left = sum(self._follower.lags.copy().values())
            return f"This server is catching up from Kafka, with {left:,} records to go."
        return lag_problem(seconds)
