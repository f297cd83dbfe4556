"""Making the fold's state again from the ledger's entries, when state.sqlite is lost.

The stored events are folded again in the order of their arrival, and what that puts out is thrown away. Heartbeats are
not stored, so no deadline may end a run here: each run is sealed when its stored seal says.
"""

import time
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from typing import Any

from msgspec import structs

from tallystick_ledger.ingest.embedded import commit
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.entry_lines import PAGE, EntryLines
from tallystick_ledger.store.folder import Folder
from tallystick_schemas import entries, times
from tallystick_schemas.entries import AlertEntry
from tallystick_schemas.run_checks.records import Step
from tallystick_stream import sqlite_file
from tallystick_stream.fold.messages import ToRuns
from tallystick_stream.fold.messages.base import Tick
from tallystick_stream.fold.messages.orders import Prune
from tallystick_stream.fold.messages.to_runs import Beat, Died, Reported, RunEvent
from tallystick_stream.fold.pipeline import Pipeline
from tallystick_stream.fold.quarantine import GuardedRouter, GuardedStage
from tallystick_stream.fold.state import Uncommitted
from tallystick_stream.sqlite_state import Disk

_MESSAGES_AT_ONCE = 2_000
# A seal comes after the event that was received at the same time.
_HISTORY = """
    select epoch_us(happened), kind, run, id, hash, body, sender from (
        select received as happened, n, 'event' as kind, run, id, hash, body, sender from entry.event
        union all select received, n, 'event', run, id, hash, body, sender from entry.statement
        union all select received, n, 'event', run, null, null, body, sender from entry.stray where kind != 'rejected'
        union all select sealed, n, 'seal', run, null, null, null, null from entry.seal
        union all select raised, n, 'time', null, null, null, null, null from entry.alert where rule = 'missed_schedule'
    )
    where happened > make_timestamp($1::bigint) and happened <= make_timestamp($2::bigint) order by happened, kind, n
"""
_PAGE_ENDS = f"""
    select epoch_us(received) from (select received, row_number() over (order by received) as place from entry.event)
    where place % {PAGE} = 0 order by place
"""
# A prune has dropped what they took, so they would be held against an older version.
_READS_OF_PRUNED = f"""
    select run, split_part(id, chr({ord(entries.REPORTED)}), 1) from reads
    where result != 'opening' and version is not null and exists (from entry.horizon)
    and (dataset, version) not in (select (dataset, version) from entry.version)
"""
_END_OF_TIME = 2**57
_OPEN_RUNS = "select run, job from runs where status != 'sealed'"
_LATEST_ALERTS = "n in (select max(n) from entry.alert group by alert)"


def restore(folder: Folder, store: Store) -> None:
    """The new file gets its name last, so a kill leaves the folder as it was."""
    draft, now = folder.state.with_suffix(".sqlite.new"), time.time_ns() // 1000
    sqlite_file.delete(draft)
    alerts: dict[str, AlertEntry] = {}
    with closing(Disk(draft, durable=False)) as disk:
        state = Uncommitted(disk)
        fold = GuardedStage(lambda backing: Pipeline(backing, meets_run_deadlines=False), state, lambda found, _: found)
        for batch in _batches(store, now):
            for found in fold.fold(batch, now):
                alerts |= {entry.alert: entry for entry in found if isinstance(entry, AlertEntry)}
            disk.apply(state.changes)
            state.changes = {}
        commit.join(disk, store, [entries.encode(entry) for entry in _corrections(store, alerts, now)])
    sqlite_file.delete(folder.state)
    draft.rename(folder.state)


def _batches(store: Store, now: int) -> Iterator[list[ToRuns]]:
    source, batch = EntryLines(store), list[ToRuns]()
    unfounded = set(map(tuple, store.rows(_READS_OF_PRUNED)))
    for start, end in pairwise([0, *(end for (end,) in store.rows(_PAGE_ENDS)), _END_OF_TIME]):
        for row in source.between(_HISTORY, start, end):
            found = _messages(*row)
            batch += map(_without_reads, found) if (row[2], row[3]) in unfounded else found
            if len(batch) >= _MESSAGES_AT_ONCE:
                yield batch
                batch = []
    batch += [Prune(before, now, None, None) for (before,) in store.rows("select epoch_us(horizon) from entry.horizon")]
    # Nobody could be heard while the state was lost, so each open run's patience starts again.
    yield [*batch, *(Beat(run, job, now, "direct") for run, job in store.rows(_OPEN_RUNS)), Tick(now)]


def _messages(at: int, kind: str, run: Any, name: Any, digest: str | None, body: Any, sender: Any) -> list[ToRuns]:
    if kind == "seal":
        return [Died(run, at, is_final=True), Tick(at)]
    if kind == "time":
        return [Tick(at)]
    router = GuardedRouter()
    router.route([body.encode()], at, "direct", sender)
    # A redacted body no longer gives the hash by which a repeat of it is known.
    return [
        structs.replace(message, id=name, hash=bytes.fromhex(digest))
        if digest and isinstance(message, RunEvent)
        else message
        for message in router.messages
    ]


def _without_reads(message: ToRuns) -> ToRuns:
    match message:
        case RunEvent(detail=Step() as step):
            return structs.replace(message, detail=structs.replace(step, role=None, dataset=None))
        case RunEvent(detail=Reported() as report):
            return structs.replace(message, detail=structs.replace(report, inputs=[]))
    return message


def _corrections(store: Store, alerts: dict[str, AlertEntry], now: int) -> Iterator[AlertEntry]:
    """An alert must be open in the ledger just when it is in the state, or nothing could ever end it."""
    changed = times.spell(now)
    for _, line in EntryLines(store).of("alert", 0, store.last_entry, _LATEST_ALERTS):
        stored = entries.from_stored(AlertEntry, line)
        found = alerts.pop(stored.alert, None)
        if found is None and stored.state != "resolved":
            yield structs.replace(stored, state="resolved", resolved=changed, changed=changed)
        elif found is not None and found.state != stored.state:
            yield structs.replace(found, changed=changed)
    yield from (found for found in alerts.values() if found.state != "resolved")
