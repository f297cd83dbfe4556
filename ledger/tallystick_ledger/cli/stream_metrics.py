"""What `reconcile --follow` counts, for Prometheus."""

import time
from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, start_http_server

from tallystick.auditing.following import Lane
from tallystick.streaming.tallies import Tally
from tallystick_ledger.errors import LedgerError


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str) -> Counter:
            return Counter(f"tallystick_audit_{name}", meaning, registry=registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"tallystick_audit_{name}", meaning, ["partition"], registry=registry)

        self._records = counter("records", "Records of the topic that were judged")
        self._mismatches = counter("mismatched_spans", "Spans in which a record was missing, changed or extra")
        self._duplicates = counter("duplicates", "Surplus copies of records in the target")
        self._unchecked = counter("unchecked_offsets", "Offsets that could not be judged")
        self._failures = counter("failed_rounds", "Rounds in which the broker or the target could not be read")
        self._audited = gauge("offset", "The first offset that is not audited yet")
        self._lag = gauge("lag_offsets", "Offsets that the group has committed past, and that are not audited yet")
        self._group_lag = gauge("group_lag_offsets", "Offsets that the group has not committed past")
        self._seconds = gauge("lag_seconds", "How long the oldest offset that is not audited has waited")

    def serve(self, host: str, port: int) -> None:
        try:
            start_http_server(port, host, self._registry)
        except OSError as error:
            raise LedgerError(
                f"Cannot serve metrics on {host}:{port}: {error.strerror}. Choose another --port."
            ) from None

    def count(self, tally: Tally) -> None:
        self._records.inc(int(tally.expected.measures.get("count", 0)) if tally.expected else 0)
        self._mismatches.inc(tally.arrived != tally.expected)
        self._duplicates.inc(tally.duplicates)
        self._unchecked.inc((tally.end - tally.start) * bool(tally.unchecked))

    def show(self, lanes: Mapping[int, Lane], *, has_failed: bool) -> None:
        self._failures.inc(has_failed)
        for partition, lane in lanes.items():
            committed = max(lane.committed or 0, lane.audited)
            self._audited.labels(partition).set(lane.audited)
            self._lag.labels(partition).set(committed - lane.audited)
            self._group_lag.labels(partition).set(max(lane.end - committed, 0))
            self._seconds.labels(partition).set(time.time() - lane.waiting_since if lane.waiting_since else 0)
