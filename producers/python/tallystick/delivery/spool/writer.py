"""Appending events to a file of one's own."""

import os
import time
from pathlib import Path
from typing import NamedTuple, Self

from tallystick.delivery.spool.lines import EVENTS, HEADER, encode
from tallystick.delivery.spool.locks import LockedFile

# Only a finished file can be removed, so a long job must finish one now and then.
FILE_BYTES = 16 * 1024 * 1024


class Place(NamedTuple):
    """Where an event ends."""

    file: str
    position: int


class Writer:
    """For one thread at a time. In a forked child it goes on in a new file."""

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self._directory = Path(directory)
        self._file: LockedFile | None = None
        self._size = 0
        self._written = 0

    def append(self, event: bytes) -> Place:
        """Once this returns, the event survives the death of the process. Raise OSError if it was not written."""
        self._written = max(time.time_ns() // 1000, self._written + 1)
        line = encode(self._written, event)
        if self._file is None or self._file.descriptor is None or self._size >= FILE_BYTES or self._was_removed():
            self.close()
            name = f"{self._written:017d}-{os.urandom(6).hex()}{EVENTS}"
            self._file = LockedFile.create(self._directory / name, HEADER + line)
            self._size = len(HEADER)
        else:
            try:
                self._file.write(line)
            except BaseException:
                self.close()  # The next line must not be glued to a torn one.
                raise
        self._size += len(line)
        return Place(self._file.path.name, self._size)

    def sync(self) -> None:
        """Make the current file survive a power cut too."""
        if self._file and self._file.descriptor is not None:
            os.fsync(self._file.descriptor)

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def _was_removed(self) -> bool:
        """Somebody may clear the folder under a running job."""
        return bool(self._file and self._file.descriptor is not None and not os.fstat(self._file.descriptor).st_nlink)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
