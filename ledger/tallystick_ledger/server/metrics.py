"""Figures for Prometheus."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tallystick_ledger.ingest.host import Host
from tallystick_ledger.store.database import Store
from tallystick_schemas.submission import Receipt

_BY_LABEL = (
    (GaugeMetricFamily, "open_runs", "Runs with no seal yet.", "status", ("running", "overdue", "ended"), "runs"),
    (GaugeMetricFamily, "open_alerts", "Alerts not yet resolved.", "state", ("firing", "acknowledged"), "alerts"),
    (CounterMetricFamily, "strays", "Input set aside.", "kind", ("rejected", "conflict", "late"), "strays"),
    (CounterMetricFamily, "seals", "Runs sealed.", "verdict", ("balanced", "unbalanced", "unchecked"), "seals"),
)


class Metrics(Collector):
    def __init__(self, store: Store, host: Host) -> None:
        self._store, self._host = store, host
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self._intake = Counter("tallystick_http_messages", "Messages posted here.", ["result"], registry=self.registry)
        self.count_intake(Receipt())

    def count_intake(self, receipt: Receipt) -> None:
        self._intake.labels("accepted").inc(receipt.accepted)
        self._intake.labels("rejected").inc(len(receipt.rejected))

    def collect(self) -> Iterator[Metric]:
        yield CounterMetricFamily("tallystick_entries", "Entries in the ledger.", self._store.last_entry)
        ((events,),) = self._store.query("select count(*) from entry.event").rows
        yield CounterMetricFamily("tallystick_events", "Events of runs in the ledger.", events)
        for family, name, meaning, label, values, view in _BY_LABEL:
            counts = dict(map(tuple, self._store.query(f"select {label}, count(*) from {view} group by 1").rows))
            metric = family(f"tallystick_{name}", meaning, labels=[label])
            for value in values:
                metric.add_metric([value], counts.get(value, 0))
            yield metric
        is_ready = float(self._host.problem() is None)
        yield GaugeMetricFamily("tallystick_ready", "1 while /readyz answers 200.", is_ready)
        for name, figure in self._host.gauges().items():
            yield GaugeMetricFamily(f"tallystick_{name}", name.replace("_", " ").capitalize() + ".", figure)

    def text(self) -> bytes:
        return generate_latest(self.registry)
