"""A prune changes no answer about the present, and leaves a ledger that verifies."""

import random
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import duckdb
import pytest

from tests.ledger.retention.test_redact import holders
from tests.support import shop, stories
from tests.support.kafka import wait_for
from tests.support.killing import killed_at
from tests.support.parts import repeats
from tests.support.served import TOKENS, bearer, serving

PRESENT = [
    "from datasets",
    "from alerts where state != 'resolved'",
    "select job, last_run from jobs",
    "select job, dataset, direction, last_seen from lineage",
]


def load(day, job="load", writes="orders", reads=None, lost=0, role="writes", **where):
    """Day 0 lies 500 days back."""
    at = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(
        days=500 - day, hours=-bool(reads)
    )
    first = shop.point("in", {"count": 100 + day}, **({"reads": reads} if reads else {}))
    last = shop.point("out", {"count": 100 + day - lost}, **{role: writes}, **where)
    return shop.run(f"{job}-{day}", job, [first, last], at)


def days(*numbers, **fields):
    return [event for day in numbers for event in load(day, **fields)]


def runs(cli):
    return {run for (run,) in cli.rows("select run from runs")}


def present(cli):
    return [sorted(cli.rows(sql), key=repr) for sql in PRESENT], cli.json("plan")


def test_old_runs_go_but_for_those_that_something_rests_on(cli, tmp_path):
    cli.emit(
        *days(0, 1, 2, 3, 490, 495),
        *days(1, job="report", writes="report", reads="orders"),
        *days(0, 1, job="clicks", writes="clicks"),
        *days(2, 3, job="clicks", writes="clicks", role="appends"),
        *days(0, job="daily", writes="sales", partition="day=0", lost=1),
        *days(1, 2, job="daily", writes="sales", partition="day=1"),
    )
    (tmp_path / "heads").write_text(cli("head").out)
    before, everything = present(cli), runs(cli)
    status, said, _ = cli("prune", "--before", "365d", "--archive", tmp_path / "archive")
    gone = {"load-0", "load-2", "load-3", "clicks-0", "daily-1"}
    assert (status, everything - runs(cli), present(cli)) == (0, gone, before)
    assert "Dropped 5 runs" in said
    for view, rows in (("runs", 5), ("events", 20), ("checks", 5), ("versions", 5)):
        assert cli.rows(f"select count(*) from {view} where list_contains({sorted(gone)}, run)") == [(0,)]
        archived = duckdb.sql(f"select run from '{tmp_path}/archive/{view}/*.parquet'").fetchall()
        assert (len(archived), {run for (run,) in archived}) == (rows, gone)
    assert cli("evidence", "--dataset", "report", "--out", tmp_path / "pack.zip").status == 0
    for what in ([tmp_path / "pack.zip"], []):
        status, said, _ = cli("verify", *what, "--since", tmp_path / "heads")
        assert status == 0, said
    assert "5 runs dropped" in said


@pytest.mark.parametrize("seed", repeats(0, 1, 2))
def test_a_pruned_ledger_goes_on_as_a_whole_one_does(cli, tmp_path, seed):
    events, heads, rng = stories.story(seed, runs=60).events, "", random.Random(seed)
    starts = [place for place, event in enumerate(events) if event["type"] == "start"]
    for start, stop in zip([0, starts[25], starts[45]], [starts[25], starts[45], len(events)], strict=True):
        cli.emit(*events[start:stop])
        cli("emit", tmp_path / "events.jsonl", "--url", tmp_path / "whole")
        heads += cli("head").out
        assert cli("prune", "--before", events[stop - 1 - rng.randrange(5)]["time"]).status == 0
    for sql in (stories.VIEWS[view] for view in ("datasets", "alerts", "jobs")):
        found, expected = (
            sorted(cli.json("sql", sql, "--url", url), key=repr) for url in (cli.folder, tmp_path / "whole")
        )
        assert found == expected
    assert cli.json("plan") == cli.json("plan", "--url", tmp_path / "whole")
    (tmp_path / "heads").write_text(heads)
    assert (len(runs(cli)) < 45, cli("verify", "--since", tmp_path / "heads").status) == (True, 0)


def test_a_read_of_another_level_and_a_named_input_keep_what_they_took(cli):
    cli.emit(*(event for day in range(4) for event in load(day, partition="day=1/region=eu")))
    at = datetime.now(UTC).replace(hour=1) - timedelta(days=500)
    summed = shop.point("in", {"count": 100}, reads="orders", partition="day=1")
    named = {"type": "lineage", "inputs": ["orders"], "outputs": ["copy"]}
    cli.emit(*shop.run("sum", "sum", [summed], at), *shop.run("copy", "copy", [named], at + timedelta(days=1)))
    assert cli("prune", "--before", "365d").status == 0
    assert runs(cli) == {"load-0", "sum", "load-1", "copy", "load-3"}


def test_a_stream_keeps_its_verdicts_and_loses_its_keys(cli):
    def audit(day, stored, **fields):
        span = {"lane": "t/0", "from": day * 1000, "to": day * 1000 + 1000, "expected": {"count": 1000}}
        point = shop.point("stored", {"count": stored}, reads="pay", span=span, **fields)
        return shop.run(f"audit-{day}", "audit", [point], datetime.now(UTC) - timedelta(days=500 - day))

    for events in (
        audit(0, 1000),
        audit(1, 999, info={"records": [[1001, "ann.secret", "missing"]]}),
        audit(2, 1000),
        audit(3, 1000),
    ):
        cli.emit(*events)
    verdicts = "select from_offset, to_offset, state from spans union all select 0, audited_to, trust from streams"
    before = sorted(cli.rows(verdicts))
    assert {"span", "stream", "state.sqlite"} <= set(holders(cli.folder, "ann.secret"))
    assert cli("redact", "audit-1", "--reason", "personal data").status == cli("prune", "--before", "0s").status == 0
    assert (runs(cli), sorted(cli.rows(verdicts))) == ({"audit-1", "audit-3"}, before)
    cli.emit(*audit(500, 1000))
    assert (holders(cli.folder, "ann.secret"), cli("verify").status) == ([], 0)


def test_a_replay_brings_nothing_back(cli):
    untimed = [event for name in ("first", "second") for event in shop.leaking(name, "untimed", lost=0)]
    history = [*days(0, lost=1), *days(1, 2), *untimed]
    assert cli.emit(*history)("prune", "--before", "0s").status == 0
    left, before = runs(cli), present(cli)
    cli.emit(*history, *shop.leaking("third", "other", lost=0))
    assert (left, runs(cli) - left, present(cli)[0][:2]) == ({"load-2", "second"}, {"third"}, before[0][:2])
    assert cli.rows("select run, body from strays order by 1") == [("first", ""), ("load-0", ""), ("load-1", "")]
    assert cli("verify").status == 0


@pytest.mark.parametrize(
    "step",
    [
        "audit.gaps._close",
        "store.duckdb_file.put_in_place",
        *repeats("retention.dropping.sync", "retention.choosing.orders", "store.amendment.Amendment.add"),
    ],
)
def test_one_that_is_killed_loses_nothing_and_is_finished_by_the_next(cli, tmp_path, step):
    cli.emit(*days(0, 1, 2, 499))
    killed_at(step, "prune", "--before", "365d", "--archive", tmp_path / "archive", "--url", cli.folder)
    assert (cli("verify").status, cli("prune", "--before", "365d").status, cli("verify").status) == (0, 0, 0)
    archived = duckdb.sql(f"select run from '{tmp_path}/archive/runs/*.parquet' order by 1").fetchall()
    assert (runs(cli), archived) == ({"load-499"}, [("load-0",), ("load-1",), ("load-2",)])


@pytest.mark.parametrize("run", ["old-0", "load-499"])
def test_a_horizon_is_no_cover_for_dropping_more(cli, run):
    cli.emit(*days(0, 1, 498), *days(0, job="old", writes="old"))
    assert cli("prune", "--before", "365d").status == 0
    cli.emit(*days(499))("head")
    with duckdb.connect(cli.folder / "ledger.duckdb") as db:
        for table in ("event", "check", "seal"):
            db.execute(f'delete from entry."{table}" where run = ?', [run])
    assert f"run {run}: its seal was dropped" in cli("verify").out
    with closing(sqlite3.connect(cli.folder / "audit.sqlite")) as db, db:
        db.execute("insert into gaps select 'seals', place, place + 1, hash from seals where label = ?", [run])
        db.execute("delete from seals where label = ?", [run])
    assert cli("verify").status == 1
    status, _, said = cli("prune", "--before", "1d")
    assert (status, "does not verify" in said) == (2, True)


@pytest.mark.parametrize("before", ["365", "soon", "2999-01-01"])
def test_a_horizon_that_could_be_a_slip_is_refused(cli, before):
    status, _, said = cli.emit(*days(0, 1))("prune", "--before", before)
    assert (status, "--before" in said, len(runs(cli))) == (2, True, 2)


@pytest.mark.integration
def test_a_server_prunes_by_itself_and_for_an_admin(cli, tmp_path):
    cli.emit(*days(0, 1, 400, 499))
    options = ["--keep", "365d", "--archive", tmp_path / "archive"]
    with serving(cli.folder, options=options, TALLYSTICK_TOKENS=TOKENS) as server:
        wait_for(lambda: server.sql("select runs from horizons where is_done") == [[2]], "the first prune")
        asked = {"before": "2001-01-01T00:00:00Z"}
        for who, archive in (("job", None), ("operator", str(tmp_path))):
            assert (
                server.http.post("/api/v1/prune", json=asked | {"archive": archive}, headers=bearer(who)).status_code
                == 403
            )
        assert "Dropped 1 run " in cli("prune", "--before", "30d").out
        assert (runs(cli), cli("verify").status) == ({"load-499"}, 0)
    assert duckdb.sql(f"select count(*) from '{tmp_path}/archive/runs/*.parquet'").fetchall() == [(3,)]


@pytest.mark.integration
@pytest.mark.timeout(600)
def test_on_kafka_every_server_and_worker_follows(cli, unstarted_stack):
    stack, secret = unstarted_stack.start(), "ann.secret@example.com"
    failed = shop.run(
        "leak", "leak", [shop.point("out", {"count": 1}, writes="people")], outcome="failed", error=secret
    )
    stack.post([*days(*range(6)), *failed])
    heads = cli("head", "--url", stack.url).out
    for command in (["prune", "--before", "365d"], ["redact", "leak", "--reason", "personal data"]):
        assert (outcome := cli(*command, "--url", stack.url)).status == 0, outcome
    ((alert,),) = stack.sql("select alert from alerts")
    stack.post([*days(*range(6)), *failed, {"type": "acknowledge", "alert": alert, "reason": "seen"}])
    stack.await_entries("alerts", state="acknowledged", message="[redacted]")
    expected = [["leak", None], ["load-5", None]]
    assert cli("gate", "load-5", "--wait", "60", "--url", stack.url).status == 0
    assert stack.sql("select run, error from runs order by 1") == expected
    stack.server.stop()
    stack.ledger = stack.folder / "second"
    stack.start_server().wait()
    stack.wait_for(lambda: stack.sql("select run, error from runs order by 1") == expected, "a new server to follow")
    (stack.folder / "heads").write_text(heads + cli("head", "--url", stack.url).out)
    pack = stack.folder / "pack.zip"
    assert cli("evidence", "--dataset", "people", "--out", pack, "--url", stack.url).status == 0
    for what in ([pack], ["--url", stack.url]):
        status, said, _ = cli("verify", *what, "--since", stack.folder / "heads")
        assert (status, "was redacted" in said) == (0, True), said
    stack.wait_for(lambda: not holders(stack.ledger, secret), "the text to leave the files")
