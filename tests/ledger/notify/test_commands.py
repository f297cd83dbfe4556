import json
import signal
import stat

from standardwebhooks import Webhook as Verifier

from tests.support.kafka import free_port, wait_for
from tests.support.kafka_stack import Service, http
from tests.support.receivers import SECRET, Listener, load


def test_a_test_message_is_signed_and_a_failure_is_named(cli, listener, monkeypatch):
    monkeypatch.setenv("TALLYSTICK_WEBHOOK_SECRET", SECRET)
    assert cli("notify", "--webhook", listener.url)[:2] == (0, "webhook: sent\n")
    assert Verifier(SECRET).verify(listener.requests[0].body, listener.requests[0].headers)["type"] == "test"
    listener.answers = [403]
    assert cli("notify", "--test", "--webhook", listener.url)[:2] == (1, "webhook: FAILED: it answered 403 'ok'\n")
    for arguments, error in [((), "Say where"), (("--webhook", "nowhere"), "--webhook: expected an address")]:
        outcome = cli("notify", *arguments)
        assert outcome.status == 2 and error in outcome.err


def test_once_does_a_servers_work_for_a_folder(cli, listener):
    once = ("notify", "--once", "--webhook", listener.url, "--link", "https://example.com")
    assert cli.emit(*load("r1"))(*once)[:2] == (0, "webhook: 1 sent\n")
    assert cli.emit(*load("r2"))(*once)[:2] == (0, "webhook: 0 sent\n")
    listener.answers = [500]
    assert cli.emit(*load("r3", 1000))(*once)[:2] == (1, "webhook: 0 sent, 1 kept for the next time\n")
    assert listener.news() == [("alert.firing", "r1"), ("alert.resolved", "r2")]
    assert "Link: https://example.com/alerts/" in listener.requests[0].json()["data"]["text"]


def test_a_server_needs_only_the_address_and_delivers_across_a_kill(cli, tmp_path):
    port = free_port()

    def serve():
        arguments = ["serve", "--url", cli.folder, "--webhook", f"http://127.0.0.1:{port}/hook"]
        return Service(arguments, free_port(), tmp_path / "log", {})

    server = serve()
    try:
        server.wait("/healthz")
        assert http(f"{server.url}/api/v1/events", json.dumps(load("r1")).encode())[0] == 202
        wait_for(lambda: server.metric("tallystick_notifications_outbox_failures_total"), server.log, every=0.5)
        assert server.metric("tallystick_notifications_outbox_depth") == 1
        first_url = server.url
        server.stop(signal.SIGKILL)
        cli.emit(*load("while down", job="other", writes="other"))
        with Listener(port) as listener:
            server = serve()
            listener.wait(2)
            assert server.stop() == 0
    finally:
        server.stop(signal.SIGKILL)
    assert sorted(listener.news()) == [("alert.firing", "r1"), ("alert.firing", "while down")]
    secret = cli.folder / "webhook.secret"
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600
    payloads = [Verifier(secret.read_text().strip()).verify(r.body, r.headers) for r in listener.requests]
    assert any(payload["data"]["alerts"][0]["link"].startswith(f"{first_url}/alerts/") for payload in payloads)
