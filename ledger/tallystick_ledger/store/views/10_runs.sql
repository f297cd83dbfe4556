-- Runs and what they sent. Files in this folder run in the order of their names, whenever one has changed.
-- Until an event names its job, a run's entries carry the run's id instead; derived.named puts that right.

create or replace view events as
select id, run, coalesce(named.job, e.job) as job, type, time, received, body::json as body, hash, seq,
       message::json as message, sender
from entry.event e left join derived.named using (run)
union all
select id, run, job, type, time, received, body::json, hash, seq, message::json, sender from entry.statement;

create or replace view runs as
select run, job, parent, partition, 'sealed' as status, outcome, verdict, complete, started, ended, sealed,
       info::json as info, error, code, params::json as params, events, opened
from entry.seal
union all
select run, job, parent, partition, status, outcome, verdict, null, started, ended, null,
       info::json, error, code, params::json, events, opened
from (from entry.progress qualify n = max(n) over (partition by run)) anti join entry.seal using (run);

create or replace view seals as
select run, outcome, verdict, complete, events, root, sealed, job, missing, frames, reads, opened, closed
from entry.seal;

create or replace view checkpoints as
select run, coalesce(named.job, e.job) as job, frame, checkpoint, dataset, partition, role, time, id, shard, seq,
       measures, received
from entry.event e left join derived.named using (run)
where type = 'checkpoint';

create or replace view measures as
select run, job, frame, checkpoint, dataset, partition, pair.key as measure, pair.value as value,
       try_cast(pair.value as double) as number, time, id, shard, role
from (select *, unnest(map_entries(measures::map(varchar, varchar))) as pair from checkpoints);

create or replace view info as
select run, job, frame, checkpoint, pair.key as key, pair.value as value, time
from (
    select run, coalesce(named.job, e.job) as job, frame, checkpoint, time,
           unnest(map_entries(try_cast(
               json_extract(body, if(type = 'info', '$.values', '$.info')) as map(varchar, json)
           ))) as pair
    from entry.event e left join derived.named using (run)
    where type in ('info', 'checkpoint')
);

create or replace view strays as
select kind, reason, run, body, received, sender from entry.stray;
