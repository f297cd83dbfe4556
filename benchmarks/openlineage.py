"""OpenLineage from a Kafka backlog to queryable: our CPU against Data.Rentgen's in the same run, and our disk.

The broker is found as the tests find it, and its CPU and disk are counted for neither.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import click

from benchmarks import openlineage_peer, openlineage_workload
from benchmarks.kafka_host import Keyed, await_rest, brokers, cpu, running
from tallystick_stream.kafka.layout import DEFAULT_PARTITIONS


def drain(stack: Any, events: Keyed, runs: int) -> tuple[float, float]:
    """The CPU seconds of worker and server, until every run is sealed and trust has come to rest.

    An open transaction dams the backlog.
    """
    dam = stack.producer(**{"transactional.id": stack.topic("dam"), "transaction.timeout.ms": 600_000})
    dam.init_transactions(60)
    dam.begin_transaction()
    for partition in range(DEFAULT_PARTITIONS):
        stack.produce([b""], producer=dam, partition=partition)
    producer = stack.producer(**{"queue.buffering.max.messages": 0, "batch.size": 500_000})
    for key, event in events:
        producer.produce(stack.topic("events"), event, key)
    producer.flush()
    worker, server = cpu(stack.worker), cpu(stack.server)
    dam.abort_transaction(60)
    brokers.wait_for(lambda: stack.sql("select count(*) from seals") == [[runs]], "every seal", 900, 1)
    await_rest(stack)
    spent = cpu(stack.worker) - worker, cpu(stack.server) - server
    if stack.sql("select (select count(*) from events), (select count(*) from versions)") != [[len(events), runs]]:
        raise click.ClickException("An event or a version is missing, so the figures mean nothing.")
    last = json.loads(events[-1][1])["run"]["runId"]
    kept = stack.sql(f"select message from events where run = '{last}' order by time desc limit 1")[0][0]
    if kept.encode() != events[-1][1] or stack.sql("from alerts"):
        raise click.ClickException("A message was changed or an alert was raised, so the figures mean nothing.")
    return spent


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


@click.command()
@click.option("--runs", default=5_000, show_default=True, help="Three events each, of 1,000 jobs.")
@click.option("--events", "file", type=click.Path(path_type=Path), help="JSON lines of the same shape, to use instead.")
@click.option("--peer/--no-peer", default=True, help="The peer needs PostgreSQL, and Python 3.12 or later.")
def main(runs: int, file: Path | None, peer: bool) -> None:
    if file is None:
        events = list(openlineage_workload.events(runs))
    else:
        lines = file.read_bytes().splitlines()
        events = [("run:{namespace}/{name}".format_map(json.loads(line)["job"]), line) for line in lines]
    count = len(events)
    runs = count // openlineage_workload.EVENTS_IN_A_RUN
    with tempfile.TemporaryDirectory() as name, brokers.find_broker(Path(name, "kafka")) as broker:
        with running(broker, Path(name), 1) as (stack, _):
            worker, server = drain(stack, events, runs)
            stack.server.stop()
            stack.worker.stop()
        click.echo(f"{count:,} events of {sum(len(event) for _, event in events) / count:,.0f} bytes")
        click.echo(
            f"ours: {(worker + server) / count * 1000:.3f} ms of CPU an event (worker {worker:.1f} s, server "
            f"{server:.1f} s); {_size(stack.ledger) / count:.0f} bytes an event in the ledger, and "
            f"{_size(stack.folder / 'state') / count:.0f} in the worker's state"
        )
        if peer:
            theirs = openlineage_peer.cpu_seconds(broker, events, runs)
            click.echo(
                f"Data.Rentgen {openlineage_peer.VERSION}: {theirs / count * 1000:.3f} ms of CPU an event, "
                f"{theirs / (worker + server):.1f} times ours"
            )


if __name__ == "__main__":
    main()
