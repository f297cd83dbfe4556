"""Waking the open event streams when the ledger grows, and ending them when the server stops."""

import asyncio
from contextlib import suppress

from tallystick_ledger.store.database import Store

MOST_STREAMS = 256


class Streams:
    """Only `_ring` is called off the event loop."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._loop: asyncio.AbstractEventLoop | None = None
        self._grown = asyncio.Event()
        self.open = 0
        self.is_closed = False
        store.on_append(self._ring)

    async def wait_beyond(self, place: int, seconds: float) -> None:
        """Return when the ledger has an entry past `place`, the server stops, or the time is up."""
        self._loop = asyncio.get_running_loop()
        if self._store.last_entry <= place and not self.is_closed:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._grown.wait(), seconds)

    def close(self) -> None:
        self.is_closed = True
        self._wake()

    def _ring(self) -> None:
        if self._loop is not None and self.open:
            with suppress(RuntimeError):  # The fold outlives the loop by a moment.
                self._loop.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        self._grown.set()
        self._grown = asyncio.Event()
