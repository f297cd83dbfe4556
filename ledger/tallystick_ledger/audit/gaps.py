"""The leaves of pruned entries. A log keeps only the roots of the subtrees that they fill.

A gap is cut at the size of each signed head, so every proof that could be made before can still be made.
"""

from bisect import bisect_right
from collections.abc import Iterator
from hashlib import sha256
from itertools import groupby

from tallystick_ledger.audit.log import NAMES, Log, Name
from tallystick_ledger.store import entry_lines
from tallystick_ledger.store.entry_lines import EntryLines

_LAST_RECEIPT = "select through, kept, leaves from entry.pruning order by n desc limit 1"


def survivors(source: EntryLines, through: int) -> tuple[str, int]:
    """A digest of the numbers of the logs' entries that are still stored, and their count."""
    digest, count = sha256(), 0
    for start, end in entry_lines.pages(0, through):
        numbers = source.logged(start, end)
        digest.update(b"".join(n.to_bytes(8) for n in numbers))
        count += len(numbers)
    return digest.hexdigest(), count


def leaves_through(log: Log, through: int) -> int:
    """How many leaves of the two logs, pruned or not, are for entries up to one that is past every gap."""
    return sum(log.size(name) - len(log.leaves(name, through, log.through())) for name in NAMES)


def problems(source: EntryLines, log: Log) -> Iterator[str]:
    """First closes the gaps of a prune that was cut short, unless that would hide an entry that went missing."""
    through, kept, leaves = next(iter(source.rows(_LAST_RECEIPT)), (0, sha256().hexdigest(), 0))
    if survivors(source, through)[0] != kept:
        yield "the entries from before the last prune are not those that it kept"
        return
    if sum(map(log.pruned, NAMES)) < leaves:
        with log.writing():
            for name in NAMES:
                _close(source, log, name, through)
        log.db.execute("vacuum")
    if (found := sum(map(log.pruned, NAMES))) != leaves:
        yield f"the logs lack {found:,} leaves, and the prunes account for {leaves:,}"


def _close(source: EntryLines, log: Log, name: Name, through: int) -> None:
    sizes = [size for (size,) in log.db.execute("select size from heads where log = ? order by size", [name])]
    log.store_tiles(name)
    subtree, spans = log.subtrees(name), list(log.gaps(name))
    for start, end in entry_lines.pages(0, through):
        stored = set(source.logged(start, end))
        places = [leaf.place for leaf in log.leaves(name, start, end) if leaf.n not in stored]
        for _, adjacent in groupby(enumerate(places), lambda pair: pair[1] - pair[0]):
            run = [place for _, place in adjacent]
            spans.append((run[0], run[-1] + 1))
    gaps = [(name, *node, subtree(*node)) for span in _joined(spans) for node in _subtrees(*span, sizes)]
    log.db.execute("delete from gaps where log = ?", [name])
    log.db.executemany("insert into gaps values (?, ?, ?, ?)", gaps)
    for _, start, stop, _ in gaps:
        log.db.execute(f"delete from {name} where place >= ? and place < ?", [start, stop])
        log.db.execute("delete from tiles where log = ? and start >= ? and start < ?", [name, start, stop])


def _joined(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, stop in sorted(spans):
        joined.append((joined.pop()[0] if joined and joined[-1][1] == start else start, stop))
    return joined


def _subtrees(start: int, stop: int, cuts: list[int]) -> Iterator[tuple[int, int]]:
    """The fewest full subtrees that cover a span and cross no cut."""
    while start < stop:
        following = bisect_right(cuts, start)
        room = min([stop, *cuts[following : following + 1]]) - start
        size = 1 << room.bit_length() - 1
        size = min(size, start & -start) if start else size
        yield start, start + size
        start += size
