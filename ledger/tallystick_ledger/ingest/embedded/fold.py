"""The fold on a folder that this process holds."""

import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tallystick.delivery import spool
from tallystick_ledger.errors import LedgerError, StateLost
from tallystick_ledger.ingest.embedded.commit import WAY_OUT, Committer, cuts
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.folder import Folder
from tallystick_schemas.formats import NewerFormat
from tallystick_schemas.limits import MIB
from tallystick_schemas.submission import Channel, Receipt
from tallystick_stream import sqlite_file
from tallystick_stream.fold.clock import SET_BACK
from tallystick_stream.fold.messages import ToRuns
from tallystick_stream.fold.messages.base import ServerAlive, Tick
from tallystick_stream.fold.messages.orders import Order
from tallystick_stream.fold.messages.to_runs import Died
from tallystick_stream.sqlite_state import Disk

# A commit is held in memory, and its entries can be twenty times the size of its events.
_COMMIT_BYTES = 4 * MIB


class Embedded:
    """For one thread at a time."""

    def __init__(self, folder: Folder, store: Store) -> None:
        self._folder, self._store = folder, store
        self._inbox = spool.Reader(folder.inbox)
        self._disk: Disk | None = None
        self._committer: Committer | None = None
        self._last = 0

    def submit(self, requests: list[tuple[list[bytes], Channel, str | None]]) -> list[Receipt]:
        """Fold the messages of several requests, in one commit if they are small. Time waits for the next `tick`."""
        receipts, size = [Receipt() for _ in requests], 0
        with self._committing() as committer:
            for receipt, (messages, door, sender) in zip(receipts, requests, strict=True):
                for start, part, part_size in _parts(messages):
                    if size and size + part_size > _COMMIT_BYTES:
                        committer.commit()
                        size = 0
                    receipt.extend(committer.router.route(part, self._now(len(part)), door, sender), start)
                    size += part_size
            committer.commit()
        return receipts

    def reject(self, refused: list[tuple[bytes, str]], sender: str | None) -> None:
        with self._committing() as committer:
            for message, reason in refused:
                committer.router.reject(message, reason, self._now(), sender=sender)
            committer.commit()

    def order(self, orders: Sequence[Order]) -> None:
        with self._committing() as committer:
            committer.commit(orders)

    def read_inbox(self, progress: Callable[[int], None] | None = None) -> int:
        """Fold all that jobs have written, and return how many lines that was."""
        count = 0
        with self._committing() as committer:
            for batch in self._inbox.batches(committer.positions()):
                for line in batch.lines:
                    if line.problem is None:
                        committer.router.route_record(line.data, line.received)
                    else:
                        committer.router.reject(line.data, line.problem, line.received)
                committer.commit(positions=batch.positions)
                count += len(batch.lines)
                if progress is not None:
                    progress(len(batch.lines))
        return count

    def tick(
        self, *, serving: bool = False, longest_gap: int | None = None, progress: Callable[[int], None] | None = None
    ) -> None:
        """Fold the inbox, then move the time to when that began, so that no deadline overtakes what had been sent."""
        now = self._now()
        with self._committing():
            dead = self._inbox.dead_runs()
        self.read_inbox(progress)
        then: list[ToRuns] = [Died(claim.run, now) for claim in dead]
        then += [ServerAlive(now)] if serving else []
        with self._committing() as committer:
            committer.commit([*then, Tick(now, longest_gap=longest_gap)])
        for claim in dead:
            claim.forget()

    def check_state(self) -> None:
        """Reads all of it, so it finds damage that folding has not yet met."""
        with self._committing():
            if self._disk is not None and not self._disk.is_whole():
                raise StateLost(f"{self._folder.state} is damaged. {WAY_OUT}")

    def close(self) -> None:
        self._committer = None
        if self._disk is not None:
            self._disk.close()
            self._disk = None

    def _now(self, count: int = 1) -> int:
        """Reserve a microsecond for each message, so that no two share one."""
        now = time.time_ns() // 1000
        if now > self._last - SET_BACK:
            now = max(now, self._last + 1)
        self._last = now + count
        return now

    @contextmanager
    def _committing(self) -> Iterator[Committer]:
        try:
            self._disk = self._disk or Disk(self._folder.state, durable=True)
            self._committer = self._committer or Committer(self._disk, self._store)
            yield self._committer
        except NewerFormat as error:
            self.close()
            raise LedgerError(str(error)) from None
        except sqlite3.Error as error:
            self.close()
            if sqlite_file.is_damage(error):
                raise StateLost(f"{self._folder.state} is damaged: {error}. {WAY_OUT}") from error
            raise LedgerError(
                f"{self._folder.state} could not be written: {error}. Nothing that was accepted is lost. "
                "Check the disk's free space and the folder's permissions, and try again."
            ) from error
        except BaseException:
            self.close()
            raise


def _parts(messages: list[bytes]) -> Iterator[tuple[int, list[bytes], int]]:
    """Each with the index of its first message, and its size."""
    for start, stop in cuts(messages, _COMMIT_BYTES):
        part = messages[start:stop]
        yield start, part, sum(map(len, part))
