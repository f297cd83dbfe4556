"""Three times the top rate, offered to a server over HTTP: its memory, who is told to wait, and what is lost."""

import tempfile
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import click
import psutil

from benchmarks import kafka_host, workload
from benchmarks.scale import served
from tallystick_ledger.client.remote import Remote

_REQUEST_EVENTS = 300
_WARMING_REQUESTS = 20
_SENDERS = 400
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def deliver(url: str, body: bytes) -> int:
    """Send it until it is taken, as a job's SDK does. Return how often the answer was to wait."""
    request, refusals = urllib.request.Request(f"{url}/api/v1/events", body, {"Content-Type": "application/json"}), 0
    while True:
        try:
            _DIRECT.open(request, timeout=600).close()
        except urllib.error.HTTPError as answer:
            if answer.code != 503:
                raise
            refusals += 1
            time.sleep(float(answer.headers["Retry-After"]))
        else:
            return refusals


def overload(url: str, processes: list[psutil.Process], runs: int) -> str:
    events = workload.events(runs)
    bodies = list(iter(lambda: b"\n".join(islice(events, _REQUEST_EVENTS)), b""))
    ledger, peaks = Remote(url), [0] * len(processes)
    with ThreadPoolExecutor(_SENDERS) as pool:
        began = time.monotonic()
        list(pool.map(lambda body: deliver(url, body), bodies[:_WARMING_REQUESTS]))
        ledger.await_fold(600)
        gap = (time.monotonic() - began) / _WARMING_REQUESTS / 3
        sending = []
        for body in bodies[_WARMING_REQUESTS:]:
            sending.append(pool.submit(deliver, url, body))
            time.sleep(gap)
            peaks = [max(peak, process.memory_info().rss) for peak, process in zip(peaks, processes, strict=True)]
        while not all(request.done() for request in sending) or ledger.await_fold(0.2):
            time.sleep(0.2)
            peaks = [max(peak, process.memory_info().rss) for peak, process in zip(peaks, processes, strict=True)]
        refusals = sum(request.result() for request in sending)
    stored = ledger.rows("select (select count(*) from seals), (select count(*) from events), count(*) from strays")
    if stored != [[runs, runs * workload.EVENTS_IN_A_RUN, 0]]:
        raise click.ClickException(f"Events were lost or repeated. Seals, events and strays: {stored}")
    return (
        f"{_REQUEST_EVENTS / gap:,.0f} events a second offered; told to wait {refusals:,} times; "
        f"{' and '.join(str(peak >> 20) for peak in peaks)} MiB at most; every event stored once"
    )


@click.command()
@click.option("--runs", default=30_000, show_default=True)
@click.option("--kafka", is_flag=True, help="A server and a worker on a broker, in place of the embedded host.")
def main(runs: int, kafka: bool) -> None:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if kafka:
            broker = stack.enter_context(kafka_host.brokers.find_broker(scratch / "kafka"))
            services, _ = stack.enter_context(kafka_host.running(broker, scratch, 1))
            url, processes = services.url, [psutil.Process(s.process.pid) for s in (services.server, services.worker)]
        else:
            server = stack.enter_context(served(scratch))
            url, processes = server.ledger.url, [server.process]
        click.echo(overload(url, processes, runs))


if __name__ == "__main__":
    main()
