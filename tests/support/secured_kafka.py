"""A broker that demands SASL or TLS, with a certificate authority made for the tests."""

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
from tests.support.kafka import free_port, java_cluster
from tests.support.parts import missing

PASSWORD = "only for this test"


@pytest.fixture(scope="session")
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


@pytest.fixture(scope="session")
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
