"""Shards that commit together: how they are dealt out, whom they fence, and that a hand-over equals the queue."""

import asyncio
import json
import random
from collections import defaultdict
from contextlib import AsyncExitStack
from itertools import combinations, count
from types import SimpleNamespace

import pytest
from aiokafka.errors import KafkaError
from msgspec.structs import asdict

from tallystick_schemas.times import SECOND
from tallystick_stream.fold.messages.base import shard_of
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
from tests.support.fold import Fold, at, end, point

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


def chains(rng, runs, jobs=12):
    """Each job reads what the one before wrote, and one run in ten loses a row."""
    rows = 0
    for number in range(runs):
        job, rows = number % jobs, rows if number % jobs else 1_000 + number
        common = {"run": f"r{number}", "job": f"job_{job}", "time": at(number)}
        read = point("in", rows, reads=f"table_{job}" if job else "feed", **common)
        rows -= rng.random() < 0.1
        yield [read, point("out", rows, writes=f"table_{job + 1}", **common), end(**common)]


def outcome(entries):
    """With no entry, a run's trust is what its seal says."""
    trust = {(e["dataset"], e["run"]): (e["trust"], e["reason"]) for e in entries if e["entry"] == "trust"}
    failures = {e["failure"]: e["state"] for e in entries if e["entry"] == "failure"}
    reads = {e["run"]: e["result"] for e in entries if e["entry"] == "read"}
    return {name: word for name, word in trust.items() if word[0] != "sound"}, failures, reads


@pytest.mark.parametrize("seed", range(12))
def test_subjects_that_are_folded_jointly_come_to_what_one_shard_does_however_they_are_dealt_meanwhile(seed):
    host, alone, rng = Dealt(seed, 4), Fold(), random.Random(seed)
    deals = [[range(4)], [range(2), range(2, 4)], [range(n, n + 1) for n in range(4)]]
    for number, events in enumerate(chains(rng, 96)):
        alone.send(*events)
        host.now += SECOND // 100
        host.put(rng.randrange(4), events)
        if number % 12 == 11:
            host.deal(*rng.choice(deals))
            for numbers in rng.sample(list(host._blocks), len(host._blocks)):
                host._handle(numbers)  # Once each, so the next owners inherit what is still in the queues.
    host.deal(range(4))
    for _ in range(2):
        host.work(host.now + SECOND)
    assert outcome(host.entries) == outcome(list(map(asdict, alone.entries)))
    assert {word for word, _ in outcome(host.entries)[0].values()} >= {"broken", "tainted"}


def test_in_one_block_trust_crosses_the_partitions_without_a_queue_and_is_never_pending_on_the_way():
    host = Dealt(0, 4)
    host.deal(range(4))
    host.put(0, [event for events in chains(random.Random(1), 12) for event in events])
    host.work(NOW)
    assert [entry["trust"] for entry in host.entries if entry["entry"] == "trust"].count("pending") == 0
    assert len(outcome(host.entries)[2]) == 12
    assert not any(host.ends[Partition(queue, n)] for queue in TOPICS.queues for n in range(4))


def test_what_one_subject_tells_another_never_overtakes_what_it_left_in_a_queue():
    """The reader's queue says that its input is pending. The news that it is sound must come second."""
    table, reader, writer = (next(f"n{n}" for n in count() if shard_of(f"n{n}") % 4 == place) for place in range(3))
    host = Dealt(0, 4)
    host.deal(*(range(n, n + 1) for n in range(4)))
    host.put(2, [point("in", 5, writer, time=at(0)), point("out", 5, writer, writes=table, time=at(1))])
    host.put(1, [point("in", 5, reader, reads=table, time=at(2)), point("out", 5, reader, writes="last", time=at(3))])
    host.put(1, [end(reader)])
    for number in (2, 1, 0):
        host._handle(range(number, number + 1))
    host.put(2, [end(writer)])
    host._handle(range(2, 3))

    block, queue = host._open(range(4)), Partition(TOPICS.queues[1], 0)
    block.give(queue, [Span(host.logs[queue][block.wanted()[queue] :], host.ends[queue])])
    block.fold("subjects")
    asyncio.run(block.commit())
    host._blocks = {range(4): block}
    host.work(NOW)
    assert [e["trust"] for e in host.entries if e["entry"] == "trust" and e["dataset"] == "last"][-1] == "sound"

    queued = dict(host.ends)
    host.put(3, [point("in", 5, "later", reads="last"), end("later")])
    host.work(NOW)
    assert all(host.ends[source] == queued.get(source, 0) for source in block.shards if source.topic in TOPICS.queues)


def test_a_commit_between_two_stages_is_refused():
    host = Dealt(0)
    host.put(0, [start("a")])
    block, source = host._open(range(2)), Partition(TOPICS.events, 0)
    block.give(source, [Span(host.logs[source], 1)])
    block.fold(STAGES[0])
    with pytest.raises(RuntimeError, match="handed over"):
        asyncio.run(block.commit())
