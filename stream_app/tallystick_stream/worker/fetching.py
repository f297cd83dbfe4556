"""Waiting for input on many partitions at once, with one fetch under way for each broker that leads some."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tallystick_stream.kafka.reader import Fetched, Reader
from tallystick_stream.kafka.topics import Partition
from tallystick_stream.kafka.writer import BrokerClock

# Once one broker has answered, the others get this long to join the same transaction.
_COMPANY_SECONDS = 0.005


class Answer(NamedTuple):
    fetched: dict[Partition, Fetched]
    looked: int
    """All that had reached these partitions by this time lies before their `end_of_log`."""


class Fetcher:
    """After an error, close it and make a new one, which finds the leaders again."""

    def __init__(self, reader: Reader, clock: BrokerClock, sources: Iterable[Partition]) -> None:
        self._reader, self._clock = reader, clock
        self._led: dict[int, list[Partition]] = defaultdict(list)
        for source in sources:
            self._led[reader.leader(source)].append(source)
        self._asking: dict[int, asyncio.Task[Answer]] = {}

    async def fetch(self, wanted: Mapping[Partition, int], wait_ms: int) -> list[Answer]:
        """A partition's offset must not move but by what this has returned for it."""
        for leader, sources in self._led.items():
            if leader not in self._asking and (offsets := {p: wanted[p] for p in sources if p in wanted}):
                self._asking[leader] = asyncio.create_task(self._ask(sources, offsets, wait_ms))
        _, slower = await asyncio.wait(self._asking.values(), return_when=asyncio.FIRST_COMPLETED)
        if slower:
            await asyncio.wait(slower, timeout=_COMPANY_SECONDS)
        return [self._asking.pop(leader).result() for leader, task in list(self._asking.items()) if task.done()]

    async def close(self) -> None:
        for task in self._asking.values():
            task.cancel()
        await asyncio.gather(*self._asking.values(), return_exceptions=True)

    async def _ask(self, sources: list[Partition], offsets: dict[Partition, int], wait_ms: int) -> Answer:
        asked = self._clock.now()
        fetched = await self._reader.fetch(offsets, wait_ms)
        served = {source for source, found in fetched.items() if found.data}
        # The broker fills its answer in the order asked, so the served go to the back.
        sources.sort(key=served.__contains__)
        # A broker with nothing to send looks again when the wait is over.
        return Answer(fetched, asked if served else min(asked + max(wait_ms - 1, 0) * 1000, self._clock.now()))
