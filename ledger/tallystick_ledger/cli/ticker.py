"""Word of long work that gives no count of its own: what is being done, and for how long."""

import sys
import threading
import time
from collections.abc import Callable
from typing import Self

import click

from tallystick_ledger.formatting import printable

_QUIET_SECONDS = 2
_SECONDS_BETWEEN_LINES = 10


class Ticker:
    """Writes to standard error, over its last line if that is a terminal."""

    def __init__(self) -> None:
        self._doing, self._is_terminal = "", sys.stderr.isatty()
        self._stopped, self._lock = threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._tick, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def show(self, doing: str) -> None:
        self._doing = doing

    def around(self, say: Callable[[str], None]) -> Callable[[str], None]:
        """`say`, on a line of its own."""

        def clear_and_say(text: str) -> None:
            with self._lock:
                self._clear()
                say(text)

        return clear_and_say

    def stop(self) -> None:
        if not self._stopped.is_set():
            self._stopped.set()
            self._thread.join()
            self._clear()

    def _clear(self) -> None:
        if self._is_terminal:
            click.echo("\r\x1b[K", err=True, nl=False)

    def _tick(self) -> None:
        began = time.monotonic()
        pause = _QUIET_SECONDS if self._is_terminal else _SECONDS_BETWEEN_LINES
        while not self._stopped.wait(pause):
            with self._lock:
                self._clear()
                line = f"{time.monotonic() - began:.0f} s: {printable(self._doing)}"
                click.echo(line, err=True, nl=not self._is_terminal)
            pause = 1 if self._is_terminal else pause
