"""`by` and `partition_by`, on every engine and in the commands."""

import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import tallystick
from tallystick.errors import ColumnNotFound, MeasureError, Mismatch
from tallystick.sources.files.figures import groups_from_csv
from tallystick.testing import capture
from tests.support.group_cases import KEYS, MEASURES, by_filtering, payments
from tests.support.sdk import checkpoint, inbox

MONEY = ["count", "sum(amount)"]
BEFORE = pa.table({"currency": ["EUR", "EUR", "USD", None], "amount": [10, 20, 30, 5]})
MOVED = pa.table({"currency": ["EUR", "USD", "USD", None], "amount": [10, 20, 30, 5]})


def failed(point):
    return {(check.group, check.measure): check.difference for check in point.checks if check.ok is False}


@pytest.mark.parametrize("by", [["currency"], ["day", "currency"]])
def test_each_group_has_the_figures_of_its_own_rows(engine, by):
    table = payments()
    assert tallystick.measure(engine(table), MEASURES, by=by) == by_filtering(table, by)


def test_totals_are_those_taken_without_groups(engine, run):
    table = payments()
    point = run.checkpoint("a", engine(table), MEASURES, by="currency", eager=True)
    assert point.measures == tallystick.measure(table, MEASURES)


@pytest.mark.parametrize(("values", "names"), KEYS.values(), ids=KEYS)
def test_a_key_is_spelled_alike_on_every_engine(engine, values, names):
    assert set(tallystick.measure(engine(pa.table({"k": values})), by="k")) == {f"k={name}" for name in names}


def test_money_that_moves_between_currencies_is_caught(engine, run):
    run.checkpoint("before", engine(BEFORE), MONEY, by="currency", eager=True)
    assert failed(run.checkpoint("after", engine(MOVED), MONEY, by="currency", eager=True)) == {
        ("currency=EUR", "count"): "-1",
        ("currency=EUR", "sum(amount)"): "-20",
        ("currency=USD", "count"): "1",
        ("currency=USD", "sum(amount)"): "20",
    }


def test_no_rows_are_no_groups(engine, run, events):
    point = run.checkpoint("a", engine(payments().slice(0, 0)), MEASURES, by="currency", eager=True)
    assert point.measures == tallystick.measure(payments().slice(0, 0), MEASURES)
    assert checkpoint(events, "a")["groups"] == []


def test_too_many_groups_are_refused_by_the_limit(engine):
    with pytest.raises(MeasureError, match="more than 5,000 groups"):
        tallystick.measure(engine(pa.table({"k": range(5001)})), by="k")


def test_a_mistyped_column_fails_at_once(engine, run):
    with pytest.raises(ColumnNotFound, match="currency"):
        run.track(engine(BEFORE), by="curency")


def test_floats_raise_no_false_alarm_through_a_shuffle_and_an_aggregation(engine, run, tmp_path):
    rng = random.Random(1)
    rows = [{"k": rng.randrange(7), "x": rng.uniform(-1e6, 1e6) / 3} for _ in range(5000)]
    table = pa.Table.from_pylist(rows)
    summed = table.group_by("k").aggregate([("x", "sum"), ("x", "count")]).rename_columns({"x_sum": "x"})
    step = {"by": "k", "eager": True}
    run.checkpoint("rows", engine(table), ["count", "sum(x)"], **step)
    shuffled = run.checkpoint("shuffled", pa.Table.from_pylist(rng.sample(rows, 5000)), ["count", "sum(x)"], **step)
    totals = run.checkpoint(
        "sums", engine(summed), ["sum(x_count)", "sum(x)"], renames={"count": "sum(x_count)"}, **step
    )
    assert [check.ok for check in (*shuffled.checks, *totals.checks)] == [True] * 32
    assert len(inbox(tmp_path / "ledger")) >= 3


def test_a_sum_that_is_not_finite_leaves_the_other_groups_checked(engine):
    table = pa.table({"k": ["a", "a", "b"], "x": [float("inf"), 1.5, 2.5]})
    assert tallystick.measure(engine(table), "sum(x)", by="k") == {
        "k=a": {"sum(x)": "Infinity"},
        "k=b": {"sum(x)": "2.5"},
    }


def test_a_tracked_frame_follows_its_groups_through_a_rename_and_ends_them_with_the_column(run, events):
    frame = run.track(BEFORE.to_pandas(), measures=MONEY, by="currency").checkpoint("read")
    renamed = frame.rename(columns={"currency": "ccy"}).replace({"ccy": {"USD": "EUR"}}).checkpoint("renamed")
    assert {group for group, _ in failed(renamed.checkpoints[-1])} == {"ccy=EUR", "ccy=USD"}
    dropped = renamed.drop(columns="ccy").checkpoint("dropped")
    assert [(check.group, check.ok) for check in dropped.checkpoints[-1].checks] == [(None, True)] * 2


def test_the_groups_of_a_lazy_frame_ride_on_its_action(run):
    frame = run.track(pl.from_arrow(BEFORE).lazy(), measures=MONEY, by="currency").checkpoint("read")
    kept = frame.filter(pl.col("amount") != 20).checkpoint("kept")
    assert kept.checkpoints[-1].pending
    kept.collect()
    assert {group for group, _ in failed(kept.checkpoints[-1])} == {None, "currency=EUR"}


def test_a_count_becomes_a_sum_after_a_group_by(run):
    frame = run.track(BEFORE.to_pandas(), by="currency").checkpoint("read")
    counted = frame.groupby("currency").size().to_frame("n").reset_index()
    point = run.checkpoint("counted", counted, ["sum(n)"], by="currency", renames={"count": "sum(n)"})
    assert failed(point) == {(None, "sum(n)"): "-1", ("currency=null", "sum(n)"): "-1"}


def test_chunks_add_up_by_group(engine, run):
    table = payments()
    run.checkpoint("whole", table, [*MONEY, "sum(rate)"], by="currency")
    chunks = (engine(table.slice(start, 70)) for start in range(0, len(table), 70))
    point = run.checkpoint("chunks", chunks, [*MONEY, "sum(rate)"], by="currency")
    assert [check.ok for check in point.checks] == [True] * 15


def test_figures_from_elsewhere_take_groups(run):
    run.checkpoint("frame", BEFORE, by="currency")
    groups = {"EUR": {"count": 2}, "USD": {"count": 2}}
    point = run.checkpoint("sql", measures={"count": 4}, by="currency", groups=groups)
    assert failed(point) == {("currency=USD", "count"): "1", ("currency=null", "count"): "-1"}
    with pytest.raises(ValueError, match="count adds up to 4 over the groups, and its total is 5"):
        run.checkpoint("wrong", measures={"count": 5}, by="currency", groups=groups)


def test_capture_and_on_mismatch_name_the_group():
    with capture() as seen, tallystick.run("job", on_mismatch="raise") as run:
        run.checkpoint("before", BEFORE, by="currency")
        with pytest.raises(Mismatch, match="count of currency=EUR is 1, expected 2"):
            run.checkpoint("after", MOVED, by="currency")
    assert [(check.group, check.ok) for check in seen.checks] == [
        (None, True),
        ("currency=EUR", False),
        ("currency=USD", False),
        ("currency=null", True),
    ]


def test_a_date_and_its_midnight_are_one_partition():
    days = [pa.array([date(2026, 1, 2)]), pa.array([datetime(2026, 1, 2, tzinfo=UTC)]), pa.array(["2026-01-02"])]
    frames = [*(pa.table({"day": day}) for day in days), pd.DataFrame({"day": pd.to_datetime(["2026-01-02"])})]
    assert [list(tallystick.measure(frame, partition_by="day")) for frame in frames] == [["day=2026-01-02"]] * 4


@pytest.mark.parametrize("where", [[], ["--where", "true"]])
@pytest.mark.parametrize("save", [pq.write_table, pyarrow.csv.write_csv])
def test_the_measure_command_gives_a_file_the_groups_of_its_table(cli, tmp_path, save, where):
    table, path = payments(), tmp_path / ("data.parquet" if save is pq.write_table else "data.csv")
    save(table, path)
    found = {}
    for row in cli.json(
        "measure", path, *(f"-m{name}" for name in MEASURES), "--by", "day", "--by", "currency", *where
    ):
        found.setdefault(row["group"], {})[row["measure"]] = row["value"]
    assert found == {None: tallystick.measure(table, MEASURES)} | by_filtering(table, ["day", "currency"])


def test_the_checkpoint_command_compares_a_file_with_the_groups_of_a_query(cli, tmp_path):
    pq.write_table(MOVED, tmp_path / "moved.parquet")
    (tmp_path / "sql.csv").write_text("\ufeffCCY;count(*);sum(amount)\r\nEUR;2;30\r\nUSD;1;30\r\n;1;5\r\n")
    step = ["--run", "r", "--job", "j", "--on-mismatch", "fail"]
    assert cli("checkpoint", "source", "--from-csv", tmp_path / "sql.csv", "--by", "ccy", *step).status == 0
    file = ["--file", tmp_path / "moved.parquet", "-m", *MONEY, "--by", "currency", "--renames", "ccy=currency"]
    outcome = cli("checkpoint", "copy", *file, *step)
    assert outcome.status == 1
    assert "sum(amount) of currency=EUR at copy is 10, against 30" in outcome.err
    assert cli.rows('select distinct "group" from checks where not ok order by 1') == [
        ("currency=EUR",),
        ("currency=USD",),
    ]
    assert "currency=EUR" in cli.rows("select message from alerts")[0][0]
    shown = [line.split() for line in cli("show", "r").out.splitlines()]
    assert ["count", "of", "currency=EUR", "1", "2", "-1", "MISMATCH", "against", "source"] in shown
    assert ["2", "checks", "of", "groups", "passed"] in shown


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("count\n4\n", "no column currency to group by"),
        ("currency,count\nEUR,1\nEUR,2\n", "two rows for currency=EUR"),
        ("currency,count,min(x)\nEUR,1,3\n", "give its total too"),
        ("currency,count\nEUR,many\nUSD,1\n", "'many' is not a number"),
        ("currency,count\nEUR,1\nTotal,1\n", "a row of totals"),
    ],
)
def test_a_query_that_is_not_by_those_groups_is_refused(cli, tmp_path, text, problem):
    (tmp_path / "sql.csv").write_text(text)
    outcome = cli("checkpoint", "a", "--from-csv", tmp_path / "sql.csv", "--by", "currency")
    assert outcome.status == 2
    assert problem in outcome.err


@pytest.mark.parametrize(
    "values",
    [
        pa.array([2**62, 2**62, 2**62, -5]),
        pa.array([Decimal("9.99"), Decimal("9.99"), Decimal("9.99"), None], pa.decimal128(3, 2)),
        pa.array([Decimal(10**37), Decimal(9 * 10**37), Decimal(9 * 10**37), None], pa.decimal128(38, 0)),
        pa.array([1e15, -0.25, 1e-9, 0.1]),
        pa.array([1e-9, 2e-9, 3e-9, 1e15]),
        pa.array([0.1, None, -0.7, float("nan")]),
    ],
    ids=range(6),
)
def test_sums_by_group_neither_overflow_nor_lose_small_values(engine, values):
    table = pa.table({"k": ["a", "a", "a", "b"], "x": values})
    assert tallystick.measure(engine(table), "sum(x)", by="k") == by_filtering(table, ["k"], ["sum(x)"])


@pytest.mark.parametrize(
    ("texts", "keys"),
    [
        (["1.50", "-2", "NULL"], ["1.5", "-2", None]),
        (["007", "7"], ["007", "7"]),
        (["2026-01-02 00:00:00", "2026-01-02 03:04:05+01"], ["2026-01-02", "2026-01-02T02:04:05"]),
        (["t", "f"], ["true", "false"]),
        (["m", "f"], ["m", "f"]),
    ],
)
def test_the_keys_that_a_database_prints_are_those_of_a_frame(texts, keys):
    _, groups = groups_from_csv("\n".join(["k,count", *(f"{text},1" for text in texts)]).encode(), ["k"])
    assert [key for (key,) in groups] == keys
