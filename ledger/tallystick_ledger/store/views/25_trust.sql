-- The fold works out trust, and these views show its latest word. They add only what format 1 recorded without it.

-- Wherever a macro takes `names`, it answers only for those, and for all if it is null. DuckDB takes a filter by one
-- name to every table under a view, but not a filter by several.
create or replace macro derived.told_of(names) as table
select dataset, partition, trust, reason, strict_reason, unchecked_reason, waits_for, alerts, culprits
from entry.trust where dataset is not null and derived.is_among(dataset, names)
qualify n = max(n) over (partition by dataset, partition);

-- The same for the little that is broken or tainted, found without a look at all the rest.
create or replace view derived.damage as
select dataset, partition, trust, reason, alerts, culprits from entry.trust
semi join (
    select max(n) as n from entry.trust told
    semi join (select distinct dataset, partition from entry.trust where trust in ('broken', 'tainted')) bad
        on bad.dataset = told.dataset and bad.partition is not distinct from told.partition
    group by dataset, partition having arg_max(trust, n) in ('broken', 'tainted')
) using (n);

-- Only a run from before the first word on trust, or one that was open then, can have a fault and no entry.
-- The entries of those days clear nearly every run, and if they clear all, the later ones are not read.
create or replace view derived.untraced_faults as
with early as materialized (select coalesce(min(received) + interval 7 day, 'infinity') as cutoff from entry.trust),
doubted as materialized (
    from (
        select run from checks where ok = false and received <= (from early)
        union select run from entry.seal where complete is false and opened <= (from early)
    )
    anti join (select run from entry.trust where received <= (select cutoff + interval 7 day from early)) using (run)
)
from doubted anti join (select run from entry.trust semi join doubted using (run)) using (run);

create or replace macro derived.is_dropped(word) as word in ('void', 'retracted', 'withdrawn');

-- By time, then a read after a write, then by arrival. One number is compared several times faster than a row is.
create or replace macro derived.version_rank(its_time, its_role, its_arrival) as
epoch_us(its_time)::hugeint * 18446744073709551616 + if(its_role = 'reads', 4611686018427387904, 0) + epoch_us(its_arrival);

-- Each partition's content, with all that a gate or a plan asks of it.
create or replace macro derived.contents_of(names) as table
with untraced as materialized (from derived.untraced_faults),
-- Where an earlier version may bear on the content.
troubled as (
    select dataset, partition from entry.version v
    where state = 'suspect' and not exists (
        from entry.version later
        where later.dataset = v.dataset and later.serial = v.serial and later.received = v.received and later.n > v.n
          and later.partition is not distinct from v.partition
    )
    union select dataset, partition from entry.version semi join untraced using (run)
    where n > (select if(count(*) = 0, 9223372036854775807, 0) from untraced)  -- With none, no block is read.
),
-- Nearly always, a partition's last entry is of its latest version, and says all.
tips as materialized (
    select tip.dataset, tip.partition, n, is_latest and troubled.dataset is null as says_all
    from (
        select dataset, partition, max(n) as n,
               (arg_max_null(if(derived.is_dropped(state), null, rank), n) = max(rank)) is true as is_latest
        from (select *, derived.version_rank(time, role, received) as rank from entry.version)
        where derived.is_among(dataset, names) group by all
    ) tip
    left join troubled on troubled.dataset = tip.dataset and troubled.partition is not distinct from tip.partition
),
latest as (
    select tips.dataset, tips.partition, version, run, job, measures, time, state, null::varchar as faulty_run
    from entry.version join tips using (dataset, n) where says_all
    union all
    select dataset, partition,
           unnest(arg_max({'version': version, 'run': run, 'job': job, 'measures': measures, 'time': time}, rank)),
           if(bool_or(state = 'suspect'), 'suspect', arg_max(state, rank)),
           if(max(time) filter (is_faulty) >= coalesce(max(time) filter (role = 'writes'), '-infinity'),
              arg_max(run, time) filter (is_faulty), null)
    from (
        select tips.dataset, tips.partition, v.* exclude (dataset, partition),
               derived.version_rank(time, role, received) as rank,
               role != 'reads' and state != 'replaced' and (state = 'suspect' or run in (from untraced)) as is_faulty
        from entry.version v join tips on tips.dataset = v.dataset and tips.partition is not distinct from v.partition
        where not says_all qualify v.n = max(v.n) over (partition by tips.dataset, tips.partition, serial, received)
    )
    where not derived.is_dropped(state) group by dataset, partition
)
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
    select latest.* replace (coalesce(named.job, latest.job) as job), told.* exclude (dataset, partition),
           if(coalesce(trust, 'unchecked') = 'unchecked', faulty_run, null) as old_fault
    from latest left join derived.named on named.run = latest.job
    left join derived.told_of(names) told
        on told.dataset = latest.dataset and told.partition is not distinct from latest.partition
);

create or replace view derived.contents as from derived.contents_of(null::varchar[]);

create or replace view datasets as
select dataset, partition, version, state, run, job, measures, time, if(loss is null, trust, 'broken') as trust,
       coalesce(loss, trust_reason) as trust_reason
from derived.contents
left join (select dataset, trust_reason as loss from derived.streamed where trust = 'broken') using (dataset);

-- A run that has no entry had nothing against it but what its own row shows.
create or replace macro derived.own_trust(its_status, its_outcome, its_verdict) as
case when its_outcome != 'succeeded' or its_verdict = 'unbalanced' then 'broken' when its_status != 'sealed' then 'pending'
     when its_verdict = 'balanced' then 'sound' else 'unchecked' end;

-- None of the runs opened before `since`, and each was sealed by `until`. The names can come from a subquery,
-- so null cannot stand for all: DuckDB would then read every column of every row.
create or replace macro derived.trust_of_runs(names, since, until, is_all := false) as table
select run, job, coalesce(trust, own) as trust,
       if(trust is not null, reason, case
           when outcome != 'succeeded' then 'the outcome of run ' || run || ' is ' || outcome
           when complete is false then 'some events of run ' || run || ' never came'
           when own = 'broken' then 'a check of run ' || run || ' failed'
           when status != 'sealed' then 'run ' || run || ' is still open'
           when verdict != 'balanced' then 'the verdict of run ' || run || ' is unchecked' end
       ) as trust_reason,
       strict_reason, coalesce(waits_for, []) as waits_for, coalesce(alerts, []) as alerts
from (
    select *, if(run in (from derived.untraced_faults), 'broken', derived.own_trust(status, outcome, verdict)) as own
    from runs
    where opened between since and until and (is_all or run in (select unnest(names)))
)
left join (
    from entry.trust
    where run is not null and received between since and until and (is_all or run in (select unnest(names)))
    qualify n = max(n) over (partition by run)
) using (run);

create or replace view run_trust as
from derived.trust_of_runs(null::varchar[], '-infinity'::timestamp, 'infinity'::timestamp, is_all := true);
