"""Both hosts' real commit logic, over stores in memory that can crash before or after any effect."""

import json
from collections import defaultdict
from contextlib import nullcontext

from tallystick_ledger.ingest.embedded.commit import Committer
from tallystick_schemas.times import SECOND
from tallystick_stream.fold.messages.base import ServerAlive, Tick
from tallystick_stream.kafka.layout import Layout
from tallystick_stream.kafka.records import BROKER_TIME, Record, Span
from tallystick_stream.kafka.topics import STAGES, Partition, Topics
from tallystick_stream.worker.block import Block
from tallystick_stream.worker.dealing import blocks_of, sources_of
from tests.support.fold import Memory


class Crash(BaseException):
    """No handler in the product may see it, as none sees SIGKILL."""


class Host:
    """`send` returns whether the events were acknowledged. `chaos` is the chance of a crash at each gap."""

    def __init__(self, rng):
        self.rng, self.chaos, self.crashes, self.entries = rng, 0, 0, []

    def may_crash(self):
        if self.rng.random() < self.chaos:
            self.crashes += 1
            raise Crash


class _State(Memory):
    def __init__(self, host):
        self._host = host

    def reading(self):
        return nullcontext()

    def apply(self, changes):
        self._host.may_crash()
        super().apply(changes)
        self._host.may_crash()


class _Embedded(Host):
    def __init__(self, rng):
        super().__init__(rng)
        self._state, self._positions, self._committer = _State(self), {}, None

    def positions(self):
        return self._positions

    def append(self, lines, positions):
        self.may_crash()
        self.entries += map(json.loads, lines)
        self._positions = self._positions | positions
        self.may_crash()

    def _attempt(self, work):
        try:
            self._committer = self._committer or Committer(self._state, self, part_bytes=self.rng.choice([900, 10**6]))
            work(self._committer)
        except Crash:
            self._committer = None
        return self._committer is not None


class Folder(_Embedded):
    """Jobs append to the inbox, and now and then a command folds it."""

    def __init__(self, rng):
        super().__init__(rng)
        self._inbox = []

    def send(self, messages, now):
        self._inbox += [(message, now + index) for index, message in enumerate(messages)]
        return True

    def work(self, now):
        if self.rng.random() < 0.2:
            self._committer = self._committer if self.rng.random() < 0.5 else None
            self._attempt(lambda committer: self._look(committer, now))

    def _look(self, committer, now):
        position = committer.positions().get("file", 0)
        while batch := self._inbox[position : position + self.rng.randint(1, 40)]:
            for message, received in batch:
                committer.router.route_record(message, received)
            committer.commit(positions={"file": (position := position + len(batch))})
        committer.commit([Tick(now)])


class Server(_Embedded):
    """Jobs post their events. One that gets no answer posts them again."""

    def send(self, messages, now):
        def submit(committer):
            committer.router.route(messages, now, "http")
            committer.commit()

        return self._attempt(submit)

    def work(self, now):
        self._attempt(lambda committer: committer.commit([ServerAlive(now), Tick(now, longest_gap=10 * SECOND)]))


class Kafka(Host):
    """Blocks move at their own pace, come back after a crash on either of two workers, and are dealt out anew."""

    def __init__(self, rng):
        super().__init__(rng)
        topics = Topics("t")
        self.layout = Layout(topics, rng.randint(1, 4), rng.randint(1, 3), defaultdict(str), 3600 * SECOND)
        self.logs, self.ends, self.now = defaultdict(list), defaultdict(int), 0
        self._blocks = self._deal()
        self._copies, self._owners, self._naps = defaultdict(lambda: _State(self)), 0, {}

    def send(self, messages, now):
        self.now = now
        while messages:
            size = self.rng.randint(1, 3)
            partition = Partition(self.layout.topics.events, self.rng.randrange(self.layout.event_partitions))
            self.store(partition, None, b"\n".join(messages[:size]))
            messages = messages[size:]
        return True

    def store(self, partition, key, value):
        self.logs[partition].append(Record(self.ends[partition], self.now // 1000, BROKER_TIME, key, value))
        self.ends[partition] += 1
        if partition.topic in self.layout.topics.outputs.values():
            self.entries.append(json.loads(value))

    def work(self, now):
        self.now = now
        if self.rng.random() < self.chaos / 4:
            self._blocks = {numbers: self._blocks.get(numbers) for numbers in self._deal()}
        for numbers in self._blocks:
            if self.rng.random() < self.chaos / 4:
                self._naps[numbers] = now + self.rng.choice([5, 30, 300]) * SECOND
            if not self.chaos or self._naps.get(numbers, 0) <= now:
                try:
                    self._handle(numbers)
                except Crash:
                    self._blocks[numbers] = None

    def _deal(self):
        whole, workers = range(self.layout.partitions), self.rng.randint(1, self.layout.partitions)
        shares = [{n for n in whole if n * workers // len(whole) == worker} for worker in range(workers)]
        return dict.fromkeys(numbers for share in shares for numbers in blocks_of(share, whole))

    def _handle(self, numbers):
        block = self._blocks[numbers] = self._blocks[numbers] or self._open(numbers)
        while True:
            wanted = block.wanted()
            for source, offset in wanted.items():
                block.shards[source].work.note_end(self.now, self.ends[source])
                if offset == self.ends[source] or self.rng.random() < 0.8:  # Or its broker is slow to answer.
                    records = self.logs[source][offset:][: self.rng.randint(1, 30)]
                    block.give(source, [Span(records, offset + len(records))])
            while block.has_input():
                for stage in STAGES:
                    block.fold(stage)
                if block.must_commit():
                    _finish(block.commit())
            if wanted == {source: self.ends[source] for source in block.shards}:
                return

    def _open(self, numbers):
        worker, copies = self._worker(), {}
        for source, stage in sources_of(numbers, self.layout).items():
            state, copies[source] = Partition(self.layout.topics.states[stage], source[1]), self._copies[source, worker]
            if self.rng.random() < 0.2:
                copies[source].clear()
            if self.rng.random() < 0.5:
                self.logs[state] = sorted({record.key: record for record in self.logs[state]}.values())
        self._owners += 1
        return _finish(Block.open(self.layout, numbers, _Log(self), copies, f"owner-{self._owners}"))

    def _worker(self):
        return self.rng.randrange(2)


class _Log:
    """What a broker promises of a transaction: all of it or none. tests/stream/kafka holds the real one to that."""

    def __init__(self, kafka):
        self._kafka, self._open = kafka, None

    def now(self):
        return self._kafka.now

    async def take_over(self, states):
        self._kafka.may_crash()

    async def end_of(self, queue):
        return self._kafka.ends[queue]

    async def read_state(self, state, start):
        records = [record for record in self._kafka.logs[state] if record.offset >= start]
        while records:
            size = self._kafka.rng.randint(1, len(records))
            yield {record.key: record.value for record in records[:size]}
            records = records[size:]

    async def begin(self):
        self._open = []

    async def send(self, sends):
        self._open += [(partition, key, value) for partition, records in sends.items() for key, value, _ in records]
        return {partition: self._kafka.ends[partition] + len(records) - 1 for partition, records in sends.items()}

    async def commit(self):
        self._kafka.may_crash()
        for record in self._open:
            self._kafka.store(*record)
        self._kafka.may_crash()


def _finish(coroutine):
    """Nothing here ever waits, so no event loop is needed."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise RuntimeError("a block waited for something outside its log")


HOSTS = {"folder": Folder, "server": Server, "kafka": Kafka}
