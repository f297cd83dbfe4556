"""A true copy has no differences, whatever its types, names and connection."""

import uuid
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tallystick
from tallystick.sources import workspace
from tests.support.places import LAKES, SERVERS, kinds, pairs

NOON = datetime(2026, 7, 1, 12, 0, 0, 123_789, tzinfo=UTC)


def differences(*sides, key="id", **options):
    found = tallystick.reconcile(*sides, key, **options)
    assert bool(found) == (not found.records), found
    return [record[:3] for record in found.records]


@pytest.mark.parametrize(("ours", "theirs"), pairs("parquet-duckdb", "csv-sqlite", "postgres-mariadb"))
def test_equal_values_in_other_types_are_equal(put, ours, theirs):
    amounts, tokyo = [Decimal("1.50"), Decimal("-0.07"), None], timezone(timedelta(hours=9))
    source = {
        "id": pa.array([1, 2, 3], pa.int32()),
        "Amount": pa.array(amounts, pa.decimal128(12, 2)),
        "price": amounts,
        "paid": [True, False, None],
        "at": [NOON, NOON, None],
        "day": [NOON.date(), None, None],
        "rate": pa.array([0.1, 1e10, None], pa.float32()),
        "code": [10, 20, None],
        "flag": ["t", "f", None],
    }
    target = {
        "code": ["10", "20", None],
        "flag": [1, 0, None],
        "ID": pa.array([1, 2, 3], pa.decimal128(18, 4)),
        "AMOUNT": pa.array(amounts, pa.decimal128(18, 4)),
        "price": [1.5, -0.07, None],
        "paid": [1, 0, None],
        "at": pa.array([NOON.astimezone(tokyo), NOON, None], pa.timestamp("us", "+09:00")),
        "day": [datetime(2026, 7, 1), None, None],  # noqa: DTZ001
        "rate": [0.1, 1e10, None] if ours != "csv" else source["rate"],
    }
    assert differences(put(ours, source), put(theirs, target)) == []


def test_frames_are_sides_too(put):
    rows = {"id": [1, 2], "n": [5, None], "name": ["a", None]}
    assert differences(pd.DataFrame(rows), pl.DataFrame(rows)) == []
    assert differences(pl.LazyFrame(rows), tallystick.table(put("csv", rows), where="id = 1")) == [("2", "missing", [])]


@pytest.mark.parametrize("kind", kinds("csv", "sqlite", "alchemy", "duckdb", *SERVERS))
def test_names_stay_names(put, kind):
    names = [
        "select",
        "a b",
        'q"uote',
        "b`ack",
        "it's",
        "%s",
        "{0}",
        ":x",
        "a.b",
        "a,b",
        "größe",
        "c0",
        "x); --",
        "a\\",
    ]
    source = {name: [1, 2] for name in names}
    table = "t; drop" if kind == "csv" else "a.b'; drop \"t`"
    ours, theirs = put(kind, source, table), put("parquet", source | {"a.b": [1, 3], "{0}": [1, 3]})
    for in_database in (False, True)[: 1 + (kind in SERVERS)]:
        found = differences(ours, theirs, key=['q"uote', "a,b"], in_database=in_database)
        assert found == [("[2,2]", "changed", ["{0}", "a.b"])]


@pytest.mark.parametrize("kind", kinds("csv", "jsonl", "sqlite", "duckdb", *LAKES, *SERVERS))
def test_an_empty_table(put, kind):
    rows = pa.table({"id": [1], "amount": [Decimal("1.5")], "at": [NOON], "name": ["a"]})
    empty = put(kind, rows.slice(0, 0))
    assert differences(empty, empty) == []
    assert differences(rows, empty, in_database=kind in SERVERS) == [("1", "missing", [])]


@pytest.mark.integration
@pytest.mark.parametrize(("ours", "theirs"), [("postgres", "parquet"), ("csv", "csv")])
def test_a_thousand_columns(cli, put, ours, theirs):
    values = ([1, 2, 3], ["a", "b", None], [0.5, None, 2.0], [NOON.date()] * 3)
    source = {"id": [1, 2, 3]} | {f"column_{n}": values[n % 4] for n in range(999)}
    found = differences(put(ours, source), put(theirs, source | {"column_996": [1, 2, 4]}))
    assert found == [("3", "changed", ["column_996"])]
    assert cli.rows("select rule from alerts") == [("mismatch",)]


def test_detail_that_a_copy_loses_is_named_with_its_option(cli, put):
    source = {
        "id": [1, 2],
        "name": ["ann  ", "bo   "],
        "note": ["", "x"],
        "amount": [Decimal("1.2345"), Decimal("2.0050")],
        "at": [NOON, NOON],
    }
    target = source | {"name": ["ann", "bo"], "note": [None, "x"], "amount": [Decimal("1.23"), Decimal("2.01")]}
    target["at"] = [NOON.replace(microsecond=123_000)] * 2
    command = ["reconcile", put("parquet", source), put("duckdb", target), "--key", "id"]
    options = ["--trim", "--empty-as-null", "--round amount=2", "--time-precision ms"]
    outcome = cli(*command)
    assert outcome.status == 1
    assert sorted(line.split(" pass ")[1] for line in outcome.out.splitlines() if " pass " in line) == sorted(options)
    options = " ".join(options).split()
    assert cli(*command, *options).status == 0
    command[2] = put("duckdb", target | {"amount": [Decimal("1.23"), Decimal("2.02")], "name": ["an n", "bo"]})
    assert "2 changed (name in 1, amount in 1)" in cli(*command, *options).out


def test_another_spelling_or_zone_is_named(cli, tmp_path):
    (source := tmp_path / "a.csv").write_text(
        "id;amount;n;at\n1;1.000,25;007;2026-01-01 10:00\n2;NULL;08;2026-01-01 12:00\n"
    )
    (target := tmp_path / "b.csv").write_text("id,amount,n,at\n1,1000.25,7,2026-01-01 09:00\n2,,8,2026-01-01 11:00\n")
    outcome = cli("reconcile", source, target, "--key", "id")
    assert "In amount, 2 value(s) of the source cannot be read as a number" in outcome.out
    assert "In at, 2 times are 1 h apart" in outcome.out
    options = ["--decimal", ",", "--target-decimal", ".", "--null", "NULL", "--type", "n=decimal", "--ignore", "at"]
    assert cli("reconcile", source, target, "--key", "id", *options).status == 0


def test_a_file_as_a_spreadsheet_saves_it(put, tmp_path):
    (saved := tmp_path / "saved.csv").write_text("Orders\r\n\r\nid;city;\r\n1;Tromsø;\r\n2;;\r\n", "utf-8-sig")
    assert differences(put("parquet", {"id": [1, 2], "city": ["Tromsø", None]}), saved) == []


@pytest.mark.parametrize("kind", kinds("csv", "postgres"))
def test_long_values_get_the_memory_that_they_need(put, monkeypatch, kind):
    for name, megabytes in {"_MEGABYTES": 30, "_MEGABYTES_A_THREAD": 0}.items():
        monkeypatch.setattr(workspace, name, megabytes)
    rows = {"id": range(2000), "text": [f"{n:x}z" * 5000 for n in range(2000)]}
    assert differences(put(kind, rows), put("parquet", rows)) == []


def test_a_lake_has_the_columns_of_its_folders(put, tmp_path):
    rows = pa.table({"id": [1, 2, 3], "day": [NOON.date(), NOON.date(), None], "city": ["a/b", "é c", "a/b"]})
    pa.parquet.write_to_dataset(rows, tmp_path / "lake", ["day", "city"])
    assert differences(put("duckdb", rows), tmp_path / "lake") == []


@pytest.mark.parametrize("kind", kinds(*SERVERS))
def test_lost_detail_is_taken_off_inside_the_database(put, kind):
    source = {"id": [1, 2], "name": ["ann  ", ""], "amount": [Decimal("1.2345"), Decimal("-2.0050")], "x": [0.126, 2.5]}
    target = {"id": [1, 2], "name": ["ann", None], "amount": [Decimal("1.23"), Decimal("-2.01")], "x": [0.13, 2.51]}
    source["at"], target["at"] = [NOON] * 2, [NOON.replace(microsecond=123_000)] * 2
    leeway = {"trim": True, "empty_as_null": True, "round": {"amount": 2, "x": 2}, "time_precision": "ms"}
    found = differences(put(kind, source), put("parquet", target), in_database=True, **leeway)
    assert found == [("2", "changed", ["x"])]


@pytest.mark.integration
def test_postgres_own_types_equal_their_export_under_any_settings(postgres_server, tmp_path, monkeypatch):
    postgres_server.sql("""
        CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN cents AS numeric(9, 2);
        CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
        CREATE TABLE exotic (id uuid, name text COLLATE blind, pad char(4), m mood, c cents, n numeric, f float8,
            r real, j jsonb, ip inet, span interval, b bytea, t time, d date, at timestamptz, flag bool);
        INSERT INTO exotic VALUES
            (gen_random_uuid(), 'é', 'a', 'ok', 1.5, 1e45 + 0.5, 0.1::float8 + 0.2, 0.1, '{"b": 1.0, "a": [2]}',
             '10.0.0.1', '1 day 02:00', '\\x00ff', '10:00:00.5', '2026-03-04',
             '2026-03-04 01:02:03.456789+05:30', true),
            (gen_random_uuid(), 'E', '', 'ok', 'NaN', 'NaN', 'Infinity', 'NaN', 'null', '::1', '-3 months', '',
             '23:59:59', 'infinity', '-infinity', false),
            (NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)""")
    (export := tmp_path / "exotic.csv").write_text(postgres_server.sql("COPY exotic TO STDOUT (FORMAT csv, HEADER)"))
    location, measures = f"{postgres_server.url}#exotic", ["fingerprint(*)", "distinct(name)", "max(at)", "sum(c)"]
    usual = tallystick.measure(tallystick.table(location), measures)
    monkeypatch.setenv("PGOPTIONS", "-c extra_float_digits=-3 -c bytea_output=escape -c IntervalStyle=iso_8601")
    for name, value in {"PGTZ": "Asia/Kolkata", "PGDATESTYLE": "SQL, DMY", "PGCLIENTENCODING": "LATIN1"}.items():
        monkeypatch.setenv(name, value)
    assert differences(location, export) == []
    assert differences(location, location, key="name", in_database=True) == []
    assert usual["distinct(name)"] == "2"
    for in_database in (False, True):
        assert tallystick.measure(tallystick.table(location, in_database=in_database), measures) == usual


@pytest.mark.parametrize("kind", kinds("mariadb", "mysql"))
def test_mysqls_own_types_equal_their_values(request, cli, put, kind):
    server, key = request.getfixturevalue(f"{kind}_server"), uuid.uuid4()
    server.sql(
        """CREATE TABLE exotic (id binary(16), name varchar(9) CHARACTER SET latin1, big bigint unsigned, bits bit(9),
           y year, e enum('a', 'b'), j json, at timestamp(6) NULL, never date, t time(1), z int(5) zerofill)""",
        f"""INSERT INTO exotic VALUES (unhex('{key.hex}'), 'zoë', {2**64 - 1}, 257, 2026, 'b', '{{"b": 1, "a": [2]}}',
            '{NOON:%F %T.%f}', '0000-00-00', '10:00:00.5', 42)""",
    )
    values = {
        "id": pa.array([key.bytes], pa.uuid()),
        "name": ["zoë"],
        "big": pa.array([2**64 - 1], pa.uint64()),
        "bits": [257],
        "y": [2026],
        "e": ["b"],
        "j": [{"a": [2], "b": 1}],
        "at": [NOON],
        "never": pa.nulls(1, pa.date32()),
        "t": ["10:00:00.5"],
        "z": [42],
    }
    outcome = cli("reconcile", f"{server.url}#exotic", put("duckdb", values), "--key", "id", "--values")
    assert outcome.status == 0, outcome
    assert "1 zero date(s), read as null" in outcome.err
