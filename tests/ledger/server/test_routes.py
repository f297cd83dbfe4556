import gzip
import json
import socket
from contextlib import ExitStack
from urllib.parse import urlsplit

import jsonschema
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tallystick_schemas.limits import MIB
from tests.support.kafka import wait_for
from tests.support.shop import leaking

GZIP = {"Content-Encoding": "gzip"}


def start(run):
    return json.dumps({"type": "start", "run": run}).encode()


def post(server, body, headers=None):
    return server.http.post("/api/v1/events", content=body, headers=headers)


@pytest.mark.parametrize(
    ("name", "body", "headers", "count"),
    [
        ("object", start("object"), None, 1),
        ("array", b"[%s,%s]" % (start("array1"), start("array2")), None, 2),
        ("lines", b"\xef\xbb\xbf%s\r\n%s\r\n" % (start("lines1"), start("lines2")), None, 2),
        ("gzip", gzip.compress(start("gzip1") + b"\n") + gzip.compress(start("gzip2")), GZIP, 2),
        ("chunks", iter([start("chunks")[:9], start("chunks")[9:]]), None, 1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_events_are_queryable_once_accepted(server, name, body, headers, count):
    response = post(server, body, headers)
    assert (response.status_code, response.json()) == (202, {"accepted": count, "rejected": [], "warnings": []})
    assert server.sql("select count(*) from runs where starts_with(run, ?)", name) == [[count]]


def test_a_bad_event_is_a_stray_and_its_neighbours_are_kept(server):
    response = post(server, b'{"type":"start","run":"mixed","jbo":"x"}\n{"type":"checkpoint","run":"mixed"}')
    answer = response.json()
    assert (response.status_code, answer["accepted"], answer["rejected"][0]["index"]) == (202, 1, 1)
    assert answer["warnings"][0].startswith("index 0: jbo")
    assert server.sql("select kind from strays where run = 'mixed'") == [["rejected"]]


@pytest.mark.parametrize(
    ("make", "headers", "status", "cause"),
    [
        (lambda: b"", None, 400, "holds no event"),
        (lambda: b'{"run":"r"}', None, 400, "type: is required"),
        (lambda: start("plain"), GZIP, 400, "not valid gzip"),
        (lambda: gzip.compress(start("cut"))[:-4], GZIP, 400, "cut short"),
        (lambda: start("brotli"), {"Content-Encoding": "br"}, 415, "must be gzip"),
        (lambda: b'{"type":"start","run":"big","x_":"%s"}' % (b"x" * MIB), None, 413, "1 MiB"),
        (lambda: gzip.compress(b" " * MIB) * 65, GZIP, 413, "64 MiB unpacked"),
    ],
)
def test_a_request_with_no_valid_event_is_refused_by_name(server, make, headers, status, cause):
    response = post(server, make(), headers)
    assert response.status_code == status
    assert cause in response.json()["error"]


def test_overload_is_answered_with_503_and_passes(server):
    address = urlsplit(server.url)
    with ExitStack() as stack:

        def is_refused():
            for _ in range(130):
                unfinished = stack.enter_context(socket.create_connection((address.hostname, address.port)))
                unfinished.sendall(b"POST /api/v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
            response = post(server, b"")
            return response.status_code == 503 and response

        assert wait_for(is_refused, "a refusal").headers["Retry-After"] == "1"
        assert server.http.get("/healthz").status_code == 200
    wait_for(lambda: post(server, start("overload")).status_code == 202, "room again")


def test_sql_keeps_every_digit_and_says_when_it_cut_the_rows(server):
    question = {"sql": "select 12345678901234567890.10 as x, ? as y from range(3)", "params": ["é"], "max_rows": 1}
    text = server.http.post("/api/v1/sql", json=question).text
    assert text == '{"columns":["x","y"],"rows":[[12345678901234567890.10,"é"]],"truncated":true}'


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ('{"sql": "from nowhere"}', 400, "nowhere"),
        ('{"sql": "delete from entry.seal"}', 400, "reads"),
        ('{"sql": "select sum(hash(range)) from range(100000000000)", "timeout": 0.05}', 400, "time limit"),
        ('{"sql": "select 1", "max_rows": 0}', 400, "max_rows"),
        ("select 1", 400, "Send JSON"),
        pytest.param(" " * (2 * MIB + 1), 413, "2 MiB", id="large"),
    ],
)
def test_a_bad_query_is_refused_with_its_cause(server, body, status, cause):
    response = server.http.post("/api/v1/sql", content=body)
    assert response.status_code == status
    assert cause in response.json()["error"]


def test_the_probes_answer(server):
    assert [server.http.get(path).json()["status"] for path in ("/healthz", "/readyz")] == ["ok", "ready"]


def test_metrics_count_what_was_sent(server):
    def read():
        families = text_string_to_metric_families(server.http.get("/metrics").text)
        return {(s.name.removeprefix("tallystick_"), *s.labels.values()): s.value for f in families for s in f.samples}

    before = read()
    server.send([*leaking("counted", "counted"), {}])
    after = read()
    growth = {
        ("http_messages_total", "accepted"): 4,
        ("http_messages_total", "rejected"): 1,
        ("events_total",): 4,
        ("open_alerts", "firing"): 1,
        ("seals_total", "unbalanced"): 1,
        ("strays_total", "rejected"): 1,
    }
    assert {key: after[key] - before[key] for key in growth} == growth


def test_the_description_is_whole_and_its_event_schema_judges_events(server):
    text = server.http.get("/openapi.json").text
    description = json.loads(text)
    named = {part.partition('"')[0] for part in text.split("#/components/schemas/")[1:]}
    assert named <= set(description["components"]["schemas"])
    assert {"/api/v1/events", "/api/v1/sql", "/api/v1/stream", "/api/v1/runs/{name}"} <= set(description["paths"])
    validator = jsonschema.Draft202012Validator(description | {"$ref": "#/components/schemas/Event"})
    assert validator.is_valid(leaking("r", "j")[1])
    assert not validator.is_valid({"type": "checkpoint", "run": "r"})
