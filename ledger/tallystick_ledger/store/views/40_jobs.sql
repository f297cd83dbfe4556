-- Jobs, declarations and lineage. Of each declared field, the latest value stands.

create or replace macro derived.declared(body, field, time, n) as
arg_max(json_extract(body, field), (time, n)) filter (where json_type(body, field) != 'NULL');

-- Retiring a job clears its schedule and its max_lag.
create or replace view derived.declarations as
select * replace (
    if(type = 'retire', 'job', type) as type, if(type = 'retire', '{"schedule":{"cron":"never"},"max_lag":0}', body) as body
)
from entry.statement where type in ('job', 'dataset', 'retire');

-- A job that runs or is declared again is back in service.
create or replace view retired_jobs as
select job, body ->> '$.successor' as successor, time as retired, body ->> '$.by' as retired_by,
       body ->> '$.reason' as reason, sender
from (
    from entry.statement where type in ('job', 'retire')
    qualify row_number() over (partition by job order by time desc, n desc) = 1
) latest
where type = 'retire'
  and not exists (from entry.seal run where run.job = latest.job and run.started > latest.time)
  and not exists (from entry.progress run where run.job = latest.job and run.started > latest.time);

create or replace view declared_jobs as
select job,
       derived.declared(body, '$.owner', time, n) ->> '$' as owner,
       derived.declared(body, '$.runbook', time, n) ->> '$' as runbook,
       derived.declared(body, '$.code', time, n) ->> '$' as code,
       derived.declared(body, '$.sql', time, n) ->> '$' as sql,
       derived.declared(body, '$.command', time, n) as command,
       derived.declared(body, '$.schedule', time, n) as schedule,
       derived.declared(body, '$.requires', time, n) as requires,
       derived.declared(body, '$.bounds', time, n) as bounds,
       arg_max(inputs, (time, n)) filter (where json_type(body, '$.inputs') = 'ARRAY') as inputs,
       arg_max(outputs, (time, n)) filter (where json_type(body, '$.outputs') = 'ARRAY') as outputs,
       max(time) as declared,
       derived.declared(body, '$.max_lag', time, n)::double as max_lag,
       derived.declared(body, '$.duplicates', time, n) ->> '$' as duplicates
from derived.declarations where type = 'job' group by job;

create or replace view declared_datasets as
select dataset,
       arg_max(job, (time, n)) as job,
       derived.declared(body, '$.owner', time, n) ->> '$' as owner,
       derived.declared(body, '$.info', time, n) as info,
       derived.declared(body, '$.aliases', time, n)::varchar[] as aliases,
       arg_max(inputs, (time, n)) filter (where json_type(body, '$.inputs') = 'ARRAY') as inputs,
       max(time) as declared
from entry.statement where type = 'dataset' group by dataset;

create or replace view jobs as
select job, owner, last_run, last_started, coalesce(runs, 0) as runs, runbook, code, command, schedule, requires, bounds
from (
    select job, arg_max(run, (started, run)) as last_run, max(started) as last_started, count(*) as runs
    from runs group by job
)
full join declared_jobs using (job)
full join (select distinct job from declared_datasets where job is not null) using (job);

create or replace view lineage as
select coalesce(named.job, edges.job) as job, dataset, direction, min(first_seen) as first_seen,
       max(last_seen) as last_seen, bool_or(declared) as declared, bool_or(not declared) as observed
from derived.edges left join derived.named on named.run = edges.job
group by all;
