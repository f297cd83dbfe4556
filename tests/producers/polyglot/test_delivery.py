"""What each producer puts on the wire, against a server that misbehaves on demand."""

import json
import re
import signal
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tallystick_schemas import intake
from tests.support.kafka import free_port, wait_for

pytestmark = pytest.mark.integration

HANG_UP, STALL = "hang up", "stall"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        stub = self.server
        lines = self.rfile.read(int(self.headers["Content-Length"])).splitlines()
        reply = stub.replies.pop(0) if stub.replies else stub.then
        stub.requests.append((self.path, self.headers["Authorization"], lines))
        if reply == 202:
            stub.lines += lines
        if reply != HANG_UP:
            self.send_response(503 if reply == STALL else reply)
            self.send_header("Location", "/elsewhere")
            self.send_header("Content-Length", str(int(reply == STALL)))
            self.end_headers()
        if reply == STALL:
            stub.over.wait()

    def log_message(self, *_):
        pass


class Stub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies, self.then, self.requests, self.lines, self.over = [], 202, [], [], threading.Event()

    def events(self, heartbeats=False):
        return [event for event in map(json.loads, self.lines) if heartbeats or event["type"] != "heartbeat"]


@pytest.fixture
def stub():
    with Stub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.over.set()
        server.shutdown()


def set_aside(done):
    path = re.search(r"send them with: tallystick emit (\S+\.jsonl)", done.stderr)[1]
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def test_every_event_is_valid_canonical_and_numbered(producer, stub, finish):
    settings = {"TALLYSTICK_TOKEN": "secret\n", "TALLYSTICK_RUN": "outer"}
    done = finish([*producer.driver, "steps", "j"], stub.url + "/ledger/", **settings)
    assert "tallystick:" not in done.stderr
    assert {request[:2] for request in stub.requests} == {("/ledger/api/v1/events", "Bearer secret")}
    for line in stub.lines:
        result = intake.read(line)
        assert (result.warnings, result.events[0].hash) == ([], sha256(line).digest())
    start, *_, end = events = stub.events()
    assert [event["seq"] for event in events] == list(range(1, 10))
    assert {(event["run"], event["job"], event["emitter"]) for event in events} == {(end["run"], "j", end["emitter"])}
    assert len({event["id"] for event in events if event["time"]}) == 9
    assert (start["parent"], start["overdue_after"], start["lost_after"]) == ("outer", 60, 3600)
    assert (end["outcome"], end["emitters"]) == ("succeeded", {end["emitter"]: 9})


def test_the_three_languages_say_the_same(installed, stub, finish):
    for language in ("go", "java", "node"):
        finish([*installed(language).driver, "steps", "j"], stub.url)
    events = stub.events()
    names = {event["id"]: event.get("name") for event in events}
    for event in events:
        event |= dict.fromkeys(["id", "time", "run", "emitter", "emitters"])
        event |= {field: [names[id] for id in event.get(field, [])] for field in ("after", "plus")}
        event["rounding"] = {name: float(bound) for name, bound in event.get("rounding", {}).items()}
    assert events[:9] == events[9:18] == events[18:]


def test_only_202_counts_as_delivered_and_a_retry_has_the_same_bytes(producer, stub, finish):
    stub.replies = [HANG_UP, 503, 302, 200, 401]
    done = finish([*producer.driver, "steps", "j"], stub.url)
    assert [event["seq"] for event in stub.events()] == list(range(1, 10))
    assert {line for _, _, lines in stub.requests for line in lines} <= set(stub.lines)
    assert "check TALLYSTICK_TOKEN" in done.stderr


def test_a_request_that_is_too_large_does_not_block_the_rest(producer, stub, launch):
    stub.replies = [413]
    process = launch([*producer.driver, "idle", "j"], stub.url)
    wait_for(lambda: stub.requests, "the start")
    assert "413" in process.communicate(timeout=60)[1]
    assert [(event["type"], event["seq"]) for event in stub.events()] == [("end", 2)]


def test_emit_numbers_no_declaration_and_forges_no_end(producer, stub, finish):
    kinds = ["end", "heartbeat", "acknowledge", "retract", "dataset"]
    finish([*producer.driver, "relay", "j"], stub.url, "".join(json.dumps({"type": kind}) + "\n" for kind in kinds))
    assert [(event["type"], event.get("seq")) for event in stub.events()] == [
        ("start", 1),
        ("dataset", None),
        ("end", 2),
    ]


def test_an_error_fails_the_run_and_reaches_the_job(producer, stub, finish):
    assert "no disk" in finish([*producer.driver, "throw", "j"], stub.url, status=1).stderr
    end = stub.events()[-1]
    assert end["outcome"] == "failed" and "no disk" in end["error"]


def test_sigterm_aborts_the_run_and_still_stops_the_job(producer, stub, launch):
    process = launch([*producer.driver, "idle", "j"], stub.url)
    assert process.stdout.readline() == "ready\n"
    process.terminate()
    assert process.wait(60) in (-signal.SIGTERM, 128 + signal.SIGTERM)
    assert [event.get("outcome") for event in stub.events()] == [None, "aborted"]


def test_heartbeats_go_on_while_the_job_computes_and_stop_at_the_end(producer, stub, launch, tmp_path):
    process = launch([*producer.driver, "busy", "j", tmp_path / "done"], stub.url, OVERDUE_AFTER=0.1)
    wait_for(lambda: len(stub.lines) > 3, "heartbeats")
    (tmp_path / "done").touch()
    assert process.wait(60) == 0
    _, *beats, end = stub.events(heartbeats=True)
    assert {(beat["type"], beat["job"], beat.get("seq")) for beat in beats} == {("heartbeat", "j", None)}
    assert (end["type"], end["seq"]) == ("end", 2)


def test_a_full_queue_drops_events_as_a_gap_but_never_the_end(producer, stub, launch):
    stub.then = 503
    process = launch([*producer.driver, "flood", "j"], stub.url)
    assert process.stdout.readline() == "ready\n"
    stub.then = 202
    assert process.communicate(timeout=90)[1].count("newer ones are dropped") == 1
    assert [event["seq"] for event in stub.events()] == [*range(1, 18), 22]


@pytest.mark.parametrize("url", ["stalled", "http://127.0.0.1:{port}", "kafka://127.0.0.1:{port}"])
def test_a_dead_ledger_neither_fails_nor_hangs_the_job(producer, stub, finish, url):
    stub.then = STALL
    url = stub.url if url == "stalled" else url.format(port=free_port())
    done = finish([*producer.driver, "steps", "j"], url, END_TIMEOUT=1)
    assert [event["seq"] for event in set_aside(done)] == list(range(1, 10))


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("127.0.0.1:{port}", "malformed"),
        ("ftp://127.0.0.1:{port}", "malformed"),
        ("http://me:hunter2@127.0.0.1:{port}", "password"),
        ("kafka://127.0.0.1:{port}", "a kafka:// URL needs"),
    ],
)
def test_an_unusable_url_is_explained_and_nothing_is_lost(producer, finish, url, cause):
    done = finish(producer.example, url.format(port=free_port()))
    assert cause in done.stderr and "hunter2" not in done.stderr
    assert [event["seq"] for event in set_aside(done)] == [1, 2, 3, 4, 5]
