"""The short way to a server gives what urllib gives."""

import io
import random
import subprocess
import sys
from http.client import HTTPResponse
from types import SimpleNamespace

import pytest

from tallystick_ledger.client import any_http, plain_http
from tests.support.served import environment, serving


def answer(rng):
    body = rng.randbytes(rng.choice([0, 1, 50, 3000]))
    head = b"HTTP/1.1 100 Continue\r\n\r\n" * rng.randrange(2) + b"HTTP/1.1 %d Why not\r\n" % rng.choice(
        [200, 302, 503]
    )
    head += b"Server: a:b\r\n" * rng.randrange(3)
    if rng.random() < 0.5:
        return head + rng.choice([b"Content-Length: ", b"content-length:"]) + b"%d\r\n\r\n%b" % (len(body), body)
    size = rng.randrange(1, 400)
    chunks = [body[at : at + size] for at in range(0, len(body), size)]
    framed = b"".join(b"%x%b\r\n%b\r\n" % (len(chunk), rng.choice([b"", b";a=b"]), chunk) for chunk in chunks)
    return head + b"Transfer-Encoding: Chunked\r\n\r\n" + framed + b"0\r\n\r\n"


@pytest.mark.parametrize("seed", range(40))
def test_an_answer_is_read_as_the_standard_library_reads_it_and_a_part_is_never_taken_for_the_whole(seed):
    text = answer(rng := random.Random(seed))
    expected = HTTPResponse(SimpleNamespace(makefile=lambda mode: io.BytesIO(text)))
    expected.begin()
    assert plain_http.read(io.BytesIO(text)) == (expected.status, expected.read())
    with pytest.raises(ConnectionError, match="cut short"):
        plain_http.read(io.BytesIO(text[: rng.randrange(len(text) - 2)]))


def test_a_server_answers_both_ways_alike_and_the_gate_loads_only_the_short_one(tmp_path):
    with serving(tmp_path / "ledger") as server:
        for path, body in [("/healthz", None), ("/api/v1/folded?wait=0", None), ("/api/v1/sql", b'{"sql":"select 1"}')]:
            question = (server.url + path, {"Content-Type": "application/json"}, body, 10)
            with any_http.request(*question, is_direct=True) as response:
                assert plain_http.exchange(*question) == (response.status, response.read())
        gate = [sys.executable, "-X", "importtime", "-m", "tallystick_ledger", "gate", "j", "--url", server.url]
        done = subprocess.run(gate, capture_output=True, text=True, env=environment(), check=False)
    assert done.returncode == 3
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert loaded & {"socket", "ssl", "http.client", "duckdb", "tallystick_schemas.entries"} == {"socket"}
