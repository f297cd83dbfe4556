-- The fold works out trust, and these views show its latest word. They add only what format 1 recorded without it.

create or replace view derived.told_trust as
select dataset, partition, trust, reason, strict_reason, unchecked_reason, waits_for, alerts, culprits
from entry.trust where dataset is not null qualify n = max(n) over (partition by dataset, partition);

-- The same for the little that is broken or tainted, found without a look at all the rest.
create or replace view derived.damage as
from (
    select dataset, partition, trust, reason, alerts, culprits from entry.trust told
    semi join (from entry.trust where trust in ('broken', 'tainted')) bad
        on bad.dataset = told.dataset and bad.partition is not distinct from told.partition
    qualify n = max(n) over (partition by dataset, partition)
)
where trust in ('broken', 'tainted');

-- Only a run from before the first word on trust, or one that was open then, can have a fault and no entry.
create or replace macro derived.untraced_until() as
(select coalesce(min(received) + interval 7 day, 'infinity') from entry.trust);

create or replace view derived.untraced_faults as
from (
    select run from checks where ok = false and received <= derived.untraced_until()
    union select run from entry.seal where complete is false and opened <= derived.untraced_until()
)
anti join (select run from entry.trust where run is not null) using (run);

-- Each partition's content, with all that a gate or a plan asks of it.
create or replace view derived.contents as
select dataset, partition, version, state, run, job, measures, time,
       case when old_fault is not null then 'broken' when trust is not null then trust
            when state = 'pending' then 'pending' else 'unchecked' end as trust,
       case when old_fault is not null then 'run ' || old_fault || ' failed, or failed a check'
            when trust is not null then reason
            when state = 'pending' then 'run ' || run || ' is still open'
            when state = 'observed' then 'it is known only from a read; measure it where it is written'
            else 'run ' || run || ' is from before paths were recorded; write it again, or accept it' end as trust_reason,
       strict_reason, unchecked_reason, coalesce(waits_for, []) as waits_for, coalesce(alerts, []) as alerts,
       if(old_fault is null, coalesce(culprits, []), [old_fault]) as culprits
from (
    select latest.*, told.* exclude (dataset, partition),
           case when coalesce(trust, 'unchecked') = 'unchecked' and faulty_at >= coalesce(overwritten, faulty_at)
                then faulty_run end as old_fault
    from (
        select dataset, partition,
               unnest(arg_max({'version': version, 'run': run, 'job': job, 'measures': measures, 'time': time}, rank)),
               if(bool_or(state = 'suspect'), 'suspect', arg_max(state, rank)) as state,
               max(time) filter (role = 'writes') as overwritten,
               max(time) filter (is_faulty) as faulty_at, arg_max(run, time) filter (is_faulty) as faulty_run
        from (
            select *, (time, role = 'reads', received) as rank,
                   role != 'reads' and state != 'replaced'
                   and (state = 'suspect' or run in (from derived.untraced_faults)) as is_faulty
            from versions where state not in ('void', 'retracted')
        )
        group by dataset, partition
    ) latest
    left join derived.told_trust told
        on told.dataset = latest.dataset and told.partition is not distinct from latest.partition
);

create or replace view datasets as
select dataset, partition, version, state, run, job, measures, time, if(loss is null, trust, 'broken') as trust,
       coalesce(loss, trust_reason) as trust_reason
from derived.contents
left join (select dataset, trust_reason as loss from derived.streamed where trust = 'broken') using (dataset);

-- A run that has no entry had nothing against it but what its own row shows.
-- `names` and `since`, a time before any of them opened, keep a question about a few runs from reading all.
create or replace macro derived.trust_of_runs(names, since) as table
select run, job, coalesce(trust, case
           when outcome != 'succeeded' or verdict = 'unbalanced' or run in (from derived.untraced_faults) then 'broken'
           when status != 'sealed' then 'pending' when verdict = 'balanced' then 'sound' else 'unchecked' end
       ) as trust,
       if(trust is not null, reason, case
           when outcome != 'succeeded' then 'the outcome of run ' || run || ' is ' || outcome
           when complete is false then 'some events of run ' || run || ' never came'
           when verdict = 'unbalanced' or run in (from derived.untraced_faults) then 'a check of run ' || run || ' failed'
           when status != 'sealed' then 'run ' || run || ' is still open'
           when verdict != 'balanced' then 'the verdict of run ' || run || ' is unchecked' end
       ) as trust_reason,
       strict_reason, coalesce(waits_for, []) as waits_for, coalesce(alerts, []) as alerts
from (from runs where opened >= since and (names is null or run in (select unnest(names))))
left join (
    from entry.trust where run is not null and received >= since and (names is null or run in (select unnest(names)))
    qualify n = max(n) over (partition by run)
) using (run);

create or replace view run_trust as from derived.trust_of_runs(null::varchar[], '-infinity'::timestamp);
