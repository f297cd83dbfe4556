import base64
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

import tallystick
from tallystick_ledger.cli import tallystick as command
from tallystick_ledger.client.remote import Remote
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.server import running
from tallystick_ledger.server.access import tokens
from tallystick_ledger.server.access.callers import Caller, Grant
from tallystick_ledger.server.access.policy import Policy
from tallystick_ledger.server.duties import Tasks
from tests.support.kafka import wait_for
from tests.support.served import SECRETS, bearer
from tests.support.shop import leaking

PAGE = {"Accept": "text/html"}
ACKNOWLEDGE = '{"type":"acknowledge","alert":"0123456789abcdef","reason":"fine"}'


@pytest.mark.parametrize(
    ("method", "path", "body", "statuses"),
    [
        # With no token, then emit, read and admin.
        ("GET", "/healthz", None, [200, 200, 200, 200]),
        ("GET", "/metrics", None, [401, 403, 200, 200]),
        ("GET", "/", None, [401, 403, 200, 200]),
        ("GET", "/sql.csv?query=select 1", None, [401, 403, 200, 200]),
        ("POST", "/api/v1/sql", {"sql": "select 1"}, [401, 403, 200, 200]),
        ("POST", "/api/v1/events", {"type": "start", "run": "scopes"}, [401, 202, 403, 202]),
        ("POST", "/acknowledge", None, [401, 403, 403, 404]),
    ],
)
def test_each_scope_opens_only_its_own_routes(guarded, method, path, body, statuses):
    everyone = [{}, bearer("job"), bearer("viewer"), bearer("operator")]
    assert [guarded.http.request(method, path, json=body, headers=h).status_code for h in everyone] == statuses


def test_every_described_route_but_the_probes_needs_a_token(guarded):
    paths = guarded.http.get("/openapi.json", headers=bearer("viewer")).json()["paths"]
    answered = {p for p in paths for method in paths[p] if guarded.http.request(method, p).status_code != 401}
    assert answered == {"/healthz", "/readyz"}


def test_a_wrong_token_is_told_why_even_with_a_large_body_and_is_not_logged(guarded):
    with pytest.raises(LedgerError, match="does not know that token"):
        Remote(guarded.url, SECRETS["job"][:-1]).submit([b'{"x":"' + b"x" * 8_000_000 + b'"}'])
    assert "Refused a request" in json.dumps(guarded.log())
    assert "-secret-" not in json.dumps(guarded.log())


@pytest.mark.parametrize(
    "body",
    [
        ACKNOWLEDGE.encode(),
        b'{"type":"retract","dataset":"d","version":"1","reason":"wrong"}',
        ACKNOWLEDGE.replace("ack", "\\u0061ck").encode(),
        ACKNOWLEDGE.encode("utf-16"),
        json.dumps({"specversion": "1.0", "data_base64": base64.b64encode(ACKNOWLEDGE.encode()).decode()}).encode(),
        b'{"type":"start","run":"beside"}\n' + ACKNOWLEDGE.encode(),
    ],
)
def test_an_emit_token_cannot_acknowledge_or_retract_in_any_spelling(guarded, body):
    response = guarded.http.post("/api/v1/events", content=body, headers=bearer("job"))
    assert response.status_code == 403
    assert "needs the admin scope" in response.json()["error"]
    assert guarded.sql("from events where run = 'beside'") == []


def test_an_emit_token_may_use_those_words_as_names(guarded):
    guarded.send([{"type": "start", "run": "acknowledge", "job": "retract"}], "job")
    assert guarded.sql("select job from runs where run = 'acknowledge'") == [["retract"]]


def test_the_ledger_records_the_token_of_each_event_stray_and_acknowledgement(guarded):
    guarded.send([*leaking("who", "who"), {"type": "nonsense", "run": "who"}], "job")
    guarded.send([{"type": "acknowledge", "alert": guarded.alert_of("who"), "reason": "known", "by": "anyone"}])
    assert guarded.sql("select distinct sender from events where run = 'who'") == [["job"]]
    assert guarded.sql("select sender from strays where run = 'who'") == [["job"]]
    assert guarded.sql("select acknowledged_sender from alerts where job = 'who'") == [["operator"]]


def test_the_sdk_sends_its_token(guarded, monkeypatch):
    monkeypatch.setenv("TALLYSTICK_TOKEN", SECRETS["job"])
    with tallystick.run("from_the_sdk", url=guarded.url) as run:
        run.checkpoint("counted", measures={"count": 1})
    senders = "select distinct sender from events where job = 'from_the_sdk'"
    wait_for(lambda: guarded.sql(senders) == [["job"]], "the run's events")


def test_commands_on_the_served_folder_need_no_token(guarded, monkeypatch):
    monkeypatch.setenv("TALLYSTICK_TOKEN", "meant-for-another-server")
    guarded.send(leaking("folder", "folder"))
    result = CliRunner().invoke(command, ["ack", guarded.alert_of("folder"), "--reason=x", f"--url={guarded.folder}"])
    assert result.output.startswith("Acknowledged")
    assert (guarded.folder / "server.json").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("back", "lands"), [("/runs?job=a", "/runs?job=a"), ("//a.example", "/"), ("/\\a.example", "/"), ("/\t/a", "/")]
)
def test_signing_in_leads_back_to_our_own_pages_only(guarded, back, lands):
    response = guarded.http.post("/sign-in", data={"secret": SECRETS["viewer"], "back": back})
    assert (response.status_code, response.headers["location"]) == (303, lands)
    assert "HttpOnly" in response.headers["set-cookie"]
    assert guarded.http.get("/", headers=PAGE).status_code == 200
    copied = {"Cookie": response.headers["set-cookie"].partition(";")[0]}
    assert guarded.http.get("/", headers=PAGE | copied).status_code == 200
    guarded.http.post("/sign-out")
    assert [guarded.http.get("/", headers=PAGE | cookie).status_code for cookie in ({}, copied)] == [401, 401]


@pytest.mark.parametrize(("secret", "reason"), [(SECRETS["job"], "only send events"), ("wrong", "does not know")])
def test_a_token_that_cannot_read_cannot_sign_in(guarded, secret, reason):
    response = guarded.http.post("/sign-in", data={"secret": secret})
    assert (response.status_code, "set-cookie" in response.headers) == (401, False)
    assert reason in response.text


@pytest.mark.parametrize("headers", [{"Host": "other.example"}, {"Origin": "https://other.example"}])
def test_on_loopback_another_sites_page_is_refused(server, headers):
    assert server.http.post("/api/v1/sql", json={"sql": "select 1"}, headers=headers).status_code == 403
    assert server.http.get("/", headers=headers | PAGE).status_code == 403


def test_another_address_is_refused_without_tokens_before_anything_is_bound(monkeypatch):
    monkeypatch.setattr(running.socket, "create_server", lambda *_, **__: pytest.fail("It tried to bind."))
    with pytest.raises(LedgerError, match="Set TALLYSTICK_TOKENS"):
        running._listen(running.Settings(Path(), "0.0.0.0", 0, None, "p", Policy(), Tasks()))


def test_the_token_command_prints_a_line_that_the_server_takes():
    result = CliRunner().invoke(command, ["token", "airflow", "--scope", "emit", "--scope", "read"])
    (token,) = tokens.of_variable(result.stdout)
    assert token.caller == Caller("airflow", [Grant(frozenset({"emit", "read"}))])
    assert Policy(tokens.Keyring([token])).may_leave_loopback
