"""Whether content that can be trusted is also up to date. A quick look finds what may not be, and the plan decides."""

from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.store.ledger import Ledger
from tallystick_schemas import partitions

_MAY_BE_STALE = """
    with written as (
        select unnest($2::varchar[]) as run, unnest($3::varchar[]) as job, unnest($4::timestamp[]) as time
    ),
    inputs as (
        select distinct job, dataset from derived.edges
        where direction = 'input' and job in $3 and dataset not in $1
    ),
    changes as (
        select dataset, partition, max(time) as changed from entry.version
        where dataset in (select dataset from inputs) and time > $5::timestamp - interval 1 day group by all
    ),
    taken as (
        select run, dataset, partition, coalesce(r.time, written.time) as time
        from written join inputs using (job)
        left join (from entry.read where received > $5::timestamp - interval 7 days) r using (run, dataset)
    )
    select distinct run from taken left join changes own using (dataset, partition)
    left join (select dataset, max(changed) as changed from changes group by all) anywhere using (dataset)
    left join (from changes where partition is null) whole using (dataset)
    where greatest(coalesce(own.changed, anywhere.changed), whole.changed) > time
"""
_FAILED_SINCE = """
    select f.job, f.partition, f.run, f.raised from alert_failures f
    where state in ('open', 'acknowledged') and job in $1
    and alert in (select alert from entry.alert where rule in ('run_failed', 'run_lost'))
"""
_PARTITIONS = "select run, partition from runs where run in $1"


def of_contents(ledger: Ledger, contents: list[Row]) -> list[str]:
    """Why each of these rows of `derived.contents` is out of date, if it is."""
    written = [row for row in contents if row["state"] != "observed"]
    return _changed_inputs(ledger, written) + _failed_runs(ledger, written) if written else []


def _changed_inputs(ledger: Ledger, written: list[Row]) -> list[str]:
    columns = [[row[column] for row in written] for column in ("run", "job", "time")]
    outputs = sorted({row["dataset"] for row in written})
    doubted = [run for (run,) in ledger.rows(_MAY_BE_STALE, [outputs, *columns, min(columns[2])])]
    if not doubted:
        return []

    from tallystick_ledger.workflows.plan import planner
    from tallystick_ledger.workflows.plan.model import Unit

    own = dict(ledger.rows(_PARTITIONS, [doubted]))
    rows = [row for row in written if row["run"] in own]
    changed = planner.changed_inputs(ledger, {row["job"] for row in rows})
    return [
        f"{partitions.named(row['dataset'], row['partition'])} is out of date: {why}"
        for row in rows
        if (why := changed.get(Unit(row["job"], own[row["run"]] or row["partition"] or "")))
    ]


def _failed_runs(ledger: Ledger, written: list[Row]) -> list[str]:
    found = []
    for job, partition, run, at in ledger.rows(_FAILED_SINCE, [sorted({row["job"] for row in written})]):
        here = [r for r in written if r["job"] == job and partitions.overlap(partition or "", r["partition"] or "")]
        if here and all(row["time"] < at and row["run"] != run for row in here):
            found.append(f"a later run of {job}, {run}, failed before it wrote {here[0]['dataset']}")
    return found
