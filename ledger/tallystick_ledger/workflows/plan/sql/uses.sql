-- The latest attempt at each job and partition, and what it read and wrote. Other queries go on from here.
-- $1: the jobs, or null for all. $2 and $3: datasets that have aliases, and the one name that stands for each.
-- What lies between `if` and `end` is run only if its word is asked for, and `unless` is the reverse.
-- KEPT_IF_FEW is `materialized` for a few jobs, which saves planning, and otherwise `not materialized`, which saves memory.
-- For many jobs `is_during` and `is_since` are left out too, since finding their times would cost more than it saves.
-- Runs are joined by a hash of their id, which is several times faster than by the text.
with names as (select unnest($2::varchar[]) as dataset, unnest($3::varchar[]) as name)

-- A run with no job's name cannot be run again.
, known as KEPT_IF_FEW (
    select hash(run) as key, run, job, parent, partition, outcome, skipped, started, ended, opened, sealed, code, params,
           case when outcome != 'succeeded' then outcome when verdict = 'unbalanced' then 'unbalanced'
                when complete is false then 'incomplete' end as trouble
    from runs where derived.is_among(job, $1::varchar[]) and job != run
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
    select attempt, arg_max_null(trouble, started) as trouble, bool_and(skipped) as skipped,
           min(opened) as first_opened, max(coalesce(sealed, 'infinity')) as last_sealed
    from nested join known using (key) group by attempt
)
, attempts as materialized (
    select key as attempt, run, job, partition, started, coalesce(ended, known.sealed) as ended, outcome is null as is_open,
           coalesce(known.trouble, inside.trouble) as trouble, least(opened, first_opened) as opened,
           greatest(coalesce(sealed, 'infinity'), last_sealed) as sealed
    from known anti join nested using (key) left join inside on inside.attempt = known.key
    where not known.skipped and (inside.skipped is not true or known.trouble is not null)
)

-- if named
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
                where inputs is not null and type in ('lineage', 'report') and (len(inputs) > 0 or len(outputs) > 0)
                  and hash(run) in (select key from known)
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
-- end

, versions as not materialized (
    select coalesce(name, dataset) as dataset, dataset as written_as, coalesce(partition, '') as partition,
           * exclude (dataset, name, partition)
    from entry.version left join names using (dataset)
)
, measured_writes as not materialized (
    select coalesce(attempt, hash(run)) as attempt, dataset, partition, time, state, received
    from versions left join nested on key = hash(run) where role != 'reads'
)
, measured_reads as not materialized (
    select coalesce(attempt, hash(run)) as attempt, coalesce(name, dataset) as dataset,
           coalesce(partition, '') as partition, version, result, time, received
    from entry.read r
    anti join (from entry.read where judgement > 1) later
        on later.run = r.run and later.id = r.id and later.judgement > r.judgement
        and later.partition is not distinct from r.partition
    left join nested on key = hash(run) left join names using (dataset)
)

-- if named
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
    select attempt, job, run, started, ended, opened, direction, dataset, told.partition, version
    from told join attempts using (attempt)
    anti join (
        select attempt, 'inputs' as direction, dataset from measured_reads where exists (from told)
        union all
        select attempt, 'outputs', dataset from measured_writes where exists (from told)
    ) using (attempt, direction, dataset)
    where trouble is null or (job, direction, dataset) not in (select (job, direction, dataset) from measured)
    union all
    select attempt, job, run, started, ended, opened, direction, dataset, '', null
    from (
        from declared
        except from measured
        except select job, direction, dataset from told join attempts using (attempt)
    ) join attempts using (job)
)
-- end
, writes as not materialized (
    from measured_writes
    -- if named
    union all
    select attempt, dataset, partition, ended, null, opened from unmeasured where direction = 'outputs'
    -- end
)
, reads as not materialized (
    from measured_reads
    -- if named
    union all
    select attempt, dataset, partition, version, 'unmeasured', coalesce(ended, started), opened from unmeasured
    where direction = 'inputs'
    -- end
)

-- An attempt with no partition of its own counts for each partition that it wrote.
, unplaced as KEPT_IF_FEW (from attempts where partition is null)
, placed as materialized (
    select * exclude (partition), partition as unit from attempts where partition is not null
    union all
    select unplaced.* exclude (partition), coalesce(written.partition, '') from unplaced
    left join (
        select distinct attempt, partition from writes
        where partition != '' and derived.is_since(received, 'unplaced') and attempt in (select attempt from unplaced)
    ) written using (attempt)
)
-- if in_step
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
-- end
, reads_for as not materialized (
    select reads.*, only_unit from reads left join (
        select null::ubigint as attempt, '' as dataset, '' as partition, '' as only_unit where false
        -- if in_step
        union all select *, partition from in_step
        -- end
    ) using (attempt, dataset, partition)
)
, last_closed as materialized (
    select * exclude (is_open, last_placed), unit = '' and started < coalesce(last_placed, started) as is_outrun
    from placed
    semi join (
        select hash(job, unit) as place, arg_max(attempt, started) as chosen from placed where not is_open group by all
    ) on place = hash(job, unit) and chosen = attempt
    left join (select job, max(started) as last_placed from placed where unit != '' group by job) using (job)
)
-- One that wrote nothing, or failed before it wrote a partition, says nothing of its own. Any later attempt at a
-- partition replaces it.
, outrun as materialized (from last_closed where is_outrun and trouble is null)
, busy as materialized (from outrun semi join (from writes where derived.is_since(received, 'outrun')) using (attempt))
, latest as KEPT_IF_FEW (from last_closed where not is_outrun union all from busy)
