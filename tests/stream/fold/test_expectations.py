from datetime import datetime

import pytest

from tallystick_schemas import cron, times
from tallystick_schemas.times import SECOND
from tests.support.fold import end, point

HOUR = 3600


def job(**fields):
    return {"type": "job", "job": "j"} | fields


def run(name, count, before=None, outcome="succeeded", partition=None, checkpoint="loaded"):
    start = {"type": "start", "run": name, "job": "j"} | ({"partition": partition} if partition else {})
    steps = [point("in", count if before is None else before, name), point(checkpoint, count, name)]
    return [start, *steps, end(name, outcome=outcome)]


def firing(fold, rule):
    return [alert for alert in fold.alerts() if alert.rule == rule and alert.state == "firing"]


def test_a_required_checkpoint_that_never_came_fires_until_a_later_run_has_it(fold):
    (alert,) = fold.send(job(requires=["in", "loaded"]), *run("a", 5, checkpoint="other")).alerts()
    assert (alert.rule, alert.checkpoint, alert.run) == ("missing_checkpoint", "loaded", "a")
    assert fold.send(*run("b", 5)).states() == [("missing_checkpoint", "resolved")]


def test_a_failed_run_raises_one_alert_and_not_one_for_each_stage(fold):
    fold.send(job(requires=["loaded"]), *run("a", 5, outcome="failed", checkpoint="other"))
    assert (fold.states(), [check.ok for check in fold.all("check", scope="job")]) == (
        [("run_failed", "firing")],
        [None],
    )


def test_these_checks_never_follow_the_seal_on_the_runs_topic(fold):
    fold.send(job(requires=["loaded"], bounds={"loaded": {"count": {"min": 1}}}), *run("a", 5))
    assert [entry.entry for entry in fold.entries if entry.address()[0] == "runs"][-1] == "seal"
    assert len(fold.all("check", scope="job", ok=True)) == 2


@pytest.mark.parametrize(
    ("limits", "counts", "message"),
    [
        ({"min": 1}, [1], None),
        ({"min": 1}, [0], "count is 0 at loaded, below its minimum of 1"),
        ({"max": 9}, [10], "count is 10 at loaded, above its maximum of 9"),
        ({"max_change": "50%"}, [100], None),
        ({"max_change": "50%"}, [100, 150, 225], None),
        ({"max_change": 5}, [100, 94], "count is 94 at loaded, more than 5 from its last good value of 100"),
        ({"max_change": "50%"}, [100, 10, 10], "count is 10 at loaded, more than 50% from its last good value of 100"),
        ({"max_change": "50%"}, [100, 10, 101], None),
    ],
)
def test_bounds(fold, limits, counts, message):
    fold.send(job(bounds={"loaded": {"count": limits}}), *(e for n, c in enumerate(counts) for e in run(f"r{n}", c)))
    assert [alert.message for alert in firing(fold, "out_of_bounds")] == ([message] if message else [])


def test_a_bound_is_judged_before_the_run_ends(fold):
    assert firing(fold.send(job(bounds={"loaded": {"count": {"min": 1}}}), *run("a", 0)[:-1]), "out_of_bounds")


@pytest.mark.parametrize("bad", [{"outcome": "failed"}, {"before": 999}])
def test_a_bad_run_never_becomes_the_baseline(fold, bad):
    fold.send(*run("a", 100), job(bounds={"loaded": {"count": {"max_change": "50%"}}}), *run("b", 60, **bad))
    assert not firing(fold.send(*run("c", 140)), "out_of_bounds")


def test_a_partition_is_held_against_its_own_last_value_if_it_has_one(fold):
    fold.send(job(bounds={"loaded": {"count": {"max_change": "50%"}}}))
    for name, count, partition in [
        ("a", 100, "eu"),
        ("b", 60, "us"),
        ("c", 35, "us"),
        ("d", 110, "eu"),
        ("e", 9, "jp"),
    ]:
        fold.send(*run(name, count, partition=partition))
    assert [alert.partition for alert in firing(fold, "out_of_bounds")] == ["jp"]


def test_a_job_that_never_started_fires_after_its_grace_and_resolves_when_it_starts(fold):
    fold.send(job(schedule={"cron": "0 4 * * *", "zone": "Europe/Prague", "grace": 600}))
    assert not fold.wait(2 * HOUR + 599).alerts()
    (alert,) = fold.wait(2).alerts()
    assert alert.message == "no run has started since it was due at 2026-06-01 04:00 Europe/Prague"
    assert fold.send(run("a", 1)[0]).states() == [("missed_schedule", "resolved")]


@pytest.mark.parametrize(("has_run", "alerts"), [(True, 0), (False, 1)])
def test_a_scheduler_may_take_the_second_of_a_repeated_hour(fold, has_run, alerts):
    fold.wait(146 * 24 * HOUR - HOUR)  # To 23:00 UTC, before the night in which Prague has 02:00 twice.
    fold.send(job(schedule={"cron": "0 2 * * *", "zone": "Europe/Prague", "grace": 600}))
    assert not fold.wait(2 * HOUR).alerts()
    fold.send(*(run("second 02:00", 1) if has_run else ()))
    assert len(fold.wait(601).alerts()) == alerts


def test_a_punctual_job_raises_nothing_and_a_missed_day_does(fold):
    fold.send(job(schedule={"cron": "0 2 * * *"})).wait(2 * HOUR - 20)
    for day in range(3):
        fold.send(*run(f"r{day}", 1)).wait(24 * HOUR)
    assert not fold.alerts()
    assert fold.wait(HOUR + 30).states() == [("missed_schedule", "firing")]


def test_our_outage_is_no_missed_schedule(fold):
    fold.send(job(schedule={"cron": "0 2 * * *", "grace": 60})).wait(5 * HOUR, longest_gap=3 * SECOND)
    assert not fold.wait(30).alerts()
    assert fold.wait(31).states() == [("missed_schedule", "firing")]


def test_removing_a_schedule_resolves_its_alert(fold):
    fold.send(job(schedule={"cron": "@hourly"})).wait(9 * HOUR).send(job(schedule={"cron": "never"})).wait(9 * HOUR)
    assert fold.states() == [("missed_schedule", "resolved")]


@pytest.mark.parametrize(
    ("after", "due"),
    [
        ("2026-03-28T02:30+01:00", "2026-03-29T03:00+02:00"),  # 02:30 does not exist that night.
        ("2026-10-24T02:30+02:00", "2026-10-25T02:30+02:00"),
        ("2026-10-25T02:30+02:00", "2026-10-26T02:30+01:00"),  # 02:30 comes twice, and is due once.
    ],
)
def test_cron_across_clock_changes(after, due):
    after, due = (times.micros(datetime.fromisoformat(text)) for text in (after, due))
    assert cron.due_after("30 2 * * *", "Europe/Prague", after) == due
    assert cron.due_by("30 2 * * *", "Europe/Prague", due + 2 * HOUR * SECOND) == due


def test_a_skipped_run_lacks_nothing_and_puts_no_failure_right(fold):
    fold.send(job(requires=["loaded"]), *run("a", 5, outcome="failed"))
    fold.send({"type": "start", "run": "b", "job": "j"}, end("b", skipped=True))
    assert (fold.seal("b").skipped, fold.all("check", run="b"), fold.states()) == (True, [], [("run_failed", "firing")])


def test_a_run_that_took_a_checkpoint_was_not_skipped(fold):
    fold.send(job(requires=["loaded"]), point("in", 1, job="j"), end(skipped=True))
    assert (fold.seal().skipped, fold.states()) == (False, [("missing_checkpoint", "firing")])


@pytest.mark.parametrize(
    ("child", "alerts"),
    [
        ([point("loaded", 1, "in"), end("in")], []),
        ([end("in", skipped=True)], []),
        ([point("other", 1, "in"), end("in")], [("missing_checkpoint", "firing")]),
    ],
)
def test_a_child_run_of_the_same_job_answers_for_its_parent(fold, child, alerts):
    start = {"type": "start", "job": "j"}
    fold.send(job(requires=["loaded"]), start | {"run": "out"}, start | {"run": "in", "parent": "out"}, *child)
    assert fold.send(end("out")).states() == alerts
    assert bool(fold.all("check", run="out", ok=False)) == bool(alerts)
