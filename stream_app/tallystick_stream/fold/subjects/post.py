"""What the subjects of one partition have yet to do in a batch: messages for each other, and work in order of time."""

import heapq
from collections import deque
from collections.abc import Callable
from itertools import count

from tallystick_schemas.entries import Entry
from tallystick_stream.fold.messages import ToSubjects
from tallystick_stream.fold.messages.between_subjects import BetweenSubjects


class Post:
    """A message for a subject of this partition is handled in the same batch. The host carries the others."""

    def __init__(self, partition: int, partitions: int) -> None:
        self.entries: list[Entry] = []
        self.local: deque[BetweenSubjects] = deque()
        self.onward: list[ToSubjects] = []
        self.now = 0
        """When the latest thing that was handled had been received."""
        self._partition, self._partitions = partition, partitions
        self._work: list[tuple[int, int, Callable[[], None]]] = []
        self._numbers = count()

    def send(self, message: BetweenSubjects) -> None:
        if self._partitions == 1 or message.shard % self._partitions == self._partition:
            self.local.append(message)
        else:
            self.onward.append(message)

    def plan(self, at: int, work: Callable[[], None]) -> None:
        """Data flows forward in time, so in this order most trust is worked out once."""
        heapq.heappush(self._work, (at, next(self._numbers), work))

    def next_work(self) -> Callable[[], None] | None:
        return heapq.heappop(self._work)[2] if self._work else None

    def take(self) -> tuple[list[Entry], list[ToSubjects]]:
        taken = self.entries.copy(), self.onward
        self.entries.clear()
        self.onward = []
        return taken
