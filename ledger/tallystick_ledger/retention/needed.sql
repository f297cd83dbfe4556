-- The runs that a prune keeps at any age. Those whose writes they read are added afterwards.
with standing as (from versions where state not in ('void', 'retracted', 'replaced')),
unfinished as (from alert_failures where state in ('open', 'acknowledged') or taints)

-- Current content: each partition's last overwrite, and all since.
select run from standing where role != 'reads'
qualify time >= coalesce(max(time) filter (role = 'writes' and state = 'committed') over (partition by dataset, partition), '-infinity')
union
select run from datasets
union
select unnest(culprits) from derived.damage
union
-- Open alerts, and each run by way of which a repair or an acceptance would reach what is still damaged.
select run from alerts where state != 'resolved'
union
select run from unfinished
union
select run from (select run, unnest(alerts) as alert from run_trust where trust in ('broken', 'tainted'))
join runs using (run)
join (select alert, min(started) as since from unfinished join runs using (run) group by alert) using (alert)
where coalesce(ended, started) >= since
union
-- Each job's last run, its last good one, and its last use of each dataset.
select arg_max(run, (started, run)) from runs group by job
union
select arg_max(run, (started, run)) from runs where outcome = 'succeeded' and verdict != 'unbalanced' group by job
union
select arg_max(run, time) from standing where role != 'reads' group by job, dataset, partition
union
select arg_max(run, time) from reads group by job, dataset
union
select arg_max(run, time) from (
    select run, coalesce(named.job, e.job) as job, step, time, inputs, outputs, aliases
    from entry.event e left join derived.named using (run) where inputs is not null or aliases is not null
) group by job, step, inputs, outputs, aliases
