"""One request through urllib, which also speaks TLS, goes through proxies, and gives a body as it comes."""

import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from http.client import HTTPException, HTTPResponse


class _AsAnswered(urllib.request.HTTPErrorProcessor):
    """No status is an error, and no redirect is followed: it would make a GET of a POST, and pass the token on."""

    def http_response(self, request: urllib.request.Request, response: HTTPResponse) -> HTTPResponse:
        return response

    https_response = http_response


@contextmanager
def request(
    url: str, headers: Mapping[str, str], body: bytes | None, seconds: float, *, is_direct: bool
) -> Iterator[HTTPResponse]:
    """Every failure is an OSError."""
    try:
        with _opener(is_direct).open(urllib.request.Request(url, body, dict(headers)), timeout=seconds) as response:
            yield response
    except HTTPException as error:
        raise ConnectionError(str(error)) from None


@cache
def _opener(is_direct: bool) -> urllib.request.OpenerDirector:
    return urllib.request.build_opener(_AsAnswered, urllib.request.ProxyHandler({} if is_direct else None))
