"""The lease on the servers' topic.

The holder writes its claim every two seconds, in a transaction. Every server uses the same transactional id, so to
take over is to have Kafka refuse all that the last holder writes from then on. The holder commits before it acts.
Clocks therefore decide only when to take over, never whether it is safe.
"""

import asyncio
import logging
import secrets
import sys
import time
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress

import msgspec

from tallystick_ledger.ingest.kafka.follower import Follower, positions_at
from tallystick_ledger.store.lease import LeaseLost, Listener
from tallystick_ledger.store.ledger import EntrySink
from tallystick_schemas import formats
from tallystick_stream.kafka.cluster import REQUEST_SECONDS, Cluster
from tallystick_stream.kafka.large_values import WholeValues
from tallystick_stream.kafka.layout import Layout
from tallystick_stream.kafka.reader import END, FIRST, Reader, open_reader
from tallystick_stream.kafka.records import Record
from tallystick_stream.kafka.topics import Partition, Refusal
from tallystick_stream.kafka.writer import Writer, open_writer

log = logging.getLogger(__name__)

_CLAIM = b"lease"
_RENEW_SECONDS = 2
_SILENCE_SECONDS = 10
_VACANT_SECONDS = 30
_REST_SECONDS = 15
_FETCH_SECONDS = 1
_STEP_SECONDS = 0.1


class Claim(msgspec.Struct, frozen=True):
    format: int
    server: str = ""
    """Its machine and folder."""
    process: str = ""
    """Empty once the lease is given up."""
    duties: dict[str, str] = {}
    """Each destination that it sends to, with a digest of its address."""
    offsets: dict[str, int] = {}
    """How far its ledger has read. Unlike the number of an entry, that means the same on every server."""


class KafkaLease:
    def __init__(
        self, cluster: Cluster, follower: Follower, store: EntrySink, server: str, duties: dict[str, str]
    ) -> None:
        self._duties = duties
        self._cluster, self._follower, self._store, self._server = cluster, follower, store, server
        self._process = secrets.token_hex(8)
        self._partition = Partition(cluster.topics.servers, 0)
        self._listeners: dict[bytes, Listener] = {}
        self._to_tell: deque[tuple[bytes, bytes | None]] = deque()
        self._records = _Records()
        self._topic_id, self._read_to = "", 0
        self._has_read = asyncio.Condition()
        self._claim = Claim(formats.SERVERS.current)
        self._silence, self._heard_at, self._rest_until = 0.0, time.monotonic(), 0.0
        self._has_held = self._is_loaded = False
        self.tenure: _Tenure | None = None

    def listen(self, prefix: str, listener: Listener) -> None:
        self._listeners[prefix.encode()] = listener

    def tell(self, key: str, value: bytes | None) -> None:
        self._to_tell.append((key.encode(), value))

    def await_ledger(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        offsets = None
        while time.monotonic() < deadline:
            # Compaction leaves only the last claim, so none is known before the topic has been read to its end.
            if offsets is None and self._is_loaded:
                offsets = self._claim.offsets
            if offsets is not None and self._has_reached(offsets):
                return True
            time.sleep(_STEP_SECONDS)
        return False

    def is_vacant(self) -> bool:
        """For longer than a takeover lasts."""
        return time.monotonic() - self._heard_at > _VACANT_SECONDS

    def unserved(self) -> list[str]:
        """This server's destinations that the holder does not have, or has with another address."""
        return sorted(name for name, _ in self._duties.items() - self._claim.duties.items() if self._claim.process)

    async def run(self, layout: Layout) -> None:
        """Until the layout changes or something fails."""
        topic, options, clock = self._partition.topic, self._cluster.options, self._cluster.clock
        if self._topic_id != layout.ids[topic]:
            self._topic_id, self._read_to, self._records = layout.ids[topic], 0, _Records()
        async with open_reader(options, [topic]) as reader, open_writer(options, clock, [topic]) as writer:
            self._read_to = max(self._read_to, await reader.offset(self._partition, FIRST))
            end = await reader.offset(self._partition, END)
            tasks = [
                asyncio.create_task(work)
                for work in (self._follow(reader, layout), self._pass_on(writer), self._compete(end))
            ]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)

    async def release(self) -> None:
        """So that another server need not wait for the silence."""
        if tenure := self.tenure:
            self._rest_until = time.monotonic() + _REST_SECONDS
            with suppress(LeaseLost):
                await tenure.write({}, is_last=True)

    def claim(self, *, is_last: bool) -> bytes:
        process = "" if is_last else self._process
        claim = Claim(formats.SERVERS.current, self._server, process, self._duties, self._store.positions())
        return msgspec.json.encode(claim)

    async def read_past(self, offset: int) -> None:
        async with self._has_read:
            await self._has_read.wait_for(lambda: self._read_to > offset)

    async def _follow(self, reader: Reader, layout: Layout) -> None:
        while self._cluster.layout is layout:
            began = time.monotonic()
            fetched = await reader.fetch({self._partition: self._read_to}, _FETCH_SECONDS * 1000)
            # Time in which this process was itself frozen is not the holder's silence.
            self._silence += min(time.monotonic() - began, 2 * _FETCH_SECONDS)
            for span in fetched[self._partition].spans():
                for record in span.records:
                    self._take(record)
                self._read_to = span.end
            async with self._has_read:
                self._has_read.notify_all()

    def _take(self, record: Record) -> None:
        key, value = record.key or b"", record.value
        if key == _CLAIM and value:
            self._hear(msgspec.json.decode(value, type=Claim))
        elif prefix := next((prefix for prefix in self._listeners if key.startswith(prefix)), None):
            if value is not None:
                self._listeners[prefix](key.removeprefix(prefix).decode(), value)
        elif value is None:
            self._records.pop(key, None)
        else:
            self._records[key] = value

    def _hear(self, claim: Claim) -> None:
        formats.SERVERS.check(claim.format, self._partition.topic, Refusal)
        is_new, self._claim, self._silence = claim.process != self._claim.process, claim, 0
        if claim.process:
            self._heard_at = time.monotonic()
        if is_new and self._is_loaded:
            self._compare_duties()

    def _compare_duties(self) -> None:
        if unserved := self.unserved():
            log.warning(
                f"The lease is with {self._claim.server}, which has other settings or another secret for: "
                f"{', '.join(unserved)}. Only the holder sends, so give every server the same."
            )

    async def _pass_on(self, writer: Writer) -> None:
        while True:
            if waiting := list(self._to_tell):
                await writer.send({self._partition: [(key, value, ()) for key, value in waiting]})
                for _ in waiting:
                    self._to_tell.popleft()
            await asyncio.sleep(_STEP_SECONDS)

    async def _compete(self, end: int) -> None:
        # A frozen holder's open transaction hides the end, until someone takes over.
        while self._read_to < end and self._silence < _SILENCE_SECONDS:
            await asyncio.sleep(_STEP_SECONDS)
        self._is_loaded = True
        self._compare_duties()
        while True:
            await self._catch_up()
            if self._is_ours_to_take():
                await self._hold()
            await asyncio.sleep(_STEP_SECONDS)

    async def _catch_up(self) -> None:
        offsets = self._claim.offsets
        while not self._has_reached(offsets):
            await asyncio.sleep(_STEP_SECONDS)

    def _has_reached(self, offsets: Mapping[str, int]) -> bool:
        if (layout := self._cluster.layout) is None:
            return False
        public = [Partition(topic, n) for topic in layout.topics.outputs.values() for n in range(layout.partitions)]
        ours = positions_at(layout, {partition: self._follower.reached.get(partition, 0) for partition in public})
        return all(offsets.get(key, 0) <= offset for key, offset in ours.items())

    def _is_ours_to_take(self) -> bool:
        claim = self._claim
        was_ours = claim.process == self._process or (claim.server == self._server and not self._has_held)
        # A server that was started only to answer queries must not keep one that has receivers waiting.
        does_less = claim.duties.keys() < self._duties.keys()
        is_free = not claim.process or self._silence >= _SILENCE_SECONDS
        is_fit = self._follower.connected and time.monotonic() >= self._rest_until
        return is_fit and (is_free or was_ours or does_less)

    async def _hold(self) -> None:
        self._silence, self._has_held = 0, True
        topic = self._partition.topic
        transactions = {"transactional_id": self._cluster.topics.lease, "transaction_timeout_ms": 30_000}
        async with open_writer(self._cluster.options, self._cluster.clock, [topic], **transactions) as writer:
            tenure = _Tenure(self, writer, self._partition, self._records)
            try:
                # Now that the last holder is fenced, its last word can be read. Ours must not lower its offsets.
                await tenure.write({}, has_claim=False)
                await self._catch_up()
                await tenure.write({})
                self.tenure = tenure
                log.info("This server holds the lease: it notifies, triggers and signs.")
                await self._renew(tenure)
            finally:
                tenure.is_over = True
                if self.tenure:
                    log.warning("This server no longer holds the lease.")
                self.tenure = None

    async def _renew(self, tenure: "_Tenure") -> None:
        """A holder that cannot follow the topics, as with a full disk, would keep everyone from being told."""
        followed_at = time.monotonic()
        while not tenure.is_over:
            if self._follower.connected:
                followed_at = time.monotonic()
            if time.monotonic() - followed_at >= _SILENCE_SECONDS:
                await self.release()
            elif time.monotonic() - tenure.written_at >= _RENEW_SECONDS:
                await tenure.write({})
            await asyncio.sleep(_STEP_SECONDS)


class _Records(dict[bytes, bytes]):
    def scan(self, start: bytes, stop: bytes, most: int = sys.maxsize) -> Iterable[tuple[bytes, bytes]]:
        return [(key, value) for key, value in self.copy().items() if start <= key < stop][:most]


class _Tenure:
    def __init__(self, lease: KafkaLease, writer: Writer, partition: Partition, records: _Records) -> None:
        self._lease, self._writer, self._partition, self._records = lease, writer, partition, records
        self._values = WholeValues(records)
        self._loop, self._writing = asyncio.get_running_loop(), asyncio.Lock()
        self.written_at, self.is_over = 0.0, False

    def records(self, prefix: str) -> dict[str, bytes]:
        start = prefix.encode()
        return {key.removeprefix(start).decode(): value for key, value in self._values.scan(start, start + b"\xff")}

    def commit(self, changes: Mapping[str, bytes | None]) -> None:
        encoded = {key.encode(): value for key, value in changes.items()}
        asyncio.run_coroutine_threadsafe(self.write(encoded), self._loop).result(6 * REQUEST_SECONDS)

    def resign(self) -> None:
        asyncio.run_coroutine_threadsafe(self._lease.release(), self._loop)

    async def write(self, changes: dict[bytes, bytes | None], *, has_claim: bool = True, is_last: bool = False) -> None:
        """Return once it has been read back."""
        async with self._writing:
            if self.is_over:
                raise LeaseLost("This server no longer holds the lease.")
            self.is_over = is_last
            first = {_CLAIM: self._lease.claim(is_last=is_last)} if has_claim else {b"taking over": b""}
            records = [(key, value, ()) for key, value in (first | self._values.to_store(changes)).items()]
            try:
                async with asyncio.timeout(2 * REQUEST_SECONDS):
                    await self._writer.producer.begin_transaction()
                    last = await self._writer.send({self._partition: list(records)})
                    await self._writer.producer.commit_transaction()
                    await self._lease.read_past(last[self._partition])
            except Exception as error:
                self.is_over = True
                raise LeaseLost(f"Another server has taken the lease, or Kafka is away ({error!r}).") from error
            if not has_claim:
                self._values = WholeValues(self._records)
            self.written_at = time.monotonic()
