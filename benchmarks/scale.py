"""Whether the cost of an event, memory and the everyday queries stay flat as the ledger grows."""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import click
import psutil

from benchmarks.embedded import TALLYSTICK
from tallystick_ledger.cli.commands.gate import Question
from tallystick_ledger.client.remote import Remote
from tallystick_ledger.queries import gate, listing, lookup, runs
from tallystick_ledger.store.folder import Folder
from tallystick_ledger.store.ledger import Ledger

_REQUEST_EVENTS = 2_000
_JOBS = 500
_LARGE = 50_000
_HOPS = 20
_DOWNSTREAM = 10_000


def _write(run: str, job: str, dataset: str, **fields: Any) -> dict[str, Any]:
    return {"type": "checkpoint", "run": run, "job": job, "name": "loaded", "writes": dataset, **fields}


def small_runs() -> Iterator[dict[str, Any]]:
    """A run of a write and an end. One in a hundred first extracts more than it writes."""
    for number in range(10**9):
        run, job = f"{number * 0x9E3779B97F4A7C15 % 2**64:016x}", f"job_{number % _JOBS}"
        if number % 101 == 0:
            yield {"type": "checkpoint", "run": run, "job": job, "name": "extracted", "measures": {"count": number + 1}}
        yield _write(run, job, f"table_{number % _JOBS}", measures={"count": number})
        yield {"type": "end", "run": run, "emitters": {}}


def one_long_run() -> Iterator[dict[str, Any]]:
    for seq in range(1, _LARGE + 1):
        step = {"name": "in" if seq % 2 else "out", "measures": {"count": (seq - 1) // 2}}
        yield {"type": "checkpoint", "run": "long", "emitter": "main", "seq": seq, **step}


def many_partitions() -> Iterator[dict[str, Any]]:
    for number in range(_LARGE):
        yield _write(f"part-{number}", "backfill", "wide", partition=f"day={number}", measures={"count": number})
        yield {"type": "end", "run": f"part-{number}", "emitters": {}}


def _copy(run: str, job: str, source: str, target: str, **fields: Any) -> Iterator[dict[str, Any]]:
    yield {"type": "checkpoint", "run": run, "job": job, "name": "read", "reads": source, "measures": {"count": 7}}
    yield _write(run, job, target, measures={"count": 7}, **fields)
    yield {"type": "end", "run": run, "emitters": {}}


def chain() -> Iterator[dict[str, Any]]:
    for hop in range(_HOPS):
        yield from _copy(f"hop-{hop}", f"hop_{hop}", f"chain_{hop}", f"chain_{hop + 1}")


def fan_out() -> Iterator[dict[str, Any]]:
    """One run writes a table and stays open, and many partitions are built from it."""
    yield _write("upstream", "load_rates", "rates", measures={"count": 7})
    for number in range(_DOWNSTREAM):
        yield from _copy(f"priced-{number}", "price", "rates", "priced", partition=f"day={number}")


class Server:
    def __init__(self, process: psutil.Process, url: str) -> None:
        self.process, self.ledger, self.peak_bytes = process, Remote(url), 0

    def cost(self, events: Iterable[dict[str, Any]], count: int) -> float:
        """Send that many, and return the server's CPU microseconds for each."""
        before, left = sum(self.process.cpu_times()[:2]), islice(events, count)
        while batch := [json.dumps(event).encode() for event in islice(left, _REQUEST_EVENTS)]:
            if self.ledger.submit(batch).rejected:
                raise click.ClickException("The workload was rejected.")
            self.peak_bytes = max(self.peak_bytes, self.process.memory_info().rss)
        return (sum(self.process.cpu_times()[:2]) - before) / count * 1e6

    def send(self, events: Iterable[dict[str, Any]]) -> None:
        listed = list(events)
        self.cost(iter(listed), len(listed))

    def compare(self, what: str, events: Iterator[dict[str, Any]], count: int) -> None:
        """The cost once a tenth of the events are in, against the cost at the end.

        Each is taken over a tenth, since a shorter stretch may hold one of DuckDB's checkpoints or none.
        """
        sample = count // 10
        self.cost(events, sample // 2)
        early = self.cost(events, sample)
        self.cost(events, count - sample // 2 - 2 * sample)
        late = self.cost(events, sample)
        click.echo(f"{what}: {early:.0f} µs an event at a tenth, {late:.0f} µs at the end ({late / early:.2f} times)")


@contextmanager
def served(folder: Path) -> Iterator[Server]:
    with subprocess.Popen([TALLYSTICK, "serve", "--url", folder, "--port", "0"]) as process:
        try:
            while (facts := Folder(folder).server()) is None:
                if process.poll() is not None:
                    raise click.ClickException("The server did not start.")
                time.sleep(0.1)
            yield Server(psutil.Process(process.pid), facts["url"])
        finally:
            process.terminate()


def everyday_queries(ledger: Ledger) -> dict[str, Callable[[], object]]:
    ((run,),) = ledger.query("select min(run) from seals where verdict = 'unbalanced'").rows
    history = "from versions where dataset = 'table_7' order by time desc limit 100"
    return {
        "runs": lambda: listing.page(ledger, listing.RUNS, {}, limit=100),
        "show": lambda: runs.run_report(ledger, lookup.run_named(ledger, run) or {}),
        "alerts": lambda: ledger.query("from alerts where state != 'resolved' order by raised desc limit 100"),
        "a dataset's history": lambda: ledger.query(history),
    }


def failure_upstream(server: Server) -> str:
    """The run behind `fan_out` fails. Meanwhile another job sends an event after another."""
    server.send(fan_out())
    waits, began = list[float](), time.perf_counter()
    with ThreadPoolExecutor() as pool:
        failing = pool.submit(server.send, [{"type": "end", "run": "upstream", "outcome": "failed", "emitters": {}}])
        while not waits or not failing.done():
            sent = time.perf_counter()
            server.send([{"type": "heartbeat", "run": "bystander"}])
            waits.append(time.perf_counter() - sent)
        failing.result()
    server.ledger.await_fold(600)
    seconds = time.perf_counter() - began
    if server.ledger.rows("select count(*) from datasets where dataset = 'priced' and trust = 'tainted'") != [
        [_DOWNSTREAM]
    ]:
        raise click.ClickException("Not every partition was tainted, so the figures mean nothing.")
    return f"all tainted after {seconds:.1f} s; another job's event waited {max(waits) * 1000:.0f} ms at most"


def gates(ledger: Remote) -> dict[str, Callable[[], object]]:
    """All that the command asks of the server, without its start."""

    def ask(run: str | None, dataset: str | None) -> None:
        behind = ledger.await_fold(10)
        objections = Question(run, dataset, None, is_strict=False, must_be_current=False, max_age=None).ask(ledger)
        if behind or gate.exit_status(objections, allow_unchecked=False):
            raise click.ClickException(f"The gate should pass: {behind or objections}")

    return {
        f"gate on a dataset {_HOPS} hops deep": lambda: ask(None, f"chain_{_HOPS}"),
        "gate on the run that wrote it": lambda: ask(f"hop-{_HOPS - 1}", None),
    }


def milliseconds(question: Callable[[], object]) -> float:
    found = []
    for _ in range(9):
        began = time.perf_counter()
        question()
        found.append(time.perf_counter() - began)
    return statistics.median(found) * 1000


@click.command()
@click.option("--runs", default=1_000_000, show_default=True)
@click.option("--shapes/--no-shapes", default=True, help="Also a long run, a wide dataset and a failure upstream.")
@click.option("--keep", type=click.Path(path_type=Path), help="Build the ledger in this folder, and leave it there.")
def main(runs: int, shapes: bool, keep: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if shapes:
            with served(Path(scratch, "shapes")) as server:
                server.compare(f"a run of {_LARGE:,} events", one_long_run(), _LARGE)
                server.compare(f"a dataset of {_LARGE:,} partitions", many_partitions(), 2 * _LARGE)
                click.echo(f"a failure upstream of {_DOWNSTREAM:,} partitions: {failure_upstream(server)}")
        folder = keep or Path(scratch, "history")
        with served(folder) as server:
            server.compare(f"{runs:,} runs", small_runs(), 2 * runs + runs // 101)
            server.send(chain())
            click.echo(f"the server's largest resident size while folding: {server.peak_bytes >> 20} MiB")
        began = time.perf_counter()
        with served(folder) as server:
            server.ledger.query("select 1")
            click.echo(f"a restart answers after {time.perf_counter() - began:.1f} s")
            for name, question in (everyday_queries(server.ledger) | gates(server.ledger)).items():
                click.echo(f"{name}: {milliseconds(question):.0f} ms over HTTP")


if __name__ == "__main__":
    main()
