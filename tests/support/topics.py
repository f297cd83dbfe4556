"""A topic on the real broker, and a table that a test copies it to."""

import json
import sqlite3
from contextlib import closing

from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic, OffsetSpec

from tests.support.kafka import new_prefix, wait_for


def payment(id, **changes):
    return {"id": id, "amount": round(id * 1.25 + 0.1, 2), "name": f"žluť {id}"} | changes


class Topic:
    def __init__(self, broker, partitions=1, **settings):
        self.broker, self.name = broker, new_prefix()
        self.url, self.group, self.dataset = (
            f"kafka://{broker}#{self.name}",
            f"{self.name}-copier",
            f"kafka:{self.name}",
        )
        self.admin = AdminClient({"bootstrap.servers": broker, "log_level": 0})
        self.create(partitions, **settings)

    def create(self, partitions, **settings):
        config = {name.replace("_", "."): str(value) for name, value in settings.items()}
        self.admin.create_topics([NewTopic(self.name, partitions, 1, config=config)])[self.name].result(60)
        self._await_leaders(partitions)

    def delete(self):
        self.admin.delete_topics([self.name])[self.name].result(60)
        wait_for(lambda: self.name not in self.admin.list_topics(timeout=30).topics, "the topic to go")

    def grow(self, partitions):
        self.admin.create_partitions([NewPartitions(self.name, partitions)])[self.name].result(60)
        self._await_leaders(partitions)

    def producer(self, **settings):
        return Producer({"bootstrap.servers": self.broker, "log_level": 0, "enable.idempotence": True} | settings)

    def send(self, values, partition=0, key=None, producer=None):
        """Return the offsets. `key` gives a value's Kafka key."""
        producer, offsets = producer or self.producer(), []
        for value in values:
            data = value if value is None or isinstance(value, bytes) else json.dumps(value).encode()
            sent = key(value) if callable(key) else key
            producer.produce(self.name, data, sent, partition, on_delivery=lambda _, m: offsets.append(m.offset()))
        assert producer.flush(60) == 0
        return offsets

    def commit(self, *offsets):
        """One for each partition."""
        positions = [TopicPartition(self.name, n, at) for n, at in enumerate(offsets)]

        def is_taken():
            answer = self.admin.alter_consumer_group_offsets([ConsumerGroupTopicPartitions(self.group, positions)])
            done = answer[self.group]
            return not done.exception(60) and not any(one.error for one in done.result().topic_partitions)

        wait_for(is_taken, "the group's coordinator")

    def commits(self):
        answer = self.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(self.group)])
        return {one.partition: one.offset for one in answer[self.group].result(60).topic_partitions}

    def expire(self, before, partition=0):
        for answer in self.admin.delete_records([TopicPartition(self.name, partition, before)]).values():
            answer.result(60)

    def consumer(self, **settings):
        usual = {"group.id": self.group, "auto.offset.reset": "earliest", "enable.auto.commit": False, "log_level": 0}
        return Consumer({"bootstrap.servers": self.broker} | usual | settings)

    def _await_leaders(self, partitions):
        def are_led():
            asked = {TopicPartition(self.name, n): OffsetSpec.latest() for n in range(partitions)}
            self.admin = AdminClient({"bootstrap.servers": self.broker, "log_level": 0})  # It keeps old metadata.
            return not any(answer.exception(30) for answer in self.admin.list_offsets(asked).values())

        wait_for(are_led, "the partitions' leaders")


class Table:
    """In SQLite. With `placed`, it has the columns p and o too."""

    def __init__(self, path, placed=False, columns="id integer, amount real, name text"):
        self.path, self.url, self.placed = path, f"sqlite:///{path}#payments", placed
        self.run("pragma journal_mode = wal")
        self.run(f"create table payments ({columns}{', p integer, o integer' * placed})")

    def run(self, statement, rows=None):
        with closing(sqlite3.connect(self.path, timeout=60)) as db, db:
            return (db.execute(statement) if rows is None else db.executemany(statement, rows)).fetchall()

    def add(self, rows, offsets=None, partition=0):
        places = [(partition, at) if self.placed else () for at in offsets or range(len(rows))]
        values = [(*row.values(), *place) for row, place in zip(rows, places, strict=True)]
        self.run(f"insert into payments values ({', '.join('?' * len(values[0]))})", values)
