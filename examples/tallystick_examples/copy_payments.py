"""A consumer that counts for itself: `python -m tallystick_examples.copy_payments HOST:PORT TOPIC`."""

import json
import sys
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer

import tallystick


def store(payment: dict[str, Any]) -> dict[str, Any] | None:
    """Stands for the write to a table. It has a fault: refunds are dropped."""
    return payment if payment["amount"] >= 0 else None


class Rebalances(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, audit: tallystick.Stream) -> None:
        self._audit = audit

    def on_partitions_revoked(self, revoked: Any) -> None:
        self._audit.revoked(revoked)

    def on_partitions_assigned(self, assigned: Any) -> None:
        pass


def copy(brokers: str, topic: str) -> None:
    consumer = KafkaConsumer(
        bootstrap_servers=brokers,
        group_id=f"{topic}-copier",
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
    )
    with tallystick.stream(
        "copy_payments", reads=f"kafka:{topic}", measures=["count", "sum(amount)"], key="id", brokers=brokers
    ) as audit:
        consumer.subscribe([topic], listener=Rebalances(audit))
        while True:
            messages = [message for some in consumer.poll(timeout_ms=1000).values() for message in some]
            for message in messages:
                audit.add(message, row=store(json.loads(message.value)))
            if messages:
                consumer.commit()
                audit.committed(messages)


if __name__ == "__main__":
    copy(*sys.argv[1:])
