"""`make demo-kafka`: the demo through a real broker, a worker and a server, all in a folder that is then deleted."""

import json
import signal
import sys
import tempfile
from pathlib import Path

from tallystick_ledger.cli.commands import demo
from tests.support.kafka import has_java, java_cluster
from tests.support.kafka_stack import Stack


def main(folder):
    print("Starting Apache Kafka. The first time, that fetches its jars (44 MB).", flush=True)
    with java_cluster(folder / "kafka") as (broker,), Stack(broker.address, "tallystick", folder) as stack:
        print(f"$ tallystick worker --kafka {broker.address}\n$ tallystick serve --kafka {broker.address}", flush=True)
        stack.start()
        demo.tell(stack.ledger)
        demo.heading(f"All of it went through Kafka. Any consumer can read {stack.topic('alerts')}:")
        for alert in stack.await_entries("alerts", 3, entry="alert"):
            print(" ", json.dumps({name: alert[name] for name in ("alert", "state", "rule", "job")}))
        if sys.stdin.isatty():
            input(f"\nThe pages are at {stack.url}. Press Enter to stop. ")


if __name__ == "__main__":
    if not has_java():
        sys.exit("Kafka needs Java 17 or later. Install it, or run `make demo`, which needs no broker.")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="tallystick-demo-") as scratch:
        main(Path(scratch))
    print("\nStopped the server, the worker and the broker, and deleted their files.")
