"""Events to a server, as JSON lines."""

import json
import os
import urllib.error
import urllib.request
from collections.abc import Sequence
from http.client import HTTPException
from typing import Any

from tallystick.delivery.transports import Undelivered
from tallystick.errors import warn
from tallystick_schemas.addresses import is_loopback

_TIMEOUT_SECONDS = 15
_REPLY_BYTES = 16 * 1024 * 1024


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would repeat the request as a GET, with the token and without the events."""

    def redirect_request(self, *arguments: Any, **options: Any) -> None:
        return None


class HttpTransport:
    def __init__(self, address: str) -> None:
        self._address = address
        self._headers = {"User-Agent": "tallystick-python"}
        if token := os.environ.get("TALLYSTICK_TOKEN", "").strip():
            self._headers["Authorization"] = f"Bearer {token}"
        self._opener: urllib.request.OpenerDirector | None = None

    def deliver(self, events: Sequence[bytes]) -> None:
        status, is_page, reply = self._post("/api/v1/events", "application/x-ndjson", b"\n".join(events) + b"\n")
        if status == 413 and len(events) > 1:
            self.deliver(events[: len(events) // 2])
            self.deliver(events[len(events) // 2 :])
        elif rejected := status in (202, 400) and _rejections(reply):
            warn(f"the ledger rejected {len(rejected)} event(s), and keeps them as strays: {rejected[0]}")
        elif status in (401, 403):
            raise Undelivered(f"HTTP {status}; check TALLYSTICK_TOKEN")
        elif not 200 <= status < 300:
            raise Undelivered(f"HTTP {status}")
        elif is_page and status != 202:
            raise Undelivered("the reply is a web page, so this is not a ledger's address")

    def ask(self, route: str, question: bytes, seconds: float) -> bytes:
        status, _, reply = self._post(route, "application/json", question, seconds)
        if status != 200:
            hint = "; TALLYSTICK_TOKEN needs the read scope" if status in (401, 403) else ""
            raise Undelivered(f"HTTP {status}{hint}")
        return reply

    def close(self) -> None:
        pass

    def _post(self, route: str, kind: str, body: bytes, seconds: float = _TIMEOUT_SECONDS) -> tuple[int, bool, bytes]:
        if not self._headers.get("Authorization", "").isprintable():
            raise Undelivered("TALLYSTICK_TOKEN holds a line break or another control character")
        self._opener = self._opener or urllib.request.build_opener(
            _NoRedirects, urllib.request.ProxyHandler({} if is_loopback(self._address) else None)
        )
        try:
            try:
                request = urllib.request.Request(self._address + route, body, self._headers | {"Content-Type": kind})
                response = self._opener.open(request, timeout=seconds)
            except urllib.error.HTTPError as refusal:
                response = refusal
            with response:
                is_page = response.headers.get_content_type() == "text/html"
                return response.status, is_page, response.read(_REPLY_BYTES)
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            raise Undelivered(getattr(cause, "strerror", None) or str(cause) or type(cause).__name__) from error


def _rejections(reply: bytes) -> list[str]:
    try:
        return [str(item["reason"]) for item in json.loads(reply)["rejected"]]
    except (ValueError, LookupError, TypeError):
        return []
