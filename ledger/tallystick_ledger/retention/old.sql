-- The sealed runs whose last event lies before $1, and the names that only old entries of no stored run bear.
-- $2: the last entry that the logs hold. $3: the runs to keep, as JSON. $4: how many to give.
select run, is_timed from (
    select run, max(time) as latest, bool_and(time != received) and run not in (select run from entry.stray where run is not null) as is_timed
    from entry.event semi join (from entry.seal where n <= $2) using (run) group by run
    union all
    select run, max(received), true
    from (
        select run, received from entry.stray
        union all select run, received from entry.version
        union all select run, received from entry.read
    )
    anti join runs using (run) where run is not null group by run
)
anti join (select unnest($3::json::varchar[]) as run) using (run)
where latest < $1::timestamp order by latest limit $4
