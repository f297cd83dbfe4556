"""A ledger behind a server. It asks through urllib, since loading httpx would double the time that `gate` takes."""

import os
import re
import socket
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.parse import urlencode, urlsplit

import msgspec

from tallystick_ledger.errors import LedgerError, QueryError
from tallystick_ledger.store.ledger import Ledger, Limits, Result
from tallystick_schemas import canonical
from tallystick_schemas.addresses import is_loopback
from tallystick_schemas.submission import Receipt

DOOR_HEADER = "Tallystick-Door"

_WARNING = re.compile(r"index (\d+): (.*)", re.DOTALL)
_SUBMIT_SECONDS = 150
_FOLD_SECONDS = 15
# The server speaks at least every 15 s, so a longer silence is a dead connection.
_SILENT_SECONDS = 45
_BUSY_PAUSES_SECONDS = (0.5, 1, 2, 4)
_decode = msgspec.json.Decoder(float_hook=canonical.Written).decode


class Unreachable(LedgerError):
    """The server is away or busy, and may be back."""


class _AsAnswered(urllib.request.HTTPErrorProcessor):
    """No status is an error, and no redirect is followed: it would make a GET of a POST, and pass the token on."""

    def http_response(self, request: urllib.request.Request, response: HTTPResponse) -> HTTPResponse:
        return response

    https_response = http_response


class Remote(Ledger):
    """`door` is "direct" for a command that asks a server only because that holds the command's folder."""

    def __init__(self, url: str, token: str | None = None, door: str = "http") -> None:
        self.url = url
        self._headers = {"Content-Type": "application/json", DOOR_HEADER: door}
        if token := token or os.environ.get("TALLYSTICK_TOKEN", "").strip():
            if not (token.isascii() and token.isprintable()):
                raise LedgerError("TALLYSTICK_TOKEN holds a character that no token has. Copy it again.")
            self._headers["Authorization"] = f"Bearer {token}"
        proxies = urllib.request.ProxyHandler({} if door == "direct" or is_loopback(url) else None)
        self._open = urllib.request.build_opener(_AsAnswered, proxies).open

    def is_listening(self) -> bool:
        address = urlsplit(self.url)
        try:
            socket.create_connection((address.hostname, address.port or 80), timeout=5).close()
        except OSError:
            return False
        return True

    def query(self, sql: str, params: Sequence[Any] = (), limits: Limits | None = None) -> Result:
        limits = limits or Limits()
        question = {"sql": sql, "params": params, "types": True, "max_rows": limits.rows, "timeout": limits.seconds}
        status, answer = self.post("/api/v1/sql", canonical.dumps(question), limits.seconds + _SUBMIT_SECONDS)
        if status != 200:
            raise (QueryError if status == 400 else LedgerError)(self.explain(status, answer))
        return Result(answer["columns"], answer["rows"], answer["truncated"], answer.get("types", ()))

    def submit(self, messages: list[bytes]) -> Receipt:
        receipt = Receipt()
        for start, body in _requests(messages):
            status, answer = self.post("/api/v1/events", body, _SUBMIT_SECONDS)
            if status == 413 and "rejected" not in answer:
                answer = {"accepted": 0, "rejected": [{"index": 0, "reason": answer.get("error")}], "warnings": []}
            if "rejected" not in answer:
                raise LedgerError(self.explain(status, answer))
            rejected = [(item["index"], item["reason"]) for item in answer["rejected"]]
            warnings = [(int(w[1]), w[2]) for text in answer["warnings"] if (w := _WARNING.fullmatch(text))]
            receipt.extend(Receipt(answer["accepted"], rejected, warnings), start)
        return receipt

    def await_fold(self, seconds: float) -> str | None:
        """A long wait is many short requests about one moment, since a proxy would cut off a long one."""
        deadline, moment = time.monotonic() + seconds, dict[str, int]()
        while True:
            wait = min(max(deadline - time.monotonic(), 0.01), _FOLD_SECONDS)
            answer = _decode(self.get(f"/api/v1/folded?{urlencode({'wait': wait, **moment})}", wait + _SILENT_SECONDS))
            reason: str | None = answer["reason"]
            if answer["folded"] or time.monotonic() >= deadline:
                return reason
            moment = {"moment": answer["moment"]} if answer["moment"] else {}

    def stream(self, **query: object) -> Iterator[tuple[int, dict[str, Any] | None]]:
        """Each event's id and data, until the server stops. An id alone says how far there was nothing to tell."""
        with self._getting(f"/api/v1/stream?{urlencode(query)}", _SILENT_SECONDS) as response:
            fields: dict[bytes, bytes] = {}
            for line in response:
                name, _, value = line.partition(b": ")
                fields[name] = value
                if line == b"\n" and b"id" in fields:
                    yield int(fields[b"id"]), _decode(fields.get(b"data", b"null"))
                    fields = {}

    def get(self, path: str, seconds: float) -> bytes:
        """The body. A refusal is raised as a LedgerError with the server's reason."""
        with self._getting(path, seconds) as response:
            return response.read()

    def post(self, path: str, body: bytes, seconds: float) -> tuple[int, dict[str, Any]]:
        """Return the status and the JSON answer. A busy server is asked again a few times."""
        for pause in _BUSY_PAUSES_SECONDS:
            status, answer = self._post(path, body, seconds)
            if status != 503:
                return status, answer
            time.sleep(pause)
        return self._post(path, body, seconds)

    def explain(self, status: int, answer: dict[str, Any]) -> str:
        return str(answer.get("error") or f"{self.url} answered {status}. Is it the address of `tallystick serve`?")

    @contextmanager
    def _getting(self, path: str, seconds: float) -> Iterator[HTTPResponse]:
        with self._request(path, seconds) as response:
            if response.status >= 300:
                reason = self.explain(response.status, _object_in(response) or {})
                raise (Unreachable if response.status >= 500 else LedgerError)(reason)
            yield response

    def _post(self, path: str, body: bytes, seconds: float) -> tuple[int, dict[str, Any]]:
        with self._request(path, seconds, body) as response:
            if (answer := _object_in(response)) is None:
                raise LedgerError(self.explain(response.status, {}))
            return response.status, answer

    @contextmanager
    def _request(self, path: str, seconds: float, body: bytes | None = None) -> Iterator[HTTPResponse]:
        try:
            with self._open(urllib.request.Request(self.url + path, body, self._headers), timeout=seconds) as response:
                yield response
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise Unreachable(f"{self.url} did not answer: {cause}. Is `tallystick serve` running there?") from None


def _object_in(response: HTTPResponse) -> dict[str, Any] | None:
    try:
        answer = _decode(response.read())
    except msgspec.DecodeError:
        return None
    return answer if isinstance(answer, dict) else None


def _requests(messages: list[bytes]) -> list[tuple[int, bytes]]:
    """Bodies that the server cuts into these same messages, each with the index of its first."""
    bodies: list[tuple[int, list[bytes]]] = []
    can_join = False
    for index, message in enumerate(messages):
        is_line = message[:1] == b"{" and message[-1:] == b"}" and b"\n" not in message and b"\r" not in message
        if is_line and can_join:
            bodies[-1][1].append(message)
        else:
            bodies.append((index, [message]))
        can_join = is_line
    return [(start, b"\n".join(lines)) for start, lines in bodies]
