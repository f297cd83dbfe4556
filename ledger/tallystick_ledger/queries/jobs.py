"""Every job at a glance, and the names that one has had."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.queries.standing import LatestRun, Standing, worst
from tallystick_ledger.store.ledger import Ledger

_JOBS = """
    select job, owner, coalesce(alerts, 0), retired is not null
    from (select job from lineage union select job from entry.progress anti join entry.seal using (run))
    full join declared_jobs using (job)
    full join (select job, count(*) as alerts from alerts where state != 'resolved' group by job) using (job)
    left join retired_jobs using (job)
    where job is not null
"""


class Overview(NamedTuple):
    name: str
    latest: LatestRun | None
    owner: str | None = None
    alerts: int = 0
    """How many are open."""
    is_retired: bool = False
    left: Sequence[str] = ()
    """The trust of any damaged content that it wrote."""

    @property
    def trust(self) -> str:
        """Of its latest run, but never green while an earlier one's failure or damage stands."""
        return "broken" if self.alerts else worst([self.latest.trust if self.latest else "unchecked", *self.left])


def overview(ledger: Ledger, standing: Standing) -> list[Overview]:
    left: dict[str, set[str]] = defaultdict(set)
    for damage in (one for dataset in standing.datasets.values() for one in dataset.damage if one.needs_writing):
        left[damage.job].add(damage.trust)
    known = {job: Overview(job, latest) for job, latest in standing.jobs.items()}
    known |= {job: Overview(job, standing.jobs.get(job), *rest) for job, *rest in ledger.rows(_JOBS)}
    return [one._replace(left=sorted(left[job])) for job, one in known.items()]


def retired(ledger: Ledger) -> dict[str, Row]:
    return {row["job"]: row for row in ledger.records("from retired_jobs")}


def current_name(job: str, retirements: dict[str, Row]) -> str | None:
    """None if it was retired with no successor."""
    name: str | None = job
    for _ in retirements:
        name = retirements[name]["successor"] if name in retirements else name
    return None if name in retirements else name


def former_names(job: str, retirements: dict[str, Row]) -> list[str]:
    found = [job]
    for name in found:
        found += [old for old, row in retirements.items() if row["successor"] == name and old not in found]
    return found[1:]


def with_former_names(ledger: Ledger, filters: Mapping[str, Any]) -> dict[str, Any]:
    """For a list of runs, so that `job` also means the names that the job has had."""
    job = filters.get("job")
    former = former_names(job, retired(ledger)) if job else []
    return {**filters, "job": None, "jobs": [job, *former]} if former else dict(filters)
