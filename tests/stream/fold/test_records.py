"""The fold names the records behind a mismatch."""

import json

import pytest

from tests.support.fold import Fold, at, end, point
from tests.support.record_cases import sketched


def named(fold, scope="run", **fields):
    return [(int(key), change) for key, change, _ in json.loads(fold.all("records", scope=scope, **fields)[-1].found)]


def job(minute, ids, **fields):
    run = f"r{minute}"
    return sketched("c", ids, run, time=at(minute), **fields), end(run, time=at(minute))


def test_the_alert_carries_the_first_few(fold):
    fold.send(sketched("in", range(10)), sketched("out", [4, 5, 6, 7, 8, 9, 9, 9], changed=[5]))
    assert fold.alerts()[0].message == (
        "count is 8 at out, against 10 at in (-2); fingerprint(id,v) differs; "
        "records: 4 missing (0, 1, 2, …), 1 duplicated (9), 1 changed (5)"
    )


def test_a_step_that_balances_names_nothing(fold):
    fold.send(sketched("in", range(10)), sketched("out", range(10)), sketched("few", [1], expect="subset"), end())
    assert (fold.seal().verdict, fold.all("records")) == ("balanced", [])


SHAPES = {
    "shards": [
        sketched("in", range(6)),
        sketched("out", [0, 1], shard=1, shards=2),
        sketched("out", [2, 4, 5], shard=2, shards=2),
    ],
    "a split": [
        sketched("in", range(6)),
        sketched("bad", [0], expect="subset"),
        sketched("out", [1, 2, 4, 5], plus=["bad"]),
    ],
    "a union": [
        sketched("eu", [0, 1], frame="eu"),
        sketched("us", [2, 3], frame="us"),
        sketched("all", [0, 1, 2], after=["eu", "us"]),
    ],
    "a rename": [
        sketched("in", range(4)),
        sketched("out", range(3), measure="fingerprint(k,v)", renames={"fingerprint(id,v)": "fingerprint(k,v)"}),
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_parts_are_added_up(fold, shape):
    assert named(fold.send(*SHAPES[shape])) == [(3, "missing")]


@pytest.mark.parametrize(
    "first", [sketched("in", range(4)) | {"sketch": None}, sketched("in", range(4), measure="fingerprint(id,w)")]
)
def test_without_a_sketch_to_compare_the_alert_still_fires(fold, first):
    fold.send(first, sketched("out", range(3)))
    assert (fold.states(), fold.all("records")) == ([("mismatch", "firing")], [])


def test_too_many_give_an_estimate_and_no_record(fold):
    fold.send(sketched("in", range(1_000)), sketched("out", []))
    assert named(fold) == []
    assert "rows differ, which is too many to name" in fold.alerts()[0].message


def test_a_reader_is_held_against_a_write_and_its_appends(fold):
    fold.send(*job(0, [1, 2], writes="d"), *job(10, [3, 4], appends="d", version="b"))
    fold.send(*job(20, [3, 5], appends="d", version="b"), *job(30, [1, 3, 4, 5], reads="d"))
    assert named(fold, "dataset") == [(2, "missing"), (4, "extra")]
    assert named(fold, "version", run="r20") == [(4, "missing"), (5, "extra")]
    assert fold.alerts()[0].message.endswith("records: 1 missing (2), 1 extra (4)")


def test_a_reader_of_the_whole_is_held_against_the_partitions_as_they_were(fold):
    fold.send(*job(0, [9], writes="d", partition="a"), *job(5, [1, 2], writes="d", partition="a"))
    fold.send(*job(10, [3], writes="d", partition="b"), *job(40, [3, 4], writes="d", partition="b"))
    assert named(fold.send(*job(30, [1, 3], reads="d")), "dataset") == [(2, "missing")]


def test_a_partition_with_no_sketch_leaves_the_whole_without_one(fold):
    write, ending = job(10, [3], writes="d", partition="b")
    fold.send(*job(0, [1, 2], writes="d", partition="a"), write | {"sketch": None}, ending, *job(30, [1], reads="d"))
    assert (fold.read("r30"), fold.all("records", scope="dataset")) == ("mismatched", [])


def test_a_stale_read_lacks_what_came_since(fold):
    fold.send(*job(0, [1], writes="d"), *job(10, [1, 2], writes="d"), *job(30, [1], reads="d"))
    assert (fold.read("r30"), named(fold, "dataset")) == ("stale", [(2, "missing")])


def test_the_state_written_for_an_append_does_not_grow_with_history():
    fold, sizes = Fold(), []
    for minute in range(220):
        before = dict(fold.store)
        fold.send(*job(minute, [minute], appends="d", partition="p"))
        sizes.append(sum(len(value) for key, value in fold.store.items() if before.get(key) != value))
    assert max(sizes[200:]) < 1.02 * max(sizes[105:115]) < 100_000


def test_events_with_no_sketch_give_no_records(fold):
    fold.send(point("in", 2), point("out", 1, writes="d"), end())
    assert fold.all("records") == []


def test_a_sketch_is_not_held_against_another_measure_that_took_its_name(fold):
    first = sketched("in", range(4))
    first["measures"]["fingerprint(id,w)"] = 5
    fold.send(first, sketched("out", range(3), renames={"fingerprint(id,w)": "fingerprint(id,v)"}))
    assert (fold.states(), fold.all("records")) == ([("mismatch", "firing")], [])
