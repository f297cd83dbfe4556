-- What OpenLineage facets say of datasets and jobs. These views read the messages, so they take time on a large ledger.

create or replace macro derived.name_of(space, local) as
if(contains(space, '://'), rtrim(space, '/') || '/' || ltrim(local, '/'), space || ':' || local);

create or replace view derived.sent_facets as
with messages as (
    select run, time, from_json(message, '{
        "job": {"namespace": "varchar", "name": "varchar", "facets": "map(varchar, json)"},
        "dataset": {"namespace": "varchar", "name": "varchar", "facets": "map(varchar, json)"},
        "inputs": [{"namespace": "varchar", "name": "varchar", "facets": "map(varchar, json)"}],
        "outputs": [{"namespace": "varchar", "name": "varchar", "facets": "map(varchar, json)"}]}') as sent
    from (select run, time, message from entry.event union all select run, time, message from entry.statement)
    where message is not null
),
holders as (
    select run, time, unnest(list_concat([sent.job, sent.dataset], sent.inputs, sent.outputs)) as holder,
           generate_subscripts(list_concat([sent.job, sent.dataset], sent.inputs, sent.outputs), 1) = 1 as is_job
    from messages
)
select if(is_job, 'job', 'dataset') as kind, derived.name_of(holder.namespace, holder.name) as name,
       facet.key as facet, facet.value as value, run, time
from (select *, unnest(map_entries(holder.facets)) as facet from holders)
where facet.value is not null;

create or replace view facets as
with seen as (
    select kind, name, facet, value, min(time) as first_seen, max(time) as last_seen, arg_max(run, time) as last_run,
           value ->> '$."$attachment"' as digest
    from derived.sent_facets group by kind, name, facet, value
),
-- Not the view `attachments`, which would also hold every run's plan in memory.
bodies as (
    select digest, string_agg(body, '' order by piece) as body from derived.pieces semi join seen using (digest)
    group by digest
)
select kind, name, facet, coalesce(body::json, value) as value, first_seen, last_seen, last_run,
       is_latest and coalesce((coalesce(body::json, value) ->> '$._deleted') != 'true', true) as is_current
from (
    select *, row_number() over (partition by kind, name, facet order by last_seen desc, first_seen desc, value) = 1 as is_latest
    from seen
)
left join bodies using (digest);

create or replace view schemas as
select dataset, position, field ->> '$.name' as field, field ->> '$.type' as type,
       field ->> '$.description' as description, field -> '$.fields' as fields, first_seen, last_seen, is_current
from (
    select name as dataset, unnest(value -> '$.fields[*]') as field,
           generate_subscripts(value -> '$.fields[*]', 1) as position, first_seen, last_seen, is_current
    from facets where kind = 'dataset' and facet = 'schema'
)
where json_type(field) = 'OBJECT';

create or replace view column_lineage as
with targets as (
    select name as dataset, first_seen, last_seen, is_current, last_run, unnest(list_append(
        list_transform(map_entries(try_cast(value -> '$.fields' as map(varchar, json))),
                       lambda pair: {'field': pair.key, 'sources': pair.value -> '$.inputFields[*]'}),
        {'field': null::varchar, 'sources': value -> '$.dataset[*]'}
    )) as target
    from facets where kind = 'dataset' and facet = 'columnLineage'
)
select dataset, target.field as field, derived.name_of(source ->> '$.namespace', source ->> '$.name') as input_dataset,
       source ->> '$.field' as input_field, source -> '$.transformations' as transformations,
       first_seen, last_seen, is_current, last_run
from (select *, unnest(target.sources) as source from targets);

create or replace view job_code as
select name as job, case facet when 'sql' then 'sql' when 'sourceCode' then 'source' else 'location' end as kind,
       coalesce(value ->> '$.query', value ->> '$.sourceCode', value ->> '$.url') as text,
       coalesce(value ->> '$.dialect', value ->> '$.language') as language,
       coalesce(value ->> '$.version', value ->> '$.tag') as version, first_seen, last_seen, is_current, last_run
from facets where facets.kind = 'job' and facet in ('sql', 'sourceCode', 'sourceCodeLocation');
