"""`tallystick gate` against a server, its start included, against an interpreter that does nothing."""

import statistics
import sys
import tempfile
from pathlib import Path

import click

from benchmarks.embedded import TALLYSTICK, cpu_seconds
from benchmarks.scale import chain, served


@click.command()
@click.option("--repeats", default=15, show_default=True)
def main(repeats: int) -> None:
    with tempfile.TemporaryDirectory() as scratch, served(Path(scratch)) as server:
        server.send(chain())
        gate = (TALLYSTICK, "gate", "--dataset", "chain_1", "--url", server.ledger.url)
        pairs = [(cpu_seconds(*gate), cpu_seconds(sys.executable, "-c", "pass")) for _ in range(repeats)]
    ours, bare = (statistics.median(found) * 1000 for found in zip(*pairs, strict=True))
    click.echo(f"gate: {ours:.0f} ms of CPU, {ours / bare:.1f} times a bare interpreter's {bare:.0f}")


if __name__ == "__main__":
    main()
