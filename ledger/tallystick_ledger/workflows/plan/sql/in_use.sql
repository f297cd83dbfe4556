-- Follows uses.sql. The runs that plans are made from: for each job and partition, the last attempt and the last good one.
-- A job that uses no dataset has nothing to keep current, so only its failed partitions count.
, wanted as (
    select attempt from latest where trouble is not null or job in (select job from lineage)
    union
    select arg_max(attempt, started) from placed semi join (from latest where trouble is not null) using (job, unit)
    where trouble is null group by job, unit
)
select run from parts where attempt in (from wanted)
