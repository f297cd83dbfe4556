"""Stopping a query that runs too long, or takes memory that DuckDB's own limit does not count.

DuckDB works on 2,048 values at once, however long, and heeds an interrupt only between such batches. So a query that
goes on growing is refused more memory by the operating system, for the moment that it takes to fail.
"""

import os
import resource
import threading
import time
from collections.abc import Callable
from pathlib import Path

from tallystick_schemas.limits import MIB

_POLL_SECONDS = 0.02
_LONGEST_REFUSAL_SECONDS = 5
_ROOM_TO_FAIL = 12 * MIB
_MEMORY = Path("/proc/self/statm")
_RESIDENT, _MAPPED = 1, 5
_refusing = threading.Lock()


class Watchdog:
    def __init__(self, interrupt: Callable[[], None], seconds: float, most_bytes: int) -> None:
        self.is_over_memory = False
        self._interrupt, self._deadline, self._most = (
            interrupt,
            time.monotonic() + seconds,
            _memory(_RESIDENT) + most_bytes,
        )
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._done.wait(_POLL_SECONDS):
            if self.is_over_memory:
                self._refuse_memory()
                return
            self.is_over_memory = _memory(_RESIDENT) > self._most
            if self.is_over_memory or time.monotonic() > self._deadline:
                self._interrupt()

    def _refuse_memory(self) -> None:
        with _refusing:
            usual = resource.getrlimit(resource.RLIMIT_DATA)
            most = min(
                limit for limit in (_memory(_MAPPED) + _ROOM_TO_FAIL, usual[0]) if limit != resource.RLIM_INFINITY
            )
            resource.setrlimit(resource.RLIMIT_DATA, (most, usual[1]))
            try:
                self._done.wait(_LONGEST_REFUSAL_SECONDS)
            finally:
                resource.setrlimit(resource.RLIMIT_DATA, usual)


def _memory(field: int) -> int:
    """In bytes. Only Linux says, so elsewhere only the time is watched."""
    return int(_MEMORY.read_bytes().split()[field]) * os.sysconf("SC_PAGESIZE") if _MEMORY.exists() else 0
