"""Facts from the ledger: declarations, and what each job's recent successful runs read and wrote."""

import json

from tallystick_ledger.store.ledger import Ledger
from tallystick_ledger.workflows.overrides import Recent
from tallystick_ledger.workflows.schedule.sources.facts import DIRECTIONS, Facts

# A run with no job's name is a job of its own, which nobody could schedule.
_SUCCEEDED = "select run, job, parent, started from runs where outcome = 'succeeded' and job != run"
# Counted back from each job's own latest success, not from today, so that the same ledger gives the same answer.
_IS_RECENT = """
    row_number() over (partition by {0} order by started desc, run) <= $1
    and started >= max(started) over (partition by {0}) - to_days($2::integer)
"""
USES = """
    select run, if(role = 'reads', 'inputs', 'outputs') as direction, dataset, received from entry.event
    where role is not null
    union all
    select run, 'inputs', unnest(inputs), received from entry.event where inputs is not null
    union all
    select run, 'outputs', unnest(outputs), received from entry.event where outputs is not null
"""
# Only the runs that name a dataset count, so that tasks which report nothing but their end never erase an edge.
# A declared list replaces what runs showed before it. Declaring the same list again changes nothing.
_OBSERVED = f"""
    with used as not materialized ({USES})
    , recent as (
        select run, job, direction from (select distinct run, direction from used) join ({_SUCCEEDED}) using (run)
        qualify {_IS_RECENT.format("job, direction")}
    )
    , lists as (
        select job, direction, list_sort(names) as names, time, n, received
        from (unpivot (from entry.statement where type = 'job') on inputs, outputs into name direction value names)
        where json_type(body, '$.' || direction) = 'ARRAY'
    )
    , changes as (
        from lists qualify names is distinct from lag(names) over (partition by job, direction order by time, n)
    )
    select job, direction, list(distinct dataset order by dataset) from used join recent using (run, direction)
    left join (select job, direction, arg_max(received, (time, n)) as changed from changes group by all)
    using (job, direction)
    where changed is null or used.received > changed
    group by all
"""
_SQL_OF_RUNS = f"""
    with told as (
        select run, list(body ->> '$.sql') as texts from entry.event where type = 'lineage' group by run
        having count(body ->> '$.sql') > 0 and not bool_or(coalesce(len(inputs) > 0 or len(outputs) > 0, false))
    )
    select distinct job, text
    from (select job, texts from told join ({_SUCCEEDED}) using (run) qualify {_IS_RECENT.format("job")}),
         unnest(texts) as listed (text)
    where text is not null order by all
"""
_STARTED_BY = f"""
    with recent as (
        from ({_SUCCEEDED}) where job in (select job from runs where parent is not null)
        qualify {_IS_RECENT.format("job")}
    )
    select recent.job, any_value(above.job) from recent left join runs above on above.run = recent.parent
    group by all having count(above.job) = count(*) and count(distinct above.job) = 1
"""
_DECLARED_JOBS = "select job, inputs, outputs, sql, command, schedule, owner from declared_jobs"
_DECLARED_DATASETS = "select dataset, job, inputs, owner from declared_datasets"
_ALIASES = "select dataset, alias from aliases"


def facts_of(ledger: Ledger, recent: Recent) -> Facts:
    facts, window = Facts(), (recent.runs, recent.days)
    for name, inputs, outputs, sql, command, schedule, owner in ledger.rows(_DECLARED_JOBS):
        job, when = facts.jobs[name], json.loads(schedule or "{}")
        job.sql, job.owner = [sql] if sql else [], owner
        job.declared = {
            way: names for way, names in zip(DIRECTIONS, (inputs, outputs), strict=True) if names is not None
        }
        job.command, job.cron, job.zone = json.loads(command or "null"), when.get("cron"), when.get("zone")
    for name, direction, datasets in ledger.rows(_OBSERVED, window):
        facts.jobs[name].observed[direction] = datasets
    for name, sql in ledger.rows(_SQL_OF_RUNS, window):
        facts.jobs[name].sql_of_runs.append(sql)
    for name, above in ledger.rows(_STARTED_BY, window):
        if above != name and name in facts.jobs:
            facts.jobs[name].started_by = above
    for name, builder, inputs, owner in ledger.rows(_DECLARED_DATASETS):
        dataset = facts.datasets[name]
        dataset.job, dataset.inputs, dataset.owner = builder, inputs or [], owner
    for name, alias in ledger.rows(_ALIASES):
        facts.datasets[name].aliases.append(alias)
    for (name,) in ledger.rows("select job from retired_jobs"):
        facts.jobs.pop(name, None)
        for dataset in facts.datasets.values():
            dataset.job = None if dataset.job == name else dataset.job
    return facts
