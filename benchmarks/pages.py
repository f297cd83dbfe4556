"""Each page on a ledger of a million runs, against the floor of one scan of the runs' ids through the same server."""

import json
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import psutil

from benchmarks import large_ledger
from benchmarks.embedded import TALLYSTICK
from tallystick_ledger.store.folder import Folder

_open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
_FLOOR = b'{"sql": "select max(run) from seals"}'
_START_SECONDS = 600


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


def addresses(url: str) -> list[str]:
    def get(path: str) -> Any:
        with _open(url + path) as response:
            return json.load(response)

    runs = get("/api/v1/runs?verdict=unbalanced&limit=1000")
    run, alert = runs["items"][-1], get("/api/v1/alerts?state=all")["items"][0]
    return [
        *("/", "/?state=all", f"/alerts/{alert['alert']}", "/plan"),
        *("/runs", "/runs?trust=broken", "/runs?q=job_15", f"/runs?after={runs['next'] or ''}", f"/runs/{run['run']}"),
        *("/jobs", f"/jobs/{run['job']}", "/datasets", "/datasets/warehouse.table_15"),
        *("/lineage", "/lineage?focus=job_15", "/strays", "/search?q=table_15", f"/search?q={run['run'][:8]}", "/sql"),
    ]


def milliseconds(server: psutil.Process, url: str, body: bytes | None, repeats: int) -> tuple[float, float, float]:
    """The first answer's time, then the median time and the server's mean CPU time, on all its threads."""
    took, cpu = [], 0.0
    for repeat in range(repeats + 1):
        cpu = sum(server.cpu_times()[:2]) if repeat == 1 else cpu
        began = time.perf_counter()
        with _open(url, body) as response:
            response.read()
        took.append(time.perf_counter() - began)
    return 1000 * took[0], 1000 * statistics.median(took[1:]), 1000 * (sum(server.cpu_times()[:2]) - cpu) / repeats


@click.command()
@click.option("--runs", default=1_000_000, show_default=True)
@click.option("--folder", type=click.Path(path_type=Path), help="Keep the ledger here, or use the one that is.")
@click.option("--repeats", default=5, show_default=True)
def main(runs: int, folder: Path | None, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = folder or Path(scratch, "ledger")
        if not folder.exists():
            large_ledger.build(folder, runs)
        with served(folder) as (url, server):
            # Until the audit logs have taken in the copies, that work would count as the pages'.
            _open(f"{url}/api/v1/audit/head").close()
            *_, floor = milliseconds(server, f"{url}/api/v1/sql", _FLOOR, repeats)
            click.echo(f"floor: {floor:.0f} ms of CPU\n{'page':<32} first ms  median ms  CPU ms  floors")
            for address in addresses(url):
                first, median, cpu = milliseconds(server, url + address, None, repeats)
                click.echo(f"{address[:32]:<32} {first:8.0f} {median:10.0f} {cpu:7.0f} {cpu / max(floor, 1):7.1f}")


if __name__ == "__main__":
    main()
