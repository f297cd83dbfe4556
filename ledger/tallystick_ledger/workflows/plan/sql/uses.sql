-- The latest attempt at each job and partition, and what it read and wrote. Other queries go on from here.
-- $1: the jobs, or null for all. $2 and $3: datasets that have aliases, and the one name that stands for each.
-- Runs are joined by a hash of their id, which is several times faster than by the text.
with names as (select unnest($2::varchar[]) as dataset, unnest($3::varchar[]) as name)

-- A run with no job's name cannot be run again.
, known as not materialized (
    select hash(run) as key, *, case
        when outcome != 'succeeded' then outcome when verdict = 'unbalanced' then 'unbalanced'
        when complete is false then 'incomplete' end as trouble
    from runs where job != run and ($1::varchar[] is null or job in (select unnest($1::varchar[])))
)

-- Under `exec`, the SDK's run of the same job is a part of the outer run.
, nested as materialized (
    select child.key, top.key as attempt
    from (from known where parent is not null) child
    join known top on top.run = child.parent and top.job = child.job
    where child.partition is null or child.partition = top.partition
)
, parts as not materialized (
    select coalesce(attempt, key) as attempt, * exclude (attempt) from known left join nested using (key)
)
, inside as (
    select attempt, arg_max_null(trouble, started) as trouble, bool_and(skipped) as skipped
    from nested join known using (key) group by attempt
)
, attempts as materialized (
    select key as attempt, run, job, partition, started, coalesce(ended, sealed) as ended, outcome is null as is_open,
           coalesce(known.trouble, inside.trouble) as trouble
    from known anti join nested using (key) left join inside on inside.attempt = known.key
    where not known.skipped and (inside.skipped is not true or known.trouble is not null)
)

-- Datasets that `lineage` events and reports name, with figures or without.
, told as materialized (
    select coalesce(attempt, key) as attempt, direction, coalesce(name, dataset) as dataset, partition, version
    from (
        select distinct hash(run) as key, direction, coalesce(item ->> 'dataset', item ->> '$') as dataset,
               coalesce(derived.partition_text(item -> 'partition'), '') as partition, item ->> 'version' as version
        from (
            select run, direction, unnest(if(direction = 'inputs', body -> 'inputs', body -> 'outputs')::json[]) as item
            from (
                select run, body, unnest(['inputs', 'outputs']) as direction from entry.event
                where type in ('lineage', 'report') and (len(inputs) > 0 or len(outputs) > 0)
            )
        )
    )
    left join nested using (key) left join names using (dataset)
)
, declared as materialized (
    select distinct job, direction, coalesce(name, dataset) as dataset
    from (
        select job, 'inputs' as direction, unnest(inputs) as dataset from declared_jobs
        union all select job, 'outputs', unnest(outputs) from declared_jobs
        union all select job, 'inputs', unnest(inputs) from declared_datasets where job is not null
        union all select job, 'outputs', dataset from declared_datasets where job is not null
    )
    left join names using (dataset)
)

, versions as not materialized (
    select coalesce(name, dataset) as dataset, dataset as written_as, coalesce(partition, '') as partition,
           * exclude (dataset, name, partition)
    from entry.version left join names using (dataset)
)
, measured_writes as not materialized (
    select coalesce(attempt, hash(run)) as attempt, dataset, partition, time, state
    from versions left join nested on key = hash(run) where role != 'reads'
)
, measured_reads as not materialized (
    select coalesce(attempt, hash(run)) as attempt, coalesce(name, dataset) as dataset,
           coalesce(partition, '') as partition, version, result, time
    from entry.read r
    anti join (from entry.read where judgement > 1) later
        on later.run = r.run and later.id = r.id and later.judgement > r.judgement
        and later.partition is not distinct from r.partition
    left join nested on key = hash(run) left join names using (dataset)
)

-- What a run only names counts too, and so does a declared dataset that the job's runs never mention.
-- A failed run that usually measures its write, and did not, is taken not to have got that far.
, measured as materialized (
    select distinct coalesce(named.job, seen.job) as job, direction, coalesce(name, dataset) as dataset
    from (
        select distinct job, 'inputs' as direction, dataset from entry.read
        where exists (from declared) or exists (from told)
        union all
        select distinct job, 'outputs', dataset from entry.version
        where role != 'reads' and (exists (from declared) or exists (from told))
    ) seen
    left join derived.named on named.run = seen.job left join names using (dataset)
)
, unmeasured as materialized (
    select attempt, job, run, started, ended, direction, dataset, told.partition, version
    from told join attempts using (attempt)
    anti join (
        select attempt, 'inputs' as direction, dataset from measured_reads where exists (from told)
        union all
        select attempt, 'outputs', dataset from measured_writes where exists (from told)
    ) using (attempt, direction, dataset)
    where trouble is null or (job, direction, dataset) not in (select (job, direction, dataset) from measured)
    union all
    select attempt, job, run, started, ended, direction, dataset, '', null
    from (
        from declared
        except from measured
        except select job, direction, dataset from told join attempts using (attempt)
    ) join attempts using (job)
)
, writes as not materialized (
    from measured_writes
    union all
    select attempt, dataset, partition, ended, null from unmeasured where direction = 'outputs'
)
, reads as not materialized (
    from measured_reads
    union all
    select attempt, dataset, partition, version, 'unmeasured', coalesce(ended, started) from unmeasured
    where direction = 'inputs'
)

-- An attempt with no partition of its own counts for each partition that it wrote.
, placed as materialized (
    select * exclude (partition), partition as unit, false as is_idle from attempts where partition is not null
    union all
    select * exclude (partition, units), unnest(if(len(units) > 0, units, [''])), units is null
    from (from attempts where partition is null)
    left join (
        select attempt, coalesce(list(distinct partition) filter (partition != ''), []) as units from writes
        where attempt in (select attempt from attempts where partition is null) group by attempt
    ) using (attempt)
)
-- Where a backfill has `partition_by` at every step, a partition that it read went only into the one of the same name.
, in_step as materialized (
    select attempt, dataset, partition from measured_reads
    semi join (
        select attempt, unnest(list(coalesce(name, dataset)) filter (role = 'reads' and is_sliced)) as dataset
        from (
            select hash(run) as key, role, dataset, json_exists(body, 'partition_by') as is_sliced,
                   body ->> 'expect' as expect
            from entry.event
            where type = 'checkpoint' and run in (select run from entry.check where "group" is not null)
        )
        join (select key, attempt from parts where partition is null) using (key) left join names using (dataset)
        group by attempt having bool_and(role is not distinct from 'reads' or (is_sliced and expect is distinct from 'any'))
    ) using (attempt, dataset)
    semi join (select attempt, unit as partition from placed) using (attempt, partition)
)
, reads_for as not materialized (
    select reads.*, in_step.partition as only_unit from reads left join in_step using (attempt, dataset, partition)
)
-- One that wrote nothing, or failed before it wrote a partition, says nothing of its own. Any later attempt at a
-- partition replaces it.
, latest as materialized (
    select * exclude (is_open, is_idle) from placed
    semi join (
        select hash(job, unit) as place, arg_max(attempt, started) as chosen from placed where not is_open group by all
    ) on place = hash(job, unit) and chosen = attempt
    left join (select job, max(started) as last_placed from placed where unit != '' group by job) using (job)
    where not ((is_idle or (unit = '' and trouble is not null)) and started < coalesce(last_placed, started))
)
