"""The order of the embedded host's side effects, with the stores handed in.

1. The fold's state, the inbox positions and the batch's entries go to the state store, in one transaction.
   From here on the input is durable.
2. The entries go to the ledger, with the batch's number.
3. The state store forgets them, with the next commit.

After a crash between 1 and 2, the numbers differ, and 2 is done again.
"""

from collections.abc import Iterable
from typing import Protocol

import cramjam

from tallystick_ledger.errors import LedgerError
from tallystick_schemas import entries
from tallystick_stream.fold.messages import ToRuns
from tallystick_stream.fold.pipeline import Pipeline
from tallystick_stream.fold.state import Backing, Changes

BATCH = "batch"
_NUMBER, _ENTRIES, _POSITION = b"jnumber", b"jentries", b"p"


class StateStore(Backing, Protocol):
    def apply(self, changes: Changes) -> None: ...


class EntryStore(Protocol):
    def append(self, lines: list[bytes], positions: dict[str, int]) -> None: ...

    def positions(self) -> dict[str, int]: ...


class Committer:
    """After any exception, throw it away and make a new one."""

    def __init__(self, state: StateStore, ledger: EntryStore) -> None:
        self._state, self._ledger = state, ledger
        self._batch = int(state.get(_NUMBER) or 0)
        self._pipeline = Pipeline(state)
        self.router = self._pipeline.router
        stored, waiting = ledger.positions().get(BATCH, 0), state.get(_ENTRIES)
        if stored == self._batch - 1 and waiting is not None:
            ledger.append(bytes(cramjam.lz4.decompress_block(waiting)).split(b"\n"), {BATCH: self._batch})
        elif stored != self._batch:
            raise LedgerError(
                f"The folder's files do not belong together: state.sqlite is at batch {self._batch} and "
                f"ledger.duckdb at {stored}. Nothing was changed. Restore both from one backup."
            )

    def positions(self) -> dict[str, int]:
        """How far each inbox file has been read."""
        return {key[1:].decode(): int(value) for key, value in self._state.scan(_POSITION, _POSITION + b"\xff")}

    def commit(self, then: Iterable[ToRuns] = (), positions: dict[str, int | None] | None = None) -> None:
        """Fold what `router` holds, followed by the host's own messages."""
        effects = self._pipeline.fold(then)
        lines = [entries.encode(entry) for entry in effects.entries]
        changes = effects.changes
        for name, position in (positions or {}).items():
            changes[_POSITION + name.encode()] = None if position is None else b"%d" % position
        self._batch += bool(lines)
        changes[_NUMBER] = b"%d" % self._batch
        changes[_ENTRIES] = bytes(cramjam.lz4.compress_block(b"\n".join(lines))) if lines else None
        self._state.apply(changes)
        if lines:
            self._ledger.append(lines, {BATCH: self._batch})
