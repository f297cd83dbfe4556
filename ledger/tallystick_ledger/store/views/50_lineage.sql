-- The lineage graph. Datasets are joined by jobs, or where it is known which inputs feed which outputs, by steps.

create or replace view derived.observed_edges as
select coalesce(named.job, edges.job) as job, step, dataset, direction, first_seen, last_seen, n
from derived.edges left join derived.named on named.run = edges.job
where not declared;

-- A declaration holds until the next one that gives the same field. A job's SQL stands in for lists that it lacks.
create or replace view derived.declared_edges as
with statements as (
    select *, coalesce(
        type = 'job' and json_type(body, '$.sql') = 'VARCHAR'
        and not json_exists(body, '$.inputs[0]') and not json_exists(body, '$.outputs[0]'), false
    ) as is_parsed
    from entry.statement where type in ('job', 'dataset')
),
given as (
    select type, if(type = 'job', job, dataset) as subject, 'input' as direction, inputs as datasets, time, n,
           is_parsed, json_type(body, '$.inputs') = 'ARRAY' as is_listed
    from statements
    union all
    select type, job, 'output', outputs, time, n, is_parsed, json_type(body, '$.outputs') = 'ARRAY'
    from statements where type = 'job'
),
lists as (
    from given where is_listed or is_parsed
    qualify is_listed or not coalesce(
        last_value(if(is_listed, len(datasets) > 0 and not is_parsed, null) ignore nulls)
        over (partition by type, subject, direction order by time, n), false
    )
),
spans as (
    select type, subject, direction, unnest(datasets) as dataset, time, replaced
    from (select *, lead(time) over (partition by type, subject, direction order by time, n) as replaced from lists)
),
builders as (
    select dataset as subject, arg_max(job, (time, n)) as job, min(time) as earliest, max(time) as latest
    from entry.statement where type = 'dataset' and (job is not null or len(inputs) > 0) group by dataset
),
steps as (
    select *, if(job is not null and count(*) over (partition by job) = 1, null, 'building ' || subject) as step
    from builders
)
select subject as job, null::varchar as step, dataset, direction, time as first_seen, time as last_seen, replaced
from spans where type = 'job'
union all
select job, step, dataset, direction, time, time, replaced from spans join steps using (subject) where type = 'dataset'
union all
select job, step, subject, 'output', earliest, latest, null from steps;

create or replace view aliases as
select dataset, unnest(aliases) as alias from declared_datasets
union
from derived.aliases;

create or replace macro derived.edges_at(as_of, since) as table
select job, step, dataset, direction from derived.observed_edges
where first_seen <= coalesce(as_of::timestamptz::timestamp, 'infinity')
  and last_seen >= coalesce(since::timestamptz::timestamp, '-infinity')
union all
select job, step, dataset, direction from derived.declared_edges
where first_seen <= coalesce(as_of::timestamptz::timestamp, 'infinity')
  and (replaced is null or replaced > as_of::timestamptz::timestamp);

-- `toward` is the direction of the edges that lead from a dataset to the next job. A node is a dataset, or a job
-- and a step. An alias is no hop, so a node can be reached again by a shorter way; only then is it followed again.
create or replace macro derived.walk(origin, toward, most, as_of, since) as table
with recursive
edges as materialized (
    select coalesce(job, '') as job, coalesce(step, '') as step, dataset, direction from derived.edges_at(as_of, since)
),
links as materialized (
    select if(direction = toward, dataset, job) as name, if(direction = toward, chr(0), step) as step,
           if(direction = toward, job, dataset) as next, if(direction = toward, step, chr(0)) as next_step, 1 as hop
    from edges
    union all
    select unnest([dataset, alias]), chr(0), unnest([alias, dataset]), chr(0), 0 from aliases
),
reached (name, step, hops) using key (name, step) as (
    select distinct name, step, 0 from (
        select origin::varchar as name, chr(0) as step
        union all
        select job, step from edges where origin in (job, step)
    )
    union all
    select links.next, links.next_step, min(reached.hops + links.hop)
    from reached join links using (name, step)
    left join recurring.reached known on known.name = links.next and known.step = links.next_step
    where reached.hops + links.hop < coalesce(known.hops, 2 * most + 1, 2147483647)
    group by all
)
select (hops + 1) // 2 as depth,
       case step when chr(0) then 'dataset' when '' then 'job' else 'step' end as kind,
       if(step in (chr(0), ''), name, step) as name,
       if(step = chr(0), null, nullif(name, '')) as job
from reached where hops > 0 order by hops, name;

create or replace macro upstream(origin, depth := null, as_of := null, since := null) as table
from derived.walk(origin, 'output', depth, as_of, since);

create or replace macro downstream(origin, depth := null, as_of := null, since := null) as table
from derived.walk(origin, 'input', depth, as_of, since);
