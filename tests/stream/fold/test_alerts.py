from itertools import permutations

import pytest

from tests.support.fold import Fold, at, end, point


def load(run, minute, before, after, partition=None, outcome="succeeded", **last):
    common = {"job": "load", "time": at(minute)}
    start = {"type": "start", "run": run} | ({"partition": partition} if partition else {})
    steps = [point("in", before, run), point("mid", after, run), point("out", after, run, **last)]
    return [event | common for event in (start, *steps, end(run, outcome=outcome))]


def ack(fold, **fields):
    return {"type": "acknowledge", "alert": fold.alerts()[0].alert, "reason": "known", "by": "ops"} | fields


def test_a_job_that_fails_hourly_is_one_alert(fold):
    (alert,) = fold.send(*(e for n in range(3) for e in load(f"r{n}", 60 * n, 5, 4))).alerts()
    assert (alert.state, alert.run, alert.failures) == ("firing", "r2", 3)


@pytest.mark.parametrize(("good_minute", "state"), [(0, "firing"), (20, "resolved")])
def test_only_a_run_that_started_later_resolves_it_in_any_order_of_arrival(good_minute, state):
    for first, second in permutations([load("bad", 10, 5, 4), load("good", good_minute, 5, 5)]):
        assert Fold().send(*first).send(*second).states() == [("mismatch", state)]


def test_it_fires_again_under_the_same_id(fold):
    fold.send(*load("a", 0, 5, 4), *load("b", 1, 5, 5), *load("c", 2, 5, 3))
    assert [entry.state for entry in fold.all("alert")] == ["firing", "resolved", "firing"]
    assert (len(fold.alerts()), fold.alerts()[0].resolved) == (1, None)


def test_another_partition_does_not_resolve_it(fold):
    assert fold.send(*load("a", 0, 5, 4, "day=1"), *load("b", 1, 5, 5, "day=2")).states() == [("mismatch", "firing")]


def test_a_pass_in_the_same_run_does_not_resolve_it(fold):
    assert fold.send(point("in", 5), point("out", 4), point("in", 6), point("out", 6)).states() == [
        ("mismatch", "firing")
    ]


@pytest.mark.parametrize(("count", "total", "state"), [(4, 1, "resolved"), (5, 2, "firing")])
def test_a_pass_that_leaves_a_measure_unchecked_resolves_only_the_others(fold, count, total, state):
    fold.send(point("in", 5, "a", {"sum(x)": 1}, job="j"), point("out", count, "a", {"sum(x)": total}))
    fold.send(point("in", 5, "b", {"sum(x)": 1}, job="j"), point("out", 5, "b"))
    assert fold.states() == [("mismatch", state)]


def test_rows_lost_on_the_way_to_an_append_wait_for_acknowledge(fold):
    fold.send(*load("a", 0, 5, 4, appends="d"), *load("b", 1, 5, 5, appends="d"))
    assert (fold.states(), fold.alerts()[0].needs_acknowledge) == ([("mismatch", "firing")], True)
    (alert,) = fold.send(ack(fold)).alerts()
    assert (alert.state, alert.acknowledged_by, alert.acknowledged_reason) == ("acknowledged", "ops", "known")
    assert fold.send(*load("c", 2, 5, 4, appends="d")).states() == [("mismatch", "acknowledged")]
    assert fold.send(*load("d", 3, 5, 3, appends="d")).states() == [("mismatch", "firing")]


def test_rows_lost_in_a_read_that_feeds_an_append_wait_too(fold):
    fold.send(point("out", 5, "w", writes="d", time=at(0)), end("w", time=at(1)))
    for run, minute, count in (("a", 10, 4), ("b", 20, 5)):
        fold.send(point("in", count, run, reads="d", time=at(minute)), point("out", count, run, appends="e"))
    assert fold.states() == [("dataset_mismatch", "firing")]


@pytest.mark.parametrize(("after", "state"), [(4, "acknowledged"), (3, "firing"), (5, "resolved")])
def test_an_acknowledgement_covers_the_loss_that_was_seen(fold, after, state):
    fold.send(*load("a", 0, 5, 4))
    assert fold.send(ack(fold), *load("b", 1, 5, after)).states() == [("mismatch", state)]


def test_acknowledging_an_unknown_alert_is_a_stray(fold):
    assert fold.send({"type": "acknowledge", "alert": "nope", "reason": "x"}).strays() == ["rejected"]


def test_a_failed_job_is_one_alert_until_a_later_run_of_each_partition_succeeds(fold):
    fold.send(*load("a", 0, 5, 5, outcome="failed"), *load("b", 1, 5, 5, "day=2", outcome="aborted"))
    assert fold.states() == [("run_failed", "firing")]
    assert fold.send(*load("c", 2, 5, 5)).states() == [("run_failed", "firing")]
    assert fold.send(*load("d", 3, 5, 5, "day=2")).states() == [("run_failed", "resolved")]


@pytest.mark.parametrize(("fields", "kept"), [({}, 2), ({"id": "x"}, 1), ({"time": at(0)}, 1)])
def test_an_event_of_no_run_repeats_only_with_an_id_or_a_time(fold, fields, kept):
    declaration = {"type": "job", "job": "j", "owner": "ops"} | fields
    assert len(fold.send(declaration, declaration).all("event")) == kept
