"""Following the ledger's seals, and putting a trigger in the outbox for each job that they make ready."""

import json
import logging
from collections.abc import Callable
from typing import Any

from tallystick_ledger.notify.outbox import Batch, Outbox
from tallystick_ledger.store.ledger import Growing
from tallystick_ledger.workflows.overrides import Overrides
from tallystick_ledger.workflows.schedule.graph import build
from tallystick_ledger.workflows.schedule.model import JobGraph
from tallystick_ledger.workflows.schedule.sources.facts import Facts
from tallystick_ledger.workflows.schedule.sources.ledger import USES, facts_of
from tallystick_ledger.workflows.triggers.deciding import Current, Start, Wait, decide
from tallystick_schemas.times import SECOND

log = logging.getLogger(__name__)

TRIGGER_FORMAT = 1

_HOLD_SECONDS = 3600
_GRAPH_KEPT_SECONDS = 600
_POSITION, _SINCE = "seals", "since"
# `waiting`: jobs that a seal has woken, and that are not ready yet. `started`: each job's last trigger, with the
# entry that the ledger had reached. The outbox forgets a key after 30 days, and this does not.
# `heard`: the time of each job's latest seal that has been seen, which means the same on another server.
TABLES = (
    "create table if not exists heard (job text primary key, sealed integer not null)",
    "create table if not exists waiting (job text primary key)",
    "create table if not exists started (job text primary key, key text not null, entry integer, time real)",
)
_SEALS = "entry.seal where n > $1 and n <= $2 and outcome = 'succeeded' and job != run"
_SEALED = f"select job, min(opened), epoch_us(max(sealed)) from {_SEALS} group by job"
_SEALED_USES = f"""
    select distinct job, direction, dataset from (from ({USES}) where received >= $3::timestamp)
    join (select run, job from {_SEALS}) using (run)
"""
_LAST_SEALS_BY = """
    select job, coalesce(max(n) filter (epoch_us(sealed) <= moment), 0)
    from (select unnest($1::varchar[]) as job, unnest($2::bigint[]) as moment) left join entry.seal using (job)
    group by job
"""
_HAS_DECLARATIONS = "select 1 from entry.statement where n > $1 and type in ('job', 'dataset') limit 1"
_HEAR = "insert into heard values (?1, ?2) on conflict do update set sealed = max(sealed, ?2)"
_HAS_RUN_SINCE = "select 1 from entry.seal where n > $1 and job = $2 limit 1"


class Watcher:
    """The first start looks only ahead. From then on no seal is missed, as the position is stored with the triggers."""

    def __init__(self, ledger: Growing, overrides: Overrides, outbox: Outbox) -> None:
        self._ledger, self._overrides, self._outbox = ledger, overrides, outbox
        self._graph: JobGraph | None = None
        self._facts, self._built = Facts(), 0.0
        self._reasons: dict[str, str] = {}
        with outbox.batch() as batch:
            for table in TABLES:
                batch.db.execute(table)
            position = batch.position(_POSITION)
            self._has_position = position is not None and position <= ledger.last_entry
            if not self._has_position:
                batch.set_position(_POSITION, ledger.last_entry)
        self._is_taking_over = False

    def take_over(self, since: float, *, is_inherited: bool) -> None:
        """For a server that has come by the lease. What was sealed before the first holder's `since` wakes nothing."""
        with self._outbox.batch() as batch:
            if batch.position(_SINCE) is None:
                batch.set_position(_SINCE, int(since * SECOND))
            started = batch.db.execute("select job, time from started").fetchall() if is_inherited else []
            jobs, moments = [job for job, _ in started], [int(at * SECOND) for _, at in started]
            entries = self._ledger.rows(_LAST_SEALS_BY, [jobs, moments])
            batch.db.executemany("update started set entry = ?2 where job = ?1", entries)
        self._is_taking_over = is_inherited or not self._has_position

    def step(self) -> None:
        """Raises LedgerError, as for a cycle. Nothing is lost then: the next step starts from the same seals."""
        after, last = self._outbox.position(_POSITION) or 0, self._ledger.last_entry
        seals = self._unheard(last) if self._is_taking_over else self._ledger.rows(_SEALED, [after, last])
        sealed = {job: opened for job, opened, _ in seals}
        if self._graph is None or self._is_out_of_date(after, last, sealed):
            self._graph = None
            self._facts, self._built = facts_of(self._ledger, self._overrides.settings.recent), self._outbox.clock()
            self._graph = build(self._facts, self._overrides)
        graph, readers = self._graph, self._graph.downstream()
        with self._outbox.batch() as batch:
            woken = {(reader,) for job in sealed for reader in readers.get(job, ()) if graph.jobs[reader].trigger}
            batch.db.executemany("insert or ignore into waiting values (?)", woken)
            batch.db.executemany(_HEAR, [(job, at) for job, _, at in seals])
            batch.set_position(_POSITION, last)
            waiting = {job for (job,) in batch.db.execute("select job from waiting")}
        self._is_taking_over = False
        for name in (name for name in graph.jobs if name in waiting):
            self._consider(graph, name, last)

    def _unheard(self, last: int) -> list[Any]:
        with self._outbox.batch() as batch:
            heard, since = dict(batch.db.execute("select job, sealed from heard")), batch.position(_SINCE) or 0
        return [row for row in self._ledger.rows(_SEALED, [0, last]) if row[2] > heard.get(row[0], since)]

    def _is_out_of_date(self, after: int, last: int, sealed: dict[str, str]) -> bool:
        """Reading all lineage again is slow on a large ledger, and most runs bring no edge that is new."""
        if self._ledger.rows(_HAS_DECLARATIONS, [after]):
            return True
        if not sealed:
            return False
        return self._outbox.clock() - self._built > _GRAPH_KEPT_SECONDS or any(
            job not in self._facts.jobs or dataset not in self._facts.jobs[job].observed.get(direction, ())
            for job, direction, dataset in self._ledger.rows(_SEALED_USES, [after, last, min(sealed.values())])
        )

    def _consider(self, graph: JobGraph, name: str, entry: int) -> None:
        server = graph.jobs[name].trigger
        if server is None or not graph.links[name]:
            with self._outbox.batch() as batch:
                batch.db.execute("delete from waiting where job = ?", (name,))
        elif ahead := self._under_way(graph, name):
            self._say(name, f"{ahead} was triggered, and has not ended yet")
        elif isinstance(decision := decide(self._ledger, graph, name), Wait):
            self._say(name, decision.objection.text)
        elif isinstance(decision, Current):
            with self._outbox.batch() as batch:
                batch.db.execute("delete from waiting where job = ?", (name,))
            self._reasons.pop(name, None)
            log.info("Not triggering %r: its inputs hold what it has read already.", name)
        else:
            with self._outbox.batch() as batch:
                is_new = _enqueue(batch, server, name, decision, entry, self._outbox.clock)
            self._reasons.pop(name, None)
            if is_new:
                log.info("Triggering %r through %s.", name, server)

    def _under_way(self, graph: JobGraph, name: str) -> str | None:
        """A job further up that was just triggered. Starting now would read half of the change, and then run again."""
        if graph.jobs[name].wait_for == "any":
            return None
        with self._outbox.batch() as batch:
            started = {job: (entry, at) for job, entry, at in batch.db.execute("select job, entry, time from started")}
        above, seen = graph.upstream(name), set[str]()
        for job in above:
            if job in seen:
                continue
            seen.add(job)
            above += graph.upstream(job)
            entry, at = started.get(job, (0, 0))
            is_recent = self._outbox.clock() - at < (graph.jobs[job].timeout_seconds or _HOLD_SECONDS)
            if job in started and is_recent and not self._ledger.rows(_HAS_RUN_SINCE, [entry, job]):
                return job
        return None

    def _say(self, name: str, reason: str) -> None:
        if self._reasons.get(name) != reason:
            self._reasons[name] = reason
            log.info("Not triggering %r yet: %r", name, reason)


def _enqueue(batch: Batch, server: str, job: str, start: Start, entry: int, clock: Callable[[], float]) -> bool:
    batch.db.execute("delete from waiting where job = ?", (job,))
    if batch.db.execute("select 1 from started where job = ? and key = ?", (job, start.key)).fetchone():
        return False
    body = {"format": TRIGGER_FORMAT, "type": "job.ready", "job": job, "key": start.key, "inputs": start.inputs}
    if not batch.enqueue(server, start.key, json.dumps(body).encode(), lane=job):
        return False
    batch.db.execute("replace into started values (?, ?, ?, ?)", (job, start.key, entry, clock()))
    return True
