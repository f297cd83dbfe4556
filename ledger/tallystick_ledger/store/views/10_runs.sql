-- Runs and what they sent. Files in this folder run in the order of their names, whenever one has changed.
-- Until an event names its job, a run's entries carry the run's id instead; derived.named puts that right.

create or replace macro derived.partition_text(value) as
if(json_type(value) = 'OBJECT', array_to_string(list_transform(
    list_sort(map_entries(value::map(varchar, varchar))), lambda pair: pair.key || '=' || pair.value
), '/'), nullif(value ->> '$', ''));

-- After a prune or a redaction the fold puts a piece out again, in case the ledger has let go of it.
create or replace view derived.pieces as
from entry.attachment semi join (select max(n) as n from entry.attachment group by digest, piece) using (n);

create or replace view attachments as
select digest, string_agg(body, '' order by piece) as body from derived.pieces group by digest;

-- Each message with its attachments put back. DuckDB skips this work for a query that does not ask for a message.
-- An aggregate cannot spill to disk, so it joins the pieces themselves, and holds only those of the rows asked for.
create or replace view derived.messages as
select n, array_to_string(list_transform(list_sort(list((place, piece, part))), lambda item: item[3]), '') as message
from (
    select n, place, piece, concat(
        case when piece > 0 then '' when place = 1 then text else text[35:] end, coalesce(body, marker || next_text[:34])
    ) as part
    from (
        select n, marker, unnest(texts) as text, unnest(texts[2:]) as next_text, generate_subscripts(texts, 1) as place
        from (
            select n, '{"$attachment":"' as marker, string_split(message, marker) as texts
            from (select n, message from entry.event union all select n, message from entry.statement)
            where message is not null
        )
    )
    left join (select digest, piece, body from derived.pieces) on digest = next_text[:32]
)
group by n;

create or replace view events as
select id, run, job, type, time, received, body::json as body, hash, seq, message::json as message, sender
from (
    select n, id, run, coalesce(named.job, e.job) as job, type, time, received, body, hash, seq, sender
    from entry.event e left join derived.named using (run)
    union all
    select n, id, run, job, type, time, received, body, hash, seq, sender from entry.statement
)
left join derived.messages using (n);

create or replace view runs as
select run, job, parent, partition, 'sealed' as status, outcome, verdict, complete, started, ended, sealed,
       info::json as info, error, code, params::json as params, events, opened, skipped is true as skipped
from entry.seal
union all
select run, job, parent, partition, status, outcome, verdict, null, started, ended, null,
       info::json, error, code, params::json, events, opened, skipped is true
from (from entry.progress qualify n = max(n) over (partition by run)) anti join entry.seal using (run);

create or replace view seals as
select run, outcome, verdict, complete, events, root, sealed, job, missing, frames, reads, opened, closed
from entry.seal;

-- What each report says of each dataset, and then the latest word of each step on it.
create or replace view derived.usages as
select run, job, step, step_name, role, usage.dataset, derived.partition_text(usage.partition) as partition,
       usage.version, usage.measures, usage.whole, time, id, seq, received,
       (time, state in ('succeeded', 'failed', 'aborted') is true, received) as rank
from (
    select *, unnest(list_concat(report.inputs, report.outputs)) as usage, report.state, report.step,
           if(generate_subscripts(list_concat(report.inputs, report.outputs), 1) <= len(report.inputs), 'reads', 'writes') as role
    from (
        select run, coalesce(named.job, e.job) as job, step as step_name, time, id, seq, received,
               from_json(body, '{"state": "varchar", "step": "varchar",
                   "inputs": [{"dataset": "varchar", "partition": "json", "version": "varchar",
                               "measures": "map(varchar, varchar)", "whole": "varchar[]"}],
                   "outputs": [{"dataset": "varchar", "partition": "json", "version": "varchar",
                                "measures": "map(varchar, varchar)", "whole": "varchar[]"}]}') as report
        from entry.event e left join derived.named using (run)
        where type = 'report' and inputs is not null
    )
);

create or replace view usages as
select run, job, step, step_name, role, dataset, partition,
       arg_max(version, rank) as version, to_json(arg_max(measures, rank)) as measures,
       coalesce(max(time) filter (where measures is not null), max(time)) as time,
       arg_max(id, (measures is not null, rank)) as id, arg_max(seq, (measures is not null, rank)) as seq,
       arg_max(received, (measures is not null, rank)) as received
from derived.usages group by all;

create or replace view checkpoints as
select run, coalesce(named.job, e.job) as job, frame, checkpoint, dataset, partition, role, time, id, shard, seq,
       measures, received
from entry.event e left join derived.named using (run)
where type = 'checkpoint'
union all
select run, job, coalesce(step_name, 'main'), if(role = 'reads', 'read ', 'wrote ') || dataset, dataset, partition, role,
       time, id, null, seq, measures, received
from usages where measures is not null;

create or replace view measures as
select run, job, frame, checkpoint, dataset, partition, pair.key as measure, pair.value as value,
       try_cast(pair.value as double) as number, time, id, shard, role, received
from (select *, unnest(map_entries(measures::map(varchar, varchar))) as pair from checkpoints);

create or replace view info as
select run, job, frame, checkpoint, pair.key as key, pair.value as value, time, received
from (
    select run, coalesce(named.job, e.job) as job, frame, checkpoint, time, received,
           unnest(map_entries(try_cast(
               json_extract(body, if(type = 'info', '$.values', '$.info')) as map(varchar, json)
           ))) as pair
    from entry.event e left join derived.named using (run)
    where type in ('info', 'checkpoint', 'report')
);

create or replace view strays as
select kind, reason, run, body, received, sender from entry.stray;
