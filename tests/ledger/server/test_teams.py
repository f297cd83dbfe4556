"""Red's tokens are bound to red's jobs and datasets. Blue has a run that is open, and one that raised an alert."""

import json
import uuid

import pytest
from click.testing import CliRunner

import tallystick
from tallystick_ledger.cli import tallystick as command
from tallystick_ledger.server.access import tokens
from tallystick_ledger.server.access.callers import Caller, Grant, Team
from tests.support.kafka import wait_for
from tests.support.receivers import load
from tests.support.served import TOKENS, serving

RED = ("--jobs", "red.*", "--jobs", "spark:red_*", "--datasets", "red.*", "--datasets", "s3://lake/red/*")
COUNT = {"name": "c", "measures": {"count": 1}}


def token(*arguments):
    return CliRunner().invoke(command, ["token", *arguments]).stdout.strip()


LINES = {"red": token("red", *RED), "lead": token("lead", "--scope", "admin", *RED)}


def secret(name):
    return LINES[name].rpartition(":")[2]


def post(server, body, name="red", path="/api/v1/events", **options):
    return server.http.post(path, json=body, headers={"Authorization": f"Bearer {secret(name)}"}, **options)


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    file = tmp_path_factory.mktemp("company") / "tokens"
    file.write_text("".join(f"{line}\n" for line in LINES.values()))
    with serving(file.with_name("ledger"), options=["--tokens-file", file], TALLYSTICK_TOKENS=TOKENS) as server:
        server.send([{"type": "start", "run": "open", "job": "blue.load"}])
        server.send(load("leaky", job="blue.leak", writes="blue.orders"))
        server.send(load("fine", 1000, job="blue.fine", writes="blue.stock"))
        server.send(load("ours", job="red.leak", writes="red.orders"))
        yield server


def run_event(kind, **fields):
    return {"type": kind, "run": uuid.uuid4().hex, "job": "red.load"} | fields


@pytest.mark.parametrize(
    ("event", "named"),
    [
        (run_event("start", job="blue.load"), "blue.load"),
        (run_event("start", job="reddish"), "reddish"),
        ({"type": "end", "run": "open"}, "blue.load"),
        ({"type": "heartbeat", "run": "open"}, "blue.load"),
        (run_event("end", run="open"), "blue.load"),
        ({"type": "start", "run": "nameless"}, "nameless"),
        (run_event("start", parent="open"), "blue.load"),
        (run_event("checkpoint", **COUNT, writes="blue.orders"), "blue.orders"),
        (run_event("checkpoint", **COUNT, appends="blue.orders"), "blue.orders"),
        (run_event("lineage", outputs=[{"dataset": "blue.orders"}]), "blue.orders"),
        (run_event("report", outputs=[{"dataset": "blue.orders"}]), "blue.orders"),
        (run_event("report", outputs=[{"dataset": "red.a", "aliases": ["blue.orders"]}]), "blue.orders"),
        (run_event("report", inputs=[{"dataset": "blue.orders", "aliases": ["red.a"]}]), "blue.orders"),
        (run_event("report", inputs=[{"dataset": "blue.orders", "aliases": ["blue.stock"]}]), "blue.orders"),
        (run_event("report", assertions=[{"name": "n", "ok": False, "dataset": "blue.orders"}]), "blue.orders"),
        ({"type": "job", "job": "blue.load", "owner": "red"}, "blue.load"),
        ({"type": "job", "job": "red.load", "outputs": ["blue.orders"]}, "blue.orders"),
        ({"type": "job", "job": "red.load", "sql": "insert into blue.orders select * from red.a"}, "blue.orders"),
        ({"type": "dataset", "dataset": "blue.orders", "owner": "red"}, "blue.orders"),
        ({"type": "dataset", "dataset": "red.a", "aliases": ["blue.orders"]}, "blue.orders"),
        ({"type": "dataset", "dataset": "red.a", "job": "blue.load"}, "blue.load"),
        (run_event("checkpoint", **COUNT, deletes="blue.orders"), "blue.orders"),
        ({"type": "acknowledge", "dataset": "blue.orders", "accept": True, "reason": "x"}, "blue.orders"),
        ({"type": "retire", "job": "blue.load", "reason": "x"}, "blue.load"),
        ({"type": "retire", "job": "red.load", "successor": "blue.load", "reason": "x"}, "blue.load"),
        ({"type": "retract", "dataset": "blue.orders", "version": "leaky", "reason": "x"}, "blue.orders"),
    ],
)
def test_what_is_another_teams_is_rejected_by_name_and_pattern_and_kept_as_a_stray(company, event, named):
    before = company.sql("select count(*) from events")
    response = post(company, event, "lead")
    assert response.status_code == 400
    reason = response.json()["rejected"][0]["reason"]
    assert f"'{named}'" in reason and "'red.*'" in reason and "token lead" in reason
    assert company.sql("select count(*) from events") == before
    assert [json.loads(body) for (body,) in company.sql("select body from strays where reason = ?", reason)][
        -1
    ] == event
    assert company.sql("select status from runs where run = 'open'") == [["running"]]


@pytest.mark.parametrize(
    "event",
    [
        run_event("checkpoint", **COUNT, reads="green.orders"),
        run_event("checkpoint", **COUNT, writes="s3://lake/red/orders"),
        run_event("lineage", inputs=["blue.orders"], outputs=["red.copy"]),
        run_event("report", inputs=[{"dataset": "s3://lake/green/stock", "aliases": ["green.stock"]}]),
        run_event("start", parent="ours"),
        {"type": "start", "run": "red.by_its_id"},
        {"type": "job", "job": "red.load", "inputs": ["blue.orders"], "outputs": ["red.copy"]},
        {"type": "dataset", "dataset": "red.b", "aliases": ["s3://lake/red/b"], "inputs": ["blue.orders"]},
    ],
)
def test_a_team_changes_its_own_and_reads_anything(company, event):
    assert post(company, event).json() == {"accepted": 1, "rejected": [], "warnings": []}


def test_the_events_beside_a_refused_one_are_kept_and_indexes_are_the_requests(company):
    start, end = {"type": "start", "run": "mixed", "job": "red.load"}, {"type": "end", "run": "mixed", "colour": 1}
    answer = post(company, [start, {"type": "end", "run": "open"}, {"type": "nonsense"}, end]).json()
    assert (answer["accepted"], [one["index"] for one in answer["rejected"]]) == (2, [1, 2])
    assert answer["warnings"][0].startswith("index 3: colour")


def test_the_sdk_and_a_process_that_joins_its_run_work_with_a_teams_token(company, monkeypatch):
    monkeypatch.setenv("TALLYSTICK_TOKEN", secret("red"))
    with tallystick.run("red.sdk", url=company.url) as run:
        run.checkpoint("read", measures={"count": 1})
        wait_for(lambda: company.sql("from runs where job = 'red.sdk'"), "the start")
        with tallystick.join(run.id, url=company.url) as joined:
            joined.checkpoint("loaded", measures={"count": 1}, after="read", writes="red.sdk")
    assert company.sql("select status, verdict from runs where job = 'red.sdk'") == [["sealed", "balanced"]]


@pytest.mark.parametrize(
    ("job", "output", "status"), [("red_a", "red", 201), ("blue_a", "red", 400), ("red_a", "blue", 400)]
)
def test_openlineage_is_held_to_the_same_patterns(company, job, output, status):
    event = {
        "eventType": "COMPLETE",
        "eventTime": "2026-03-01T00:00:00Z",
        "producer": "https://example.com",
        "run": {"runId": str(uuid.uuid4())},
        "job": {"namespace": "spark", "name": job},
        "outputs": [{"namespace": "s3://lake", "name": f"{output}/orders"}],
    }
    response = post(company, event, path="/api/v1/lineage")
    assert response.status_code == status, response.text


def test_apply_names_what_it_may_not_declare(company, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TALLYSTICK_TOKEN", secret("lead"))
    (tmp_path / "jobs.yaml").write_text("jobs: {red.applied: {owner: red}, blue.applied: {owner: red}}")
    done = cli("apply", tmp_path / "jobs.yaml", "--url", company.url)
    assert done.status != 0 and "'blue.applied'" in done.out + done.err and "'red.*'" in done.out + done.err
    assert company.sql("select job from declared_jobs where job like '%.applied'") == [["red.applied"]]


def test_a_teams_admin_acknowledges_only_its_own_alerts_on_the_pages_too(company):
    def on_the_page(job):
        return post(company, None, "lead", "/acknowledge", data={"alert": company.alert_of(job), "reason": "known"})

    refused = on_the_page("blue.leak")
    assert refused.status_code == 400 and "'red.*'" in refused.text
    assert post(
        company, {"type": "acknowledge", "alert": company.alert_of("blue.leak"), "reason": "x"}, "lead"
    ).is_error
    assert on_the_page("red.leak").status_code == 303
    states = company.sql("select job, state from alerts where job like '%.leak' order by job")
    assert states == [["blue.leak", "firing"], ["red.leak", "acknowledged"]]


def test_a_team_changes_the_trust_of_no_other_teams_data(company, cli, monkeypatch):
    read = {"type": "checkpoint", "name": "in", "reads": "blue.stock", "measures": {"count": 7}}
    company.send([event | {"run": "reader", "job": "red.read"} for event in (read, {"type": "end", "emitters": {}})])
    company.send(load("mine", job="red.mine", writes="red.mine"))
    disputed, own = wait_for(lambda: company.alert_of("red.read"), "the dispute"), company.alert_of("red.mine")
    monkeypatch.setenv("TALLYSTICK_TOKEN", secret("lead"))

    def tries(*arguments):
        return cli(*arguments, "--reason", "x", "--url", company.url)

    for refused in (["ack", "--accept", disputed], ["retract", "--run", "leaky"], ["ack", "--job", "blue.leak"]):
        assert "'red.*'" in tries(*refused).err
    theirs = [name for (name,) in company.sql("select failure from alert_failures where run = 'leaky'")]
    smuggled = {"type": "acknowledge", "alert": own, "failures": theirs, "accept": True, "reason": "x"}
    assert theirs and post(company, smuggled, "lead").is_success
    assert [tries(*allowed).status for allowed in (["ack", disputed], ["ack", "--accept", own])] == [0, 0]
    trust = "select dataset, trust from datasets where dataset in ('blue.orders', 'blue.stock', 'red.mine') order by 1"
    assert company.sql(trust) == [["blue.orders", "broken"], ["blue.stock", "broken"], ["red.mine", "accepted"]]
    assert tries("retract", "--run", "mine").status == 0


def test_a_teams_admin_reads_everything_and_maintains_nothing(company):
    assert post(company, {"sql": "from runs where job = 'blue.load'"}, "lead", "/api/v1/sql").json()["rows"]
    refused = post(company, {}, "lead", "/api/v1/audit/rotate")
    assert refused.status_code == 403 and "'red.*'" in refused.text


def test_a_token_is_added_and_revoked_without_a_restart_and_its_stream_ends(company):
    file, line = company.folder.with_name("tokens"), token("new", "--scope", "read", "--expires", "1h")
    header, before = {"Authorization": f"Bearer {line.rpartition(':')[2]}"}, file.read_text()
    file.write_text(before + line)
    with company.http.stream("GET", "/api/v1/stream", headers=header) as stream:
        lines = stream.iter_lines()
        assert (stream.status_code, next(lines)[:3]) == (200, "id:")
        file.write_text(before)
        company.send(load("after", job="blue.after", writes=None))
        assert "blue.after" not in "".join(lines)
    assert company.http.get("/metrics", headers=header).status_code == 401


def test_any_pattern_survives_its_line():
    patterns = ["a+b, c: #%2A", "žluť*"]
    (made,) = tokens.of_variable(token("odd", *(f"--jobs={pattern}" for pattern in patterns)))
    assert made.caller.team("emit") == Team(patterns, [])


def test_one_groups_scope_does_not_spread_to_anothers_patterns():
    red, blue = Team(["red.*"], []), Team(["blue.*"], [])
    grants = [Grant(frozenset({"admin"}), red), Grant(frozenset({"emit"}), blue), Grant(frozenset({"read"}))]
    caller = Caller("ada", grants)
    assert (caller.team("admin"), caller.team("emit"), caller.team("read")) == (
        red,
        Team(["red.*", "blue.*"], []),
        None,
    )
