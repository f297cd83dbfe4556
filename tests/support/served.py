"""`tallystick serve` as a real process on loopback, and a client for it."""

import json
import os
import subprocess
from contextlib import contextmanager

import httpx

from tallystick_ledger.store.folder import Folder
from tests.support.kafka import wait_for
from tests.support.parts import TALLYSTICK

SECRETS = {"job": "emit-secret-0123456789", "viewer": "read-secret-0123456789", "operator": "admin-secret-0123456789"}
TOKENS = f"job:emit:{SECRETS['job']},viewer:read:{SECRETS['viewer']},operator:admin:{SECRETS['operator']}"


def environment(**settings):
    return {name: value for name, value in os.environ.items() if not name.startswith("TALLYSTICK_")} | settings


def bearer(name):
    return {"Authorization": f"Bearer {SECRETS[name]}"}


class Server:
    def __init__(self, folder, process, url):
        self.folder, self.process, self.url = folder, process, url
        self.http = httpx.Client(base_url=url, timeout=60, trust_env=False)

    def send(self, events, token="operator"):
        response = self.http.post("/api/v1/events", json=events, headers=bearer(token))
        assert response.status_code == 202, response.text

    def sql(self, query, *params):
        response = self.http.post("/api/v1/sql", json={"sql": query, "params": params}, headers=bearer("viewer"))
        assert response.status_code == 200, response.text
        return response.json()["rows"]

    def alert_of(self, job):
        return self.sql("select alert from alerts where job = ? order by rule", job)[0][0]

    def log(self):
        return [json.loads(line) for line in self.folder.with_suffix(".log").read_text().splitlines()]

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)


@contextmanager
def serving(folder, port=0, options=(), **settings):
    log = folder.with_suffix(".log")
    command = [TALLYSTICK, "serve", "--url", folder, "--port", str(port), *options]
    with log.open("w") as output, subprocess.Popen(command, stderr=output, env=environment(**settings)) as process:
        try:
            wait_for(lambda: Folder(folder).server() or process.poll() is not None, log.read_text)
            assert process.poll() is None, log.read_text()
            server = Server(folder, process, Folder(folder).server()["url"])
            with server.http:
                yield server
        finally:
            process.terminate()
