"""Records and state values that are larger than a broker takes."""

import asyncio
import os
from contextlib import closing

import pytest

from tallystick_schemas import kafka_pieces
from tallystick_stream.kafka.cluster import Cluster
from tallystick_stream.kafka.large_values import WholeValues
from tallystick_stream.kafka.reader import END, open_reader
from tallystick_stream.kafka.topics import Partition
from tallystick_stream.kafka.writer import open_writer
from tests.support.fold import Memory


def test_a_large_value_is_read_whole_and_leaves_no_piece_behind():
    copy = Memory()
    for size in (10, 3_000_000, 1_000_000, 10, 2_000_000, None):
        value = size and b"\xc4" + os.urandom(size)
        copy.apply(WholeValues(copy).to_store({b"rkey": value}))
        assert (WholeValues(copy).get(b"rkey"), dict(WholeValues(copy).scan(b"r", b"s")).get(b"rkey")) == (value, value)
        assert max(map(len, copy.values()), default=0) <= kafka_pieces.PIECE_BYTES
        assert sum(map(len, copy.values())) <= (size or -10) + 10


@pytest.mark.integration
def test_the_pieces_of_two_writers_come_out_whole_from_any_offset(broker, prefix):
    async def check(cluster):
        await cluster.ask(lambda admin: admin.create({prefix: 1}, {prefix: {}}))
        place, values = Partition(prefix, 0), [os.urandom(size) for size in (2_500_000, 5, 1_900_000, 1_000_001)]

        async def write(some):
            async with open_writer(cluster.options, cluster.clock, [prefix]) as writer:
                await writer.send({place: [(b"key", b"abandoned", [kafka_pieces.header()])]})
                await writer.send({place: [(b"key", value, [("own", b"1")]) for value in some]})

        await asyncio.gather(write(values[:2]), write(values[2:]))
        async with open_reader(cluster.options, [prefix]) as reader:
            end = await reader.offset(place, END)
            found = [[r async for span in reader.read(place, n, end) for r in span.records] for n in range(end)]
        assert sorted(record.value for record in found[0]) == sorted(values)
        assert {tuple(record.headers) for record in found[0]} == {(("own", b"1"),)}
        for start, records in enumerate(found):
            assert [r.value for r in records] == [r.value for r in found[0] if r.offset >= start]

    with closing(Cluster(broker, prefix)) as cluster:
        asyncio.run(check(cluster))
