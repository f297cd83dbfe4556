"""Each limit refuses by name, and overload answers 503, in a real process whose memory is capped."""

import gzip
import json
import re
import resource
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from sqlite3 import connect

import httpx
import psutil
import pytest

from tallystick_ledger.client import connection
from tallystick_schemas.limits import MIB
from tests.support.kafka import wait_for
from tests.support.parts import TALLYSTICK
from tests.support.served import environment, serving

pytestmark = pytest.mark.integration

CAP = 1024 * MIB
"""On the memory that a process has ever held, which is what a container limits."""
RESERVED = 3 * CAP
"""The kernel's stop for a process that runs away. It counts thread stacks and freed arenas too."""
CPU_SECONDS = 10
"""Far more than any refusal takes, and far less than working through what was refused would."""
GZIP = {"Content-Encoding": "gzip"}


def info(value):
    return b'{"type":"info","run":"r","values":{"k":%s}}' % value


def figure(value):
    return b'{"type":"checkpoint","run":"r","name":"a","measures":{"count":%s}}' % value


def measures(count):
    return figure(b"1" + b"".join(b',"sum(c%d)":1' % number for number in range(count - 1)))


def lineage(facet):
    run = b'{"runId":"0e6b3f1e-0000-4000-8000-000000000001","facets":{"big":%s}}' % facet
    return (
        b'{"eventType":"START","eventTime":"2026-01-01T00:00:00Z","producer":"p","job":{"namespace":"n","name":"j"},"run":%s}'
        % run
    )


def text(size):
    return b'"%s"' % (b"x" * size)


def bomb(piece, mebibytes):
    return gzip.compress(piece * (MIB // len(piece)), 9) * mebibytes


OVER = {
    "a native event": (lambda: info(text(MIB)), "1 MiB"),
    "a huge native event": (lambda: info(b"[" + b"{}," * 10_000_000 + b"{}]"), "1 MiB"),
    "an OpenLineage event": (lambda: lineage(b'{"a":%s}' % text(32 * MIB)), "32 MiB"),
    "an OpenLineage event of tiny values": (lambda: lineage(b'{"a":[' + b"[]," * 10_000_000 + b"[]]}"), "limit"),
    "nesting": (lambda: info(b"[" * 63 + b"]" * 63), "64"),
    "endless nesting": (lambda: info(b"[" * 400_000 + b"]" * 400_000), "64"),
    "measures": (lambda: measures(1001), "1,?000"),
    "digits": (lambda: figure(b"9" * 101), "100 digits"),
    "a long integer": (lambda: info(b"9" * 900_000), "100 digits"),
    "a huge exponent": (lambda: figure(b"1e999999999"), "100 digits"),
    "a tiny exponent": (lambda: figure(b"1e-999999999"), "100 digits"),
    "an exponent in text": (lambda: figure(b'"1e999999999"'), "100 digits"),
    "an exponent past every limit": (lambda: figure(b'"1e' + b"9" * 90 + b'"'), "100 digits|number"),
    "an exponent in a tolerance": (lambda: figure(b'1},"tolerance":{"count":"1e999999999%"'), "tolerance"),
    "an exponent in a deadline": (lambda: b'{"type":"end","run":"r","grace":1e999999999}', "100 digits|grace"),
    "an exponent in a seq": (lambda: b'{"type":"end","run":"r","seq":1e999999999}', "100 digits|seq"),
}
AT_THE_LIMIT = {
    "a native event": lambda: info(text(MIB - len(info(text(0))))),
    "an OpenLineage event": lambda: lineage(b'{"a":%s}' % text(32 * MIB - len(lineage(b'{"a":""}')))),
    "nesting": lambda: info(b"[" * 62 + b"]" * 62),
    "measures": lambda: measures(1000),
    "digits": lambda: figure(b"9" * 100),
}
BOMBS = {"zeros": b"\0", "spaces": b" ", "brackets": b"[", "lines": b"\n", "objects": b"{}\n"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("limits") / "ledger") as server:
        psutil.Process(server.process.pid).rlimit(resource.RLIMIT_DATA, (RESERVED, RESERVED))
        yield server
        print(f"The server held at most {peak(server) // MIB} MiB")


def peak(server):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])


def post(server, body, headers=None, route="events"):
    process = psutil.Process(server.process.pid)
    before = sum(process.cpu_times()[:2])
    answer = server.http.post(f"/api/v1/{route}", content=body, headers=headers)
    assert sum(process.cpu_times()[:2]) - before < CPU_SECONDS
    assert peak(server) < CAP
    assert server.http.get("/readyz").status_code == 200
    return answer


@pytest.mark.parametrize("name", OVER)
def test_what_is_over_a_limit_is_refused_by_name(server, name):
    make, named = OVER[name]
    answer = post(server, make())
    assert answer.status_code in (400, 413)
    assert re.search(named, answer.json()["error"]), answer.text[:500]


@pytest.mark.parametrize("name", AT_THE_LIMIT)
def test_what_is_just_at_it_is_accepted(server, name):
    answer = post(server, AT_THE_LIMIT[name]())
    assert answer.status_code == 202, answer.text[:500]


def test_a_huge_exponent_in_a_facet_stays_text_and_is_no_measure(server):
    output = b'{"namespace":"n","name":"d","outputFacets":{"outputStatistics":{"rowCount":1e999999999,"size":7}}}'
    assert post(server, lineage(b"{}")[:-1] + b',"outputs":[%s]}' % output).status_code == 202
    assert server.sql("select measure, value from measures where dataset = 'n:d'") == [["bytes", "7"]]


@pytest.mark.parametrize("kind", ["info", "junk"])
def test_hundreds_of_the_largest_messages_can_be_stored_and_read(cli, monkeypatch, kind):
    monkeypatch.setenv("TALLYSTICK_MEMORY", "160MB")
    for run in range(33):
        event = {"type": kind, "run": str(run), "values": {}, "x_pad": "x" * (MIB - 100)}
        with connection.connect(cli.folder) as ledger:
            ledger.submit([json.dumps(event | {"id": str(number)}).encode() for number in range(10)])
    view = "events" if kind == "info" else "strays"
    assert cli.rows(f"select count(*) from {view}") == [(330,)]
    assert cli.rows(f"select count(*) from {view} where run = '7' and ends_with(body, '}}')") == [(10,)]
    assert cli("verify").status == 0


@pytest.mark.parametrize("route", ["events", "lineage", "lineage/batch", "sql"])
def test_a_request_over_its_limit_is_refused_before_it_is_unpacked(server, route):
    for body, headers in ((bomb(b"\0", 4096), GZIP), (iter([b" " * MIB] * 65), None)):
        answer = post(server, body, headers, route)
        assert (answer.status_code, "MiB unpacked" in answer.text) == (413, True)


@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_within_the_limit_is_refused_too(server, name):
    assert post(server, bomb(BOMBS[name], 63), GZIP).status_code in (400, 413)


@pytest.mark.parametrize("start", [b"", info(b"1") + b"\n" + info(b'"')[:-2]], ids=["a file", "a line"])
def test_emit_refuses_a_bomb(tmp_path, start):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
        resource.setrlimit(resource.RLIMIT_CPU, (6 * CPU_SECONDS, 6 * CPU_SECONDS))

    (tmp_path / "bomb.gz").write_bytes(gzip.compress(start) + bomb(b"x", 2048))
    command = [TALLYSTICK, "emit", tmp_path / "bomb.gz", "--url", tmp_path / "ledger"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment(), preexec_fn=cap, check=False)
    assert (done.returncode, "limit" in done.stderr) == (1 if start else 2, True), done


def test_a_run_takes_100_000_events_and_its_end(server):
    for start in range(0, 100_001, 20_000):
        numbers = range(start, min(start + 20_000, 100_001))
        server.send([{"type": "lineage", "run": "long", "id": str(number)} for number in numbers])
    server.send([{"type": "end", "run": "long", "emitters": {}}])
    assert server.sql("select events, complete from seals where run = 'long'") == [[100_001, False]]
    assert "100,000 events" in server.sql("select reason from strays where run = 'long'")[0][0]


@pytest.mark.parametrize(("senders", "events", "padding"), [(300, 1, 1), (30, 8_000, 1), (30, 12, 900_000)])
def test_while_the_fold_is_stuck_senders_get_503_and_no_event_is_lost(server, senders, events, padding):
    name, answers = f"overload-{events}", Counter()

    def send(sender):
        event = {"type": "info", "run": f"{name}-{sender}", "job": name, "values": {}, "x_pad": "x" * padding}
        body = gzip.compress("\n".join(json.dumps(event | {"id": str(n)}) for n in range(events)).encode(), 1)
        with httpx.Client(base_url=server.url, timeout=120, trust_env=False, verify=False) as client:
            answer = client.post("/api/v1/events", content=body, headers=GZIP)
        answers[answer.status_code, answer.headers.get("retry-after")] += 1
        return answer.status_code

    with closing(connect(server.folder / "state.sqlite", 60)) as state, ThreadPoolExecutor(senders) as pool:
        state.execute("begin immediate")
        statuses = pool.map(send, range(senders))
        wait_for(lambda: answers, "a refusal")
        assert [server.http.get(route).status_code for route in ("/healthz", "/readyz")] == [200, 200]
        state.rollback()
        refused = [sender for sender, status in enumerate(statuses) if status != 202]
    assert (503, "1") in answers.keys() <= {(503, "1"), (202, None)}
    assert {send(sender) for sender in refused} == {202}
    assert server.sql("select count(*) from events where job = ?", name) == [[senders * events]]
    assert peak(server) < CAP
