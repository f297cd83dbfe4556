import json

from tallystick_ledger.client.connection import connect
from tallystick_ledger.workflows.overrides import Recent
from tallystick_ledger.workflows.schedule.sources.ledger import facts_of
from tests.support.shop import leaking, point, run

NIGHTLY = {"type": "job", "job": "old", "owner": "finance", "schedule": {"cron": "0 2 * * *"}, "requires": ["out"]}


def writing(name, job, lost=0, **end):
    return run(name, job, [point("in", {"count": 9}), point("out", {"count": 9 - lost}, writes="d")], **end)


def test_a_retired_job_stops_alerting_and_keeps_its_history(cli):
    cli.emit(*leaking("r1", "old"), *run("r2", "old", [], outcome="failed"), *leaking("r3", "other"), NIGHTLY)
    assert cli("retire", "old", "--reason", "The feed has ended", "--by", "ops").out == "Retired old.\n"
    assert cli.rows("select job from alerts where state != 'resolved'") == [("other",)]
    assert cli.rows("select job, retired_by, reason from retired_jobs") == [("old", "ops", "The feed has ended")]
    assert cli.rows("select schedule ->> 'cron', runs from jobs where job = 'old'") == [("never", 2)]
    assert "old" not in [row["job"] for row in cli.json("plan")]
    assert cli("verify").status == 0


def test_data_that_it_damaged_stays_broken_until_its_successor_writes_it(cli):
    cli.emit(NIGHTLY, *writing("r1", "old", lost=1))
    assert "Acknowledged 1 alert" in cli("rename", "old", "new").out
    assert (cli("gate", "--dataset", "d").status, cli.rows("select state from alerts")) == (1, [("acknowledged",)])
    assert [row["job"] for row in cli.json("plan")] == ["new"]
    cli.emit(*writing("r2", "new"))
    assert cli("gate", "--dataset", "d").status == 0
    assert cli.rows("select state, resolved_by from alerts") == [("resolved", "r2")]
    assert cli.json("plan") == []


def test_a_new_name_takes_over_the_declaration_and_the_runs(cli):
    cli.emit(NIGHTLY, {"type": "job", "job": "new", "owner": "risk"}, *writing("r1", "old"))
    assert cli("rename", "old", "new").status == 0
    cli.emit(*writing("r2", "new"))
    assert cli("rename", "new", "newest").status == 0
    ((owner, schedule, requires),) = cli.rows("select owner, schedule, requires from jobs where job = 'newest'")
    assert (owner, json.loads(schedule), json.loads(requires)) == ("risk", NIGHTLY["schedule"], ["out"])
    assert [row["run"] for row in cli.json("runs", "--job", "newest")] == ["r2", "r1"]
    assert cli("rename", "newest", "old").status == 0
    assert cli.rows("select job from jobs where (schedule ->> 'cron') != 'never'") == [("old",)]


def test_a_job_that_runs_again_is_back_in_service_and_alerts(cli):
    cli.emit(*leaking("r1", "old"))
    cli("retire", "old", "--reason", "Ended")
    cli.emit(*leaking("r2", "old"))
    assert (cli.rows("from retired_jobs"), cli.rows("select state, run from alerts")) == ([], [("firing", "r2")])


def test_a_run_that_was_open_at_the_retirement_raises_nothing_when_it_dies(cli):
    start, end = run("r1", "old", [], outcome="failed")
    cli.emit(start)
    cli("retire", "old", "--reason", "Ended")
    cli.emit(end)
    assert cli.rows("from alerts where state != 'resolved'") == []


def test_a_generated_schedule_leaves_a_retired_job_out(cli):
    cli.emit(NIGHTLY | {"outputs": ["d"]}, {"type": "job", "job": "reader", "inputs": ["d"]})
    cli("retire", "old", "--reason", "Ended")
    with connect(str(cli.folder)) as ledger:
        assert list(facts_of(ledger, Recent()).jobs) == ["reader"]


def test_a_misspelt_job_is_refused(cli):
    outcome = cli.emit(*leaking("r1", "load_orders"))("retire", "laod_orders", "--reason", "Ended")
    assert (outcome.status, "Did you mean 'load_orders'" in outcome.err) == (2, True)
