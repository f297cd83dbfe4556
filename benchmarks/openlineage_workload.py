"""A repeatable stream of OpenLineage events: ten layers of jobs, each reading two or three tables and writing one."""

import json
import random
import sys
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import click

EVENTS_IN_A_RUN = 3
BEGINNING = datetime(2026, 1, 1, tzinfo=UTC)

_LAYERS = 10
_COLUMNS = 12
_PRODUCER = "https://example.com/benchmarks/openlineage_workload"
_SPEC = "https://openlineage.io/spec"
_WORDS = ("shipment", "supplier", "refund", "basket", "store", "carrier", "voucher", "stock")
_TYPES = (("key", "long"), ("name", "string"), ("total", "decimal(18,2)"), ("time", "timestamp"))

Document = dict[str, Any]


class Job(NamedTuple):
    name: str
    inputs: list[str]
    output: str


def jobs(count: int, seed: int = 1) -> list[Job]:
    """Each writer comes before its readers."""
    chance, width = random.Random(seed), max(3, -(-count // _LAYERS))

    def table(number: int) -> str:
        return f"level_{number // width}/table_{number:05}"

    found = []
    for number in range(count):
        above = range(number - number % width, number - number % width + width)
        inputs = [table(one) for one in chance.sample(above, chance.choice((2, 3)))]
        found.append(Job(f"job_{number:05}", inputs, table(number + width)))
    return found


def events(runs: int, job_count: int = 1_000, seed: int = 1) -> Iterator[tuple[str, bytes]]:
    """Each event with the Kafka key that the stock clients give it. Reads are counted from RUNNING on."""
    chance, graph = random.Random(seed), jobs(job_count, seed)
    tables = sorted({table for job in graph for table in (*job.inputs, job.output)})
    datasets = {table: _dataset(table, chance) for table in tables}
    rows = {table: chance.randrange(10**3, 10**7) for table in tables}

    def listed(table: str, side: str, is_counted: bool) -> Document:
        kind = f"{side.title()}Statistics{side.title()}DatasetFacet"
        counted = {f"{side}Facets": {f"{side}Statistics": _facet(kind, rowCount=rows[table])}}
        return datasets[table] | counted if is_counted else datasets[table]

    for number in range(runs):
        job, started = graph[number % job_count], BEGINNING + timedelta(seconds=EVENTS_IN_A_RUN * number)
        run = {"runId": _run_id(started, chance)}
        rows[job.output] += chance.randrange(1, 1_000)
        for second, state in enumerate(("START", "RUNNING", "COMPLETE")):
            event = {
                "eventType": state,
                "eventTime": (started + timedelta(seconds=second)).isoformat(timespec="milliseconds"),
                "producer": _PRODUCER,
                "schemaURL": f"{_SPEC}/2-0-2/OpenLineage.json#/$defs/RunEvent",
                "run": run,
                "job": {"namespace": "bench", "name": job.name},
                "inputs": [listed(table, "input", state != "START") for table in job.inputs],
                "outputs": [listed(job.output, "output", state == "COMPLETE")],
            }
            yield f"run:bench/{job.name}", json.dumps(event, separators=(",", ":")).encode()


def _run_id(started: datetime, chance: random.Random) -> str:
    """A UUID of version 7, which starts with the time."""
    digits = f"{int(started.timestamp() * 1000):012x}7{chance.getrandbits(12):03x}a{chance.getrandbits(60):015x}"
    return str(uuid.UUID(digits))


def _facet(kind: str, **fields: Any) -> Document:
    return {"_producer": _PRODUCER, "_schemaURL": f"{_SPEC}/facets/1-0-0/{kind}.json#/$defs/{kind}"} | fields


def _dataset(table: str, chance: random.Random) -> Document:
    choices = [{"name": f"{word}_{ending}", "type": kind} for word in _WORDS for ending, kind in _TYPES]
    schema = _facet("SchemaDatasetFacet", fields=chance.sample(choices, _COLUMNS))
    return {"namespace": "s3://lake", "name": table, "facets": {"schema": schema}}


@click.command()
@click.option("--runs", default=10_000, show_default=True)
@click.option("--jobs", "job_count", default=1_000, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(runs: int, job_count: int, seed: int) -> None:
    """Print the events as JSON lines."""
    sys.stdout.buffer.writelines(event + b"\n" for _, event in events(runs, job_count, seed))


if __name__ == "__main__":
    main()
