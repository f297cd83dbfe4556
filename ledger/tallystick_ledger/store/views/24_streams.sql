-- Streams. The fold keeps each lane as a few ranges, and these views show its latest word on each.

create or replace view streams as
select dataset, job, lane, target, audited_from, audited_to, last, waiting_since, trust, reason as trust_reason,
       alerts, run, received
from entry.stream semi join (select max(n) as n from entry.stream group by dataset, job, lane) using (n);

create or replace view spans as
select dataset, job, lane, from_offset, to_offset, state, first, last, reason, alert, accepted, run, received
from entry.span semi join (select max(n) as n from entry.span group by dataset, job, lane, from_offset) using (n)
where state is not null;

-- The worst lane of each stream, and of each dataset that streams feed.
create or replace view derived.streamed as
select * exclude (alerts), flatten(list(alerts) over (partition by dataset)) as alerts
from (select unnest([dataset, target]) as dataset, job, received as time, trust, trust_reason, alerts from streams)
where dataset is not null
qualify 1 = row_number() over (
    partition by dataset order by list_position(['broken', 'unchecked', 'accepted', 'sound'], trust), time desc
);
