"""Reading a file or a pipe of events in batches, so that its size does not matter."""

import gzip
import io
import re
import select
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tallystick_ledger.errors import LedgerError
from tallystick_schemas import framing, limits

_BLOCK_BYTES = 2 * limits.MIB
_BATCH_MESSAGES = 10_000
_BATCH_BYTES = 16 * limits.MIB
_WHOLE_FILE_BYTES = 128 * limits.MIB
_IDLE_SECONDS = 0.25
_STARTS_AS_LINES = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{[^\r\n]*\}[ \t]*\r?\n")


class Batch(NamedTuple):
    messages: list[bytes]
    places: list[int]
    unit: str
    """What `places` counts, from 1: lines, or the items of an array."""


def batches(name: str) -> Iterator[Batch | None]:
    """None says that a pipe has gone quiet, and that the next batch may be long in coming."""
    try:
        if name == "-":
            yield from _batches(_blocks(io.FileIO(sys.stdin.fileno(), closefd=False)))
        else:
            with Path(name).open("rb", buffering=0) as file:
                yield from _batches(_blocks(file))
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise LedgerError(f"{name} is damaged gzip ({error}). Sending a whole copy again is safe.") from None


def _blocks(file: io.FileIO) -> Iterator[bytes | None]:
    stream = io.BufferedReader(file)
    if stream.peek(2)[:2] == b"\x1f\x8b":
        unpacked = gzip.GzipFile(fileobj=stream)
        yield from iter(lambda: unpacked.read(_BLOCK_BYTES), b"")
        return
    while block := stream.read1(_BLOCK_BYTES):
        yield block
        if not select.select([file], [], [], _IDLE_SECONDS)[0]:
            yield None


def _batches(blocks: Iterator[bytes | None]) -> Iterator[Batch | None]:
    data = bytearray()
    for block in blocks:
        data += block or b""
        if b"\n" in (block or b"") and _STARTS_AS_LINES.match(data):
            yield from _of_lines(bytes(data), blocks)
            return
        if len(data) > _WHOLE_FILE_BYTES:
            raise LedgerError(
                "A file over the limit of 128 MiB must be UTF-8 JSON lines, one event a line. None of it was sent."
            )
    messages = framing.split(bytes(data))
    for start in range(0, len(messages), _BATCH_MESSAGES // 10):
        part = messages[start : start + _BATCH_MESSAGES // 10]
        yield Batch(part, list(range(start + 1, start + 1 + len(part))), "item")


def _of_lines(first: bytes, blocks: Iterator[bytes | None]) -> Iterator[Batch | None]:
    batch, size, number = Batch([], [], "line"), 0, 0
    for lines in _lines(first, blocks):
        for line in lines or ():
            number += 1
            for message in framing.split_line(line):
                batch.messages.append(message)
                batch.places.append(number)
                size += len(message)
            if len(batch.messages) >= _BATCH_MESSAGES or size >= _BATCH_BYTES:
                yield batch
                batch, size = Batch([], [], "line"), 0
        if lines is None:
            yield batch
            yield None
            batch, size = Batch([], [], "line"), 0
    yield batch


def _lines(first: bytes, blocks: Iterator[bytes | None]) -> Iterator[list[bytes] | None]:
    """Of a line past the limit, only enough is kept to refuse it."""
    *lines, rest = first.split(b"\n")
    yield lines
    for block in blocks:
        if block is None:
            yield None
            continue
        head, *others = block.split(b"\n")
        rest = rest if len(rest) > limits.MESSAGE_BYTES else rest + head
        if others:
            yield [rest, *others[:-1]]
            rest = others[-1]
    yield [rest]
