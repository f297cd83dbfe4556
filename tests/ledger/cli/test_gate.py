"""The gate, and the commands that open it."""

import re
import zipfile

import pytest

from tallystick_ledger.cli.commands.gate import Question
from tallystick_ledger.client.connection import connect
from tallystick_ledger.queries import gate
from tests.support.fold import end, point
from tests.support.loads import LOSS, copy, load, run


def statuses(cli, *questions):
    return [cli("gate", *question.split()).status for question in questions]


def plan(cli):
    return [(row["job"], row["partition"], row["cause"]) for row in cli.json("plan")]


def test_a_loss_shuts_every_gate_below_it_until_each_is_built_again(cli, tmp_path):
    cli.emit(*LOSS, *copy("mid/1", 10, 9, "a", "b"), *copy("report/1", 20, 9, "b", "c"))
    assert statuses(cli, "--dataset c", "--dataset c --allow-unchecked", "report/1", "report") == [1, 1, 1, 1]
    assert "c is tainted: it is built from a, which is broken: in run load/1" in cli("gate", "--dataset", "c").out
    assert cli("evidence", "--dataset", "c", "--out", tmp_path / "pack.zip").status == 0
    assert "The data is tainted." in zipfile.ZipFile(tmp_path / "pack.zip").read("report.html").decode()
    cli.emit(*load("load/2", 30, 10, 10), *copy("mid/2", 40, 10, "a", "b"))
    assert (statuses(cli, "--dataset b", "--dataset c"), plan(cli)) == ([0, 1], [("report", None, "input")])
    assert cli.emit(*copy("report/2", 50, 10, "b", "c"))("gate", "--dataset", "c").out == "Pass: c\n"


def test_a_job_whose_output_is_tainted_is_not_current_though_its_input_holds_the_same(cli):
    cli.emit(*load("load/1", 0, 10, 9, version="v1"), *copy("m/1", 10, 9, "a", "b"))
    cli.emit(*load("load/2", 20, 9, 9, version="v1"))
    assert plan(cli) == [("m", None, "trust")]
    assert (cli("stale", "m").status, cli.emit(*copy("m/2", 30, 9, "a", "b"))("stale", "m").status) == (0, 1)


def test_a_backfill_is_judged_and_planned_by_the_day(cli):
    days = [(point("in", 5), point("out", n, writes="a", partition=day)) for day, n in (("d=1/r=x", 5), ("d=2/r=x", 4))]
    cli.emit(*run("j/1", 0, *days[0], *days[1]))
    asked = ["--dataset a", *(f"--dataset a --partition {name}" for name in ("d=1/r=x", "d=1", "d=2", "d=3"))]
    assert (statuses(cli, *asked), plan(cli)) == ([1, 0, 0, 1, 3], [("j", "d=2/r=x", "failed")])


def test_a_parent_is_as_good_as_its_children(cli):
    cli.emit(*run("dag/1", 0), *run("task/1", 1, point("a", 5), outcome="failed", parent="dag/1"))
    assert statuses(cli, "dag/1 --allow-unchecked") == [1]
    cli.emit(*run("task/2", 2, point("a", 5), point("b", 5), parent="dag/1"))
    assert statuses(cli, "dag/1") == [0]
    cli.emit(*run("inner/1", 3, point("a", 5), point("b", 4), parent="task/2"))
    assert statuses(cli, "dag/1") == [1]


def test_strict_objects_to_a_filter_with_no_bound(cli):
    cli.emit(*load("j/1", 0, 9, 5, expect="subset"), *copy("m/1", 10, 5, "a", "b"))
    cli.emit(*load("k/1", 0, 9, 8, dataset="c", expect="subset", tolerance="2"))
    assert statuses(cli, "--dataset b", "--dataset b --strict", "m/1 --strict", "--dataset c --strict") == [0, 3, 3, 0]


@pytest.mark.parametrize(
    ("later", "note"),
    [
        (load("load/2", 20, 12, 12), "b is out of date: input a changed"),
        (run("m/2", 20, outcome="failed"), "a later run of m, m/2, failed before it wrote b"),
    ],
)
def test_content_that_is_out_of_date_passes_with_a_note(cli, later, note):
    cli.emit(*load("load/1", 0, 10, 10), *copy("m/1", 10, 10, "a", "b"))
    assert statuses(cli, "--dataset b --current") == [0]
    assert cli.emit(*later)("gate", "--dataset", "b")[:2] == (0, f"Pass: b\n  {note}\n")
    assert statuses(cli, "--dataset b --current", "m/1 --current") == [1, 1]


def test_max_age(cli):
    cli.emit(*load("old/1", 0, 5, 5), point("in", 5), point("out", 5, writes="b"), end())
    assert statuses(cli, *(f"--dataset {name} --max-age 26h" for name in "ab"), "r --max-age soon") == [1, 0, 2]


@pytest.mark.parametrize(("last_step", "status"), [(end("first"), 0), (end("first", outcome="failed"), 1)])
def test_waiting_is_for_the_runs_that_were_open(cli, last_step, status):
    def opens(name):
        return point("in", 5, name), point("out", 5, name, writes="a")

    def ask():
        with connect(cli.folder) as ledger:
            return gate.exit_status(question.ask(ledger), allow_unchecked=False)

    question = Question(None, "a", None, is_strict=False, must_be_current=False, max_age=None)
    cli.emit(*opens("first"))
    assert ask() == 3
    cli.emit(*opens("second"))
    assert ask() == 3
    cli.emit(last_step)
    assert (ask(), statuses(cli, "--dataset a")) == (status, [3])


def test_a_plain_ack_opens_nothing_and_the_gate_says_what_would(cli):
    cli.emit(*LOSS, *load("load/2", 10, 5, 4, dataset="b", partition="1"))
    assert cli("ack", "--job", "load", "--reason", "seen").out.count("Acknowledged") == 2
    shut = cli("gate", "--dataset", "a")
    assert (shut.status, "is acknowledged, which changes no trust" in shut.out) == (1, True)
    assert cli(*re.search(r"tallystick (ack .*)", shut.out)[1].split(), "--by", "ops").status == 0
    assert "a is accepted by ops: WHY" in cli("gate", "--dataset", "a").out
    assert statuses(cli, "--dataset a", "--dataset b") == [0, 1]


def test_a_resolved_alert_can_be_accepted_for_what_is_still_tainted(cli):
    cli.emit(*LOSS, *copy("m/1", 10, 9, "a", "b"), *load("load/2", 20, 10, 10))
    assert cli("ack", "--accept", cli.rows("select alert from alerts")[0][0], "--reason", "immaterial").status == 0
    assert cli.rows("select dataset, trust from datasets order by all") == [("a", "sound"), ("b", "accepted")]


def test_unchecked_content_can_be_accepted(cli):
    cli.emit(point("out", 5, writes="a"), end())
    assert cli("ack", "--accept", "--dataset", "b", "--reason", "x").status == 2
    assert (statuses(cli, "--dataset a"), cli("ack", "--accept", "--dataset", "a", "--reason", "x").status) == ([3], 0)
    assert statuses(cli, "--dataset a") == [0]


def test_a_bad_append_is_to_be_rebuilt_or_retracted_and_not_run_again(cli):
    cli.emit(*load("make/1", 0, 1, 1), *load("add/1", 10, 5, 4, "appends"), *load("add/2", 20, 5, 5, "appends"))
    assert plan(cli) == [("add", None, "rebuild")]
    assert cli("retract", "--run", "add/1", "--reason", "bad file").status == 0
    assert (statuses(cli, "--dataset a"), cli.rows("select state from alerts")) == ([0], [("resolved",)])
    assert "no write left" in cli("retract", "--run", "add/1", "--reason", "again").err


def test_retracting_a_run_leaves_another_runs_write_of_the_same_version(cli):
    cli.emit(*load("j/1", 0, 5, 5, version="v"), *load("j/2", 10, 3, 3, version="v"))
    assert cli("retract", "--run", "j/2", "--reason", "a trial").status == 0
    assert cli.rows("select run, trust from datasets") == [("j/1", "sound")]
