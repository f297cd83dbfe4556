"""The two append-only logs of a ledger, in a file beside it: one leaf for each seal, and one for each other entry."""

import sqlite3
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from tallystick_ledger.audit import proofs
from tallystick_ledger.errors import LedgerError, QueryError
from tallystick_ledger.store import entry_lines
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.fresh_leaves import Leaves
from tallystick_schemas import formats, merkle
from tallystick_stream import sqlite_file
from tallystick_stream.sqlite_file import blob

FILE = "audit.sqlite"

Name = Literal["seals", "journal"]
NAMES: tuple[Name, ...] = get_args(Name)

DIGEST_BYTES, MARK_BYTES = 32, 4
_TILE = 256
_WAIT_SECONDS = 600
_CREATE = [
    *(
        f"create table {name} (place integer primary key, n integer, label text, hash blob, marks blob)"
        for name in NAMES
    ),
    "create table ledger (origin text, through integer)",
    "create table tiles (log text, start integer, hash blob, primary key (log, start)) without rowid",
    "create table heads (log text, size integer, note text, primary key (log, size))",
    "create table keys (key text unique)",
    *formats.LOG.statements(1),
    "insert into ledger values ('tallystick/' || lower(hex(randomblob(8))), 0)",
]


class Leaf(NamedTuple):
    n: int
    label: str
    """A seal's run, or another entry's table."""
    hash: bytes
    marks: bytes
    """The start of each digest in a seal's leaf. They prove nothing, and serve to name the entry that has changed."""
    place: int = -1
    """Its index, once it is in a log."""


def marks_of(leaf: bytes) -> bytes:
    return memoryview(leaf).cast("I")[:: DIGEST_BYTES // MARK_BYTES].tobytes()


def origin_of(ledger: str, name: Name) -> str:
    return ledger if name == "seals" else f"{ledger}/{name}"


class Log:
    """For one thread. Any number may be open on a folder."""

    def __init__(self, folder: Path, db: sqlite3.Connection) -> None:
        self.folder, self.db = folder, db
        self.origin: str = db.execute("select origin from ledger").fetchone()[0]

    @contextmanager
    def writing(self) -> Iterator[None]:
        self.db.execute("begin immediate")
        with self.db:
            yield

    def through(self) -> int:
        """The `n` of the last entry that was taken in."""
        return int(self.db.execute("select through from ledger").fetchone()[0])

    def has_signed(self) -> bool:
        """Whether this folder has had a key."""
        return self.db.execute("select 1 from keys").fetchone() is not None

    def size(self, name: Name) -> int:
        ends = f"select max(place) + 1 as stop from {name} union all select max(stop) from gaps where log = ?"
        return int(self.db.execute(f"select coalesce(max(stop), 0) from ({ends})", [name]).fetchone()[0])

    def gaps(self, name: Name) -> dict[tuple[int, int], bytes]:
        """The root of each subtree whose entries were pruned."""
        rows = self.db.execute("select start, stop, hash from gaps where log = ?", [name])
        return {(start, stop): hashed for start, stop, hashed in rows}

    def pruned(self, name: Name) -> int:
        """How many leaves the gaps stand for."""
        return sum(stop - start for start, stop in self.gaps(name))

    def extend(self, store: Store) -> None:
        """Take in the entries that were stored since the last time. A leaf, once written, is never made again."""
        last, fresh = store.last_entry, store.fresh_leaves.take()
        if self.through() < fresh.through:
            self._read_back(store, fresh.after)
            with self.writing():
                self._take_in(fresh)
        self._read_back(store, last)

    def leaves(self, name: Name, after: int, through: int) -> list[Leaf]:
        sql = f"select n, label, hash, marks, place from {name} where place >= ? and place < ? order by place"
        return [
            Leaf(*row) for row in self.db.execute(sql, [self.place(name, after + 1), self.place(name, through + 1)])
        ]

    def place(self, name: Name, n: int) -> int:
        """The index of the first leaf from entry `n` on that was not pruned."""
        size = self.size(name)

        def first_from(place: int) -> tuple[int, int]:
            sql = f"select n, place from {name} where place >= ? order by place limit 1"
            return self.db.execute(sql, [place]).fetchone() or (sys.maxsize, size)

        return first_from(bisect_left(range(size), n, key=lambda place: first_from(place)[0]))[1]

    def subtrees(self, name: Name) -> proofs.Subtree:
        """The roots of full tiles of leaves are stored, so that a head costs little more as the log grows."""
        tiles = self.db.execute("select start, hash from tiles where log = ?", [name])
        known = {(start, start + _TILE): hashed for start, hashed in tiles} | self.gaps(name)

        def subtree(start: int, stop: int) -> bytes:
            if (found := known.get((start, stop))) is None:
                found = self._root(name, start, stop) if stop - start <= _TILE else None
                if found is None:
                    if stop - start == 1:
                        raise QueryError(f"Leaf {start:,} of the {name} log was pruned, and no head ends there.")
                    middle = proofs.split(start, stop)
                    found = merkle.node_hash(subtree(start, middle), subtree(middle, stop))
                known[start, stop] = found
            return bytes(found)

        return subtree

    def store_tiles(self, name: Name) -> None:
        (start,) = self.db.execute(
            "select coalesce(max(start) + ?, 0) from tiles where log = ?", [_TILE, name]
        ).fetchone()
        start = max([start, *(stop - stop % _TILE for _, stop in self.gaps(name))])
        subtree = self.subtrees(name)
        for tile in range(start, self.size(name) - _TILE + 1, _TILE):
            self.db.execute("replace into tiles values (?, ?, ?)", [name, tile, subtree(tile, tile + _TILE)])

    def _root(self, name: Name, start: int, stop: int) -> bytes | None:
        """None if some of the leaves were pruned."""
        sql = f"select hash from {name} where place >= ? and place < ? order by place"
        hashes = [hashed for (hashed,) in self.db.execute(sql, [start, stop])]
        return merkle.root_of_hashes(hashes) if len(hashes) == stop - start else None

    def _read_back(self, store: Store, last: int) -> None:
        if (after := self.through()) >= last:
            return
        source = entry_lines.EntryLines(store)
        reach = source.reach(after, last)
        for start, end in entry_lines.pages(after, last):
            with self.writing():
                if (start := max(start, self.through())) < end:
                    seals = [(seal.n, seal.run or "", seal.leaf) for seal in source.seals(start, end, reach)]
                    self._take_in(Leaves(start, end, seals, list(source.journal_digests(start, end))))

    def _take_in(self, new: Leaves) -> None:
        """Another thread may have taken in some of them."""
        if (after := self.through()) < new.through:
            seals = ((n, run, merkle.leaf_hash(leaf), marks_of(leaf)) for n, run, leaf in new.seals if n > after)
            self._append("seals", seals)
            self._append("journal", ((n, table, digest, b"") for n, table, digest in new.journal if n > after))
            self.db.execute("update ledger set through = ?", [new.through])

    def _append(self, name: Name, leaves: Iterable[tuple[int, str, bytes, bytes]]) -> None:
        """Each is a `Leaf` without its place."""
        rows = (
            (place, n, label, blob(hashed), blob(marks))
            for place, (n, label, hashed, marks) in enumerate(leaves, self.size(name))
        )
        sqlite_file.insert(self.db, f"insert into {name} values {{}}", rows)


@contextmanager
def opened(folder: Path, store: Store | None = None) -> Iterator[Log]:
    """With a store, the log is first brought up to date with it."""
    with connected(folder / FILE) as db:
        log = Log(folder, db)
        if store is not None:
            log.extend(store)
        yield log


@contextmanager
def connected(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite_file.connect(path, formats.LOG, _CREATE, wait=_WAIT_SECONDS, refusal=LedgerError)) as db:
            yield db
    except sqlite3.Error as error:
        raise LedgerError(
            f"{path} could not be used: {error}. No entry is lost. "
            "Check the disk's free space and the file's permissions, or restore the file from a backup."
        ) from error


def keep_up(folder: Path, store: Store, say: Callable[[str], None]) -> None:
    """For whoever has just stored entries. Their work has succeeded, so a failure here is only told."""
    if store.last_entry:
        try:
            with opened(folder, store):
                pass
        except LedgerError as error:
            say(f"The newest entries are not in the audit log yet. {error}")
