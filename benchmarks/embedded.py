"""The embedded host, from a file to queryable, against the floor of parsing the JSON and bulk-inserting it."""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from benchmarks import workload

TALLYSTICK = str(Path(sys.executable).with_name("tallystick"))
_PACKAGES = ("schemas", "producers/python", "stream_app", "ledger")

# The floor keeps what the `events` view has, in batches of the same size, and checks nothing.
_FLOOR = """
import itertools, json, sys, duckdb, pyarrow
db = duckdb.connect(sys.argv[2])
db.execute("create table events (run text, job text, type text, time timestamp, body text)")
with open(sys.argv[1]) as file:
    while lines := list(itertools.islice(file, 10_000)):
        events = [json.loads(line) for line in lines]
        columns = {key: [event[key] for event in events] for key in ("run", "job", "type", "time")}
        batch = pyarrow.table(columns | {"body": lines})
        db.execute("insert into events from batch")
db.close()
"""


def cpu_seconds(*command: str | Path, **environment: str) -> float:
    """User and system time of a whole process, its start included."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def cpu_at(commit: str, source: Path, repeats: int) -> float:
    """Of the same command as another commit has it. The first run, which compiles its modules, is left out."""
    code = source.with_name("code")
    code.mkdir()
    archive = subprocess.check_output(["git", "archive", commit, *_PACKAGES])
    subprocess.run(["tar", "-x", "-C", code], input=archive, check=True)
    path = os.pathsep.join(str(code / package) for package in _PACKAGES)
    emits = [(TALLYSTICK, "emit", source, "--url", code / f"ledger-{repeat}") for repeat in range(repeats + 1)]
    return statistics.median([cpu_seconds(*emit, PYTHONPATH=path, PYTHONDONTWRITEBYTECODE="") for emit in emits][1:])


@click.command()
@click.option("--runs", default=30_000, show_default=True)
@click.option("--repeats", default=3, show_default=True)
@click.option("--against", metavar="COMMIT", help="Also give the CPU against that of another commit.")
def main(runs: int, repeats: int, against: str | None) -> None:
    count = runs * workload.EVENTS_IN_A_RUN
    ours, floors = [], []
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "events.jsonl")
        source.write_bytes(b"\n".join(workload.events(runs)))
        for repeat in range(repeats + 1):
            folder = Path(scratch, f"ledger-{repeat}")
            ours.append(cpu_seconds(TALLYSTICK, "emit", source, "--url", folder))
            floors.append(cpu_seconds(sys.executable, "-c", _FLOOR, source, Path(scratch, f"floor-{repeat}.duckdb")))
        query = [TALLYSTICK, "sql", "select count(*) as seals from seals", "--url", str(folder), "--format", "json"]
        if json.loads(subprocess.check_output(query)) != [{"seals": runs}]:
            sys.exit("Not every run was sealed, so the figures mean nothing.")
        size = sum(file.stat().st_size for file in folder.rglob("*"))
        # A first run may compile its modules, which would count most against the floor.
        our, floor = statistics.median(ours[1:]), statistics.median(floors[1:])
        if against:
            click.echo(f"{our / cpu_at(against, source, repeats):.2f} times the CPU of {against}")
    click.echo(f"embedded: {count / our:,.0f} events per CPU second; floor: {count / floor:,.0f}")
    click.echo(f"{our / floor:.1f} times the floor, and {size / count:.0f} bytes an event, on {count:,} events")


if __name__ == "__main__":
    main()
