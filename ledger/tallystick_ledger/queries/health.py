"""One word for how each job and dataset stands. Only a run that was checked and balanced makes anything green."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, get_args

from tallystick_ledger.store.ledger import MAX_LIMITS, Ledger

Health = Literal["failing", "acknowledged", "unchecked", "balanced"]
WORST_FIRST: tuple[Health, ...] = get_args(Health)

# Three maxima of a time cost a fraction of picking each job's latest row.
_LATEST_RUNS = """
    select job, case max(started)
        when max(started) filter (outcome != 'succeeded' or verdict = 'unbalanced' or complete = false) then 'failing'
        when max(started) filter (verdict = 'unchecked') then 'unchecked'
        else 'balanced' end
    from runs where status = 'sealed' and not skipped and {among} group by job
"""
_SUSPECT = """
    select distinct dataset from (
        from entry.version where serial in (select serial from entry.version where state = 'suspect')
        qualify n = max(n) over (partition by dataset, partition, serial)
    ) where state = 'suspect'
"""


class HealthIndex(NamedTuple):
    latest: dict[str, Health]
    """By job, from its latest sealed run."""
    alerts: dict[tuple[str, str], Health]
    suspect: set[str]

    def of_job(self, job: str) -> Health:
        return self.alerts.get(("job", job)) or self.latest.get(job, "unchecked")

    def of_dataset(self, dataset: str, writers: Sequence[str]) -> Health:
        """No better than its writers. A source has none, so nothing vouches for it."""
        found: list[Health] = [self.of_job(job) for job in writers] or ["unchecked"]
        if dataset in self.suspect:
            found.append("failing")
        return worst([*found, self.alerts.get(("dataset", dataset), "balanced")])


def worst(healths: Iterable[Health]) -> Health:
    return min(healths, key=WORST_FIRST.index)


def standing(ledger: Ledger, jobs: Sequence[str] | None = None) -> HealthIndex:
    """It speaks only for `jobs` and the datasets that they write, if they are given."""
    among = "true" if jobs is None else "job in (select unnest($1::varchar[]))"
    latest = ledger.query(_LATEST_RUNS.format(among=among), [] if jobs is None else [list(jobs)], MAX_LIMITS).rows
    alerts: dict[tuple[str, str], Health] = {}
    listing = "select job, dataset, state from alerts where state != 'resolved' group by all order by state"
    for job, dataset, state in ledger.query(listing, (), MAX_LIMITS).rows:  # Firing sorts last, and so wins.
        alerts["job", job] = alerts["dataset", dataset] = "failing" if state == "firing" else "acknowledged"
    suspect = {dataset for (dataset,) in ledger.query(_SUSPECT, (), MAX_LIMITS).rows}
    return HealthIndex(dict(map(tuple, latest)), alerts, suspect)
