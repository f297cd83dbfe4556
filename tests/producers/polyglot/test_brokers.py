"""Each producer signs in to a real broker with the variables that the worker takes, and outlives its death."""

import re
import subprocess

import pytest
from confluent_kafka.admin import AdminClient, NewTopic
from kafka import KafkaConsumer, TopicPartition

from tests.support.kafka import java_cluster, wait_for
from tests.support.kafka_stack import done
from tests.support.parts import repeats
from tests.support.secured_kafka import PASSWORD, signing_in

pytestmark = pytest.mark.integration


def create_topic(address, prefix):
    admin = AdminClient({"bootstrap.servers": address})
    done(admin.create_topics([NewTopic(f"{prefix}.events", 1)]))


@pytest.fixture
def send(producer, keys, addresses, prefix, launch):
    create_topic(addresses["PLAINTEXT"], prefix)

    def start(scenario, way, **changes):
        settings = signing_in(keys, addresses, way) | {f"TALLYSTICK_KAFKA_{k}": v for k, v in changes.items()}
        url = f"kafka://{settings.pop('address')}"
        return launch([*producer.driver, scenario, "j"], url, TALLYSTICK_PREFIX=prefix, **settings)

    return start


def records(address, prefix, count):
    consumer, found = KafkaConsumer(bootstrap_servers=address), []
    consumer.assign([TopicPartition(f"{prefix}.events", 0)])
    consumer.seek_to_beginning()

    def enough():
        found.extend(record for batch in consumer.poll(100).values() for record in batch)
        return len(found) >= count

    try:
        wait_for(enough, f"{count} records")
    finally:
        consumer.close()
    return found


@pytest.mark.parametrize("way", ["SCRAM-SHA-512", *repeats("PLAIN", "SCRAM-SHA-256")])
def test_records_arrive_keyed_by_run(send, addresses, prefix, way):
    assert "not delivered" not in send("steps", way).communicate(timeout=90)[1]
    for record in records(addresses["PLAINTEXT"], prefix, 9):
        assert b'"run":"%s"' % record.key in record.value


def test_a_client_certificate_may_have_an_encrypted_key(send, keys, addresses, prefix, tmp_path):
    passwords = ["-passin", f"pass:{PASSWORD}", "-passout", f"pass:{PASSWORD}"]
    subprocess.run(["openssl", "pkcs8", "-topk8", "-in", keys / "client.key", "-out", tmp_path / "key", *passwords])
    log = send("steps", "client certificate", SSL_KEYFILE=tmp_path / "key").communicate(timeout=90)[1]
    assert "not delivered" not in log
    assert records(addresses["PLAINTEXT"], prefix, 9)


def test_a_password_file_may_have_a_bom_and_a_line_break(send, addresses, prefix, tmp_path):
    (tmp_path / "password").write_text(f"\ufeff{PASSWORD}\r\n")
    send("steps", "PLAIN", SASL_PASSWORD="", SASL_PASSWORD_FILE=tmp_path / "password").communicate(timeout=90)
    assert records(addresses["PLAINTEXT"], prefix, 9)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"SASL_PASSWORD": 'mis"typed\\'}, "authentication.failed"),
        ({"SSL_CAFILE": "other-ca.pem"}, "certificate|ssl handshake"),
        ({"SECURITY_PROTOCOL": "PLAINTEXT"}, "would ignore"),
    ],
    ids=["password", "authority", "protocol"],
)
def test_a_wrong_setting_is_named_and_the_job_goes_on(send, keys, changes, cause):
    process = send("idle", "PLAIN", **{k: keys / v if k == "SSL_CAFILE" else v for k, v in changes.items()})
    warning = next(line for line in process.stderr if "tallystick:" in line)
    assert re.search(cause, warning.lower()) and "typed" not in warning
    assert process.poll() is None


def test_an_end_sent_while_the_broker_is_dead_arrives_when_it_is_back(installed, launch, prefix, tmp_path):
    commands = [[*installed(language).driver, "idle", language] for language in ("go", "java", "node")]
    with java_cluster(tmp_path / "kafka") as (broker,):
        create_topic(broker.address, prefix)
        settings = {"TALLYSTICK_PREFIX": prefix, "END_TIMEOUT": 200, "OVERDUE_AFTER": 3600}
        jobs = [launch(command, f"kafka://{broker.address}", **settings) for command in commands]
        records(broker.address, prefix, 3)
        broker.kill()
        for job in jobs:
            job.stdin.close()
        for job in jobs:
            assert "will keep trying" in next(line for line in job.stderr if "tallystick:" in line)
        broker.start()
        assert [(job.wait(220), "not delivered" in job.stderr.read()) for job in jobs] == [(0, False)] * 3
        last = {record.key: record.value for record in records(broker.address, prefix, 6)}
        assert [b'"type":"end"' in event for event in last.values()] == [True] * 3
