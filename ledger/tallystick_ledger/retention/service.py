"""The order of a prune and of a redaction.

Each is first folded, which makes it an entry that every server gets. Each ledger then carries it out on its own copy,
in steps that can be done again, so after a kill the next try, or a running server, finishes it.
"""

import logging
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path

from msgspec import Struct

from tallystick_ledger.audit import gaps, log
from tallystick_ledger.audit.removals import ERASED_THROUGH
from tallystick_ledger.audit.service import Audit
from tallystick_ledger.errors import LedgerError, QueryError
from tallystick_ledger.ingest.source import EMBEDDED, FED_BY
from tallystick_ledger.periodic import repeating
from tallystick_ledger.retention import choosing, dropping, erasing, traces
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.entry_lines import EntryLines
from tallystick_ledger.store.folder import Folder
from tallystick_ledger.store.receipts import PruningEntry
from tallystick_schemas import times
from tallystick_stream import sqlite_file
from tallystick_stream.fold.messages.orders import Order, Prune, Redact

_WAIT_SECONDS, _SECONDS_BETWEEN_LOOKS = 60, 2
_RUNS_AT_ONCE, _ORDERS_AT_ONCE = 200_000, 2_000
_REWRITTEN_THROUGH, _DEAD_ENTRIES = "rewritten through", "dead entries"
_ARCHIVE = "archive for "
_MOST_DEAD = 0.05
"""The share of dropped entries at which the file is written afresh."""

_OPEN_HORIZONS = """
    select n, horizon, received from entry.horizon
    where n not in (select horizon from entry.pruning where is_last) order by n
"""
_TO_ERASE = """
    select run, epoch_us(max(received)) from entry.redaction
    where n > $1 or run in (
        select run from entry.alert where n > $1 union all select run from entry.stray where n > $1
        union all select run from entry.records where n > $1 union all select run from entry.failure where n > $1
        union all select redaction.run from entry.redaction, entry.trust told
        where told.n > $1 and contains(told.reason, 'in run ' || redaction.run || ' of ')
    )
    group by run
"""
_ENTERED = """
    from (select received from entry.horizon union all select received from entry.redaction)
    where epoch_us(received) = $1
"""
_ANY_REDACTION = "select n from entry.redaction limit 1"
_STILL_ON_DISK = "select n from entry.redaction where n > $1 union all select n from entry.erasure where n > $1 limit 1"
_TEXTS = """
    select error from runs where run = $1 and error is not null union select message from entry.alert where run = $1
    union select message from entry.failure where run = $1
"""
_STATUS = "select status from runs where run = $1 union all select 'sealed' from strays where run = $1 order by 1"
_COUNTS = "select count(*), count_if(coalesce(ended, closed) < $1::timestamp)::bigint from entry.seal"


class Pruned(Struct):
    horizon: str
    dropped: int
    left: int
    older: int
    """Of the sealed runs that are left, those from before the horizon."""


class Retention:
    """`await_fold` waits so many seconds for the views to hold all that was accepted, or says why they do not."""

    def __init__(
        self,
        folder: Folder,
        store: Store,
        order: Callable[[Sequence[Order]], None],
        await_fold: Callable[[float], str | None],
        archive: Path | None = None,
    ) -> None:
        self._folder, self._store, self._order, self._await_fold = folder, store, order, await_fold
        self._archive = archive

    def prune(self, before: int, by: str | None, sender: str | None = None) -> Pruned:
        with self._store.auditing:
            self._catch_up("Nothing was dropped.")
            self._verify()
            horizon = times.spell(before)
            if self._archive is not None:
                # Stored first, so that whoever finishes this prune drops nothing that is not archived.
                _prove_writable(self._archive)
                self._store.set_fact(_ARCHIVE + horizon, str(self._archive))
            self._enter(Prune(before, _now(), by, sender))
            dropped = self._carry_out_prunes()
            return Pruned(horizon, dropped, *self._store.rows(_COUNTS, [horizon])[0])

    def redact(self, run: str, reason: str, by: str | None, sender: str | None = None) -> int:
        """Return how many entries were changed."""
        with self._store.auditing:
            self._catch_up("Nothing was erased.")
            found = self._store.rows(_STATUS, [run])
            if not found:
                raise QueryError(f"There is no run {run!r}. Nothing was erased. `tallystick runs` lists them.")
            if found[0][0] != "sealed":
                raise QueryError(
                    f"Run {run} is still open, and may send more. End it, and redact it once it is sealed."
                )
            self._enter(Redact(run, reason, _now(), by, sender))
            return self._carry_out_redactions()

    def running(self, keep: int | None) -> AbstractContextManager[None]:
        """Every server does this, since each has its own copy of the entries."""

        def step() -> float:
            try:
                self.keep_up(keep)
            except LedgerError as error:
                logging.getLogger(__name__).error(error)
                return _WAIT_SECONDS  # A try may verify the whole ledger.
            return _SECONDS_BETWEEN_LOOKS

        return repeating(step, "A prune or a redaction could not be carried out.")

    def keep_up(self, keep: int | None = None) -> None:
        """Carry out what another server ordered, or a kill cut short. With `keep`, in microseconds, prune when due."""
        with self._store.auditing:
            if self._store.rows(_ANY_REDACTION) and self._store.rows(_TO_ERASE, [self._erased_through()]):
                self._catch_up("A redaction waits.")
                self._carry_out_redactions()
            if self._store.rows(_OPEN_HORIZONS):
                self._catch_up("A prune waits.")
                self._verify()
                self._carry_out_prunes()
            if keep is not None:
                ((last,),) = self._store.rows("select coalesce(epoch_us(max(received)), 0) from entry.horizon")
                if _now() - last >= min(keep // 10, 86_400 * times.SECOND):
                    self.prune(_now() - keep, "serve --keep")

    def _enter(self, order: Prune | Redact) -> None:
        """On Kafka the ticks that tell of progress can overtake it, so its own entry is waited for."""
        self._order([order])
        is_entered, deadline = False, time.monotonic() + _WAIT_SECONDS
        otherwise = "It is ordered, and a running server will carry it out."
        while not is_entered:
            if time.monotonic() > deadline:
                raise LedgerError(f"The workers have not taken it yet. {otherwise}")
            is_entered = bool(self._store.rows(_ENTERED, [order.received]))
            self._catch_up(otherwise)

    def _catch_up(self, otherwise: str) -> None:
        """With some entries still to come, a run could look unneeded, or its text be missed."""
        if behind := self._await_fold(_WAIT_SECONDS):
            raise LedgerError(f"{behind} {otherwise}")

    def _verify(self) -> None:
        if problems := Audit(self._folder.path, self._store).verify()[1].problems:
            raise LedgerError(
                f"The ledger does not verify ({problems[0]}), and a prune would hide that. Nothing was dropped. "
                "Run `tallystick verify`."
            )

    def _carry_out_prunes(self) -> int:
        dropped = 0
        for number, horizon, received in self._store.rows(_OPEN_HORIZONS):
            count = _RUNS_AT_ONCE
            while count == _RUNS_AT_ONCE:
                count = self._drop_some(number, horizon, received)
                dropped += count
        self._store.rebuild()
        ((stored,),) = self._store.rows("select sum(estimated_size)::bigint from duckdb_tables()")
        if self._store.positions().get(_DEAD_ENTRIES, 0) > _MOST_DEAD * stored:
            self._rewrite()
        return dropped

    def _drop_some(self, number: int, horizon: str, received: str) -> int:
        store = self._store
        with log.opened(self._folder.path, store) as logs:
            through = logs.through()
            old = choosing.unneeded(store, horizon, through, _RUNS_AT_ONCE)
            selection = dropping.Selection(list(old), horizon, through)
            if folder := store.fact(_ARCHIVE + horizon) or self._archive:
                ((part,),) = store.rows("select count(*) + 1 from entry.pruning where horizon = $1", [number])
                name = f"{received.replace(':', '')}-{logs.origin.rpartition('/')[2]}-{part}"
                with store.amending() as ledger:
                    dropping.archive(ledger, selection, store.draft, Path(folder), name)
            orders = choosing.orders(store, old, horizon)
            while some := list(islice(orders, _ORDERS_AT_ONCE)):
                self._order(some)
            leaves = gaps.leaves_through(logs, through)
            with store.amending() as ledger:
                dead = dropping.drop(ledger, selection, number)
                kept, count = gaps.survivors(EntryLines(ledger), through)
                is_last, gone = len(old) < _RUNS_AT_ONCE, leaves - count
                ledger.add(
                    [
                        PruningEntry(
                            horizon=number, is_last=is_last, runs=len(old), through=through, kept=kept, leaves=gone
                        )
                    ]
                )
                ledger.positions[_DEAD_ENTRIES] = store.positions().get(_DEAD_ENTRIES, 0) + dead
            logs.extend(store)
            if problem := next(gaps.problems(EntryLines(store), logs), None):
                raise LedgerError(f"After the prune, {problem}. Run `tallystick verify`.")
        return len(old)

    def _carry_out_redactions(self) -> int:
        store, folder, count = self._store, self._folder, 0
        through = store.last_entry
        for run, ordered in store.rows(_TO_ERASE, [self._erased_through()]):
            traces.blank_the_outbox(folder, [text for (text,) in store.rows(_TEXTS, [run])])
            traces.blank_the_inbox(folder, run, ordered)
            with store.amending() as ledger:
                count += erasing.erase(ledger, run)
        if store.rows(_STILL_ON_DISK, [store.positions().get(_REWRITTEN_THROUGH, 0)]):
            self._rewrite()
        store.append([], {ERASED_THROUGH: through})
        return count

    def _erased_through(self) -> int:
        return self._store.positions().get(ERASED_THROUGH, 0)

    def _rewrite(self) -> None:
        """Only then is the space given back, and the old text off the disk."""
        folder, through = self._folder, self._store.last_entry
        self._store.rewrite()
        if self._store.fact(FED_BY) != EMBEDDED:
            sqlite_file.delete(folder.state)  # Unused since the ledger moved to Kafka.
        traces.vacuum(folder.state, folder.path / traces.OUTBOX)
        self._store.append([], {_DEAD_ENTRIES: 0, _REWRITTEN_THROUGH: through})


def _prove_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise QueryError(f"No archive can be written in {folder}: {error.strerror}. Nothing was dropped.") from None


def _now() -> int:
    return time.time_ns() // 1000
