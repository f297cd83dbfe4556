"""Handing the trust of a dataset's versions on to the runs that read them, again whenever it changes."""

from collections.abc import Iterator
from functools import partial
from hashlib import blake2b
from itertools import chain

from tallystick_schemas import partitions
from tallystick_schemas.partitions import WHOLE
from tallystick_stream.fold import trust
from tallystick_stream.fold.messages import encode
from tallystick_stream.fold.messages.between_subjects import Took
from tallystick_stream.fold.subjects import contents
from tallystick_stream.fold.subjects.lines import Lines
from tallystick_stream.fold.subjects.post import Post
from tallystick_stream.fold.subjects.takers import Span, Taker
from tallystick_stream.fold.subjects.timeline import Timeline
from tallystick_stream.fold.subjects.versions import FOR_EVER, Reading, Version
from tallystick_stream.fold.trust import SOUND, Trust


class Spread:
    """One dataset during one batch. Reads are numbered as they are first answered, so mostly in order of time."""

    def __init__(self, lines: Lines, post: Post) -> None:
        self._lines, self._post = lines, post
        self._changed: dict[str, int] = {}
        self._stale_bases: set[str] = set()
        self._troubled: set[str] = set()
        self._due: set[int] = set()
        self._last: dict[str, tuple[Version, Trust]] = {}
        """By partition, the content last worked out. An append needs only itself added to that."""

    def note(self, line: Timeline, version: Version) -> None:
        """A version is new, or its trust may have changed."""
        partition, at = version.use.partition, version.use.at
        self._changed[partition] = min(at, self._changed.get(partition, FOR_EVER))
        if partition in self._last and self._last[partition][0].use.at >= at:
            del self._last[partition]
        if line.head.floor is not None and at <= line.head.floor and line.index_of(version) is None:
            self._stale_bases.add(partition)
        found = contents.as_read(version)
        self._lines.head.was_loose |= bool(found.loose or found.unchecked)
        if found.spreads != version.is_troubled:
            version.is_troubled = found.spreads
            line.head.troubled += 1 if found.spreads else -1
        (self._troubled.add if line.head.troubled else self._troubled.discard)(partition)

    def note_cleared(self, since: int) -> None:
        self._changed[WHOLE] = min(since, self._changed.get(WHOLE, FOR_EVER))

    def take(self, taker: Taker, line: Timeline | None = None, reading: Reading | None = None) -> None:
        """Answer a read in its turn. A `reading` keeps its number, since it may be judged again."""
        self._post.plan(taker.at, partial(self._file, taker, line, reading))

    def since(self, time: int) -> list[tuple[int, Taker]]:
        found = []
        for number, taker in self._lines.takers(range(self._lines.head.takers, 0, -1)):
            if taker.latest < time:
                break
            found.append((number, taker))
        return found

    def refresh(self) -> None:
        """Find the reads that the changes bear on."""
        while self._stale_bases:
            contents.rebuild_base(self._lines(self._stale_bases.pop()))
        changed, self._changed = self._changed, {}
        first_of: dict[str, int] = {}
        for number, taker in self.since(min(changed.values())) if changed else ():
            if (name := taker.partition) not in first_of:
                near = [name] if self._lines.has_one_level(name) else changed
                times = (changed.get(other, FOR_EVER) for other in near if partitions.overlap(name, other))
                first_of[name] = min(times, default=FOR_EVER)
            if taker.until >= first_of[name] and number not in self._due:
                self._due.add(number)
                self._post.plan(taker.at, partial(self._answer, number))

    def _file(self, taker: Taker, line: Timeline | None, reading: Reading | None) -> None:
        lines = self._lines
        number = reading and reading.taker
        if not number:
            number = lines.head.takers = lines.head.takers + 1
            if line is not None and reading is not None:
                reading.taker = number
                line.save_reading(reading)
        _, before = next(lines.takers(range(number - 1, 0, -1)), (0, None))
        taker.latest = max(taker.until, before.latest) if before else taker.until
        lines.save_taker(number, taker)
        for later, other in lines.takers(range(number + 1, lines.head.takers + 1)):
            if other.latest >= taker.latest:
                break
            other.latest = taker.latest
            lines.save_taker(later, other)
        self._answer(number)

    def _answer(self, number: int) -> None:
        self._due.discard(number)
        taker = self._lines.taker(number)
        found = trust.merged(self._took(taker, span) for span in taker.spans)
        if (feeds := self._lines.head.feeds) is not None:
            fed = trust.merged(feeds.during(taker.at, taker.until))
            found = trust.merged((found, fed.passed_on(self._lines.name, WHOLE)))
        if (digest := int.from_bytes(blake2b(encode(found), digest_size=7).digest())) != taker.told:
            taker.told = digest
            self._lines.save_taker(number, taker)
            self._post.send(Took(taker.run, taker.id, taker.at, found))

    def _took(self, taker: Taker, span: Span) -> Trust:
        lines, level = self._lines, taker.partition
        found = self._of(level, taker, span)
        if lines.has_one_level(level):
            return found
        troubled = chain((name for name, until in lines.troubled().items() if until > span[0]), self._troubled)
        others = {name for name in troubled if name != level and partitions.covers(level, name)}
        others.update(name for name in lines.covering(level) if not self._has_outlived(level, name, span))
        found = trust.merged((found, *(self._of(name, taker, span) for name in others)))
        if lines.head.was_loose and not found.loose and not lines.is_written_as(level):
            loose = (self._of(name, taker, span).loose for name in self._likeliest_first(level))
            found = trust.merged((found, Trust(loose=next(filter(None, loose), None))))
        return found

    def _likeliest_first(self, level: str) -> Iterator[str]:
        recent = (change.partition for change in reversed(self._lines.rollup.changes))
        yield from (name for name in recent if partitions.covers(level, name))
        yield from self._lines.within(level)

    def _has_outlived(self, partition: str, coarser: str, span: Span) -> bool:
        """Whether a partition was overwritten after the last write to a coarser one."""
        last = next(self._lines(coarser).back_from(span[1]), None)
        if last is None:
            return self._lines(coarser).head.floor is None
        own = contents.parts(self._lines(partition), *span).versions
        return bool(own) and own[-1].is_overwrite and own[-1].use.at > last.use.at

    def _of(self, partition: str, taker: Taker, span: Span) -> Trust:
        line, cleared = self._lines(partition), self._lines.head.cleared
        if not line.head.versions:
            return SOUND
        absent = [serial for name, serial in taker.absent if name == partition]
        last = None if absent else self._last.get(partition)
        stop = last[0].serial if last and last[0].use.at <= span[0] else 0
        parts = contents.parts(line, *span, absent, stop, doubt=taker.doubt)
        if partition != WHOLE and -FOR_EVER < cleared <= span[0]:
            found = contents.trust_in(line, contents.after(line, parts, cleared))
        elif last and parts.versions and parts.versions[-1].serial == stop:
            found = trust.merged((last[1], *map(contents.as_read, parts.versions[:-1])))
        else:
            found = contents.trust_in(line, parts)
        is_sure = all(version.doubt_until <= span[0] or version.use.run == taker.run for version in parts.versions)
        is_plain = is_sure and not absent and cleared == line.head.last_retraction == -FOR_EVER
        if is_plain and parts.versions and parts.versions[0].is_append and parts.versions[0].use.at <= span[0]:
            self._last[partition] = (parts.versions[0], found)
        return found.passed_on(self._lines.name, partition)
