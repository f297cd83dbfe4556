"""The Kafka host on a real broker: CPU from a backlog to queryable, a second worker's cost, and alert latency.

The broker is found as the tests find it. Its CPU is not counted, but it shares the machine.
"""

import json
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import click
import psutil
from confluent_kafka import OFFSET_END, Consumer, TopicPartition

from benchmarks import workload
from benchmarks.embedded import TALLYSTICK, cpu_seconds
from tallystick_stream.kafka.layout import DEFAULT_PARTITIONS

# Loaded by name, because the tests' helpers have no types.
brokers: Any = import_module("tests.support.kafka")
stacks: Any = import_module("tests.support.kafka_stack")

Keyed = list[tuple[str, bytes]]
_PROBES_A_SECOND = 20


class Drained(NamedTuple):
    workers: list[float]
    server: float
    seconds: float

    @property
    def cpu(self) -> float:
        return sum(self.workers) + self.server


def cpu(service: Any) -> float:
    times = psutil.Process(service.process.pid).cpu_times()
    return times.user + times.system


@contextmanager
def running(broker: str, scratch: Path, count: int) -> Iterator[tuple[Any, list[Any]]]:
    prefix = brokers.new_prefix()
    with stacks.Stack(broker, prefix, scratch / prefix) as stack:
        workers = [stack.start_worker() for _ in range(count)]
        stack.start_server().wait()
        share = 3 * DEFAULT_PARTITIONS // count
        stack.wait_for(lambda: all(stacks.shards(worker.wait()) == share for worker in workers), "an even split")
        yield stack, workers


def drain(stack: Any, workers: list[Any], events: Keyed) -> Drained:
    """An open transaction holds the workers back until the whole backlog is in the topic."""
    dam = stack.producer(**{"transactional.id": stack.topic("dam"), "transaction.timeout.ms": 600_000})
    dam.init_transactions(60)
    dam.begin_transaction()
    for partition in range(DEFAULT_PARTITIONS):
        stack.produce([b""], producer=dam, partition=partition)
    producer = stack.producer(**{"queue.buffering.max.messages": 0})
    for run, event in events:
        producer.produce(stack.topic("events"), event, run)
    producer.flush()
    services = [*workers, stack.server]
    before, started = [cpu(service) for service in services], time.monotonic()
    dam.abort_transaction(60)
    sealed = [[len(events) // workload.EVENTS_IN_A_RUN]]
    brokers.wait_for(lambda: stack.sql("select count(*) from seals") == sealed, "every seal", 900, 0.5)
    brokers.wait_for(lambda: not any(w.metric("tallystick_worker_lag") > 50 for w in workers), "the last stage", 900)
    *spent, server = [cpu(service) - earlier for service, earlier in zip(services, before, strict=True)]
    return Drained(spent, server, time.monotonic() - started)


def latencies(stack: Any, load: Keyed, rate: float, seconds: float) -> dict[str, list[float]]:
    """Milliseconds from sending a checkpoint that loses rows to reading its alert, and its own record as the floor."""
    found: dict[str, list[float]] = {"alerts": [], "floor": []}
    sent: dict[str, float] = {}
    probes = int(seconds * _PROBES_A_SECOND)
    stack.produce([b""], topic="floor", partition=0)
    consumer = Consumer({"bootstrap.servers": stack.broker, "group.id": "unused", "fetch.wait.max.ms": 100})
    watched = [("floor", 0), *(("alerts", partition) for partition in range(DEFAULT_PARTITIONS))]
    consumer.assign([TopicPartition(stack.topic(topic), partition, OFFSET_END) for topic, partition in watched])
    consumer.poll(2)
    sender = threading.Thread(target=_send, args=(stack, load, rate, probes, sent))
    sender.start()
    while len(found["alerts"]) < probes and (record := consumer.poll(60)) is not None:
        if (run := json.loads(record.value() or b"{}").get("run")) in sent:
            found[(record.topic() or "").rpartition(".")[2]].append((time.monotonic() - sent[run]) * 1000)
    sender.join()
    consumer.close()
    if len(found["alerts"]) < probes:
        raise click.ClickException("Not every alert came, so the figures mean nothing.")
    return found


def _send(stack: Any, load: Keyed, rate: float, probes: int, sent: dict[str, float]) -> None:
    producer = stack.producer(**{"linger.ms": 1})
    for topic in ("events", "floor"):  # A new producer's first record waits for its connection and its id.
        stack.produce([b""], topic, producer, partition=0)
    started, done = time.monotonic(), 0
    while len(sent) < probes:
        elapsed = time.monotonic() - started
        for run, event in load[done : (done := int(elapsed * rate))]:
            producer.produce(stack.topic("events"), event, run)
        if len(sent) < elapsed * _PROBES_A_SECOND:
            run = f"probe-{rate:.0f}-{len(sent)}"
            sent[run] = time.monotonic()
            for topic, name, count in (("events", "in", 10), ("events", "out", 9), ("floor", "out", 9)):
                checkpoint = {"type": "checkpoint", "run": run, "name": name, "measures": {"count": count}}
                producer.produce(stack.topic(topic), json.dumps(checkpoint).encode(), run)
        producer.poll(0)
        time.sleep(0.005)
    producer.flush()


def _percentiles(found: dict[str, list[float]]) -> str:
    alerts, floor = (statistics.quantiles(found[topic], n=100) for topic in ("alerts", "floor"))
    return (
        f"p50 {alerts[49]:.0f}, p95 {alerts[94]:.0f}, p99 {alerts[98]:.0f} ms "
        f"(one plain hop: {floor[49]:.0f}, {floor[94]:.0f}, {floor[98]:.0f})"
    )


def _idle(stack: Any, seconds: float = 15) -> str:
    time.sleep(seconds)
    before = cpu(stack.worker), cpu(stack.server)
    time.sleep(seconds)
    worker, server = (cpu(stack.worker) - before[0]) / seconds, (cpu(stack.server) - before[1]) / seconds
    return f"worker {worker:.1%} and server {server:.1%} of a core"


@click.command()
@click.option("--runs", default=30_000, show_default=True)
@click.option("--seconds", default=20.0, show_default=True, help="How long each latency is measured.")
def main(runs: int, seconds: float) -> None:
    events = [(json.loads(event)["run"], event) for event in workload.events(runs)]
    with tempfile.TemporaryDirectory() as name, brokers.find_broker(Path(name, "kafka")) as broker:
        scratch = Path(name)
        (scratch / "events.jsonl").write_bytes(b"\n".join(event for _, event in events))
        embedded = cpu_seconds(TALLYSTICK, "emit", scratch / "events.jsonl", "--url", scratch / "embedded")
        with running(broker, scratch, 1) as (stack, workers):
            one = drain(stack, workers, events)
            memory = [psutil.Process(s.process.pid).memory_info().rss >> 20 for s in (stack.worker, stack.server)]
        top = len(events) / one.seconds
        click.echo(
            f"one worker: {len(events) / one.cpu:,.0f} events per CPU second (worker {one.workers[0]:.1f} s, server "
            f"{one.server:.1f} s), {one.cpu / embedded:.2f} times the embedded host's CPU, {top:,.0f} a second, "
            f"{memory[0]} and {memory[1]} MiB, on {len(events):,} events"
        )
        with running(broker, scratch, 2) as (stack, workers):
            two = drain(stack, workers, events)
        click.echo(
            f"two workers: {two.cpu / one.cpu:.2f} times the CPU, and the busier did "
            f"{max(two.workers) / sum(two.workers):.0%} of the workers' share"
        )
        with running(broker, scratch, 1) as (stack, workers):
            click.echo(f"idle: {_idle(stack)}")
            click.echo(f"alert latency, no load: {_percentiles(latencies(stack, [], 0, seconds))}")
            loaded = latencies(stack, events, top / 2, min(seconds, 2 * one.seconds))
            click.echo(f"alert latency at {top / 2:,.0f} events a second: {_percentiles(loaded)}")


if __name__ == "__main__":
    main()
