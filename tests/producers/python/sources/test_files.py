"""What `measure` makes of each way of writing a value, of other writers' Parquet, and of trailers."""

import gzip
import json
from datetime import datetime, time
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tallystick
from tallystick_schemas.text import decode

ROWS = "id,ccy,amount\n1,EUR,10.50\n2,EUR,20.25\n3,USD,5.00\n"


@pytest.fixture
def measure(cli, tmp_path, monkeypatch):
    """Gives the values, and keeps all else in `measure.last`."""
    monkeypatch.chdir(tmp_path)

    def run(content, measures, *options):
        if not isinstance(content, Path):
            Path("data").write_bytes(content if isinstance(content, bytes) else content.encode())
        name = content if isinstance(content, Path) else "data"
        run.last = cli("measure", name, *(f"-m{m}" for m in measures.split()), *options, "--format", "json")
        return [row["value"] for row in json.loads(run.last.out or "[]")]

    return run


def figures(measures, **columns):
    return list(tallystick.measure(pa.table(columns), measures.split()).values())


def parquet(path, table, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), path, **options)
    return Path(path)


@pytest.mark.parametrize(
    ("content", "options", "values", "says"),
    [
        ("t|f", [], [True, False], ""),
        (".71|-.3", [], [0.71, -0.3], ""),
        ("01:02:03|23:00:00.5", [], [time(1, 2, 3), time(23, 0, 0, 500_000)], ""),
        ("9|100|NaN", [], [9, 100, None], ""),
        ('9|""', [], [9, None], ""),
        ('a|""|', [], ["a", "", None], ""),
        ('a|""', [], ["a", ""], "--null ''"),
        ('a|""', ["--null", ""], ["a", None], ""),
        (' a|"b, c"', [], [" a", "b, c"], ""),
        ("2026-03-01T10:00:00+05:00|2026-03-01 06:00:00Z", [], [datetime(2026, 3, 1, h) for h in (5, 6)], ""),  # noqa: DTZ001
        ("t|f", ["--text", "c"], ["t", "f"], ""),
        ("9|100", ["--type", "c=text"], ["9", "100"], ""),
        ("yes|no", ["--type", "c=boolean"], [True, False], ""),
        ("0.1|1234.56", ["--type", "c=float32"], pa.array([0.1, 1234.56], pa.float32()), ""),
        ("12345678901234.567|+007.50", ["--type", "c=decimal"], [Decimal("12345678901234.567"), Decimal("7.5")], ""),
    ],
)
@pytest.mark.parametrize("title", ["", "A title\n\n"])
def test_text_is_read_as_the_values_that_were_written(measure, title, content, options, values, says):
    measures = "count(c) distinct(c) min(c) max(c) fingerprint(c)"
    rows = "".join(f"{n},{cell}\n" for n, cell in enumerate(content.split("|")))
    assert measure(f"{title}id,c\n{rows}", measures, *options) == figures(measures, c=values)
    assert says in measure.last.err


@pytest.mark.parametrize(
    ("content", "measures", "options", "values", "says"),
    [
        ('"id","c"\n"1",""\n"2","a"\n', "count(c)", [], ["1"], "--text c"),
        ('"id","c"\n"1",""\n"2","a"\n', "count(c)", ["--text", "c"], ["2"], ""),
        ("id, c\n1, a\n2, b\n", "min(c)", [], ["a"], ""),
        ("id,c\n1,9\n2,100\n3,n/a\n", "min(c) max(c)", [], ["9", "100"], "leave out"),
        ("id,c\n1,9\n2,100\n3,many\n", "min(c)", [], ["100"], "compare text"),
        ("id,c\n1,1e-300\n2,1\n", "min(c)", [], ["1E-300"], ""),
        ("id,c\n1,1.50\n", "crc32(c)", [], figures("crc32(c)", c=["1.50"]), "as they are written"),
        ("id,c\n1,x\n", "count", ["--type", "c=real"], [], "COLUMN=TYPE"),
        ("id,c\n1,x\n", "count(c)", ["--type", "c=date"], [], "c is not of type date: it holds x"),
        ("c\n1\n\n", "count", ["--odd-rows", "keep"], ["2"], ""),
        ('id,c\n1,"a \\"b\\" c"\n', "count", [], ["1"], "--backslashes"),
        ('id,c\n1,"a\\",\n\\\\"\n2,z\\\n', "min(c) max(c)", ["--backslashes"], ['a",\n\\', "z\\"], ""),
        ("amt,AMT\n1,10\n", "sum(amt) sum(AMT)", [], ["1", "10"], ""),
        ('{"amt":1,"AMT":10}', "sum(amt) sum(AMT)", [], ["1", "10"], ""),
        ('{"c":""}\n{"c":1}', "count(c)", [], ["2"], ""),
        ("id\x01c\n1\x01é\n", "max(c)", ["--separator", "\x01"], ["é"], ""),
    ],
)
def test_a_reading_that_could_be_another_is_named(measure, content, measures, options, values, says):
    assert measure(content, measures, *options) == values
    assert says in measure.last.err


@pytest.mark.parametrize("amount", ["$3.25", "USD 3.25", "3.25 EUR", "3.25CR", "(3.25)", "3.25-", "€ 3"])
def test_an_amount_is_never_left_out_as_a_word_is(measure, amount):
    assert measure(f"id,x\n1,10\n2,pending\n3,{amount}\n", "sum(x)") == []
    assert f"{amount!r} is not a plain number" in measure.last.err


def test_a_word_is_left_out_with_a_note_and_an_amount_is_read_once_its_mark_is_known(measure):
    assert measure("id,x\n1,10\n2,pending\n3,$3.25\n", "sum(x)", "--decimal", ".") == ["13.25"]
    assert "leaves out 1 value(s)" in measure.last.err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_a_letter_far_down_a_file_is_read_in_any_encoding(measure, encoding):
    text = "id,c\n" + f"1,{'a' * 200}\n" * 1500 + "2,é €\n"
    assert decode(text.encode(encoding)) == text
    assert measure(text.encode(encoding), "count max(c)") == ["1501", "é €"]
    assert measure((text + "TRAILER,1501\n").encode(encoding), "count") == []
    assert "--trailer" in measure.last.err


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (pa.array([2.0, float("nan"), 2.0]), {}),
        (pa.array(np.array([0.1, np.nan, 6e-8], np.float16)), {}),
        (pa.array([Decimal("-1.50"), None], pa.decimal128(9, 2)), {"store_decimal_as_integer": True}),
        (pa.array([datetime.min, datetime.max]), {"use_deprecated_int96_timestamps": True}),  # noqa: DTZ901
        (pa.array([-1, 1999], pa.timestamp("ns", "Asia/Tokyo")), {}),
        (pa.array([time(1, 2, 3)], pa.time32("ms")), {"write_time_adjusted_to_utc": True}),
        (pa.array([2**64 - 1, 0], pa.uint64()), {"compression": "brotli", "data_page_version": "2.0"}),
        (pa.array(["b", "a", "b"]).dictionary_encode(), {"compression": "lz4"}),
        (pa.nulls(2), {}),
    ],
)
def test_parquet_in_its_rarer_forms(measure, values, options):
    measures = "count(c) distinct(c) min(c) max(c) fingerprint(c)"
    assert measure(parquet("a.parquet", {"c": values}, **options), measures) == figures(measures, c=values)


def test_parquet_with_nested_columns_and_names_that_differ_by_case(measure):
    columns = {"s": [{"tags": [{"a": 1}], "n": 2, "N": 20}], "m": pa.array([[("k", 1)]], pa.map_("str", "int8"))}
    parquet("t/0.parquet", columns | {"amt": [1], "AMT": [10]})
    parquet("t/1.parquet", {"AMT": [200], "amt": [2]} | columns)
    assert measure(Path("t"), "sum(amt) sum(AMT) sum(s.n) count(m)") == ["3", "210", "4", "2"]
    assert measure(Path("t"), "sum(s.N)") == []


def test_empty_parquet_files_add_nothing(measure):
    parquet("t/0.parquet", {"c": pa.array([], pa.int8())})
    pd.DataFrame().to_parquet("t/1.parquet")
    assert measure(Path("t/1.parquet"), "count sum(c)") == measure(Path("t"), "count sum(c)") == ["0", "0"]
    assert measure(parquet("t/2.parquet", {"c": [5]}).parent, "count sum(c)") == ["1", "5"]


def test_what_duckdb_cannot_read_of_parquet_is_named(measure):
    measure(parquet("wide", {"c": pa.array([Decimal(10**40)], pa.decimal256(50, 2))}), "sum(c)")
    assert "decimal of 50 digits" in measure.last.err
    split = parquet("split", {"c": [Decimal("1.5")]}, use_dictionary=False, column_encoding="BYTE_STREAM_SPLIT")
    assert measure(split, "sum(c)") == []
    assert "BYTE_STREAM_SPLIT" in measure.last.err
    assert measure(split.read_bytes()[:-9], "count") == []
    assert "cut short" in measure.last.err
    parquet("t/0", {"c": [1]}), parquet("t/1", {"c": ["x"]})
    measure(Path("t"), "max(c)")
    assert "BIGINT and VARCHAR in different files" in measure.last.err
    assert measure(parquet("unmarked", {"c": [b"a"]}), "max(c)", "--text", "c") == ["a"]


@pytest.mark.parametrize("write", [pl.DataFrame.write_parquet, pl.DataFrame.write_csv, pl.DataFrame.write_ndjson])
def test_a_folder_names_a_column_only_if_the_file_has_none(measure, write):
    for day in ("1", "2", "__HIVE_DEFAULT_PARTITION__"):
        Path(f"batch=7/day={day}").mkdir(parents=True)
        write(pl.DataFrame({"batch": [1, 2], "x": [0, 0]}), f"batch=7/day={day}/part")
    assert measure(Path("batch=7"), "count sum(batch) sum(day) count(day)") == ["6", "9", "6", "4"]


@pytest.mark.parametrize(
    ("last", "options", "status"),
    [
        ("TRAILER,3,35.75", ["--trailer"], 0),
        ("TRAILER,4,35.75", ["--trailer"], 1),
        ("TRAILER,3,35.76", ["--trailer"], 1),
        ("TRAILER,35.75,3\r\n\r\n\x1a", ["--trailer"], 0),
        ("99,0000003,35.75", ["--trailer"], 0),
        ("TRL0000003", ["--trailer"], 0),
        ("EOF,count=3,total=35.75", ["--trailer"], 0),
        ("Total,,35.75", ["--trailer"], 0),
        ('T,3,"$35.75"', ["--trailer", "--decimal", "."], 0),
        ("T,20260301,3,35.75", ["--trailer"], 2),
        ("T,20260301,5,3575", ["--trailer-fields", "_,_,count+2,sum(amount)*100"], 0),
        ("T,20260301,5,3576", ["--trailer-fields", "_,_,count+2,sum(amount)*100"], 1),
        ("T,3", ["--trailer-fields", "_,count,sum(amount)"], 2),
        ("3,USD,35.75", ["--trailer"], 2),
        ("3,US", ["--trailer"], 2),
        ("3,35.75", ["--trailer-fields", "count,sum(amount)"], 0),
        ("", ["--trailer"], 2),
        ("TRAILER,3,35.75", [], 2),
        ("TRAILER,3", [], 2),
        ("TRAILER,3", ["--odd-rows", "skip"], 0),
    ],
)
def test_a_file_is_held_against_its_trailer(measure, last, options, status):
    values = measure(f"{ROWS}{last}\n", "count sum(amount)", *options)
    assert measure.last.status == status, measure.last
    assert sorted(values) == ([] if status == 2 else ["3", "35.75"])


def test_what_only_may_be_a_trailer_is_counted_with_a_note(measure):
    assert measure(gzip.compress(b"kind,x\nD,1\nD,2\nT,2\n"), "count") == ["3"]
    assert "--trailer" in measure.last.err
    assert measure("vehicle,x\nTrailer,1\nVan,2\nTrailer,2\n", "count") == ["3"]
    assert not measure.last.err
    assert measure(ROWS + "TRAILER,3,35.75\n", "count", "--odd-rows", "keep") == ["4"]


@pytest.mark.parametrize("step", [["--writes", "d"], ["--expect", "any"]])
@pytest.mark.parametrize(("count", "verdict"), [(3, "balanced"), (4, "unbalanced")])
def test_the_ledger_judges_a_trailer(cli, tmp_path, step, count, verdict):
    (tmp_path / "v.csv").write_text(f"{ROWS}TRAILER,{count},35.75\n")
    assert cli("checkpoint", "landed", "--file", tmp_path / "v.csv", "-msum(amount)", "--trailer", *step).status == 0
    assert cli.rows("select verdict from runs") == [(verdict,)]
    assert cli.rows("select measure, ok from checks order by 1") == [("count", count == 3), ("sum(amount)", True)]


def test_a_cell_that_starts_with_a_blank_and_then_a_formula_is_exported_as_text(cli):
    printed = cli("sql", "select ' =1+1' as a, chr(160) || '@x' as b, ' x' as c, -1 as d", "--format", "csv").out
    assert printed.splitlines()[1] == "' =1+1,'\xa0@x, x,-1"


def test_a_frame_of_32_bit_floats_and_times_balances_with_its_export_in_the_ledger(cli, tmp_path):
    frame = pl.DataFrame({"x": pl.Series([0.1, 1234.56], dtype=pl.Float32), "at": [datetime.min] * 2})  # noqa: DTZ901
    frame.with_columns(pl.col("at").dt.date()).write_csv(tmp_path / "a.csv")
    measures = ["sum(x)", "max(x)", "max(at)"]
    with tallystick.run("export") as run:
        run.checkpoint("frame", frame, measures)
        cli("checkpoint", "file", "--run", run.id, "--file", tmp_path / "a.csv", *(f"-m{m}" for m in measures))
    assert cli.rows("select ok from checks") == [(True,)] * 3
