"""The order of the embedded host's side effects, with the stores handed in.

1. The fold's state, the inbox positions and the batch's entries go to the state store, in one transaction.
   From here on the input is durable.
2. The entries go to the ledger, with the batch's number. Too many for its memory go in parts, each with a count of
   the lines stored so far.
3. The state store forgets them, with the next commit.

After a crash between 1 and 2, the numbers differ, and 2 is done again from where it stopped.
"""

import time
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import accumulate, chain
from typing import Protocol

import cramjam

from tallystick_ledger.errors import LedgerError, StateLost
from tallystick_ledger.store.ledger import EntrySink
from tallystick_schemas import entries
from tallystick_schemas.limits import MIB
from tallystick_stream.fold.messages import ToRuns
from tallystick_stream.fold.pipeline import Pipeline
from tallystick_stream.fold.quarantine import GuardedRouter, GuardedStage
from tallystick_stream.fold.state import Backing, Changes, Uncommitted

BATCH, _LINES = "batch", "lines of the next batch"
_NUMBER, _ENTRIES, _POSITION = b"jnumber", b"jentries", b"p"
WAY_OUT = (
    "The entries are intact, but no new event is checked until `tallystick rebuild` makes the file again from them. "
    "Or restore the folder from a backup."
)
_PART_BYTES = 16 * MIB


class StateStore(Backing, Protocol):
    def apply(self, changes: Changes) -> None: ...

    def reading(self) -> AbstractContextManager[None]: ...


class Committer:
    """After any exception, throw it away and make a new one."""

    def __init__(self, state: StateStore, ledger: EntrySink, part_bytes: int = _PART_BYTES) -> None:
        self._state, self._ledger, self._part_bytes = state, ledger, part_bytes
        self._batch = int(state.get(_NUMBER) or 0)
        self._uncommitted = Uncommitted(state)
        self._fold = GuardedStage(Pipeline, self._uncommitted, lambda found, _: list(map(entries.encode, found)))
        self.router = GuardedRouter()
        stored, waiting = ledger.positions().get(BATCH, 0), state.get(_ENTRIES)
        done = ledger.positions().get(_LINES, 0)
        if stored == self._batch - 1 and waiting is not None:
            self._store(bytes(cramjam.lz4.decompress_block(waiting)).split(b"\n"), done)
        elif stored > self._batch or (stored == self._batch and done):
            raise StateLost(f"state.sqlite is missing, or older than ledger.duckdb. {WAY_OUT}")
        elif stored != self._batch:
            raise LedgerError(
                f"The folder's files do not belong together: state.sqlite is at batch {self._batch} and "
                f"ledger.duckdb at {stored}, so entries are missing. Nothing was changed. Restore both from one backup."
            )

    def positions(self) -> dict[str, int]:
        """How far each inbox file has been read."""
        return {key[1:].decode(): int(value) for key, value in self._state.scan(_POSITION, _POSITION + b"\xff")}

    def commit(self, then: Iterable[ToRuns] = (), positions: dict[str, int | None] | None = None) -> None:
        """Fold what `router` holds, followed by the host's own messages."""
        messages, strays = self.router.take()
        with self._state.reading():
            folded = self._fold.fold([*messages, *then], time.time_ns() // 1000)
        lines = list(chain(map(entries.encode, strays), *folded))
        changes, self._uncommitted.changes = self._uncommitted.changes, {}
        for name, position in (positions or {}).items():
            changes[_POSITION + name.encode()] = None if position is None else b"%d" % position
        self._batch += bool(lines)
        changes[_NUMBER] = b"%d" % self._batch
        changes[_ENTRIES] = bytes(cramjam.lz4.compress_block(b"\n".join(lines))) if lines else None
        self._state.apply(changes)
        self._store(lines, 0)

    def _store(self, lines: list[bytes], done: int) -> None:
        for start, stop in cuts(lines, self._part_bytes, done):
            positions = {_LINES: stop} if stop < len(lines) else {BATCH: self._batch, _LINES: 0}
            self._ledger.append(lines[start:stop], positions)


def join(state: StateStore, ledger: EntrySink, lines: list[bytes]) -> None:
    """Make a new state the ledger's own, with these entries as its last batch."""
    batch = ledger.positions().get(BATCH, 0) + 1
    state.apply({_NUMBER: b"%d" % batch})
    ledger.append(lines, {BATCH: batch, _LINES: 0})


def cuts(pieces: list[bytes], most_bytes: int, start: int = 0) -> Iterator[tuple[int, int]]:
    """Where each slice starts and stops. One is larger than `most_bytes` only if it is a single piece."""
    offsets = list(accumulate(map(len, pieces), initial=0))
    while start < len(pieces):
        stop = max(bisect_right(offsets, offsets[start] + most_bytes) - 1, start + 1)
        yield start, stop
        start = stop
