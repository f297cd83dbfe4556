"""Choosing what a read is held against: its own partition, the sum of those within it, or nothing that anyone wrote."""

from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from tallystick_schemas import partitions
from tallystick_schemas.partitions import WHOLE
from tallystick_stream.fold.messages.to_subjects import Read
from tallystick_stream.fold.subjects import reads, rollup, sums, takers
from tallystick_stream.fold.subjects.contents import Doubt
from tallystick_stream.fold.subjects.lines import Lines
from tallystick_stream.fold.subjects.reads import SLACK, Judgement
from tallystick_stream.fold.subjects.rollup import Rollup
from tallystick_stream.fold.subjects.takers import Taker
from tallystick_stream.fold.subjects.versions import Reading


class Judged(NamedTuple):
    judgement: Judgement
    parts: Rollup | None = None
    """The partitions whose sum it was compared with."""


def judge(lines: Lines, reading: Reading, now: int, *, seeks_stale: bool) -> Judged:
    """Telling a stale read from a mismatch is dear, and of no use while either would have to wait."""
    read = reading.read
    if read.rule.expect == "any":
        return Judged(reads.NOT_COMPARED)
    line = lines(read.partition)
    is_source = min(line.head.first_write, lines.rollup.first_write) > read.at
    own = reads.judge(line, read, is_source=is_source, seeks_stale=seeks_stale)
    return _of_whole(lines, reading, own) if read.partition == WHOLE else _of_partition(lines, reading, own, now)


def _of_whole(lines: Lines, reading: Reading, own: Judgement) -> Judged:
    read, whole = reading.read, lines.rollup
    if whole.first_write > max(read.time, read.at) + SLACK or whole.last_write < whole.last_whole_write <= read.at:
        return Judged(own)
    summed = rollup.judge(whole, _sum(lines, whole, read), read, reading.serial, lines)
    is_recent = whole.first_write > read.started - SLACK or whole.last_whole_write > whole.last_write
    if summed.result != "matched" and (whole.first_write > read.at or (own.result == "matched" and is_recent)):
        return Judged(own)
    if summed.result in ("mismatched", "stale") and lines(WHOLE).head.first_write <= read.at:
        return Judged(reads.unchecked(read, "the dataset is written both by partition and with none"), whole)
    return Judged(summed, whole)


def _of_partition(lines: Lines, reading: Reading, own: Judgement, now: int) -> Judged:
    read = reading.read
    head = lines(read.partition).head
    if head.first_write > read.at and own.result != "matched":
        if (parts := lines.sum_of(read.partition, max(read.time, read.at) + SLACK, now)) is not None:
            summed = rollup.judge(parts, _sum(lines, parts, read), read, reading.serial, lines)
            lines.keep_opening(read.partition, parts.opening)
            if summed.result == "matched" or any(change.at <= read.at for change in parts.changes) or parts.horizon > 0:
                return Judged(
                    _unless_outdated(lines, read, summed, parts.changes[-1].at if parts.changes else 0), parts
                )
        is_unknown = head.floor is None and not (head.times and head.times[0] <= read.at)
        if is_unknown and lines.first_write <= read.at and read.figures.measures:
            unwritten = reads.unchecked(read, _nobody_wrote(lines, read))
            return Judged(replace(unwritten, opens=own.opens and lines.is_written_as(read.partition)))
    return Judged(_unless_outdated(lines, read, own, head.times[-1]) if head.times else own)


def _sum(lines: Lines, parts: Rollup, read: Read) -> sums.Sum:
    names = lines.within(read.partition) if read.figures.groups else []
    return sums.for_read(parts.tally, read, (lines(name).head.current for name in names))


def _unless_outdated(lines: Lines, read: Read, judgement: Judgement, last_change: int) -> Judgement:
    if judgement.result in ("mismatched", "stale") and last_change < lines.rollup.last_whole_write <= read.at + SLACK:
        return reads.unchecked(read, "the dataset has since been written with no partition")
    return judgement


def _nobody_wrote(lines: Lines, read: Read) -> str:
    nearest = lines.nearest(read.partition)
    hint = "it is written with no partition" if nearest is None else f"the nearest one written is {nearest}"
    return f"no job has written partition {read.partition} of {read.dataset}; {hint}"


def taken(lines: Lines, read: Read, judged: Judged | None) -> Taker:
    """`judged` is None for an input with no figures."""
    judgement, parts = judged or Judged(reads.NOT_COMPARED)
    line = lines(read.partition)
    if parts is None and (line.head.versions or lines.has_one_level(read.partition)):
        return takers.of_partition(line, read, judgement)
    changes = (parts or lines.rollup).changes
    near = (change for change in changes if change.at >= read.started - SLACK)
    later = [lines(change.partition).version(change.serial) for change in near]
    whole = list(islice(lines(WHOLE).back_from(read.at), 1))
    since, until = takers.window(
        read, [v for v in later + whole if partitions.overlap(read.partition, v.use.partition)]
    )
    spans, lacked = [(since, until)], list(judgement.absent)
    if parts is not None and judgement.result in ("mismatched", "stale"):
        spans = [(until, until)]
    elif parts is not None and later and not judgement.absent:
        spans = rollup.spans(parts, _sum(lines, parts, read), read, lines, since, until) or spans
        if (earlier := spans[0][1]) < since:
            # It lacks some writes from just before its run, but may hold those that changed no figure.
            lacked = [v for v in later if earlier < v.use.at <= until and v.before.total != v.content.total]
            spans = [(since, until)]
    absent = [(version.use.partition, version.serial) for version in lacked]
    return Taker(read.run, read.name, read.partition, read.at, spans, absent, doubt=Doubt.of(read))
