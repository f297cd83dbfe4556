"""Lineage questions, put to the graph, the SQL macros, the command and the route."""

import csv
import io
import json
import random
import re
from datetime import datetime

import pytest

from tallystick_ledger.queries.lineage import Graph, LiveGraph, Question, formats, load, trace
from tallystick_ledger.queries.lineage.graph import Edge
from tallystick_schemas import intake
from tests.support.fold import at
from tests.support.openlineage import action, table
from tests.support.schedules import HOSTILE
from tests.support.served import serving


def declared(job, inputs, outputs, minute=0):
    return {"type": "job", "job": job, "inputs": inputs.split(), "outputs": outputs.split(), "time": at(minute)}


def ran(job, inputs, outputs, minute=0):
    return declared(job, inputs, outputs, minute) | {"type": "lineage", "run": f"{job}@{minute}"}


SHOP = [ran("load", "raw", "orders"), ran("report", "orders rates", "revenue", 10), declared("mail", "revenue", "", 20)]


def depths(ledger, name, direction, **scope):
    """By name, once the graph and the macro are seen to agree. The macro has a row for each alias."""
    moments = {key: datetime.fromisoformat(value) for key, value in scope.items() if key != "depth"}
    found = trace(load(ledger.database), Question(name, direction, **scope | moments)).nodes.values()
    walked = {other: one.depth for one in found if one.depth for other in (one.node.name, *one.aliases)}
    arguments = "".join(f", {key} := {value!r}" for key, value in scope.items())
    assert sorted(ledger.rows(f"select name, depth from {direction}(?{arguments})", name)) == sorted(walked.items())
    return walked


def test_direction_depth_and_time(ledger):
    ledger.send(*SHOP)
    assert depths(ledger, "revenue", "upstream") == {"report": 1, "orders": 1, "rates": 1, "load": 2, "raw": 2}
    assert depths(ledger, "revenue", "upstream", depth=1) == {"report": 1, "orders": 1, "rates": 1}
    assert depths(ledger, "revenue", "upstream", depth=0) == {}
    assert depths(ledger, "load", "downstream", depth=1) == {"orders": 1, "report": 1}
    assert depths(ledger, "orders", "downstream") == {"report": 1, "revenue": 1, "mail": 2}
    assert depths(ledger, "orders", "downstream", as_of=at(9)) == {}
    assert depths(ledger, "orders", "downstream", as_of=at(10)) == {"report": 1, "revenue": 1}
    assert depths(ledger, "revenue", "upstream", since=at(5)) == {"report": 1, "orders": 1, "rates": 1}


def test_a_declaration_holds_until_the_next(ledger):
    ledger.send(declared("j", "new", "t", 10), declared("j", "", "t", 20), declared("j", "old", "t", 0))
    assert depths(ledger, "t", "upstream", as_of=at(9)) == {"j": 1, "old": 1}
    assert depths(ledger, "t", "upstream", as_of=at(10)) == {"j": 1, "new": 1}
    assert depths(ledger, "t", "upstream") == {"j": 1}


def test_the_steps_of_a_job_keep_their_inputs_apart(ledger):
    ledger.send(*(action("COMPLETE", step=n, inputs=[table(f"in{n}")], outputs=[table(f"out{n}")]) for n in "12"))
    assert depths(ledger, "db:out1", "upstream") == {"ns:app.1": 1, "db:in1": 1}
    assert depths(ledger, "ns:app", "downstream") == {"db:out1": 1, "db:out2": 1}


@pytest.mark.parametrize("seed", range(3))
def test_the_graph_and_the_macros_agree_on_any_tangle(ledger, seed):
    chance, names = random.Random(seed), [f"d{n}" for n in range(14)]

    def some():
        return " ".join(chance.sample(names, chance.randint(1, 2)))

    ledger.send(*(chance.choice([ran, declared])(f"j{n % 12}", some(), some(), n) for n in range(16)))
    ledger.send(*({"type": "dataset", "dataset": name, "aliases": [chance.choice(names)]} for name in names[:2]))
    scopes = [{}, {"depth": 2}, {"as_of": at(9)}, {"since": at(6)}]
    questions = [(chance.choice(["d0", "j3", "j7"]), way, s) for way in ("upstream", "downstream") for s in scopes]
    assert max(len(depths(ledger, name, way, **scope)) for name, way, scope in questions) > 4


def test_a_graph_that_is_kept_equals_one_that_is_read_afresh(ledger):
    live, question = LiveGraph(ledger.database), Question("orders")
    news = [
        *SHOP,
        {"type": "lineage", "run": "nameless", "inputs": ["orders"]},
        {"type": "end", "run": "nameless", "job": "named_late"},
        declared("mail", "orders", "", 30),
        action("START", inputs=[table("t", symlinks={"identifiers": [{"namespace": "hive", "name": "t"}]})]),
        {"type": "dataset", "dataset": "hive:t", "aliases": ["revenue"]},
    ]
    for event in news:
        ledger.send(event)
        assert live.trace(question) == trace(load(ledger.database), question)
    names = {node.name for node in live.trace(question).nodes}
    assert {"named_late", "ns:app.s"} <= names and "nameless" not in names


def chain(names):
    sides = (("input", names[:-1]), ("output", names[1:]))
    return Graph([Edge(f"j{n}", None, name, side, 0, 0) for side, listed in sides for n, name in enumerate(listed)])


def test_a_cycle_of_thousands_needs_no_recursion():
    found = trace(chain([f"d{n % 3000}" for n in range(3001)]), Question("d0"))
    assert [len(loop) for loop in found.cycles] == [len(found.nodes)] == [6000]
    assert len(formats.render(found, "tree").splitlines()) == 2 * (1 + 6001) + 1


def test_a_name_stays_a_name_in_each_format():
    names = [*HOSTILE, 'x"] --> y["', "=1+1", "\x1b[2J", "<b>&amp;#35;"]
    found = trace(chain(names), Question(names[0], "downstream"))
    nodes = 2 * len(names) - 1
    assert [row["name"] for row in json.loads(formats.render(found, "json"))][::2] == names
    assert "'=1+1" in [row[3] for row in csv.reader(io.StringIO(formats.render(found, "csv")))]
    patterns = {
        "tree": r".*",
        "mermaid": r'  n\d+\[\(?"(?:[\w ./:-]|#\d+;)+"\)?\]|  n\d+ --> n\d+',
        "dot": r'  n\d+ \[label="(?:[^"\\]|\\["\\])+", shape=\w+\]|  n\d+ -> n\d+|  rankdir=LR|}',
    }
    for name, count in (("tree", nodes), ("mermaid", 2 * nodes - 1), ("dot", 2 * nodes + 1)):
        lines = formats.render(found, name).splitlines()[1:]
        assert len(lines) == count
        assert [line for line in lines if not (re.fullmatch(patterns[name], line) and line.isprintable())] == []


def test_the_command_says_the_same_with_a_server_as_without(cli):
    cli.emit(*SHOP, ran("fix", "orders a&b=č", "orders", 30), {"type": "end", "run": "load@0", "emitters": {}})
    questions = [
        ["orders"],
        ["a&b=č", "--downstream", "--depth", "0", "--format", "dot"],
        ["orders", "--downstream", "--as-of", at(15).replace("Z", "+00:00"), "--format", "json"],
        ["revenue", "--upstream", "--since", at(5)[:16], "--format", "csv"],
        ["order"],
    ]
    alone = [cli("lineage", *question) for question in questions]
    assert [outcome.status for outcome in alone] == [0, 0, 0, 0, 2]
    assert "job fix (running; reads and writes it)" in alone[0].out and "Cycle" not in alone[0].out
    assert [(row["name"], row["inputs"]) for row in json.loads(alone[2].out)] == [
        ("orders", []),
        ("report", [0]),
        ("revenue", [1]),
    ]
    assert "load" not in alone[3].out and "Did you mean 'orders'?" in alone[4].err
    assert "is not a time such as" in cli("lineage", "orders", "--as-of", "yesterday").err
    with serving(cli.folder) as server:
        assert [cli("lineage", *question) for question in questions] == alone
        server.send([ran("late", "revenue", "board")])
        answer = server.http.get("/api/v1/lineage", params={"name": "board", "direction": "upstream", "depth": 1})
        assert [node["name"] for node in answer.json()] == ["board", "late", "revenue"]
        for given, status in (("name=none", 404), ("name=raw&depth=-1", 400), ("name=raw&as_of=soon", 400), ("", 400)):
            assert server.http.get(f"/api/v1/lineage?{given}").status_code == status


def test_a_job_that_lists_no_datasets_has_those_of_its_sql(ledger):
    def around(minute, **fields):
        ledger.send({"type": "job", "job": "load", "time": at(minute), **fields})
        return [
            [name for (name,) in ledger.rows(f"select name from {way}('load')")] for way in ("upstream", "downstream")
        ]

    assert around(0, sql="insert into t select * from a join b using (id)") == [["a", "b"], ["t"]]
    assert ledger.value("select count(*) from lineage where declared") == 3
    assert around(1, owner="finance") == [["a", "b"], ["t"]]
    assert around(2, sql="-- tallystick dialect: tsql\ndelete from [U]") == [[], ["u"]]
    assert around(3, sql="call load_all()") == [[], []]
    assert around(4, inputs=["listed"]) == [["listed"], []]
    assert around(5, sql="insert into t select * from a") == [["listed"], ["t"]]


def test_the_sender_hears_why_a_jobs_sql_gives_no_lineage():
    (warning,) = intake.read(b'{"type": "job", "job": "load", "sql": "call load_all()"}').warnings
    assert warning.startswith("sql: line 1: what 'CALL load_all()' reads and writes cannot be told")
