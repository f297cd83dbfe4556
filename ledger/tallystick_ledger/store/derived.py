"""The small tables that keep the views fast. Each can be made again from the entries."""

import duckdb

from tallystick_schemas.entries import REPORTED

CREATE = """
create table if not exists derived.named (run varchar, job varchar);
create table if not exists derived.edges (
    job varchar, dataset varchar, direction varchar, declared boolean, step varchar,
    first_seen timestamp, last_seen timestamp, n bigint
);
create table if not exists derived.aliases (dataset varchar, alias varchar);
"""

_NAME_RUNS = "insert into derived.named select run, job from entry.event where n > $1 and names_job"
_LISTED = """
    select job, unnest(inputs) as dataset, 'input' as direction, {declared} as declared, step, time, n
    from entry.{table} where n > $1 and job is not null and inputs is not null
    union all
    select job, unnest(outputs), 'output', {declared}, step, time, n from entry.{table}
    where n > $1 and job is not null and outputs is not null
"""
# A report has listed its datasets already, and with their step.
_NEW = f"n > $1 and not contains(id, chr({ord(REPORTED)}))"
_EDGES = {
    "read": f"select job, dataset, 'input', false, null, time, n from entry.read where {_NEW} and judgement = 1",
    "version": "select job, dataset, 'output', false, null, time, n from entry.version "
    f"where {_NEW} and role != 'reads'",
    "stream": "select job, dataset, 'input', false, null, received, n from entry.stream where n > $1 union all "
    "select job, target, 'output', false, null, received, n from entry.stream where n > $1 and target is not null",
    "event": _LISTED.format(table="event", declared="false"),
    "statement": _LISTED.format(table="statement", declared="true"),
}
_ADD_EDGES = """
    insert into derived.edges
    select job, dataset, direction, declared, step, min(time), max(time), max(n)
    from ({sources}) as seen (job, dataset, direction, declared, step, time, n) group by all
"""
_ADD_ALIASES = """
    insert into derived.aliases
    select pair.key, unnest(pair.value) from (
        select unnest(map_entries(aliases::map(varchar, varchar[]))) as pair
        from entry.event where n > $1 and aliases is not null
    )
    except from derived.aliases
"""
_FOLD_EDGES = """
    create temp table folded as
    select job, dataset, direction, declared, step, min(first_seen), max(last_seen), max(n)
    from derived.edges group by all;
    delete from derived.edges; insert into derived.edges from folded; drop table folded;
"""
# No run is sealed before it opens, so $1, the earliest opening, spares a look at the seals of all history.
_DROP_OLD_PROGRESS = """
    delete from entry.progress
    where n not in (select max(n) from entry.progress group by run)
       or run in (select run from entry.seal where sealed >= $1)
"""
_ROWS_BETWEEN_COMPACTIONS = 20_000


def update(db: duckdb.DuckDBPyConnection, after: int, added: dict[str, bytes]) -> None:
    """Take in the entries past `after`. `added` holds them as text, to skip the statements that have no work."""
    events = added.get("event", b"")
    if b'"names_job":true' in events:
        db.execute(_NAME_RUNS, [after])
    if b'"aliases":{' in events:
        db.execute(_ADD_ALIASES, [after])
    sources = [sql for table, sql in _EDGES.items() if table in added and (table != "event" or b'"inputs":[' in events)]
    if sources:
        db.execute(_ADD_EDGES.format(sources=" union all ".join(sources)), [after])


def is_due_for_compaction(before: int, after: int) -> bool:
    return before // _ROWS_BETWEEN_COMPACTIONS != after // _ROWS_BETWEEN_COMPACTIONS


def compact(db: duckdb.DuckDBPyConnection) -> None:
    """Drop what later rows have replaced. The views give the same answers before and after."""
    ((earliest,),) = db.execute("select min(opened) from entry.progress").fetchall()
    if earliest is not None:
        db.execute(_DROP_OLD_PROGRESS, [earliest])
    ((rows, distinct),) = db.execute(
        "select count(*), count(distinct (job, step, dataset)) from derived.edges"
    ).fetchall()
    if rows > 3 * distinct + _ROWS_BETWEEN_COMPACTIONS:
        db.execute(_FOLD_EDGES)


def rebuild(db: duckdb.DuckDBPyConnection) -> None:
    db.execute("drop schema derived cascade; create schema derived;" + CREATE)
    db.execute(_NAME_RUNS, [0])
    db.execute(_ADD_ALIASES, [0])
    db.execute(_ADD_EDGES.format(sources=" union all ".join(_EDGES.values())), [0])
