-- Follows uses.sql. For each job, dataset and direction: the job's partitions, each with the partition that it used.
-- Most use the one of their own name, and a null stands for that.
-- An attempt that failed may not have got as far as its reads and writes.
, telling as KEPT_IF_FEW (
    select attempt, job, unit, opened, sealed from latest
    union all
    select arg_max(attempt, started), job, unit, arg_max(opened, started), arg_max(sealed, started) from placed
    semi join (from latest where trouble is not null) using (job, unit) where trouble is null group by job, unit
)
select job, direction, dataset, list(unit)::json, list(nullif(partition, unit))::json
from (
    select job, unit, direction, dataset, partition
    from (
        select attempt, 'inputs' as direction, dataset, partition, only_unit from reads_for
        where derived.is_during(received, 'telling')
        union all
        select attempt, 'outputs', dataset, writes.partition, if(attempts.partition is null, nullif(writes.partition, ''), null)
        from writes join attempts using (attempt) where derived.is_since(received, 'telling')
    )
    join telling using (attempt)
    where unit = coalesce(only_unit, unit)
)
group by all
union all
select job, 'units', '', list(unit)::json, null from latest group by job
