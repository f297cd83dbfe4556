"""Real rows with a planted fault or a harmless change, and what the laws say of them."""

from dataclasses import replace

import msgspec
import pytest

from tallystick_ledger.dbt.laws.law import History
from tests.ledger.dbt.lab import Lab

ITEMS = """with joined as (select orders.*, products.price from orders join products on products.sku = orders.sku)
           select * from joined"""
PAID = """select o.id, coalesce(p.paid, 0) as paid from orders o
          left join (select order_id, sum(cents / 100) as paid from payments group by 1) p on p.order_id = o.id"""
LATEST = "select id, amount::int as amount from orders qualify row_number() over (partition by id order by day) = 1"
TWICE = "insert into products values ('JAF-001', 13, true)"
UNKNOWN_SKU = "insert into orders values (4, 1, 'JAF-009', 'paid', 40, '2024-01-04')"
NEW_CUSTOMER = "insert into customers values (4, 'Elm', 9)"
CURRENT = "with p as (from products where is_current) select o.* from orders o join p on p.sku = o.sku"
CURRENT_ON = "select o.* from orders o join products p on p.sku = o.sku and p.is_current"
RETIRED = "update products set is_current = false where sku = 'JAF-002'"
ODD_AMOUNT = "update orders set amount = 10.37 where id = 1"

FAULTS = [
    (ITEMS, TWICE, "m, CTE joined, join products: 2 extra rows, key JAF-001; count is 5, against 3 in its inputs (+2)"),
    (ITEMS, UNKNOWN_SKU, "m, CTE joined, join products: 1 row dropped for want of a match, key JAF-009; count is 3,"),
    ("select o.id from orders o left join products using (sku)", TWICE, "m, join products: 2 extra rows"),
    ("select o.id from orders o, products p where p.sku = o.sku", TWICE, "m, join products p: 2 extra rows"),
    ("select distinct id from orders join products using (sku)", UNKNOWN_SKU, "m, join products: 1 row dropped"),
    (
        "select id from orders o join products p on p.sku = o.sku and o.amount < p.price * 10 where p.is_current",
        TWICE,
        "m, join products p: 2 extra rows",
    ),
    (
        "select day, sum(amount) as amount from (select * from orders left join products using (sku)) x group by 1",
        TWICE,
        "m, subquery x, join products: 2 extra rows, key JAF-001; sum(amount) is 100.00, against 60.00",
    ),
    (
        f"with __dbt__cte__items as ({ITEMS}) select * from __dbt__cte__items",
        TWICE,
        "m, ephemeral model items, CTE joined, join products: 2 extra rows",
    ),
    (
        PAID,
        "insert into payments values (5, 99, 500)",
        "m, join p: 1 row of the joined side matched nothing, key 99; sum(paid) is 60, against 65 in its inputs (-5)",
    ),
    (
        "select * from orders where status <> 'void'",
        "update orders set status = null where id = 2",
        "m, where: 1 row dropped because the predicate is NULL, key 2",
    ),
    (
        "select (cents / 100)::int as amount from payments",
        "update payments set cents = 1049 where id = 1",
        "m, CAST((cents / 100) AS INT): it loses a part of the amount; sum(amount) is 60, against 60.49",
    ),
    (LATEST, "update orders set amount = 10.25 where id = 1", "m, CAST(amount AS INT): it loses a part of the amount"),
    ("select id from orders natural join products", TWICE, "m, join products: 2 extra rows, key JAF-001"),
    ("select id from orders join products p(s) on s = sku", TWICE, "m, join p: 2 extra rows, key JAF-001"),
    ("select id from orders join (from products) using (sku)", TWICE, "m, join subquery: 2 extra rows, key JAF-001"),
    (
        "select main.orders.id from main.orders join main.products on main.products.sku = main.orders.sku",
        TWICE,
        "m, join products: 2 extra rows, key JAF-001; count is 5",
    ),
    (CURRENT, UNKNOWN_SKU, "m, join p: 1 row dropped for want of a match, key JAF-009"),
    (CURRENT, TWICE, "m, join p: 2 extra rows, key JAF-001"),
    (CURRENT_ON, UNKNOWN_SKU, "m, join products p: 1 row dropped for want of a match, key JAF-009"),
    (
        "select id, label from orders join (values ('JAF-001', 'a'), ('JAF-002', 'b')) v(sku, label) using (sku)",
        UNKNOWN_SKU,
        "m, join v: 1 row dropped for want of a match, key JAF-009",
    ),
    (
        "select o.id from orders o asof join products p on p.sku = o.sku and o.amount * 2 >= p.price",
        UNKNOWN_SKU,
        "m, join products p: 1 row dropped for want of a match, key JAF-009",
    ),
]
HARMLESS = [
    (CURRENT, RETIRED),
    (CURRENT_ON, RETIRED),
    ("select round(amount * 0.2, 2) as tax from orders", ODD_AMOUNT),
    ("select tax::decimal(9, 2) as tax from (select amount * 0.2 as tax from orders)", ODD_AMOUNT),
    ("select customer_id, round(sum(amount) / count(*)) as order_value from orders group by 1", ODD_AMOUNT),
    (
        "select o.* from orders o join (select id, max(day) as last from orders group by 1) x "
        "on x.id = o.id and x.last = o.day",
        "insert into orders values (1, 1, 'JAF-001', 'void', 10, '2024-02-01')",
    ),
    (
        "select customers.id, sum(o.amount) as spent from customers join orders o on o.customer_id = customers.id "
        "where o.id > 1 and customers.id < 3 group by 1",
        "insert into orders values (4, 2, 'JAF-001', 'paid', 40, '2024-01-04')",
    ),
    (ITEMS, "insert into products values ('JAF-003', 13, true)"),
    (ITEMS, "delete from orders"),
    (PAID, "insert into orders values (4, 3, 'JAF-001', 'open', 40, '2024-01-04')"),
    ("select o.id, c.name from orders o left join customers c on c.id = o.customer_id", "delete from customers"),
    (
        "select c.name, o.amount from customers c join orders o on o.customer_id = c.id where c.id < 3 or c.id > 3",
        NEW_CUSTOMER,
    ),
    ("select c.balance from orders o left join customers c on c.id = o.id", NEW_CUSTOMER),
    ("select c.name, o.amount from customers c right join orders o on o.id = c.id", NEW_CUSTOMER),
    (
        "select o.id from orders o left join products p using (sku) where p.is_current",
        "insert into products values ('JAF-001', 9, false)",
    ),
    (
        f"select * from ({PAID.replace('orders o', '(from orders where amount > 0) o')})",
        "update orders set amount = 0 where id = 1",
    ),
    ("select amount / 7 as amount from orders order by 1", "insert into orders (amount) from range(5000)"),
]


@pytest.mark.parametrize(("sql", "fault", "message"), FAULTS, ids=range(len(FAULTS)))
def test_a_fault_is_named_once_the_law_is_accepted_and_not_before(sql, fault, message):
    assert Lab().build(sql).run(fault).rebuild().message(is_fresh=True) is None
    assert Lab().build(sql).accept().run(fault).rebuild().message(is_fresh=True).startswith(message)


@pytest.mark.parametrize(("sql", "change"), HARMLESS, ids=range(len(HARMLESS)))
def test_ordinary_data_breaks_nothing(sql, change):
    assert Lab().build(sql).accept().run(change).rebuild().message(is_thorough=True) is None


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("left join orders o", "join orders o", "m, join orders o: 1 row dropped for want of a match, key 3"),
        ("c.balance", "(c.balance / 10)::int * 10 as balance", "m, CAST((c.balance / 10) AS INT): it loses"),
        ("= c.id", "= c.id left join payments on payments.order_id = o.id + 1", "m, join payments: 1 extra row"),
    ],
)
def test_an_edit_keeps_the_baseline(before, after, message):
    sql = "select c.balance from customers c left join orders o on o.id = c.id"
    lab = Lab().run("delete from orders where id = 3").build(sql).accept()
    assert lab.build(sql.replace(before, after)).message().startswith(message)


def test_a_loss_and_a_gain_that_cancel_in_every_total_are_both_named():
    lab = Lab().build(ITEMS).accept().run("insert into products values ('JAF-002', 1, true)")
    message = lab.run(UNKNOWN_SKU.replace("40", "20")).rebuild().message(is_fresh=True)
    assert "1 extra row, key JAF-002" in message
    assert "1 row dropped for want of a match, key JAF-009" in message


def test_while_the_totals_hold_no_join_is_run():
    lab = Lab().build(ITEMS).accept()
    assert set(lab.states(is_fresh=True).values()) == {"holds"}
    assert [sql for sql in lab.queries if " join " in sql] == []


@pytest.mark.parametrize("sql", [ITEMS, PAID, LATEST, "select distinct id from orders", "from orders"], ids=range(5))
def test_a_stale_table_needs_no_baseline_unless_its_inputs_moved_during_the_build(sql):
    lab = Lab().build(sql).run("insert into orders values (4, 1, 'JAF-001', 'paid', 40, '2024-01-04')")
    assert lab.message().startswith("m, its table is out of date, or was changed after it was built; count is 3,")
    assert lab.message(inputs_moved=lambda: True) is None
    assert "unchecked" in lab.states(inputs_moved=lambda: True).values()


def test_moving_inputs_do_not_excuse_a_fan_out_that_the_table_has():
    assert "2 extra rows" in Lab().build(ITEMS).accept().run(TWICE).rebuild().message(inputs_moved=lambda: True)


def test_an_orphan_that_arrives_during_the_build_proves_nothing():
    lab = Lab().build(ITEMS).accept().run(UNKNOWN_SKU)
    assert lab.message(is_fresh=True) is not None
    assert lab.message(is_fresh=True, inputs_moved=lambda: True) is None


def test_a_query_that_may_waver_excuses_a_stale_total_and_no_join():
    lab = Lab().build(ITEMS).accept().run("delete from orders where id = 1")
    assert lab.message(may_waver=lambda: True) is None
    assert "1 extra row" in lab.run(TWICE).message(may_waver=lambda: True)


def test_a_left_join_to_filtered_rows_that_becomes_inner_is_named():
    lab = Lab().run(RETIRED).build(CURRENT.replace("join", "left join")).accept()
    assert lab.build(CURRENT).message().startswith("m, join p: 1 row dropped for want of a match, key JAF-002")


def test_a_hook_may_change_its_own_table_but_one_added_later_is_noticed():
    unknown = "insert into built (id) values (-1)"
    assert Lab().build("from orders", hook="alters").run(unknown).message() is None
    assert Lab().build("from orders", hook="deletes").accept().run("delete from built").message() is None
    assert (
        "count is 4" in Lab().build("from orders").accept().build("from orders", hook="alters").run(unknown).message()
    )


def test_a_law_over_no_rows_does_not_hold():
    assert set(Lab().run("delete from orders").build(ITEMS).states().values()) == {"empty"}


def test_a_query_that_fails_leaves_only_its_own_law_unchecked():
    lab = Lab().build(ITEMS).accept().run("alter table built drop column amount")
    states = lab.states()
    assert (states["count"], states["sum(amount)"]) == ("holds", "unchecked")


def test_keys_can_be_kept_out_of_the_message():
    assert "JAF" not in Lab().build(ITEMS).accept().run(TWICE).rebuild().message(shows_keys=False)


@pytest.mark.parametrize(
    ("choice", "is_broken"),
    [
        ({"waived": {"dropped(CTE joined, join products)": "retired products"}}, False),
        ({"tolerance": {"dropped(CTE joined, join products)": "25%"}}, False),
        ({"tolerance": {"dropped(CTE joined, join products)": "24%"}}, True),
        ({"waived": {"fan_out(CTE joined, join products)": "bundles"}}, True),
    ],
)
def test_what_a_join_is_allowed_its_totals_are_allowed_too(choice, is_broken):
    lab = Lab().build(ITEMS).accept().run(UNKNOWN_SKU).rebuild()
    lab.policy = replace(lab.policy, **choice)
    assert (lab.message() is not None) == is_broken


ROWS, DAYS = "select * from orders", "select day, sum(amount) as amount from orders group by 1"
LATE = "insert into orders values (9, 1, 'JAF-001', 'paid', 90, '2024-01-02')"
NEW = LATE.replace("01-02", "01-09")
PURGE = "delete from orders where id = 1"


def incremental(sql, *key):
    return sql, History("incremental", key, f"select * from ({sql}) where day > (select max(day) from built)")


BATCHES = ROWS, History("microbatch", time="day", begin="2024-01-01", settled="2024-01-03")
BY_VARIABLE = ROWS, History("incremental", ("id",), f"{ROWS} where day = '2024-01-03'")
LOOKED_UP = "select o.id, day, name, amount * balance as value from orders o join customers c on c.id = customer_id"
EXTREMES = "select sku, max(day) as day, min(amount) as amount from orders group by 1"
SNAPSHOT = "select * from customers", History("snapshot", ("id",), current="balance >= 0")


@pytest.mark.parametrize(
    ("kept", "change", "message"),
    [
        (incremental(ROWS, "id"), LATE, "m, rows that no build picked up: 1, key 9"),
        (incremental(ROWS, "id", "day"), f"{LATE}; {PURGE}", "m, rows that no build picked up: 1, key 9/2024-01-02"),
        (incremental(ROWS), f"{LATE}; {PURGE}", "m, rows that no build picked up: 1, key 9"),
        (
            incremental(ROWS, "id"),
            "update orders set amount = 11 where id = 1",
            "m, keys whose amounts are out of date: 1, key 1",
        ),
        (
            incremental(ROWS, "id"),
            "update orders set status = 'void' where id = 1",
            "m, keys whose values are out of date: 1, key 1",
        ),
        (incremental(ROWS, "id"), "insert into built from built where id = 2", "m, keys held several times: 1, key 2"),
        (incremental(DAYS, "day"), LATE, "m, keys whose amounts are out of date: 1, key 2024-01-02"),
        (incremental(DAYS, "day"), "update orders set amount = 1 where id = 1", None),
        (incremental(ROWS, "id"), NEW, None),
        (incremental(ROWS, "id"), PURGE, None),
        (incremental(ROWS, "id"), "update orders set amount = 11, day = '2024-02-01' where id = 1", None),
        (incremental(ROWS), f"{NEW}; {PURGE}", None),
        (BATCHES, f"{LATE}; {PURGE}", "m, rows that no build picked up: 1, key 2024-01-02 00:00:00"),
        ((DAYS, BATCHES[1]), LATE, "m, batches whose amounts are out of date: 1, key 2024-01-02 00:00:00"),
        (incremental(DAYS), LATE, "m, keys whose amounts are out of date: 1, key 2024-01-02"),
        (incremental(ROWS), "insert into built from built where id = 2", "m, rows appended again: 1, key 2"),
        (incremental(ROWS), "insert into built select * replace ('void' as status) from built", None),
        (incremental(LOOKED_UP, "id"), "update customers set name = 'Yew', balance = 1", None),
        (incremental(EXTREMES, "sku"), PURGE, None),
        (incremental("select uuid() as sk, * from orders", "sk"), NEW, None),
        (incremental("select uuid() as sk, id, day from orders", "id"), NEW, None),
        (BY_VARIABLE, NEW, None),
        (BY_VARIABLE, LATE, "m, rows that no build picked up: 1, key 9"),
        (BATCHES, LATE.replace("01-02", "01-03"), None),
        (BATCHES, LATE.replace("2024", "2023"), None),
        (SNAPSHOT, "update built set balance = -1 where id = 2", "m, source keys with no current row: 1, key 2"),
        (SNAPSHOT, "insert into built values (2, 'B', 1)", "m, keys with several current rows: 1, key 2"),
        (SNAPSHOT, "insert into built values (2, 'B', -1); delete from customers where id = 1", None),
    ],
)
def test_a_table_with_history_must_have_all_that_its_query_gives_and_may_have_more(kept, change, message):
    sql, history = kept
    assert Lab().build(sql, mirrors_query=False, history=history).accept().run(change).message() == message


def test_an_incremental_models_joins_are_judged_on_its_query():
    sql, history = incremental(ITEMS, "id")
    lab = Lab().build(sql, mirrors_query=False, history=msgspec.structs.replace(history, pending=None)).accept()
    assert lab.run(PURGE).message() is None
    assert lab.run(TWICE).message().startswith("m, CTE joined, join products: 1 extra row, key JAF-001")


def test_checking_draws_nothing_from_a_sequence():
    sql, history = incremental("select nextval('keys') as sk, id, day from orders", "sk")
    lab = Lab().run("create sequence keys").build(sql, mirrors_query=False, history=history).accept()
    assert lab.run(LATE).message() == "m, rows that no build picked up: 1, key 9"
    assert lab.database.sql("select nextval('keys')").fetchall() == [(4,)]
