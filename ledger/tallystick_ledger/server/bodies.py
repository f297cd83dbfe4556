"""Reading a request's body within limits, and answering in JSON that keeps every digit."""

import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import anyio
from fastapi import HTTPException, Request, Response
from pydantic import BaseModel

from tallystick_schemas import canonical
from tallystick_schemas.limits import MIB, REQUEST_BYTES

_BYTES_IN_FLIGHT = 2 * REQUEST_BYTES
_UPLOAD_SECONDS = 300
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class Problem(BaseModel):
    error: str


class ExactJson(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return canonical.dumps(content)


class Allowance:
    """Bounds the work in hand, so that overload is answered with 503 and not queued. For the event loop only."""

    def __init__(self, most: int, refusal: str) -> None:
        self._left, self._refusal = most, refusal

    def take(self, amount: int) -> None:
        if amount > self._left:
            raise HTTPException(503, self._refusal, {"Retry-After": "1"})
        self._left -= amount

    def give_back(self, amount: int) -> None:
        self._left += amount

    @contextmanager
    def one(self) -> Iterator[None]:
        self.take(1)
        try:
            yield
        finally:
            self.give_back(1)


_bodies = Allowance(_BYTES_IN_FLIGHT, "The server is holding all the requests that it has room for. Try again shortly.")


@asynccontextmanager
async def body_of(request: Request, most: int = REQUEST_BYTES) -> AsyncIterator[bytes]:
    """The unpacked body. It counts against the server's memory until the block ends."""
    too_big = HTTPException(
        413, f"The request is larger than the limit of {most // MIB} MiB unpacked. Send less at once."
    )
    if int(request.headers.get("content-length") or 0) > most:
        raise too_big
    parts: list[bytes] = []
    size = 0
    try:
        with anyio.fail_after(_UPLOAD_SECONDS):
            async for part in _unpacked(request):
                if size + len(part) > most:
                    raise too_big
                _bodies.take(len(part))
                size += len(part)
                parts.append(part)
        body = b"".join(parts)
        parts.clear()
        yield body
    except TimeoutError:
        raise HTTPException(408, f"The request was not all in after {_UPLOAD_SECONDS} s. Send it again.") from None
    finally:
        _bodies.give_back(size)


async def _unpacked(request: Request) -> AsyncIterator[bytes]:
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("identity", "", "gzip", "x-gzip", "deflate"):
        raise HTTPException(415, "Content-Encoding must be gzip, or be left out.")
    inflater = None if encoding in ("identity", "") else zlib.decompressobj(_GZIP_OR_ZLIB)
    try:
        async for chunk in request.stream():
            while inflater is not None and chunk:
                if inflater.eof:  # Files joined with `cat` are one valid gzip stream.
                    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
                yield inflater.decompress(chunk, MIB)
                chunk = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            if inflater is None:
                yield chunk
        if inflater is not None:
            yield inflater.flush()
    except zlib.error as error:
        raise HTTPException(400, f"The body is not valid gzip: {error}. Nothing was kept.") from None
    if inflater is not None and not inflater.eof:
        raise HTTPException(400, "The gzip body is cut short. Nothing was kept; send it again.")
