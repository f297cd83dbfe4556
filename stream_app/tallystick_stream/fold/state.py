"""A stage's memory: named groups of small values, and timers, over any ordered key-value store.

A stage reads and writes decoded values here. Its host takes the encoded changes after a batch and commits them
with the batch's output. If that commit fails, the host throws this object away and makes a new one.
"""

import sys
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Protocol

import msgspec

from tallystick_schemas import formats

Changes = dict[bytes, bytes | None]
"""Keys to set, and with None, keys to delete."""

SPACES = RUN_SPACE, SUBJECT_SPACE = b"r", b"s"
"""What starts the keys of the run stage, and of the subject stage."""

_CACHED_VALUES = 50_000
_VALUES_AT_ONCE = 2_000
_END_OF_TIME = 2**64 - 1
_INLINE_BYTES = 128 * 1024  # Sketches make a group large while its values are still few.
_SPILLED = b"\xc0"  # MessagePack's nil, in place of the group's values.
_WITHIN = b"\xff"  # No UTF-8 text holds this byte, so no name can reach into another group.
_encode = msgspec.msgpack.Encoder().encode


class Backing(Protocol):
    """What has been committed so far."""

    def get(self, key: bytes) -> bytes | None: ...

    def scan(self, start: bytes, stop: bytes, most: int = sys.maxsize) -> Iterable[tuple[bytes, bytes]]:
        """The first items with `start <= key < stop`, in order."""


class Writable(Backing, Protocol):
    def apply(self, changes: Changes) -> None:
        """All or nothing."""


class Group:
    """The values of one run, dataset or job, with `get(name)` and `put(name, value)`. Putting None deletes.

    A small group is stored as one value. Past `inline` values it spills to a key for each, so that the cost of a
    change does not grow with the group. A value that is changed in place must be `put` again.
    """

    __slots__ = ("_changed", "_inline", "_key", "_state", "_stored", "_values", "counted", "get", "put")

    get: Callable[[str], Any]
    put: Callable[[str, Any], None]
    _changed: set[str] | None
    """None until it spills."""

    def __init__(self, state: "State", key: bytes, inline: int) -> None:
        self._state, self._key, self._inline = state, key, inline
        self._stored = stored = state.backing.get(key)
        self._hold({} if stored is None or stored == _SPILLED else state.decode_group(stored), stored == _SPILLED)
        self.counted = 0
        """Its size when the cache last looked."""

    @property
    def size(self) -> int:
        return len(self._values) + 1

    def items(self, prefix: str) -> list[tuple[str, Any]]:
        """The values whose names start with one character, in no particular order."""
        if self._changed is not None:
            skip = len(self._key) + 1
            for key, stored in self._scan(prefix):
                name = key[skip:].decode()
                if name not in self._values:
                    self._values[name] = self._state.decode_value(stored)
        return [(name, value) for name, value in self._values.items() if name[0] == prefix and value is not None]

    def clear(self) -> None:
        if self._changed is not None:
            self._state.deleted.update((key, None) for key, _ in self._scan(""))
        self._hold({}, False)

    def write(self, changes: Changes) -> None:
        if self._changed is None:
            values = {name: value for name, value in self._values.items() if value is not None}
            spills = len(values) > self._inline
            stored = _SPILLED if spills else _encode(values) if values else None
            if stored and len(stored) > _INLINE_BYTES:
                spills, stored = True, _SPILLED
            if stored != self._stored:
                changes[self._key] = self._stored = stored
            self._hold(values, spills)
            if not spills:
                return
            self._changed = set(values)
        for name in self._changed:
            value = self._values[name]
            changes[self._key + _WITHIN + name.encode()] = None if value is None else _encode(value)
        self._changed = set()

    def release(self) -> None:
        """A spilled group holds its own methods, a cycle that would keep its values until a full collection."""
        del self.get, self.put

    def _hold(self, values: dict[str, Any], spilled: bool) -> None:
        """A small group is written whole, so it needs no more than the dictionary's own methods."""
        self._values = values
        self._changed = set() if spilled else None
        self.get, self.put = (self._fetch, self._note) if spilled else (values.get, values.__setitem__)

    def _fetch(self, name: str) -> Any:
        if name not in self._values:
            stored = self._state.backing.get(self._key + _WITHIN + name.encode())
            self._values[name] = None if stored is None else self._state.decode_value(stored)
        return self._values[name]

    def _note(self, name: str, value: Any) -> None:
        self._values[name] = value
        if self._changed is not None:
            self._changed.add(name)

    def _scan(self, prefix: str) -> Iterable[tuple[bytes, bytes]]:
        start = self._key + _WITHIN + prefix.encode()
        return self._state.backing.scan(start, start + _WITHIN)


class Timers:
    """Names to look at again once the clock has passed a time."""

    def __init__(self, backing: Backing, space: bytes) -> None:
        self._backing, self._prefix = backing, space + b"t"
        self._added: set[tuple[int, str]] = set()
        self._removed: set[tuple[int, str]] = set()
        self._none_before = 0

    def set(self, at: int, name: str) -> None:
        self._none_before = min(self._none_before, at)
        if (at, name) in self._removed:
            self._removed.remove((at, name))
        elif self._backing.get(self._key(at, name)) is None:
            self._added.add((at, name))

    def cancel(self, at: int, name: str) -> None:
        if (at, name) in self._added:
            self._added.remove((at, name))
        else:
            self._removed.add((at, name))

    def due(self, now: int, most: int = sys.maxsize) -> list[tuple[int, str]]:
        """The earliest first."""
        if now < self._none_before:
            return []
        stored = self._stored(0, now + 1, min(most + len(self._removed), sys.maxsize))
        if not stored:
            waiting = [*self._stored(now + 1, _END_OF_TIME, 1), *self._added]
            self._none_before = min(waiting)[0] if waiting else _END_OF_TIME
        return sorted({*stored, *(timer for timer in self._added if timer[0] <= now)} - self._removed)[:most]

    def take_due(self, now: int, most: int) -> list[tuple[int, str]]:
        due = self.due(now, most)
        for timer in due:
            self.cancel(*timer)
        return due

    def write(self, changes: Changes) -> None:
        changes.update((self._key(*timer), None) for timer in self._removed)
        changes.update((self._key(*timer), b"\x01") for timer in self._added)
        self._added, self._removed = set(), set()

    def _stored(self, since: int, before: int, most: int) -> list[tuple[int, str]]:
        skip, items = len(self._prefix), self._backing.scan(self._key(since, ""), self._key(before, ""), most)
        return [(int.from_bytes(key[skip : skip + 8]), key[skip + 8 :].decode()) for key, _ in items]

    def _key(self, at: int, name: str) -> bytes:
        return self._prefix + at.to_bytes(8) + name.encode()


class State:
    """`space` starts every key, so that stages can share a store. `values` is the union of the stored types."""

    def __init__(self, backing: Backing, space: bytes, values: Any) -> None:
        self.backing = backing
        self.timers = Timers(backing, space)
        self._value = msgspec.msgpack.Decoder(values)
        self._group = msgspec.msgpack.Decoder(dict[str, values])
        self.deleted: Changes = {}
        self.cached = 0
        self._prefix = space + b"g"
        self._groups: OrderedDict[str, Group] = OrderedDict()
        """Those that this batch has not touched, in order of their last use."""
        self._touched: dict[str, Group] = {}

    def decode_value(self, stored: bytes) -> Any:
        try:
            return self._value.decode(stored)
        except msgspec.ValidationError:
            return self._value.decode(_encode(_upgraded(msgspec.msgpack.decode(stored))))

    def decode_group(self, stored: bytes) -> dict[str, Any]:
        try:
            return self._group.decode(stored)
        except msgspec.ValidationError:
            values = msgspec.msgpack.decode(stored)
            return {name: self.decode_value(_encode(value)) for name, value in values.items()}

    def group(self, name: str, inline: int = 16) -> Group:
        """Do not keep a group across `take_changes`."""
        group = self._touched.get(name)
        if group is None:
            group = self._groups.pop(name, None) or Group(self, self._prefix + name.encode(), inline)
            self._touched[name] = group
        return group

    def group_names(self, prefix: str) -> list[str]:
        """Those that have been committed. It reads all their values, so it is for upgrades."""
        start = self._prefix + prefix.encode()
        keys = (key for key, _ in self.backing.scan(start, start + _WITHIN))
        return [key[len(self._prefix) :].decode() for key in keys if _WITHIN not in key]

    def values_holding(self, needle: bytes) -> Iterator[tuple[Group, str]]:
        """Every committed value that may hold these bytes, by its name in its group. It reads the whole state."""
        start = self._prefix
        while page := list(self.backing.scan(start, self._prefix + _WITHIN, _VALUES_AT_ONCE)):
            for key, stored in page:
                if needle in stored and stored != _SPILLED:
                    name, is_spilled, within = key.removeprefix(self._prefix).partition(_WITHIN)
                    group = self.group(name.decode())
                    yield from (
                        (group, one) for one in ([within.decode()] if is_spilled else self.decode_group(stored))
                    )
            start = page[-1][0] + b"\0"

    def take_changes(self) -> Changes:
        """The host must apply these to the backing store before the stage handles anything more."""
        changes, self.deleted = self.deleted, {}
        for name, group in self._touched.items():
            group.write(changes)
            self.cached += (size := group.size) - group.counted
            group.counted, self._groups[name] = size, group
        self._touched = {}
        self.timers.write(changes)
        while self.cached > _CACHED_VALUES:
            _, oldest = self._groups.popitem(last=False)
            self.cached -= oldest.counted
            oldest.release()
        return changes


def _upgraded(value: Any) -> Any:
    """A value does not say which format wrote it, so it is offered to every upgrade."""
    return formats.STATE.upgraded(value, 1) if isinstance(value, list) else value


class Uncommitted:
    """The changes since the last commit, on top of the committed state."""

    def __init__(self, committed: Backing) -> None:
        self._committed = committed
        self.changes: Changes = {}

    def apply(self, changes: Changes) -> None:
        self.changes |= changes

    def get(self, key: bytes) -> bytes | None:
        return self.changes[key] if key in self.changes else self._committed.get(key)

    def scan(self, start: bytes, stop: bytes, most: int = sys.maxsize) -> list[tuple[bytes, bytes]]:
        changed = {key: value for key, value in self.changes.items() if start <= key < stop}
        merged = dict(self._committed.scan(start, stop, min(most + len(changed), sys.maxsize))) | changed
        return sorted((key, value) for key, value in merged.items() if value is not None)[:most]


class SideBySide:
    """Several stores as one. A key starts with the `prefix` of its store."""

    _PREFIX_BYTES = 4

    def __init__(self, stores: Mapping[int, Uncommitted]) -> None:
        self._stores = {self.prefix(number): store for number, store in stores.items()}

    @classmethod
    def prefix(cls, number: int) -> bytes:
        return number.to_bytes(cls._PREFIX_BYTES)

    def apply(self, changes: Changes) -> None:
        size, stores = self._PREFIX_BYTES, self._stores
        for key, value in changes.items():
            stores[key[:size]].changes[key[size:]] = value

    def get(self, key: bytes) -> bytes | None:
        return self._stores[key[: self._PREFIX_BYTES]].get(key[self._PREFIX_BYTES :])

    def scan(self, start: bytes, stop: bytes, most: int = sys.maxsize) -> list[tuple[bytes, bytes]]:
        """Within one store."""
        prefix = start[: self._PREFIX_BYTES]
        items = self._stores[prefix].scan(start.removeprefix(prefix), stop.removeprefix(prefix), most)
        return [(prefix + key, value) for key, value in items]
