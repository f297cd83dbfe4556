"""One HTTP request to a destination. Errors never hold its path or password, which are often the secret."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import NamedTuple
from urllib.parse import urlsplit

from tallystick_ledger import http
from tallystick_ledger.notify.outbox.dispatcher import Gone, Retry

TIMEOUT_SECONDS = 15
_ANSWER_BYTES = 1024 * 1024
_SHOWN_CHARACTERS = 200


class Answer(NamedTuple):
    status: int
    body: bytes
    retry_after: float = 0
    date: float | None = None
    """The time by the destination's own clock."""

    def check(self) -> None:
        """Only 2xx is success."""
        if 200 <= self.status < 300:
            return
        said = " ".join(self.body[: 4 * _SHOWN_CHARACTERS].decode(errors="replace").split())[:_SHOWN_CHARACTERS]
        reason = f"it answered {self.status}" + (f" {said!r}" if said else "")
        if self.status == 410:
            raise Gone(reason)
        raise Retry(reason + (", and redirects are not followed" if self.status // 100 == 3 else ""), self.retry_after)


def checked_url(url: str) -> str:
    """For validating settings: raises ValueError."""
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or not re.fullmatch(r"[!-~]+", url):
        raise ValueError("expected an address such as https://example.com/path, in ASCII and with no spaces")
    return url


def request(url: str, body: bytes | None, headers: Mapping[str, str] | None = None, method: str = "POST") -> Answer:
    """Return any answer, or raise Retry if none came. `user:password@` in the URL becomes basic authentication."""
    sent = {"Content-Type": "application/json", "User-Agent": "Tallystick", **(headers or {})}
    try:
        with http.request(method, url, TIMEOUT_SECONDS, content=body, headers=sent) as response:
            times = _seconds(response.headers.get("Retry-After")), _instant(response.headers.get("Date"))
            return Answer(response.status_code, next(response.iter_bytes(_ANSWER_BYTES), b""), *times)
    except http.NoAnswer as error:
        raise Retry(f"{urlsplit(url).netloc.rpartition('@')[2]} did not answer: {error}") from None


def _seconds(retry_after: str | None) -> float:
    if retry_after and retry_after.isdecimal():
        return float(retry_after)
    until = _instant(retry_after)
    return 0 if until is None else until - time.time()


def _instant(header: str | None) -> float | None:
    try:
        return parsedate_to_datetime(header or "").timestamp()
    except (ValueError, OverflowError):
        return None
