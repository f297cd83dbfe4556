"""Keeping one block at work for as long as this worker has its partitions."""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from aiokafka.errors import KafkaError

from tallystick_stream.fold.quarantine import rejected
from tallystick_stream.kafka.cluster import Cluster
from tallystick_stream.kafka.layout import Layout
from tallystick_stream.kafka.reader import END, FIRST, Reader, open_reader
from tallystick_stream.kafka.topics import STAGES, Partition, Refusal
from tallystick_stream.kafka.writer import open_writer
from tallystick_stream.worker import dealing
from tallystick_stream.worker.block import Block
from tallystick_stream.worker.copies import open_copy
from tallystick_stream.worker.fetching import Answer, Fetcher
from tallystick_stream.worker.metrics import Metrics
from tallystick_stream.worker.shard import Shard
from tallystick_stream.worker.transactions import KafkaLog
from tallystick_stream.worker.work import TICK

# An abandoned transaction holds up readers for this long, unless a new owner aborts it first.
_TRANSACTION_SECONDS = 10
_LONGEST_TRANSACTION_SECONDS = 320
# Each tick costs every block a transaction, so a worker that has put out no entry for a while ticks less often.
_IDLE_SECONDS, _IDLE_TICK = 10, 3 * TICK
# A gate waits for a tick later than its question, so for a moment after one the ticks come quickly.
_ASKED_SPELL, _ASKED_TICK = TICK // 2, TICK // 10
_REOPEN_SECONDS = 1
_FINISH_SECONDS = 3
# Folding blocks the event loop. With no limit, many blocks could keep each other's transactions open too long.
_LARGE_SPANS_AT_ONCE = 2
_SMALL_BYTES = 32 * 1024

log = logging.getLogger(__name__)


@dataclass
class Shared:
    """What a worker's runners have in common."""

    cluster: Cluster
    folder: Path
    metrics: Metrics
    accept_loss: bool
    through_agent: Callable[[Partition, int, Callable[[], None]], Awaitable[None]]
    turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_LARGE_SPANS_AT_ONCE))
    last_entry: float = field(default_factory=time.monotonic)


class Runner:
    def __init__(self, shared: Shared, numbers: range, layout: Layout) -> None:
        self._shared, self._cluster, self._numbers = shared, shared.cluster, numbers
        self.name = f"partitions {numbers[0]} to {numbers[-1]}" if len(numbers) > 1 else f"partition {numbers[0]}"
        self.block: Block | None = None
        self.sources = dealing.sources_of(numbers, layout)
        self.lags: dict[Partition, int] = {}
        self.active = time.monotonic()
        self._committing = asyncio.Lock()
        self._patience = _TRANSACTION_SECONDS
        self._looked: dict[Partition, int] = {}
        self.task = asyncio.create_task(self._run())

    async def close(self) -> None:
        """A commit that is under way may finish. Anything else is simply done again by the next owner."""
        try:
            await asyncio.wait_for(self._committing.acquire(), _FINISH_SECONDS)
        except TimeoutError:
            log.warning("Stopped in the middle of a commit", extra={"shard": self.name})
        while not self.task.done():
            self.task.cancel()
            await asyncio.wait([self.task], timeout=1)

    async def _run(self) -> None:
        while True:
            try:
                await self._work_with(await self._cluster.refresh())
            except Refusal:
                raise
            except Exception as error:
                for stage in STAGES:
                    self._shared.metrics.failures.labels(stage).inc()
                expected = isinstance(error, KafkaError | OSError) or type(error).__module__ == "kafka.errors"
                extra = {"shard": self.name, "cause": repr(error)}
                log.warning("A shard failed, and starts again from its last commit", extra=extra, exc_info=not expected)
            finally:
                self.block = None
            # If we were fenced, this leaves time to hear that the partitions have another owner.
            await asyncio.sleep(_REOPEN_SECONDS)

    async def _work_with(self, layout: Layout) -> None:
        cluster, topics, folder = self._cluster, layout.topics, self._shared.folder
        self.sources = dealing.sources_of(self._numbers, layout)
        async with AsyncExitStack() as stack:
            copies = {
                source: stack.enter_context(open_copy(folder / f"{stage}-{source.partition}.sqlite"))
                for source, stage in self.sources.items()
            }
            reader = await stack.enter_async_context(open_reader(cluster.options, [topics.events, *topics.internal]))
            writer = await stack.enter_async_context(
                open_writer(
                    cluster.options,
                    cluster.clock,
                    [*topics.internal, *topics.outputs.values()],
                    transactional_id=dealing.transactional_id(self._numbers, layout),
                    transaction_timeout_ms=self._patience * 1000,
                )
            )
            kafka = KafkaLog(cluster, writer, reader, dealing.rivals_of(self._numbers, layout), self._patience)
            block = await Block.open(layout, self._numbers, kafka, copies, os.urandom(6).hex())
            for shard in block.shards.values():
                stack.callback(shard.save)
                await self._check_input(shard, reader)
                self._shared.metrics.recovered.labels(shard.stage).inc(kafka.recovered.get(shard.state_log, 0))
            await self._commit(block)
            self.block = block
            stack.push_async_callback((fetcher := Fetcher(reader, cluster.clock, self.sources)).close)
            while cluster.layout is layout:
                await self._handle(block, await self._fetch(block, fetcher))

    async def _check_input(self, shard: Shard, reader: Reader) -> None:
        first, end = await reader.offset(shard.source, FIRST), await reader.offset(shard.source, END)
        offset = shard.cursor.offset
        if first <= offset <= end:
            return
        loss = (
            f"offsets {offset} to {first - 1} of {shard.source} were deleted before a worker had read them"
            if offset < first
            else f"{shard.source} ends at offset {end}, though workers have read it up to {offset}"
        )
        if shard.stage != "route":
            raise Refusal(f"Work was lost inside Kafka: {loss}. {self._cluster.topics.start_again()}")
        if offset and not self._shared.accept_loss:
            raise Refusal(
                f"Events were lost: {loss}. Set retention.ms=-1 on the topic. "
                "To go on without them, start the worker with --accept-loss."
            )
        shard.output.add_entries([rejected(loss, None, "", self._cluster.clock.now())])
        # After a log was cut back, new events may have taken old offsets. Those read twice count as repeats.
        shard.cursor = shard.cursor._replace(offset=first, done=0)

    async def _fetch(self, block: Block, fetcher: Fetcher) -> list[Answer]:
        now = self._cluster.clock.now()
        period = _ASKED_TICK if now - block.asked_at < _ASKED_SPELL else TICK
        # Blocks wake at the same instants, so the later stages get their ticks in one batch.
        is_tick_due = now // period > max(self._looked.values(), default=now) // period
        answers = await fetcher.fetch(block.wanted(), 0 if is_tick_due else (period - now % period) // 1000 + 2)
        is_idle = period == TICK and time.monotonic() - self._shared.last_entry > _IDLE_SECONDS
        for fetched, looked in answers:
            for source, found in fetched.items():
                if not is_idle or looked // _IDLE_TICK > self._looked.get(source, 0) // _IDLE_TICK:
                    block.shards[source].work.note_end(looked, found.end_of_log, period)
                self._looked[source] = looked
                block.shards[source].note_end_of_log(found.end_of_log)
        return answers

    async def _handle(self, block: Block, answers: list[Answer]) -> None:
        fetched = {source: found for answer in answers for source, found in answer.fetched.items()}
        for source, found in fetched.items():
            if found.data or self.sources[source] == "route":
                block.give(source, found.spans())
        is_large = sum(len(found.data) for found in fetched.values()) > _SMALL_BYTES
        while True:
            async with self._shared.turns if is_large else nullcontext():
                await self._fold(block)
                if block.must_commit():
                    await self._commit(block)
            self.active = time.monotonic()
            self.lags |= {p: max(found.end_of_log - block.shards[p].cursor.offset, 0) for p, found in fetched.items()}
            if not block.has_input():
                return

    async def _fold(self, block: Block) -> None:
        for stage in STAGES:
            if block.has_input(stage):
                shards = [shard for shard in block.shards.values() if shard.stage == stage]
                await self._shared.through_agent(shards[0].source, shards[0].cursor.offset, partial(block.fold, stage))
                for shard in shards:
                    self._shared.metrics.count_records(stage, shard.records)
                    shard.records = 0

    async def _commit(self, block: Block) -> None:
        sends, started = block.sends, time.monotonic()
        stages = {shard.stage for shard in block.shards.values() if shard.has_moved()}
        async with self._committing:
            try:
                await block.commit()
            except Exception:
                # A transaction that is simply too big must not time out for ever.
                if time.monotonic() - started >= self._patience:
                    self._patience = min(self._patience * 2, _LONGEST_TRANSACTION_SECONDS)
                raise
        self._patience = _TRANSACTION_SECONDS
        if any(topic not in self._cluster.topics.queues for topic, _ in sends):
            self._shared.last_entry = time.monotonic()
        self._shared.metrics.count_commit(stages, sends, time.monotonic() - started)
