"""Sending records in whole batches, and keeping the broker's time."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager
from itertools import zip_longest
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer
from aiokafka.producer.message_accumulator import BatchBuilder

from tallystick_schemas import kafka_pieces
from tallystick_schemas.limits import MIB
from tallystick_stream.kafka import client_patches
from tallystick_stream.kafka.records import BROKER_TIME, Outgoing, Sends
from tallystick_stream.kafka.topics import INTERNAL, Partition

_PLAIN, _GZIP, _ZSTD = 0, 1, 4
_WORTH_PACKING = 4096
# aiokafka puts all that waits for one broker into one request, and a broker drops a request over 100 MB.
_REQUEST_BYTES = 16 * MIB


class _Part(NamedTuple):
    partition: Partition
    records: list[Outgoing]
    size: int

    def is_too_large(self) -> bool:
        """It is then a single record. A reader outside does not expect pieces, so packing is tried first."""
        value = self.records[0][1] or b""
        if len(value) <= kafka_pieces.PIECE_BYTES:
            return False
        pack = client_patches.CODECS["gzip_encode"]
        return INTERNAL in self.partition.topic or len(pack(value)) > kafka_pieces.PIECE_BYTES


class BrokerClock:
    """The time at which the broker stamped our last write, plus what has passed since. It is never ahead."""

    def __init__(self) -> None:
        self._ahead = (time.time_ns() - time.monotonic_ns()) // 1000
        self._set_at = 0

    def now(self) -> int:
        return time.monotonic_ns() // 1000 + self._ahead

    def observe(self, stamp_ms: int, sent: int) -> None:
        """`sent` is what `now` gave before the write. A slow answer must not drag the clock back."""
        here = time.monotonic_ns() // 1000
        ahead = stamp_ms * 1000 - here
        if not self._set_at or ahead > self._ahead or (stamp_ms + 1) * 1000 < sent:
            self._ahead, self._set_at = ahead, here


class Writer:
    def __init__(self, producer: AIOKafkaProducer, clock: BrokerClock, *, transactional: bool) -> None:
        self.producer, self._clock, self._transactional = producer, clock, transactional
        self.extra: Counter[Partition] = Counter()
        """How many more records than it was given it has written, since some went in pieces."""

    async def send(self, sends: Sends) -> dict[Partition, int]:
        """Return each partition's last offset once all is acknowledged. aiokafka would commit after a failed send."""
        last: dict[Partition, int] = {}
        for wave in _waves(sends):
            large = [part for part in wave if part.is_too_large()]
            if batches := [(part.partition, self._batch(*part)) for part in wave if part not in large]:
                last |= await self._send(batches)
            for part in large:
                last[part.partition] = await self._send_in_pieces(part.partition, part.records[0])
        return last

    async def _send(self, batches: list[tuple[Partition, BatchBuilder]]) -> dict[Partition, int]:
        sent = self._clock.now()
        futures = [await self.producer.send_batch(b, p.topic, partition=p.partition) for p, b in batches]
        results = await asyncio.gather(*futures)
        if results[-1].timestamp_type == BROKER_TIME:
            self._clock.observe(results[-1].timestamp, sent)
        return {p: result.offset + b.record_count() - 1 for (p, b), result in zip(batches, results, strict=True)}

    async def _send_in_pieces(self, partition: Partition, record: Outgoing) -> int:
        """They are not packed, so that a reader finds their header without unpacking anything."""

        async def send(piece: bytes, *headers: tuple[str, bytes | None]) -> int:
            return (await self._send([(partition, self._batch(partition, [(key, piece, headers)], 0))]))[partition]

        key, value, headers = record
        *earlier, last = kafka_pieces.cut(value or b"")
        offsets = [await send(piece, kafka_pieces.header()) for piece in earlier]
        self.extra[partition] += len(offsets)
        return await send(last, *headers, kafka_pieces.header(offsets))

    def _batch(self, partition: Partition, records: list[Outgoing], size: int) -> BatchBuilder:
        # zstd is quicker, but every client reads gzip without another library.
        codec = _PLAIN if size < _WORTH_PACKING else _ZSTD if INTERNAL in partition.topic else _GZIP
        batch = BatchBuilder(2**31 - 1, codec, is_transactional=self._transactional)
        client_patches.fill(batch, records, self._clock.now() // 1000)
        batch.close()
        return batch


def _waves(sends: Sends) -> Iterator[list[_Part]]:
    """A wave has at most one batch for each partition, so no batch can overtake one that failed."""
    for row in zip_longest(*map(_cut, sends.values())):
        wave: list[_Part] = []
        total = 0
        for partition, part in zip(sends, row, strict=True):
            if part is None:
                continue
            if total >= _REQUEST_BYTES:
                yield wave
                wave, total = [], 0
            wave.append(_Part(partition, *part))
            total += part[1]
        yield wave


def _cut(records: list[Outgoing]) -> Iterator[tuple[list[Outgoing], int]]:
    start = total = 0
    for index, (key, value, headers) in enumerate(records):
        size = len(key or b"") + len(value or b"") + 64
        if headers:
            size += sum([len(text or b"") + 32 for _, text in headers])
        if total and total + size > kafka_pieces.PIECE_BYTES:
            yield records[start:index], total
            start, total = index, 0
        total += size
    if total:
        yield records[start:], total


@asynccontextmanager
async def open_writer(
    options: Mapping[str, Any], clock: BrokerClock, topics: Iterable[str], **transactions: Any
) -> AsyncIterator[Writer]:
    # Without idempotence, aiokafka settles for one replica's word, and a retry can write twice.
    producer = AIOKafkaProducer(**options, acks="all", enable_idempotence=True, retry_backoff_ms=20, **transactions)
    try:
        async with asyncio.timeout(options["request_timeout_ms"] / 1000 * 2):
            await producer.start()
            await producer.client.set_topics(list(topics))
        yield Writer(producer, clock, transactional=bool(transactions))
    finally:
        client_patches.abandon(producer)
