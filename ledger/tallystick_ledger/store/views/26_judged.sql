-- All that a gate of a dataset answers for: each content, and each level above some partitions that a read disputes.

-- A level that is only the sum of some partitions has no content of its own, but a read can dispute it.
create or replace macro derived.disputed_levels_of(names) as table
with disputed as not materialized (from derived.told_of(names) where trust in ('broken', 'accepted'))
select disputed.* rename (reason as trust_reason) from disputed
anti join (
    select dataset, partition from entry.version v
    semi join disputed on disputed.dataset = v.dataset and disputed.partition is not distinct from v.partition
    group by dataset, partition, serial, received having not derived.is_dropped(arg_max(state, n))
) held on held.dataset = disputed.dataset and held.partition is not distinct from disputed.partition;

create or replace macro derived.judged_of(names) as table
select dataset, partition, run, job, measures, time, trust, trust_reason, alerts, culprits from derived.contents_of(names)
where state != 'observed' or dataset not in (select dataset from derived.streamed)
union all
select dataset, null, null, job, null, time, trust, trust_reason, alerts, [] from derived.streamed
where derived.is_among(dataset, names)
union all
select dataset, partition, null, null, null, null, trust, trust_reason, alerts, [] from derived.disputed_levels_of(names);
