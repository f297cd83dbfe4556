"""How every Kafka client of ours signs in and encrypts, from `TALLYSTICK_KAFKA_*` variables."""

import os
import re
import ssl
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from tallystick_schemas import extras, kafka_tokens

PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
VARIABLES = tuple(
    f"TALLYSTICK_KAFKA_{name}"
    for name in (
        "SECURITY_PROTOCOL",
        "SASL_MECHANISM",
        "SASL_USERNAME",
        "SASL_PASSWORD",
        "SASL_PASSWORD_FILE",
        "SASL_OAUTH_TOKEN_URL",
        "SASL_OAUTH_SCOPE",
        "SASL_OAUTH_TOKEN_FILE",
        "SASL_OAUTH_EXTENSIONS",
        "SSL_CAFILE",
        "SSL_CERTFILE",
        "SSL_KEYFILE",
        "SSL_KEY_PASSWORD",
    )
)

_START = "TALLYSTICK_KAFKA_"
_SERVER = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::([0-9]{1,5}))?", re.ASCII)
_TOKEN_URL = re.compile(r"https://[^/]|http://(localhost|127\.0\.0\.1|\[::1\])(:[0-9]+)?(/|$)")


class BadKafkaSetting(ValueError):
    """The text names the setting and what to put there. It never holds a password."""


def servers(address: str) -> list[str]:
    """From `HOST:PORT`, or several with commas, with or without `kafka://`. The port defaults to 9092."""
    if "@" in address:
        raise BadKafkaSetting(f"A Kafka address holds no password. Set {_START}SASL_USERNAME and _SASL_PASSWORD.")
    found = []
    for part in address.split(","):
        match = _SERVER.fullmatch(part.strip().removeprefix("kafka://").rstrip("/"))
        if not match or not 0 < int(match[2] or 9092) < 65536:
            raise BadKafkaSetting(f"{part!r} is not a Kafka address. Give HOST:PORT, or several with commas.")
        found.append(f"{match[1]}:{match[2] or 9092}")
    return found


def client_options(environment: Mapping[str, str] = os.environ) -> dict[str, Any]:
    """Keyword arguments that the clients of both kafka-python and aiokafka take."""
    given = {name.removeprefix(_START): environment[name] for name in VARIABLES if environment.get(name)}
    protocol = _protocol(given)
    options: dict[str, Any] = {"security_protocol": protocol}
    if protocol.startswith("SASL"):
        options |= _sasl(given)
    if protocol.endswith("SSL"):
        options["ssl_context"] = _tls(given)
    return options


def _protocol(given: dict[str, str]) -> str:
    sasl = [name for name in given if name.startswith("SASL_")]
    tls = [name for name in given if name.startswith("SSL_")]
    # A password travels in the clear only when someone asks for that by name.
    implied = "SASL_SSL" if sasl else "SSL" if tls else "PLAINTEXT"
    protocol = _choice(given, "SECURITY_PROTOCOL", PROTOCOLS, implied)
    unused = ([] if protocol.startswith("SASL") else sasl) + ([] if protocol.endswith("SSL") else tls)
    if unused:
        raise BadKafkaSetting(
            f"{_START}{unused[0]} is set, but {_START}SECURITY_PROTOCOL={protocol} would not use it. "
            "Unset it, or choose SASL_SSL."
        )
    return protocol


def _choice(given: dict[str, str], name: str, choices: tuple[str, ...], default: str) -> str:
    value = given.get(name, default).strip().upper()
    if value not in choices:
        raise BadKafkaSetting(f"{_START}{name} is {given[name]!r}. Choose one of: {', '.join(choices)}.")
    return value


def _sasl(given: dict[str, str]) -> dict[str, Any]:
    oauth = [name for name in given if name.startswith("SASL_OAUTH_")]
    mechanism = _choice(given, "SASL_MECHANISM", MECHANISMS, "OAUTHBEARER" if oauth else "PLAIN")
    if mechanism == "OAUTHBEARER":
        interface = extras.require("kafka.net.sasl.oauth", extra="kafka", purpose="OAUTHBEARER")
        interface.AbstractTokenProvider.register(kafka_tokens.Tokens)
        tokens = kafka_tokens.Tokens(_token_source(given), _extensions(given))
        return {"sasl_mechanism": mechanism, "sasl_oauth_token_provider": tokens}
    if oauth:
        raise BadKafkaSetting(f"{_START}{oauth[0]} is set, but {_START}SASL_MECHANISM={mechanism} would not use it.")
    user, password = _credentials(given)
    return {"sasl_mechanism": mechanism, "sasl_plain_username": user, "sasl_plain_password": password}


def _token_source(given: dict[str, str]) -> Callable[[], str]:
    url, file = given.get("SASL_OAUTH_TOKEN_URL", ""), given.get("SASL_OAUTH_TOKEN_FILE")
    if bool(url) == bool(file):
        raise BadKafkaSetting(f"OAUTHBEARER needs one of {_START}SASL_OAUTH_TOKEN_URL and _SASL_OAUTH_TOKEN_FILE.")
    if file:
        return partial(kafka_tokens.from_file, Path(file))
    if not _TOKEN_URL.match(url):
        raise BadKafkaSetting(f"{_START}SASL_OAUTH_TOKEN_URL gets the client's secret, so it must start with https://.")
    return kafka_tokens.ClientCredentials(url, *_credentials(given), given.get("SASL_OAUTH_SCOPE"))


def _extensions(given: dict[str, str]) -> dict[str, str]:
    pairs = [part.strip().partition("=") for part in given.get("SASL_OAUTH_EXTENSIONS", "").split(",") if part]
    if not all(name.isalpha() and value for name, _, value in pairs):
        raise BadKafkaSetting(f"{_START}SASL_OAUTH_EXTENSIONS takes NAME=VALUE, or several with commas.")
    return {name: value for name, _, value in pairs}


def _credentials(given: dict[str, str]) -> tuple[str, str]:
    password = given.get("SASL_PASSWORD")
    if "SASL_PASSWORD_FILE" in given:
        if password:
            raise BadKafkaSetting(f"Set {_START}SASL_PASSWORD or {_START}SASL_PASSWORD_FILE, not both.")
        try:
            password = Path(given["SASL_PASSWORD_FILE"]).read_text(encoding="utf-8-sig").rstrip("\r\n")
        except (OSError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
            raise BadKafkaSetting(f"{_START}SASL_PASSWORD_FILE cannot be read: {cause}.") from None
    if "SASL_USERNAME" not in given or not password:
        raise BadKafkaSetting(f"SASL needs {_START}SASL_USERNAME and {_START}SASL_PASSWORD (or _PASSWORD_FILE).")
    return given["SASL_USERNAME"], password


def _tls(given: dict[str, str]) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=given.get("SSL_CAFILE"))
    except OSError as error:
        raise BadKafkaSetting(f"{_START}SSL_CAFILE is not a readable file of PEM certificates: {error}.") from None
    if "SSL_CERTFILE" in given:
        try:
            # With no password at all, OpenSSL would wait for one on the terminal.
            context.load_cert_chain(given["SSL_CERTFILE"], given.get("SSL_KEYFILE"), given.get("SSL_KEY_PASSWORD", ""))
        except OSError as error:
            raise BadKafkaSetting(
                f"{_START}SSL_CERTFILE, _SSL_KEYFILE and _SSL_KEY_PASSWORD do not give a PEM certificate "
                f"and its key: {error}."
            ) from None
    elif "SSL_KEYFILE" in given:
        raise BadKafkaSetting(f"{_START}SSL_KEYFILE needs its certificate in {_START}SSL_CERTFILE.")
    return context
