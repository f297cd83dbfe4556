"""A run's `seq`, shared with its other processes on this machine, so that its end can count their events too."""

import fcntl
import os
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_FORMAT = 1
_STATE = struct.Struct("<Bq?")


class Counter:
    """Kept in memory until it is shared. The caller keeps its own threads apart."""

    def __init__(self) -> None:
        self.last = 0
        self.ended = False
        self._descriptor: int | None = None

    @classmethod
    def attach(cls, path: str) -> "Counter":
        """Raise OSError unless the path is a counter that `share` made."""
        counter = cls()
        counter._descriptor = os.open(path, os.O_RDWR)
        state = os.pread(counter._descriptor, _STATE.size + 1, 0)
        if len(state) != _STATE.size or state[0] != _FORMAT:
            counter.close()
            raise OSError(f"{path} is not a counter that this release knows")
        return counter

    def share(self, path: str | None = None) -> None:
        """Move to a file: a named one for other programs, or a nameless one for forked children."""
        if path:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        elif hasattr(os, "memfd_create"):
            descriptor = os.memfd_create("tallystick")
        else:
            with tempfile.TemporaryFile() as file:
                descriptor = os.dup(file.fileno())
        try:
            os.pwrite(descriptor, _STATE.pack(_FORMAT, self.last, self.ended), 0)
        except OSError:
            os.close(descriptor)
            raise
        self.close()
        self._descriptor = descriptor

    @property
    def is_shared(self) -> bool:
        return self._descriptor is not None

    @contextmanager
    def held(self) -> Iterator[None]:
        """Read and change `last` and `ended` inside this."""
        descriptor = self._descriptor
        if descriptor is None:
            yield
            return
        # Unlike flock, this lock belongs to one process, so it keeps a parent and its child apart.
        fcntl.lockf(descriptor, fcntl.LOCK_EX)
        try:
            _, self.last, self.ended = _STATE.unpack(os.pread(descriptor, _STATE.size, 0))
            yield
        finally:
            with suppress(OSError):
                os.pwrite(descriptor, _STATE.pack(_FORMAT, self.last, self.ended), 0)
            fcntl.lockf(descriptor, fcntl.LOCK_UN)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)
