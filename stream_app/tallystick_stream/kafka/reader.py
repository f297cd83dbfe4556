"""Reading committed records from offsets that the caller keeps.

A stock consumer hides the offsets of markers and aborted records, and builds an object for each record in Python.
This sends its own fetches through aiokafka's connections, and leaves the records to aiokafka's compiled parser.
"""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.client import AIOKafkaClient
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.record.memory_records import MemoryRecords

from tallystick_schemas import kafka_pieces
from tallystick_schemas.limits import MIB
from tallystick_stream.kafka.client_patches import UNPACKED_BYTES
from tallystick_stream.kafka.records import BROKER_TIME, DOOR, REJECTED, Record, Span
from tallystick_stream.kafka.topics import Partition

FIRST, END = -2, -1

_UNCOMMITTED, _COMMITTED = 0, 1
_ABORT = b"\0\0\0\0"
_PIECES = kafka_pieces.HEADER.encode()
_SPAN_RECORDS = 2_000
_SPAN_BYTES = MIB
# A batch that is larger still comes, alone.
_FETCH_BYTES = MIB


class Fetched(NamedTuple):
    start: int
    end_of_log: int
    """It counts open transactions too, so nothing that has reached the partition lies beyond it."""
    aborted: list[tuple[int, int]]
    data: bytes
    joined: Record | None = None
    """The first record that came in pieces, made whole. The spans end before the next such."""

    def spans(self) -> Iterator[Span]:
        """At least one. Batches are unpacked as they are needed."""
        records: list[Record] = []
        size, end = 0, self.start
        for found, batch_end in self._whole_batches() if _PIECES in self.data else self.batches():
            if len(records) >= _SPAN_RECORDS or size >= _SPAN_BYTES:
                yield Span(records, end)
                records, size = [], 0
            records += found
            size += sum([len(record.value or b"") for record in found])
            end = batch_end
        yield Span(records, end)

    def _whole_batches(self) -> Iterator[tuple[list[Record], int]]:
        for records, end in self.batches():
            whole = []
            for record in records:
                if (earlier := _earlier_pieces(record)) is None:
                    whole.append(record)
                elif earlier and self.joined and record.offset == self.joined.offset:
                    whole.append(self.joined)
                elif earlier:
                    yield whole, record.offset
                    return
            yield whole, end

    def last_piece(self) -> Record | None:
        """The first that ends a record."""
        if _PIECES not in self.data:
            return None
        return next((record for records, _ in self.batches() for record in records if _earlier_pieces(record)), None)

    def batches(self) -> Iterator[tuple[list[Record], int]]:
        to_come = sorted(((first, producer) for producer, first in self.aborted), reverse=True)
        aborting: set[int] = set()
        batches = MemoryRecords(self.data)
        while batches.has_next():
            batch = batches.next_batch()
            if not batch.validate_crc():
                raise errors.CorruptRecordException(f"the batch at offset {batch.base_offset} fails its checksum")
            while to_come and to_come[-1][0] < batch.next_offset:
                aborting.add(to_come.pop()[1])
            if batch.is_control_batch:
                # Compaction can leave a control batch empty.
                if any(marker.key == _ABORT for marker in batch):
                    aborting.discard(batch.producer_id)
                yield [], batch.next_offset
            elif batch.is_transactional and batch.producer_id in aborting:
                yield [], batch.next_offset
            else:
                records = _unpack(batch)
                if batch.base_offset < self.start:
                    records = [record for record in records if record.offset >= self.start]
                yield records, batch.next_offset


def _earlier_pieces(record: Record) -> bytes | None:
    """None if it is not a piece."""
    return next((value or b"" for name, value in record.headers if name == kafka_pieces.HEADER), None)


def _unpack(batch: Any) -> list[Record]:
    try:
        return list(batch)
    except MemoryError:
        raise
    except Exception:
        reason = (
            f"the Kafka batch at offsets {batch.base_offset} to {batch.next_offset - 1} is malformed or unpacks to "
            f"more than {UNPACKED_BYTES // MIB} MiB; it stays in the topic; send its events in smaller batches"
        )
        stamped = BROKER_TIME if batch.timestamp_type == BROKER_TIME else 0
        headers = [(DOOR, b"direct"), (REJECTED, reason.encode())]
        return [Record(batch.next_offset - 1, batch.max_timestamp, stamped, None, b"", headers)]


class Reader:
    """It retries nothing. After an error, make a new one, which finds the leaders again."""

    def __init__(self, client: AIOKafkaClient) -> None:
        self._client = client

    def leader(self, partition: Partition) -> int:
        leader: int | None = self._client.cluster.leader_for_partition(partition)
        if leader is None or leader < 0:
            raise errors.LeaderNotAvailableError(str(partition))
        return leader

    async def fetch(self, offsets: Mapping[Partition, int], wait_ms: int) -> dict[Partition, Fetched]:
        """For partitions with one leader. It waits only while none of them has anything."""
        fetched = await self._fetch(offsets, wait_ms)
        for partition, answer in fetched.items():
            if last := answer.last_piece():
                fetched[partition] = answer._replace(joined=await self._join(partition, last))
        return fetched

    async def _join(self, partition: Partition, last: Record) -> Record:
        """If a piece is gone, it is the last one alone, which every reader then takes for a stray."""
        first, pieces = await self.offset(partition, FIRST), []
        offsets = kafka_pieces.offsets_in(_earlier_pieces(last) or b"")
        for offset in (offset for offset in offsets if first <= offset < last.offset):
            records, _ = next((await self._fetch({partition: offset}, 0))[partition].batches(), ([], 0))
            pieces += [record.value or b"" for record in records if record.offset == offset]
            if pieces and len(pieces[-1]) > kafka_pieces.PIECE_BYTES:
                pieces.pop()
                break
        value = b"".join([*(pieces if len(pieces) == len(offsets) else ()), last.value or b""])
        headers = [header for header in last.headers if header[0] != kafka_pieces.HEADER]
        return Record(last.offset, last.timestamp, last.timestamp_type, last.key, value, headers)

    async def _fetch(self, offsets: Mapping[Partition, int], wait_ms: int) -> dict[Partition, Fetched]:
        wanted = _by_topic((partition, (offset, _FETCH_BYTES)) for partition, offset in offsets.items())
        request = FetchRequest(wait_ms, 1, _FETCH_BYTES, _COMMITTED, wanted)
        response = await self._client.send(self.leader(next(iter(offsets))), request)
        if code := getattr(response, "error_code", 0):
            raise errors.for_code(code)()
        fetched = {}
        for topic, answers in response.topics:
            for number, code, end_of_log, *rest in answers:
                partition = Partition(topic, number)
                if code:
                    raise errors.for_code(code)(f"{partition} at offset {offsets[partition]}")
                aborted = rest[2] if response.API_VERSION >= 5 else rest[1]
                fetched[partition] = Fetched(offsets[partition], end_of_log, aborted or [], rest[-1] or b"")
        return fetched

    async def offset(self, partition: Partition, which: int) -> int:
        """The partition's FIRST offset, or its END."""
        request = OffsetRequest(-1, _UNCOMMITTED, _by_topic([(partition, (which,))]))
        response = await self._client.send(self.leader(partition), request)
        _, code, _, offset, *_ = response.topics[0][1][0]
        if code:
            raise errors.for_code(code)(str(partition))
        return int(offset)

    async def read(self, partition: Partition, start: int, end: int) -> AsyncIterator[Span]:
        """From `start`, or from the first record if that is later, to `end` at least."""
        start = max(start, await self.offset(partition, FIRST))
        while start < end:
            for span in (await self.fetch({partition: start}, 500))[partition].spans():
                yield span
                start = span.end


@asynccontextmanager
async def open_reader(options: Mapping[str, Any], topics: Iterable[str]) -> AsyncIterator[Reader]:
    client = AIOKafkaClient(**options)
    try:
        await client.bootstrap()
        await client.set_topics(list(topics))
        yield Reader(client)
    finally:
        await client.close()


def _by_topic(wanted: Iterable[tuple[Partition, tuple[int, ...]]]) -> list[tuple[str, list[tuple[int, ...]]]]:
    topics = defaultdict(list)
    for (topic, number), fields in wanted:
        topics[topic].append((number, *fields))
    return list(topics.items())
