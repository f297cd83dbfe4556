"""Workers and a server as real processes under one prefix, and another client than ours to feed and read Kafka."""

import json
import os
import signal
import subprocess
import urllib.error
import urllib.request
from collections import defaultdict
from contextlib import suppress

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from tests.support.kafka import free_port, wait_for
from tests.support.parts import TALLYSTICK

PUBLIC = ("runs", "datasets", "alerts", "strays", "progress")
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def http(url, body=None):
    """The status and the text. Status 0 if nothing answers."""
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    try:
        with _DIRECT.open(request, timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError as error:
        return 0, str(error)


def as_bytes(event):
    return event if isinstance(event, bytes) or event is None else json.dumps(event, separators=(",", ":")).encode()


def done(futures):
    return [future.result(60) for future in futures.values()]


def shards(worker):
    return http(f"{worker.url}/metrics")[1].count("tallystick_worker_lag{")


def sql(url, query):
    status, text = http(f"{url}/api/v1/sql", json.dumps({"sql": query}).encode())
    assert status == 200, text
    return json.loads(text)["rows"]


class Service:
    def __init__(self, arguments, port, log, environment):
        self.url, self._log = f"http://127.0.0.1:{port}", log
        with log.open("w") as output:
            command = [TALLYSTICK, *map(str, arguments), "--port", str(port)]
            self.process = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | environment)

    def log(self):
        return self._log.read_text()

    def wait(self, route="/readyz"):
        def answers():
            assert self.process.poll() is None, self.log()
            return http(self.url + route)[0] == 200

        wait_for(answers, lambda: f"{route}: {http(self.url + route)}\n{self.log()}")
        return self

    def metric(self, name):
        """The sum of the samples that start so."""
        lines = http(f"{self.url}/metrics")[1].splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name))

    def send_signal(self, number):
        self.process.send_signal(number)

    def stop(self, number=signal.SIGTERM):
        self.send_signal(number)
        return self.process.wait(60)


class Stack:
    def __init__(self, broker, prefix, folder):
        self.broker, self.prefix, self.folder = broker, prefix, folder
        self.ledger = folder / "ledger"
        self.server = self.worker = None
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self._services = []
        self._client = {"bootstrap.servers": broker, "log_level": 0, "reconnect.backoff.max.ms": 500}
        self._producer = self._consumer = self._admin = None
        self._read = defaultdict(list)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for service in self._services:
            service.stop(signal.SIGKILL)
        if self._consumer:
            self._consumer.close()

    def start(self):
        self.start_worker(), self.start_server()
        self.worker.wait(), self.server.wait()
        return self

    def start_worker(self, *options, address=None, **environment):
        self.worker = self._start(
            ["worker", "--state", self.folder / "state", *options], free_port(), address, environment
        )
        return self.worker

    def start_server(self, *options, address=None, **environment):
        self.server = self._start(["serve", "--url", self.ledger, *options], self._port, address, environment)
        return self.server

    def start_another_server(self, name, *options, **environment):
        return self._start(["serve", "--url", self.folder / name, *options], free_port(), None, environment)

    def _start(self, arguments, port, address, environment):
        self.folder.mkdir(parents=True, exist_ok=True)
        arguments = [*arguments, "--kafka", address or self.broker, "--prefix", self.prefix]
        log = self.folder / f"{arguments[0]}-{len(self._services)}.log"
        self._services.append(Service(arguments, port, log, environment))
        return self._services[-1]

    def logs(self):
        return "\n".join(f"--- {service.process.args[1]}\n{service.log()[-4000:]}" for service in self._services)

    def wait_for(self, condition, what, seconds=90):
        return wait_for(condition, lambda: f"{what}\n{self.logs()}", seconds)

    def post(self, events):
        return http(f"{self.url}/api/v1/events", b"\n".join(map(as_bytes, events)))

    def sql(self, query):
        return sql(self.url, query)

    def topic(self, name):
        return f"{self.prefix}.{name}"

    @property
    def admin(self):
        self._admin = self._admin or AdminClient(self._client)
        return self._admin

    def producer(self, **settings):
        return Producer(self._client | {"enable.idempotence": True, "message.max.bytes": 64 << 20} | settings)

    def produce(self, events, topic="events", producer=None, **fields):
        """One record each, keyed by run."""
        if producer is None:
            producer = self._producer = self._producer if self._producer is not None else self.producer()
        failures = []
        for event in events:
            key = event.get("run") if isinstance(event, dict) else None
            producer.produce(
                self.topic(topic), as_bytes(event), key, on_delivery=lambda error, _: failures.append(error), **fields
            )
            producer.poll(0)
        assert producer.flush(120) == 0
        assert not any(failures), failures

    def entries(self, topic, **fields):
        """The committed entries of a public topic so far that have these values, in order within each key."""
        if self._consumer is None:
            settings = {"group.id": "unused", "enable.auto.commit": False, "isolation.level": "read_committed"}
            self._consumer = Consumer(self._client | settings | {"fetch.wait.max.ms": 100})
            known = self._consumer.list_topics(timeout=30).topics
            topics = [known[self.topic(name)] for name in PUBLIC]
            self._consumer.assign([TopicPartition(t.topic, n, OFFSET_BEGINNING) for t in topics for n in t.partitions])
        while records := self._consumer.consume(10_000, 0.02):
            for record in records:
                if record.error():
                    continue
                with suppress(ValueError):  # Some tests send junk to these topics.
                    entry = json.loads(record.value())
                    self._read[record.topic()].append(entry | {"key": (record.key() or b"").decode()})
        return [entry for entry in self._read[self.topic(topic)] if fields.items() <= entry.items()]

    def await_entries(self, topic, count=1, seconds=90, **fields):
        self.wait_for(lambda: len(self.entries(topic, **fields)) >= count, f"{count} of {fields} in {topic}", seconds)
        return self.entries(topic, **fields)
