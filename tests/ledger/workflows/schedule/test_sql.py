# ruff: noqa: E501
import pytest

from tallystick_ledger.workflows.schedule.sources.sql import SqlError, tables_of

CASES = [
    (None, "insert into a select * from b join c using (id)", "b c", "a"),
    (None, "INSERT INTO Sales.A (x) SELECT x FROM sales.B WHERE x IN (SELECT x FROM db.s.c)", "db.s.c sales.b", "sales.a"),
    (None, "select * from a union all select * from b", "a b", ""),
    (None, "with x as (select * from b), y as (select * from x) insert into a select * from y", "b", "a"),
    (None, "insert into a with b as (select * from b) select * from b", "b", "a"),
    (None, "with x as (select * from y), y as (select * from b) select * from x, y", "b y", ""),
    (None, "select * from (with x as (select 1) select * from x) i, x", "x", ""),
    (None, "with recursive r as (select * from b union all select * from r) select * from r", "b", ""),
    (None, "create table a as with x as (select * from b) select * from x", "b", "a"),
    (None, "create or replace view v as select * from b", "b", "v"),
    (None, "create table a (id int references b (id)); create index i on a (id)", "", ""),
    (None, "create table if not exists a (x int); insert into a select * from a, b", "a b", "a"),
    (
        None,
        "merge into a using (select * from b) s on a.id = s.id when matched then update set x = s.x "
        "when not matched then insert (id, x) values (s.id, (select max(x) from c))",
        "b c",
        "a",
    ),
    (None, "update a set x = (select max(x) from b); delete from c where id in (select id from d)", "b d", "a c"),
    (None, "begin; truncate table a; insert into a values (1); commit;;", "", "a"),
    (None, "create temp table t as select * from b; insert into a select * from t", "b", "a"),
    (None, "create temporary table t (x int); insert into t select * from b; insert into a select * from t", "b", "a"),
    (None, "create temp table t as select 1; drop table t; insert into a select * from t", "t", "a"),
    (None, "create table t as select * from b; insert into a select * from t; drop table t", "b", "a"),
    (None, "drop table if exists a; create table a as select * from b", "b", "a"),
    (None, "create table s.new as select * from b; drop table s.a; alter table s.new rename to a", "b", "s.a"),
    (None, "use sales; insert into a select * from other.b", "other.b", "sales.a"),
    (None, "-- from x\nselect 'from y; z' /* from w */ from b", "b", ""),
    ("postgres", 'insert into "A" select * from "b", B, generate_series(1, 3)', "b", "A"),
    ("postgres", "with gone as (delete from b returning *) insert into a select * from gone", "", "a b"),
    ("postgres", "select * into temp t from b; select * into a from t; vacuum a; analyze a", "b", "a"),
    ("postgres", "update a set x = b.x from b where a.id = b.id; delete from c using d where c.i = d.i", "b d", "a c"),
    ("postgres", "copy a from '/in.csv'; copy (select * from b) to '/out.csv'; copy c to stdout", "b c", "a"),
    ("postgres", "insert into a select * from b on conflict (id) do update set x = excluded.x", "b", "a"),
    ("postgres", "set search_path to sales, public; insert into a select * from b", "sales.b", "sales.a"),
    ("postgres", "refresh materialized view v", "", "v"),
    ("postgresql", "select * from a as x for update of x", "a", ""),
    ("mysql", "delete x from `a` x join b on x.id = b.id", "b", "a"),
    ("mysql", "update b join a on a.id = b.id set a.x = b.x", "b", "a"),
    ("tsql", "select * into #t from [dbo].[B]\nGO\ninsert into dbo.a select * from #t", "dbo.b", "dbo.a"),
    ("tsql", "update x set v = 1 from dbo.a x join b on x.id = b.id", "b", "dbo.a"),
    ("tsql", "with r as (select * from b union all select * from r) select * from r", "b", ""),
    ("snowflake", 'create table "A" clone b; copy into c from @stage; copy into @stage from d', "b d", "a c"),
    ("snowflake", "insert all into a into c select * from b", "b", "a c"),
    ("bigquery", "insert into `my-p.Sales.A` select * from `my-p`.raw.b x, x.items", "my-p.raw.b", "my-p.Sales.A"),
    ("spark", "cache table t as select * from b; insert overwrite table a partition (d = 1) select * from t", "b", "a"),
    ("spark", "create or replace temp view t as select * from b; insert into a select /*+ broadcast(t) */ * from t", "b", "a"),
    ("hive", "from b insert overwrite table a select x insert overwrite table c select y", "b", "a c"),
    ("duckdb", "create table a as from read_parquet('s3://x/b.parquet')", "s3://x/b.parquet", "a"),
    ("oracle", "insert into a select 1 from dual", "", "a"),
]  # fmt: skip


@pytest.mark.parametrize(("dialect", "sql", "reads", "writes"), CASES)
def test_tables(dialect, sql, reads, writes):
    found = tables_of(sql, dialect)
    assert (sorted(found.reads), sorted(found.writes)) == (reads.split(), writes.split())


def test_a_schema_and_a_prefix_make_the_ledgers_names():
    found = tables_of("insert into a select * from raw.b", schema="public", prefix="shop:")
    assert (found.reads, found.writes) == ({"shop:raw.b"}, {"shop:public.a"})


@pytest.mark.parametrize(
    ("dialect", "sql", "line"),
    [
        (None, "select 1;\n\ninsert into a\nselect from from where", 4),
        (None, "select 1;\nselec x", 2),
        (None, "select 1;\n\nselect 'open\n from b", 3),
        (None, "select 1;\ncall refresh_all()", 2),
        (None, "select *\nfrom {{ ref('b') }}", 2),
        ("postgres", "\ndo $$ begin insert into a select 1; end $$", 2),
        ("spark", "insert into ${schema}.a select 1", 1),
        ("snowflake", "select * from identifier($name)", 1),
        ("snowflake", "select * from table($name)", 1),
        ("bigquery", "select * from `{{ project }}.raw.b`", 1),
        ("bigquery", "execute immediate 'insert into a select 1'", 1),
        ("tsql", "exec load_all", 1),
        (None, "select " + "(" * 3000 + "1" + ")" * 3000, 1),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_cannot_be_known_is_reported_with_its_line(dialect, sql, line):
    with pytest.raises(SqlError) as caught:
        tables_of(sql, dialect)
    assert caught.value.line == line
