"""One HTTP request. It follows no redirect, which would turn a POST into a GET and carry its credentials elsewhere."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from tallystick_schemas.addresses import is_loopback

if TYPE_CHECKING:
    from ssl import SSLContext

    from httpx2 import Response


class NoAnswer(Exception):
    """The text gives the cause, and never the URL, which may hold a secret."""


@contextmanager
def request(method: str, url: str, seconds: float, **options: Any) -> Iterator["Response"]:
    """The response, whose body is still to be read. `options` are httpx's."""
    import httpx2

    through_proxy = not is_loopback(url)
    try:
        with httpx2.stream(method, url, timeout=seconds, verify=_tls(), trust_env=through_proxy, **options) as response:
            yield response
    except (httpx2.RequestError, httpx2.InvalidURL) as error:
        raise NoAnswer(str(error) or type(error).__name__) from None


@cache
def _tls() -> "SSLContext":
    import httpx2

    return httpx2.create_ssl_context()
