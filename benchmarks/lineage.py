"""A lineage question with about 1,000 nodes in its answer, as the graph around it grows.

The floor is the same question on a ledger that holds only the answer.
"""

import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode

import click
import psutil

from benchmarks import openlineage_workload
from benchmarks.embedded import TALLYSTICK, cpu_seconds
from benchmarks.openlineage_workload import Job
from benchmarks.pages import Question, once, served
from tallystick_ledger.client.remote import Remote

_NODES = 1_000
_DEPTH = 7


def fill(folder: Path, jobs: list[Job]) -> None:
    """With one successful run of each job."""
    events: list[object] = []
    for job in jobs:
        run = {"run": f"{job.name}-1", "job": job.name}
        events.append(run | {"type": "lineage", "inputs": job.inputs, "outputs": [job.output]})
        events.append(run | {"type": "end", "emitters": {}})
    lines = "\n".join(map(json.dumps, events)).encode()
    subprocess.run([TALLYSTICK, "emit", "-", "--url", folder], input=lines, check=True, capture_output=True)


def _answer(writers: dict[str, Job], dataset: str) -> tuple[int, list[Job]]:
    """The number of nodes upstream, and the jobs among them."""
    datasets, frontier, jobs = {dataset}, {dataset}, list[Job]()
    for _ in range(_DEPTH):
        reached = [writers[name] for name in sorted(frontier) if name in writers]
        frontier = {name for job in reached for name in job.inputs} - datasets
        datasets |= frontier
        jobs += reached
    return len(datasets) + len(jobs), jobs


def _measure(folder: Path, dataset: str, nodes: int, repeats: int) -> dict[str, tuple[float, ...]]:
    command = (TALLYSTICK, "lineage", dataset, "--upstream", f"--depth={_DEPTH}", "--format=json", "--url", str(folder))
    alone = statistics.median(cpu_seconds(*command) for _ in range(3))
    with served(folder) as (url, server):
        question = urlencode({"name": dataset, "direction": "upstream", "depth": _DEPTH})
        path = f"/api/v1/lineage?{question}"
        route = _milliseconds(server, url, Question(path), repeats)
        busy = _after_news(Remote(url), path, server, repeats)
        sql = {"sql": f"from upstream('{dataset}', depth := {_DEPTH})"}
        macro = _milliseconds(server, url, Question("/api/v1/sql", sql), repeats)
        if len(json.loads(subprocess.check_output(command))) != nodes:
            raise click.ClickException("The answer is wrong, so the figures mean nothing.")
        asking = statistics.median(cpu_seconds(*command) for _ in range(3))
    commands = {"command, server": (1000 * asking,), "command, folder": (1000 * alone,)}
    return {"route": route, "route, after a new run": busy, "macro": macro, **commands}


def _milliseconds(server: psutil.Process, url: str, question: Question, repeats: int) -> tuple[float, float, float]:
    """The first answer's time, then the median time and the server's mean CPU time."""
    took, cpu = zip(*(once(server, url, question) for _ in range(repeats + 1)), strict=True)
    return took[0], statistics.median(took[1:]), statistics.mean(cpu[1:])


def _after_news(ledger: Remote, path: str, server: psutil.Process, repeats: int) -> tuple[float, float, float]:
    """As `_milliseconds`, with the graph out of date before each question."""
    took, cpu = [], 0.0
    for number in range(repeats):
        event = {"type": "lineage", "run": f"new-{number}", "job": "new", "outputs": [f"new_{number}"]}
        ledger.submit([json.dumps(event).encode()])
        ledger.query("select 1")  # It waits until the event is stored.
        before, began = sum(server.cpu_times()[:2]), time.perf_counter()
        ledger.get(path, 60)
        took.append(1000 * (time.perf_counter() - began))
        cpu += 1000 * (sum(server.cpu_times()[:2]) - before)
    return took[0], statistics.median(took), cpu / repeats


@click.command()
@click.option("--jobs", "count", default=10_000, show_default=True)
@click.option("--repeats", default=30, show_default=True)
def main(count: int, repeats: int) -> None:
    jobs = openlineage_workload.jobs(count)
    writers = {job.output: job for job in jobs}
    dataset = min((job.output for job in jobs[-200:]), key=lambda name: abs(_answer(writers, name)[0] - _NODES))
    nodes, inside = _answer(writers, dataset)
    with tempfile.TemporaryDirectory() as scratch:
        found = []
        for name, graph in (("floor", inside), ("whole", jobs)):
            fill(Path(scratch, name), graph)
            found.append(_measure(Path(scratch, name), dataset, nodes, repeats))
    floor, whole = found
    click.echo(f"{nodes:,} nodes of a graph of {count:,} jobs; the floor's graph has {len(inside):,}")
    for way, (*waits, cpu) in whole.items():
        took = f"; first answer {waits[0]:.0f} ms, then a median of {waits[1]:.0f}" if waits else ", its start included"
        click.echo(f"{way}: {cpu:.0f} ms of CPU, {cpu / floor[way][-1]:.1f} times the floor{took}")


if __name__ == "__main__":
    main()
