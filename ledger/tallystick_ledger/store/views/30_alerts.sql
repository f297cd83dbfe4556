create or replace view alert_history as
select alert, rule, state, run, job, dataset, partition, checkpoint, message, raised, resolved, frame, changed,
       failures, needs_acknowledge, acknowledged_by, acknowledged_reason, acknowledged_sender, n as change
from entry.alert;

create or replace view alerts as
select * exclude (change) from alert_history semi join (select max(n) as change from entry.alert group by alert)
using (change);
