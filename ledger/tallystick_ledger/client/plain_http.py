"""One request in plain HTTP, with no proxy. Loading urllib, with its TLS and e-mail, would be a fifth of `gate`."""

import socket
from collections.abc import Mapping
from typing import BinaryIO
from urllib.parse import urlsplit

_LONGEST_LINE = 65_536
_PIECE_BYTES = 1 << 20


def exchange(url: str, headers: Mapping[str, str], body: bytes | None, seconds: float) -> tuple[int, bytes]:
    """The status and the whole body, or an OSError. With a `body` it is a POST. The URL and the headers are ASCII."""
    address = urlsplit(url)
    target = f"{address.path or '/'}?{address.query}".removesuffix("?")
    sent = {"Host": address.netloc, "Connection": "close", "Accept-Encoding": "identity", "User-Agent": "tallystick"}
    sent |= {**headers} | ({} if body is None else {"Content-Length": str(len(body))})
    head = [f"{'GET' if body is None else 'POST'} {target} HTTP/1.1", *map(": ".join, sent.items()), "", ""]
    with socket.create_connection((address.hostname, address.port or 80), seconds) as connection:
        connection.sendall("\r\n".join(head).encode() + (body or b""))
        with connection.makefile("rb") as answer:
            try:
                return read(answer)
            except ValueError:
                raise ConnectionError("its answer is not HTTP") from None


def read(answer: BinaryIO) -> tuple[int, bytes]:
    version, status, *_ = _line(answer).split()
    if not version.startswith(b"HTTP/1."):
        raise ValueError(version)
    fields = (line.lower().partition(b":") for line in iter(lambda: _line(answer), b""))
    headers = {name: value.strip() for name, _, value in fields}
    if int(status) < 200:
        return read(answer)
    if headers.get(b"transfer-encoding") == b"chunked":
        chunks = []
        while size := int(_line(answer).partition(b";")[0], 16):
            chunks.append(_exactly(answer, size))
            _line(answer)
        return int(status), b"".join(chunks)
    length = headers.get(b"content-length")
    return int(status), answer.read() if length is None else _exactly(answer, int(length))


def _line(answer: BinaryIO) -> bytes:
    if not (line := answer.readline(_LONGEST_LINE)).endswith(b"\n"):
        raise ConnectionError("its answer was cut short")
    return line.strip()


def _exactly(answer: BinaryIO, size: int) -> bytes:
    pieces = []
    while size > 0:
        if not (piece := answer.read(min(size, _PIECE_BYTES))):
            raise ConnectionError("its answer was cut short")
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)
