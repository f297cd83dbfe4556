"""The time up to which the ledger holds all that follows from the events, worked out from what workers commit.

All that follows from the events up to a time is in the ledger once:

1. every subject shard has committed a tick of that time, so that the stages before it have nothing older in hand;
2. no record that those shards had yet to fold has an earlier cause. One that is written after we looked has a parent
   among those that we saw, and the same cause;
3. the follower has stored what the public topics held after that.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec
from aiokafka.errors import OffsetOutOfRangeError

from tallystick_ledger.ingest.kafka.follower import Follower
from tallystick_schemas.times import SECOND
from tallystick_stream.fold import messages
from tallystick_stream.kafka.cluster import Cluster
from tallystick_stream.kafka.layout import Layout
from tallystick_stream.kafka.position import POSITION, Cursor, Position
from tallystick_stream.kafka.reader import END, Reader, open_reader
from tallystick_stream.kafka.records import ASKED, QUEUE_KEY, cause_of
from tallystick_stream.kafka.topics import Partition
from tallystick_stream.kafka.writer import Writer, open_writer

_IDLE_SECONDS, _BUSY_SECONDS = 3, 0.05
_FETCH_MS = 100
_STAMP_PRECISION = SECOND // 1000
_TAIL = 2  # A transaction ends with the position, and then Kafka's own marker.


@dataclass(eq=False)
class _Waiter:
    moment: int | None
    is_announced: bool = False
    ends: dict[Partition, int] | None = None
    """Of the public topics, once the workers have done their part."""
    done: asyncio.Event = field(default_factory=asyncio.Event)


class Frontier:
    def __init__(self, cluster: Cluster, follower: Follower) -> None:
        self._cluster, self._follower = cluster, follower
        self._waiters: set[_Waiter] = set()
        self._wake = asyncio.Event()
        self._ticked = 0

    def lag(self) -> float:
        """The seconds by which the slowest shard is behind, to within ten. It is 0 until each has had a tick."""
        return max(self._cluster.clock.now() - self._ticked, 0) / SECOND if self._ticked else 0

    async def wait(self, seconds: float, moment: int | None) -> tuple[int | None, bool]:
        """Return the moment by the broker's clock, which is now unless it is given, and whether it was reached."""
        self._waiters.add(waiter := _Waiter(moment))
        self._wake.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(waiter.done.wait(), seconds)
        self._waiters.remove(waiter)
        return waiter.moment, waiter.done.is_set()

    async def run(self, layout: Layout) -> None:
        """Until the layout changes or something fails."""
        topics, options = layout.topics, self._cluster.options
        queue = topics.inputs["subjects"]
        async with (
            open_reader(options, [queue, topics.states["subjects"], *topics.outputs.values()]) as reader,
            open_writer(options, self._cluster.clock, [queue]) as writer,
        ):
            shards = [_Shard(reader, layout, number) for number in range(layout.partitions)]
            while self._cluster.layout is layout:
                self._wake.clear()
                await self._announce(writer, shards)
                for shard in shards:
                    await shard.look()
                self._ticked = min(shard.cursor.ticked for shard in shards)
                await self._note_ends(reader, layout, shards)
                self._release()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wake.wait(), _BUSY_SECONDS if self._waiters else _IDLE_SECONDS)

    async def _announce(self, writer: Writer, shards: list["_Shard"]) -> None:
        """Make the shards commit promptly. The broker's stamp on this is no earlier than on any event accepted."""
        if new := [waiter for waiter in self._waiters if not waiter.is_announced]:
            await writer.send({shard.queue: [(QUEUE_KEY, messages.encode([]), [(ASKED, b"")])] for shard in shards})
            for waiter in new:
                waiter.is_announced = True
                waiter.moment = waiter.moment or self._cluster.clock.now() + _STAMP_PRECISION

    async def _note_ends(self, reader: Reader, layout: Layout, shards: list["_Shard"]) -> None:
        ready = {w: w.moment for w in self._waiters if w.ends is None and w.moment and w.moment <= self._ticked}
        if not ready:
            return
        folded_to = min([await shard.folded_to() for shard in shards])
        if folded := [waiter for waiter, moment in ready.items() if moment <= folded_to]:
            public = [Partition(topic, n) for topic in layout.topics.outputs.values() for n in range(layout.partitions)]
            ends = {partition: await reader.offset(partition, END) for partition in public}
            for waiter in folded:
                waiter.ends = ends

    def _release(self) -> None:
        reached = self._follower.reached
        for waiter in self._waiters:
            if waiter.ends and all(reached.get(partition, 0) >= end for partition, end in waiter.ends.items()):
                waiter.done.set()
        if any(waiter.ends and not waiter.done.is_set() for waiter in self._waiters):
            self._follower.is_awaited.set()
        else:
            self._follower.is_awaited.clear()


class _Shard:
    """One partition of the subject stage, as seen from outside."""

    def __init__(self, reader: Reader, layout: Layout, number: int) -> None:
        self._reader = reader
        self.queue = Partition(layout.topics.inputs["subjects"], number)
        self._state = Partition(layout.topics.states["subjects"], number)
        self._read = 0
        self._resume: int | None = None
        self.cursor = Cursor()

    async def look(self) -> None:
        """Take a later committed position, if there is one. An older one is never wrong, only slower."""
        end = await self._reader.offset(self._state, END)
        if end <= self._read:
            return
        start = max(end - _TAIL, 0) if self._resume is None else self._resume
        for span in (await self._reader.fetch({self._state: start}, _FETCH_MS))[self._state].spans():
            self._read = self._resume = span.end
            if found := [record.value for record in span.records if record.key == POSITION and record.value]:
                self.cursor = msgspec.json.decode(found[-1], type=Position).cursor
                self._resume = None
                return

    async def folded_to(self) -> int:
        """Call it only after every shard's `look`."""
        oldest, offset, end = self.cursor.ticked, self.cursor.offset, await self._reader.offset(self.queue, END)
        while offset < end:
            try:
                fetched = (await self._reader.fetch({self.queue: offset}, _FETCH_MS))[self.queue]
            except OffsetOutOfRangeError:  # It has moved on since, and deleted what it had folded.
                return 0
            for span in fetched.spans():
                oldest = min([oldest, *(cause for cause in map(cause_of, span.records) if cause is not None)])
                offset = span.end
        return oldest
