"""Rounding never raises an alert, and a lost cent does."""

import math
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tallystick import measure
from tallystick_schemas.figures.balance import Rule, judge_read
from tallystick_schemas.figures.measures import Figures
from tests.support.frames import ENGINES
from tests.support.sdk import checkpoint, verdicts

ROWS = 1_000_000
SUMS = ["sum(x)", "abs_sum(x)"]
DRAW = np.random.default_rng(7)
CENTS = DRAW.integers(0, 100_000, ROWS)
KEYS = DRAW.integers(0, 3, ROWS)
COLUMNS = {
    "cents": CENTS / 100,
    "one price": np.full(ROWS, 19.99),
    "all sizes": DRAW.normal(size=ROWS) * 10.0 ** DRAW.integers(-6, 12, ROWS),
    "float32": (CENTS / 100).astype("float32"),
    "one price in float32": np.full(ROWS, 0.1, "float32"),
}
GROUP_BY = {
    "pandas": lambda table: table.to_pandas().groupby("k", as_index=False)["x"].sum(),
    "polars": lambda table: pl.from_arrow(table).group_by("k").agg(pl.col("x").sum()),
    "polars-lazy": lambda table: pl.from_arrow(table).lazy().group_by("k").agg(pl.col("x").sum()).collect(),
    "arrow": lambda table: table.group_by("k").aggregate([("x", "sum")]).rename_columns({"x_sum": "x"}),
    "duckdb": lambda table: duckdb.from_arrow(table).aggregate("k, sum(x) as x"),
}


def table_of(values):
    return pa.table({"x": values, "k": KEYS})


@pytest.mark.parametrize("column", COLUMNS)
def test_every_engine_and_order_gives_the_exact_sum_rounded(column, run, events):
    values = COLUMNS[column]
    expected = run.checkpoint("all", table_of(values), SUMS).measures
    bound = checkpoint(events, "all")["rounding"]["sum(x)"]
    assert abs(Decimal(expected["sum(x)"]) - Decimal(math.fsum(values.tolist()))) <= Decimal(bound)
    for index, engine in enumerate(ENGINES.values()):
        assert measure(engine(pa.table({"x": np.roll(values, 1000 * index)})), SUMS) == expected


def test_the_sum_of_a_column_of_cents_is_the_sum_of_its_cents():
    assert Decimal(measure(table_of(CENTS / 100), "sum(x)")["sum(x)"]) == Decimal(int(CENTS.sum())) / 100


@pytest.mark.parametrize("column", COLUMNS)
def test_a_correct_split_or_group_by_balances(column, run):
    table = table_of(COLUMNS[column])
    whole = run.checkpoint("whole", table, ["count", *SUMS])
    part = run.checkpoint("part", table.slice(0, 1234), ["count", *SUMS], expect="subset")
    rest = run.checkpoint("rest", table.slice(1234), ["count", *SUMS], plus=[part])
    assert set(verdicts(rest).values()) == {True}
    for name, group_by in GROUP_BY.items():
        totals = run.checkpoint(name, group_by(table), ["count", "sum(x)"], after=whole, keeps="sum(x)")
        assert verdicts(totals) == {"sum(x)": True}, name


@pytest.mark.parametrize("largest", [1_000, 1_000_000])
def test_one_cent_lost_from_a_million_rows_is_caught(engine, run, largest):
    cents = CENTS * (largest // 1000) + 7
    run.checkpoint("before", engine(table_of(cents / 100)), "sum(x)", eager=True)
    cents[123] -= 1
    after = run.checkpoint("after", engine(table_of(cents / 100)), "sum(x)", eager=True)
    assert [(check.ok, check.difference) for check in after.checks] == [(False, "-0.01")]


@pytest.mark.parametrize("engine", GROUP_BY)
def test_one_cent_lost_in_a_group_by_is_caught(engine, run):
    run.checkpoint("before", table_of(CENTS / 100), "sum(x)")
    totals = GROUP_BY[engine](table_of((CENTS - (np.arange(ROWS) == 5)) / 100))
    assert verdicts(run.checkpoint("after", totals, "sum(x)", keeps="sum(x)")) == {"sum(x)": False}


def test_one_cent_lost_from_float32_is_caught(run):
    values = COLUMNS["float32"].copy()
    run.checkpoint("before", table_of(values), "sum(x)")
    values[0] -= 0.01
    assert verdicts(run.checkpoint("after", table_of(values), "sum(x)")) == {"sum(x)": False}


@pytest.mark.parametrize(
    "types", [("float64", "float32"), ("float32", "float64"), ("str", "float32"), ("float64", "str")]
)
def test_a_cast_balances_in_a_run_and_between_runs(run, events, types):
    prices = pd.DataFrame({"x": CENTS[:5000] / 100})
    run.checkpoint("first", prices.astype(types[0]), "sum(x)")
    assert verdicts(run.checkpoint("second", prices.astype(types[1]), "sum(x)")) == {"sum(x)": True}

    run.checkpoint("written", prices.astype(types[0]), "sum(x)", after=[], writes="prices")
    run.checkpoint("read", prices.astype(types[1]), "sum(x)", reads="prices")
    read, written = (checkpoint(events, name) for name in ("read", "written"))
    checks = judge_read(Rule(), *(Figures(event["measures"], event.get("rounding")) for event in (read, written)))
    assert [check.ok for check in checks] == [True]


def test_a_float_that_is_given_as_a_figure_has_room_for_its_rounding(run):
    run.checkpoint("ours", pa.table({"x": [0.1] * 1000}), ["count", "sum(x)"])
    theirs = run.checkpoint("theirs", measures={"count": 1000, "sum(x)": sum([0.1] * 1000)})
    assert verdicts(theirs) == {"count": True, "sum(x)": True}
    assert verdicts(run.checkpoint("wrong", measures={"count": 1000, "sum(x)": 99.99}))["sum(x)"] is False
