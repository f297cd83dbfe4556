"""Faults are planted in a copy, and `reconcile` must name those and nothing else."""

import json
import random
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

import tallystick
from tests.support.places import kinds, pairs

SCHEMA = pa.schema(
    {
        "shop": pa.string(),
        "id": pa.int64(),
        "amount": pa.decimal128(12, 2),
        "rate": pa.float64(),
        "name": pa.string(),
        "paid": pa.bool_(),
        "day": pa.date32(),
        "at": pa.timestamp("us", "UTC"),
    }
)
# Each is the smallest change that its type allows, or one that a collation would hide.
CHANGES = {
    "amount": lambda value: value + Decimal("0.01"),
    "rate": lambda value: value * (1 + 2**-52),
    "name": lambda value: value.upper(),
    "paid": lambda value: not value,
    "day": lambda value: value + timedelta(days=1),
    "at": lambda value: value + timedelta(microseconds=1),
}


def orders(chance, count):
    """Keys that differ only in case, in an accent or in padding, and keys with nulls."""
    shops = ["north", "North", "nörth", "north ", None]
    return [
        {
            "shop": shops[n % 5],
            "id": n // 5 or None,
            "amount": Decimal(chance.randrange(-(10**6), 10**6)) / 100,
            "rate": chance.uniform(1, 2),
            "name": chance.choice(["zoë", 'a "b", c', "tab\there", "x'); --", "🙂 ok"]),
            "paid": chance.random() < 0.5,
            "day": date(2026, 1, 1) + timedelta(days=n),
            "at": datetime(2026, 3, 8, 6, tzinfo=UTC) + timedelta(microseconds=chance.randrange(10**10)),
        }
        for n in range(count)
    ]


def planted(seed):
    """A source, its copy, and by key the change and the columns."""
    chance = random.Random(seed)
    rows = orders(chance, 300)
    chance.shuffle(rows)
    source, target, truth = [], [], {}

    def plant(change, columns, ours, theirs):
        row = rows.pop()
        source.extend(row | edit for edit in ours)
        target.extend(row | edit for edit in theirs)
        if change:
            truth[row["shop"], row["id"]] = change, columns

    for _ in range(3):
        plant("missing", [], [{}], [])
        plant("extra", [], [], [{}])
        plant("duplicated", [], [{}], [{}, {}])
        plant("missing", [], [{}, {}], [{}])
        plant(None, [], [{}, {"name": "twin"}], [{"name": "twin"}, {}])
        for name, change in CHANGES.items():
            plant("changed", [name], [{}], [{name: change(rows[-1][name])}])
            plant("changed", [name], [{}], [{name: None}])
    first, second = rows[-1]["amount"], rows[-2]["amount"]  # They change places, so no total moves.
    plant("changed", ["amount"], [{}], [{"amount": second}])
    plant("changed", ["amount", "name"], [{}], [{"amount": first, "name": "other"}])
    source, target = source + rows, target + rows
    chance.shuffle(target)
    return pa.Table.from_pylist(source, SCHEMA), pa.Table.from_pylist(target, SCHEMA), truth


def named(found):
    return {tuple(json.loads(record.key)): (record.change, record.columns) for record in found.records}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    pairs(
        *("csv-parquet", "sqlite-jsonl", "duckdb-alchemy"),
        *("postgres-delta", "mariadb-iceberg", "clickhouse-postgres", "csv-mariadb", "mysql-postgres"),
    ),
)
def test_every_fault_is_named_and_the_ledger_agrees(cli, put, ours, theirs):
    source, target, truth = planted(ours + theirs)
    found = tallystick.reconcile(put(ours, source), put(theirs, target), ["shop", "id"])
    assert named(found) == truth
    assert found.counts == Counter(change for change, _ in truth.values())
    assert (found.verdict, bool(found), found.hints) == ("different", False, [])
    figures = [tallystick.measure(rows, ["count", "fingerprint(*)"]).values() for rows in (source, target)]
    assert cli.rows("select expected, actual from checks order by measure") == list(zip(*figures, strict=True))
    assert cli.rows("select count(distinct key) from records where scope = 'run'") == [(len(truth),)]


@pytest.mark.parametrize(
    ("ours", "theirs"), pairs("postgres-mariadb", "clickhouse-csv", "parquet-postgres", "mysql-clickhouse")
)
def test_every_fault_is_named_inside_the_databases(cli, put, ours, theirs):
    source, target, truth = planted(ours + theirs)
    locations = put(ours, source), put(theirs, target)
    # The sketch that the ledger keeps is too small for them all.
    found = tallystick.reconcile(*locations, tallystick.Key("shop", "id", capacity=20), in_database=True)
    assert named(found) == truth
    figures = [tallystick.measure(rows, ["count", "fingerprint(*)"]).values() for rows in (source, target)]
    assert cli.rows("select expected, actual from checks order by measure") == list(zip(*figures, strict=True))


def test_any_number_of_differences_is_named(cli, put):
    ids = pa.array(range(30_000))
    source, target = put("parquet", {"id": ids, "n": ids}), put("parquet", {"id": ids[10_000:], "n": ids[:20_000]})
    outcome = cli("reconcile", source, target, "--key", "id", "--format", "json")
    assert outcome.status == 1
    assert json.loads(outcome.out) == [
        {"key": str(n), "change": "missing" if n < 10_000 else "changed", "columns": [] if n < 10_000 else ["n"]}
        for n in range(30_000)
    ]


def test_a_digit_past_a_floats_precision_is_a_difference(tmp_path):
    """The last column is one float, as two programs print it."""
    (source := tmp_path / "a.csv").write_text("id,a,b,x\n1,123456789012345.01,9007199254740993,0.1\n2,1,1e3,1\n")
    (target := tmp_path / "b.csv").write_text(
        "id,a,b,x\n1,123456789012345.02,9007199254740992,0.10000000000000001\n2,1.0,1000,1\n"
    )
    assert [record[:3] for record in tallystick.reconcile(source, target, "id").records] == [
        ("1", "changed", ["a", "b"])
    ]


def test_documents_are_compared_by_their_keys_and_values(put, tmp_path):
    documents = ['{"b": [1.50, null], "a": "x"}', '{"b": [1.5, null], "z": "x"}', '{"b": ["1.5", null], "a": "x"}']
    (source := tmp_path / "a.jsonl").write_text("".join(f'{{"id": {n}, "d": {d}}}\n' for n, d in enumerate(documents)))
    target = put("parquet", {"id": [0, 1, 2], "d": [{"a": "x", "b": [1.5, None]}] * 3})
    assert [record.key for record in tallystick.reconcile(source, target, "id").records] == ["1", "2"]


def test_values_that_change_places_under_a_repeated_key_are_found():
    source = pa.table({"id": [1, 1], "a": ["x", "y"], "b": [1, 2], "c": [0, 0]})
    found = tallystick.reconcile(source, source.set_column(2, "b", pa.array([2, 1])), "id")
    assert [record[:3] for record in found.records] == [("1", "changed", ["a", "b"])]


@pytest.mark.parametrize("kind", kinds("csv", "postgres"))
def test_text_is_never_taken_for_the_number_that_it_resembles(put, kind):
    source = {"id": [1, 2, 3, 4], "zip": ["007", "1e3", "1.0", "x"], "n": [2**53 + 1, 1, 0, None]}
    target = {"id": [1, 2, 3, 4], "zip": ["7", "1000", "1", "x"], "n": [2**53, 1, 0, 0]}
    found = tallystick.reconcile(put(kind, source), put("csv", target), "id")
    assert {record.key: record.columns for record in found.records} == {
        "1": ["zip", "n"],
        "2": ["zip"],
        "3": ["zip"],
        "4": ["n"],
    }
