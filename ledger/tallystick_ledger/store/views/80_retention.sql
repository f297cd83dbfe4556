-- What has been taken out of the ledger, and on whose word.

create or replace view horizons as
select horizon.horizon, received as time, asked_by, sender, coalesce(runs, 0)::bigint as runs,
       is_done is true as is_done
from entry.horizon
left join (select horizon as n, sum(runs) as runs, bool_or(is_last) as is_done from entry.pruning group by all) using (n);

create or replace view redactions as
select run, reason, received as time, asked_by, sender from entry.redaction;
