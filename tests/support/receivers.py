"""A loopback HTTP server that records what it is sent, and runs that raise alerts."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support.kafka import wait_for

SECRET = "whsec_" + "dGFsbHlzdGljayB0ZXN0cyBzaWduIHdpdGggdGhpcyE="
DECLARED = [
    {"type": "job", "job": "load_orders", "owner": "finance", "runbook": "https://example.com/orders"},
    {"type": "job", "job": "revenue", "inputs": ["warehouse.orders"], "outputs": ["mart.revenue"]},
    {"type": "job", "job": "board_report", "inputs": ["mart.revenue"]},
    {"type": "job", "job": "unrelated", "inputs": ["warehouse.stock"]},
]


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes

    def json(self):
        return json.loads(self.body)


class Listener:
    """`answers` are used up one by one, each a status or a status with headers. Then it answers 200."""

    def __init__(self, port=0):
        self.requests, self.answers = [], []
        self.may_answer = threading.Event()
        self.may_answer.set()
        listener = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                answer = listener.answers.pop(0) if listener.answers else 200
                status, headers = answer if isinstance(answer, tuple) else (answer, {})
                listener.requests.append(Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
                listener.may_answer.wait(60)
                self.send_response(status)
                for name, value in {**headers, "Content-Length": "2"}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"ok")

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.may_answer.set()
        self._server.shutdown()
        self._server.server_close()

    def wait(self, count=1):
        wait_for(lambda: len(self.requests) >= count, lambda: f"{count} requests, and got {self.requests}", 60, 0.02)
        return self.requests

    def news(self):
        """The type of each payload, with the runs that it is about."""
        payloads = [request.json() for request in self.requests]
        return [(p["type"], *(alert["run"] for alert in p["data"].get("alerts", [p["data"]]))) for p in payloads]


def load(run, loaded=990, job="load_orders", partition=None, writes="warehouse.orders"):
    """A whole run, which raises a mismatch unless it loads all 1000 rows."""
    events = [
        {"type": "start", "job": job, "partition": partition},
        {"type": "checkpoint", "name": "extracted", "measures": {"count": 1000}},
        {"type": "checkpoint", "name": "loaded", "writes": writes, "measures": {"count": loaded}},
        {"type": "end", "emitters": {"e": 4}},
    ]
    return [event | {"run": run, "emitter": "e", "seq": seq} for seq, event in enumerate(events, 1)]


def one_day(run, day, loaded=990):
    """It writes only that partition, so it repairs no other."""
    events = load(run, loaded, partition=f"day={day}")
    return [event | {"partition": f"day={day}"} if "writes" in event else event for event in events]
