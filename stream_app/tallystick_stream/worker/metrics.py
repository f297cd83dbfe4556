"""What a worker counts, for Prometheus."""

from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from tallystick_stream.kafka.records import Sends
from tallystick_stream.kafka.topics import STAGES, StageName, Topics


class Metrics:
    def __init__(self, topics: Topics) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, label: str = "stage") -> Counter:
            return Counter(f"tallystick_worker_{name}", meaning, [label], registry=registry)

        records = counter("records", "Input records folded")
        entries = counter("entries", "Entries committed", "topic")
        commits = Histogram("tallystick_worker_commit_seconds", "Length of a transaction", ["stage"], registry=registry)
        self._transactions = Counter("tallystick_worker_transactions", "Transactions committed", registry=registry)
        self.failures = counter("failures", "Times that a shard went back to its last commit")
        self.recovered = counter("recovered_records", "State records read when shards were opened")
        self.lag = Gauge("tallystick_worker_lag", "Offsets not yet folded", ["stage", "partition"], registry=registry)
        self.ready = Gauge("tallystick_worker_ready", "1 while every assigned shard is at work", registry=registry)
        self._records = {stage: records.labels(stage) for stage in STAGES}
        self._commits = {stage: commits.labels(stage) for stage in STAGES}
        self._entries = {topic: entries.labels(name) for name, topic in topics.outputs.items()}
        for stage in STAGES:
            self.failures.labels(stage)

    def count_records(self, stage: StageName, records: int) -> None:
        self._records[stage].inc(records)

    def count_commit(self, stages: Iterable[StageName], sends: Sends, seconds: float) -> None:
        self._transactions.inc()
        for stage in stages:
            self._commits[stage].observe(seconds)
        for (topic, _), records in sends.items():
            if topic in self._entries:
                self._entries[topic].inc(len(records))
