"""The Kafka host on a real broker: CPU from a backlog to queryable, a second worker's cost, and alert latency.

The broker is found as the tests find it. Its CPU is not counted, but it shares the machine.
"""

import json
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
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
receivers: Any = import_module("tests.support.receivers")

Keyed = list[tuple[str, bytes]]
_PROBES_A_SECOND = 20
_AWAITED_A_SECOND = 2
_LOOK_SECONDS = 0.05
_RATES = (500, 2_400)
_PARTS = ("throughput", "idle", "latency", "queryable", "webhook")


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
def running(broker: str, scratch: Path, count: int, *options: object) -> Iterator[tuple[Any, list[Any]]]:
    prefix = brokers.new_prefix()
    with stacks.Stack(broker, prefix, scratch / prefix) as stack:
        workers = [stack.start_worker() for _ in range(count)]
        stack.start_server(*options).wait()
        share = 3 * DEFAULT_PARTITIONS // count
        stack.wait_for(lambda: all(stacks.shards(worker.wait()) == share for worker in workers), "an even split")
        yield stack, workers


def await_rest(stack: Any) -> None:
    """Trust may still be spreading after the last seal."""

    def is_folded() -> bool:
        status, text = stacks.http(f"{stack.url}/api/v1/folded?wait=30")
        return bool(status == 200 and json.loads(text)["folded"])

    brokers.wait_for(is_folded, "all that follows from the seals", 900)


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
    await_rest(stack)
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
    sender = threading.Thread(target=_send, args=(stack, load, rate, seconds, probes, sent))
    sender.start()
    while len(found["alerts"]) < probes and (record := consumer.poll(60)) is not None:
        entry = json.loads(record.value() or b"{}")
        if (run := entry.get("run")) in sent and entry.get("entry", "alert") == "alert":
            found[(record.topic() or "").rpartition(".")[2]].append((time.monotonic() - sent[run]) * 1000)
    sender.join()
    consumer.close()
    if len(found["alerts"]) < probes:
        raise click.ClickException("Not every alert came, so the figures mean nothing.")
    return found


def arrivals(stack: Any, load: Keyed, rate: float, seconds: float, alerted: Callable[[], Iterable[str]]) -> str:
    """From sending such a checkpoint until its run is among those that `alerted` gives."""
    sent: dict[str, float] = {}
    found: dict[str, float] = {}
    probes = int(seconds * _AWAITED_A_SECOND)

    def have_all_come() -> bool:
        for run in alerted():
            if run in sent:
                found.setdefault(run, (time.monotonic() - sent[run]) * 1000)
        return len(found) == probes

    sender = threading.Thread(target=_send, args=(stack, load, rate, seconds, probes, sent))
    sender.start()
    brokers.wait_for(have_all_come, "every alert", seconds + 60, _LOOK_SECONDS)
    sender.join()
    return f"median {statistics.median(found.values()):.0f} ms, and {max(found.values()):.0f} at most, of {probes}"


def _send(stack: Any, load: Keyed, rate: float, seconds: float, probes: int, sent: dict[str, float]) -> None:
    producer = stack.producer(**{"linger.ms": 1})
    for topic in ("events", "floor"):  # A new producer's first record waits for its connection and its id.
        stack.produce([b""], topic, producer, partition=0)
    started, done = time.monotonic(), 0
    while len(sent) < probes:
        elapsed = time.monotonic() - started
        for run, event in load[done : (done := int(elapsed * rate))]:
            producer.produce(stack.topic("events"), event, run)
        if len(sent) < elapsed / seconds * probes:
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


def _throughput(broker: str, scratch: Path, events: Keyed) -> None:
    (scratch / "events.jsonl").write_bytes(b"\n".join(event for _, event in events))
    embedded = cpu_seconds(TALLYSTICK, "emit", scratch / "events.jsonl", "--url", scratch / "embedded")
    with running(broker, scratch, 1) as (stack, workers):
        one = drain(stack, workers, events)
        memory = [psutil.Process(s.process.pid).memory_info().rss >> 20 for s in (stack.worker, stack.server)]
    click.echo(
        f"one worker: {len(events) / one.cpu:,.0f} events per CPU second (worker {one.workers[0]:.1f} s, server "
        f"{one.server:.1f} s), {one.cpu / embedded:.2f} times the embedded host's CPU, "
        f"{len(events) / one.seconds:,.0f} a second, {memory[0]} and {memory[1]} MiB, on {len(events):,} events"
    )
    with running(broker, scratch, 2) as (stack, workers):
        two = drain(stack, workers, events)
    click.echo(
        f"two workers: {two.cpu / one.cpu:.2f} times the CPU; with a core each they would fold "
        f"{one.workers[0] / max(two.workers):.2f} times as fast, and here they took {two.seconds / one.seconds:.2f} "
        "times as long"
    )


def _under_load(stack: Any, events: Keyed, rate: int, seconds: float) -> str:
    def counters() -> list[float]:
        return [cpu(stack.worker), cpu(stack.server), stack.worker.metric("tallystick_worker_transactions_total")]

    before, began = counters(), time.monotonic()
    found = _percentiles(latencies(stack, events, rate, seconds))
    worker, server, commits = ((b - a) / (time.monotonic() - began) for a, b in zip(before, counters(), strict=True))
    return f"{found}; worker {worker:.0%} and server {server:.0%} of a core, {commits:.0f} transactions a second"


def _queryable(broker: str, scratch: Path, events: Keyed, rate: int, seconds: float) -> str:
    with running(broker, scratch, 1) as (stack, _):
        return arrivals(stack, events, rate, seconds, lambda: (run for (run,) in stack.sql("select run from alerts")))


def _webhook(broker: str, scratch: Path, events: Keyed, rate: int, seconds: float) -> str:
    def alerted() -> Iterator[str]:
        while listener.requests:
            yield from (alert["run"] for alert in listener.requests.pop().json()["data"].get("alerts", ()))

    with receivers.Listener() as listener:
        settings = {"receivers": {"here": {"webhook": listener.url}}, "timing": {"wait": 0, "interval": 0}}
        (file := scratch / "notifications.yaml").write_text(json.dumps(settings))
        with running(broker, scratch, 1, "--notifications", file) as (stack, _):
            return arrivals(stack, events, rate, seconds, alerted)


@click.command()
@click.option("--runs", default=15_000, show_default=True)
@click.option("--seconds", default=15.0, show_default=True, help="How long each latency is measured.")
@click.option("--chain", default=10, show_default=True, help="Jobs in a row. With 1, none reads what another wrote.")
@click.option("--only", type=click.Choice(_PARTS), multiple=True, default=_PARTS)
def main(runs: int, seconds: float, chain: int, only: tuple[str, ...]) -> None:
    events = [(json.loads(event)["run"], event) for event in workload.events(runs, chain=chain)]
    seconds = min(seconds, len(events) / sum(_RATES))
    with tempfile.TemporaryDirectory() as name, brokers.find_broker(Path(name, "kafka")) as broker:
        scratch = Path(name)
        if "throughput" in only:
            _throughput(broker, scratch, events)
        if "idle" in only:
            with running(broker, scratch, 1) as (stack, _):
                click.echo(f"idle: {_idle(stack)}")
        if "latency" in only:
            with running(broker, scratch, 1) as (stack, _):
                unsent = events
                for rate in (0, *_RATES):
                    click.echo(f"alert at {rate:,} events a second: {_under_load(stack, unsent, rate, seconds)}")
                    unsent = unsent[int(rate * seconds) :]
        for part, measure in (("queryable", _queryable), ("webhook", _webhook)):
            for rate in _RATES if part in only else ():
                click.echo(f"{part} at {rate:,} events a second: {measure(broker, scratch, events, rate, seconds)}")


if __name__ == "__main__":
    main()
