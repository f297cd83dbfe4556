"""An outbox's figures for Prometheus."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tallystick_ledger.notify.outbox.dispatcher import Dispatcher
from tallystick_ledger.notify.outbox.storage import Backlog


class OutboxMetrics(Collector):
    """The names start with `tallystick_NAME_outbox_`, where NAME is that of the outbox's file."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._outbox, self._dispatcher = dispatcher.outbox, dispatcher

    def collect(self) -> Iterator[Metric]:
        backlogs = dict.fromkeys(self._dispatcher.sent, Backlog()) | self._outbox.backlogs()
        now = self._outbox.clock()
        depths = {name: one.waiting for name, one in backlogs.items()}
        ages = {name: now - (one.oldest or now) for name, one in backlogs.items()}
        dropped = {name: one.dropped for name, one in backlogs.items()}
        for family, name, meaning, figures in (
            (GaugeMetricFamily, "depth", "Messages waiting.", depths),
            (GaugeMetricFamily, "oldest_seconds", "Age of the oldest waiting message.", ages),
            (GaugeMetricFamily, "dropped", "Messages of the last 30 days that were given up.", dropped),
            (CounterMetricFamily, "sent", "Messages taken.", self._dispatcher.sent),
            (CounterMetricFamily, "failures", "Attempts that failed.", self._dispatcher.failed),
        ):
            metric = family(f"tallystick_{self._outbox.path.stem}_outbox_{name}", meaning, labels=["destination"])
            for destination, figure in figures.items():
                metric.add_metric([destination], figure)
            yield metric
