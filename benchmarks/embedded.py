"""The embedded host, from a file to queryable, against the floor of parsing the JSON and bulk-inserting it."""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from benchmarks import workload

TALLYSTICK = str(Path(sys.executable).with_name("tallystick"))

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


def cpu_seconds(*command: str | Path) -> float:
    """User and system time of a whole process, its start included."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


@click.command()
@click.option("--runs", default=30_000, show_default=True)
@click.option("--repeats", default=3, show_default=True)
def main(runs: int, repeats: int) -> None:
    count = runs * workload.EVENTS_IN_A_RUN
    ours, floors = [], []
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "events.jsonl")
        source.write_bytes(b"\n".join(workload.events(runs)))
        for repeat in range(repeats):
            folder = Path(scratch, f"ledger-{repeat}")
            ours.append(cpu_seconds(TALLYSTICK, "emit", source, "--url", folder))
            floors.append(cpu_seconds(sys.executable, "-c", _FLOOR, source, Path(scratch, f"floor-{repeat}.duckdb")))
        query = [TALLYSTICK, "sql", "select count(*) as seals from seals", "--url", str(folder), "--format", "json"]
        if json.loads(subprocess.check_output(query)) != [{"seals": runs}]:
            sys.exit("Not every run was sealed, so the figures mean nothing.")
        size = sum(file.stat().st_size for file in folder.rglob("*"))
    our, floor = statistics.median(ours), statistics.median(floors)
    click.echo(f"embedded: {count / our:,.0f} events per CPU second; floor: {count / floor:,.0f}")
    click.echo(f"{our / floor:.1f} times the floor, and {size / count:.0f} bytes an event, on {count:,} events")


if __name__ == "__main__":
    main()
