"""The outbox's SQLite file: messages, how far their maker has read, and how each destination stands."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from tallystick_ledger.errors import LedgerError
from tallystick_schemas import formats
from tallystick_stream import sqlite_file

_KEYS_KEPT_SECONDS = 30 * 86_400
_TABLES = """
create table messages (
    serial integer primary key, destination text not null, key text not null, lane text, body blob not null,
    created real not null, due real not null, attempts integer not null default 0,
    state text not null default 'waiting', error text, unique (destination, key)
);
create index by_due on messages (destination, due) where state = 'waiting';
create index by_lane on messages (destination, lane, serial) where state = 'waiting';
create index by_age on messages (state, created);
create table positions (name text primary key, position integer not null);
create table pauses (destination text primary key, failures integer not null, until real not null);
"""
_NEXT = """
    select destination, key, body, created, due, attempts from messages m
    where destination = ? and state = 'waiting' and not exists (
        select 1 from messages e
        where e.destination = m.destination and e.state = 'waiting' and e.lane = m.lane and e.serial < m.serial
    )
    order by due, serial limit 1
"""
_BACKLOGS = """
    select destination, sum(state = 'waiting'), sum(state = 'dropped'), min(iif(state = 'waiting', created, null))
    from messages where state in ('waiting', 'dropped') group by destination
"""


class Message(NamedTuple):
    destination: str
    key: str
    body: bytes
    created: float = 0
    due: float = 0
    attempts: int = 0
    """How many have failed so far."""

    @property
    def id(self) -> str:
        """The same on every attempt, and fit for a header or a URL."""
        return "msg_" + sha256(f"{self.destination}\0{self.key}".encode()).hexdigest()[:32]


class Backlog(NamedTuple):
    waiting: int = 0
    dropped: int = 0
    oldest: float | None = None
    """When the oldest waiting message was made."""


class Batch:
    """One transaction. A maker of messages may keep tables of its own in `db`."""

    def __init__(self, db: sqlite3.Connection, now: float) -> None:
        self.db, self._now = db, now
        self.destinations: set[str] = set()

    def enqueue(self, destination: str, key: str, body: bytes, *, lane: str | None = None, due: float = 0) -> bool:
        """Return False, and do nothing, if the destination has had this key in the last 30 days.

        Messages of one lane leave in order. Any other may overtake one that keeps failing.
        """
        self.destinations.add(destination)
        added = self.db.execute(
            "insert or ignore into messages (destination, key, lane, body, created, due) values (?, ?, ?, ?, ?, ?)",
            (destination, key, lane, body, self._now, max(due, self._now)),
        )
        return added.rowcount == 1

    def has_waiting(self, destination: str) -> bool:
        found = self.db.execute("select 1 from messages where destination = ? and state = 'waiting'", (destination,))
        return found.fetchone() is not None

    def withdraw(self, destination: str) -> None:
        """Forget the waiting messages, which the destination has had by another way."""
        self.db.execute("delete from messages where destination = ? and state = 'waiting'", (destination,))

    def forget(self, start: str, before: float) -> None:
        """Drop the keys with this start of the messages that were made before then, and have been sent."""
        self.db.execute(
            "delete from messages where state = 'sent' and created < ? and key glob ?", (before, f"{start}*")
        )

    def position(self, name: str) -> int | None:
        row = self.db.execute("select position from positions where name = ?", (name,)).fetchone()
        return None if row is None else int(row[0])

    def set_position(self, name: str, position: int) -> None:
        self.db.execute("replace into positions values (?, ?)", (name, position))


class Outbox:
    """Any thread may use it. Only the process that holds the ledger's folder, or sends for it, should open it."""

    def __init__(self, path: Path, clock: Callable[[], float] = time.time) -> None:
        self.path, self.clock = path, clock
        self._lock = threading.RLock()
        self._listeners: list[Callable[[str], None]] = []
        with self._explaining():
            self._db = sqlite_file.connect(path, formats.OUTBOX, _TABLES.split(";"), wait=30, refusal=LedgerError)
            self._db.execute("pragma journal_mode = wal")

    @contextmanager
    def batch(self) -> Iterator[Batch]:
        """All that is done in the block is stored, or none of it."""
        with self._lock, self._explaining(), self._db:
            self._db.execute("begin immediate")
            batch = Batch(self._db, self.clock())
            yield batch
        for destination in batch.destinations:
            for listener in self._listeners:
                listener(destination)

    def position(self, name: str) -> int | None:
        with self.batch() as batch:
            return batch.position(name)

    def on_enqueue(self, listener: Callable[[str], None]) -> None:
        self._listeners.append(listener)

    def next(self, destination: str) -> Message | None:
        """The message to try next. Its `due` may lie ahead."""
        with self.batch() as batch:
            row = batch.db.execute(_NEXT, (destination,)).fetchone()
            pause = batch.db.execute("select until from pauses where destination = ?", (destination,)).fetchone()
        if row is None:
            return None
        message = Message(*row)
        return message._replace(due=max(message.due, pause[0])) if pause else message

    def finish(self, message: Message, error: str | None = None) -> None:
        """It was taken or, with an error, given up. A dropped message keeps its body, for whoever looks into it."""
        with self.batch() as batch:
            batch.db.execute(
                "update messages set state = iif(?1 is null, 'sent', 'dropped'), error = ?1, "
                "body = iif(?1 is null, x'', body) where destination = ?2 and key = ?3",
                (error, message.destination, message.key),
            )
            if error is None:
                batch.db.execute("delete from pauses where destination = ?", (message.destination,))
            batch.db.execute(
                "delete from messages where state in ('sent', 'dropped') and created < ?",
                (self.clock() - _KEYS_KEPT_SECONDS,),
            )

    def postpone(self, message: Message, error: str, seconds: float, pause: Callable[[int], float]) -> None:
        """Try the message again in so many seconds. `pause` gives the destination's rest, by its failures in a row."""
        with self.batch() as batch:
            batch.db.execute(
                "update messages set attempts = attempts + 1, error = ?, due = ? where destination = ? and key = ?",
                (error, self.clock() + seconds, message.destination, message.key),
            )
            row = batch.db.execute("select failures from pauses where destination = ?", (message.destination,))
            failures = 1 + next(row, (0,))[0]
            until = self.clock() + pause(failures)
            batch.db.execute("replace into pauses values (?, ?, ?)", (message.destination, failures, until))

    def backlogs(self) -> dict[str, Backlog]:
        with self.batch() as batch:
            return {name: Backlog(*figures) for name, *figures in batch.db.execute(_BACKLOGS)}

    def close(self) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise LedgerError(
                f"{self.path} could not be used: {error}. Check the disk's free space and the folder's permissions."
            ) from error
