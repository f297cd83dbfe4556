create or replace view alert_history as
select alert, rule, state, run, job, dataset, partition, checkpoint, message, raised, resolved, frame, changed,
       failures, needs_acknowledge, acknowledged_by, acknowledged_reason, acknowledged_sender, n as change,
       coalesce(open_failures, (state != 'resolved')::bigint) as open_failures, resolved_by
from entry.alert;

create or replace view alerts as
select * exclude (change) from alert_history semi join (select max(n) as change from entry.alert group by alert)
using (change);

create or replace view alert_failures as
select alert, failure, state, run, job, partition, message, reached, taints, ended_by, accepted, raised, changed
from entry.failure qualify n = max(n) over (partition by alert, failure);
