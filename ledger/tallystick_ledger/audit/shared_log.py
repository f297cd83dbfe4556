"""The logs that the servers of one ledger sign, so that a head from one of them holds for all.

Each server stores the entries in an order of its own, and has its own logs of them. The holder of the lease gives their
leaves one order. Every server keeps a copy of that, in a file of the same form as its own logs.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tallystick_ledger.audit import log, proofs, signing
from tallystick_ledger.audit.log import NAMES, Log, Name
from tallystick_ledger.audit.signed_notes import Head
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.store.database import Store

FILE = "shared-audit.sqlite"

_CACHE_KIB = 32 * 1024  # In a long log each new leaf lands on its own page of the index, and is looked for twice.
# `through` is that of the folder's own logs: each of their leaves up to it is in these.
_ABSENT = """
    select n, hash from own.{name} o where place >= ? and n not in (select value from json_each(?))
    and not exists (select 1 from main.{name} s where s.hash = o.hash) order by place limit ?
"""
_LACKING = "select count(*), min(place) from main.{name} where place >= ? and hash not in (select hash from own.{name})"


class SharedLog(Log):
    def __init__(self, own: Log, db: sqlite3.Connection) -> None:
        super().__init__(own.folder, db)
        self.own = own
        db.execute(f"pragma main.cache_size = -{_CACHE_KIB}")
        db.execute("attach ? as own", [str(own.folder / log.FILE)])
        for name in NAMES:
            db.execute(f"create index if not exists main.{name}_by_hash on {name} (hash)")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Unlike `begin immediate`, this leaves the attached file free."""
        self.db.execute("begin")
        with self.db:
            self.db.execute("update main.ledger set through = through")
            yield

    def extend(self, store: Store) -> None:
        """Leaves come by `append`, in the order that the holder has given them."""

    def has_signed(self) -> bool:
        return self.own.has_signed()

    def place(self, name: Name, n: int) -> int:
        sql = f"select min(place) from main.{name} where hash = (select hash from own.{name} where place = ?)"
        (found,) = self.db.execute(sql, [self.own.place(name, n)]).fetchone()
        return self.size(name) if found is None else int(found)

    def hashes(self, name: Name, start: int, stop: int) -> list[bytes]:
        sql = f"select hash from main.{name} where place >= ? and place < ? order by place"
        return [hashed for (hashed,) in self.db.execute(sql, [start, stop])]

    def absent(self, name: Name, most: int, unshared: list[int]) -> list[tuple[int, bytes]]:
        """The folder's first leaves that are not here yet, each after its entry's number."""
        start = self.own.place(name, self.through() + 1)
        return self.db.execute(_ABSENT.format(name=name), [start, json.dumps(unshared), most]).fetchall()

    def append(self, name: Name, start: int, hashes: list[bytes]) -> None:
        """Those that it has already must be the same."""
        with self.writing():
            known = self.hashes(name, start, start + len(hashes))
            if start > self.size(name) or known != hashes[: len(known)]:
                raise LedgerError(
                    f"The {name} log in {self.folder / FILE} is not the one that the other servers have. "
                    "Keep a copy of that file for the heads that it has signed, then delete it."
                )
            self._append(name, [(0, "", hashed, b"") for hashed in hashes[len(known) :]])

    def note_progress(self, unshared: list[int]) -> int:
        last = self.own.through()
        through = min([last, *(n - 1 for name in NAMES for n, _ in self.absent(name, 1, unshared))])
        self.db.execute("update main.ledger set through = ?", [through])
        return through

    def remember(self, keys: list[str], heads: list[tuple[Name, int, str]]) -> None:
        with self.writing():
            self.db.executemany("insert or ignore into main.keys values (?)", [(key,) for key in keys])
            self.db.executemany("insert or ignore into main.heads values (?, ?, ?)", heads)

    def problems(self, signed: signing.SignedHeads) -> Iterator[str]:
        """The folder's own logs must have been held against the entries, and be no older than these."""
        for name in NAMES:
            count, first = self.db.execute(_LACKING.format(name=name), [0]).fetchone()
            if (count := count - self.own.pruned(name)) > 0:
                yield f"{count:,} of the entries in the {name} log were edited or dropped here, the first at {first:,}"
            if name in signed.heads and not self._gives(name, Head.parse(signed.heads[name])):
                yield f"the leaves no longer give the root that was last signed for the {name} log"

    def _gives(self, name: Name, head: Head) -> bool:
        frontier = proofs.Frontier()
        for (hashed,) in self.db.execute(f"select hash from main.{name} where place < ? order by place", [head.size]):
            frontier.add(hashed)
        return (frontier.size, frontier.root()) == (head.size, head.root)


def exists(folder: Path) -> bool:
    return (folder / FILE).exists()


@contextmanager
def opened(own: Log) -> Iterator[SharedLog]:
    with log.connected(own.folder / FILE) as db:
        yield SharedLog(own, db)


def create(own: Log, origin: str | None, *, has_unshared: bool) -> None:
    """The folder that founds the logs gives all that it has, so the heads that it signed before stay good.

    One that was pruned no longer has every leaf, and one with entries of its own has some that every other server would
    seem to have lost. Either founds logs of another origin.
    """
    draft = own.folder / f"{FILE}.new"
    draft.unlink(missing_ok=True)
    with log.connected(draft) as db:
        if origin in (None, own.origin) and not has_unshared and not any(map(own.pruned, NAMES)):
            own.db.backup(db)
        db.execute("update ledger set origin = coalesce(?, origin)", [origin])
    draft.rename(own.folder / FILE)
