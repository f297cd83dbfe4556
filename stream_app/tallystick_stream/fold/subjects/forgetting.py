"""Letting go of what a dataset remembers of pruned runs."""

from tallystick_stream.fold.messages.orders import ForgetUses
from tallystick_stream.fold.subjects.lines import Lines
from tallystick_stream.fold.subjects.timeline import Timeline


def forget(lines: Lines, pruned: ForgetUses) -> None:
    runs = set(pruned.runs)
    lines.drop_takers(runs)
    summed = {(change.partition, change.serial) for change in lines.rollup.changes}
    for partition, serials in pruned.versions.items():
        line = lines(partition)
        if line.head.serial:
            _forget_reads(line, runs)
            # A state that was made again from a pruned ledger numbers its versions otherwise.
            theirs = [serial for serial in serials if (version := line.find(serial)) and version.use.run in runs]
            _forget_versions(line, theirs, {serial for name, serial in summed if name == partition})
            line.save_head()


def _forget_reads(line: Timeline, runs: set[str]) -> None:
    head = line.head
    for index in reversed(range(len(head.reads))):
        serial = head.reads[index]
        if line.reading(serial).read.run in runs and serial not in head.waiting_reads:
            line.drop_reading(serial)
            head.revisable_reads = [other for other in head.revisable_reads if other != serial]
            del head.reads[index], head.read_times[index]


def _forget_versions(line: Timeline, serials: list[int], summed: set[int]) -> None:
    """Those that a judgement may still look at wait for a later prune."""
    head = line.head
    in_use = {*head.versions, *head.suspects, *head.damaged, *summed, *(dispute.version for dispute in head.disputes)}
    in_use.update(line.reading(serial).opened for serial in head.reads)
    for version in map(line.version, {*head.versions, *head.damaged, *summed}):
        in_use.update(version.same_label, version.adjustments)
    pruned = {*head.pruned, *serials}
    head.pruned = sorted(pruned & in_use)
    for serial in pruned - in_use:
        line.delete(line.version(serial))
