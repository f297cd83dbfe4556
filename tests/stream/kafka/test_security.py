"""SASL and TLS against a real broker, with a certificate authority made for the test."""

import os
import shutil
import subprocess

import pytest
from confluent_kafka.admin import (
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from tallystick_schemas.kafka_settings import client_options
from tests.stream.kafka.runs import whole
from tests.support.kafka import free_port, java_cluster
from tests.support.kafka_stack import Stack, as_bytes, http
from tests.support.parts import TALLYSTICK, missing

pytestmark = pytest.mark.integration

PASSWORD = "only for this test"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    if not shutil.which("openssl"):
        missing("Install openssl, which makes this test's certificates.")
    folder = tmp_path_factory.mktemp("keys")
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:false"]
    authority = ["-nodes", "-addext", "keyUsage=keyCertSign"]
    for name, options in {
        "ca": authority,
        "other-ca": authority,
        "broker": ["-nodes", *signed, "-addext", "subjectAltName=IP:127.0.0.1"],
        "client": ["-passout", f"pass:{PASSWORD}", *signed],
    }.items():
        request = f"openssl req -x509 -newkey rsa:2048 -days 2 -subj /CN={name} -keyout {name}.key -out {name}.pem"
        subprocess.run([*request.split(), *options], cwd=folder, check=True, capture_output=True)
    (folder / "both.pem").write_text((folder / "broker.key").read_text() + (folder / "broker.pem").read_text())
    return folder


@pytest.fixture(scope="module")
def addresses(keys, tmp_path_factory):
    ports = {protocol: free_port() for protocol in ("SSL", "SASL_SSL", "SASL_PLAINTEXT")}
    plain = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="{PASSWORD}";'
    scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keys / "both.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": keys / "ca.pem",
        "ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        **{
            f"listener.name.{listener}.{mechanism}.sasl.jaas.config": module
            for listener in ("sasl_ssl", "sasl_plaintext")
            for mechanism, module in (("plain", plain), ("scram-sha-256", scram), ("scram-sha-512", scram))
        },
    }
    with java_cluster(tmp_path_factory.mktemp("secured"), listeners=ports, settings=settings) as (broker,):
        admin = AdminClient({"bootstrap.servers": broker.address})
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            user = UserScramCredentialUpsertion("ann", ScramCredentialInfo(mechanism, 4096), PASSWORD.encode())
            admin.alter_user_scram_credentials([user])["ann"].result(60)
        yield {"PLAINTEXT": broker.address} | {protocol: f"127.0.0.1:{port}" for protocol, port in ports.items()}


def signing_in(keys, addresses, way, **changes):
    user, authority = {"SASL_USERNAME": "ann", "SASL_PASSWORD": PASSWORD}, {"SSL_CAFILE": keys / "ca.pem"}
    certificate = {"SSL_CERTFILE": keys / "client.pem", "SSL_KEYFILE": keys / "client.key"}
    settings = {
        "client certificate": authority | certificate | {"SSL_KEY_PASSWORD": PASSWORD},
        "PLAIN": authority | user,
        "SCRAM-SHA-512": authority | user | {"SASL_MECHANISM": "SCRAM-SHA-512"},
        "SCRAM-SHA-256": user | {"SASL_MECHANISM": "SCRAM-SHA-256", "SECURITY_PROTOCOL": "SASL_PLAINTEXT"},
    }[way]
    environment = {f"TALLYSTICK_KAFKA_{name}": str(value) for name, value in (settings | changes).items()}
    return {"address": addresses[client_options(environment)["security_protocol"]], **environment}


@pytest.mark.parametrize("way", ["client certificate", "PLAIN", "SCRAM-SHA-512", "SCRAM-SHA-256"])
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
