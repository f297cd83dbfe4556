"""The trust of every dataset and of each job's latest run, as the views give it, for pages that show many at once."""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple, get_args

from tallystick_ledger.queries import runs
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.store.ledger import Growing, Ledger
from tallystick_schemas.entries import TrustLevel

WORST_FIRST: tuple[str, ...] = get_args(TrustLevel)
DAMAGED = ("broken", "tainted")

_AMONG = "(select unnest($1::varchar[]))"
_TOUCHED = """
    select dataset from entry.version where n > $1
    union select dataset from entry.trust where n > $1 and dataset is not null
    union select dataset from entry.stream where n > $1
    union select target from entry.stream where n > $1 and target is not null
"""
_CONTENTS = """
    select dataset, trust, count(*),
           list((partition, job, coalesce(time::varchar, ''), alerts, len(culprits) > 0))
               filter (trust in ('broken', 'tainted'))
    from derived.judged_of($1::varchar[]) group by dataset, trust
"""
_LATEST_RUNS = """
    select job, run, started, opened, sealed from entry.seal
    semi join (select arg_max(n, started) as n from entry.seal where n > $1 and skipped is not true group by job)
    using (n)
"""
_OF_A_RUN = ("trust", "trust_reason", "alerts")
_REJUDGED = f"select distinct run from entry.trust where n > $2 and run in {_AMONG}"


class Damage(NamedTuple):
    """One partition that is broken or tainted."""

    dataset: str
    trust: str
    partition: str | None
    job: str
    time: str
    alerts: list[str]
    needs_writing: bool
    """Otherwise it is only disputed."""


class DatasetStanding(NamedTuple):
    counts: dict[str, int]
    """Its partitions, by trust."""
    damage: list[Damage]

    @property
    def trust(self) -> str:
        return worst(self.counts)


class LatestRun(NamedTuple):
    run: str
    started: str
    opened: str
    sealed: str
    trust: str = "unchecked"


class Standing(NamedTuple):
    datasets: dict[str, DatasetStanding]
    jobs: dict[str, LatestRun]

    def of_dataset(self, *names: str) -> str:
        """Several names are aliases of one."""
        return worst(self.datasets[name].trust for name in names if name in self.datasets)

    def of_job(self, job: str) -> str:
        return self.jobs[job].trust if job in self.jobs else "unchecked"

    def behind(self, groups: Iterable[Collection[str]]) -> list[list[Damage]]:
        """For each group of alerts, the damage that lies behind any of them."""
        found: list[list[Damage]] = []
        by_alert: dict[str, list[Damage]] = {}
        for alerts in groups:
            found.append([])
            by_alert |= dict.fromkeys(alerts, found[-1])
        for damage in (one for dataset in self.datasets.values() for one in dataset.damage):
            for listed in (by_alert[alert] for alert in damage.alerts if alert in by_alert):
                listed += [] if listed and listed[-1] is damage else [damage]
        return found


def worst(trusts: Iterable[str]) -> str:
    """Where nothing is known, nothing was checked."""
    return min(trusts, key=WORST_FIRST.index, default="unchecked")


def with_trust(ledger: Ledger, rows: list[Row]) -> list[Row]:
    """Rows of `runs`, each with its `trust`, `trust_reason` and `alerts`."""
    trusts = runs.trusts(ledger, rows)
    return [row | {key: trusts[row["run"]][key] for key in _OF_A_RUN} for row in rows if row["run"] in trusts]


class LiveStanding:
    """Kept in a server's memory. It asks the views again about whatever has new entries. Any thread may ask it."""

    def __init__(self, store: Growing) -> None:
        self._store, self._lock = store, threading.Lock()
        self._standing, self._datasets_at, self._jobs_at = Standing({}, {}), 0, 0

    def now(self) -> Standing:
        datasets = self.of_datasets().datasets
        with self._lock:
            if (last := self._store.last_entry) != self._jobs_at:
                self._standing, self._jobs_at = self._standing._replace(jobs=self._jobs()), last
            return Standing(datasets, self._standing.jobs)

    def of_datasets(self) -> Standing:
        """With no jobs, for a page that shows none."""
        with self._lock:
            if (last := self._store.last_entry) != self._datasets_at:
                self._standing, self._datasets_at = self._standing._replace(datasets=self._datasets()), last
            return Standing(self._standing.datasets, {})

    def _datasets(self) -> dict[str, DatasetStanding]:
        touched = {dataset for (dataset,) in self._store.rows(_TOUCHED, [self._datasets_at])}
        fresh: dict[str, DatasetStanding] = defaultdict(lambda: DatasetStanding({}, []))
        for dataset, trust, count, damaged in self._store.rows(_CONTENTS, [sorted(touched)]) if touched else ():
            fresh[dataset].counts[trust] = count
            fresh[dataset].damage.extend(Damage(dataset, trust, *one) for one in damaged or ())
        return {name: known for name, known in self._standing.datasets.items() if name not in touched} | fresh

    def _jobs(self) -> dict[str, LatestRun]:
        store, jobs, asked = self._store, dict(self._standing.jobs), set[str]()
        for job, run, started, *times in store.rows(_LATEST_RUNS, [self._jobs_at]):
            if job not in jobs or started >= jobs[job].started:
                jobs[job] = LatestRun(run, started, *times)
                asked.add(run)
        if self._jobs_at:
            asked |= {run for (run,) in store.rows(_REJUDGED, [[one.run for one in jobs.values()], self._jobs_at])}
        trusts = runs.trusts(store, [one._asdict() for one in jobs.values() if one.run in asked])
        return {
            job: latest._replace(trust=trusts[latest.run]["trust"]) if latest.run in trusts else latest
            for job, latest in jobs.items()
        }
