"""From the SDK through a real embedded ledger. Many of these are things that Atum's users have reported."""

import polars as pl
import pyarrow as pa
import pytest

import tallystick
from tallystick_ledger.client.connection import connect
from tests.support.frames import ENGINES
from tests.support.sdk import job

ORDERS = pl.DataFrame({"id": [1, 2, 3], "amount": [-5.0, 5.0, 0.1]})


@pytest.fixture
def sql(tmp_path, monkeypatch):
    monkeypatch.setenv("TALLYSTICK_URL", str(tmp_path / "ledger"))

    def query(text):
        with connect(None) as ledger:
            return ledger.query(text).rows

    return query


def test_only_the_tracked_frame_is_recorded_and_it_needs_no_destination(sql, tmp_path):
    with tallystick.run("load") as run:
        run.track(ORDERS, "orders").checkpoint("loaded").write_csv(tmp_path / "a.csv")
        ORDERS.write_csv(tmp_path / "b.csv")
    assert sql("select frame, checkpoint, dataset from checkpoints") == [["orders", "loaded", None]]


def test_a_changed_control_is_an_alert_that_names_it_and_its_stage(sql):
    with tallystick.run("load") as run:
        raw = run.track(ORDERS).with_info(files=["a", "b"]).checkpoint("Source").checkpoint("Raw")
        raw.filter(pl.col("id") < 3).checkpoint("End")
    assert sql("select rule, checkpoint from alerts") == [["mismatch", "End"]]
    assert sql("select measure, expected, actual from checks where not ok") == [["count", "3", "2"]]
    assert sql("select distinct value from info where key = 'files'") == [['["a","b"]']]


def test_two_jobs_in_one_process_are_two_runs_linked_by_their_dataset(sql):
    with tallystick.run("write") as run:
        run.checkpoint("out", measures={"count": 3, "vendor hash": "9f3a"}, writes="kafka://broker/orders")
    with tallystick.run("read") as run:
        run.checkpoint("in", ORDERS, reads="kafka://broker/orders")
    assert sql("select job, status, complete from runs order by started") == [
        ["write", "sealed", True],
        ["read", "sealed", True],
    ]
    assert sql("select job, direction from lineage order by job") == [["read", "input"], ["write", "output"]]
    assert sql("select measure, ok from checks where scope = 'dataset'") == [["count", True]]


def test_info_that_is_set_just_before_exit_arrives_and_its_last_value_wins(sql):
    job("run = tallystick.run('load'); run.info(key='first'); run.info(key='last')").communicate()
    assert sql("select info ->> 'key', outcome, complete from runs") == [["last", "succeeded", True]]


def test_a_killed_job_is_lost_with_no_wait(sql):
    job("tallystick.run('load').checkpoint('a', measures={'count': 1}); os.kill(os.getpid(), 9)").communicate()
    assert sql("select status, outcome from runs") == [["sealed", "lost"]]


def test_floats_written_by_one_engine_and_read_by_the_others_raise_no_alert(sql):
    table = pa.table({"x": [n / 7 for n in range(-3000, 9000)]})
    with tallystick.run("write") as run:
        run.checkpoint("out", table, ["count", "sum(x)"], writes="t")
    for name, engine in ENGINES.items():
        with tallystick.run(name) as run:
            run.checkpoint("in", engine(table.sort_by([("x", "descending")])), ["sum(x)"], reads="t", eager=True)
    assert sql("select ok, count(*) from checks where scope = 'dataset' group by ok") == [[True, len(ENGINES)]]


@pytest.mark.parametrize(
    "step",
    [
        lambda first: first.drop("amount").checkpoint("dropped", eager=True),
        lambda first: first.checkpoint("never collected", writes="orders"),
    ],
)
def test_what_was_not_checked_is_not_green_and_is_no_alert(sql, step):
    with tallystick.run("load") as run:
        first = run.track(ORDERS.lazy(), measures=["count", "sum(amount)"]).checkpoint("a").checkpoint("b", eager=True)
        step(first)
    assert sql("select verdict, complete from runs") == [["unchecked", True]]
    assert sql("from alerts") == sql("from versions") == []


def test_a_checkpoint_that_follows_one_never_measured_is_unchecked(sql):
    with tallystick.run("load") as run:
        first = run.track(ORDERS.lazy()).checkpoint("never collected")
        run.checkpoint("given", measures={"count": 3}, after=first)
        run.checkpoint("again", measures={"count": 3})
    assert sql("select verdict from runs") == [["unchecked"]]
    assert sql("from alerts") == []


def test_shards_from_joined_processes_add_up(sql):
    with tallystick.run("load") as run:
        run.checkpoint("all", measures={"count": 3})
        for shard in (1, 2):
            with tallystick.join(run.id) as worker:
                worker.checkpoint("parts", measures={"count": shard}, shard=shard, shards=2)
    assert sql("select job, verdict from runs") == [["load", "balanced"]]
