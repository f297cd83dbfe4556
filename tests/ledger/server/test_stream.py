import json
import subprocess
from contextlib import contextmanager
from itertools import islice
from urllib.parse import urlsplit

from tallystick_ledger.client.connection import connect
from tests.support.parts import TALLYSTICK
from tests.support.served import SECRETS, TOKENS, environment, serving
from tests.support.shop import leaking


@contextmanager
def following(server, headers=None, **params):
    """Yields (id, kind, data) for each event."""
    with server.http.stream("GET", "/api/v1/stream", params=params, headers=headers) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        yield _events(response.iter_lines())


def _events(lines):
    fields = {}
    for line in lines:
        if not line and "data" in fields:
            yield int(fields["id"]), fields["event"], json.loads(fields["data"])
        fields = fields | dict([line.split(": ", 1)]) if line else {}


def test_a_stream_starts_now_and_keeps_to_its_filter(server):
    server.send(leaking("before", "live\njob"))
    with following(server, job="live\njob") as events:
        server.send([*leaking("other", "other"), *leaking("now", "live\njob", lost=0)])
        found = {kind: data for _, kind, data in islice(events, 2)}
    assert found["alert"]["state"] == "resolved"
    assert (found["seal"]["run"], found["seal"]["verdict"]) == ("now", "balanced")


def test_a_stream_resumes_from_an_id_with_no_gap_and_no_repeat(server):
    server.send([event for n in range(300) for event in leaking(f"storm{n}", "storm")])
    with following(server, job="storm", after=0) as events:
        first = list(islice(events, 10))
    with following(server, {"Last-Event-ID": str(first[-1][0])}, job="storm", after=0) as events:
        found = first + list(islice(events, 590))
    assert [place for place, _, _ in found] == sorted({place for place, _, _ in found})
    assert [data["run"] for _, kind, data in found if kind == "seal"] == [f"storm{n}" for n in range(300)]
    assert [data["failures"] for _, kind, data in found if kind == "alert"] == list(range(1, 301))


def test_follow_misses_nothing_while_a_server_comes_and_goes(tmp_path):
    folder = tmp_path / "ledger"

    def emit(job):
        with connect(folder) as ledger:
            ledger.submit([json.dumps(event).encode() for event in leaking(job, job)])

    @contextmanager
    def follower(url, **settings):
        command = [TALLYSTICK, "alerts", "--follow", "--format", "json", "--url", url]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment(**settings)) as process:
            try:
                yield (json.loads(line)["job"] for line in process.stdout)
            finally:
                process.terminate()

    emit("first")
    with follower(folder) as on_the_folder:
        assert next(on_the_folder) == "first"
        with (
            serving(folder, TALLYSTICK_TOKENS=TOKENS) as server,
            follower(server.url, TALLYSTICK_TOKEN=SECRETS["viewer"]) as over_http,
        ):
            assert next(over_http) == "first"
            emit("served")
            assert (next(on_the_folder), next(over_http)) == ("served", "served")
            assert server.stop() == 0
            assert [line for line in server.log() if line["level"] == "error"] == []
            emit("unserved")
            assert next(on_the_folder) == "unserved"
            with serving(folder, urlsplit(server.url).port, TALLYSTICK_TOKENS=TOKENS):
                assert next(over_http) == "unserved"
