"""The same rows give the same figures, whatever holds them. `test_spark.py` has Spark's part."""

import csv
import io
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import tallystick
from tallystick.engines import reading_of
from tests.support import postgres
from tests.support.frames import ENGINES
from tests.support.generated_tables import assert_file_has_the_figures, differences, generated, measures_of

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.integration) for seed in range(1, 4))]


def replaced(table, name, column):
    return table.set_column(table.column_names.index(name), name, column)


def with_uuids_as_text(table):
    return replaced(table, "token", pa.array([token and str(token) for token in table["token"].to_pylist()], "string"))


def as_text_holds_it(table):
    """For the writers that have no text for bytes."""
    return with_uuids_as_text(table).drop_columns("raw")


def as_pandas_writes_it(table):
    """It writes empty text and null alike."""
    return replaced(as_text_holds_it(table), "words", pc.if_else(pc.equal(table["words"], ""), None, table["words"]))


def by_duckdb(table, path):
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'America/St_Johns'")
        database.register("given", table).execute(f"COPY given TO '{path}'")


def whole(table):
    return table


EXPORTERS = {
    "polars.csv": (as_text_holds_it, lambda table, path: pl.from_arrow(table).write_csv(path)),
    "polars.jsonl": (
        lambda table: as_text_holds_it(table).drop_columns("endless"),  # It writes an infinity as null.
        lambda table, path: pl.from_arrow(table).write_ndjson(path),
    ),
    "polars.parquet": (with_uuids_as_text, lambda table, path: pl.from_arrow(table).write_parquet(path)),
    "pandas.csv": (as_pandas_writes_it, lambda table, path: ENGINES["pandas-arrow"](table).to_csv(path, index=False)),
    "numpy.csv": (
        as_pandas_writes_it,
        lambda table, path: table.to_pandas(integer_object_nulls=True).to_csv(path, index=False),
    ),
    "pandas.parquet": (with_uuids_as_text, lambda table, path: ENGINES["pandas-arrow"](table).to_parquet(path)),
    "arrow.csv": (as_text_holds_it, pyarrow.csv.write_csv),
    "arrow.parquet": (whole, pq.write_table),
    "impala.parquet": (whole, lambda table, path: pq.write_table(table, path, version="1.0", flavor="spark")),
    "duckdb.csv": (whole, by_duckdb),
    "duckdb.jsonl": (whole, by_duckdb),
    "duckdb.parquet": (whole, by_duckdb),
}
QUICK = ("polars.csv", "duckdb.jsonl", "arrow.parquet")
READERS = {
    "pandas": lambda path: pd.read_parquet(path, dtype_backend="pyarrow"),
    "polars": pl.read_parquet,
    "polars-lazy": pl.scan_parquet,
    "duckdb": lambda path: duckdb.read_parquet(str(path)),
}


def assert_frame_has_the_figures(table, frame):
    measures = measures_of(table)
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):  # It has no UUID, and only a fingerprint can tell one.
        measures = [name for name in measures if name not in ("min(token)", "max(token)")]
    assert differences(table, reading_of(frame, measures)) == {}


@pytest.mark.parametrize("seed", SEEDS)
def test_every_engine(seed, engine):
    table = generated(seed)
    assert_frame_has_the_figures(table, engine(with_uuids_as_text(table) if engine is ENGINES["pandas"] else table))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("reader", READERS)
def test_every_engine_over_parquet(seed, reader, tmp_path):
    pq.write_table(table := generated(seed), tmp_path / "t.parquet")
    assert_frame_has_the_figures(table, READERS[reader](tmp_path / "t.parquet"))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in QUICK else pytest.mark.integration) for name in EXPORTERS]
)
def test_every_exporter(seed, name, tmp_path):
    held, export = EXPORTERS[name]
    export(table := held(generated(seed)), tmp_path / name)
    assert_file_has_the_figures(table, tmp_path / name)


@pytest.mark.integration
def test_postgresql_copy(tmp_path):
    types = (
        "id bigint, small smallint, big bigint, real float8, endless float8, single float4, cents numeric(12, 2), "
        "money numeric(17, 4), wide numeric(38, 10), flag bool, words text, code text, day date, moment timestamp, "
        "zoned timestamptz, clock time, raw bytea, token uuid"
    )
    with postgres.started() as server:
        server.sql(f"CREATE TABLE t ({types})")
        for seed in range(2):
            table, rows = generated(seed), io.StringIO()
            csv.writer(rows).writerows(
                ["null!" if v is None else "\\x" + v.hex() if isinstance(v, bytes) else v for v in row.values()]
                for row in table.to_pylist()
            )
            server.sql(rows.getvalue(), "-c", "TRUNCATE t", "-c", "COPY t FROM STDIN (FORMAT csv, NULL 'null!')")
            (tmp_path / "t.csv").write_text(server.sql("COPY t TO STDOUT (FORMAT csv, HEADER)"))
            (tmp_path / "t.jsonl").write_text(server.sql("SELECT to_json(t) FROM t", "-At"))
            assert_file_has_the_figures(table, tmp_path / "t.csv")
            assert_file_has_the_figures(table, tmp_path / "t.jsonl")


@pytest.mark.parametrize("name", ["arrow", "pandas-arrow", "polars", "polars-lazy"])
def test_numeric_as_adbc_gives_it(name):
    texts = ["1.50", "1.5", "-20", "100.000", "0.33333333333333333333", "NaN", None]
    given = pa.ExtensionArray.from_storage(pa.opaque(pa.string(), "numeric", "PostgreSQL"), pa.array(texts))
    table = pa.table({"c": pa.array([*map(Decimal, texts[:-2]), None, None], pa.decimal128(30, 20))})
    measures = [name for name in measures_of(table) if "sum" not in name]
    frame = ENGINES[name](pa.table({"c": given}))
    assert tallystick.measure(frame, measures) == tallystick.measure(table, measures)
    assert tallystick.measure(frame, "sum(c)")["sum(c)"].startswith("83.333333333333333333")


def test_polars_takes_bytes_for_uuids_only_if_all_are_and_nothing_says_otherwise():
    tokens = [token.bytes for token in generated(0)["token"].to_pylist() if token]
    digests = pa.table({"c": [*tokens, bytes(16)]})
    assert tallystick.measure(pl.from_arrow(digests), "fingerprint(c)") == tallystick.measure(digests, "fingerprint(c)")
    marked = pl.DataFrame({"c": tokens}).with_columns(pl.col("c").ext.to(pl.Extension("bytes", pl.Binary)))
    assert tallystick.measure(marked, "fingerprint(c)") == tallystick.measure(pa.table({"c": tokens}), "fingerprint(c)")


def test_duckdb_never_takes_one_column_for_another_in_a_different_case():
    assert tallystick.measure(duckdb.sql("select 1 as amt, 10 as AMT"), "sum(AMT)") == {"sum(AMT)": "10"}
    with pytest.raises(tallystick.ColumnNotFound, match="2 columns named"):
        tallystick.measure(duckdb.from_arrow(pa.table({"amt": [1], "AMT": [10]})), "sum(AMT)")


def test_nanoseconds_before_1970_are_rounded_down(engine):
    table = pa.table({"a": pa.array([-1], pa.timestamp("ns")), "b": pa.array([-1], pa.timestamp("ns", "UTC"))})
    floored = pa.table({"a": pa.array([-1], pa.timestamp("us")), "b": pa.array([-1], pa.timestamp("us"))})
    measures = ["fingerprint(a)", "fingerprint(b)", "min(a)", "max(b)"]
    assert tallystick.measure(engine(table), measures) == tallystick.measure(floored, measures)
