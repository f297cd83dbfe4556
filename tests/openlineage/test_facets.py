import pytest

from tests.support.fold import at
from tests.support.openlineage import event, ledger_in, table


def schema(*names):
    return {"fields": [{"name": name, "type": "int"} for name in names]}


def test_the_latest_facet_is_current_until_it_is_deleted(ledger):
    history = "select field, is_current from schemas order by first_seen, position"
    ledger.send(event("COMPLETE", 5, "new", outputs=[table("t", schema=schema("a", "b"))]))
    ledger.send(event("COMPLETE", 0, "old", outputs=[table("t", schema=schema("a"))]))
    assert ledger.rows(history) == [("a", False), ("a", True), ("b", True)]
    ledger.send({"eventTime": at(9), "dataset": table("t", schema={"_deleted": True})})
    assert ledger.rows(history) == [("a", False), ("a", False), ("b", False)]


def test_odd_facets_break_no_view(ledger):
    odd = [None, 7, "x", [], {"fields": 7}, {"fields": [None, 1]}, {"fields": {"a": None}, "dataset": 1}]
    ledger.send(*(event("START", n, outputs=[table("t", schema=f, columnLineage=f)]) for n, f in enumerate(odd)))
    ledger.send(event("START", 9) | {"outputs": [{"namespace": "db", "name": "t", "facets": []}]})
    ledger.send({"specversion": "1.0", "job": 7, "inputs": 1, "data": {"type": "start", "run": "c"}})
    assert ledger.value("select count(message) from events") == len(odd) + 2
    assert ledger.rows("select field from schemas union all select field from column_lineage") == []


def test_code_versions(ledger):
    location = {"sourceCodeLocation": {"type": "git", "url": "https://example.com/etl.git", "version": "9f3c"}}
    ledger.send(event("COMPLETE", job_facets=location | {"sql": {"query": "select 1", "dialect": "duckdb"}}))
    assert ledger.value("select code from runs") == "9f3c"
    assert ledger.rows("select job, kind, text, language, version from job_code order by kind") == [
        ("ns:j", "location", "https://example.com/etl.git", None, "9f3c"),
        ("ns:j", "sql", "select 1", "duckdb", None),
    ]


def test_a_job_event_declares_the_job(ledger):
    declared = event(
        None, inputs=[table("a")], outputs=[table("b")], job_facets={"ownership": {"owners": [{"name": "ops"}]}}
    )
    del declared["run"]
    ledger.send(declared, declared)
    assert ledger.rows("select job, owner, runs from jobs") == [("ns:j", "ops", 0)]
    assert ledger.rows("select dataset, declared from lineage order by 1") == [("db:a", True), ("db:b", True)]
    assert ledger.value("select count(*) from events") == 1


@pytest.mark.integration
def test_one_runs_message_can_be_read_when_the_facets_of_all_do_not_fit_in_memory(tmp_path, monkeypatch):
    schema = {"fields": [{"name": "id", "type": "long " * 200}]}
    sent = [
        event("START", run=f"r{n}", outputs=[table("t", schema=schema)], facets={"plan": {"text": f"{n:4}" * 250_000}})
        for n in range(300)
    ]
    monkeypatch.setenv("TALLYSTICK_MEMORY", "256MB")
    with ledger_in(tmp_path) as ledger:
        for start in range(0, len(sent), 20):
            ledger.send(*sent[start : start + 20])
    with ledger_in(tmp_path) as ledger:
        assert ledger.document("select message from events where run = 'r7'") == sent[7]
        assert ledger.rows("select field from schemas") == [("id",)]
