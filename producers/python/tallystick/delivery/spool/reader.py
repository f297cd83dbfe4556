"""Reading every writer's file, merged in order of time."""

import heapq
import os
import re
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tallystick.delivery.spool.claims import Claim, read_claim
from tallystick.delivery.spool.lines import CLAIM, EVENTS, UNNAMED, Line, decode, header_size
from tallystick.delivery.spool.locks import is_abandoned

BATCH_LINES = 10_000
BATCH_BYTES = 8 * 1024 * 1024
BATCH_FILES = 500
_CHUNK_BYTES = 128 * 1024
_UNNAMED_SECONDS = 3600
_NAME = re.compile(r"([0-9]{1,17})-\w+" + re.escape(EVENTS))


class Batch(NamedTuple):
    lines: list[Line]
    positions: dict[str, int | None]
    """The changes to store with the batch. None: the file is gone, so drop its position."""


class _Cursor:
    """The unread part of one file. It keeps no descriptor open, so any number of files can be merged."""

    def __init__(self, path: Path, created: int, position: int) -> None:
        self.path, self.name, self.time, self.position = path, path.name, created, position
        # The lock comes first: the size of a file that was already finished is final.
        self.finished = is_abandoned(path)
        self.size = path.stat().st_size
        self.ahead: deque[tuple[Line, int]] = deque()

    def fill(self) -> bool:
        """Whether a line is ready in `ahead`."""
        if not self.ahead and self.position < self.size:
            self._parse(self._read())
        return bool(self.ahead)

    def _read(self) -> bytes:
        with self.path.open("rb") as file:
            if self.position == 0:
                self.position = header_size(file.readline(64), str(self.path))
            file.seek(self.position)
            left = max(self.size - self.position, 0)
            chunk = file.read(min(_CHUNK_BYTES, left))
            return chunk if chunk.endswith(b"\n") else chunk + file.readline(left - len(chunk))

    def _parse(self, chunk: bytes) -> None:
        *whole, tail = chunk.split(b"\n")
        end = self.position
        for raw in whole:
            end += len(raw) + 1
            line = decode(raw, self.time)
            self.time = line.received
            self.ahead.append((line, end))
        if tail and self.finished:
            self.ahead.append((decode(tail, self.time, torn=True), end + len(tail)))


class Reader:
    """For one process at a time. With `finished_only`, the files of live writers are left to them."""

    def __init__(
        self, directory: str | os.PathLike[str], *, finished_only: bool = False, lines: int = BATCH_LINES
    ) -> None:
        self._directory = Path(directory)
        self._finished_only = finished_only
        self._lines = lines

    def dead_runs(self) -> list[Claim]:
        """Claims whose process is gone. Ask before reading: all that it wrote is then among the batches."""
        claims = []
        for path in (self._directory / name for name in self._names() if name.endswith(CLAIM)):
            with suppress(FileNotFoundError):
                if not is_abandoned(path):
                    continue
                if claim := read_claim(path):
                    claims.append(claim)
                else:
                    path.unlink()
        return claims

    def batches(self, positions: Mapping[str, int]) -> Iterator[Batch]:
        """All that was written when the call began. Store each batch before asking for the next one."""
        names = self._names()
        self._sweep(names)
        cursors = self._cursors(names, positions)
        gone = positions.keys() - set(names)
        return self._batches(cursors, gone)

    def _batches(self, cursors: list[_Cursor], gone: set[str]) -> Iterator[Batch]:
        batch, size = Batch([], dict.fromkeys(gone)), 0
        spent: list[_Cursor] = []
        for cursor, line in _merged(cursors):
            if line is None:
                spent += [cursor] * cursor.finished
            else:
                batch.lines.append(line)
                batch.positions[cursor.name] = cursor.position
                size += len(line.data)
            if len(batch.lines) >= self._lines or size >= BATCH_BYTES or len(spent) >= BATCH_FILES:
                if batch.positions:
                    yield batch
                batch, size, spent = Batch([], _remove(spent)), 0, []
        if batch.positions:
            yield batch
        if removed := _remove(spent):
            yield Batch([], removed)

    def _cursors(self, names: list[str], positions: Mapping[str, int]) -> list[_Cursor]:
        cursors = []
        for name in names:
            if match := _NAME.fullmatch(name):
                with suppress(FileNotFoundError):
                    cursors.append(_Cursor(self._directory / name, int(match[1]), positions.get(name, 0)))
        return [cursor for cursor in cursors if cursor.finished or not self._finished_only]

    def _names(self) -> list[str]:
        try:
            return sorted(os.listdir(self._directory))  # noqa: PTH208
        except FileNotFoundError:
            return []

    def _sweep(self, names: list[str]) -> None:
        """A writer that died while it made a file had not yet been told that anything was kept."""
        for path in (self._directory / name for name in names if name.endswith(UNNAMED)):
            with suppress(OSError):
                if path.stat().st_mtime < time.time() - _UNNAMED_SECONDS and is_abandoned(path):
                    path.unlink()


def _merged(cursors: list[_Cursor]) -> Iterator[tuple[_Cursor, Line | None]]:
    """Each line, and None at the end of each file. A file is first read when the time of its creation comes."""
    heap = [(cursor.time, index) for index, cursor in enumerate(cursors)]
    heapq.heapify(heap)
    while heap:
        due, index = heapq.heappop(heap)
        cursor = cursors[index]
        until = max(due, heap[0][0]) if heap else float("inf")
        while cursor.fill() and cursor.ahead[0][0].received <= until:
            line, cursor.position = cursor.ahead.popleft()
            yield cursor, line
        if cursor.ahead:
            heapq.heappush(heap, (cursor.ahead[0][0].received, index))
        else:
            yield cursor, None


def _remove(spent: list[_Cursor]) -> dict[str, int | None]:
    removed: dict[str, int | None] = {}
    for cursor in spent:
        with suppress(PermissionError):  # Another user's file stays, and so does its position.
            cursor.path.unlink(missing_ok=True)
            removed[cursor.name] = None
    return removed
