-- Conditions in the shapes by which DuckDB reads little of a large table.

-- Null stands for all. For `in`, DuckDB reads every column of every row first; by `list_position` it does not.
create or replace macro derived.is_among(one, several) as
several is null or if(len(several) > 16, one in several, list_position(several, one) is not null);

-- Whether a write received then can be of one of the runs in a CTE, which has their `opened`. A write counts however
-- long after the seal it comes. The week is for a clock that was set back.
create or replace macro derived.is_since(moment, runs_named) as
moment >= (select coalesce(min(opened), 'infinity') - interval 7 day from query_table(runs_named));

-- The same for a read, which counts only until its run is `sealed`.
create or replace macro derived.is_during(moment, runs_named) as
derived.is_since(moment, runs_named)
and moment <= (select coalesce(max(coalesce(sealed, 'infinity')), '-infinity') + interval 7 day from query_table(runs_named));
