"""Which of a run's checkpoints a new one follows, where neither its options nor a tracked frame say."""

import threading

from tallystick_schemas.run_checks import rounds
from tallystick_schemas.run_checks.records import NameUse


class Line:
    """The checkpoints that one thread has taken of one frame, by their numbers in the run."""

    def __init__(self) -> None:
        self.numbers: list[int] = []
        self._last: NameUse | None = None
        self._uses: dict[str, NameUse] = {}

    def last_named(self, name: str) -> int | None:
        return self._uses[name].last if name in self._uses else None

    def turn(self, name: str) -> rounds.Turn:
        return rounds.next_turn(self._last, self._uses.get(name))

    def add(self, number: int, name: str, follows: list[str], dataset: str | None) -> None:
        self._last = self._uses[name] = self.turn(name).use(number, follows, dataset)
        self.numbers.append(number)


class Lines(threading.local):
    """Each thread sees only its own, so that threads which run the same code do not cross."""

    def __init__(self) -> None:
        self._by_frame: dict[str, Line] = {}

    def of(self, frame: str) -> Line:
        return self._by_frame.get(frame) or self._by_frame.setdefault(frame, Line())
