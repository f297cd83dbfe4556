"""Faults that users have reported of other OpenLineage backends, each reduced to a few events."""

import json
from itertools import permutations

import pytest

from tallystick_ledger.queries.lineage import LiveGraph, Node, Question, formats, load, trace
from tallystick_schemas import intake
from tests.support.fold import Fold, at
from tests.support.openlineage import action, application, event, scanned, table, wrote

DAY = 24 * 3600
EDGES = "select job, dataset, direction from lineage order by all"


def traced(ledger, name, **scope):
    return trace(load(ledger.database), Question(name, **scope))


def test_a_finished_run_is_finished_though_its_start_came_last():
    """https://github.com/MarquezProject/marquez/issues/2264"""
    for order in permutations([event("START", 0), event("RUNNING", 1), event("COMPLETE", 2)]):
        fold = Fold().send(*order).wait(6)
        seal = fold.seal()
        assert (seal.outcome, seal.started[:19], seal.ended[:19]) == ("succeeded", at(0)[:19], at(2)[:19])
        assert fold.alerts() == []


def test_resent_events_change_nothing():
    """https://github.com/MarquezProject/marquez/issues/2708"""
    events = [event("START", inputs=[table("a")]), event("COMPLETE", 1, outputs=[wrote("b", 1)])]
    once, twice = Fold().send(*events).wait(6), Fold().send(*events, *events).wait(6).send(*events)
    assert [entry.entry for entry in twice.entries] == [entry.entry for entry in once.entries]
    assert twice.seal().root == once.seal().root


def test_a_lone_complete_keeps_its_edge(ledger):
    """https://github.com/OpenLineage/OpenLineage/issues/2322"""
    ledger.send(event("COMPLETE", outputs=[table("b")])).wait(6)
    assert ledger.rows("select outcome, complete from runs") == [("succeeded", None)]
    assert (ledger.rows(EDGES), ledger.alerts()) == ([("ns:j", "db:b", "output")], [])


def test_an_application_that_never_ends_has_one_seal_and_no_alert():
    """https://github.com/OpenLineage/OpenLineage/issues/4636"""
    fold = Fold().send(application("START"), action("START", 1), action("COMPLETE", 2)).wait(DAY / 2).wait(DAY)
    assert [(seal.job, seal.outcome, seal.events) for seal in fold.all("seal")] == [("ns:app", "succeeded", 3)]
    assert (fold.seal().ended[:19], fold.alerts()) == (at(2)[:19], [])


def test_a_failed_action_fails_an_application_that_reports_success():
    """https://github.com/OpenLineage/OpenLineage/issues/4350"""
    for order in permutations([action("FAIL", 1), action("COMPLETE", 2), application("COMPLETE", 3)]):
        fold = Fold().send(*order).wait(6)
        seal = fold.seal()
        assert (seal.outcome, seal.error, seal.ended[:19]) == ("failed", "step ns:app.s failed", at(3)[:19])
        assert fold.states() == [("run_failed", "firing")]


def test_a_reused_run_id_keeps_the_first_seal_and_is_flagged():
    """https://github.com/apache/airflow/pull/44617"""
    fold = Fold().send(event("START"), event("FAIL", 1)).wait(600).send(event("START", 10), event("COMPLETE", 11))
    assert (fold.wait(6).seal().outcome, fold.strays()) == ("failed", ["late", "late"])
    assert fold.states() == [("late_event", "firing"), ("run_failed", "firing")]


def test_the_scheduled_time_outlives_the_start():
    """https://github.com/MarquezProject/marquez/issues/1567"""
    period = {"nominalTime": {"nominalStartTime": "2026-03-01T02:00:00Z"}}
    fold = Fold().send(event("START", facets=period), event("COMPLETE", 1)).wait(6)
    assert json.loads(fold.seal().info) == {"nominal_start": "2026-03-01T02:00:00Z"}


def test_edges_show_while_a_run_is_under_way(ledger):
    """https://github.com/MarquezProject/marquez/issues/3066"""
    ledger.send(event("START", inputs=[table("a")]), event("RUNNING", 1, outputs=[table("b")]))
    assert ledger.rows(EDGES) == [("ns:j", "db:a", "input"), ("ns:j", "db:b", "output")]
    assert traced(ledger, "db:b").nodes[Node("job", "ns:j")].running
    assert not traced(ledger.send(event("COMPLETE", 2)), "db:b").nodes[Node("job", "ns:j")].running


def test_two_writers_are_both_listed_and_each_version_names_its_run(ledger):
    """https://github.com/MarquezProject/marquez/issues/2640"""
    ledger.send(*(event("COMPLETE", n, f"r{n}", f"j{n}", outputs=[table("b")]) for n in (2, 1)))
    assert ledger.rows(EDGES) == [("ns:j1", "db:b", "output"), ("ns:j2", "db:b", "output")]
    assert ledger.rows("select run, job from versions order by time") == [("r1", "ns:j1"), ("r2", "ns:j2")]
    assert ledger.rows("select run from datasets") == [("r2",)]


def test_a_read_of_an_older_version_links_to_it(ledger):
    """https://github.com/MarquezProject/marquez/issues/2733"""
    v1, v2 = ({"version": {"datasetVersion": name}} for name in ("v1", "v2"))
    ledger.send(
        event("COMPLETE", 0, "w1", outputs=[table("b", **v1)]),
        event("COMPLETE", 5, "w2", outputs=[table("b", **v2)]),
        event("COMPLETE", 10, "reader", inputs=[scanned("b", 3, **v1)]),
    )
    source = "select v.run from usages u join versions v using (dataset, version) where u.run = 'reader'"
    assert (ledger.value(source), ledger.value("select version from datasets"), ledger.alerts()) == ("w1", "v2", [])


def test_a_late_alias_joins_both_histories(ledger):
    """https://github.com/MarquezProject/marquez/issues/2738"""
    ledger.send(event("COMPLETE", 0, "r1", "j1", outputs=[table("a")]), event("COMPLETE", 1, "r2", "j2", [table("b")]))
    ledger.send({"eventTime": at(2), "dataset": table("a", symlinks={"identifiers": [table("b")]})})
    assert [node.name for node in traced(ledger, "ns:j2").nodes] == ["ns:j2", "db:a", "ns:j1"]
    assert [node.name for node in traced(ledger, "db:b").nodes] == ["db:b", "ns:j1", "ns:j2"]


def test_a_table_that_is_input_and_output_does_not_depend_on_itself(ledger):
    """https://github.com/datahub-project/datahub/issues/2954"""
    found = traced(ledger.send(event("COMPLETE", inputs=[table("t")], outputs=[table("t")])), "db:t")
    assert ([node.name for node in found.nodes], found.cycles) == (["db:t", "ns:j"], [])
    assert ledger.rows("select name from upstream('db:t')") == [("ns:j",)]


def test_a_cycle_has_each_node_once_and_is_named(ledger):
    """https://github.com/MarquezProject/marquez/pull/2506"""
    a, b = [table("a")], [table("b")]
    found = traced(ledger.send(event("COMPLETE", 0, "r1", "j1", a, b), event("COMPLETE", 1, "r2", "j2", b, a)), "db:a")
    assert len(formats.records(found)) == 4
    assert formats.render(found, "tree").endswith("Cycle 1: db:a, db:b, ns:j1, ns:j2\n")


def test_a_time_with_no_offset_is_utc_with_a_warning():
    """https://github.com/OpenLineage/OpenLineage/issues/2858"""
    failure = event("FAIL") | {"eventTime": at(1)[:19]}
    assert "is read as UTC" in intake.read(json.dumps(failure).encode()).warnings[0]
    assert Fold().send(event("START"), failure).wait(6).seal().ended == at(1)[:19] + ".000000Z"


def test_a_date_for_a_time_is_refused_with_the_field_and_the_format():
    """https://github.com/MarquezProject/marquez/issues/2270"""
    (stray,) = Fold().send(event("START") | {"eventTime": "2020-01-01"}).all("stray")
    assert stray.reason == (
        "OpenLineage: eventTime: must be an RFC 3339 date and time, such as 2026-03-01T02:00:00Z, "
        "and it is '2020-01-01'"
    )


def test_a_huge_column_type_is_stored(ledger):
    """https://github.com/MarquezProject/marquez/issues/2469"""
    column = {"name": "xml", "type": "struct<" + "a:string," * 26_000 + ">"}
    ledger.send(event("COMPLETE", outputs=[table("t", schema={"fields": [column]})]))
    assert ledger.rows("select dataset, field, type from schemas") == [("db:t", "xml", column["type"])]


def test_a_23_mb_plan_is_set_aside_and_the_rest_is_kept(ledger):
    """https://github.com/microsoft/Purview-ADB-Lineage-Solution-Accelerator/issues/192"""
    plan = {"spark.logicalPlan": {"plan": [f"Project č{n} " + "x" * 990 for n in range(23_000)]}}
    message = json.dumps(event("COMPLETE", outputs=[wrote("t", 5)], facets=plan), ensure_ascii=False)
    ledger.send(message.encode())
    assert ledger.longest_entry < 1024 * 1024
    assert (ledger.rows(EDGES), ledger.value("select value from measures")) == ([("ns:j", "db:t", "output")], "5")
    assert ledger.value("select message from events") == message


@pytest.mark.parametrize("times", [500, pytest.param(100_000, marks=pytest.mark.long)])
def test_a_schema_that_is_resent_is_stored_once(ledger, times):
    """https://github.com/MarquezProject/marquez/issues/2860"""
    wide = [table("t", schema={"fields": [{"name": f"column_{n}", "type": "string"} for n in range(100)]})]
    for first in range(0, times, 250):
        ledger.send(*(event("COMPLETE", n / 100, f"r{n}", outputs=wide) for n in range(first, first + 250)))
    assert (len(ledger.all("attachment")), ledger.value("select count(*) from schemas")) == (1, 100)
    assert max(len(entry.message) for entry in ledger.all("event")) < 500
    assert ledger.rows("select run from datasets") == [(f"r{times - 1}",)]


def test_a_shallow_question_touches_only_its_answer(ledger, monkeypatch):
    """https://github.com/MarquezProject/marquez/issues/3058"""
    chain = [{"type": "lineage", "run": f"j{n}", "inputs": [f"t{n}"], "outputs": [f"t{n + 1}"]} for n in range(2_000)]
    graph = LiveGraph(ledger.send(*chain).database)
    graph.trace(Question("t0", depth=1))
    ledger.send({"type": "lineage", "run": "j999", "inputs": ["t999"], "outputs": ["new"]})
    ledger.send(*({"type": "end", "run": f"j{n}"} for n in range(2_000)))
    query, fetched = ledger.database.query, []
    monkeypatch.setattr(ledger.database, "query", lambda *given: fetched.append(query(*given)) or fetched[-1])
    assert len(graph.trace(Question("t999", depth=2)).nodes) == 10
    assert sum(len(result.rows) for result in fetched) < 10
