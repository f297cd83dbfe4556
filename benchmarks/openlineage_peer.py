"""Data.Rentgen with a PostgreSQL of its own, both with default settings, on a backlog of OpenLineage events."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from importlib import import_module
from pathlib import Path
from typing import Any

import click
import psutil
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from benchmarks.kafka_host import Keyed, brokers

VERSION = "0.7.2"

_parts: Any = import_module("tests.support.parts")
# It saves a batch's outputs last, and only a run's last event counts them.
_FINISHED = "select count(num_rows) from output;\n"


def python() -> Path:
    """Its own environment, made on first use."""
    folder: Path = _parts.CACHE / f"data-rentgen-{VERSION}"
    uv = shutil.which("uv") or str(_parts.ROOT / ".tools/bin/uv")
    if not (folder / "ready").exists():
        wanted = os.environ.get("TALLYSTICK_PEER_PYTHON") or next(Path.home().glob(".pyenv/versions/3.12*"), "3.12")
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", wanted, folder], check=True)
        package = f"data-rentgen[consumer,server,postgres]=={VERSION}"
        subprocess.run([uv, "pip", "install", "--quiet", "--python", folder, package], check=True)
        (folder / "ready").touch()
    return folder / "bin/python"


def cpu_seconds(broker: str, events: Keyed, runs: int) -> float:
    """Of its consumer and its database, from the first batch until every run can be queried."""
    interpreter = python()
    with (
        tempfile.TemporaryDirectory() as name,
        _postgres(Path(name)) as (database, port),
        _topic(broker, events) as topic,
    ):
        settings = {
            "DATABASE__URL": f"postgresql+asyncpg://peer:none@127.0.0.1:{port}/postgres",
            "KAFKA__BOOTSTRAP_SERVERS": json.dumps([broker]),
            "CONSUMER__TOPICS_LIST": json.dumps([topic]),
            "CONSUMER__GROUP_ID": topic,
            "CONSUMER__AUTO_OFFSET_RESET": "earliest",
        }
        environment = os.environ | {f"DATA_RENTGEN__{key}": value for key, value in settings.items()}
        _make_tables(interpreter, environment, events)
        log = Path(name, "consumer.log")
        listen = ["--host", "127.0.0.1", "--port", str(brokers.free_port())]
        with log.open("w") as output:
            command = [str(interpreter), "-m", "data_rentgen.consumer", *listen]
            consumer = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
        try:
            return _watch([psutil.Process(consumer.pid), database], log, port, runs)
        finally:
            consumer.kill()
            consumer.wait()


def _watch(processes: list[psutil.Process], log: Path, port: int, runs: int) -> float:
    command = ["psql", "-XAtq", f"postgresql://peer@127.0.0.1:{port}/postgres"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as psql:

        def ask(query: str) -> int:
            if psql.stdin is None or psql.stdout is None or processes[0].status() == psutil.STATUS_ZOMBIE:
                raise click.ClickException(f"Data.Rentgen stopped:\n{log.read_text()[-2000:]}")
            psql.stdin.write(query)
            return int(psql.stdout.readline())

        our_backend = ask("select pg_backend_pid();\n")
        brokers.wait_for(lambda: "Extracting events" in log.read_text(), log.read_text, 120, 0.01)
        before = _spent(processes, our_backend)
        brokers.wait_for(lambda: ask(_FINISHED) == runs, "every run in Data.Rentgen", 900, 0.25)
        return _spent(processes, our_backend) - before


def _spent(parents: list[psutil.Process], but: int) -> float:
    total = 0.0
    for process in (one for parent in parents for one in (parent, *parent.children()) if one.pid != but):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def _make_tables(interpreter: Path, environment: dict[str, str], events: Keyed) -> None:
    first, last = (datetime.fromisoformat(json.loads(events[end][1])["eventTime"]) for end in (0, -1))
    months = ["--start", f"{first:%Y-%m}", "--end", f"{last + timedelta(days=62):%Y-%m}"]
    for step in (["migrations", "upgrade", "head"], ["scripts.create_partitions", *months]):
        command = [str(interpreter), "-m", f"data_rentgen.db.{step[0]}", *step[1:]]
        subprocess.run(command, env=environment, check=True, capture_output=True)


@contextmanager
def _postgres(folder: Path) -> Iterator[tuple[psutil.Process, int]]:
    if not shutil.which("pg_config"):
        raise click.ClickException("The peer needs PostgreSQL. Install it, or pass --no-peer.")
    tools = Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
    port, user = brokers.free_port(), None if os.geteuid() else "postgres"  # It will not run as root.
    if user:
        shutil.chown(folder, user)

    def control(*arguments: str) -> None:
        command = [str(tools / "pg_ctl"), "--pgdata", "data", "--silent", *arguments]
        subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

    control("init", "-o", "--username peer --auth trust --encoding UTF8 --no-sync")
    control("start", "--log", "postgres.log", "-o", f"-h 127.0.0.1 -p {port} -k ''")
    try:
        yield psutil.Process(int((folder / "data/postmaster.pid").read_text().split()[0])), port
    finally:
        control("stop", "--mode", "fast")


@contextmanager
def _topic(broker: str, events: Keyed) -> Iterator[str]:
    topic, admin = f"{brokers.new_prefix()}.peer", AdminClient({"bootstrap.servers": broker})
    admin.create_topics([NewTopic(topic, 1)])[topic].result(60)
    try:
        producer = Producer({"bootstrap.servers": broker, "queue.buffering.max.messages": 0, "batch.size": 500_000})
        for key, event in events:
            producer.produce(topic, event, key)
        producer.flush()
        yield topic
    finally:
        admin.delete_topics([topic])[topic].result(60)
