"""Reading what the SDK sent."""

import json
import subprocess
import sys
import textwrap
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tallystick_schemas.events import MODELS


def checkpoint(events, name):
    (found,) = [event for event in events if event.get("name") == name]
    return found


def verdicts(checkpoint):
    """By measure, for a handle or for a tracked frame's last checkpoint."""
    checkpoint = checkpoint.checkpoints[-1] if hasattr(checkpoint, "checkpoints") else checkpoint
    return {check.measure: check.ok for check in checkpoint.checks}


def inbox(folder):
    """The events in a ledger's inbox, each checked against the schema. The files stay."""
    lines = [line for path in (folder / "inbox").glob("*.events") for line in path.read_bytes().split(b"\n")[1:-1]]
    bodies = [line.split(b" ", 2)[2] for line in sorted(lines)]
    for body in bodies:
        MODELS[json.loads(body)["type"]].model_validate_json(body)
    return [json.loads(body) for body in bodies]


def kinds(events):
    return [event["type"] for event in events if event["type"] != "heartbeat"]


def job(code, **options):
    """Start a Python program, which has `tallystick` and some standard modules imported."""
    program = "import os, signal, sys, time, tallystick\n" + textwrap.dedent(code)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", program], **pipes | options)


class Intake(BaseHTTPRequestHandler):
    def do_POST(self):
        events = [json.loads(line) for line in self.rfile.read(int(self.headers["Content-Length"])).splitlines()]
        self.server.headers.append(self.headers)
        reply = self.server.reply(events)
        if reply in (202, "lose the reply"):
            self.server.events += events
        if isinstance(reply, int):
            self.send_response(reply)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    def log_message(self, *arguments):
        pass


@contextmanager
def faulty_server(reply=lambda events: 202):
    """An intake whose `reply` decides the fate of each request."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Intake) as server:
        server.reply, server.events, server.headers = reply, [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
