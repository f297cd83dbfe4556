"""`reconcile` beside reladiff's `hashdiff`, on two PostgreSQL tables: `python -m benchmarks.reconcile`.

CPU is the database's plus the command's, from its start to its last record. The differences are scattered amounts.
"""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import click
import psutil

import tallystick
from tallystick.measuring.catalog import known

PEER = "reladiff[postgresql]==0.6.0"
GOALS = {0: 1.3, 100: 3.5, 50_000: 15}

_postgres, _environments, _parts = (import_module(f"tests.support.{n}") for n in ("postgres", "environments", "parts"))
_SOURCE = """
    SELECT n::bigint AS id, (n::bigint * 7919 % 1000000 / 100.0)::numeric(12, 2) AS amount,
           'customer ' || n::bigint * 31 % 100003 AS name,
           timestamptz '2026-01-01 00:00Z' + n * interval '1.000001 second' AS at
    FROM generate_series(1, {rows}) AS n"""
_COPY = "SELECT id, (amount + (id % {step} = 0)::int)::numeric(12, 2) AS amount, name, at FROM source"


class Cost(NamedTuple):
    database: float
    client: float
    megabytes: float

    @property
    def total(self) -> float:
        return self.database + self.client

    def __str__(self) -> str:
        return f"{self.total:.1f} CPU s ({self.database:.1f} in the database), {self.megabytes:.0f} MB"


def make_table(server: Any, name: str, query: str) -> None:
    server.sql(
        f"DROP TABLE IF EXISTS {name}; CREATE TABLE {name} AS {query}; "
        f"ALTER TABLE {name} ADD PRIMARY KEY (id); VACUUM (FREEZE, ANALYZE) {name}"
    )


def _serves_a_client(process: psutil.Process) -> bool:
    try:
        return not (title := " ".join(process.cmdline())) or "127.0.0.1(" in title or "worker" in title
    except psutil.NoSuchProcess:  # It has just ended, and may not be counted yet.
        return True


def database_seconds(server: Any) -> float:
    """A backend's time is counted once it has ended."""
    postmaster = psutil.Process(int((server.data / "postmaster.pid").read_text().split()[0]))
    while any(map(_serves_a_client, postmaster.children())):
        time.sleep(0.1)
    times = postmaster.cpu_times()
    return times.children_user + times.children_system


def cost_of(server: Any, command: Sequence[str | Path], word: str, expected: int) -> Cost:
    """The command must print this many lines that hold the word."""
    before = database_seconds(server)
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    found = sum(word in line for line in process.stdout or ())
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if found != expected or os.waitstatus_to_exitcode(process.returncode) not in (0, 1):
        raise click.ClickException(f"{command[0]} failed, or found {found:,} of {expected:,} differences.")
    return Cost(database_seconds(server) - before, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def ours(server: Any, differences: int) -> Cost:
    with tempfile.TemporaryDirectory() as ledger:
        options = ["--key", "id", "--format", "csv", "--url", ledger]
        command = [_parts.TALLYSTICK, "reconcile", f"{server.url}#source", f"{server.url}#target", *options]
        return cost_of(server, command, ",changed,amount", differences)


def peers(server: Any, differences: int) -> Cost:
    options = ["-k", "id", "-c", "amount", "-c", "name", "-c", "at", "-a", "hashdiff"]
    command = [_environments.programs((PEER,)) / "reladiff", server.url, "source", server.url, "target", *options]
    return cost_of(server, command, "+ ", differences)


def plant(server: Any, rows: int, differences: int) -> None:
    make_table(server, "target", _COPY.format(step=rows // differences if differences else rows + 1))


def report_groups(server: Any) -> None:
    def seconds(work: Callable[[], object]) -> float:
        before = database_seconds(server) + time.process_time()
        work()
        return time.process_time() + database_seconds(server) - before

    make_table(server, "days", "SELECT id, amount, DATE '2026-01-01' + (id % 365)::int AS day FROM source")
    table, measures = tallystick.table(f"{server.url}#days"), known(["count", "sum(amount)"])
    query = "SELECT day, count(*), sum(amount) FROM days GROUP BY day"
    taken = min(seconds(lambda: table.measure(measures, by=["day"])) for _ in range(3))
    own = min(seconds(lambda: server.sql(query)) for _ in range(3))
    click.echo(f"365 groups: {taken:.2f} CPU s, {taken / own:.2f} times the database's own GROUP BY (goal 1.3)")


@click.command(help=__doc__)
@click.option("--peer/--no-peer", default=True, help="reladiff takes three minutes.")
@click.option("--large", default=10_000_000, show_default=True, help="The rows of a last run for memory, or 0.")
def main(peer: bool, large: int) -> None:
    rows = 1_000_000
    with _postgres.started() as server:
        make_table(server, "source", _SOURCE.format(rows=rows))
        for differences, goal in GOALS.items():
            plant(server, rows, differences)
            click.echo(f"{differences:,} differences in {rows:,} rows: {(cost := ours(server, differences))}")
            if peer:
                theirs = peers(server, differences)
                click.echo(
                    f"  reladiff: {theirs}. That is {theirs.total / cost.total:.1f} times as much (goal {goal}), "
                    f"and {theirs.database / cost.database:.0f} times in the database (goal 4)"
                )
        if large:
            make_table(server, "source", _SOURCE.format(rows=large))
            plant(server, large, 100)
            click.echo(f"100 differences in {large:,} rows: {ours(server, 100)} (goal 600 MB)")
        report_groups(server)


if __name__ == "__main__":
    main()
