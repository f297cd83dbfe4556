"""One partition's versions in order of time, and the content that each left.

Only a window of recent versions is listed in the head. What came before is summed up as its `base`.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterator

from tallystick_schemas.figures.measures import Figures, combine, negate
from tallystick_stream.fold.messages.to_subjects import Read, Write
from tallystick_stream.fold.state import Group
from tallystick_stream.fold.subjects.versions import (
    FOR_EVER,
    Content,
    PartitionState,
    Reading,
    Serials,
    Version,
)

WINDOW = 100
LONGEST_WINDOW = 5_000
"""The window grows while a backlog may still hold earlier reads, or to keep a suspect version in view."""


class Timeline:
    """`changed` collects the versions that were altered, for the caller to publish."""

    def __init__(self, group: Group) -> None:
        self.group = group
        self.head: PartitionState = group.get("h") or PartitionState()
        self.changed: dict[int, Version] = {}
        self._history: list[Version] | None = None

    def save_head(self) -> None:
        self.group.put("h", self.head)

    def reading(self, serial: int) -> Reading:
        reading: Reading = self.group.get(f"r{serial}")
        return reading

    def save_reading(self, reading: Reading) -> None:
        self.group.put(f"r{reading.serial}", reading)

    def drop_reading(self, serial: int) -> None:
        self.group.put(f"r{serial}", None)

    def written_by(self, run: str, event: str) -> Version | None:
        serial: int | None = self.group.get(f"u{run}\0{event}")
        return None if serial is None else self.version(serial)

    def retracted_at(self, label: str) -> int | None:
        at: int | None = self.group.get("x" + label)
        return at

    def note_retraction(self, label: str, at: int) -> None:
        self.group.put("x" + label, max(at, self.retracted_at(label) or at))

    def spared_at(self, job: str) -> int:
        at: int | None = self.group.get("s" + job)
        return -FOR_EVER if at is None else at

    def note_spared(self, job: str, at: int) -> None:
        self.group.put("s" + job, max(at, self.spared_at(job)))

    def history(self) -> list[Version]:
        """Every write, and the opening balances in the window, in order."""
        if self._history is None:
            in_window = set(self.head.versions)
            older = (v for _, v in self.group.items("v") if v.serial not in in_window and isinstance(v.use, Write))
            self._history = [*sorted(older, key=_order), *map(self.version, self.head.versions)]
        return self._history

    def back_from(self, time: int, *, whole_history: bool = False) -> Iterator[Version]:
        """The versions up to a time, the latest first."""
        if not whole_history:
            return map(self.at, range(self.index_at(time), -1, -1))
        history = self.history()
        return map(history.__getitem__, range(bisect_right(history, time, key=lambda v: v.use.at) - 1, -1, -1))

    def is_before(self, version: Version, other: Version) -> bool:
        if version.use.at != other.use.at:
            return version.use.at < other.use.at
        return (self.index_of(version) or 0) < (self.index_of(other) or 0)

    def version(self, serial: int) -> Version:
        version: Version = self.group.get(f"v{serial}")
        return version

    def find(self, serial: int) -> Version | None:
        version: Version | None = self.group.get(f"v{serial}")
        return version

    def delete(self, version: Version) -> None:
        """One that has left the window."""
        self._label(version, add=False)
        self.group.put(f"v{version.serial}", None)
        self.group.put(f"u{version.use.run}\0{version.use.id}", None)
        self.head.troubled -= version.is_troubled
        self._history = None

    def at(self, index: int) -> Version:
        return self.version(self.head.versions[index])

    def content_at(self, index: int) -> Content:
        return self.head.base if index < 0 else self.at(index).content

    def index_at(self, time: int) -> int:
        """The index of the version that was current at a time, or -1."""
        return bisect_right(self.head.times, time) - 1

    def index_of(self, version: Version) -> int | None:
        index = self.index_at(version.use.at)
        while index >= 0 and self.head.times[index] == version.use.at:
            if self.head.versions[index] == version.serial:
                return index
            index -= 1
        return None

    def labelled(self, label: str) -> list[Version]:
        found: Serials | None = self.group.get("l" + label)
        return sorted(map(self.version, found.serials), key=_order) if found else []

    def next_serial(self) -> int:
        self.head.serial += 1
        return self.head.serial

    def keep(self, version: Version) -> None:
        """Store a change that has no bearing on its figures or its state."""
        self.group.put(f"v{version.serial}", version)

    def save(self, version: Version) -> None:
        self.keep(version)
        self.changed[version.serial] = version

    def add(self, version: Version) -> None:
        """List a new version. The contents from its time on are wrong until `recompute`."""
        head, use = self.head, version.use
        self.save(version)
        self._history = None
        if isinstance(use, Write):
            self.group.put(f"u{use.run}\0{use.id}", version.serial)
        if head.floor is not None and use.at < head.floor:
            self._add_to_base(version)
            return
        self._label(version, add=True)
        index = self.index_at(use.at) + 1
        while index and head.times[index - 1] == use.at and _comes_first(use, self.at(index - 1).use):
            index -= 1
        head.versions.insert(index, version.serial)
        head.times.insert(index, use.at)

    def remove(self, version: Version) -> None:
        if (index := self.index_of(version)) is not None:
            del self.head.versions[index], self.head.times[index]
            self._label(version, add=False)
            self._history = None

    def retract(self, version: Version, at: int) -> None:
        in_base = self.index_of(version) is None and version.use.at >= self.head.overwritten
        before = self._share_of_base(version)
        version.fate, version.fate_at = "retracted", at
        self.head.last_retraction = max(self.head.last_retraction, at)
        self.save(version)
        if in_base and version.is_append:
            self._shift_base(before, self._share_of_base(version))
        elif in_base:
            self.head.base = Content(Figures({}), False, self.head.base.epoch)

    def recompute(self, since: int) -> None:
        """Bring the contents up to date from a time on."""
        first = bisect_right(self.head.times, since - 1)
        content = self.content_at(first - 1)
        for index in range(first, len(self.head.versions)):
            version = self.at(index)
            if version.is_append and version.use.version is not None:
                self._find_replaced(version, content)
            before, content = content, self.apply(content, version) if version.counts else content
            if version.before != before or version.content != content:
                version.before, version.content = before, content
                self.save(version)

    def apply(self, content: Content, version: Version, flipped: Collection[int] = ()) -> Content:
        """The content after a version. `flipped` holds the serials of those taken to have gone the other way."""
        use = version.use
        if isinstance(use, Read):
            adjustments = set(version.adjustments) ^ {-serial for serial in flipped if serial < 0}
            parts = [self._adjustment(use, serial) for serial in adjustments]
            return Content(combine([use.figures, *parts]) if parts else use.figures, True, content.epoch)
        if not use.appends:
            return Content(use.figures, bool(use.figures.measures), version.serial)
        if version.lacks:
            return content
        parts = [use.figures] if content.figures is None else [content.figures, use.figures]
        for earlier in map(self.version, reversed(version.same_label)):
            if earlier.counts != (earlier.serial in flipped):
                parts.append(negate(earlier.use.figures))
                break
        figures = combine(parts)
        return Content(figures, content.known and bool(figures.measures), content.epoch)

    def trim(self, now: int) -> Iterator[Version]:
        """Yield each version as it leaves the window."""
        head = self.head
        while len(head.versions) > WINDOW + 1:
            oldest = self.at(0)
            needed = self.at(WINDOW // 2).use.received > now or oldest.serial in head.suspects
            if needed and len(head.versions) <= LONGEST_WINDOW:
                break
            head.base, head.floor = oldest.content, oldest.use.at
            if oldest.counts and not oldest.is_append:
                head.overwritten = oldest.use.at
            del head.versions[0], head.times[0]
            yield oldest

    def _adjustment(self, opening: Read, serial: int) -> Figures:
        append = self.version(serial).use
        return append.figures if append.at <= opening.at else negate(append.figures)

    def _find_replaced(self, version: Version, before: Content) -> None:
        earlier = [
            other
            for other in self.labelled(version.use.label)
            if version.can_repeat(other) and _order(other) < _order(version) and other.content.epoch == before.epoch
        ]
        if version.same_label != (serials := [other.serial for other in earlier]):
            version.same_label = serials
            self.save(version)
        # A retry that may itself not have landed leaves the attempts before it in doubt.
        replaced_at = version.doubt_until if version.counts else None
        for other in reversed(earlier):
            if other.replaced_at != replaced_at:
                other.replaced_at = replaced_at
                self.save(other)
            if other.counts:
                replaced_at = min(other.doubt_until, FOR_EVER if replaced_at is None else replaced_at)

    def _add_to_base(self, version: Version) -> None:
        """A write from before the window. If it was overwritten since, it changes nothing."""
        head = self.head
        before = self._share_of_base(version)
        self._label(version, add=True)
        version.content = Content(version.use.figures, not version.is_append, -1)
        if version.use.at < head.overwritten:
            return
        if version.is_append:
            version.content = Content(version.use.figures, False, head.base.epoch)
            self._shift_base(before, self._share_of_base(version))
        else:
            # What was appended between it and the window can no longer be told apart.
            head.base, head.overwritten = Content(Figures({}), False, version.serial), version.use.at

    def _share_of_base(self, append: Version) -> Figures | None:
        shares = [
            version.use.figures
            for version in self.labelled(append.use.label)
            if append.can_repeat(version) and version.counts and not version.lacks
            if version.content.epoch == self.head.base.epoch and self.index_of(version) is None
        ]
        return shares[-1] if shares else None

    def _shift_base(self, old: Figures | None, new: Figures | None) -> None:
        base = self.head.base
        parts = [part for part in (base.figures, new, old and negate(old)) if part is not None]
        if parts:
            figures = combine(parts)
            self.head.base = Content(figures, base.known and bool(figures.measures), base.epoch)

    def _label(self, version: Version, *, add: bool) -> None:
        key = "l" + version.use.label
        found: Serials = self.group.get(key) or Serials([])
        others = [serial for serial in found.serials if serial != version.serial]
        found.serials = [*others[-WINDOW:], version.serial] if add else others
        self.group.put(key, found if found.serials else None)


def _order(version: Version) -> tuple[int, int, int]:
    return version.use.at, version.use.received, version.serial


def _comes_first(use: Write | Read, other: Write | Read) -> bool:
    """Break a tie in time."""
    if use.run == other.run:
        return use.order < other.order
    if isinstance(use, Read) != isinstance(other, Read):
        return isinstance(use, Write)
    return use.received < other.received
