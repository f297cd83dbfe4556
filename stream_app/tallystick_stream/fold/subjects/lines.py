"""The partitions of one dataset: their timelines, their names, and the levels at which they are summed."""

from bisect import bisect_left
from collections.abc import Iterator
from difflib import SequenceMatcher

from msgspec import field

from tallystick_schemas import partitions
from tallystick_schemas.partitions import WHOLE
from tallystick_stream.fold.messages.base import Record
from tallystick_stream.fold.messages.to_subjects import Write
from tallystick_stream.fold.state import State
from tallystick_stream.fold.subjects import contents
from tallystick_stream.fold.subjects.rollup import Opening, Rollup
from tallystick_stream.fold.subjects.streams.feeding import Feeds
from tallystick_stream.fold.subjects.takers import Taker
from tallystick_stream.fold.subjects.timeline import WINDOW, Timeline
from tallystick_stream.fold.subjects.versions import FOR_EVER, NOTHING

_MOST_SHAPES = 32


class DatasetState(Record, tag="shapes"):
    """Stored: add fields only at the end."""

    is_listed: bool
    """False if it has partitions from before their names were listed."""
    written_keys: list[list[str]] = field(default_factory=list)
    read_keys: list[list[str]] = field(default_factory=list)
    takers: int = 0
    last_measured: int = -FOR_EVER
    """The time of the latest write that came with more than a name."""
    cleared: int = -FOR_EVER
    """When a checkpoint last overwrote the whole, and so every partition."""
    was_loose: bool = False
    """Some version has had what a strict gate objects to."""
    disputed: list[str] = field(default_factory=list)
    """The levels that a read has disagreed with."""
    feeds: Feeds | None = None


class Place(Record, tag="place"):
    partition: str
    serial: int


class Lines:
    """One dataset during one batch."""

    def __init__(self, name: str, state: State) -> None:
        self.name, self._state, self._group = name, state, state.group("w" + name)
        self.rollup: Rollup = self._group.get("h") or Rollup()
        self._opened: dict[str, Timeline] = {}
        self.head: DatasetState = self._group.get("d") or self._first_head()
        self._names: list[str] | None = None
        self._troubled: dict[str, int] | None = None

    def __call__(self, partition: str) -> Timeline:
        line = self._opened.get(partition)
        if line is None:
            line = self._opened[partition] = Timeline(self._state.group(f"d{self.name}\0{partition}"))
            if line.head.floor is not None and line.head.exact_from == -FOR_EVER:
                contents.rebuild_base(line)  # It is from before trust was kept.
        return line

    def save(self, now: int) -> None:
        self.rollup.trim(now, self)
        if self.rollup.changes or self.rollup.last_whole_write > -FOR_EVER:
            self._group.put("h", self.rollup)
        self._group.put("d", self.head)

    @property
    def first_write(self) -> int:
        return min(self.rollup.first_write, self(WHOLE).head.first_write)

    def is_written_as(self, partition: str) -> bool:
        return partitions.keys(partition) in self.head.written_keys

    def has_one_level(self, partition: str) -> bool:
        """Whether no other partition can hold any of this one's rows."""
        if partition == WHOLE:
            return not self.rollup.changes
        is_only_shape = self.head.written_keys in ([], [partitions.keys(partition)])
        return is_only_shape and self.rollup.last_whole_write == -FOR_EVER

    def note_write(self, partition: str) -> bool:
        """Return whether no write has had these keys before."""
        return _add(self.head.written_keys, partitions.keys(partition))

    def note_read(self, partition: str) -> None:
        _add(self.head.read_keys, partitions.keys_in_order(partition))

    def levels_above(self, partition: str) -> list[str]:
        """The sums that this partition is part of, and that are read."""
        found = (partitions.level(partition, keys) for keys in self.head.read_keys)
        return [WHOLE, *(level for level in found if level and level != partition)]

    def covering(self, partition: str) -> list[str]:
        """The coarser partitions that are written."""
        found = (partitions.level(partition, keys) for keys in self.head.written_keys)
        return [level for level in dict.fromkeys((WHOLE, *found)) if level is not None and level != partition]

    def list_name(self, partition: str) -> None:
        self._group.put("p" + partition, 1)
        self._names = None

    def names(self) -> list[str]:
        """Every partition that has had a version."""
        if not self.head.is_listed:
            self.head.is_listed, prefix = True, f"d{self.name}\0"
            for partition in (name.removeprefix(prefix) for name in self._state.group_names(prefix)):
                if partition != WHOLE and self(partition).head.versions:
                    self.list_name(partition)
        if self._names is None:
            self._names = sorted(key[1:] for key, _ in self._group.items("p"))
        return self._names

    def within(self, level: str) -> list[str]:
        return [name for name in self.names() if name != level and partitions.covers(level, name)]

    def nearest(self, partition: str) -> str | None:
        """The written partition that someone most likely meant."""
        ordered, wanted = sorted((partitions.values(name), name) for name in self.names()), partitions.values(partition)
        place = bisect_left(ordered, (wanted, ""))
        near = [pair for pair in ordered[max(place - 3, 0) : place + 3] if self(pair[1]).head.first_write < FOR_EVER]
        return max(near, key=lambda pair: SequenceMatcher(None, pair[0], wanted).ratio())[1] if near else None

    def sum_of(self, level: str, by: int, now: int) -> Rollup | None:
        """The partitions within a level, if any had been written by a time. Only the whole's sum is kept up."""
        wanted = set(partitions.keys(level))
        if not any(wanted <= set(keys) for keys in self.head.written_keys):
            return None
        lines = [self(name) for name in self.within(level)]
        if not any(line.head.first_write <= by for line in lines):
            return None
        rollup = Rollup(opening=self(level).group.get("o"))
        for line in lines:
            rollup.move(NOTHING, line.head.current)
            rollup.horizon = max(rollup.horizon, -FOR_EVER if line.head.floor is None else line.head.floor)
            for version in map(line.version, line.head.versions):
                rollup.note(version, None, version.state)
        if len(rollup.changes) > WINDOW:
            rollup.trim(now, self)
        return rollup

    def keep_opening(self, level: str, opening: Opening | None) -> None:
        self(level).group.put("o", opening)

    def troubled(self) -> dict[str, int]:
        """The partitions with a version that its readers must hear of, and until when such a one was current."""
        if self._troubled is None:
            self._troubled = {key[1:]: until for key, until in self._group.items("t")}
        return self._troubled

    def set_troubled(self, partition: str, until: int | None) -> None:
        self._group.put("t" + partition, until)
        self._troubled = None

    def taker(self, number: int) -> Taker:
        taker: Taker = self._group.get(f"k{number}")
        return taker

    def takers(self, numbers: range) -> Iterator[tuple[int, Taker]]:
        """Those of pruned runs are gone."""
        return ((number, taker) for number in numbers if (taker := self._group.get(f"k{number}")) is not None)

    def drop_takers(self, runs: set[str]) -> None:
        for key, taker in self._group.items("k"):
            if taker.run in runs:
                self._group.put(key, None)

    def save_taker(self, number: int, taker: Taker) -> None:
        self._group.put(f"k{number}", taker)

    def place_of(self, failure: str) -> Place | None:
        """The version that an assertion failed on, or with serial 0, the partition that a read disputes."""
        place: Place | None = self._group.get("f" + failure)
        return place

    def set_place(self, failure: str, place: Place) -> None:
        self._group.put("f" + failure, place)

    def _first_head(self) -> DatasetState:
        head = DatasetState(is_listed=not self.rollup.changes, was_loose=bool(self.rollup.changes))
        head.last_measured = max(self.rollup.last_write, self.rollup.last_whole_write)
        for change in self.rollup.changes:
            if isinstance(self(change.partition).version(change.serial).use, Write):
                _add(head.written_keys, partitions.keys(change.partition))
        return head


def _add(known: list[list[str]], keys: list[str]) -> bool:
    is_new = keys not in known and len(known) < _MOST_SHAPES
    if is_new:
        known.append(keys)
    return is_new
