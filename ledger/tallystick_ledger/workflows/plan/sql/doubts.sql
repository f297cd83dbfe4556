-- Follows uses.sql. All that may be out of date, as rows of a kind and a JSON object.
-- $4, $5 and $6: a job that is about to run, the code that it has now, and its partition.
-- $7: the jobs of $1, and those that write their inputs.
, given as (select $7::varchar[])  -- Every parameter must appear, whatever is left out.

-- The runs of the latest attempt at that, and the other runs inside it. Nothing else is asked about, if there is a job.
, chosen as materialized (select attempt, run from latest where job = $4::varchar and unit = $6::varchar)
, family as materialized (
    select run, job, coalesce(partition, '') as partition, params, started, attempt in (select attempt from chosen) as is_part
    from parts
    where $4::varchar is not null and (attempt in (select attempt from chosen) or parent in (select run from chosen))
)
, concerned as not materialized (
    from placed where $4::varchar is null or (job = $4::varchar and unit = $6::varchar)
    or job in (select job from family where not is_part)
)
, asked as KEPT_IF_FEW (
    from latest where $4::varchar is null or (job = $4::varchar and unit = $6::varchar)
    or job in (select job from family where not is_part)
)

-- Trust. What is listed is each failure that has not ended, and each write that is broken or tainted and still stands.
, failures as materialized (
    select coalesce(attempt, hash(run)) as attempt, rule, state, partition, reached, coalesce(name, dataset) as dataset
    from alert_failures join (select distinct alert, rule, dataset from entry.alert) using (alert)
    left join nested on key = hash(run) left join names using (dataset)
    where run is not null and rule not in ('run_overdue', 'run_missing', 'late_event')
)
, open_failures as (from failures where state in ('open', 'acknowledged'))
-- if trust
, damaged as materialized (from derived.damage)
-- Where only a read disputes some content, nothing shows whether its last writer or the reader is at fault.
, damage as materialized (
    select coalesce(attempt, hash(run)) as attempt, coalesce(name, dataset) as dataset,
           coalesce(partition, '') as partition, trust
    from (
        select unnest(culprits) as run, dataset, partition, trust from damaged
        union all
        select arg_max(v.run, v.time), d.dataset, d.partition, 'disputed' from damaged d
        join entry.version v on v.dataset = d.dataset and v.partition is not distinct from d.partition
        where len(culprits) = 0 and role != 'reads' group by all
    )
    left join nested on key = hash(run) left join names using (dataset)
)
, units as materialized (
    select attempt, job, unit, run, trouble, opened, sealed, count(*) over (partition by attempt) = 1 as is_only,
           (attempt, unit) in (select (attempt, unit) from latest) as is_latest
    from placed where not is_open and attempt in (select attempt from open_failures union all select attempt from damage)
)
, unended as materialized (
    select distinct units.*, rule, dataset from open_failures join units using (attempt)
    where (
        is_only or partition = unit or rule in ('run_failed', 'run_lost', 'run_incomplete') and len(reached) = 0
        or len(list_filter(reached, lambda place: ends_with(place, ' (' || unit || ')'))) > 0
        or (len(reached) = 0 and partition is null)
    )
)
-- Running again mends no append that it would not replace, and nothing that is built from itself.
, made as materialized (
    select attempt, job, unit, run, dataset, partition, trouble, is_latest, is_only, bool_and(role != 'writes') as only_adds,
           bool_or(role in ('appends', 'deletes') and not (is_latest and (
               trouble in ('failed', 'aborted', 'lost') or not regexp_full_match(version, '[0-9a-f]{16}')
           ) is true)) or exists (
               from (from reads where derived.is_during(received, 'units')) reads where reads.attempt = written.attempt and reads.dataset = written.dataset
               and (reads.partition in ('', written.partition) or written.partition = '') and reads.time < written.began
           ) as is_lasting
    from (
        select coalesce(attempt, hash(run)) as attempt, dataset, partition, role, version,
               max(time) over (partition by run, dataset, partition) as began
        from versions left join nested on key = hash(run)
        where role != 'reads' and derived.is_since(received, 'units')
          and coalesce(attempt, hash(run)) in (select attempt from units)
    ) written join units using (attempt)
    where is_only or unit = partition
    group by attempt, job, unit, run, dataset, partition, trouble, is_latest, is_only, began
)
, roots as (from made semi join unended using (attempt, unit) semi join damage using (dataset, partition))
, to_mend as (
    select job, unit, run, dataset, partition, is_lasting or (only_adds and trust = 'disputed') as is_lasting, trust
    from made join damage using (attempt, dataset, partition)
    where not is_lasting or (dataset, partition) not in (select (dataset, partition) from roots)
    union
    select job, unit, run, dataset, partition, true, 'broken' from roots where is_lasting
)
-- end

-- Code. What the SDK and `exec` work out cannot be compared with what a person has named, so each is a kind apart.
, codes as materialized (
    select attempt, job, hash(code) as code, started as time,
           if(starts_with(code, 'python:'), 1, if(starts_with(code, 'command:'), 2, 0)) as kind
    from (
        select attempt, job, code, started from parts
        union all
        select null, job, body ->> 'code', least(time, received) from entry.statement where type = 'job'
        union all
        select null, $4::varchar, $5::varchar, 'infinity'::timestamp
    )
    where code is not null
)
, newest_codes as (select job, kind, arg_max(code, time) as newest from codes group by all)
, standing_codes as materialized (
    select job, kind, newest, max(time) filter (code != newest) as last_other, min(time) as first
    from codes join newest_codes using (job, kind) group by all
    having last_other is not null or kind = 0
)
, changed_codes as (
    select job, kind, newest, min(time) as since from standing_codes join codes using (job, kind)
    where code = newest and time >= coalesce(last_other, first) group by all
)
-- A run that names no code of a kind had whichever stood when it started.
, old_code as (
    select distinct asked.job, unit from asked join changed_codes using (job)
    left join (from codes semi join standing_codes using (job, kind)) own using (attempt, kind)
    where coalesce(own.code != newest, started < since)
)

-- Parameters. One that mentions the partition, or that differs in each of three or more, goes with the partition.
, parameters as materialized (
    select latest.job, unit, pair.key as name, arg_max(pair.value, given.started) as value
    from (
        select attempt, started, unnest(map_entries(params::map(varchar, json))) as pair from parts
        where params is not null
    ) given
    join latest using (attempt) group by all
)
, newest_units as (
    select job, arg_max(unit, (started, unit)) as newest from latest where job in (select job from parameters)
    group by job
)
, shared_parameters as (
    select job, name, any_value(value) filter (unit = newest) as standing
    from (
        select *, regexp_replace(value, '[^\pL\pN]', '', 'g') as bare,
               regexp_replace(unit, '[^/=]*=|[^\pL\pN]', '', 'g') as bare_unit
        from parameters
    )
    join newest_units using (job)
    group by job, name
    having not bool_and(bare_unit != '' and (contains(bare, bare_unit) or (len(bare) >= 4 and contains(bare_unit, bare))))
       and not (count(*) >= 3 and count(distinct value) = count(*))
)
, old_parameters as (
    select job, unit, list(name order by name) as names
    from asked join shared_parameters using (job) left join parameters using (job, unit, name)
    -- A run that was not under `exec` has no arguments to compare.
    where if(name = 'tallystick.arguments', value != standing, value is distinct from standing)
    group by all
)

-- Inputs. A read is in doubt if anything that it depends on was touched after its run began.
, taken as KEPT_IF_FEW (
    select attempt, job, unit, started, reads.* exclude (attempt, only_unit)
    from (from reads_for where derived.is_during(received, 'asked')) reads join asked using (attempt)
    where unit = coalesce(only_unit, unit)
)
, spellings as materialized (
    -- if many
    select distinct dataset as written_as from entry.version
    -- end
    -- unless many
    select dataset as written_as from taken union select dataset from names where name in (select dataset from taken)
    -- end
)
, offered as KEPT_IF_FEW (
    select dataset, partition, version, time, state, serial, role from versions semi join spellings using (written_as)
)
, slices as materialized (
    select dataset, partition, arg_max(hash(version), time) as label,
           if(bool_or(state in ('void', 'retracted')), 'infinity'::timestamp, max(time)) as touched,
           min(serial) = max(serial) and bool_and(role = 'reads') as is_seen_once
    from (
        from offered
        -- if named
        union all
        select dataset, partition, coalesce(version, run), ended, null, 0, 'writes' from unmeasured
        where direction = 'outputs' and ended is not null
        -- end
    )
    group by all
)
, wholes as (
    select dataset, max(touched) filter (partition != '' or not is_seen_once) as any_touched,
           max(touched) filter (partition = '' and not is_seen_once) as whole_touched
    from slices group by dataset
)
, doubted as materialized (
    select taken.* from taken left join slices using (dataset, partition) left join wholes using (dataset)
    where (
        (touched > started and not is_seen_once) or label != hash(version) or result = 'mismatched'
        or if(partition = '' or (touched is null and contains(partition, '=')), any_touched, whole_touched) > started
    )
)
, watched as materialized (
    select dataset, slices.partition from slices
    where (dataset, partition) in (select (dataset, partition) from doubted)
       or dataset in (select dataset from doubted anti join (from slices where partition != '') using (dataset, partition))
       or (partition = '' and dataset in (select dataset from doubted))
)
-- No version matters before an overwrite that has always stood, and is older than all that those reads can have seen.
-- Until a slice is first written, each read that made a version is as good as an overwrite.
, first_seen as (
    select dataset, min(least(started, doubted.time, named_at)) as seen from doubted
    left join (
        select dataset, version, min(time) as named_at from offered semi join doubted using (dataset, version) group by all
    ) using (dataset, version)
    group by dataset
)
, horizons as materialized (
    select dataset, partition, if(dropped >= mark or mark is null, '-infinity', mark) as horizon
    from (
        select dataset, partition, if(
                   min(time) filter (role != 'reads') < any_value(seen),
                   max(time) filter (role = 'writes' and time < seen), max(time) filter (time < seen)
               ) as mark,
               max(time) filter (derived.is_dropped(state) and time < seen) as dropped
        from offered semi join watched using (dataset, partition) join first_seen using (dataset) group by all
    )
)
, kept as materialized (
    select versions.* from versions join horizons using (dataset, partition)
    where time >= horizon and time >= (select coalesce(min(horizon), 'infinity') from horizons)
      and written_as in (from spellings)
    qualify n = max(n) over (partition by written_as, partition, serial)
)
, history as materialized (
    select dataset, partition, written_as, version as label, role, time, coalesce(named.job, v.job) as job,
           written as measures,
           case state when 'void' then time when 'retracted' then retracted end as dropped,
           (hash(run), dataset) in (
               select (hash(run), coalesce(name, dataset)) from entry.read left join names using (dataset)
               where dataset in (from spellings) and run in (select run from kept where role != 'reads')
           ) and role != 'reads' as in_place
    from kept v
    left join derived.named using (run)
    left join (
        select dataset as written_as, coalesce(derived.partition_text(body -> 'partition'), '') as partition,
               body ->> 'version' as version, max(least(time, received)) as retracted
        from entry.statement where type = 'retract' group by all
    ) using (written_as, partition, version)
    where state != 'withdrawn'
    -- if named
    union all
    select dataset, partition, dataset, coalesce(version, run), 'writes', ended, job, '{}', null,
           (attempt, dataset) in (select (attempt, dataset) from unmeasured where direction = 'inputs')
    from unmeasured semi join watched using (dataset, partition) where direction = 'outputs' and ended is not null
    -- end
)
, own_writes as KEPT_IF_FEW (from writes semi join asked using (attempt) where derived.is_since(received, 'asked'))
, rewrites as (
    select attempt, dataset, doubted.partition, max(writes.time) as rewrote
    from (select distinct attempt, dataset, partition from doubted) doubted join own_writes writes using (attempt, dataset)
    where doubted.partition in ('', writes.partition) or writes.partition = '' group by all
)
-- Rounded down to the dataset's last change, the times of many reads are the same, and they are judged as one.
, marks as materialized (select distinct dataset, unnest([time, coalesce(dropped, time)]) as mark from history)
, readings as (
    select job, doubted.dataset, partition, version, result = 'unmeasured' as is_unmeasured, rewrote,
           at_start.mark as started, at_read.mark as time, list(distinct unit) as units
    from doubted left join rewrites using (attempt, dataset, partition)
    asof left join marks at_start on at_start.dataset = doubted.dataset and at_start.mark <= doubted.started
    asof left join marks at_read on at_read.dataset = doubted.dataset and at_read.mark <= doubted.time
    group by all
)

-- A run that format 1 recorded has no failures listed.
select 'trouble', {'job': job, 'partition': unit, 'kind': trouble, 'detail': run}::json from asked
where trouble is not null and (
    attempt not in (select attempt from failures)
    or trouble in ('failed', 'aborted', 'lost') and attempt not in (select attempt from failures where state = 'accepted')
)
union
select 'trouble', {'job': job, 'partition': unit, 'kind': 'misread', 'detail': dataset}::json from doubted
where result = 'mismatched' and attempt not in (select attempt from failures)
-- if trust
union
select 'trouble', {'job': job, 'partition': unit, 'kind': kind, 'detail': if(kind in ('misread', 'stream'), dataset, run)}::json
from (
    select *, case when rule = 'dataset_mismatch' and (job, dataset) in (select (job, dataset) from entry.stream) then 'stream'
                   when not is_latest then 'earlier' when rule in ('dataset_mismatch', 'stale_read') then 'misread'
                   else coalesce(trouble, 'undeclared') end as kind
    from unended
    union all by name
    select job, unit, run, trouble as kind from made semi join damage using (attempt, dataset, partition)
    where is_latest and trouble in ('unbalanced', 'incomplete') and attempt in (select attempt from unended)
    and (dataset, partition) in (select (dataset, partition) from damage where trust = 'broken')
)
union
select 'trouble', {
    'job': job, 'partition': unit, 'kind': if(is_lasting, 'rebuild', trust),
    'detail': dataset || if(partition = '', '', ' (' || partition || ')')
}::json from to_mend
-- end
union all
select distinct 'trouble', {'job': job, 'partition': unit, 'kind': 'retracted', 'detail': dataset}::json
from own_writes join asked using (attempt) where state = 'retracted'
union all
select 'trouble', {'job': job, 'partition': unit, 'kind': 'parameters', 'detail': array_to_string(names, ', ')}::json
from old_parameters
union all
select 'code', {'job': job, 'partitions': list(unit)}::json from old_code group by job
union all
select 'open', {'job': job, 'partition': unit, 'kind': 'open', 'detail': run}::json from placed where is_open
union all
select 'reading', {
    'partitions': units,
    'reading': {
        'job': job, 'dataset': dataset, 'partition': partition, 'label': version, 'is_measured': not is_unmeasured,
        'started': coalesce(epoch_us(started), 0), 'time': coalesce(epoch_us(time), 0), 'rewrote': epoch_us(rewrote)
    }
}::json from readings
union all
select 'history', {'dataset': dataset, 'partition': partition, 'versions': list({
    'dataset': written_as, 'label': label, 'role': role, 'time': epoch_us(time), 'job': job, 'measures': measures,
    'dropped': epoch_us(dropped), 'in_place': in_place
} order by time, role = 'reads')}::json from history group by dataset, partition
union all
select 'part', {'run': run, 'job': job, 'partition': partition, 'params': params::varchar, 'is_part': is_part,
                'started': epoch_us(started)}::json from family

-- Each word that was left out, if it might have changed this answer. Content with no culprit may be anyone's.
-- unless named
union all
select 'needs', '"named"' where exists (from entry.event where inputs is not null) or exists (
    from entry.statement
    where derived.is_among(job, $7::varchar[]) and (type = 'dataset' or len(inputs) > 0 or len(outputs) > 0)
)
-- end
-- unless in_step
union all
select 'needs', '"in_step"' where exists (from entry.check where "group" is not null) and exists (
    from unplaced semi join (from latest where unit != '') using (attempt)
)
-- end
-- unless trust
union all
select 'needs', '"trust"' from (
    select attempt from open_failures
    union all
    select coalesce(attempt, hash(run)) from (
        select unnest(if(len(culprits) > 0, culprits, [null])) as run from (
            select arg_max_null(culprits, n) as culprits from entry.trust
            where dataset in (
                select unnest([dataset, spelt]) from lineage left join names using (dataset)
                left join (select dataset as spelt, name from names) using (name)
                where direction = 'output' and job in (select job from concerned)
            )
            group by dataset, partition having arg_max(trust, n) in ('broken', 'tainted')
        )
    ) left join nested on key = hash(run)
)
where attempt = hash(null::varchar) or attempt in (select attempt from concerned)
-- end
