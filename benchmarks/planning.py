"""How long a plan takes on a large ledger, and how much work one saves in the example month."""

import json
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import click

from tallystick_examples.month.story import TALLYSTICK, Month
from tallystick_ledger.client import connection
from tallystick_ledger.client.connection import Connection
from tallystick_ledger.store.ledger import MAX_LIMITS
from tallystick_ledger.workflows.plan import planner
from tallystick_ledger.workflows.plan.model import Unit

_CHAIN = 10
_FLOOR = (
    "select count(*) from reads join versions using (dataset, partition, version) join runs on runs.run = reads.run"
)


def _day(number: int) -> str:
    return (date(2025, 1, 1) + timedelta(days=number)).isoformat()


def _run(run: str, job: int, day: str, content: int = 1) -> Iterator[dict[str, Any]]:
    """Jobs form chains of ten, each reading the partition that the one before wrote."""
    step = {"type": "checkpoint", "run": run, "partition": day}
    yield {"type": "start", "run": run, "job": f"job_{job}", "partition": day, "code": "1"}
    if job % _CHAIN:
        yield step | {"name": "in", "reads": f"table_{job - 1}", "measures": {"count": 9, "fingerprint(id)": 1}}
    yield step | {"name": "out", "writes": f"table_{job}", "measures": {"count": 9, "fingerprint(id)": content}}
    yield {"type": "end", "run": run, "emitters": {}}


def _send(ledger: Connection, events: Iterator[dict[str, Any]]) -> None:
    while batch := [json.dumps(event).encode() for event in islice(events, 5_000)]:
        if ledger.submit(batch).rejected:
            raise click.ClickException("The workload was rejected.")


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    found = []
    for _ in range(3):
        began, result = time.perf_counter(), work()
        found.append(time.perf_counter() - began)
    return sorted(found)[1], result


def large(folder: Path, jobs: int, days: int) -> None:
    with connection.connect(folder) as ledger:
        if not ledger.query("from runs limit 1").rows:
            numbers = ((f"{(day * jobs + job) * 0x9E3779B97F4A7C15 % 2**128:032x}", job, _day(day))
                       for day in range(days) for job in range(jobs))  # fmt: skip
            _send(ledger, (event for run in numbers for event in _run(*run)))
            # Each chain has one day that changed, and one that was dropped again as it was.
            for job in range(0, jobs, _CHAIN):
                _send(ledger, _run(f"changed-{job}", job, _day(job % days), content=2))
                _send(ledger, _run(f"same-{job}", job, _day((job + 1) % days)))
        floor, _ = _timed(lambda: ledger.query(_FLOOR, (), MAX_LIMITS))
        seconds, items = _timed(lambda: planner.plan(ledger))
        click.echo(f"{jobs:,} jobs of {days} partitions: {len(items):,} planned in {seconds:.2f} s")
        click.echo(f"  {seconds / floor:.1f} times one join of every read to its version and its run ({floor:.2f} s)")
        seconds, _ = _timed(lambda: planner.staleness(ledger, Unit("job_1", _day(0))))
        click.echo(f"  whether one job is current: {seconds:.2f} s")


def _cpu(work: Callable[[], object]) -> float:
    def used() -> float:
        return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

    before = used()
    work()
    return used() - before


def saved(folder: Path, rows_a_day: int) -> None:
    os.environ["TALLYSTICK_URL"] = str(folder / "ledger")
    month = Month(folder, rows_a_day=rows_a_day)
    month.land()
    month.build_all()
    month.disturb()

    def follow(*more: str) -> tuple[int, float]:
        command = [*TALLYSTICK, "plan", "--run", "--overrides", str(month.overrides()), *more]
        lines: list[str] = []
        cpu = _cpu(lambda: lines.extend(subprocess.check_output(command, text=True).splitlines()))
        return sum(line.startswith("Running ") for line in lines), cpu

    runs, cpu = follow()
    repaired = month.warehouse()
    all_runs, all_cpu = follow(*(f"--if-changed=build_{name}" for name in ("stores", "sales", "report")))
    if month.warehouse() != repaired:
        raise click.ClickException("The result differs from a full rebuild.")
    click.echo(f"the example month: {runs} runs of {all_runs}, which saves {1 - runs / all_runs:.0%} of the runs")
    click.echo(f"  and {1 - cpu / all_cpu:.0%} of the CPU ({cpu:.1f} s against {all_cpu:.1f} s), planning included")


@click.command()
@click.option("--jobs", default=1000, show_default=True)
@click.option("--days", default=365, show_default=True)
@click.option("--rows-a-day", default=100_000, show_default=True, help="For the month. 0 leaves it out.")
@click.option("--keep", type=click.Path(path_type=Path), help="Build the large ledger here, or use the one that is.")
def main(jobs: int, days: int, rows_a_day: int, keep: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        large(keep or Path(scratch, "large"), jobs, days)
        if rows_a_day:
            saved(Path(scratch), rows_a_day)


if __name__ == "__main__":
    main()
