"""Generated queries over generated rows. The truth is what DuckDB gives when it runs the query."""

import os
import random

import pytest

from tallystick_ledger.dbt.laws import verdicts
from tallystick_ledger.dbt.laws.verdicts import Policy
from tallystick_ledger.dbt.warehouse import Warehouse
from tests.ledger.dbt.lab import Lab

# Every step has the columns k, tag and amount, so any step can read any earlier one.
AMOUNTS = [
    *("amount", "amount * 2", "-amount", "coalesce(amount, 0)", "coalesce(amount, 5)", "amount + k", "amount / 4"),
    *("case when tag = 'x' then amount else 0 end", "amount::int", "abs(amount)", "sum(amount) over ()", "1.5"),
    *("round(amount * 0.333, 2)", "(amount / 3)::decimal(9, 2)"),
]
SUMS = [
    *("sum(amount)", "count(*)", "count(amount)", "coalesce(sum(amount), 0)", "sum(amount) * 3", "sum(amount) + 1"),
    *("sum(amount) - sum(k)", "sum(amount) filter (tag = 'x')", "max(amount)", "sum(distinct amount)", "avg(amount)"),
    *("count(*) + coalesce(sum(k), 0)", "sum(amount) / 2", "count(*)::int", "sum(sum(amount)) over ()"),
    *("(sum(amount) / 3)::decimal(9, 2)", "round(sum(amount) * 0.333, 2)"),
]
JOINED = [
    "a.amount",
    "b.amount",
    "a.amount + b.amount",
    "coalesce(a.amount, 0) - coalesce(b.amount, 0)",
    "coalesce(b.amount, 1)",
]
FILTERS = ["k > 1", "tag = 'x'", "amount is not null", "not (amount < 3 or tag is null)", "k in (select k from t0)"]
JOINS = ["left join", "left join", "join", "right join", "full join"]


def _step(pick, names):
    a, b = pick(names[-2:]), pick(names)
    where = pick(["", "", f" where {pick(FILTERS)}"])
    on = pick(["a.k = b.k", "a.k = b.k", "a.k = b.k and b.tag = 'x'", "a.tag = b.tag", "a.k < b.k"])
    return pick(
        [
            f"select * from {a}{where}",
            f"select k, tag, {pick(AMOUNTS)} as amount from {a}{where}",
            f"select * replace ({pick(AMOUNTS)} as amount) from (select * from {a}{where}) inside",
            f"select k, min(tag) as tag, {pick(SUMS)} as amount from {a}{where} group by {pick(['k', '1', 'all'])}",
            f"select k, tag, {pick(SUMS)} as amount from {a} group by k, tag{pick(['', ' having count(*) > 1'])}",
            f"select * from {a}{where} union {pick(['all', 'all', ''])} select k, tag, k from {b}",
            f"select a.k, a.tag, {pick(JOINED)} as amount from {a} a {pick(JOINS)} {b} b on {on}"
            + pick(["", "", " where a.k > 1", " where b.tag is null"]),
            f"select k, a.tag, {pick(JOINED)} as amount from {a} a {pick(JOINS)} "
            f"(select k, sum(amount) as amount from {b} group by k) b using (k)",
            f"select distinct * from {a}",
            f"with t1 as (select * from {a}{where}) select * from t1",
        ]
    )


def _table(pick, name):
    choices = (["1", "2", "3", "4", "null"], ["'x'", "'y'", "null"], ["1", "2.5", "-3", "7.25", "null"])
    rows = [f"({', '.join(map(pick, choices))})" for _ in range(7)]
    made = f"create or replace table {name} (k int, tag text, amount decimal(9, 2));"
    return f"{made} insert into {name} values {', '.join(rows)};"


def _trial(lab, seed):
    """How many proved totals were followed to their inputs."""
    pick, names, steps = random.Random(seed).choice, ["t0", "t1"], []
    lab.run("".join(_table(pick, name) for name in names))
    for number in range(pick([1, 2, 3, 4])):
        steps.append(f"c{number} as ({_step(pick, names)})")
        names.append(f"c{number}")
    sql = f"with {', '.join(steps)} select * from {names[-1]}"
    laws = [law for law in lab.build(sql, amounts=("amount",)).laws() if law.terms]
    values, errors = Warehouse(lab).together(laws)
    assert errors == {}, sql
    found = {law.name: verdicts.judge(law, values, Policy()) for law in laws}
    assert [verdict.reason for verdict in found.values() if verdict.state == "broken"] == [], sql
    # A count that goes through joins can differ only if a probe names one of them.
    if found["count"].is_unequal:
        assert any(found[name].is_unequal for name in found["count"].law.crosses if name in found), sql
    return sum(law.proved and not law.reruns and law.kind == "total" for law in laws)


@pytest.mark.parametrize("trials", [150, pytest.param(int(os.environ.get("SEEDS") or 10_000), marks=pytest.mark.long)])
@pytest.mark.timeout(3600)
def test_a_proved_law_never_fails_on_correct_output(trials):
    lab = Lab(_table(random.Random(0).choice, "t0") + _table(random.Random(0).choice, "t1"))
    assert sum(_trial(lab, seed) for seed in range(trials)) > trials / 3
