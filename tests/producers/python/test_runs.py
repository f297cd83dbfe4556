import signal
import subprocess
import sys
from datetime import date
from decimal import Decimal

import numpy as np
import pytest

import tallystick
from tallystick.delivery.spool import Reader
from tests.support.kafka import wait_for
from tests.support.sdk import checkpoint, inbox, job, kinds, verdicts


def count(run, name, rows, **step):
    return run.checkpoint(name, measures={"count": rows}, **step)


def test_every_event_is_valid_numbered_and_heard_by_the_listeners(tmp_path, events):
    with tallystick.run(
        "load", url=tmp_path, partition={"day": date(2026, 3, 1), "a": 1}, listeners=events.append
    ) as run:
        first = count(run, "first", 3, reads="in", version=7)
        run.info(owner="ops", odd=[float("nan"), Decimal("1.10"), np.int64(4), "\udcff", {1: date(2026, 3, 1)}])
        run.lineage(inputs="in", outputs=["out"], sql="select 1")
        count(run, "second", np.int64(3), tolerance={"count": 1}, appends="out")
    assert inbox(tmp_path) == events
    assert kinds(events) == ["start", "checkpoint", "info", "lineage", "checkpoint", "end"]
    assert [(e["seq"], e["job"], e["run"]) for e in events] == [(seq, "load", run.id) for seq in range(1, 7)]
    assert (events[0]["partition"], events[0]["overdue_after"], events[0]["lost_after"]) == (
        "a=1/day=2026-03-01",
        60,
        3600,
    )
    assert events[2]["values"]["odd"] == ["nan", "1.10", 4, "\\udcff", {"1": "2026-03-01"}]
    assert (events[1]["after"], events[4]["after"]) == ([], [first.id])
    assert events[-1]["emitters"] == {events[0]["emitter"]: 6}


def test_after_defaults_as_in_the_ledger(run):
    for rows in (10, 20):
        count(run, "extracted", rows)
        rejects = count(run, "rejects", 1, expect="subset")
        loaded = count(run, "loaded", rows - 1, plus="rejects")
        assert verdicts(rejects) == verdicts(loaded) == {"count": True}
    assert verdicts(count(run, "read", 5, reads="other")) == verdicts(count(run, "aside", 7, frame="other")) == {}
    assert verdicts(count(run, "union", 12, after=["read", "aside"])) == {"count": True}
    assert not any(check.ok is False for c in run.checkpoints for check in c.checks)


def test_plain_checkpoints_take_renamed_columns(run):
    run.checkpoint("a", measures={"sum(amt)": "1.50", "abs_sum(amt)": 2})
    renamed = run.checkpoint("b", measures={"sum(amount)": 1.5, "abs_sum(amount)": "2"}, renames={"amt": "amount"})
    assert verdicts(renamed) == {"sum(amount)": True, "abs_sum(amount)": True}


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"measures": {"count": None}}, "None is not a value"),
        ({"measures": {"count": -1}}, "not a whole number"),
        ({"measures": {"sum(x)": "1,000"}}, "not a number"),
        ({"measures": ["count"]}, "Give a frame"),
        ({"write": "x"}, "Did you mean 'writes'"),
        ({"reads": "x", "writes": "y"}, "only one of reads and writes"),
        ({"expect": "fewer"}, "expect must be"),
        ({"tolerance": "-1"}, "tolerance must be"),
        ({"shard": 3, "shards": 2}, "shard counts from 1"),
        ({"after": [3]}, "take checkpoints"),
        ({"writes": ""}, "writes must have"),
    ],
)
def test_what_the_ledger_would_reject_is_refused_and_leaves_no_gap(run, events, options, says):
    with pytest.raises((ValueError, TypeError), match=says):
        run.checkpoint("bad", **{"measures": {"count": 1}} | options)
    count(run, "good", 1)
    assert [event["seq"] for event in events] == [1, 2]


def test_a_checkpoint_of_another_run_cannot_be_followed(run):
    with tallystick.run("other") as other, pytest.raises(ValueError, match="another run"):
        count(other, "b", 1, after=count(run, "a", 1))


def test_notes_that_are_too_large_do_not_cost_the_figures(run, tmp_path):
    count(run, "big", 1, info={"text": "x" * 2_000_000})
    assert checkpoint(inbox(tmp_path / "ledger"), "big")["measures"] == {"count": "1"}


def test_raise_sends_the_checkpoint_and_fails_the_run(events):
    with (
        pytest.raises(tallystick.Mismatch),
        tallystick.run("job", on_mismatch="raise", listeners=[events.append]) as run,
    ):
        count(run, "extracted", 10)
        count(run, "near enough", 9, tolerance="10%")
        count(run, "loaded", 8)
    assert checkpoint(events, "loaded")
    assert events[-1]["outcome"] == "failed"
    assert (
        events[-1]["error"]
        == "Mismatch: Checkpoint 'loaded' does not balance with 'near enough': count is 8, expected 9."
    )


def test_the_end_comes_once_and_nothing_follows_it(run, events, caplog):
    assert run.end() is True
    run.end("failed")
    count(run, "late", 1)
    run.info(late=True)
    assert kinds(events) == ["start", "end"]
    assert len(caplog.records) == 1


def test_a_listener_can_fail_or_send_without_harm(events, caplog):
    def meddle(event):
        if event["type"] == "checkpoint":
            run.info(seen=event.pop("name"))
        raise RuntimeError("oops")

    with tallystick.run("job", listeners=[meddle, events.append]) as run:
        count(run, "a", 1)
    assert (kinds(events), events[1]["name"]) == (["start", "checkpoint", "info", "end"], "a")
    assert len(caplog.records) == 1


def test_heartbeats_flow_while_the_job_is_silent_and_stop_at_its_end(tmp_path, events):
    with tallystick.run("job", url=tmp_path, overdue_after=0.01, listeners=[events.append]):
        wait_for(lambda: len(events) > 3, "heartbeats")
    assert inbox(tmp_path) == events
    assert "seq" not in events[1]
    assert (events[-1]["type"], events[-1]["seq"]) == ("end", 2)


@pytest.mark.parametrize(
    ("code", "status", "outcome", "error"),
    [
        ("with run: pass", 0, "succeeded", None),
        ("with run: 1 / 0", 1, "failed", "ZeroDivisionError: division by zero"),
        ("with run: sys.exit()", 0, "succeeded", None),
        ("with run: sys.exit(3)", 3, "failed", "exit status 3"),
        ("with run: signal.raise_signal(signal.SIGINT)", -signal.SIGINT, "aborted", "KeyboardInterrupt"),
        (
            "with run: os.kill(os.getpid(), signal.SIGTERM); time.sleep(60)",
            -signal.SIGTERM,
            "aborted",
            "stopped by SIGTERM",
        ),
        (
            "signal.signal(15, lambda *_: sys.exit(0))\nwith run: os.kill(os.getpid(), 15); time.sleep(60)",
            0,
            "succeeded",
            None,
        ),
        ("pass", 0, "succeeded", None),
        ("raise KeyError('k')", 1, "failed", "KeyError: 'k'"),
        ("sys.exit(3)", 3, "failed", "exit status 3"),
        ("sys.exit(0)", 0, "succeeded", None),
        ("try: sys.exit(3)\nexcept SystemExit: pass", 0, "succeeded", None),
        ("raise SystemExit(3)", 3, "aborted", "SystemExit was raised"),
    ],
)
def test_the_end_is_sent_however_the_job_ends(tmp_path, code, status, outcome, error):
    start = f"run = tallystick.run('job', url={str(tmp_path)!r}, listeners=[lambda e: print(e['type'], flush=True)])\n"
    process = job("signal.signal(signal.SIGINT, signal.default_int_handler)\n" + start + code)
    assert process.communicate()[0].split() == ["start", "end"]
    end = inbox(tmp_path)[-1]
    assert (process.returncode, end["outcome"]) == (status, outcome)
    assert end.get("error", "").startswith(error) if error else "error" not in end
    assert Reader(tmp_path / "inbox").dead_runs() == []


def test_sigterm_in_the_middle_of_events_leaves_no_gap(tmp_path):
    process = job(f"""
        runs = [tallystick.run(name, url={str(tmp_path)!r}) for name in "ab"]
        print(flush=True)
        while True:
            runs[0].info(busy=True)
    """)
    process.stdout.readline()
    process.terminate()
    process.communicate()
    for name in "ab":
        events = [event for event in inbox(tmp_path) if event["job"] == name]
        assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
        assert kinds(events).index("end") == len(events) - 1


def test_the_process_is_as_it_was_after_the_last_run():
    before = signal.getsignal(signal.SIGTERM), sys.exit
    with tallystick.run("job"):
        pass
    assert (signal.getsignal(signal.SIGTERM), sys.exit) == before


def test_a_killed_job_is_dead_at_once_though_its_forked_child_lives(tmp_path):
    process = job(f"""
        run = tallystick.run("job", url={str(tmp_path)!r})
        if os.fork() == 0:
            print(run.id, flush=True)
        sys.stdin.read()
    """)
    run, reader = process.stdout.readline().strip(), Reader(tmp_path / "inbox")
    assert reader.dead_runs() == []
    process.kill()
    process.wait()
    assert [claim.run for claim in reader.dead_runs()] == [run]
    process.communicate()
    assert kinds(inbox(tmp_path)) == ["start"]


def test_forked_children_add_to_the_run_and_only_the_parent_ends_it(tmp_path):
    process = job(f"""
        import multiprocessing

        def work(shard):
            run.checkpoint("part", measures={{"count": 1}}, shard=shard, shards=20)
            with tallystick.run("inner", url={str(tmp_path)!r}):
                pass

        with tallystick.run("job", url={str(tmp_path)!r}) as run:
            with multiprocessing.get_context("fork").Pool(3) as pool:
                pool.map(work, range(1, 21))
            if os.fork() == 0:
                sys.exit(5)
            os.wait()
            run.checkpoint("all", measures={{"count": 20}}, after="part")
    """)
    assert process.communicate() == ("", "")
    events = [event for event in inbox(tmp_path) if event["job"] == "job"]
    assert sorted(event["seq"] for event in events) == list(range(1, 24))
    assert (kinds(events).count("end"), events[-1]["outcome"], list(events[-1]["emitters"].values())) == (
        1,
        "succeeded",
        [23],
    )
    assert kinds(inbox(tmp_path)).count("end") == 21


def test_importing_and_running_loads_no_engine_and_no_pydantic():
    code = "import sys, tallystick as t; t.run('j').checkpoint('a', measures={'count': 1}); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"pandas", "polars", "pyarrow", "duckdb", "pyspark", "numpy", "pydantic", "kafka", "click"}
