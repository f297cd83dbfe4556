import csv
import gzip
import io
import json
import subprocess

import pytest

from tests.support.fold import at, end, point
from tests.support.kafka import wait_for
from tests.support.parts import TALLYSTICK

LEAKY = [point("extracted", 1000, job="load"), point("loaded", 990, writes="orders", version="v1"), end()]
COLUMNS = {
    "events": "id run job type time received body",
    "runs": "run job parent partition status outcome verdict complete started ended sealed info",
    "checkpoints": "run job frame checkpoint dataset partition role time",
    "measures": "run job frame checkpoint dataset partition measure value number time",
    "checks": "run job frame dataset partition checkpoint against measure expected actual difference ok reason",
    "alerts": "alert rule state run job dataset partition checkpoint message raised resolved",
    "datasets": "dataset partition version state run job measures time",
    "versions": "dataset partition version state run job measures time",
    "jobs": "job owner last_run",
    "lineage": "job dataset direction first_seen last_seen",
    "seals": "run outcome verdict complete events root sealed",
    "strays": "kind reason run body received",
}


def test_every_view_has_its_columns_and_rows(cli):
    cli.emit(*LEAKY, point("late", 1))
    for view, columns in COLUMNS.items():
        assert set(cli.json("sql", f"from {view}")[0]) >= set(columns.split()), view
    assert cli.rows("select expected, actual, difference, difference_number, ok from checks") == [
        ("1000", "990", "-10", -10, False)
    ]


def test_a_job_that_is_named_late_is_named_on_every_row(cli):
    cli.emit(point("a", 1, reads="in"), point("b", 1, writes="out")).emit(end(job="load"))
    views = ("events", "runs", "checkpoints", "measures", "checks", "versions", "lineage", "jobs")
    assert cli.rows(" union ".join(f"select job from {view}" for view in views)) == [("load",)]


def test_a_later_declaration_replaces_only_the_fields_that_it_gives(cli):
    cli.emit(
        {"type": "job", "job": "j", "owner": "a", "runbook": "r", "inputs": ["d"]},
        {"type": "job", "job": "j", "owner": "b"},
    )
    assert cli.rows("select owner, runbook, dataset, direction from jobs join lineage using (job)") == [
        ("b", "r", "d", "input")
    ]


def test_emit_keeps_the_good_events_and_names_the_bad_line(cli, tmp_path):
    file = tmp_path / "mixed.jsonl"
    file.write_text(f'{json.dumps(LEAKY[0])}\n\n{{"type":"end"}}\n{json.dumps(LEAKY[1])}\n')
    outcome = cli("emit", file)
    assert (outcome.status, outcome.out) == (1, "2 accepted, 1 rejected\n")
    assert "mixed.jsonl, line 3: rejected: run: is required" in outcome.err
    assert cli.rows("select kind, body, (select count(*) from events) from strays") == [
        ("rejected", '{"type":"end"}', 2)
    ]


LINES = "\n".join(map(json.dumps, LEAKY))


@pytest.mark.parametrize(
    "data",
    [
        ("\ufeff" + LINES.replace("\n", "\r\n") + "\r\n\x1a").encode(),
        LINES.encode("utf-16"),
        LINES.replace("\n", "\r").encode() + b"\n",
        json.dumps(LEAKY, indent=2).encode(),
        gzip.compress(LINES.encode()),
    ],
    ids=["Windows", "UTF-16", "CR", "indented array", "gzip"],
)
def test_emit_reads_files_as_people_save_them(cli, tmp_path, data):
    (tmp_path / "saved").write_bytes(data)
    assert cli("emit", tmp_path / "saved")[:2] == (0, "3 accepted, 0 rejected\n")


def test_a_quiet_pipe_neither_holds_its_events_back_nor_the_ledger(cli):
    with subprocess.Popen([TALLYSTICK, "emit", "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as emit:
        emit.stdin.write(json.dumps(LEAKY[0]).encode() + b"\n")
        emit.stdin.flush()
        wait_for(lambda: cli.rows("select count(*) from events") == [(1,)], "the first event")
        assert emit.communicate(json.dumps(LEAKY[1]).encode())[0] == b"2 accepted, 0 rejected\n"


def test_show_reads_like_a_statement(cli):
    text = cli.emit(*LEAKY)("show", "load").out
    assert "sealed, succeeded, unbalanced" in text
    assert ["count", "990", "1000", "-10", "MISMATCH", "against", "extracted"] in [
        line.split() for line in text.splitlines()
    ]
    (alert,) = cli.json("alerts")
    assert f"tallystick ack {alert['alert']}" in cli("show", alert["alert"][:10]).out


def test_a_balanced_run_that_misread_its_input_does_not_look_green(cli):
    cli.emit(*LEAKY, point("in", 900, "r2", reads="orders"), point("out", 900, "r2"), end("r2"))
    assert "balanced within the run, but 1 of its checks failed" in cli("show", "r2").out
    assert cli.json("runs")[0]["open_alerts"] == "dataset_mismatch"


def test_ack_and_retract_are_recorded(cli):
    alert = cli.emit(*LEAKY).json("alerts")[0]["alert"]
    assert cli("ack", alert, "--reason", "known", "--by", "ops").status == 0
    assert cli.rows("select state, acknowledged_by from alerts") == [("acknowledged", "ops")]
    assert cli("retract", "--dataset", "orders", "--version", "v1", "--reason", "bad load").status == 0
    assert cli.rows("select state from alerts") == [("resolved",)]
    assert cli.rows("select state, (select count(*) from datasets) from versions") == [("retracted", 0)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ack", "abcdef", "--reason", "x"], "no alert 'abcdef'"),
        (["retract", "orders", "v2", "--reason", "x"], "It has v1"),
        (["show", "nothing"], "no run, job or alert"),
        (["emit", "absent.jsonl"], "does not exist"),
        (["gate"], "Give either RUN"),
        (["sql", "selec 1"], "syntax error"),
        (["runs", "--url", "kafka://127.0.0.1:1"], "can only be sent to"),
        (["runs", "--url", "ftp://x"], "ftp"),
    ],
)
def test_a_mistake_exits_2_with_its_cause(cli, arguments, message):
    outcome = cli.emit(*LEAKY)(*arguments)
    assert (outcome.status, message in outcome.err, "Traceback" in outcome.err) == (2, True, False), outcome


def test_users_text_stays_text(cli):
    name = "=1+1'; drop table x; --\x1b[2J"
    cli.emit(point("a", 1, name, job=name), point(name, 0, name))
    assert not any(
        "\x1b" in cli(*arguments).out for arguments in (["runs"], ["alerts"], ["show", name], ["gate", name])
    )
    assert list(csv.reader(io.StringIO(cli("sql", "select run, -5 from runs", "--format", "csv").out)))[1] == [
        "'" + name,
        "-5",
    ]
    assert cli.json("runs", "--job", name)[0]["run"] == name


def good(run, minute=0, outcome="succeeded", **write):
    steps = [point("in", 5, run), point("out", 5, run, **write), end(run, outcome=outcome)]
    return [event | {"job": "j", "time": at(minute)} for event in steps]


def reader(count, minute=10):
    return [point("in", count, "r", reads="d", time=at(minute)), point("out", count, "r"), end()]


GATES = {
    "balanced": (good("r"), ["r"], 0),
    "unbalanced": (LEAKY, ["r"], 1),
    "unbalanced and still running": (LEAKY[:2], ["r"], 1),
    "failed": (good("r", outcome="failed"), ["r", "--allow-unchecked"], 1),
    "running": (good("r")[:2], ["r", "--allow-unchecked"], 3),
    "unknown": (good("r"), ["other"], 3),
    "unchecked": ([LEAKY[0], end()], ["r", "--wait", "100"], 3),
    "unchecked, allowed": ([LEAKY[0], end()], ["r", "--allow-unchecked"], 0),
    "a gap": ([*good("r")[:2], end(emitters={"e": 1}, grace=0)], ["r", "--wait", "30"], 1),
    "sealed while waiting": ([*good("r")[:2], {"type": "end", "run": "r", "grace": 0.3}], ["r", "--wait", "30"], 0),
    "misread": ([*good("w", writes="d"), *reader(4)], ["r"], 1),
    "a stage missing": ([{"type": "job", "job": "j", "requires": ["x"]}, *good("r")], ["r"], 1),
    "no stage missing": ([{"type": "job", "job": "j", "requires": ["in"]}, *good("r")], ["r"], 0),
    "a good dataset": ([*good("w", writes="d"), *reader(5)], ["--dataset", "d"], 0),
    "a disputed dataset": ([*good("w", writes="d"), *reader(4)], ["--dataset", "d"], 1),
    "rewritten since": ([*good("w", writes="d"), *reader(4), *good("x", 20, writes="d")], ["--dataset", "d"], 0),
    "from an unbalanced run": (LEAKY, ["--dataset", "orders"], 1),
    "suspect": (good("w", outcome="failed", writes="d"), ["--dataset", "d"], 1),
    "suspect under a later append": (
        [*good("v", writes="d"), *good("w", 5, "failed", appends="d"), *good("x", 9, appends="d")],
        ["--dataset", "d"],
        1,
    ),
    "an earlier append lost rows": (
        [
            point("in", 5, "w", time=at(0)),
            point("out", 4, "w", appends="d", time=at(0)),
            end("w"),
            *good("x", 9, appends="d"),
        ],
        ["--dataset", "d"],
        1,
    ),
    "being written": (good("w", writes="d")[:2], ["--dataset", "d"], 3),
    "another partition is suspect": (
        [*good("w", writes="d", partition="a"), *good("x", 5, "failed", writes="d", partition="b")],
        ["--dataset", "d", "--partition", "a"],
        0,
    ),
    "never written": (good("r"), ["--dataset", "d"], 3),
}


@pytest.mark.parametrize(("events", "arguments", "status"), GATES.values(), ids=GATES)
def test_gate(cli, events, arguments, status):
    outcome = cli.emit(*events)("gate", *arguments)
    assert outcome.status == status, outcome
