"""`partition_by` and `deletes`, from the SDK to the views, the gate and the plan."""

import pyarrow as pa
import pytest

import tallystick


def days(*numbers):
    return pa.table({"day": list(numbers)})


def load(source, written=None):
    with tallystick.run("load") as run:
        run.checkpoint("in", source, partition_by="day")
        run.checkpoint("out", source if written is None else written, partition_by="day", writes="orders")


def copy(rows, **step):
    with tallystick.run("copy") as run:
        run.checkpoint("in", rows, partition_by="day", reads="orders")
        run.checkpoint("shaped", rows, partition_by="day", **step)
        run.checkpoint("out", rows, partition_by="day", writes="mart")


def planned(cli):
    return sorted((item["job"], item["partition"]) for item in cli.json("plan"))


def test_each_day_of_a_backfill_is_gated_and_planned_by_itself(cli):
    load(days(1, 2, 2, 3), days(1, 2))
    copy(days(1, 2))
    assert cli.rows("select partition, result from reads order by 1") == [("day=1", "matched"), ("day=2", "matched")]
    assert [cli("gate", "--dataset", "mart", "--partition", f"day={day}").status for day in (1, 2)] == [0, 1]
    assert planned(cli) == [("copy", "day=2"), ("load", "day=2"), ("load", "day=3")]
    load(days(2, 2, 3))
    copy(days(2, 2, 3))
    assert (planned(cli), cli("gate", "--dataset", "mart").status, cli.json("alerts")) == ([], 0, [])


@pytest.mark.parametrize(("step", "stale"), [({}, [2]), ({"expect": "any"}, [1, 2])])
def test_a_corrected_day_outdates_the_days_that_it_could_have_gone_into(cli, step, stale):
    load(days(1, 2))
    copy(days(1, 2), **step)
    load(days(2, 2))
    assert planned(cli) == [("copy", f"day={day}") for day in stale]


def test_a_delete_outdates_what_was_built_before_it(cli):
    load(days(1, 2, 2))
    copy(days(1, 2, 2))
    with tallystick.run("purge") as run:
        run.checkpoint("chosen", days(2), partition_by="day")
        run.checkpoint("gone", days(2), partition_by="day", deletes="orders")
    assert planned(cli) == [("copy", "day=2")]
    copy(days(2))
    assert (planned(cli), cli("gate", "--dataset", "mart").status, cli("verify").status) == ([], 0, 0)
