"""The auditor of a stream beside bare consumers of the same JSON, on a real broker and PostgreSQL.

Each process is measured from when it is ready, so its start is left out. The servers' CPU is not counted.
"""

import json
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import click
import confluent_kafka
import duckdb
import kafka
import psutil

from benchmarks.embedded import TALLYSTICK

# Loaded by name, because the tests' helpers have no types.
brokers: Any = import_module("tests.support.kafka")
stacks: Any = import_module("tests.support.kafka_stack")
postgres: Any = import_module("tests.support.postgres")
topics: Any = import_module("tests.support.topics")

PARTITIONS = 4
WAYS = {"key": ["--ignore", "p,o"], "position": ["--position", "p,o"]}
_TABLE = f"""
    create table payments as
    select n as id, 'customer' || n % 9973 as customer, (n % 99991 / 100.0)::numeric(12, 2) as amount,
           'EUR' as currency,
           timestamptz '2026-01-01 00:00Z' + n % 86400 * interval '1 s' as paid,
           (n % {PARTITIONS})::int as p, n / {PARTITIONS} as o
    from generate_series(0::bigint, {{last}}) n;
    create index on payments (id); create index on payments (p, o); analyze payments;
"""


def payment(n: int) -> dict[str, Any]:
    paid = f"2026-01-01T{n % 86400 // 3600:02}:{n % 3600 // 60:02}:{n % 60:02}Z"
    return {"id": n, "customer": f"customer{n % 9973}", "amount": n % 99991 / 100, "currency": "EUR", "paid": paid}


def bare_consumers(topic: Any, records: int) -> dict[str, float]:
    """CPU seconds."""
    own = kafka.KafkaConsumer(bootstrap_servers=topic.broker, auto_offset_reset="earliest", metrics_enabled=False)
    own.assign([kafka.TopicPartition(topic.name, n) for n in range(PARTITIONS)])
    native = topic.consumer(**{"group.id": "unused"})
    polls: dict[str, Callable[[], list[Any]]] = {
        "kafka-python": lambda: [one.value for some in own.poll(100, 2000).values() for one in some],
        "confluent-kafka": lambda: [one.value() for one in native.consume(2000, 0.1)],
    }
    seconds = {}
    for name, poll in polls.items():
        began, left = time.process_time(), records
        if name == "confluent-kafka":
            native.assign([confluent_kafka.TopicPartition(topic.name, n, 0) for n in range(PARTITIONS)])
        while left > 0:
            left -= len([json.loads(value) for value in poll()])
        seconds[name] = time.process_time() - began
    own.close()
    native.close()
    return seconds


@contextmanager
def auditing(topic: Any, table: str, folder: Path, way: str) -> Iterator[tuple[Any, psutil.Process]]:
    server = stacks.Service(["serve", "--url", folder], brokers.free_port(), folder.with_suffix(".log"), {})
    terms = ["--group", topic.group, "--key", "id", *WAYS[way], "--follow", "--url", server.wait("/healthz").url]
    command = [TALLYSTICK, "reconcile", topic.url, table, *terms]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as auditor:
        try:
            yield server, psutil.Process(auditor.pid)
        finally:
            auditor.terminate()
            auditor.wait()
            server.stop()


def audit_up_to(topic: Any, server: Any, records: int) -> None:
    topic.commit(*[records // PARTITIONS] * PARTITIONS)
    reach = "select coalesce(sum(audited_to), 0)::bigint from streams where trust = 'sound'"
    brokers.wait_for(lambda: stacks.sql(server.url, reach) == [[records]], "the audit", seconds=1800, every=1)


def state_bytes(folder: Path) -> tuple[int, int]:
    """Of the lanes, and of all else, which is mostly what tells the open run's events from their repeats."""
    with closing(sqlite3.connect(f"file:{folder / 'state.sqlite'}?mode=ro", uri=True)) as state:
        sizes = state.execute("select key, length(key) + length(value) from state").fetchall()
    lanes = sum(size for key, size in sizes if key.startswith((b"sgl", b"sgt")))
    return lanes, sum(size for _, size in sizes) - lanes


def ledger_bytes(folder: Path) -> int:
    """In small blocks and with no free ones, so that the size follows the content. The signed log is added."""
    packed = folder.with_suffix(".duckdb")
    with duckdb.connect() as db:
        db.execute(f"attach '{folder / 'ledger.duckdb'}' as a (read_only)")
        db.execute(f"attach '{packed}' as b (block_size 16384, storage_version 'latest'); copy from database a to b")
    return packed.stat().st_size + sum(path.stat().st_size for path in folder.glob("audit.sqlite"))


def seconds_to_alerts(topic: Any, server: Any, first: int) -> list[float]:
    seconds, failures = [], "select count(*) from alert_failures"
    for n in range(5):
        time.sleep(n * 0.4)  # At different points of the auditor's round.
        (offset,) = topic.send([payment(first + n)])
        topic.commit(offset + 1)
        began = time.monotonic()
        brokers.wait_for(lambda n=n: stacks.sql(server.url, failures) == [[n + 1]], "the alert", every=0.05)
        seconds.append(time.monotonic() - began)
    return seconds


@click.command()
@click.option("--records", default=1_000_000, show_default=True)
def main(records: int) -> None:
    warm, tenth = 4_000, records // 10
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        topic = topics.Topic(stack.enter_context(brokers.find_broker(scratch / "kafka")), PARTITIONS)
        database = stack.enter_context(postgres.started())
        database.sql(_TABLE.format(last=records - 1))
        for start in range(0, records, 200_000):
            for n in range(PARTITIONS):
                topic.send(map(payment, range(start + n, min(start + 200_000, records), PARTITIONS)), n)
        bare = {name: 1e6 * seconds / records for name, seconds in bare_consumers(topic, records).items()}
        click.echo(", ".join(f"{name} {cost:.1f}" for name, cost in bare.items()) + " CPU µs a record, bare")
        for way in WAYS:
            topic.commit(*[0] * PARTITIONS)
            with auditing(topic, f"{database.url}#payments", scratch / way, way) as (server, auditor):
                audit_up_to(topic, server, warm)
                began = sum(auditor.cpu_times()[:2])
                for count in (tenth, records):
                    audit_up_to(topic, server, count)
                    lanes, rest = state_bytes(scratch / way)
                    memory = f"{auditor.memory_info().rss / 1e6:.0f} MB of memory"
                    click.echo(f"By {way}, at {count:,}: {memory}; state {lanes:,} B in lanes, {rest:,} B else")
                cost = 1e6 * (sum(auditor.cpu_times()[:2]) - began) / (records - warm)
                ratios = ", ".join(f"{cost / theirs:.1f} times {name}" for name, theirs in bare.items())
                click.echo(f"By {way}: {cost:.1f} CPU µs a record, {ratios}")
        declared = b'{"type": "job", "job": "any"}'
        subprocess.run(
            [TALLYSTICK, "emit", "-", "--url", scratch / "empty"], input=declared, capture_output=True, check=True
        )
        growth = ledger_bytes(scratch / "key") - ledger_bytes(scratch / "empty")
        click.echo(f"The ledger grew by {growth / records:.2f} MB for a million records")
        with auditing(topic, f"{database.url}#payments", scratch / "key", "key") as (server, _):
            seconds = seconds_to_alerts(topic, server, records)[1:]  # The first waits for the auditor's start.
        click.echo(f"From a commit to its alert: median {statistics.median(seconds):.1f} s, most {max(seconds):.1f} s")


if __name__ == "__main__":
    main()
