"""Shards that commit together: how they are dealt out, whom they fence, and that a hand-over equals the queue."""

import asyncio
import json
import random
from collections import defaultdict
from contextlib import AsyncExitStack
from itertools import combinations
from types import SimpleNamespace

import pytest
from aiokafka.errors import KafkaError

from tallystick_schemas.times import SECOND
from tallystick_stream.kafka.cluster import Cluster
from tallystick_stream.kafka.layout import Layout
from tallystick_stream.kafka.reader import open_reader
from tallystick_stream.kafka.records import Span
from tallystick_stream.kafka.topics import STAGES, Partition, Topics
from tallystick_stream.kafka.writer import open_writer
from tallystick_stream.worker import dealing
from tallystick_stream.worker.fetching import Fetcher
from tallystick_stream.worker.transactions import KafkaLog
from tests.simulation.hosts import Kafka
from tests.stream.kafka.runs import rest, start, whole

TOPICS = Topics("t")
NOW = 1_800_000_000 * SECOND


def layout_of(partitions, event_partitions):
    return Layout(TOPICS, partitions, event_partitions, defaultdict(str), 3600 * SECOND)


def dealt(layout, workers):
    counts = dict.fromkeys(TOPICS.queues, layout.partitions) | {TOPICS.events: layout.event_partitions}
    cluster = SimpleNamespace(partitions_for_topic=lambda topic: set(range(counts[topic])))
    members = dict.fromkeys(map(str, range(workers)), dealing.NeighboursAssignor.metadata(counts))
    return [set(share.partitions()) for share in dealing.NeighboursAssignor.assign(cluster, members).values()]


def blocks_in(share, layout):
    return list(dealing.blocks_of({n for topic, n in share if topic == TOPICS.queues[0]}, range(layout.partitions)))


@pytest.mark.parametrize(("partitions", "event_partitions"), [(1, 3), (4, 4), (4, 1), (5, 12), (12, 12)])
def test_workers_get_even_shares_that_their_blocks_cover_exactly(partitions, event_partitions):
    layout = layout_of(partitions, event_partitions)
    for workers in range(1, partitions + 2):
        shares = dealt(layout, workers)
        assert sorted(p for share in shares for p in share) == sorted(dealing.sources_of(range(partitions), layout))
        sizes = [sum(map(len, blocks_in(share, layout))) for share in shares]
        assert max(sizes) - min(sizes) <= 1
        for share in shares:
            assert {p for block in blocks_in(share, layout) for p in dealing.sources_of(block, layout)} == share


@pytest.mark.parametrize("partitions", [1, 2, 4, 7, 12])
def test_two_blocks_fence_each_other_exactly_if_they_share_a_partition(partitions):
    layout = layout_of(partitions, partitions)
    blocks = {b for n in range(1, partitions + 1) for share in dealt(layout, n) for b in blocks_in(share, layout)}
    assert "t.runs.0" in dealing.rivals_of(range(partitions), layout)
    for pair in combinations(blocks, 2):
        for one, other in (pair, pair[::-1]):
            is_fenced = dealing.transactional_id(other, layout) in dealing.rivals_of(one, layout)
            assert is_fenced == bool(set(one) & set(other))


def test_on_a_broker_a_new_block_stops_the_commit_of_one_that_overlaps_and_of_no_other(broker, prefix):
    async def outcomes():
        cluster = Cluster(broker, prefix, 4)
        layout = await cluster.refresh()
        async with AsyncExitStack() as stack:
            stack.callback(cluster.close)
            reader = await stack.enter_async_context(open_reader(cluster.options, layout.topics.internal))

            async def owner(block):
                name, state = dealing.transactional_id(block, layout), layout.topics.states["runs"]
                writing = open_writer(cluster.options, cluster.clock, [state], transactional_id=name)
                log = KafkaLog(
                    cluster, await stack.enter_async_context(writing), reader, dealing.rivals_of(block, layout), 60
                )
                await log.take_over([Partition(state, number) for number in block])
                await log.begin()
                await log.send({Partition(state, block[0]): [(b"key", b"value", ())]})
                return log

            logs = [await owner(block) for block in (range(4), range(2), range(2, 4), range(1, 2))]
            return await asyncio.gather(*(log.commit() for log in logs), return_exceptions=True)

    assert [isinstance(outcome, KafkaError) for outcome in asyncio.run(outcomes())] == [True, True, False, False]


def test_a_broker_with_nothing_to_send_holds_up_no_other_and_is_asked_once(broker, prefix):
    """Each partition has a connection of its own, as it would with a leader of its own."""

    async def rounds():
        cluster = Cluster(broker, prefix, 2)
        events = (await cluster.refresh()).topics.events
        sources, asked, found = [Partition(events, 0), Partition(events, 1)], [], []
        async with AsyncExitStack() as stack:
            stack.callback(cluster.close)
            readers = [await stack.enter_async_context(open_reader(cluster.options, [events])) for _ in sources]
            writer = await stack.enter_async_context(open_writer(cluster.options, cluster.clock, [events]))

            def fetch(offsets, wait_ms):
                asked.extend(source.partition for source in offsets)
                return readers[asked[-1]].fetch(offsets, wait_ms)

            brokers = SimpleNamespace(leader=lambda source: source.partition, fetch=fetch)
            fetcher, offsets = Fetcher(brokers, cluster.clock, sources), dict.fromkeys(sources, 0)
            stack.push_async_callback(fetcher.close)
            for number, value in ((0, b"a"), (0, b"b"), (1, b"c")):
                await writer.send({sources[number]: [(None, value, ())]})
                (answer,) = await fetcher.fetch(offsets, 600_000)
                (span,) = answer.fetched[sources[number]].spans()
                offsets[sources[number]] = span.end
                found += [record.value for record in span.records]
        return found, asked.count(1)

    assert asyncio.run(rounds()) == ([b"a", b"b", b"c"], 1)


class Dealt(Kafka):
    """The simulated broker, with the blocks that a test names."""

    def __init__(self, seed, partitions=2):
        super().__init__(random.Random(seed))
        self.layout, self.now = layout_of(partitions, partitions), NOW

    def deal(self, *blocks):
        self._blocks = dict.fromkeys(blocks)

    def put(self, partition, events):
        self.store(Partition(TOPICS.events, partition), None, "\n".join(map(json.dumps, events)).encode())

    def of_runs(self):
        found = defaultdict(list)
        for entry in self.entries:
            if entry["entry"] in ("event", "seal") or (entry["entry"] == "check" and entry["scope"] == "run"):
                found[entry["run"]].append(entry)
        return found


@pytest.mark.parametrize("seed", range(5))
def test_handing_over_in_memory_gives_the_entries_that_the_queues_give(seed):
    def folded(*blocks):
        host, rng = Dealt(seed, 4), random.Random(seed)
        host.deal(*blocks)
        for number in range(30):
            host.put(rng.randrange(4), whole(f"r{number}", rng.randrange(2)))
        for _ in range(4):
            host.work(NOW)
        alerts = {entry["alert"]: entry["state"] for entry in host.entries if entry["entry"] == "alert"}
        return host.of_runs(), alerts, sum(host.ends[Partition(TOPICS.queues[0], n)] for n in range(4))

    *together, queued = folded(range(4))
    *apart, queued_apart = folded(*(range(n, n + 1) for n in range(4)))
    assert together == apart
    assert (len(together[0]), bool(together[1]), queued, queued_apart > 0) == (30, True, 0, True)


def test_what_is_handed_over_never_overtakes_what_an_earlier_owner_left_in_a_queue():
    host, runs = Dealt(0), [f"r{number}" for number in range(8)]
    host.deal(range(1))
    host.put(0, map(start, runs))
    host.work(NOW)
    assert 0 < len(host.of_runs()) < len(runs)
    host.put(0, [event for run in runs for event in rest(run)])
    block = host._open(range(2))
    assert {source.topic for source in block.wanted()} < set(TOPICS.inputs.values())
    host._blocks = {range(2): block}
    host.work(NOW)
    assert [entries[0]["type"] for entries in host.of_runs().values()] == ["start"] * 8


def test_a_commit_between_two_stages_is_refused():
    host = Dealt(0)
    host.put(0, [start("a")])
    block, source = host._open(range(2)), Partition(TOPICS.events, 0)
    block.give(source, [Span(host.logs[source], 1)])
    block.fold(STAGES[0])
    with pytest.raises(RuntimeError, match="handed over"):
        asyncio.run(block.commit())
