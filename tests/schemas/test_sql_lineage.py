# ruff: noqa: E501
import pytest

from tallystick_schemas.sql_lineage.statements import SqlError
from tallystick_schemas.sql_lineage.tables import tables_of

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
    ("postgres", "with gone as (delete from b returning *) insert into a select * from gone", "b", "a b"),
    ("postgres", "select * into temp t from b; select * into a from t; vacuum a; analyze a", "b", "a"),
    ("postgres", "update a set x = b.x from b where a.id = b.id; delete from c using d where c.i = d.i", "b d", "a c"),
    ("postgres", "copy a from '/in.csv'; copy (select * from b) to '/out.csv'; copy c to stdout", "/in.csv b c", "/out.csv a"),
    ("postgres", "insert into a select * from b on conflict (id) do update set x = excluded.x", "b", "a"),
    ("postgres", "set search_path to sales, public; insert into a select * from b", "sales.b", "sales.a"),
    ("postgres", "refresh materialized view v", "", "v"),
    ("postgresql", "select * from a as x for update of x", "a", ""),
    ("mysql", "delete x from `a` x join b on x.id = b.id", "b", "a"),
    ("mysql", "update b join a on a.id = b.id set a.x = b.x", "b", "a"),
    ("tsql", "select * into #t from [dbo].[B]\nGO\ninsert into dbo.a select * from #t", "dbo.b", "dbo.a"),
    ("tsql", "update x set v = 1 from dbo.a x join b on x.id = b.id", "b", "dbo.a"),
    ("tsql", "with r as (select * from b union all select * from r) select * from r", "b", ""),
    ("snowflake", 'create table "A" clone b; copy into c from @stage; copy into @stage from d', "@stage b d", "@stage a c"),
    ("snowflake", "insert all into a into c select * from b", "b", "a c"),
    ("bigquery", "insert into `my-p.Sales.A` select * from `my-p`.raw.b x, x.items", "my-p.raw.b", "my-p.Sales.A"),
    ("spark", "cache table t as select * from b; insert overwrite table a partition (d = 1) select * from t", "b", "a"),
    ("spark", "create or replace temp view t as select * from b; insert into a select /*+ broadcast(t) */ * from t", "b", "a"),
    ("hive", "from b insert overwrite table a select x insert overwrite table c select y", "b", "a c"),
    ("duckdb", "create table a as from read_parquet('s3://x/b.parquet')", "s3://x/b.parquet", "a"),
    ("oracle", "insert into a select 1 from dual", "", "a"),
    # Swaps and renames.
    ("snowflake", "alter table m.live swap with m.staged", "m.live m.staged", "m.live m.staged"),
    ("snowflake", "create table n as select * from s; alter table t swap with n; drop table n", "s", "t"),
    ("snowflake", "use a.b; alter table c.n rename to t", "a.c.n", "a.b.t"),
    ("mysql", "create table n as select * from s; rename table t to old, n to t; drop table old", "s t", "t"),
    ("mysql", "alter table a exchange partition p with table b", "a b", "a b"),
    ("clickhouse", "exchange tables a and b", "a b", "a b"),
    ("oracle", "rename a to b", "a", "b"),
    ("postgres", "create temp table t as select * from s; alter table t rename to u; insert into a table u", "s", "a"),
    ("postgres", "alter table a attach partition b for values in (1)", "b", "a"),
    ("redshift", "alter table a append from b", "b", "a b"),
    ("tsql", "alter table a switch partition 1 to b partition 1", "a", "a b"),
    ("clickhouse", "alter table a replace partition 1 from b; alter table c drop partition 1", "b", "a c"),
    ("clickhouse", "alter table a delete where x in (select x from b); alter table c update x = 1 where y", "b", "a c"),
    # Procedures and blocks.
    ("tsql", "create procedure p as begin insert into dbo.t select * from dbo.s end", "dbo.s", "dbo.t"),
    ("tsql", "create procedure p @x int as begin set nocount on; insert into t select * from s; end", "s", "t"),
    ("tsql", "if object_id('x') is not null drop table x; select * into x from y", "y", "x"),
    ("tsql", "if exists (select 1 from e) begin delete from a; end else begin insert into c select * from d; end", "d e", "a c"),
    ("tsql", "if @a = 1 begin delete from a; end; else insert into c select * from d", "d", "a c"),
    ("tsql", "set nocount on insert into a select * from b; print 'x' delete from c", "b", "a c"),
    ("tsql", "begin try insert into a select * from b; end try begin catch print 'no'; end catch", "b", "a"),
    ("bigquery", "begin insert into a select * from b; end", "b", "a"),
    ("bigquery", "create temp function f() as ((select max(x) from b)); insert into a select f()", "b", "a"),
    ("postgres", "explain analyze insert into a select * from b; explain delete from c", "b", "a"),
    ("postgres", "create function f(x int) returns int as $$ select x + 1 $$ language sql; grant insert on a to u", "", ""),
    # Paths.
    ("snowflake", "copy into t from 's3://b/p/'; copy into 's3://b/Q/' from u", "s3://b/p/ u", "s3://b/Q/ t"),
    ("snowflake", "put file:///x @St; copy into t from (select $1 from @st/A)", "@st/A file:///x", "@st t"),
    ("redshift", "copy t from 's3://b/p' iam_role 'x' csv", "s3://b/p", "t"),
    ("redshift", "unload ('select * from t where x = ''a''') to 's3://b/p' iam_role 'x'", "t", "s3://b/p"),
    ("athena", "unload (select * from t) to 's3://b/p' with (format = 'PARQUET')", "t", "s3://b/p"),
    ("hive", "insert overwrite directory '/p' select * from t; load data inpath '/q' into table u", "/q t", "/p u"),
    ("hive", "create external table a (x int) location '/p'; alter table b add partition (d = 1) location '/q'", "/p /q", "a b"),
    ("spark", "create temporary view v using parquet options (path '/p'); insert into t select * from v", "/p", "t"),
    ("spark", "create table t (x int) using delta location '/t'; insert into t select * from parquet.`/P`", "/P", "/t t"),
    ("duckdb", "copy (select * from 'In/A.parquet', delta_scan('d')) to 'out.parquet'", "In/A.parquet d", "out.parquet"),
    ("bigquery", "export data options(uri = 'gs://b/*') as select * from d.a", "d.a", "gs://b/*"),
    ("bigquery", "load data into d.a from files(uris = ['gs://b/x'], format = 'CSV')", "gs://b/x", "d.a"),
    ("clickhouse", "insert into function s3('s3://b/p', 'CSV') select * from url('https://x/y', 'CSV')", "https://x/y", "s3://b/p"),
    ("mysql", "load data local infile 'f.csv' into table t fields terminated by ','", "f.csv", "t"),
    ("tsql", "bulk insert a from 'f.csv' with (firstrow = 2)", "f.csv", "a"),
    # Tables that end with the session.
    ("teradata", "create volatile table v as (select * from s) with data; insert into t select * from v", "s", "t"),
    ("bigquery", "create temp table x as select * from d.s; insert into d.t select * from _SESSION.x", "d.s", "d.t"),
    ("spark", "create global temporary view v as select * from s; insert into t select * from global_temp.v, v", "s v", "t"),
    ("postgres", "create temp table x as select * from s; set search_path = m; insert into t select * from x, pg_temp.x", "s", "m.t"),
    ("duckdb", "create temp table x as from s; insert into t from temp.x", "s", "t"),
    ("tsql", "declare @t table (x int); insert into @t select * from a; select * into tempdb..#u from @t", "a", ""),
    ("mysql", "select max(x) into @x from a", "a", ""),
    # The current catalog and schema.
    ("snowflake", "use database d; use schema m; insert into t select * from raw.s", "d.raw.s", "d.m.t"),
    ("snowflake", "use d.m; use role r; use e; insert into t select * from d..s, identifier('x.y')", "d.public.s e.x.y", "e.public.t"),
    ("tsql", "use Sales; insert into t select * from raw.s", "sales.raw.s", "sales.dbo.t"),
    ("databricks", "use catalog c; use database d; insert into t select * from raw.s", "c.raw.s", "c.d.t"),
    ("trino", "use c.m; insert into t select * from raw.s", "c.raw.s", "c.m.t"),
    ("oracle", "alter session set current_schema = Sales; delete from t", "", "sales.t"),
    ("duckdb", "set schema = 'm'; delete from t", "", "m.t"),
    ("bigquery", "set @@dataset_id = 'M'; delete t where true", "", "M.t"),
    ("postgres", """set search_path to "$user", Sales; delete from t""", "", "sales.t"),
    # Which table an UPDATE or DELETE means, and where its rows go.
    ("postgres", "delete from orders where id in (select id from stg.cancelled orders)", "stg.cancelled", "orders"),
    ("postgres", "update orders set x = (select max(x) from stg.new orders)", "stg.new", "orders"),
    ("postgres", "update orders set x = 1 from (select * from stg.new orders) n", "stg.new", "orders"),
    ("tsql", "update a set x = 1 from dbo.a join b on a.id = b.id", "b", "dbo.a"),
    ("mysql", "delete from a using a join b on a.id = b.id", "b", "a"),
    ("tsql", "update a set x = 1 output inserted.x into log", "a", "a log"),
    ("mysql", "replace into t select * from s", "s", "t"),
    # Views and copies.
    ("clickhouse", "create materialized view mv to d.dst as select * from d.src", "d.src", "d.dst mv"),
    ("clickhouse", "create table a as b; create table c (x int) engine = Memory", "", ""),
    ("postgres", "create materialized view v as select * from a with no data", "a", "v"),
    ("trino", "refresh materialized view v", "", "v"),
    ("databricks", "create table a deep clone b", "b", "a"),
    ("snowflake", "create stream s on table t", "t", "s"),
    ("duckdb", "pivot a on x using sum(y)", "a", ""),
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
        ("tsql", "if @a = 1 delete from a", 1),
        ("tsql", "select * from b delete from a", 1),
        ("tsql", "set language english insert into a select * from b", 1),
        ("tsql", "select * from openquery(remote, 'select * from b')", 1),
        ("tsql", "select * from a cross apply dbo.lines(a.id)", 1),
        ("tsql", "delete x from (select * from a) x", 1),
        ("tsql", "select 1;\nbegin\nselec x y", 2),
        ("postgres", "select refresh_all()", 1),
        ("postgres", "select * from recent_orders(7)", 1),
        ("postgres", "create function f() returns void as $$ insert into a select 1 $$ language sql", 1),
        ("postgres", "copy a from program 'gunzip -c a.gz'", 1),
        ("postgres", "set search_path to :target", 1),
        ("snowflake", "create procedure p() returns int language sql as $$ begin call q(); end $$", 1),
        ("snowflake", "create schema a clone b", 1),
        ("spark", "create temporary view v using jdbc options (dbtable 'x')", 1),
        ("hive", "insert overwrite directory '${out}' select * from b", 1),
        ("clickhouse", "select * from a where x in b", 1),
        (None, "select " + "(" * 3000 + "1" + ")" * 3000, 1),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_cannot_be_known_is_reported_with_its_line(dialect, sql, line):
    with pytest.raises(SqlError) as caught:
        tables_of(sql, dialect)
    assert caught.value.line == line


def test_thousands_of_unions_and_ctes_are_read():
    ctes = ", ".join(f"c{n + 1} as (select * from c{n})" for n in range(1000))
    unions = " union all ".join(f"select 1 from u{n}" for n in range(2000))
    assert len(tables_of(f"with {ctes} insert into t select * from c1000 union all {unions}").reads) == 2001


@pytest.mark.parametrize(
    ("sql", "limit"),
    [
        ("select 1;" * 250_000, "limit is 1,000,000"),
        ("insert into t values " + "(1)," * 51_000 + "(1)", "limit is 200,000"),
        ("select 1 from a " + "join b " * 60, r"limit of [\d,]+ steps"),
    ],
    ids=["script", "statement", "backtracking"],
)
def test_what_would_cost_too_much_is_refused_by_its_limit(sql, limit):
    with pytest.raises(SqlError, match=limit):
        tables_of(sql)
