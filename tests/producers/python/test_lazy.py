"""Lazy Polars frames, and data that is read in chunks."""

import io

import pandas as pd
import polars as pl
import pytest

import tallystick
from tests.support.sdk import checkpoint, kinds, verdicts

MEASURES = ["count", "sum(amount)", "distinct(id)", "crc32(id)"]


@pytest.fixture
def rows_read():
    return []


@pytest.fixture
def source(tmp_path, rows_read):
    def counted(ids):
        rows_read.append(len(ids))
        return ids

    pl.DataFrame({"id": range(1000), "amount": [0.25] * 1000}).write_parquet(tmp_path / "in.parquet")
    counting = pl.col("id").map_batches(counted, return_dtype=pl.Int64, is_elementwise=True)
    return pl.scan_parquet(tmp_path / "in.parquet").with_columns(counting)


@pytest.mark.parametrize(
    "action",
    [
        lambda frame, path: frame.sink_parquet(path),
        lambda frame, path: frame.sink_csv(path, separator=";"),
        lambda frame, path: frame.sink_ndjson(path, lazy=True).collect(),
        lambda frame, path: frame.collect().write_ipc(path),
        lambda frame, path: tallystick.apply(pl.collect_all, [frame.sink_ipc(path, lazy=True)]),
    ],
)
def test_checkpoints_ride_on_the_jobs_action_and_cost_no_scan(run, events, source, rows_read, tmp_path, action):
    extracted = run.track(source, measures=MEASURES).checkpoint("extracted")
    rejects = extracted.filter(pl.col("id") < 10).checkpoint("rejects", expect="subset")
    loaded = extracted.filter(pl.col("id") >= 10).checkpoint("loaded", plus=[rejects])
    assert (rows_read, kinds(events)) == ([], ["start"])

    action(loaded, tmp_path / "out")

    assert sum(rows_read) == 1000
    assert (tmp_path / "out").stat().st_size
    assert checkpoint(events, "loaded")["measures"]["sum(amount)"] == "247.5"
    assert verdicts(loaded) == {"count": True, "sum(amount)": True, "crc32(id)": True}


def test_a_peek_measures_the_whole_frame_once(run, events, source):
    tracked = run.track(source).checkpoint("all")
    assert (len(tracked.head(3).collect()), len(tracked.collect())) == (3, 1000)
    assert checkpoint(events, "all")["measures"] == {"count": "1000"}


def test_a_failed_sink_sends_nothing(run, events, source, tmp_path):
    with pytest.raises(OSError):
        run.track(source).checkpoint("loaded", writes="orders").sink_parquet(tmp_path / "no" / "such" / "folder")
    assert kinds(events) == ["start"]


def test_a_checkpoint_that_no_action_measured_is_unchecked_and_touches_no_dataset(run, events, source, caplog):
    first = run.track(source).checkpoint("first", eager=True)
    first.checkpoint("second", writes="orders").untrack().collect()
    run.end()
    assert checkpoint(events, "second")["measures"] == {}
    assert "writes" not in checkpoint(events, "second")
    assert "'second' of 'main': was not measured" in caplog.text


def test_a_plain_lazy_frame_needs_eager(run, source):
    with pytest.raises(tallystick.MeasureError, match="eager=True"):
        run.checkpoint("all", source)
    assert run.checkpoint("all", source, eager=True).measures == {"count": "1000"}


def test_raise_stops_the_job_before_its_sink(source, tmp_path):
    with pytest.raises(tallystick.Mismatch), tallystick.run("job", on_mismatch="raise") as run:
        run.track(source).checkpoint("a").head(5).checkpoint("b").sink_parquet(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_chunks_add_up_into_one_checkpoint_each(run, events):
    text = "id,amount\n1,1\n2,2\n1,0.1\n3,\n4,-0.2\n"
    measures = ["count", "sum(amount)", "distinct(id)", "min(amount)"]
    with run.chunks("read", measures) as read, run.chunks("kept", measures, expect="subset") as kept:
        for chunk in pd.read_csv(io.StringIO(text), chunksize=2):
            kept.add(read.add(chunk).dropna())
    assert checkpoint(events, "read")["measures"] == dict(zip(measures, ["5", "2.9", "4", "-0.2"], strict=True))
    assert verdicts(kept.checkpoint) == {"count": True}
    with pytest.raises(ValueError, match="already sent"):
        read.add(chunk)


def test_no_chunks_are_no_rows(run):
    assert run.checkpoint("none", iter([]), ["count", "sum(x)", "max(x)"]).measures == {
        "count": "0",
        "sum(x)": "0",
        "max(x)": "",
    }


def test_chunks_that_fail_half_way_send_no_total(run, events):
    with pytest.raises(KeyError), run.chunks("read") as read:
        read.add(pl.DataFrame({"x": [1]}))
        raise KeyError
    assert kinds(events) == ["start"]
