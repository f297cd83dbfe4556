"""A block's log on a real broker."""

import asyncio
from collections.abc import AsyncIterator

from tallystick_stream.fold.state import Changes
from tallystick_stream.kafka.cluster import Cluster
from tallystick_stream.kafka.reader import END, Reader
from tallystick_stream.kafka.records import Sends
from tallystick_stream.kafka.topics import Partition, Refusal
from tallystick_stream.kafka.writer import Writer, open_writer
from tallystick_stream.worker.shard import BOOKMARK, MARKER

_FENCES_AT_ONCE = 16


class KafkaLog:
    """`writer` has started the block's transactional id, which must come before fencing its `rivals`."""

    def __init__(self, cluster: Cluster, writer: Writer, reader: Reader, rivals: list[str], seconds: float) -> None:
        self._cluster, self._writer, self._reader = cluster, writer, reader
        self._rivals, self._seconds = rivals, seconds
        self.now = cluster.clock.now
        self._markers: dict[Partition, int] = {}
        self.recovered: dict[Partition, int] = {}

    async def take_over(self, states: list[Partition]) -> None:
        """Whatever an earlier owner wrote lies before these markers, and is settled once they can be read."""
        for start in range(0, len(self._rivals), _FENCES_AT_ONCE):
            await asyncio.gather(*map(self._fence, self._rivals[start : start + _FENCES_AT_ONCE]))
        await self.begin()
        self._markers = await self.send({state: [(MARKER, b"", ())] for state in states})
        await self.commit()

    async def read_state(self, state: Partition, start: int) -> AsyncIterator[Changes]:
        async for span in self._reader.read(state, start, self._markers[state] + 1):
            changes = {record.key or b"": record.value for record in span.records}
            if b"" in changes or BOOKMARK in changes:
                raise Refusal(f"{state} holds a record that Tallystick did not write, or cannot read.")
            self.recovered[state] = self.recovered.get(state, 0) + len(span.records)
            yield changes
            await asyncio.sleep(0)

    async def end_of(self, queue: Partition) -> int:
        return await self._reader.offset(queue, END)

    async def begin(self) -> None:
        await self._writer.producer.begin_transaction()

    async def send(self, sends: Sends) -> dict[Partition, int]:
        async with asyncio.timeout(self._seconds):
            return await self._writer.send(sends)

    async def commit(self) -> None:
        async with asyncio.timeout(self._seconds):
            await self._writer.producer.commit_transaction()

    async def _fence(self, rival: str) -> None:
        """To start an id is to fence whoever had it, and to abort the transaction that it left open."""
        cluster = self._cluster
        async with open_writer(
            cluster.options,
            cluster.clock,
            [cluster.topics.layout],
            transactional_id=rival,
            transaction_timeout_ms=int(self._seconds * 1000),
        ):
            pass
