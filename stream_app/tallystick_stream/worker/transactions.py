"""A shard's log on a real broker."""

import asyncio
from collections.abc import AsyncIterator

from tallystick_stream.fold.state import Changes
from tallystick_stream.kafka.reader import Reader
from tallystick_stream.kafka.records import Sends
from tallystick_stream.kafka.topics import Partition, Refusal
from tallystick_stream.kafka.writer import BrokerClock, Writer
from tallystick_stream.worker.shard import BOOKMARK, MARKER


class KafkaLog:
    """`writer` has the shard's transactional id, so starting it has fenced the last owner."""

    def __init__(self, writer: Writer, reader: Reader, clock: BrokerClock, state: Partition, seconds: float) -> None:
        self._writer, self._reader, self._state, self._seconds = writer, reader, state, seconds
        self.now = clock.now
        self._marker = 0
        self.recovered = 0

    async def take_over(self) -> None:
        """Whatever an earlier owner wrote lies before this marker, and is settled once the marker can be read."""
        await self.begin()
        self._marker = await self.send({}, {MARKER: b""})
        await self.commit()

    async def read_state(self, start: int) -> AsyncIterator[Changes]:
        async for span in self._reader.read(self._state, start, self._marker + 1):
            changes = {record.key or b"": record.value for record in span.records}
            if b"" in changes or BOOKMARK in changes:
                raise Refusal(f"{self._state} holds a record that Tallystick did not write, or cannot read.")
            self.recovered += len(span.records)
            yield changes
            await asyncio.sleep(0)

    async def begin(self) -> None:
        await self._writer.producer.begin_transaction()

    async def send(self, sends: Sends, changes: Changes) -> int:
        async with asyncio.timeout(self._seconds):
            last = await self._writer.send(sends | {self._state: [(k, v, ()) for k, v in changes.items()]})
        return last[self._state]

    async def commit(self) -> None:
        async with asyncio.timeout(self._seconds):
            await self._writer.producer.commit_transaction()
