"""What the fold makes of reports."""

from itertools import permutations

import pytest

from tests.support.fold import Fold, at, end, point
from tests.support.openlineage import (
    OVERWRITE,
    action,
    application,
    asserted,
    counted,
    event,
    kind,
    scanned,
    table,
    under,
    wrote,
)

DAY = 24 * 3600


@pytest.fixture(params=[False, True], ids=["in one batch", "from stored state"])
def fold(request):
    return Fold(forgetful=request.param)


def overwrite(rows, minute=0, run="w"):
    return event("COMPLETE", minute, run, "writer", outputs=[wrote("t", rows, **OVERWRITE)])


def count(rows, minute=10, run="c"):
    return event("COMPLETE", minute, run, "checker", inputs=[counted("t", rows)])


def test_an_overwrite_against_a_count_of_the_table(fold):
    fold.send(overwrite(100), count(99))
    (alert,) = fold.alerts()
    assert (alert.rule, alert.dataset) == ("dataset_mismatch", "db:t")
    assert "count is 99" in alert.message
    fold.send(overwrite(120, 20, "w2"), count(120, 30, "c2"))
    assert (fold.states(), fold.read("c2")) == ([("dataset_mismatch", "resolved")], "matched")


@pytest.mark.parametrize(
    "events",
    [
        [overwrite(100), event("COMPLETE", 10, inputs=[scanned("t", 7)])],
        [event("COMPLETE", outputs=[wrote("t", 100)]), count(700), count(900, 20, "c2")],
        [overwrite(100), event("COMPLETE", 5, outputs=[wrote("t", 20)]), count(110)],
        [overwrite(100), event("COMPLETE", 5, outputs=[table("t")]), count(110)],
        [
            overwrite(100),
            event("START", 5, outputs=[table("t")], job_facets=kind("FLINK", "JOB", "STREAMING")),
            count(110),
        ],
        [overwrite(100), event("FAIL", 5, outputs=[table("t")]), count(0)],
        [count(1), count(2, 20, "c2")],
    ],
    ids=["a filtered scan", "inserts", "a merge", "no figures", "a stream", "a failed write", "a source"],
)
def test_nothing_less_certain_raises_a_mismatch(fold, events):
    assert [rule for rule, _ in fold.send(*events).states() if rule != "run_failed"] == []


def test_a_native_read_is_held_against_an_overwrite(fold):
    fold.send(overwrite(100), point("in", 90, reads="db:t", time=at(10)), end())
    assert fold.states() == [("dataset_mismatch", "firing")]


def test_a_count_of_the_table_is_held_against_a_native_write(fold):
    fold.send(point("out", 90, writes="db:t", time=at(0)), end(time=at(0)), count(90))
    assert fold.read("c") == "matched"


STEP = [
    action("START", 0, outputs=[table("t", **OVERWRITE)]),
    action("RUNNING", 1, outputs=[wrote("t", 0)]),
    action("RUNNING", 2, outputs=[wrote("t", 100)]),
    action("COMPLETE", 3, outputs=[table("t")]),
]


@pytest.mark.parametrize("forgetful", [False, True])
def test_the_latest_count_of_a_step_stands_in_any_order(forgetful):
    for order in permutations(STEP):
        fold = Fold(forgetful).send(*order, count(100), application("COMPLETE", 60)).wait(6)
        assert (fold.read("c"), fold.alerts()) == ("matched", [])
        assert fold.seal().frames == {"ns:app.s": {"count": "100"}}


def test_the_views_show_only_the_latest_count(ledger):
    ledger.send(*reversed(STEP), action("COMPLETE", 4, "again", inputs=[scanned("t", 3)], outputs=[wrote("t", 7)]))
    assert ledger.rows("select job, frame, checkpoint, role, measure, value from measures order by number") == [
        ("ns:app", "ns:app.again", "read db:t", "reads", "count", "3"),
        ("ns:app", "ns:app.again", "wrote db:t", "writes", "count", "7"),
        ("ns:app", "ns:app.s", "wrote db:t", "writes", "count", "100"),
    ]


def test_a_step_that_is_over_does_not_wait_for_its_application(fold):
    assert fold.send(application("START"), *STEP).versions("db:t") == [("committed", 100)]
    assert fold.wait(DAY + 1).versions("db:t") == [("committed", 100)]


@pytest.mark.parametrize(("ending", "state"), [([application("COMPLETE", 9)], "committed"), ([], "suspect")])
def test_a_step_that_never_ends_shares_the_outcome_of_its_run(fold, ending, state):
    assert fold.send(*STEP[:3], *ending).wait(DAY + 1).versions("db:t") == [(state, 100)]


def test_a_failure_after_a_completion_makes_the_write_suspect(fold):
    assert fold.send(*STEP, action("FAIL", 2.5)).versions("db:t") == [("suspect", 100)]


def test_a_failed_step_alerts_before_its_application_ends(fold):
    fold.send(action("FAIL", facets=STEP[0]["run"]["facets"] | {"errorMessage": {"message": "No space\n\tat a.b"}}))
    assert [alert.message for alert in fold.alerts()] == ["run r failed: step ns:app.s failed: No space"]


def test_bounds_apply_to_reported_counts(fold):
    fold.send({"type": "job", "job": "ns:writer", "bounds": {"wrote db:t": {"count": {"min": 1}}}})
    assert fold.send(overwrite(0)).states() == [("out_of_bounds", "firing")]


def test_an_assertion_raises_an_alert_that_a_later_pass_resolves(fold):
    failing = [asserted("t", False, expected="0", actual="3")]
    fold.send(event("RUNNING", inputs=failing), event("COMPLETE", 1, inputs=failing)).wait(6)
    assert [alert.message for alert in fold.alerts()] == ["assertion not_null(id) failed on db:t: expected 0, found 3"]
    assert (fold.checks(), fold.seal().verdict) == ([("not_null(id)", "assertion", False)], "unbalanced")
    fold.send(event("COMPLETE", -5, "older", inputs=[asserted("t", True)]))
    fold.send(event("COMPLETE", 5, "other", inputs=[asserted("t", True, column="name"), asserted("u", True)]))
    assert fold.states() == [("assertion_failed", "firing")]
    fold.send(event("COMPLETE", 9, "later", inputs=[asserted("t", True)]))
    assert fold.states() == [("assertion_failed", "resolved")]


def test_a_pass_under_the_same_name_does_not_hide_a_failure(fold):
    for run, results in enumerate([(False, True), (True, False)]):
        fold.send(event("COMPLETE", run, f"r{run}", inputs=[asserted("t", ok) for ok in results]))
        assert fold.states() == [("assertion_failed", "firing")]


def test_an_assertion_that_only_warns_is_neither_an_alert_nor_green(fold):
    fold.send(event("COMPLETE", inputs=[asserted("t", False, severity="warn"), asserted("u", True)])).wait(6)
    assert (fold.alerts(), fold.seal().verdict) == ([], "unchecked")


def test_a_stream_that_only_says_that_it_started_is_never_lost(fold):
    fold.send(event("START", job_facets=kind("FLINK", "JOB", "STREAMING"))).wait(400 * DAY)
    assert (fold.status(), fold.alerts()) == ("running", [])


def test_a_flink_job_that_stops_reporting_is_overdue_until_it_reports_again(fold):
    flink = kind("FLINK", "JOB", "STREAMING")
    fold.send(event("RUNNING", 1, job_facets=flink), event("START", 0, job_facets=flink)).wait(3 * DAY)
    assert fold.status() == "overdue"
    assert fold.send(event("RUNNING", 2, job_facets=flink)).states() == [("run_overdue", "resolved")]


def test_a_spark_application_with_a_streaming_query_is_not_lost(fold):
    fold.send(application("START"), action("COMPLETE", 1, job_facets=kind("SPARK", "SQL_JOB", "STREAMING")))
    assert fold.wait(30 * DAY).alerts() == []


def test_a_tag_sets_a_deadline(fold):
    fold.send(application("START", facets={"tags": {"tags": [{"key": "tallystick_lost_after", "value": "60"}]}}))
    assert fold.wait(61).seal().outcome == "lost"


@pytest.mark.parametrize(
    ("late", "alerts"),
    [
        (event("OTHER", 9), []),
        (event("START", 0), []),
        (event("START", 9), [("late_event", "firing")]),
        (event("FAIL", 0), [("late_event", "firing")]),
        (event("OTHER", 9, inputs=[asserted("t", False)]), [("late_event", "firing")]),
    ],
)
def test_a_late_event_alerts_unless_it_changes_nothing(fold, late, alerts):
    fold.send(event("COMPLETE", 1)).wait(6).send(late)
    assert (fold.strays(), fold.states()) == (["late"], alerts)


def test_a_write_after_the_seal_still_reaches_its_dataset(fold):
    fold.send(application("COMPLETE")).wait(6).send(action("COMPLETE", 1, outputs=[wrote("t", 5, **OVERWRITE)]))
    assert fold.versions("db:t") == [("committed", 5)]


def test_any_producer_can_send_a_report(ledger):
    use = {"dataset": "d", "partition": {"region": "eu", "day": 1}, "measures": {"sum(x)": "1.50"}, "whole": ["sum(x)"]}
    ledger.send({"type": "report", "run": "r", "state": "succeeded", "outputs": [use], "info": {"a": 1}}).wait(6)
    assert ledger.rows("select partition, value from measures") == [("day=1/region=eu", "1.50")]
    assert ledger.rows("select partition, measures from datasets") == [("day=1/region=eu", '{"sum(x)":"1.50"}')]
    assert ledger.rows("select outcome, info from runs") == [("succeeded", '{"a":1}')]


def spark_overwrite(command, rows, minute):
    written = [wrote("t", rows, **OVERWRITE)]
    return event("COMPLETE", minute, f"w{minute}", f"app.{command}.t", outputs=written)


@pytest.mark.parametrize(
    ("command", "found", "result"),
    [
        ("execute_insert_into_hadoop_fs_relation_command", 200, "unchecked"),
        ("execute_insert_into_hadoop_fs_relation_command", 120, "matched"),
        ("execute_insert_into_hadoop_fs_relation_command", 119, "mismatched"),
        ("execute_insert_into_hive_table", 200, "unchecked"),
        ("execute_save_into_data_source_command", 200, "unchecked"),
        ("adaptive_spark_plan", 200, "unchecked"),
        ("execute_create_data_source_table_as_select_command", 200, "mismatched"),
        ("atomic_replace_table_as_select", 200, "mismatched"),
    ],
)
def test_an_overwrite_by_spark_may_have_left_other_partitions_in_place(fold, command, found, result):
    fold.send(spark_overwrite(command, 80, 0), spark_overwrite(command, 120, 5), count(found)).wait(6)
    assert (fold.read("c"), bool(fold.alerts())) == (result, result == "mismatched")


@pytest.mark.parametrize(
    ("actions", "outcome", "rules"),
    [
        ([], "lost", ["run_lost"]),
        ([action("COMPLETE", 1), action("START", 2, "cut short")], "lost", ["run_lost"]),
        ([action("COMPLETE", 1), action("FAIL", 2, "second")], "failed", ["run_failed"]),
        ([action("COMPLETE", 2), action("START", 1)], "succeeded", []),
    ],
)
def test_a_silent_application_ends_as_its_actions_did(fold, actions, outcome, rules):
    fold.send(application("START"), *actions).wait(DAY / 2).wait(DAY)
    assert fold.seal().outcome == outcome
    assert [alert.rule for alert in fold.alerts() if alert.state == "firing"] == rules


def test_a_cluster_that_sat_idle_past_its_seal_alerts_only_on_bad_news(fold):
    fold.send(application("START"), action("COMPLETE", 1)).wait(2 * DAY)
    assert fold.send(action("START", 3000, "next"), action("COMPLETE", 3001, "next")).alerts() == []
    assert fold.send(action("FAIL", 3002, "last")).states() == [("late_event", "firing")]


@pytest.mark.parametrize("pause", [0, 6])
def test_one_run_id_under_two_jobs_is_a_conflict(fold, pause):
    fold.send(event("COMPLETE", 0, job="one", outputs=[table("a")])).wait(pause)
    fold.send(event("COMPLETE", 1, job="other", outputs=[table("b")])).wait(6)
    (stray,) = fold.all("stray")
    assert (stray.kind, "'ns:other'" in stray.reason, fold.seal().events) == ("conflict", True, 1)
    assert (fold.versions("db:b"), fold.states()) == ([], [("conflict", "firing")])


def test_an_action_may_spell_its_application_in_another_way():
    for order in permutations([application("COMPLETE", 2), action("COMPLETE", 1, facets=under("r", "My App"))]):
        assert Fold().send(*order).wait(6).strays() == []
