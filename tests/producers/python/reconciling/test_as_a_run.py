"""A reconciliation is an ordinary run, and what it could not compare is never green."""

import csv
import io
import json
from datetime import date

import pyarrow as pa
import pytest

from tests.support.places import SERVERS, kinds

ORDERS = {"id": [1, 2, 3], "amount": [10, 20, 30], "name": ["ann", "bo", "cy"]}


def test_it_is_stored_alerted_sealed_and_gated(cli, put, tmp_path):
    source, filing = put("csv", ORDERS), ["--key", "id", "--job", "copy", "--writes", "lake.orders"]
    damaged = put("parquet", {"id": [1, 2], "amount": [10, 20], "name": ["ann", "private"]})
    outcome = cli("reconcile", source, damaged, *filing, "--values")
    assert outcome.status == 1
    assert "DIFFERENT: 1 missing, 1 changed (name in 1)" in outcome.out
    assert "2 changed name bo private" in " ".join(outcome.out.split())
    ((rule, message),) = cli.rows("select rule, message from alerts")
    assert rule == "mismatch"
    assert message.endswith("records: 1 missing (3), 1 changed (2)")
    assert cli("gate", "--dataset", "lake.orders").status == 1
    assert [path for path in cli.folder.rglob("*") if path.is_file() and b"private" in path.read_bytes()] == []

    repaired = put("parquet", ORDERS)
    assert cli("reconcile", source, repaired, *filing).status == 0
    assert cli("gate", "--dataset", "lake.orders").status == 0
    assert cli("checkpoint", "read", "--file", repaired, "--reads", "lake.orders", "-m", "fingerprint(*)").status == 0
    assert cli.rows("select ok from checks where checkpoint = 'read'") == [(True,)]
    assert cli("verify").status == 0


def test_a_column_on_one_side_leaves_it_unchecked_until_settled(cli, put):
    target = {"ID": ORDERS["id"], "amt": ORDERS["amount"], "name": ORDERS["name"], "loaded": [1, 1, 1]}
    command = ["reconcile", put("parquet", ORDERS), put("parquet", target), "--key", "id", "--job", "copy"]
    outcome = cli(*command)
    assert outcome.status == 3
    assert "Only the source has amount" in outcome.out
    assert "Only the target has amt, loaded" in outcome.out
    assert cli("gate", "copy").status == 3
    assert cli(*command, "--columns", "name").status == 0
    assert cli(*command, "--rename", "amount=amt", "--ignore", "loaded").status == 0
    assert cli("gate", "copy").status == 0
    assert cli.rows("select * from alerts") == []


def test_with_no_key_it_compares_the_totals(cli, put):
    sides = put("parquet", ORDERS), put("parquet", ORDERS | {"amount": [20, 10, 30]})
    outcome = cli("reconcile", *sides)
    assert outcome.status == 1
    assert "To name the records, pass --key" in outcome.out
    outcome = cli("reconcile", *sides, "-m", "count", "sum(amount)")
    assert outcome.status == 0
    assert "equal in the measures taken" in outcome.out


@pytest.mark.parametrize("kind", kinds("csv", "sqlite", "alchemy", *SERVERS))
def test_one_condition_serves_both_sides_across_a_rename(cli, put, kind):
    target = put(kind, {"id": [2, 3, 4], "amt": [20, 31, 5], "name": ["bo", "cy", "di"]})
    options = ["--key", "id", "--rename", "amount=amt", "--where", "amount > 15 and name not like ':a%'"]
    outcome = cli("reconcile", put("parquet", ORDERS), target, *options, "--format", "json")
    assert outcome.status == 1, outcome
    assert json.loads(outcome.out) == [{"key": "3", "change": "changed", "columns": ["amount"]}]


@pytest.mark.parametrize("kind", kinds("duckdb", *SERVERS))
def test_money_that_moves_between_groups_is_caught(cli, put, kind):
    source = {"id": [1, 2, 3], "cur": ["EUR", "eur", None], "paid": [True, False, True], "amount": [10, 20, 30]}
    target = {"id": [1, 2, 3], "currency": source["cur"], "paid": [1, 0, 1], "amount": [15, 15, 30]}
    command = ["reconcile", put("parquet", source), put(kind, target), "--rename", "cur=currency", "-m", "sum(amount)"]
    command += ["--by", "cur,paid", *["--in-database"] * (kind in SERVERS)]
    for more in ([], ["--key", "id"]):
        outcome = cli(*command, *more)
        assert outcome.status == 1, outcome
        assert "In currency=EUR/paid=1, sum(amount) is 15, against 10." in outcome.out
    failed = cli.rows('select distinct "group" from checks where not ok and "group" is not null order by 1')
    assert failed == [("currency=EUR/paid=1",), ("currency=eur/paid=0",)]


def test_each_partition_of_a_backfill_has_its_own_trust(cli, put, tmp_path):
    rows = pa.table({"id": [1, 2, 3], "day": [date(2026, 3, n) for n in (1, 2, 3)]})
    pa.parquet.write_to_dataset(rows.take([0, 2]), lake := tmp_path / "lake", ["day"])
    options = ["--key", "id", "--partition-by", "day", "--writes", "lake"]
    assert cli("reconcile", put("parquet", rows), lake, *options).status == 1
    assert cli.rows("select partition, trust from datasets order by 1") == [
        ("day=2026-03-01", "sound"),
        ("day=2026-03-02", "broken"),
        ("day=2026-03-03", "sound"),
    ]


def test_a_pass_on_one_slice_does_not_end_the_alert_of_another(cli, put):
    command = ["reconcile", put("parquet", ORDERS), put("parquet", ORDERS | {"amount": [10, 20, 31]})]
    assert [cli(*command, "--where", where).status for where in ("id = 3", "id = 1")] == [1, 0]
    assert cli.rows("select state from alerts") == [("firing",)]


def test_records_as_csv_hold_no_formula_and_stop_at_the_limit(cli, put):
    sides = put("parquet", {"id": ["=1+1", "b", "c"]}), put("parquet", {"id": ["c"]})
    outcome = cli("reconcile", *sides, "--key", "id", "--format", "csv", "--limit", "1")
    assert list(csv.reader(io.StringIO(outcome.out))) == [["key", "change", "columns"], ["'=1+1", "missing", ""]]
    assert "the first 1 of 2" in outcome.err
