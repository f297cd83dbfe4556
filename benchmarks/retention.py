"""Whether disk, state and memory stay flat over ten retention periods, beside a server that keeps everything."""

import json
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import click
import psutil

from benchmarks.embedded import TALLYSTICK
from benchmarks.retention_workload import Warehouse
from tallystick_ledger.client.remote import Remote
from tallystick_ledger.retention import client
from tallystick_ledger.store.folder import Folder
from tallystick_schemas import times

_DAYS_IN_A_REQUEST = 5
_SETTLED_FROM = 3
"""The period from which every window of versions is full."""


class Sizes(NamedTuple):
    runs: int
    disk: float
    state: float
    memory: float


class Server(NamedTuple):
    folder: Folder
    process: psutil.Process
    ledger: Remote

    def sizes(self) -> Sizes:
        """The logs that SQLite and DuckDB write ahead count as disk too."""
        disk = sum(path.stat().st_size for path in self.folder.path.rglob("*") if path.is_file())
        with closing(sqlite3.connect(self.folder.state)) as db:
            (state,) = db.execute("select sum(length(key) + length(value)) from state").fetchone()
        ((runs,),) = self.ledger.rows("select count(*) from seals")
        return Sizes(runs, disk / 1e6, state / 1e6, self.process.memory_info().rss / 1e6)


@contextmanager
def _served(path: Path) -> Iterator[Server]:
    folder = Folder(path)
    with subprocess.Popen([TALLYSTICK, "serve", "--url", path, "--port", "0"], stderr=subprocess.DEVNULL) as process:
        try:
            while (facts := folder.server()) is None and process.poll() is None:
                time.sleep(0.1)
            if facts is None:
                raise click.ClickException("The server did not start.")
            yield Server(folder, psutil.Process(process.pid), Remote(facts["url"]))
        finally:
            process.terminate()


@click.command()
@click.option("--periods", default=10, show_default=True)
@click.option("--days", default=210, show_default=True, help="In a period.")
@click.option("--warehouses", default=10, show_default=True, help="Each has about four runs a day.")
@click.option("--peer/--no-peer", default=True, help="Also feed a server that never prunes.")
def main(periods: int, days: int, warehouses: int, peer: bool) -> None:
    shops = [Warehouse(f"shop{number}", number, fault_rate=0.01) for number in range(warehouses)]
    today, found = datetime.now(UTC) - timedelta(days=periods * days + 1), []
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        servers = [stack.enter_context(_served(Path(scratch, name))) for name in ("pruned", "whole")[: 1 + peer]]
        click.echo("period  prune CPU s" + "     runs  disk MB  state MB  memory MB" * len(servers))
        for period in range(1, periods + 1):
            began = today
            for start in range(0, days, _DAYS_IN_A_REQUEST):
                events = []
                for _ in range(min(_DAYS_IN_A_REQUEST, days - start)):
                    events += [json.dumps(event).encode() for shop in shops for event in shop.day(today)]
                    today += timedelta(days=1)
                for server in servers:
                    server.ledger.submit(events)
            before = sum(servers[0].process.cpu_times()[:2])
            client.prune(servers[0].ledger, times.micros(began), None, None)
            seconds = sum(servers[0].process.cpu_times()[:2]) - before
            found.append([server.sizes() for server in servers])
            cells = "".join(f"{s.runs:>9,}{s.disk:>9.1f}{s.state:>10.2f}{s.memory:>11.0f}" for s in found[-1])
            click.echo(f"{period:>6}{seconds:>13.1f}{cells}")
        subprocess.run([TALLYSTICK, "verify", "--url", servers[0].folder.path], check=True)
    for place, name in enumerate(("pruned", "never pruned")[: 1 + peer]):
        pairs = zip(Sizes._fields, found[_SETTLED_FROM - 1][place], found[-1][place], strict=True)
        ratios = ", ".join(f"{field} {last / first:.2f}" for field, first, last in pairs)
        click.echo(f"Period {periods} over period {_SETTLED_FROM}, {name}: {ratios}")


if __name__ == "__main__":
    main()
