"""A run's checkpoints, and the ways to find one. The keys spelt here are stored, so they never change."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, Generic, Protocol, TypeVar

from tallystick_schemas.run_checks.records import NameUse, Placement, ShardUse, Step, Waiting

P = TypeVar("P", bound=Placement)


class Values(Protocol):
    """Putting None deletes. A value that is changed in place must be `put` again."""

    @property
    def get(self) -> Callable[[str], Any]: ...

    @property
    def put(self) -> Callable[[str, Any], None]: ...

    def items(self, prefix: str) -> list[tuple[str, Any]]: ...


class Counts(Protocol):
    points: int
    undecided: int
    """How many of them are not yet judged."""


class CheckpointIndex(Generic[P]):
    """Where a method takes an `emitter`, it speaks of that emitter's checkpoints, and with None, of everyone's."""

    __slots__ = ("_values", "counts")

    def __init__(self, values: Values, counts: Counts) -> None:
        self._values, self.counts = values, counts

    def __getitem__(self, number: int) -> P:
        point: P = self._values.get(f"p{number}")
        return point

    def each(self, numbers: list[int]) -> list[P]:
        return [self._values.get(f"p{number}") for number in numbers] if numbers else []

    def all(self) -> list[P]:
        """In the order of their numbers, without repeats."""
        points: list[P] = [point for _, point in self._values.items("p") if not point.is_repeat]
        return sorted(points, key=attrgetter("number"))

    def save(self, point: P) -> None:
        self._values.put(f"p{point.number}", point)

    def with_id(self, event_id: str) -> int | None:
        number: int | None = self._values.get("c" + event_id)
        return number

    def set_id(self, event_id: str, number: int) -> None:
        self._values.put("c" + event_id, number)

    def last_in_frame(self, frame: str, emitter: str | None = None) -> int | None:
        number: int | None = self._values.get("f" + frame if emitter is None else f"F{emitter}\0{frame}")
        return number

    def last_named(self, name: str, emitter: str | None = None) -> int | None:
        number: int | None = self._values.get("r" + name if emitter is None else f"R{emitter}\0{name}")
        return number

    def last_use(self, frame: str, name: str, emitter: str | None = None) -> NameUse | None:
        use: NameUse | None = self._values.get(
            f"n{frame}\0{name}" if emitter is None else f"N{emitter}\0{frame}\0{name}"
        )
        return use

    def set_last(self, frame: str, name: str, use: NameUse, emitter: str | None = None) -> None:
        put = self._values.put
        if emitter is None:
            put(f"n{frame}\0{name}", use)
            put("r" + name, use.last)
            put("f" + frame, use.last)
        else:
            put(f"N{emitter}\0{frame}\0{name}", use)
            put(f"R{emitter}\0{name}", use.last)
            put(f"F{emitter}\0{frame}", use.last)

    def last_of_each_frame(self) -> list[P]:
        return [self[number] for _, number in sorted(self._values.items("f"))]

    def last_of_each_name(self) -> list[P]:
        return [self[number] for _, number in self._values.items("r")]

    def last_shard(self, step: Step) -> ShardUse | None:
        """The last use of this step's shard number."""
        use: ShardUse | None = self._values.get(f"s{_sharded(step)}{step.shard}")
        return use

    def set_last_shard(self, step: Step, use: ShardUse) -> None:
        self._values.put(f"s{_sharded(step)}{step.shard}", use)

    def round_of_shards(self, step: Step, round: int) -> P | None:
        number: int | None = self._values.get(f"g{_sharded(step)}{round}")
        return None if number is None else self[number]

    def set_round_of_shards(self, step: Step, round: int, number: int) -> None:
        self._values.put(f"g{_sharded(step)}{round}", number)

    def wait(self, point: P, awaited: str | int) -> None:
        """For an id or a name that is still to come, or for the other shards of the checkpoint with this number."""
        waiting: Waiting = self._values.get(key := _waiting(awaited)) or Waiting([])
        waiting.points.append(point.number)
        self._values.put(key, waiting)

    def take_waiting(self, awaited: str | int) -> list[P]:
        waiting: Waiting | None = self._values.get(key := _waiting(awaited))
        if waiting is None:
            return []
        self._values.put(key, None)
        return [self[number] for number in waiting.points]


def _sharded(step: Step) -> str:
    return f"{step.frame}\0{step.name}\0{step.shards}\0{step.dataset}\0{step.partition}\0"


def _waiting(awaited: str | int) -> str:
    return "w" + awaited if isinstance(awaited, str) else f"w\0{awaited}"
