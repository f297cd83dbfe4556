"""Copies a topic to SQLite: copier.py BROKER TOPIC GROUP FILE [faulty]. A replay writes nothing twice."""

import json
import sqlite3
import sys
from contextlib import suppress

from confluent_kafka import Consumer, KafkaException

FAULTS = {11: "missing", 12: "missing", 13: "duplicated", 500: "changed"}
"""By a record's id, modulo 997."""


def rows_of(message, is_faulty):
    record = json.loads(message.value())
    fault = FAULTS.get(record["id"] % 997) if is_faulty else None
    row = (record["id"], record["amount"] + (fault == "changed"), record["name"], message.partition(), message.offset())
    return [row] * {"missing": 0, "duplicated": 2}.get(fault, 1)


def copy(broker, topic, group, file, faulty=None):
    db = sqlite3.connect(file, timeout=60, isolation_level=None)
    db.execute("pragma synchronous = off")
    settings = {"auto.offset.reset": "earliest", "enable.auto.commit": False, "log_level": 0}
    quick = {"session.timeout.ms": 6000, "heartbeat.interval.ms": 500, "topic.metadata.refresh.interval.ms": 500}
    consumer = Consumer({"bootstrap.servers": broker, "group.id": group} | settings | quick)
    consumer.subscribe([topic])
    while True:
        messages = [message for message in consumer.consume(150, 0.2) if not message.error()]
        for rows in filter(None, (rows_of(message, faulty) for message in messages)):
            # One statement, so that a copier which is paused holds no lock for long.
            db.execute(
                f"insert into payments select * from (values {', '.join(['(?, ?, ?, ?, ?)'] * len(rows))}) "
                "where not exists (select 1 from payments where id = ?)",
                [*(value for row in rows for value in row), rows[0][0]],
            )
        if messages:
            with suppress(KafkaException):  # The group has rebalanced, and the next owner starts further back.
                consumer.commit(asynchronous=False)


if __name__ == "__main__":
    copy(*sys.argv[1:])
