"""One prefix on one Kafka cluster. Workers and servers both make its missing topics, and watch them for changes."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from aiokafka.conn import create_conn
from aiokafka.errors import KafkaError, SaslAuthenticationFailed, UnsupportedSaslMechanismError
from kafka import errors

from tallystick_schemas import formats, kafka_settings
from tallystick_schemas.kafka_tokens import TokenRefused
from tallystick_stream.kafka import client_patches
from tallystick_stream.kafka.admin import Admin, Described
from tallystick_stream.kafka.layout import DEFAULT_PARTITIONS, Layout, Plan, check, read_plan
from tallystick_stream.kafka.reader import END, open_reader
from tallystick_stream.kafka.topics import Partition, Refusal, Topics
from tallystick_stream.kafka.writer import BrokerClock, open_writer

REQUEST_SECONDS = 10
_ADMIN_SECONDS = 30
_LEADER_SECONDS = 3

T = TypeVar("T")
log = logging.getLogger(__name__)


class Cluster:
    def __init__(self, bootstrap: str, prefix: str, partitions: int | None = None) -> None:
        """`partitions` counts only when the topics are first made."""
        try:
            servers = kafka_settings.servers(bootstrap)
            security = kafka_settings.client_options()
        except kafka_settings.BadKafkaSetting as error:
            raise Refusal(str(error)) from None
        self.address = ",".join(servers)
        self.topics = Topics(prefix)
        self.clock = BrokerClock()
        self.options: dict[str, Any] = {
            "bootstrap_servers": servers,
            "client_id": "tallystick",
            "request_timeout_ms": REQUEST_SECONDS * 1000,
            **security,
        }
        self.layout: Layout | None = None
        self._partitions = partitions
        self._seen: Described | None = None
        self._admin: Admin | None = None
        self._looking = asyncio.Lock()
        client_patches.install()

    async def refresh(self) -> Layout:
        """One request while nothing has changed. `layout` is then still the same object."""
        async with self._looking:
            found = await self._describe()
            if self.layout is None or found != self._seen:
                async with asyncio.timeout(2 * _ADMIN_SECONDS):
                    layout = await self._prepare(found)
                if layout != self.layout:
                    self._report(layout)
                    self.layout = layout
            return self.layout

    async def ask(self, request: Callable[[Admin], T]) -> T:
        try:
            if self._admin is None:
                await self._knock()
                self._admin = await _in_thread(lambda: Admin(self.options))
            admin = self._admin
            return await _in_thread(lambda: request(admin))
        except Exception:
            self.close()
            raise

    def explain(self, error: BaseException) -> str:
        cause = str(error) if type(error).__name__ in str(error) else f"{type(error).__name__} {error}".strip()
        protocol = self.options["security_protocol"]
        hint = "; `tallystick doctor --kafka` names the ACLs that are missing" if "Authorization" in cause else ""
        return f"Kafka at {self.address} cannot be used over {protocol} just now ({cause}{hint})"

    def close(self) -> None:
        admin, self._admin = self._admin, None
        if admin:
            threading.Thread(target=admin.close, daemon=True).start()

    async def _knock(self) -> None:
        """Both libraries report every failure to connect as a timeout. One bare connection gives the cause."""
        options = {name: value for name, value in self.options.items() if name != "bootstrap_servers"}
        failures = []
        for server in self.options["bootstrap_servers"]:
            host, _, port = server.rpartition(":")
            try:
                (await create_conn(host.strip("[]"), int(port), **options)).close()
            except (SaslAuthenticationFailed, UnsupportedSaslMechanismError, TokenRefused) as error:
                # Once it has worked, a refusal may come from a broker that is still loading its users.
                if self.layout is None:
                    raise Refusal(
                        f"The sign-in to Kafka at {server} was refused ({error}). "
                        "Check the TALLYSTICK_KAFKA_SASL_* settings."
                    ) from None
                failures.append(error)
            except (OSError, KafkaError) as error:
                failures.append(error)
            else:
                return
        raise failures[0]

    async def _describe(self) -> Described:
        return await self.ask(lambda admin: admin.describe(list(self.topics.settings())))

    async def _prepare(self, found: Described) -> Layout:
        topics = self.topics
        await self._provide({topics.layout: 1, topics.servers: 1}, found)
        await self._await_leaders({topics.layout: 1, topics.servers: 1})
        plan = await self._read_plan()
        if plan is None:
            made = [found.counts.get(t, 0) for t in topics.internal if t != topics.states["route"]]
            # One partition is what a client creates by accident, but not on every topic.
            is_meant = max(made) > 1 or all(made)
            wanted = max(made) if is_meant else self._partitions or DEFAULT_PARTITIONS
            plan = await self._propose(Plan(formats.LAYOUT.current, wanted))
        found = await self._describe()
        if plan.ids is not None:
            check(plan, topics, *found)
        counts = dict.fromkeys([*topics.internal, *topics.outputs.values()], plan.partitions)
        # Adding partitions to the events topic would reorder the runs that are under way.
        counts[topics.events] = counts[topics.states["route"]] = found.counts.get(topics.events, plan.partitions)
        await self._provide(counts, found)
        found = await self._describe()
        if any(found.counts.get(topic, 0) < count for topic, count in counts.items()):
            raise errors.LeaderNotAvailableError("the new partitions are not ready yet")
        if found.counts[topics.events] > found.counts[topics.states["route"]]:
            raise errors.LeaderNotAvailableError(f"{topics.events} has just grown")
        if plan.ids is None:
            ids = {topic: found.ids[topic] for topic in topics.internal}
            plan = await self._propose(Plan(formats.LAYOUT.current, plan.partitions, ids))
        check(plan, topics, *found)
        if self._partitions not in (None, plan.partitions):
            log.warning(f"The topics were made with {plan.partitions} partitions, so --partitions has no effect")
        values = await self.ask(lambda admin: admin.configure(topics))
        tombstones_ms = min(int(values.get(t, {}).get("delete.retention.ms", 0)) for t in topics.states.values())
        for hazard, names in (await self.ask(lambda admin: admin.hazards(topics, [*counts, topics.servers]))).items():
            if hazard.is_grave:
                log.warning(f"{hazard.setting} on {', '.join(names)}. {hazard.advice}")
        await self._await_leaders(counts)
        self._seen = found
        return Layout(topics, plan.partitions, found.counts[topics.events], found.ids, tombstones_ms * 1000)

    async def _provide(self, counts: dict[str, int], found: Described) -> None:
        if absent := {topic: count for topic, count in counts.items() if topic not in found.counts}:
            await self.ask(lambda admin: admin.create(absent, self.topics.settings()))
        if small := {topic: count for topic, count in counts.items() if found.counts.get(topic, count) < count}:
            with suppress(errors.InvalidPartitionsError):  # Another process was quicker.
                await self.ask(lambda admin: admin.grow(small))

    async def _await_leaders(self, counts: dict[str, int]) -> None:
        """A new partition is listed a moment before its leader serves it. Waiting here spares a false warning."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LEADER_SECONDS), open_reader(self.options, counts) as reader:
                waiting = [Partition(topic, number) for topic, count in counts.items() for number in range(count)]
                while waiting:
                    try:
                        await reader.offset(waiting[-1], END)
                        waiting.pop()
                    except KafkaError:
                        await asyncio.sleep(0.05)

    async def _read_plan(self) -> Plan | None:
        partition = Partition(self.topics.layout, 0)
        async with open_reader(self.options, [partition.topic]) as reader:
            spans = reader.read(partition, 0, await reader.offset(partition, END))
            return read_plan([record.value or b"" async for span in spans for record in span.records], self.topics)

    async def _propose(self, plan: Plan) -> Plan:
        async with open_writer(self.options, self.clock, [self.topics.layout]) as writer:
            await writer.send({Partition(self.topics.layout, 0): [(b"plan", msgspec.json.encode(plan), ())]})
        standing = await self._read_plan()
        if standing is None:
            raise errors.UnknownTopicOrPartitionError(self.topics.layout)
        return standing

    def _report(self, layout: Layout) -> None:
        for topic, known in self.layout.ids.items() if self.layout else ():
            if layout.ids[topic] != known:
                log.warning(f"{topic} was deleted and made again; what was unread in it is gone")


async def _in_thread(call: Callable[[], T]) -> T:
    """Unlike an executor's thread, this one cannot hold up the end of the process."""
    result: Future[T] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(call())
            except Exception as error:
                result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wait_for(asyncio.wrap_future(result), _ADMIN_SECONDS)
