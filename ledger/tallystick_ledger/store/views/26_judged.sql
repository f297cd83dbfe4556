-- All that a gate of a dataset answers for: each content, and each level above some partitions that a read disputes.

create or replace view derived.judged as
select dataset, partition, run, job, measures, time, trust, trust_reason, alerts, culprits from derived.contents
where state != 'observed' or dataset not in (select dataset from derived.streamed)
union all
select dataset, null, null, job, null, time, trust, trust_reason, alerts, [] from derived.streamed
union all
select dataset, partition, null, null, null, null, trust, reason, alerts, [] from derived.told_trust told
where trust in ('broken', 'accepted') and not exists (
    from entry.version v where v.dataset = told.dataset and v.partition is not distinct from told.partition
);
