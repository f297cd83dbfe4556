"""Where the ledger is."""

import os
import re
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote, urlsplit

DEFAULT_FOLDER = "~/.tallystick"

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://(.*)", re.DOTALL)
_HOST = r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])"
_BROKER = re.compile(rf"{_HOST}:([0-9]{{1,5}})")
# Taken as a folder, each of these would swallow the events where nobody looks.
_MISTYPED_URL = re.compile(rf"(?i:https?|kafka)(?::|//).*|{_HOST}:[0-9]{{2,5}}/?")
_FORMS = "use a folder, http(s)://HOST:PORT or kafka://HOST:PORT"


class Target(NamedTuple):
    kind: Literal["folder", "http", "kafka"]
    address: str
    """The absolute folder, the base URL with no trailing slash, or host:port[,host:port]."""

    def __str__(self) -> str:
        return f"kafka://{self.address}" if self.kind == "kafka" else self.address


def resolve_url(url: str | os.PathLike[str] | None = None) -> Target:
    """The argument, else TALLYSTICK_URL, else ~/.tallystick."""
    if isinstance(url, os.PathLike):
        return _folder(os.fspath(url))
    text = (url or "").strip() or os.environ.get("TALLYSTICK_URL", "").strip() or DEFAULT_FOLDER
    match = _SCHEME.fullmatch(text)
    if not match:
        if _MISTYPED_URL.fullmatch(text):
            raise ValueError(f"The ledger's URL {text!r} is malformed: {_FORMS}. For such a folder, write ./{text}")
        return _folder(text)
    scheme, rest = match[1].lower(), match[2]
    if "@" in rest.partition("/")[0]:
        # The URL appears in warnings and in the outbox, so it is not repeated here either.
        raise ValueError(
            "The ledger's URL holds a user name or password. Take it out, and set TALLYSTICK_TOKEN for a server "
            "or the SASL settings for Kafka."
        )
    if scheme in ("http", "https"):
        return _server(f"{scheme}://{rest}")
    if scheme == "kafka":
        return _brokers(rest)
    if scheme == "file" and rest.startswith("/"):
        return _folder(unquote(rest))
    raise ValueError(f"The ledger's URL {text!r} is of a kind that Tallystick does not know: {_FORMS}.")


def topic_prefix() -> str:
    return os.environ.get("TALLYSTICK_PREFIX") or "tallystick"


def _folder(path: str) -> Target:
    if "\0" in path:
        raise ValueError(f"The ledger's folder {path!r} holds a NUL character: {_FORMS}.")
    # pathlib would follow links, and would raise in a container whose user has no home.
    return Target("folder", str(Path(os.path.abspath(os.path.expanduser(path)))))  # noqa: PTH100, PTH111


def _server(url: str) -> Target:
    try:
        parts = urlsplit(url)
        is_sound = parts.hostname and parts.port != 0 and not re.search(r"[?#\x00-\x20\x7f]", url)
    except ValueError:
        is_sound = False
    if not is_sound:
        raise ValueError(f"The ledger's URL {url!r} is malformed: write it like http://127.0.0.1:8470, with no query.")
    return Target("http", url.rstrip("/"))


def _brokers(text: str) -> Target:
    brokers = [broker.strip().removeprefix("kafka://") for broker in text.rstrip("/").split(",")]
    if not all((match := _BROKER.fullmatch(broker)) and 0 < int(match[1]) < 65536 for broker in brokers):
        raise ValueError(f"The ledger's URL {'kafka://' + text!r} is malformed: write kafka://HOST:PORT[,HOST:PORT].")
    return Target("kafka", ",".join(brokers))
