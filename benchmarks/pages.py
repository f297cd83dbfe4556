"""Each page, and the plan for one job, on a ledger of a million runs. The floor is one scan of the runs' ids.

A server keeps some answers until there is a new entry, so each is timed on a quiet ledger and just after a new run.
"""

import json
import statistics
import subprocess
import tempfile
import time
import urllib.request
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

import click
import psutil

from benchmarks import large_ledger
from benchmarks.embedded import TALLYSTICK
from tallystick_ledger.store.folder import Folder

_open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
_START_SECONDS = 600
_SETTLING_SECONDS = 3


class Question(NamedTuple):
    path: str
    body: object = None

    def ask(self, url: str) -> bytes:
        data = None if self.body is None else json.dumps(self.body).encode()
        with _open(urllib.request.Request(url + self.path, data, {"Content-Type": "application/json"})) as response:
            answer: bytes = response.read()
        return answer


_FLOOR = Question("/api/v1/sql", {"sql": "select max(run) from seals"})


@contextmanager
def served(folder: Path) -> Iterator[tuple[str, psutil.Process]]:
    with subprocess.Popen([TALLYSTICK, "serve", "--url", folder, "--port", "0"]) as server:
        try:
            deadline = time.monotonic() + _START_SECONDS
            while (facts := Folder(folder).server()) is None:
                if server.poll() is not None or time.monotonic() > deadline:
                    raise click.ClickException("The server did not start.")
                time.sleep(0.2)
            yield facts["url"], psutil.Process(server.pid)
        finally:
            server.terminate()


def questions(url: str) -> list[Question]:
    def get(path: str) -> Any:
        return json.loads(Question(path).ask(url))

    runs = get("/api/v1/runs?verdict=unbalanced&limit=1000")
    run, alert = runs["items"][-1], get("/api/v1/alerts?state=all")["items"][0]
    cause, query = {key: alert[key] or "" for key in ("rule", "job", "checkpoint")}, "query=from+alerts+limit+100"
    paths = [
        *("/", "/?state=all", f"/alerts/{alert['alert']}", f"/incident?{urlencode(cause)}"),
        *("/runs", "/runs?q=job_15", f"/runs?after={runs['next'] or ''}", f"/runs/{run['run']}"),
        *(f"/runs?trust={trust}" for trust in ("broken", "sound", "pending", "broken&job=job_15")),
        *("/jobs", f"/jobs/{run['job']}", "/datasets", "/datasets/warehouse.table_15"),
        *("/lineage", "/lineage?focus=job_15", "/strays", "/search?q=table_15", f"/search?q={run['run'][:8]}"),
        *("/sql", f"/sql?{query}", f"/sql.csv?{query}", "/plan", "/api/v1/plan?job=job_15"),
    ]
    (latest,) = get("/api/v1/runs?job=job_15&limit=1")["items"]
    return [*map(Question, paths), Question("/api/v1/stale", {"job": "job_15", "partition": latest["partition"]})]


def add_a_run(url: str) -> None:
    """Of a job apart, so that a ledger which is kept gives the same answers the next time."""
    figures: dict[str, Any] = {"type": "checkpoint", "measures": {"count": 1}}
    steps: list[dict[str, Any]] = [
        {"type": "start"},
        figures | {"name": "in"},
        figures | {"name": "out", "writes": "news"},
    ]
    run = {"run": uuid.uuid4().hex, "job": "news", "time": "2020-01-01T00:00:00Z"}
    Question("/api/v1/events", [step | run for step in (*steps, {"type": "end", "emitters": {}})]).ask(url)
    Question("/api/v1/folded").ask(url)


def once(server: psutil.Process, url: str, question: Question) -> tuple[float, float]:
    """In milliseconds: the answer's time, and the server's CPU time on all its threads."""
    cpu, began = sum(server.cpu_times()[:2]), time.perf_counter()
    question.ask(url)
    return 1000 * (time.perf_counter() - began), 1000 * (sum(server.cpu_times()[:2]) - cpu)


def medians(server: psutil.Process, url: str, question: Question, repeats: int, *, is_busy: bool) -> list[float]:
    found = []
    for _ in range(repeats):
        if is_busy:
            add_a_run(url)
        found.append(once(server, url, question))
    return [statistics.median(column) for column in zip(*found, strict=True)]


@click.command()
@click.option("--runs", default=1_000_000, show_default=True)
@click.option("--partitioned", is_flag=True, help="Each run writes a new partition, and not its whole dataset again.")
@click.option("--folder", type=click.Path(path_type=Path), help="Keep the ledger here, or use the one that is.")
@click.option("--repeats", default=5, show_default=True)
@click.option("--only", default="", metavar="TEXT", help="Only the addresses that hold this.")
def main(runs: int, partitioned: bool, folder: Path | None, repeats: int, only: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = folder or Path(scratch, "ledger")
        if not folder.exists():
            large_ledger.build(folder, runs, is_partitioned=partitioned)
        with served(folder) as (url, _):
            # Until the audit logs have taken in the copies, that work would count as the pages'.
            Question("/api/v1/audit/head").ask(url)
        with served(folder) as (url, server):
            click.echo(
                f"the front page, the moment that the server listens: {once(server, url, Question('/'))[0]:.0f} ms"
            )
            time.sleep(_SETTLING_SECONDS)
            took, floor = medians(server, url, _FLOOR, repeats, is_busy=False)
            click.echo(f"floor: {took:.0f} ms, and {floor:.0f} ms of CPU")
            click.echo(f"{'':<32}  first |        quiet        |  after a new run")
            click.echo(f"{'':<32}     ms |    ms    CPU floors |    ms    CPU floors")
            for question in (one for one in questions(url) if only in one.path):
                line = f"{question.path[:32]:<32} {once(server, url, question)[0]:6.0f}"
                for is_busy in (False, True):
                    took, cpu = medians(server, url, question, repeats, is_busy=is_busy)
                    line += f" | {took:5.0f} {cpu:6.0f} {cpu / max(floor, 1):6.1f}"
                click.echo(line)


if __name__ == "__main__":
    main()
