"""A real Kafka broker: the one in TALLYSTICK_TEST_KAFKA, else a container, else Apache Kafka's jars on Java."""

import base64
import os
import re
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import kafka_jars
from tests.support.parts import missing

NO_BROKER = "These tests need Kafka. Start Docker, install Java 17 or later, or set TALLYSTICK_TEST_KAFKA=HOST:PORT."
NO_JAVA = "This test starts and stops brokers of its own. Install Java 17 or later."


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=90, every=0.1):
    """The first true value of `condition()`. `what` may be a function, to describe the failure when it happens."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what() if callable(what) else what}")
        time.sleep(every)
    return value


def has_java():
    if not shutil.which("java"):
        return False
    version = re.search(r'version "(\d+)', subprocess.run(["java", "-version"], capture_output=True, text=True).stderr)
    return bool(version) and int(version[1]) >= 17


def has_docker():
    try:
        return subprocess.run(["docker", "info"], capture_output=True, timeout=20).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


class JavaBroker:
    """One Kafka process on loopback, which keeps its data across `kill` and `start`."""

    def __init__(self, folder, node, port, settings, classes=None):
        self.folder, self.node, self.port, self.address = folder, node, port, f"127.0.0.1:{port}"
        self.process = None
        folder.mkdir(parents=True)
        self._properties = folder / "server.properties"
        self._properties.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        self._java = ["java", "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        self._java += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{kafka_jars.jars()}/*"]
        self._java[-1] += f"{os.pathsep}{classes}" if classes else ""

    def format(self, cluster_id):
        command = [*self._java, "kafka.tools.StorageTool", "format", "-t", cluster_id, "-c", self._properties]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr

    def start(self):
        with (self.folder / "broker.log").open("a") as log:
            self.process = subprocess.Popen([*self._java, "kafka.Kafka", self._properties], stdout=log, stderr=log)

    def wait(self):
        wait_for(self._answers, f"the broker in {self.folder}", seconds=180, every=0.25)

    def stop(self):
        """As an operator does: it first hands its partitions to the others."""
        self.process.terminate()
        self.process.wait(180)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def _answers(self):
        from confluent_kafka import KafkaException
        from confluent_kafka.admin import AdminClient

        assert self.process.poll() is None, (self.folder / "broker.log").read_text()[-3000:]
        try:
            socket.create_connection(("127.0.0.1", self.port), timeout=1).close()
            admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
            return self.node in admin.list_topics(timeout=2).brokers
        except (OSError, KafkaException):
            return False


def small_cluster(size):
    """By default the logs of offsets and transactions want three brokers, and no transaction can start on fewer."""
    return {
        "default.replication.factor": size,
        "min.insync.replicas": min(size, 2),
        "offsets.topic.replication.factor": size,
        "offsets.topic.num.partitions": 3,
        "transaction.state.log.replication.factor": size,
        "transaction.state.log.num.partitions": 3,
        "transaction.state.log.min.isr": min(size, 2),
        "group.initial.rebalance.delay.ms": 0,
        "log.cleaner.backoff.ms": 1000,
        "log.cleaner.dedupe.buffer.size": 16 * 1024 * 1024,
    }


@contextmanager
def java_cluster(folder, size=1, listeners=None, settings=None, classes=None):
    """Brokers of a test's own. `listeners` adds ports by protocol, such as {"SASL_SSL": 9093}, to a single broker."""
    if not has_java():
        missing(NO_JAVA)
    ports = {node: (free_port(), free_port()) for node in range(1, size + 1)}
    brokers = []
    for node, (port, controller) in ports.items():
        public = ",".join(f"{name}://127.0.0.1:{at}" for name, at in {"PLAINTEXT": port, **(listeners or {})}.items())
        properties = {
            "process.roles": "broker,controller",
            "node.id": node,
            "controller.quorum.voters": ",".join(f"{n}@127.0.0.1:{pair[1]}" for n, pair in ports.items()),
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{public},CONTROLLER://127.0.0.1:{controller}",
            "advertised.listeners": public,
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,"
            "SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL",
            "log.dirs": Path(folder, str(node), "data"),
            **small_cluster(size),
        }
        brokers.append(JavaBroker(Path(folder, str(node)), node, port, properties | (settings or {}), classes))
    cluster_id = base64.urlsafe_b64encode(b"\0" + os.urandom(15)).decode().rstrip("=")
    try:
        for broker in brokers:
            broker.format(cluster_id)
        for broker in brokers:
            broker.start()
        for broker in brokers:
            broker.wait()
        yield brokers
    finally:
        for broker in brokers:
            broker.kill()
            shutil.rmtree(broker.folder / "data", ignore_errors=True)


@contextmanager
def find_broker(folder):
    if address := os.environ.get("TALLYSTICK_TEST_KAFKA"):
        yield address
    elif has_docker():
        from testcontainers.community.kafka import KafkaContainer

        container = KafkaContainer().with_kraft()
        for name, value in small_cluster(1).items():
            container.with_env("KAFKA_" + name.upper().replace(".", "_"), str(value))
        with container:
            yield container.get_bootstrap_server()
    elif has_java():
        with java_cluster(folder) as (only,):
            yield only.address
    else:
        missing(NO_BROKER)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """HOST:PORT of a broker that this test process shares. Keep to your own `prefix` on it."""
    with find_broker(tmp_path_factory.mktemp("kafka")) as address:
        yield address


@pytest.fixture
def prefix():
    return new_prefix()


def new_prefix():
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def unstarted_stack(broker, prefix, tmp_path):
    """A `Stack` whose workers and server the test starts itself."""
    from tests.support.kafka_stack import Stack

    with Stack(broker, prefix, tmp_path) as stack:
        yield stack


@pytest.fixture(scope="module")
def stack(broker, tmp_path_factory):
    """A running worker and `serve --kafka` under a fresh prefix. The tests of one file share it."""
    from tests.support.kafka_stack import Stack

    with Stack(broker, new_prefix(), tmp_path_factory.mktemp("stack")) as stack:
        yield stack.start()
