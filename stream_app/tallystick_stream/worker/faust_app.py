"""Faust, fed with spans. Every use of its private parts is here, and a test fails when a release moves one.

Faust keeps the consumer group and runs the agents. It must not fetch or commit: it skips records around a rebalance,
and then commits past them. So its own consumer stays paused, and each block offers it one stage's turn at a time.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import faust
from aiokafka import AIOKafkaConsumer, TopicPartition
from faust.app.base import BootStrategy
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage, Message

from tallystick_stream.kafka.topics import Partition
from tallystick_stream.worker.dealing import NeighboursAssignor

SESSION_SECONDS = 6
"""How long a dead worker keeps its partitions. It is the least that a broker allows by default."""

_OFFER_AGAIN_SECONDS = 0.25
_NEVER_MS = 10 * 365 * 24 * 3600 * 1000


class Step(NamedTuple):
    """What an agent receives. It may come twice, or after its block has closed."""

    offset: int
    work: Callable[[], None]
    result: "asyncio.Future[None]"

    def run(self) -> None:
        if not self.result.done():
            try:
                self.work()
                self.result.set_result(None)
            except Exception as error:
                self.result.set_exception(error)


class Offers:
    def __init__(self) -> None:
        self._waiting: dict[TP, Step] = {}
        self._any = asyncio.Event()

    async def through_agent(self, partition: Partition, offset: int, work: Callable[[], None]) -> None:
        """Faust drops what it holds at a rebalance, so the offer is repeated until an agent has run it."""
        loop = asyncio.get_running_loop()
        step = Step(offset, work, loop.create_future())

        timer: asyncio.TimerHandle

        def offer() -> None:
            nonlocal timer
            self._waiting[TP(*partition)] = step
            self._any.set()
            timer = loop.call_later(_OFFER_AGAIN_SECONDS, offer)

        offer()
        try:
            await step.result
        finally:
            timer.cancel()

    async def take(self, seconds: float) -> dict[TP, Step]:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._any.wait()
        self._any.clear()
        taken, self._waiting = self._waiting, {}
        return taken


class AsItIs(faust.Schema[Any, Any]):
    def loads_key(self, app: Any, message: Message, **_: Any) -> Any:
        return None

    def loads_value(self, app: Any, message: Message, **_: Any) -> Any:
        return message.value


class _Listener(driver.ConsumerRebalanceListener):
    async def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._thread._ensure_consumer().pause(*assigned)
        await super().on_partitions_assigned(assigned)


class _GroupThread(driver.AIOKafkaConsumerThread):
    app: "SpanApp"

    def _create_worker_consumer(self, transport: driver.Transport) -> AIOKafkaConsumer:
        return AIOKafkaConsumer(
            **self.app.client_options,
            group_id=self.app.conf.id,
            partition_assignment_strategy=[NeighboursAssignor],
            enable_auto_commit=False,
            session_timeout_ms=SESSION_SECONDS * 1000,
            rebalance_timeout_ms=SESSION_SECONDS * 1000,
            heartbeat_interval_ms=1000,
            max_poll_interval_ms=_NEVER_MS,
            # New partitions of the events topic get a worker within this time.
            metadata_max_age_ms=15_000,
        )

    async def report(self, offsets: Mapping[Partition, int]) -> None:
        consumer = self._ensure_consumer()
        # After an error, aiokafka stays out of the group until someone collects it, which a fetch would do.
        consumer._coordinator.check_errors()
        mine = {TopicPartition(*p): offset for p, offset in offsets.items() if p in consumer.assignment()}
        if mine:
            await asyncio.wait_for(consumer.commit(mine), SESSION_SECONDS)


class _Consumer(driver.Consumer):
    RebalanceListener = _Listener

    app: "SpanApp"
    _thread: _GroupThread

    def _new_consumer_thread(self) -> _GroupThread:
        return _GroupThread(self, loop=self.loop, beacon=self.beacon)

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> dict[TP, list[Any]]:
        steps = await self.app.offers.take(timeout)
        for partition in steps:
            # Faust would drop the steps of a shard that has gone back to its last commit.
            self._read_offset.pop(partition, None)
        return {partition: [step] for partition, step in steps.items()}

    def _to_message(self, tp: TP, record: Any) -> ConsumerMessage:
        generation = self.app.consumer_generation_id
        return ConsumerMessage(*tp, record.offset, 0.0, 0, None, None, record, None, 0, 0, tp, generation_id=generation)

    def highwater(self, tp: TP) -> int:
        return 0

    async def perform_seek(self) -> None:
        """Each shard keeps its own position."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would report the paused consumer as stuck."""


class _Transport(driver.Transport):
    Consumer = _Consumer


class _Boot(BootStrategy):
    enable_kafka_producer = False


class SpanApp(faust.App):
    BootStrategy = _Boot

    def __init__(self, group: str, client_options: Mapping[str, Any], offers: Offers) -> None:
        self.client_options, self.offers = client_options, offers
        super().__init__(
            group,
            loop=asyncio.get_running_loop(),
            env_prefix="TALLYSTICK_FAUST_",  # Or a BROKER_URL meant for another program would count.
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            table_standby_replicas=0,
            stream_wait_empty=False,
            stream_recovery_delay=0,
            broker_commit_interval=3600,
        )

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """Faust's tables are not used."""

    def failure(self) -> BaseException | None:
        return self.crash_reason

    async def report(self, offsets: Mapping[Partition, int]) -> None:
        """Commit group offsets, for lag tools only."""
        thread: _GroupThread = self.consumer._thread  # type: ignore[attr-defined]
        await thread.call_thread(thread.report, offsets)
