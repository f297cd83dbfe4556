"""Sending events to Kafka for as long as it answers, and refusing them at once while it does not."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from tallystick_ledger.ingest.host import Unavailable
from tallystick_ledger.ingest.kafka.event_records import EventRecord
from tallystick_schemas.limits import MIB
from tallystick_stream.fold.messages import ToRuns
from tallystick_stream.fold.messages.base import ServerAlive, shard_of
from tallystick_stream.fold.messages.orders import Order
from tallystick_stream.kafka.cluster import Cluster
from tallystick_stream.kafka.layout import Layout
from tallystick_stream.kafka.records import RECEIVED, Output, Sends
from tallystick_stream.kafka.topics import Partition
from tallystick_stream.kafka.writer import Writer, open_writer

_PULSE_SECONDS = 1
_SEND_SECONDS = 5
_SLOWEST_BYTES_A_SECOND = 2 * MIB
_WAITING_BYTES = 128 * MIB
_BYTES_AROUND_A_MESSAGE = 200
_SAFE = "Sending the same events again is safe."


class Sender:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._waiting: list[tuple[list[EventRecord], Sequence[Order], asyncio.Future[None]]] = []
        self._wake = asyncio.Event()
        self._received = 0
        self.waiting_bytes = 0
        self.connected = False
        self._refusing: str | None = None

    async def send(self, events: list[EventRecord], orders: Sequence[Order] = ()) -> None:
        """Return once every replica that is in step has them."""
        if self._refusing:
            raise Unavailable(f"{self._refusing} {_SAFE}")
        size = sum(len(event.value) for event in events) + _BYTES_AROUND_A_MESSAGE * len(events)
        if self.waiting_bytes and self.waiting_bytes + size > _WAITING_BYTES:
            raise Unavailable("More events are waiting for Kafka than the server will hold. Send these again shortly.")
        sent = asyncio.get_running_loop().create_future()
        self._waiting.append((events, orders, sent))
        self._wake.set()
        self.waiting_bytes += size
        try:
            await asyncio.wait_for(sent, self._patience())
        except TimeoutError:
            raise Unavailable(f"Kafka at {self._cluster.address} did not answer in time. {_SAFE}") from None
        finally:
            self.waiting_bytes -= size

    def refuse(self, reason: str) -> None:
        """Until `run` has reached the broker again."""
        self._refusing = reason
        waiting, self._waiting = self._waiting, []
        for *_, sent in waiting:
            if not sent.done():
                sent.set_exception(Unavailable(f"{reason} {_SAFE}"))

    async def run(self, layout: Layout) -> None:
        """Until the layout changes or a send fails."""
        topics, pulse_due = layout.topics, 0.0
        try:
            async with open_writer(self._cluster.options, self._cluster.clock, topics.inputs.values()) as writer:
                # The answer sets our clock by the broker's, before anything is stamped with it.
                await self._write(writer, self._to_the_run_stage(layout, [ServerAlive(0)]))
                while self._cluster.layout is layout:
                    pulses = []
                    if time.monotonic() >= pulse_due:
                        pulse_due = time.monotonic() + _PULSE_SECONDS
                        pulses = [ServerAlive(self._cluster.clock.now())]
                    await self._send_waiting(writer, layout, pulses)
                    self.connected, self._refusing = True, None
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._wake.wait(), pulse_due - time.monotonic())
        finally:
            self.connected = False

    async def _send_waiting(self, writer: Writer, layout: Layout, pulses: list[ServerAlive]) -> None:
        self._wake.clear()
        taken = self._waiting.copy()
        events = [event for batch, _, sent in taken if not sent.done() for event in batch]
        orders = [order for _, batch, sent in taken if not sent.done() for order in batch]
        await self._write(writer, self._to_the_run_stage(layout, [*pulses, *orders]) | self._address(events, layout))
        del self._waiting[: len(taken)]
        for *_, sent in taken:
            if not sent.done():
                sent.set_result(None)

    async def _write(self, writer: Writer, sends: Sends) -> None:
        async with asyncio.timeout(self._patience()):
            await writer.send(sends)

    def _patience(self) -> float:
        return _SEND_SECONDS + self.waiting_bytes / _SLOWEST_BYTES_A_SECOND

    def _address(self, events: list[EventRecord], layout: Layout) -> Sends:
        partitions = [Partition(layout.topics.events, number) for number in range(layout.event_partitions)]
        sends: Sends = defaultdict(list)
        received = max(self._received, self._cluster.clock.now())
        for run, value, headers in events:
            received += 1
            record = run.encode() if run else None, value, [*headers, (RECEIVED, b"%d" % received)]
            sends[partitions[shard_of(run or "") % len(partitions)]].append(record)
        self._received = received
        return sends

    @staticmethod
    def _to_the_run_stage(layout: Layout, messages: list[ToRuns]) -> Sends:
        return (
            Output(layout.topics, layout.partitions, layout.topics.inputs["runs"]).encode((), messages)
            if messages
            else {}
        )
