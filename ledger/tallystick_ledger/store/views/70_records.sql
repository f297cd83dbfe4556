-- The records that sketches have named. A read can be judged again and a version can change; this is the latest word.

create or replace view derived.comparisons as
select * from entry.records c
where scope = 'run' or scope = 'dataset' and not exists (
    from entry.read later
    where later.judgement > 1 and later.run = c.run and later.id = c.id and later.judgement > c.judgement
)
union all
select * from entry.records where scope = 'version'
qualify n = max(n) over (partition by run, id, dataset, received);

-- A record is late if another run had read its partition, or the whole dataset, before the version that brought it.
create or replace view records as
select run, coalesce(named.job, c.job) as job, frame, checkpoint, dataset, partition, version, against, measure,
       record[1] as key,
       case
           when estimate is not null then 'too_many'
           when scope = 'version' and record[2] = 'extra' and was_read then 'late'
           else record[2]
       end as change,
       coalesce(estimate, record[3]::bigint) as rows,
       scope, id, time, received, place
from (
    select *, unnest(listed) as record, generate_subscripts(listed, 1) as place
    from (
        select * exclude (body), if(estimate is null, found::json::varchar[][], [null]) as listed, exists (
            from entry.read r
            where r.dataset = v.dataset and (r.partition is null or r.partition = v.partition)
              and r.time < v.time and r.run != v.run
        ) as was_read
        from derived.comparisons v
    )
) c
left join derived.named using (run);
