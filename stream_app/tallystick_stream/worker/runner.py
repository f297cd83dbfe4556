"""Keeping one shard at work for as long as this worker has its partition."""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from aiokafka.errors import KafkaError

from tallystick_stream.fold.quarantine import rejected
from tallystick_stream.kafka.cluster import Cluster
from tallystick_stream.kafka.layout import Layout
from tallystick_stream.kafka.reader import END, FIRST, Fetched, Reader, open_reader
from tallystick_stream.kafka.topics import Partition, Refusal, StageName
from tallystick_stream.kafka.writer import open_writer
from tallystick_stream.worker.copies import open_copy
from tallystick_stream.worker.metrics import Metrics
from tallystick_stream.worker.shard import Shard
from tallystick_stream.worker.transactions import KafkaLog
from tallystick_stream.worker.work import TICK

# An abandoned transaction holds up readers for this long, unless a new owner aborts it first.
_TRANSACTION_SECONDS = 10
_LONGEST_TRANSACTION_SECONDS = 320
_QUEUE_WAIT_MS = 2_000
# Each tick costs every shard a transaction, so a worker that has put out no entry for a while ticks less often.
_IDLE_SECONDS, _IDLE_TICK = 10, 3 * TICK
_REOPEN_SECONDS = 1
_FINISH_SECONDS = 3
# Folding blocks the event loop. With no limit, many shards could keep each other's transactions open too long.
_LARGE_SPANS_AT_ONCE = 4
_SMALL_BYTES = 32 * 1024

log = logging.getLogger(__name__)


@dataclass
class Shared:
    """What a worker's runners have in common."""

    cluster: Cluster
    folder: Path
    metrics: Metrics
    accept_loss: bool
    through_agent: Callable[[Partition, int, Callable[[], bool]], Awaitable[bool]]
    turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_LARGE_SPANS_AT_ONCE))
    last_entry: float = field(default_factory=time.monotonic)


class Runner:
    def __init__(self, shared: Shared, stage: StageName, source: Partition) -> None:
        self._shared, self._cluster = shared, shared.cluster
        self.stage, self.source = stage, source
        self.shard: Shard | None = None
        self.lag = 0
        self.done_with = 0
        """No record before this offset is needed again, even as a piece of a later one."""
        self._next_done_with = (0, 0)
        self.active = time.monotonic()
        self._committing = asyncio.Lock()
        self._patience = _TRANSACTION_SECONDS
        self._looked = 0
        self.task = asyncio.create_task(self._run())

    async def close(self) -> None:
        """A commit that is under way may finish. Anything else is simply done again by the next owner."""
        try:
            await asyncio.wait_for(self._committing.acquire(), _FINISH_SECONDS)
        except TimeoutError:
            log.warning("Stopped in the middle of a commit", extra={"shard": str(self.source)})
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
                self._shared.metrics.failures.labels(self.stage).inc()
                expected = isinstance(error, KafkaError | OSError) or type(error).__module__ == "kafka.errors"
                extra = {"shard": str(self.source), "cause": repr(error)}
                log.warning("A shard failed, and starts again from its last commit", extra=extra, exc_info=not expected)
            finally:
                self.shard = None
            # If we were fenced, this leaves time to hear that the partition has another owner.
            await asyncio.sleep(_REOPEN_SECONDS)

    async def _work_with(self, layout: Layout) -> None:
        topics, number, options = layout.topics, self.source.partition, self._cluster.options
        state = Partition(topics.states[self.stage], number)
        async with AsyncExitStack() as stack:
            copy = stack.enter_context(open_copy(self._shared.folder / f"{self.stage}-{number}.sqlite"))
            reader = await stack.enter_async_context(open_reader(options, [self.source.topic, state.topic]))
            writer = await stack.enter_async_context(
                open_writer(
                    options,
                    self._cluster.clock,
                    [state.topic, *topics.queues, *topics.outputs.values()],
                    transactional_id=f"{topics.prefix}.{self.stage}.{number}",
                    transaction_timeout_ms=self._patience * 1000,
                )
            )
            kafka = KafkaLog(writer, reader, self._cluster.clock, state, self._patience)
            shard = await Shard.open(layout, self.stage, number, kafka, copy, os.urandom(6).hex())
            await self._check_input(shard, reader)
            await self._commit(shard)
            self._shared.metrics.recovered.labels(self.stage).inc(kafka.recovered)
            self.shard = shard
            while self._cluster.layout is layout:
                await self._handle(shard, await self._fetch(shard, reader))

    async def _check_input(self, shard: Shard, reader: Reader) -> None:
        first, end = await reader.offset(self.source, FIRST), await reader.offset(self.source, END)
        offset = shard.cursor.offset
        if first <= offset <= end:
            return
        loss = (
            f"offsets {offset} to {first - 1} of {self.source} were deleted before a worker had read them"
            if offset < first
            else f"{self.source} ends at offset {end}, though workers have read it up to {offset}"
        )
        if self.stage != "route":
            raise Refusal(f"Work was lost inside Kafka: {loss}. {self._cluster.topics.start_again()}")
        if offset and not self._shared.accept_loss:
            raise Refusal(
                f"Events were lost: {loss}. Set retention.ms=-1 on the topic. "
                "To go on without them, start the worker with --accept-loss."
            )
        shard.output.add_entries([rejected(loss, None, "", self._cluster.clock.now())])
        # After a log was cut back, new events may have taken old offsets. Those read twice count as repeats.
        shard.cursor = shard.cursor._replace(offset=first, done=0)

    async def _fetch(self, shard: Shard, reader: Reader) -> Fetched:
        asked = self._cluster.clock.now()
        # Route shards wake at the same instants, so the later stages get their ticks in one batch.
        wait_ms = (TICK - asked % TICK) // 1000 + 2 if self.stage == "route" else _QUEUE_WAIT_MS
        fetched = (await reader.fetch({self.source: shard.cursor.offset}, wait_ms))[self.source]
        # A broker with nothing to send looks again when the wait is over.
        looked = asked if fetched.data else min(asked + (wait_ms - 1) * 1000, self._cluster.clock.now())
        is_idle = time.monotonic() - self._shared.last_entry > _IDLE_SECONDS
        if not is_idle or looked // _IDLE_TICK > self._looked // _IDLE_TICK:
            shard.work.note_end(looked, fetched.end_of_log)
        self._looked = looked
        # A piece is read only once its transaction has ended, so the last piece was by then in the log.
        offset, end = self._next_done_with
        if (committed := shard.committed.cursor.offset) >= end:
            self.done_with, self._next_done_with = offset, (committed, fetched.end_of_log)
        return fetched

    async def _handle(self, shard: Shard, fetched: Fetched) -> None:
        for span in fetched.spans():
            steps, last = shard.fold(span), False
            is_large = sum(len(record.value or b"") for record in span.records) > _SMALL_BYTES
            while not last:
                async with self._shared.turns if is_large else nullcontext():
                    last = await self._shared.through_agent(self.source, span.end, steps.__next__)
                    if shard.must_commit():
                        await self._commit(shard)
                self.lag, self.active = max(fetched.end_of_log - shard.cursor.offset, 0), time.monotonic()
            self._shared.metrics.count_records(self.stage, len(span.records))

    async def _commit(self, shard: Shard) -> None:
        sends, started = shard.output.sends, time.monotonic()
        async with self._committing:
            try:
                await shard.commit()
            except Exception:
                # A transaction that is simply too big must not time out for ever.
                if time.monotonic() - started >= self._patience:
                    self._patience = min(self._patience * 2, _LONGEST_TRANSACTION_SECONDS)
                raise
        self._patience = _TRANSACTION_SECONDS
        if any(topic not in self._cluster.topics.queues for topic, _ in sends):
            self._shared.last_entry = time.monotonic()
        self._shared.metrics.count_commit(self.stage, sends, time.monotonic() - started)
