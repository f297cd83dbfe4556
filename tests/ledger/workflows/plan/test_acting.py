"""Skipping what is current, and carrying out a plan, with real programs."""

import json
import subprocess
import sys

import polars
import pytest

import tallystick
from tallystick import code
from tallystick.settings import resolve_url
from tallystick.staleness import ask
from tallystick_examples.month.story import Month
from tests.support.kafka import free_port
from tests.support.parts import TALLYSTICK
from tests.support.planning import rows

JOB = """
import sys, tallystick, helper
with tallystick.run("use") as run:
    if not run.skip_if_current():
        run.checkpoint("in", measures={"count": 1}, reads="raw", partition=run.partition)
        print("worked")
"""


def drop(cli, name, fingerprint, partition="d1"):
    write = {"type": "checkpoint", "name": "out", "writes": "raw", "measures": rows(1, fingerprint), "job": "drop"}
    cli.emit(write | {"run": name, "partition": partition}, {"type": "end", "run": name, "emitters": {}})


def called(*arguments, cwd):
    return subprocess.run([TALLYSTICK, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, check=False)


def test_exec_skips_until_an_input_a_script_or_the_command_line_changes(cli, tmp_path):
    def works(*more):
        options = ["--job", "use", "--partition", "d1", "--input", "raw", "--if-stale"]
        done = called("exec", *options, "--", "sh", "job.sh", *more, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout == "worked\n"

    (tmp_path / "job.sh").write_text("echo worked")
    drop(cli, "a", 1)
    assert works()
    drop(cli, "b", 1)
    assert not works()
    drop(cli, "c", 2)
    assert works()
    (tmp_path / "job.sh").write_text("echo worked # tidier")
    assert works()
    assert works("--fast")
    assert cli.rows("select count(*) from runs where skipped") == [(1,)]
    assert (cli.json("plan"), cli.json("alerts"), cli("stale", "use", "--partition", "d1").status) == ([], [], 1)


def test_the_sdk_skips_inside_exec_and_sees_a_change_to_a_module_that_it_imports(cli, tmp_path):
    def output(partition):
        done = called("exec", "--job", "use", "--partition", partition, "--", sys.executable, "job.py", cwd=tmp_path)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    (tmp_path / "job.py").write_text(JOB)
    (tmp_path / "helper.py").write_text("RATE = 1")
    drop(cli, "a", 1)
    drop(cli, "b", 1, "d2")
    assert [output("d1"), output("d2"), output("d1")] == ["worked\n", "worked\n", ""]
    (tmp_path / "helper.py").write_text("RATE = 22")
    assert output("d2") == "worked\n"
    assert [(row["partition"], row["cause"]) for row in cli.json("plan")] == [("d1", "code")]


@pytest.mark.parametrize("kind", ["http", "kafka"])
def test_with_no_answer_the_work_is_done(kind, caplog):
    assert ask(resolve_url(f"{kind}://127.0.0.1:{free_port()}"), {"job": "j"})
    assert "j will run" in caplog.text


def test_a_job_can_ask_for_just_the_late_records(cli):
    def land(ids):
        with tallystick.run("drop") as run:
            run.checkpoint("out", frame := polars.DataFrame({"id": ids}), key="id", writes="raw")
        return frame

    with tallystick.run("use") as run:
        assert (run.staleness().reasons, run.staleness().records) == (["it has not run before"], None)
        run.end("succeeded")
    first = land([1, 2])
    with tallystick.run("use") as run:
        run.checkpoint("in", first, reads="raw")
    second = land([1, 2, 3, 4])
    with tallystick.run("use") as run:
        records = run.staleness().records
        assert [row["change"] for row in cli.json("stale", "use", "--keys")] == ["late", "late"]
    assert tallystick.find(second, "id", [record.key for record in records])["id"].to_list() == [3, 4]


@pytest.mark.parametrize(
    ("one", "other", "same_code", "same_parameters"),
    [
        ("sh job.sh 2026-01-01", "sh job.sh 2026-01-02", True, True),
        ("sh job.sh --file=in/20260101.csv", "sh job.sh --file=in/20260102.csv", True, True),
        ("sh job.sh", "sh job.sh --fast", True, False),
        ("sh job.sh", "sh other.sh", False, False),
        ("true", "false", False, False),
    ],
)
def test_the_code_of_a_command_leaves_out_its_partition(one, other, same_code, same_parameters, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("job.sh", "other.sh"):
        (tmp_path / name).write_text(name)
    first, second = code.of_command(one.split(), "2026-01-01"), code.of_command(other.split(), "2026-01-02")
    assert (first[0] == second[0], first[1] == second[1]) == (same_code, same_parameters)


def test_a_failure_stops_only_what_is_below_it_and_a_partition_stays_text(cli, tmp_path):
    hostile = "$(touch pwned) 'x\""
    for job, edge in (("bad", "--output"), ("below", "--input")):
        called("exec", "--job", job, edge, "t", "--", "true", cwd=tmp_path)
    cli.emit(*({"type": kind, "run": "r", "job": "good", "partition": hostile} for kind in ("start", "end")))
    jobs = {"bad": {"command": "exit 7"}, "below": {"command": "touch below"}}
    jobs["good"] = {"partition_command": 'printf %s "{partition}" > good'}
    (tmp_path / "o.yaml").write_text(json.dumps({"jobs": jobs}))
    done = called("plan", "--run", "--overrides", "o.yaml", "--if-changed", "bad", "--if-changed", "good", cwd=tmp_path)
    assert done.returncode == 1, done
    assert "bad: failed with exit status 7" in done.stdout
    assert (tmp_path / "good").read_text() == hostile
    assert not (tmp_path / "below").exists()
    assert not (tmp_path / "pwned").exists()


def test_the_month_is_repaired_in_four_runs_and_equals_a_full_rebuild(cli, tmp_path):
    month = Month(tmp_path, days=5, rows_a_day=50)
    month.land()
    month.build_all()
    before = month.warehouse()
    month.disturb()
    done = called("plan", "--run", "--parallel", 2, "--overrides", month.overrides(), cwd=tmp_path)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Ran 4, and 3 more turned out to be current.")
    repaired = month.warehouse()
    month.build_all()
    assert before != repaired == month.warehouse()
    assert cli.json("alerts") == cli.json("plan") == []
