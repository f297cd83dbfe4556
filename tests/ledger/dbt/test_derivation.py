"""Which laws a query has."""

import pytest
import sqlglot

from tallystick_ledger.dbt.laws.derive import derive
from tallystick_ledger.dbt.laws.law import History, Model, statement
from tests.ledger.dbt.lab import Lab

PAID = "(select order_id, sum(cents) as cents from payments group by 1)"
# A total is `proved` or `observed` against its inputs, or can only be compared with a `rerun` of its query.
TOTALS = {
    "select id, amount from orders": "count proved, sum(amount) proved",
    "select * from orders where status = 'paid';  -- done": "count proved, sum(amount) proved",
    "select * exclude (id) replace (amount * 2 as amount) from orders": "count proved, sum(amount) proved",
    "select * rename (amount as total) from orders": "count proved, sum(total) proved",
    "select amount + 1 as gross, gross * 2 as total from orders where total > 30": (
        "count proved, sum(gross) proved, sum(total) proved"
    ),
    "select amount, rank() over (order by id) as place from orders": "count proved, sum(amount) proved",
    "select amount from orders union all select cents from payments": "count proved, sum(amount) proved",
    "select amount from orders union select cents from payments": "count rerun, sum(amount) rerun",
    "select day, sum(amount) as s, count(*) as n from orders group by day": "count rerun, sum(s) proved, sum(n) proved",
    "select day, count(status) as n, count(distinct sku) as k from orders group by all": (
        "count rerun, sum(n) proved, sum(k) rerun"
    ),
    "select day, sum(amount) filter (status = 'paid') as s from orders group by 1": "count rerun, sum(s) proved",
    "select day, sum(amount) - sum(id) as s from orders group by 1": "count rerun, sum(s) observed",
    "select day, sum(amount) as s from orders group by 1 having s > 10": "count rerun, sum(s) rerun",
    "select day, sum(amount) as s from orders group by rollup (day)": "count rerun, sum(s) rerun",
    "pivot orders on status in ('paid') using count(*) group by day": "count rerun, sum(paid) rerun",
    "select round(amount * 0.2, 2) as tax from orders": "count proved, sum(tax) proved",
    "select round(amount * 0.2) as tax from orders": "count proved, sum(tax) observed",
    "select max(amount) as top from orders": "count rerun, sum(top) rerun",
    "select distinct amount from orders": "count rerun, sum(amount) rerun",
    "select unnest([1, 2]) as n, amount from orders": "count rerun, sum(amount) rerun",
    "select amount::int as amount from orders": "count proved, sum(amount) observed",
    "select amount::double as amount from orders": "count proved, sum(amount) proved",
    "select o.amount from orders o left join customers c on c.id = o.id": "count observed, sum(amount) observed",
    f"select amount, cents from orders left join {PAID} p on p.order_id = id": (
        "count proved, sum(amount) proved, sum(cents) observed"
    ),
    "select p.cents from orders o left join payments p on p.order_id = o.id": "count observed, sum(cents) observed",
    "select c.balance from orders o join customers c on c.id = o.customer_id": "count observed, sum(balance) rerun",
    "select amount from orders, (select max(day) as last from orders)": "count proved, sum(amount) proved",
    "select amount from orders, (select 7 as days)": "count proved, sum(amount) proved",
    "select amount from orders, (select unnest([1, 2]) as n)": "count rerun, sum(amount) rerun",
    "select amount from orders, customers": "count rerun, sum(amount) rerun",
    "select amount, now() as loaded_at from orders": "count proved, sum(amount) proved",
    "select amount from orders where day < current_date": "",
    "select distinct amount, now() as loaded_at from orders": "count rerun, sum(amount) rerun",
    "select amount * random() as amount from orders": "count proved",
    "with c as (select current_date as d) select distinct id from orders, c where day < d": "",
    "select amount from orders using sample 2": "",
    "with orders as (select * from orders where id > 1) select amount from orders": "count proved, sum(amount) proved",
    "with a as (with b as (from orders) from b), b as (from a where id = 1) select amount from b": (
        "count proved, sum(amount) proved"
    ),
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 3) select i from n": "count rerun",
}


@pytest.fixture(scope="module")
def lab():
    return Lab()


@pytest.mark.parametrize(("sql", "expected"), TOTALS.items())
def test_totals_are_followed_as_far_as_the_sql_conserves_them(lab, sql, expected):
    totals = [law for law in lab.build(sql).laws() if law.kind == "total"]
    standings = [f"{law.name} {'rerun' if law.reruns else 'proved' if law.proved else 'observed'}" for law in totals]
    assert ", ".join(standings) == expected
    assert [v.reason for v in lab.check(is_thorough=True) if v.state in ("broken", "unchecked")] == []


@pytest.mark.parametrize(
    ("column", "is_amount"),
    [
        ("1.5 as weight", True),
        ("1 as tax_cents", True),
        ("sum(1) as n", True),
        ("1 as floor", False),
        ("1.5 as tax_rate", False),
        ("1::decimal(38, 0) as account_id", False),
        ("'1' as amount", False),
    ],
)
def test_amounts_are_guessed_from_type_name_and_sql(lab, column, is_amount):
    assert len(derive(lab.build(f"select {column} from orders").model).figures) == 1 + is_amount


def test_chosen_amounts_replace_the_guess(lab):
    assert list(derive(lab.build("select * from orders", amounts=("ID",)).model).figures) == ["count", "sum(id)"]


@pytest.mark.parametrize(
    ("sql", "problem"),
    [
        ("select from where", "its SQL cannot be parsed: line 1"),
        ("select 'open", "never closed"),
        ("select 1; select 2", "its SQL is not one SELECT"),
        ("with gone as (delete from orders returning *) select * from gone", "its SQL is not one SELECT"),
        ("select " + "(" * 5000 + "1" + ")" * 5000, "cannot be parsed"),
    ],
    ids=range(5),
)
def test_sql_that_cannot_be_understood_has_figures_and_a_reason_but_no_law(sql, problem):
    derived = derive(Model(sql, "postgres", "built", {"amount": "numeric"}, {}))
    assert (derived.laws, list(derived.figures)) == ((), ["count", "sum(amount)"])
    assert problem in derived.problem


def test_a_total_is_not_followed_down_every_path_of_a_lattice():
    layers = [f"c{n + 1} as (select * from c{n} union all select * from c{n})" for n in range(40)]
    sql = f"with c0 as (select * from t), {', '.join(layers)} select * from c40"
    assert [law.reruns for law in derive(Model(sql, "duckdb", "built", {"id": "int"}, {"t": {"id": "int"}})).laws] == [
        True
    ]


def test_odd_names_stay_names():
    lab = Lab("""create table "a b" ("Sum ""€""; --" decimal(9, 2), "select" int); insert into "a b" values (1, 2)""")
    states = lab.build('select x.* from "a b" x join (select "select" from "a b") "y z" using ("select")').states()
    assert states == dict.fromkeys(["count", 'sum(Sum "€"; --)', "fan_out(join y z)", "dropped(join y z)"], "holds")


@pytest.mark.parametrize("dialect", ["snowflake", "bigquery", "redshift", "databricks", "trino", "postgres"])
def test_queries_are_written_in_the_warehouses_dialect(dialect):
    sql = """with o as (select id, sku, cast(amount as int) as amount, day from db.s.orders where status <> 'void')
             select o.*, p.name from o join db.s.products p on p.sku = o.sku"""
    columns = {"id": "int", "sku": "string", "amount": "int", "day": "date", "name": "string"}
    history = History("incremental", ("id",), sql)
    laws = derive(Model(sql, dialect, "db.s.built", columns, {}, False, history)).laws
    assert {law.kind for law in laws} == {"total", "fan_out", "dropped", "null", "missing", "duplicated", "changed"}
    query, _ = statement(term for law in laws for term in law.terms)
    assert isinstance(sqlglot.parse_one(query, dialect), sqlglot.exp.Select)
    assert ("`amount`" if dialect in ("bigquery", "databricks") else '"amount"') in query
