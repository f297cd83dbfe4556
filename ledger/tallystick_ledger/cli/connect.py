"""Opening the ledger for a command, with word to the person waiting."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

from tallystick_ledger.client import connection
from tallystick_ledger.client.progress import Progress
from tallystick_ledger.formatting import printable

_QUIET_SECONDS = 1
_FEWEST = 5_000
_SECONDS_BETWEEN_LINES = 5


class TerminalProgress(Progress):
    """Writes to standard error, and counts only once the work has taken a while."""

    def __init__(self) -> None:
        self._count = 0
        self._due = time.monotonic() + _QUIET_SECONDS
        self._is_showing = False

    def say(self, text: str) -> None:
        self.clear()
        click.echo(printable(text), err=True)

    def folded(self, count: int) -> None:
        self._count += count
        if self._count < _FEWEST or not count or time.monotonic() < self._due:
            return
        if sys.stderr.isatty():
            click.echo(f"\r{self._count:,} events so far", err=True, nl=False)
            self._is_showing = True
        else:
            click.echo(f"{self._count:,} events so far", err=True)
            self._due = time.monotonic() + _SECONDS_BETWEEN_LINES

    def clear(self) -> None:
        if self._is_showing:
            click.echo("\r\x1b[K", err=True, nl=False)
            self._is_showing = False


@contextmanager
def opened(url: str | None, progress: TerminalProgress | None = None) -> Iterator[connection.Connection]:
    """Print after the block, not in it: a slow pager would hold the folder."""
    progress = progress or TerminalProgress()
    try:
        with connection.connect(url, progress) as ledger:
            yield ledger
    finally:
        progress.clear()
