import ssl

import pytest

from tallystick_schemas.kafka_settings import BadKafkaSetting, client_options, servers


def options(**variables):
    return client_options({f"TALLYSTICK_KAFKA_{name}": str(value) for name, value in variables.items()})


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("kafka:9093", ["kafka:9093"]),
        ("kafka", ["kafka:9092"]),
        ("kafka://a:1, b.example:2/", ["a:1", "b.example:2"]),
        ("[::1]:9092", ["[::1]:9092"]),
    ],
)
def test_addresses(address, expected):
    assert servers(address) == expected


@pytest.mark.parametrize("address", ["", "a:b", "a:0", "a:70000", "http://a:1", "a:1,", "ann:hunter2@a:1"])
def test_a_bad_address_is_refused_without_its_password(address):
    with pytest.raises(BadKafkaSetting, match="Kafka address") as refusal:
        servers(address)
    assert "hunter2" not in str(refusal.value)


def test_empty_variables_are_as_good_as_none():
    assert options(SASL_USERNAME="", SECURITY_PROTOCOL="") == {"security_protocol": "PLAINTEXT"}


def test_a_password_implies_tls_that_checks_the_broker():
    found = options(SASL_USERNAME="ann", SASL_PASSWORD="hunter2")
    assert (found["security_protocol"], found["sasl_mechanism"]) == ("SASL_SSL", "PLAIN")
    assert (found["ssl_context"].verify_mode, found["ssl_context"].check_hostname) == (ssl.CERT_REQUIRED, True)


def test_a_password_file_may_come_from_a_windows_editor(tmp_path):
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbfhunter2 \r\n")
    assert options(
        SECURITY_PROTOCOL="sasl_plaintext",
        SASL_MECHANISM="scram-sha-512",
        SASL_USERNAME="ann",
        SASL_PASSWORD_FILE=tmp_path / "secret",
    ) == {
        "security_protocol": "SASL_PLAINTEXT",
        "sasl_mechanism": "SCRAM-SHA-512",
        "sasl_plain_username": "ann",
        "sasl_plain_password": "hunter2 ",
    }


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"SECURITY_PROTOCOL": "TLS"}, "Choose one of: PLAINTEXT, SSL"),
        ({"SASL_USERNAME": "ann"}, "SASL_PASSWORD"),
        ({"SASL_USERNAME": "ann", "SASL_PASSWORD": "hunter2", "SASL_MECHANISM": "GSSAPI"}, "SCRAM-SHA-256"),
        ({"SASL_USERNAME": "ann", "SASL_PASSWORD": "hunter2", "SASL_PASSWORD_FILE": "x"}, "not both"),
        ({"SASL_USERNAME": "ann", "SASL_PASSWORD_FILE": "hunter2"}, "SASL_PASSWORD_FILE cannot be read"),
        ({"SECURITY_PROTOCOL": "SSL", "SASL_PASSWORD": "hunter2"}, "would not use it"),
        ({"SECURITY_PROTOCOL": "PLAINTEXT", "SSL_CAFILE": "ca.pem"}, "would not use it"),
        ({"SASL_MECHANISM": "OAUTHBEARER", "SASL_PASSWORD": "hunter2"}, "needs one of"),
        ({"SASL_OAUTH_TOKEN_URL": "https://127.0.0.1/token", "SASL_PASSWORD": "hunter2"}, "SASL_USERNAME"),
        ({"SASL_OAUTH_TOKEN_URL": "http://login.example/token", "SASL_PASSWORD": "hunter2"}, "https://"),
        ({"SASL_OAUTH_TOKEN_FILE": "token", "SASL_MECHANISM": "PLAIN"}, "would not use it"),
        ({"SASL_OAUTH_TOKEN_FILE": "token", "SASL_OAUTH_EXTENSIONS": "hunter2"}, "NAME=VALUE"),
        ({"SSL_CAFILE": __file__}, "SSL_CAFILE"),
        ({"SSL_CERTFILE": "absent.pem"}, "SSL_CERTFILE"),
        ({"SSL_KEYFILE": "key.pem"}, "needs its certificate"),
    ],
)
def test_a_bad_setting_is_named_and_no_password_is_shown(variables, named):
    with pytest.raises(BadKafkaSetting, match=named) as refusal:
        options(**variables)
    assert "hunter2" not in str(refusal.value)
