"""The leaves of the newest entries, hashed as they are stored and held until the logs take them.

`entry_lines` gives the same from the stored rows, at several times the cost. So whatever is in doubt here is dropped.
"""

import threading
from collections import defaultdict
from itertools import count
from typing import Any, NamedTuple

from tallystick_ledger.store.entry_lines import NOT_IN_THE_JOURNAL
from tallystick_ledger.store.respelling import Respelt
from tallystick_schemas.merkle import leaf_hash

_MOST_ENTRIES = 200_000
_MOST_OF_OPEN_RUNS = 200_000


class Leaves(NamedTuple):
    """Those of every entry past `after` and up to `through`, in order."""

    after: int
    through: int
    seals: list[tuple[int, str, bytes]]
    """Each one's `n`, run and leaf."""
    journal: list[tuple[int, str, bytes]]
    """Each one's `n`, table and digest."""


class FreshLeaves:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._leaves = Leaves(0, 0, [], [])
        self._runs = _OpenRuns()

    def take(self) -> Leaves:
        with self._lock:
            taken = self._leaves
            self._leaves = Leaves(taken.through, taken.through, [], [])
            return taken

    def is_half_full(self) -> bool:
        held = self._leaves
        return held.through - held.after > _MOST_ENTRIES // 2

    def note(self, after: int, through: int, added: dict[str, Respelt]) -> None:
        """For the writer, after its commit. The entries are numbered in the order of `added`."""
        with self._lock:
            held = self._leaves
            if held.through != after or self._runs.size > _MOST_OF_OPEN_RUNS:
                self._runs = _OpenRuns()
            if held.through != after or through - held.after > _MOST_ENTRIES:
                held = Leaves(after, after, [], [])
            if (new := self._hash(after, through, added)) is None:
                self._leaves = Leaves(through, through, [], [])
            else:
                held.seals.extend(new.seals)
                held.journal.extend(new.journal)
                self._leaves = held._replace(through=through)

    def _hash(self, after: int, through: int, added: dict[str, Respelt]) -> Leaves | None:
        journal: list[tuple[int, str, bytes]] = []
        sealed: list[tuple[int, Any, bytes]] = []
        first = after + 1
        for table, (text, rows) in added.items():
            if rows is None:
                self._runs = _OpenRuns()
                return None
            hashed = zip(count(first), rows, map(leaf_hash, text.split(b"\n")))
            if table == "seal":
                sealed += hashed
            elif table == "event":
                self._runs.add(self._runs.events, list(hashed))
            elif table == "check":
                checks = list(hashed)
                self._runs.add(self._runs.checks, [check for check in checks if check[1].scope == "run"])
                journal += [(n, table, digest) for n, row, digest in checks if row.scope != "run"]
            elif table not in NOT_IN_THE_JOURNAL:
                journal += [(n, table, digest) for n, _, digest in hashed]
            first += len(rows)
        seals = [(n, row.run, leaf) for n, row, digest in sealed if (leaf := self._runs.seal(row, digest))]
        return Leaves(after, through, seals, journal) if len(seals) == len(sealed) else None


class _OpenRuns:
    def __init__(self) -> None:
        self.events: dict[str, list[bytes]] = defaultdict(list)
        self.checks: dict[str, list[bytes]] = defaultdict(list)
        self.size = 0

    def add(self, by_run: dict[str, list[bytes]], hashed: list[tuple[int, Any, bytes]]) -> None:
        for _, row, digest in hashed:
            by_run[row.run].append(digest)
        self.size += len(hashed)

    def seal(self, row: Any, digest: bytes) -> bytes | None:
        """The leaf, unless the run began before these were noted. Its first entry is an event, so the count tells."""
        events, checks = self.events.pop(row.run, []), self.checks.pop(row.run, [])
        self.size -= len(events) + len(checks)
        return b"".join([digest, *events, *checks]) if row.run and len(events) == row.events else None
