"""Which changes are news, and which are history that a rebuild, a restored backup or a new folder brings again.

The outbox keeps these positions for each kind of change. Times are the fold's, so a replay gives the same ones.

- `place KIND`, `time KIND`: the number and the time of the last entry that was read.
- `heard KIND`: the latest time among those read.
- `floor KIND`, `floor KIND RECEIVER`: a change up to this time is history.
- `marked KIND RECEIVER`: the last mark that this outbox wrote. A later one was written by another life of it.
- `seals RECEIVER`: a checksum of the patterns that it subscribes to.
"""

import zlib

from tallystick_ledger.notify import rules
from tallystick_ledger.notify.notices import Memory
from tallystick_ledger.notify.outbox import Batch, Outbox
from tallystick_ledger.notify.settings import Settings
from tallystick_ledger.notify.watermarks import LedgerWatermarks, Mark, Watermarks
from tallystick_ledger.queries.changes import Change, Kind
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.store.database import Store
from tallystick_schemas import times

KINDS: tuple[Kind, ...] = ("alert", "seal")

_NOT_FOLLOWED = -1
# Partitions are not read in step, so a seal that the last holder had not seen may be this much older than one it had.
_DISORDER_SECONDS = 6 * 3600
_BEFORE_TIME = "select min(n) - 1 from entry.seal where sealed >= make_timestamp(?::bigint)"
_TIME_OF_ENTRY = {
    "alert": "select epoch_us(changed) from entry.alert where n = ?",
    "seal": "select epoch_us(sealed) from entry.seal where n = ?",
}


def time_of(row: Row) -> int:
    return times.micros(times.parse(row.get("changed") or row["sealed"]))


class Progress:
    def __init__(
        self, store: Store, outbox: Outbox, settings: Settings, marks: Watermarks, is_inherited: bool = False
    ) -> None:
        self._store, self._outbox, self._receivers, self._marks = store, outbox, settings.receivers, marks
        self._written: dict[str, Mark] = {}
        has_subscribers = any(receiver.seals for receiver in settings.receivers.values())
        self.kinds = KINDS if has_subscribers else KINDS[:1]
        with outbox.batch() as batch:
            Memory(batch.db).prepare()
            for kind in self.kinds:
                self._resume(batch, kind, is_inherited)
            if not has_subscribers:
                batch.set_position("place seal", _NOT_FOLLOWED)
            for name, receiver in settings.receivers.items():
                patterns = zlib.crc32(repr(receiver.seals).encode())
                if is_inherited and batch.position(f"seals {name}") != patterns:
                    batch.set_position(f"floor seal {name}", self._reached(batch, "seal", name))
                batch.set_position(f"seals {name}", patterns)

    def place(self, kind: Kind) -> int:
        return self._outbox.position(f"place {kind}") or 0

    def advance(self, batch: Batch, changes: list[Change]) -> None:
        last = changes[-1]
        batch.set_position(f"place {last.kind}", last.place)
        batch.set_position(f"time {last.kind}", time_of(last.row))
        heard = max(batch.position(f"heard {last.kind}") or 0, *(time_of(change.row) for change in changes))
        batch.set_position(f"heard {last.kind}", heard)
        if last.kind == "seal":
            batch.forget("seal ", heard / times.SECOND - 2 * _DISORDER_SECONDS)

    def floors(self, batch: Batch, kind: Kind) -> dict[str, int]:
        general = batch.position(f"floor {kind}") or 0
        return {name: batch.position(f"floor {kind} {name}") or general for name in self._receivers}

    def read_marks(self) -> None:
        """Once, before anything is sent."""
        for name, receiver in self._receivers.items():
            mark = self._marks.read(receiver)
            with self._outbox.batch() as batch:
                if any(time > (batch.position(f"marked {kind} {name}") or 0) for kind, time in mark.items()):
                    self._adopt(batch, name, mark)

    def write_marks(self) -> None:
        """For each receiver that is owed nothing. Servers on Kafka share the whole outbox instead."""
        if not isinstance(self._marks, LedgerWatermarks):
            return
        for name, receiver in self._receivers.items():
            with self._outbox.batch() as batch:
                mark = {kind: self._reached(batch, kind, name) for kind in self.kinds}
                if mark == self._written.get(name) or batch.has_waiting(name) or Memory(batch.db).has_news(name):
                    continue
                # Ours comes first: the other way round, a crash in between would look like a restored backup.
                for kind, time in mark.items():
                    batch.set_position(f"marked {kind} {name}", time)
            self._marks.write(receiver, mark)
            self._written[name] = mark

    def _reached(self, batch: Batch, kind: Kind, name: str) -> int:
        return max(batch.position(f"heard {kind}") or 0, self.floors(batch, kind)[name])

    def _resume(self, batch: Batch, kind: Kind, is_inherited: bool) -> None:
        place = batch.position(f"place {kind}")
        if place is None or place == _NOT_FOLLOWED:
            # Of a ledger that folds its own events, nobody else can have told. What still fires there is news.
            since = self._marks.shared_before
            floor = since or (0 if kind == "alert" else self._outbox.clock())
            batch.set_position(f"floor {kind}", int(floor * times.SECOND))
            batch.set_position(f"place {kind}", self._place_of_seals(floor) if kind == "seal" else 0)
            batch.set_position(f"time {kind}", 0)
            return
        if is_inherited:
            if kind == "seal":  # Alerts are compared with the notices instead.
                heard = max(batch.position(f"{which} seal") or 0 for which in ("heard", "floor"))
                batch.set_position("place seal", self._place_of_seals(heard / times.SECOND - _DISORDER_SECONDS))
            return
        time = batch.position(f"time {kind}")
        is_same = not time or self._store.query(_TIME_OF_ENTRY[kind], [place]).rows == [[time]]
        if not is_same or place > self._store.last_entry:
            self._start_again(batch, kind)

    def _place_of_seals(self, since: float) -> int:
        last = self._store.last_entry
        ((place,),) = self._store.rows(_BEFORE_TIME, [int(since * times.SECOND)])
        return last if place is None else min(int(place), last)

    def _start_again(self, batch: Batch, kind: Kind) -> None:
        """The ledger is not the one that was being read, so its entries have other numbers."""
        for name in self._receivers:
            batch.set_position(f"floor {kind} {name}", self._reached(batch, kind, name))
        batch.set_position(f"place {kind}", 0)
        batch.set_position(f"time {kind}", 0)

    def _adopt(self, batch: Batch, name: str, mark: Mark) -> None:
        for kind, time in mark.items():
            batch.set_position(f"floor {kind} {name}", time)
            batch.set_position(f"marked {kind} {name}", time)
        if all((batch.position(f"heard {kind}") or 0) <= mark.get(kind, 0) for kind in self.kinds):
            batch.withdraw(name)
        memory = Memory(batch.db)
        for notice in memory.of_receiver(name):
            if time_of(notice.row) <= mark.get("alert", 0):
                memory.change(notice, rules.settle(notice))
