"""Moving a ledger to a real broker, and a new server catching up from it."""

import json

import pytest

from tallystick.delivery import spool
from tallystick_ledger.ingest.kafka import move_records
from tests.ledger.audit import history
from tests.ledger.audit.history import load
from tests.support import stories
from tests.support.fold import at
from tests.support.kafka import wait_for

pytestmark = pytest.mark.integration


def every_row(query):
    views = [view for (view,) in query("show tables")]
    numbered = {"alert_history": "select * exclude (change) from alert_history"}
    return {
        view: sorted(json.dumps(list(r), default=float) for r in query(numbered.get(view, f"from {view}")))
        for view in views
    }


def settle(stack, read, expected):
    try:
        wait_for(lambda: read() == expected, "the same rows", 60)
    except BaseException:
        assert read() == expected, stack.logs()


def test_a_moved_ledger_goes_on_as_if_it_had_stayed(ledger, unstarted_stack, tmp_path):
    stack, events = unstarted_stack, stories.story(5, runs=30).events
    stack.ledger, half = ledger.folder, next(n for n, e in enumerate(events) if n > 90 and e["type"] == "info")
    ledger.emit(*events[:half])
    ((alert,),) = ledger.rows("select alert from alerts where rule = 'run_failed'")
    # An end for the open runs, repeats of sealed runs and of statements, an acknowledgement, and a late event.
    later = [*events[half:], *events[:40], *history.EVENTS[-8:], *load("after", 120, 1000, "5230.10")]
    later += [{"type": "end", "run": "still-open", "seq": 4, "emitters": {"": 4}, "time": at(95)}]
    later += [{"type": "acknowledge", "alert": alert, "reason": "seen", "time": at(200)}]
    later += [{"type": "info", "run": "leaky", "values": {"also": "late"}}]
    stayed = tmp_path / "stayed"
    assert ledger("backup", stayed).status == 0
    (tmp_path / "heads").write_text(ledger("head").out)
    before = every_row(ledger.rows)

    moved = ledger("move", "--kafka", stack.broker, "--prefix", stack.prefix, "--partitions", 3)
    assert moved.status == 0, moved
    stack.start()
    assert every_row(stack.sql) == before
    assert stack.post([json.dumps(event).encode() for event in later])[0] == 202
    (tmp_path / "later").write_text("\n".join(map(json.dumps, later)))
    assert ledger("emit", tmp_path / "later", "--url", stayed).status == 0
    expected = stories.snapshot(lambda sql: [row.values() for row in ledger.json("sql", sql, "--url", stayed)])
    settle(stack, lambda: stories.snapshot(stack.sql), expected)
    assert ledger("verify", "--since", tmp_path / "heads").status == 0
    stack.await_entries("runs", len(expected["seals"]), entry="seal")
    last = {entry["run"]: entry["entry"] for entry in stack.entries("runs")}
    assert (len(last), set(last.values())) == (len(expected["seals"]), {"seal"})

    rows = every_row(stack.sql)
    assert stack.server.stop() == 0
    stack.ledger = tmp_path / "empty"
    stack.start_server().wait()
    settle(stack, lambda: every_row(stack.sql), rows)
    assert f"Verified {len(last)} seals" in ledger("verify", "--url", stack.url).out


def test_a_job_may_write_to_the_folder_all_through_a_move(cli, unstarted_stack):
    stack = unstarted_stack
    with spool.Writer(cli.folder / "inbox") as job:
        job.append(b'{"type":"job","job":"never a repeat"}')
        job.append(b'{"type":"checkpoint","run":"r","name":"a","measures":{"count":2}}')
        assert cli("move", "--kafka", stack.broker, "--prefix", stack.prefix).status == 0
        job.append(b'{"type":"checkpoint","run":"r","name":"b","measures":{"count":1}}')
        job.append(b'{"type":"end","run":"r","emitters":{}}')
    stack.ledger = cli.folder
    stack.start()
    expected = [[3, "unbalanced", 4]]
    settle(stack, lambda: stack.sql("select events, verdict, (select count(*) from events) from seals"), expected)


def test_a_move_that_fails_leaves_nothing_and_can_be_made_again(ledger, unstarted_stack, tmp_path, monkeypatch):
    stack, before = unstarted_stack, every_row(ledger.rows)
    move = ("move", "--kafka", stack.broker, "--prefix", stack.prefix)
    assert ledger("backup", tmp_path / "second").status == 0
    with monkeypatch.context() as patch:
        patch.setattr(move_records, "state", lambda *_: 1 / 0)
        assert "still an embedded ledger" in ledger(*move).err
    assert ledger.emit(*load("meanwhile", 120, 1000, "5230.10"))(*move).status == 0
    assert len(stack.await_entries("runs", 11, entry="seal")) == len(before["seals"]) + 1
    assert "is fed by the Kafka topics" in ledger(*move).err
    assert "already holds records" in ledger(*move, "--url", tmp_path / "second").err
