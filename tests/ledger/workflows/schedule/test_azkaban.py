"""Against Azkaban's documented rules, and a stand-in for its web server. No real Azkaban runs here."""

import io
import json
import re
import shlex
import subprocess
import threading
import zipfile
from email import message_from_bytes
from graphlib import TopologicalSorter
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl

import pytest
import yaml

from tallystick_ledger.notify.outbox import Message, Retry
from tallystick_ledger.workflows.schedule.engines import azkaban
from tests.support.schedules import HOSTILE, SHOP_EDGES, facts, hostile, overrides, recorder, saved, shop, workflow


def flows_of(content):
    """The nodes of each flow, in an order to run them in, if an upload would accept the zip."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    (project,) = [name for name in archive.namelist() if name.endswith(".project")]
    assert yaml.safe_load(archive.read(project)) == {"azkaban-flow-version": 2.0}
    flows = {}
    for member in (name for name in archive.namelist() if name.endswith(".flow")):
        listed = yaml.safe_load(archive.read(member))["nodes"]
        nodes = {node["name"]: node for node in listed}
        assert len(nodes) == len(listed) and "ROOT" not in nodes and len(member) <= 128
        assert all(re.fullmatch(r"[\w-]{1,128}", name) and node["type"] == "command" for name, node in nodes.items())
        order = TopologicalSorter({name: node.get("dependsOn", []) for name, node in nodes.items()}).static_order()
        flows[member.removesuffix(".flow")] = [nodes[name] for name in order]
    return flows


def execute(content, folder):
    zipfile.ZipFile(io.BytesIO(content)).extractall(folder)
    for node in (node for nodes in flows_of(content).values() for node in nodes):
        for line in (value for key, value in node["config"].items() if key.startswith("command")):
            assert "$" not in line and "\\" not in line
            subprocess.run(shlex.split(line), cwd=folder, check=True, capture_output=True)


def test_a_flow_has_the_order_the_gates_and_the_settings():
    jobs = {"*": {"command": "load {job}"}, "eu": {"gate": True, "retries": 2, "retry_delay": "1m", "timeout": "1h"}}
    nodes = flows_of(azkaban.render(workflow(shop(), jobs=jobs)).content)["tallystick"]
    assert sorted((writer, node["name"]) for node in nodes for writer in node.get("dependsOn", [])) == SHOP_EDGES
    assert next(node["config"] for node in nodes if node["name"] == "eu") == {
        "command": "tallystick gate --dataset dim.customer --wait 120",
        "command.1": "tallystick gate --dataset dim.product --wait 120",
        "command.2": "timeout -k 30 3600 tallystick exec --job eu -- sh -c 'load eu'",
        "retries": 2,
        "retry.backoff": 60_000,
    }


@pytest.mark.parametrize("by", azkaban.MODES)
def test_hostile_names_arrive_as_they_are(tmp_path, by):
    program, calls = recorder(tmp_path)
    made = workflow(hostile(), by=by, executable=program, jobs={"*": {"command": ["echo", "{job}"]}})
    execute(azkaban.render(made).content, tmp_path)
    assert sorted(calls()) == sorted(["exec", "--job", name, "--", "echo", name] for name in HOSTILE)
    assert not (tmp_path / "pwned").exists()


def test_a_placeholder_fails_and_says_why(tmp_path):
    with pytest.raises(subprocess.CalledProcessError) as caught:
        execute(azkaban.render(workflow(facts(load="> a"))).content, tmp_path)
    assert caught.value.stderr.startswith(b"The job load has no command.")


class StandIn(BaseHTTPRequestHandler):
    def do_POST(self):
        body, kind = self.rfile.read(int(self.headers["Content-Length"])), self.headers["Content-Type"]
        if kind.startswith("multipart"):
            parts = message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + body).get_payload()
            fields = {
                part.get_param("name", header="Content-Disposition"): (
                    part.get_payload(decode=True)
                    if part.get_content_type() == "application/zip"
                    else part.get_payload()
                )
                for part in parts
            }
        else:
            fields = dict(parse_qsl(body.decode()))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(self.answer(fields)).encode())

    def answer(self, fields):
        if fields.get("action") == "login":
            return (
                {"session.id": self.server.session} if fields["password"] == "p&ss" else {"error": "Incorrect Login."}
            )
        if fields.pop("session.id") != self.server.session:
            return {"error": "session"}
        is_repeat = (self.path, fields) in self.server.calls
        self.server.calls.append((self.path, fields))
        if fields.get("action") == "create" and is_repeat:
            return {"status": "error", "message": "Project already exists."}
        return {"version": "1"}

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), StandIn) as web:
        web.calls, web.session = [], "first"
        web.settings = {"url": f"http://127.0.0.1:{web.server_port}", "username": "me", "password": "${PASSWORD}"}
        threading.Thread(target=web.serve_forever, args=[0.02], daemon=True).start()
        yield web
        web.shutdown()


def test_deploy_creates_uploads_and_schedules(cli, server, tmp_path, monkeypatch):
    (edges := tmp_path / "edges").write_text("a -> b")
    settings = saved(tmp_path, name="shop", schedule="0 2 * * 1", servers={"azkaban": server.settings})
    command = ("schedule", "azkaban", "--edges", edges, "--url", "", "--out", tmp_path, "--overrides", settings)
    monkeypatch.delenv("PASSWORD", raising=False)
    assert cli(*command).status == 0
    assert "PASSWORD is not set" in cli(*command, "--deploy").err
    monkeypatch.setenv("PASSWORD", "wrong")
    refused = cli(*command, "--deploy")
    assert refused.status == 2 and "Incorrect Login." in refused.err
    monkeypatch.setenv("PASSWORD", "p&ss")
    assert [cli(*command, "--deploy").status for _ in range(2)] == [0, 0]
    assert server.calls[4:] == [
        ("/manager", {"ajax": "upload", "project": "shop", "file": (tmp_path / "shop.zip").read_bytes()}),
        (
            "/schedule",
            {"ajax": "scheduleCronFlow", "projectName": "shop", "flow": "shop", "cronExpression": "0 0 2 ? * MON"},
        ),
    ]


def test_a_trigger_starts_the_jobs_own_flow_and_outlives_its_session(server, monkeypatch):
    monkeypatch.setenv("PASSWORD", "p&ss")
    given = overrides(by="triggers", servers={"azkaban": server.settings})
    start, message = azkaban.starter(given.server("azkaban"), given.settings), Message("azkaban", "k", b'{"job":"a/b"}')
    start(message)
    server.session = "second"
    with pytest.raises(Retry, match="session"):
        start(message)
    start(message)
    assert [(path, fields["ajax"]) for path, fields in server.calls] == [("/executor", "executeFlow")] * 2
    flows = flows_of(azkaban.render(workflow(hostile(), by="triggers")).content)
    (node,) = flows[server.calls[0][1]["flow"]]
    assert node["name"].startswith("a_b_")
