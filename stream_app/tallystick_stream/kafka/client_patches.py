"""The Kafka clients' private parts that we use, beside those in `transport`. A test fails when one is moved."""

import asyncio
import mmap
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

import cramjam
from aiokafka import AIOKafkaProducer, codec, conn
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import SaslAuthenticationFailed
from aiokafka.producer import sender
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record import default_records
from isal import isal_zlib

from tallystick_schemas.kafka_tokens import Tokens
from tallystick_schemas.limits import MIB
from tallystick_stream.kafka.records import Outgoing

UNPACKED_BYTES = 128 * MIB

_XERIAL = b"\x82SNAPPY\0"
_closing: set[asyncio.Task[None]] = set()


def install() -> None:
    # The pause before asking again whether the last transaction has ended. Its 20 ms would be most of a hop.
    sender.BACKOFF_OVERRIDE = 0.003
    for name, function in CODECS.items():
        setattr(records_module(), name, function)
    AbstractTokenProvider.register(Tokens)
    conn.OAuthAuthenticator.step = _present_token


async def _present_token(self: Any, answer: bytes | None) -> tuple[bytes, bool] | None:
    """aiokafka takes the broker's refusal of a token for a welcome. And so one provider serves both libraries."""
    if answer:
        raise SaslAuthenticationFailed(answer.decode(errors="replace"))
    if answer is not None:
        return None
    token = await asyncio.to_thread(self._sasl_oauth_token_provider.token)
    return self._build_oauth_client_request(token, self._token_extensions()).encode(), True


def records_module() -> Any:
    """The compiled one, where aiokafka has it."""
    return __import__(default_records.DefaultRecordBatch.__module__, fromlist=["_"])


def fill(batch: BatchBuilder, records: Sequence[Outgoing], timestamp: int) -> None:
    """As `append` does for each, at a third of the cost. The batch is empty, and has no limit."""
    append = batch._builder.append
    for offset, (key, value, headers) in enumerate(records):
        append(offset, timestamp, key, value, list(headers))
    batch._relative_offset = len(records)


def abandon(producer: AIOKafkaProducer) -> None:
    """Close without sending or waiting. With the broker away, `stop` alone would retry for ever."""

    async def refuse(*_: object, **__: object) -> NoReturn:
        raise asyncio.CancelledError

    async def close() -> None:
        if sending := producer._sender.sender_task:
            sending.cancel()
            await asyncio.wait([sending], timeout=1)
        await producer.client.close()

    # Every retry loop in the producer passes through one of these.
    producer.client.ready = producer.client.coordinator_lookup = refuse
    producer._closed = True
    task = asyncio.create_task(close())
    _closing.add(task)
    task.add_done_callback(_closing.discard)


def close_half_made(admin: Any) -> None:
    """When kafka-python's admin client cannot connect, it leaves its thread and sockets behind."""
    admin._closed = False
    with suppress(AttributeError):
        admin.close()


def _gunzip(packed: bytes) -> bytes:
    unpacked = b""
    while packed:
        member = isal_zlib.decompressobj(wbits=31)
        unpacked += member.decompress(packed, UNPACKED_BYTES + 1 - len(unpacked))
        if len(unpacked) > UNPACKED_BYTES:
            raise ValueError("too large")
        packed = member.unused_data
    return unpacked


def _bounded(unpack_into: Callable[[Any, Any], int]) -> Callable[[bytes], bytes]:
    def unpack(packed: bytes) -> bytes:
        with mmap.mmap(-1, UNPACKED_BYTES, flags=mmap.MAP_PRIVATE) as room:  # Only the pages written take memory.
            return room[: unpack_into(bytes(packed), room)]

    return unpack


def _unsnappy(packed: bytes) -> bytes:
    data, size = bytes(packed), 0
    if data.startswith(_XERIAL):
        at = 16
        while at < len(data):
            end = at + 4 + int.from_bytes(data[at : at + 4])
            size, at = size + cramjam.snappy.decompress_raw_len(data[at + 4 : end]), end
    else:
        size = cramjam.snappy.decompress_raw_len(data)
    if size > UNPACKED_BYTES:
        raise ValueError("too large")
    unpacked: bytes = codec.snappy_decode(data)
    return unpacked


CODECS: dict[str, Callable[[bytes], bytes]] = {
    # aiokafka's level 9 of zlib costs more than the fold does.
    "gzip_encode": lambda data: isal_zlib.compress(data, 1, wbits=31),
    "zstd_encode": lambda data: bytes(cramjam.zstd.compress(data, level=1)),
    # aiokafka unpacks without a limit, so one small batch could take all memory at every start.
    "gzip_decode": _gunzip,
    "snappy_decode": _unsnappy,
    "lz4_decode": _bounded(cramjam.lz4.decompress_into),
    "zstd_decode": _bounded(cramjam.zstd.decompress_into),
}
