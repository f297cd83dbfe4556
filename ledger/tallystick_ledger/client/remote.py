"""A ledger behind a server. It does without httpx, since loading that would double the time that `gate` takes."""

import os
import re
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode, urlsplit

import msgspec

from tallystick_ledger.client import plain_http
from tallystick_ledger.errors import LedgerError, QueryError
from tallystick_ledger.store.ledger import Ledger, Limits, Result
from tallystick_schemas import canonical
from tallystick_schemas.addresses import is_loopback
from tallystick_schemas.submission import Receipt

if TYPE_CHECKING:
    from http.client import HTTPResponse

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


class Remote(Ledger):
    """`door` is "direct" for a command that asks a server only because that holds the command's folder."""

    def __init__(self, url: str, token: str | None = None, door: str = "http") -> None:
        self.url = url
        self._headers = {"Content-Type": "application/json", DOOR_HEADER: door}
        if token := token or os.environ.get("TALLYSTICK_TOKEN", "").strip():
            if not (token.isascii() and token.isprintable()):
                raise LedgerError("TALLYSTICK_TOKEN holds a character that no token has. Copy it again.")
            self._headers["Authorization"] = f"Bearer {token}"
        self._is_direct = door == "direct" or is_loopback(url)
        self._is_plain = url.startswith("http://") and (self._is_direct or not _may_have_a_proxy())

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
        with self._reaching(), self._request(f"/api/v1/stream?{urlencode(query)}", _SILENT_SECONDS) as response:
            if response.status >= 300:
                raise self._refusal(response.status, response.read())
            fields: dict[bytes, bytes] = {}
            for line in response:
                name, _, value = line.partition(b": ")
                fields[name] = value
                if line == b"\n" and b"id" in fields:
                    yield int(fields[b"id"]), _decode(fields.get(b"data", b"null"))
                    fields = {}

    def get(self, path: str, seconds: float) -> bytes:
        """The body. A refusal is raised as a LedgerError with the server's reason."""
        status, body = self._exchange(path, seconds)
        if status >= 300:
            raise self._refusal(status, body)
        return body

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

    def _refusal(self, status: int, body: bytes) -> LedgerError:
        return (Unreachable if status >= 500 else LedgerError)(self.explain(status, _object_in(body) or {}))

    def _post(self, path: str, body: bytes, seconds: float) -> tuple[int, dict[str, Any]]:
        status, text = self._exchange(path, seconds, body)
        if (answer := _object_in(text)) is None:
            raise LedgerError(self.explain(status, {}))
        return status, answer

    def _exchange(self, path: str, seconds: float, body: bytes | None = None) -> tuple[int, bytes]:
        with self._reaching():
            if self._is_plain and (self.url + path).isascii():
                return plain_http.exchange(self.url + path, self._headers, body, seconds)
            with self._request(path, seconds, body) as response:
                return response.status, response.read()

    def _request(self, path: str, seconds: float, body: bytes | None = None) -> AbstractContextManager["HTTPResponse"]:
        from tallystick_ledger.client import any_http

        return any_http.request(self.url + path, self._headers, body, seconds, is_direct=self._is_direct)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = getattr(error, "reason", error)
            raise Unreachable(f"{self.url} did not answer: {cause}. Is `tallystick serve` running there?") from None


def _may_have_a_proxy() -> bool:
    """Elsewhere than on Linux, the system's settings can name one."""
    return sys.platform != "linux" or any(name.lower() == "http_proxy" for name in os.environ)


def _object_in(body: bytes) -> dict[str, Any] | None:
    try:
        answer = _decode(body)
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
