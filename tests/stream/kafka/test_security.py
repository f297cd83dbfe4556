"""SASL and TLS against a real broker."""

import os
import subprocess

import pytest

from tests.stream.kafka.runs import whole
from tests.support.kafka_stack import Stack, as_bytes, http
from tests.support.parts import TALLYSTICK, repeats
from tests.support.secured_kafka import PASSWORD, signing_in

pytestmark = pytest.mark.integration


@pytest.mark.parametrize("way", ["client certificate", "SCRAM-SHA-512", *repeats("PLAIN", "SCRAM-SHA-256")])
def test_worker_server_and_producer_sign_in(keys, addresses, way, prefix, tmp_path):
    with Stack(addresses["PLAINTEXT"], prefix, tmp_path) as stack:
        stack.start_worker("--partitions", 1, **signing_in(keys, addresses, way)).wait()
        stack.start_server(**signing_in(keys, addresses, way)).wait()
        first, *others = whole("r")
        assert stack.post([first])[0] == 202
        settings = signing_in(keys, addresses, way)
        emit = [TALLYSTICK, "emit", "--url", f"kafka://{settings.pop('address')}", "-"]
        environment = os.environ | settings | {"TALLYSTICK_PREFIX": prefix}
        subprocess.run(emit, input=b"\n".join(map(as_bytes, others)), env=environment, check=True, timeout=90)
        stack.wait_for(lambda: stack.sql("select verdict from seals") == [["balanced"]], "the seal")
        assert PASSWORD not in stack.logs()


@pytest.mark.parametrize("way", ["PLAIN", "SCRAM-SHA-256"])
def test_a_wrong_password_stops_both_at_once(keys, addresses, way, prefix, tmp_path):
    with Stack(addresses["PLAINTEXT"], prefix, tmp_path) as stack:
        wrong = signing_in(keys, addresses, way, SASL_PASSWORD="mistyped")
        for service in (stack.start_worker(**wrong), stack.start_server(**wrong)):
            assert service.process.wait(60) == 2
            assert "TALLYSTICK_KAFKA_SASL" in service.log()
            assert "mistyped" not in service.log()


def test_a_broker_from_another_authority_is_not_trusted(keys, addresses, prefix, tmp_path):
    with Stack(addresses["PLAINTEXT"], prefix, tmp_path) as stack:
        worker = stack.start_worker(**signing_in(keys, addresses, "PLAIN", SSL_CAFILE=keys / "other-ca.pem"))
        stack.wait_for(lambda: "certificate verify failed" in worker.log(), "the cause in the log")
        assert http(f"{worker.url}/readyz")[0] != 200
