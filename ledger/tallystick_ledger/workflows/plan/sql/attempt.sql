-- Follows uses.sql. The runs of the latest attempt at job $4 and partition $5, and the other jobs' runs inside it.
, chosen as (select attempt, run from latest where job = $4 and unit = $5)
select run, job, coalesce(partition, '') as partition, params, attempt in (select attempt from chosen) as is_part
from parts where attempt in (select attempt from chosen) or parent in (select run from chosen)
order by started
