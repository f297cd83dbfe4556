"""The worker: a Faust app with an agent for each stage, and a runner for each block of its partitions."""

import asyncio
import logging
import socket
import time
from pathlib import Path
from typing import Any, cast

from aiokafka.errors import InconsistentGroupProtocolError
from faust.types import TP, StreamT

from tallystick_stream.kafka.cluster import Cluster
from tallystick_stream.kafka.layout import Layout
from tallystick_stream.kafka.topics import Refusal
from tallystick_stream.worker.dealing import blocks_of
from tallystick_stream.worker.faust_app import AsItIs, Offers, SpanApp, Step
from tallystick_stream.worker.metrics import Metrics
from tallystick_stream.worker.runner import Runner, Shared

_UPKEEP_SECONDS = 5
_TRIM_SECONDS = 30
_STALLED_SECONDS = 30
_LEAVE_SECONDS = 5

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, cluster: Cluster, folder: Path, *, accept_loss: bool = False) -> None:
        self.metrics = Metrics(cluster.topics)
        self._cluster, self._offers = cluster, Offers()
        self._shared = Shared(cluster, folder, self.metrics, accept_loss, self._offers.through_agent)
        # Partitions are dealt out in the order of these names, so a restarted worker gets those that it has copies of.
        self._name = f"tallystick-{socket.gethostname()}-{folder.name}"
        self._runners: dict[range, Runner] = {}
        self._waiting: str | None = "starting"
        self._assigned = False
        self._refusal: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._trimmed = time.monotonic()

    async def run(self) -> None:
        """Until cancelled, or until a Refusal."""
        try:
            while True:
                while not await self._look():
                    await asyncio.sleep(1)
                await self._run_app()
                await asyncio.sleep(1)
        finally:
            self._cluster.close()

    def problem(self) -> str | None:
        if self._waiting or not self._assigned:
            return self._waiting or "joining the group of workers"
        for runner in self._runners.values():
            if runner.block is None:
                return f"opening {runner.name}"
            if time.monotonic() - runner.active > _STALLED_SECONDS:
                return f"no progress on {runner.name}"
        return None

    def measure(self) -> None:
        self.metrics.ready.set(self.problem() is None)
        self.metrics.lag.clear()
        for runner in self._runners.values():
            for source, stage in runner.sources.items():
                self.metrics.lag.labels(stage, source.partition).set(runner.lags.get(source, 0))

    def _make_app(self) -> SpanApp:
        topics = self._cluster.topics
        app = SpanApp(topics.group, self._cluster.options | {"client_id": self._name}, self._offers)
        for stage, topic in topics.inputs.items():
            app.agent(app.topic(topic, acks=False, schema=AsItIs()), name=stage)(_agent)
        app.on_partitions_assigned.connect(self._on_assigned)  # type: ignore[arg-type]
        return app

    async def _run_app(self) -> None:
        """Returns when Faust has given up, as it does if the broker goes away while it starts."""
        app = self._make_app()
        starting = asyncio.create_task(app.start())
        try:
            while not (failure := app.failure() or (starting.done() and starting.exception())):
                await asyncio.wait([self._refusal], timeout=_UPKEEP_SECONDS)
                if self._refusal.done():
                    self._refusal.result()
                if await self._look():
                    await (self._tidy(app) if self._assigned else self._ask_to_join_again(app))
            log.warning("Faust stopped, and starts again", extra={"cause": repr(failure)})
        finally:
            self._assigned, self._waiting = False, "stopping"
            await self._keep_only(set())
            starting.cancel()
            await asyncio.wait([asyncio.create_task(app.stop())], timeout=_LEAVE_SECONDS)
            await self._keep_only(set())

    async def _on_assigned(self, app: SpanApp, assigned: set[TP], /, **_: Any) -> None:
        """A block that we keep stays open. If another worker had any of it meanwhile, its next commit is fenced."""
        layout = cast(Layout, self._cluster.layout)
        held = {number for topic, number in assigned if topic == layout.topics.inputs["runs"]}
        wanted = set(blocks_of(held, range(layout.partitions)))
        await self._keep_only(wanted)
        for numbers in wanted - self._runners.keys():
            runner = self._runners[numbers] = Runner(self._shared, numbers, layout)
            runner.task.add_done_callback(self._on_runner_done)
        self._assigned = True
        log.info("Partitions assigned", extra={"shards": sorted(f"{topic}[{n}]" for topic, n in assigned)})

    def _on_runner_done(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and (error := task.exception()) and not self._refusal.done():
            self._refusal.set_exception(error)

    async def _keep_only(self, wanted: set[range]) -> None:
        leaving = [self._runners.pop(numbers) for numbers in self._runners.keys() - wanted]
        await asyncio.gather(*(runner.close() for runner in leaving))

    async def _look(self) -> bool:
        try:
            await self._cluster.refresh()
        except Refusal:
            raise
        except Exception as error:
            self._waiting = self._cluster.explain(error)
            log.warning("Waiting for Kafka", extra={"cause": self._waiting})
            return False
        if self._waiting:
            log.info("Connected", extra={"kafka": self._cluster.address, "prefix": self._cluster.topics.prefix})
        self._waiting = None
        return True

    async def _ask_to_join_again(self, app: SpanApp) -> None:
        try:
            await asyncio.wait_for(app.report({}), _UPKEEP_SECONDS)
        except InconsistentGroupProtocolError:
            self._waiting = "workers of an older release are in the group; stop them, and this one takes over"
            log.warning("Waiting to join the group of workers", extra={"cause": self._waiting})
        except Exception as error:
            log.warning("Waiting to join the group of workers", extra={"cause": repr(error)})

    async def _tidy(self, app: SpanApp) -> None:
        """Nothing depends on these two, so a failure only waits for the next round."""
        blocks = [runner.block for runner in self._runners.values() if runner.block]
        shards = {p: shard for block in blocks for p, shard in block.shards.items()}
        offsets = {p: shard.committed.cursor.offset for p, shard in shards.items()}
        try:
            await asyncio.wait_for(app.report(offsets), 2 * _UPKEEP_SECONDS)
        except Exception as error:
            if not app.rebalancing or not self._assigned:
                log.warning("The group's offsets were not updated", extra={"cause": repr(error)})
        queues = self._cluster.topics.queues
        read = {p: shard.done_with for p, shard in shards.items() if p.topic in queues}
        if read and time.monotonic() - self._trimmed > _TRIM_SECONDS:
            self._trimmed = time.monotonic()
            try:
                await self._cluster.ask(lambda admin: admin.delete_before(read))
            except Exception as error:
                log.warning("Folded records were not deleted from the internal topics", extra={"cause": repr(error)})


async def _agent(steps: StreamT[Step]) -> None:
    async for step in steps:
        step.run()
