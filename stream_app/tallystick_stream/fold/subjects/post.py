"""What the subjects have yet to do in a batch: messages for each other, and work in order of time."""

import heapq
from collections import deque
from collections.abc import Callable, Container
from itertools import count
from typing import TYPE_CHECKING

from tallystick_schemas.entries import Entry
from tallystick_stream.fold.messages import ToSubjects
from tallystick_stream.fold.messages.between_subjects import BetweenSubjects

if TYPE_CHECKING:
    from tallystick_stream.fold.subjects.dataset import Dataset
    from tallystick_stream.fold.subjects.streams.lane import Lane


class Post:
    """A message for a partition that is `at_hand` is handled in the same batch. The host carries the others."""

    def __init__(self, at_hand: Container[int], partitions: int) -> None:
        self.entries: list[Entry] = []
        self.local: deque[tuple[int, BetweenSubjects]] = deque()
        self.onward: list[ToSubjects] = []
        self.lanes: dict[tuple[str, str], Lane] = {}
        self.stirred: dict[str, Dataset] = {}
        self.unfinished: dict[str, Dataset] = {}
        """The lanes and datasets with news to work out, and the datasets with trust to publish."""
        self.now = 0
        """When the latest thing that was handled had been received."""
        self._at_hand, self._partitions = at_hand, partitions
        self._work: list[tuple[int, int, Callable[[], None]]] = []
        self._numbers = count()

    def send(self, message: BetweenSubjects) -> None:
        partition = 0 if self._partitions == 1 else message.shard % self._partitions
        if partition in self._at_hand:
            self.local.append((partition, message))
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
