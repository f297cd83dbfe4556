import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import tallystick
from tallystick import Tracked
from tests.support.frames import ENGINES
from tests.support.sdk import checkpoint, inbox, kinds, verdicts

ORDERS = pa.table({"id": [1, 2, 3, 4], "shop": ["a", "a", "b", "b"], "amount": [10.5, -2.0, 30.25, 4.0]})
SHOPS = pa.table({"shop": ["a", "b"], "city": ["Brno", "Oslo"]})
MEASURES = ["count", "sum(amount)"]
BALANCED = {"count": True, "sum(amount)": True}


class Idioms(NamedTuple):
    negative: object
    positive: object
    join: object
    rename: object
    drop: object
    total_by_shop: object


POLARS = Idioms(
    lambda t: t.filter(pl.col("amount") < 0),
    lambda t: t.filter(pl.col("amount") >= 0),
    lambda t, other: t.join(other, on="shop"),
    lambda t: t.rename({"amount": "net"}),
    lambda t: t.drop("amount"),
    lambda t: t.group_by("shop").agg(pl.col("amount").sum().alias("total")),
)
IDIOMS = {
    "pandas": Idioms(
        lambda t: t[t["amount"] < 0],
        lambda t: t.loc[t.amount >= 0],
        lambda t, other: t.merge(other, on="shop"),
        lambda t: t.rename(columns={"amount": "net"}),
        lambda t: t.drop(columns="amount"),
        lambda t: t.groupby("shop").agg(total=("amount", "sum")),
    ),
    "polars": POLARS,
    "polars-lazy": POLARS,
    "arrow": Idioms(
        lambda t: t.filter(pc.field("amount") < 0),
        lambda t: t.filter(pc.field("amount") >= 0),
        lambda t, other: t.join(other, "shop"),
        lambda t: t.rename_columns(["id", "shop", "net"]),
        lambda t: t.drop_columns("amount"),
        lambda t: t.group_by("shop").aggregate([("amount", "sum")]).rename_columns({"amount_sum": "total"}),
    ),
    "duckdb": Idioms(
        lambda t: t.filter("amount < 0"),
        lambda t: t.filter("amount >= 0"),
        lambda t, other: t.join(other, "shop"),
        lambda t: t.project("id, coalesce(shop, 'x') as shop, amount as net"),
        lambda t: t.project("id, shop"),
        lambda t: t.aggregate("shop, sum(amount) as total"),
    ),
}


@pytest.fixture(params=IDIOMS)
def name(request):
    return request.param


@pytest.fixture
def idioms(name):
    return IDIOMS[name]


@pytest.fixture
def orders(name, run):
    return run.track(ENGINES[name](ORDERS), "orders", MEASURES).checkpoint("extracted")


@pytest.fixture
def pandas_orders(run):
    return run.track(ORDERS.to_pandas(), "orders", MEASURES).checkpoint("extracted")


def judged(tracked):
    if isinstance(tracked.untrack(), pl.LazyFrame):
        tracked.collect()
    return verdicts(tracked)


def test_a_declared_split_balances_and_an_undeclared_filter_does_not(orders, idioms, tmp_path):
    rejects = idioms.negative(orders).checkpoint("rejects", expect="subset")
    assert judged(idioms.positive(orders).checkpoint("clean", plus=[rejects], writes="out")) == BALANCED
    assert judged(idioms.positive(orders).checkpoint("lossy")) == {"count": False, "sum(amount)": False}
    assert [e.get("name") for e in inbox(tmp_path / "ledger")] == [None, "extracted", "rejects", "clean", "lossy"]


def test_a_join_goes_on_from_its_left_frame(run, name, orders, idioms):
    shops = run.track(ENGINES[name](SHOPS), "shops").checkpoint("shops")
    joined = idioms.join(orders, shops).checkpoint("joined")
    assert judged(joined) == BALANCED
    assert [c.name for c in joined.checkpoints] == ["extracted", "joined"]
    assert shops.checkpoints[0].measures == {"count": "2"}


def test_a_concat_must_equal_its_parts(run, name, orders, idioms):
    more = run.track(ENGINES[name](ORDERS), "more", MEASURES).checkpoint("more")
    assert judged(tallystick.concat([orders, more]).checkpoint("both")) == BALANCED
    negative = idioms.negative(orders).checkpoint("negative", expect="subset")
    assert judged(tallystick.concat([negative, idioms.positive(orders)]).checkpoint("mended")) == BALANCED
    assert judged(tallystick.concat([orders, orders]).checkpoint("doubled"))["count"] is False


def test_a_renamed_column_keeps_its_check(orders, idioms):
    assert judged(idioms.rename(orders).checkpoint("renamed")) == {"count": True, "sum(net)": True}
    lossy = idioms.rename(idioms.positive(orders)).checkpoint("lossy")
    assert judged(lossy) == {"count": False, "sum(net)": False}


def test_an_aggregation_keeps_its_sum_under_a_new_name(orders, idioms):
    assert judged(idioms.total_by_shop(orders).checkpoint("totals", keeps=["sum(amount)"])) == {"sum(total)": True}


def test_a_dropped_column_is_said_to_be_dropped_and_is_not_green(orders, idioms, events, caplog):
    assert judged(idioms.drop(orders).checkpoint("narrow")) == {"count": True, "sum(amount)": None}
    assert checkpoint(events, "narrow")["info"] == {"dropped": ["sum(amount)"]}
    assert "sum(amount) was dropped" in caplog.text


def test_a_measure_that_is_let_go_is_not_called_for(orders, idioms, caplog):
    assert judged(idioms.drop(orders.without_measures("sum(amount)")).checkpoint("narrow")) == {"count": True}
    assert not caplog.text


def test_each_method_returns_a_new_value(orders, events):
    noted = orders.with_info(source="shop", tags=["a", "b"]).with_measures("max(id)").checkpoint("noted", eager=True)
    orders.checkpoint("plain", eager=True)
    assert checkpoint(events, "noted")["info"] == {"source": "shop", "tags": ["a", "b"]}
    assert "info" not in checkpoint(events, "plain")
    assert (orders.tracked_measures, noted.tracked_measures) == (tuple(MEASURES), (*MEASURES, "max(id)"))
    assert [c.name for c in orders.checkpoints] == ["extracted"]


def test_tracking_touches_no_other_frame_and_sends_nothing_itself(run, events, engine):
    frame = engine(ORDERS)
    assert run.track(frame).untrack() is frame
    assert not hasattr(frame, "checkpoint")
    assert kinds(events) == ["start"]


def test_a_mistyped_column_fails_at_once(run, engine):
    with pytest.raises(tallystick.ColumnNotFound, match="Did you mean 'amount'"):
        run.track(engine(ORDERS), measures=["sum(amont)"])


def test_a_checkpoint_whose_result_is_not_kept_still_counts(run):
    frame = run.track(pl.from_arrow(ORDERS))
    frame.checkpoint("first")
    assert verdicts(frame.head(3).checkpoint("second")) == {"count": False}


def test_swapped_and_nested_names_are_followed(run):
    frame = pl.DataFrame({"a": [1], "b": [20], "s": [{"x": 300}]})
    first = run.track(frame, measures=["sum(a)", "sum(b)", "sum(s.x)"]).checkpoint("first")
    second = first.rename({"a": "b", "b": "a", "s": "t"}).checkpoint("second")
    third = second.with_columns(pl.col("t").struct.rename_fields(["y"])).checkpoint("third", renames={"t.x": "t.y"})
    assert verdicts(second) == {"sum(b)": True, "sum(a)": True, "sum(t.x)": True}
    assert verdicts(third) == {"sum(b)": True, "sum(a)": True, "sum(t.y)": True}
    assert verdicts(third.checkpoint("since the start", after="first")) == verdicts(third)


def test_a_computed_column_is_not_taken_for_a_renamed_one(run):
    first = run.track(pl.from_arrow(ORDERS), measures=MEASURES).checkpoint("first")
    assert verdicts(first.select(gross=pl.col("amount") * 1.2).checkpoint("gross"))["sum(amount)"] is None
    assert verdicts(first.with_columns(copy=pl.col("amount")).checkpoint("copied")) == BALANCED


def test_tracking_crosses_engines(run):
    first = run.track(duckdb.from_arrow(ORDERS), measures=MEASURES).checkpoint("duckdb")
    last = first.pl().lazy().checkpoint("polars").collect().to_arrow().to_pandas().checkpoint("pandas")
    assert [verdicts(c) for c in last.checkpoints] == [{}, BALANCED, BALANCED]


def test_assignment_changes_the_users_frame_and_no_checkpoint_already_taken(run, events):
    frame = ORDERS.to_pandas()
    orders = run.track(frame, measures=MEASURES).checkpoint("before")
    orders["tax"] = orders["amount"] * 0.2
    orders.loc[orders.amount < 0, "amount"] = 0
    orders.at[0, "shop"] = "z"
    del orders["id"]
    assert (list(frame), frame["amount"].min(), frame["shop"][0]) == (["shop", "amount", "tax"], 0, "z")
    assert (
        checkpoint(events, "before")["measures"]["sum(amount)"]
        == orders.checkpoints[0].measures["sum(amount)"]
        == "42.75"
    )
    assert verdicts(orders.checkpoint("after")) == {"count": True, "sum(amount)": False}


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_renames_in_place_are_followed(pandas_orders):
    assert pandas_orders.rename(columns={"amount": "net"}, inplace=True) is None
    pandas_orders.columns = ["ID", "SHOP", "NET"]
    assert verdicts(pandas_orders.checkpoint("renamed")) == {"count": True, "sum(NET)": True}


@pytest.mark.parametrize(
    "step",
    [
        lambda t: t.groupby("shop")["amount"].sum().reset_index(),
        lambda t: t.groupby("shop").amount.sum(),
        lambda t: t.groupby("shop", as_index=False).agg({"amount": "sum"}),
        lambda t: t.assign(share=t.groupby("shop")["amount"].transform("sum")),
        lambda t: t.iloc[::-1][["id", "amount"]] * 1,
        lambda t: t.pipe(lambda frame, n: frame.checkpoint("inside").head(n), 9),
        lambda t: t.query("id > 0").T.T.infer_objects(),
        lambda t: t.merge(t.head(4), on="id"),
        lambda t: t.merge(t, on="id", suffixes=("_ours", "_theirs")),
        lambda t: tallystick.apply(pd.merge, t, SHOPS.to_pandas(), on="shop"),
        lambda t: tallystick.apply(pd.get_dummies, t, columns=["shop"]),
        lambda t: tallystick.concat([group for _, group in t.groupby("shop")]),
        lambda t: tallystick.concat([t, t[["shop"]].add_prefix("x")], axis=1),
        lambda t: t.groupby("shop")["amount"].sum().rename("total").reset_index(),
        lambda t: t.groupby("shop")["amount"].sum().reset_index(name="total"),
        lambda t: t.join(t[["amount"]] * 2, suffixes=("_ours", "")),
        copy.deepcopy,
    ],
)
def test_ordinary_pandas_stays_tracked(pandas_orders, step):
    assert list(verdicts(step(pandas_orders).checkpoint("next", keeps="sum(amount)")).values()) == [True]


def test_a_pandas_query_sees_the_callers_variables(pandas_orders):
    least = 5  # noqa: F841
    assert len(pandas_orders.query("amount > @least")) == 2
    assert pandas_orders.eval("amount > @least").sum() == 2


def test_a_tracked_frame_reads_like_the_frame(pandas_orders):
    frame = pandas_orders.untrack()
    assert (len(pandas_orders), list(pandas_orders), repr(pandas_orders)) == (4, list(frame), repr(frame))
    assert "shop" in pandas_orders
    assert type(pandas_orders["amount"]) is pd.Series
    assert np.asarray(pandas_orders).shape == pandas_orders.shape
    assert {"groupby", "checkpoint"} <= set(dir(pandas_orders))
    assert pandas_orders.merge.__doc__ == frame.merge.__doc__
    with pytest.raises(TypeError, match="untrack"):
        pickle.dumps(pandas_orders)


def test_pandas_own_concat_and_merge_keep_tracking(run, pandas_orders):
    more = run.track(ORDERS.to_pandas(), "more", MEASURES).checkpoint("more")
    assert verdicts(pd.concat([pandas_orders, more], ignore_index=True).checkpoint("both")) == BALANCED
    shops = run.track(SHOPS.to_pandas(), "shops").checkpoint("shops")
    merged = pd.merge(pandas_orders, shops, on="shop")
    pd.testing.assert_frame_equal(merged.untrack(), ORDERS.to_pandas().merge(SHOPS.to_pandas(), on="shop"))
    assert verdicts(merged.checkpoint("merged")) == BALANCED


@pytest.mark.parametrize(
    "use",
    [
        pd.DataFrame,
        lambda t: pd.get_dummies(t, columns=["shop"]),
        lambda t: pd.merge(SHOPS.to_pandas(), t, how="outer"),
        lambda t: pd.melt(t, "shop", ["amount"]),
        lambda t: np.abs(t[["amount"]]),
        lambda t: SHOPS.to_pandas().set_index("shop")[::-1].assign(total=t.groupby("shop").amount.sum()),
        lambda t: duckdb.sql("from t").df(),
    ],
)
def test_tracking_never_changes_what_pandas_computes(pandas_orders, use):
    pd.testing.assert_frame_equal(tallystick.untrack(use(pandas_orders)), use(pandas_orders.untrack()))


def test_a_join_that_repeats_a_measured_name_is_unchecked_and_does_not_stop_the_job(run):
    left = run.track(duckdb.from_arrow(ORDERS).set_alias("l"), measures=MEASURES).checkpoint("left")
    joined = left.join(duckdb.from_arrow(ORDERS).set_alias("r"), "l.id = r.id")
    assert verdicts(joined.checkpoint("joined")) == {"count": True, "sum(amount)": None}


def test_a_function_that_needs_a_plain_frame_refuses_a_tracked_one(run):
    first, second = (run.track(pl.from_arrow(ORDERS), name, MEASURES).checkpoint(name) for name in "ab")
    with pytest.raises(TypeError, match="Tracked"):
        pl.concat([first, second])
    assert verdicts(tallystick.apply(pl.concat, [first, second]).checkpoint("both")) == BALANCED
    assert verdicts(first.vstack(second).checkpoint("stacked")) == BALANCED
    assert all(isinstance(part, Tracked) for part in first.partition_by("shop"))


def test_runs_in_threads_keep_apart(tmp_path):
    def work(rows):
        with tallystick.run(f"job {rows}", url=tmp_path) as run:
            frame = run.track(pa.table({"x": range(rows)}))
            for step in range(20):
                frame = frame.checkpoint(f"step {step}")
        return run.id

    with ThreadPoolExecutor(4) as pool:
        runs = dict(zip(pool.map(work, range(8)), range(8), strict=True))
    events = inbox(tmp_path)
    for run, rows in runs.items():
        ours = [event for event in events if event["run"] == run]
        assert [event["seq"] for event in ours] == list(range(1, 23))
        assert {event["measures"]["count"] for event in ours[1:-1]} == {str(rows)}
