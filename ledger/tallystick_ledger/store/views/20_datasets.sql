-- Versions, reads and checks. A version or a read can be judged again; these views show the latest word on each.
-- `received` is in each window only so that a filter on it can skip blocks.

create or replace view versions as
select dataset, partition, version, state, run, coalesce(named.job, v.job) as job, measures, time, role, written,
       id, received
from (from entry.version qualify n = max(n) over (partition by dataset, partition, serial, received)) v
left join derived.named using (run)
where state != 'withdrawn';

create or replace view reads as
select run, coalesce(named.job, r.job) as job, checkpoint, dataset, partition, version, result, time, id, judgement,
       received
from (from entry.read qualify n = max(n) over (partition by run, id, dataset, partition, received)) r
left join derived.named using (run);

create or replace view checks as
select run, coalesce(named.job, c.job) as job, frame, dataset, partition, checkpoint, against, measure,
       expected, actual, difference, ok, reason,
       try_cast(expected as double) as expected_number,
       try_cast(actual as double) as actual_number,
       try_cast(difference as double) as difference_number,
       plus, tolerance, scope, id, received, "group"
from entry.check c
anti join (from entry.read where judgement > 1) later
    on later.received = c.received and later.run = c.run and later.id = c.id and later.judgement > c.judgement
    and later.partition is not distinct from c.partition
left join derived.named using (run);
