"""A repeatable workload of native events: `python -m benchmarks.workload --runs 10000 > events.jsonl`.

Jobs form chains of ten, each reading the table that the one before wrote. A run is six events: a start, a read, a split
into rejects and the rest, a write and an end. One run in a hundred loses rows.
"""

import json
import random
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import click

EVENTS_IN_A_RUN = 6
_START = datetime(2020, 1, 1, tzinfo=UTC)


def figures(rows: int) -> dict[str, Any]:
    cents = rows * 1999
    return {"count": rows, "sum(amount)": f"{cents // 100}.{cents % 100:02d}"}


def events(runs: int, jobs: int = 200, seed: int = 1, chain: int = 10) -> Iterator[bytes]:
    rng = random.Random(seed)
    tables: dict[int, int] = {}
    for number in range(runs):
        job = number % jobs
        rows = tables[job - 1] if job % chain else rng.randrange(10**5, 10**7)
        rejects = rng.randrange(100)
        tables[job] = kept = rows - rejects - (rng.random() < 0.01)
        source = f"warehouse.table_{job - 1}" if job % chain else f"landing.feed_{job}"
        steps: list[dict[str, Any]] = [
            {"type": "start"},
            {"type": "checkpoint", "name": "extracted", "reads": source, "measures": figures(rows)},
            {"type": "checkpoint", "name": "rejects", "expect": "subset", "measures": figures(rejects)},
            {"type": "checkpoint", "name": "clean", "plus": ["rejects"], "measures": figures(kept)},
            {"type": "checkpoint", "name": "loaded", "writes": f"warehouse.table_{job}", "measures": figures(kept)},
            {"type": "end", "emitters": {"main": EVENTS_IN_A_RUN}},
        ]
        common = {"run": f"{rng.getrandbits(128):032x}", "job": f"job_{job}", "emitter": "main"}
        for seq, step in enumerate(steps, start=1):
            time = _START + timedelta(seconds=number * 60 + seq)
            yield json.dumps(step | common | {"seq": seq, "time": time.isoformat()}, separators=(",", ":")).encode()


@click.command()
@click.option("--runs", default=10_000, show_default=True)
@click.option("--jobs", default=200, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(runs: int, jobs: int, seed: int) -> None:
    sys.stdout.buffer.writelines(event + b"\n" for event in events(runs, jobs, seed))


if __name__ == "__main__":
    main()
