"""Both hosts' real commit logic, over stores in memory that can crash before or after any effect."""

import json
from collections import defaultdict

from tallystick_ledger.ingest.embedded.commit import Committer
from tallystick_schemas.times import SECOND
from tallystick_stream.fold.messages import ServerAlive, Tick
from tallystick_stream.kafka.layout import Layout
from tallystick_stream.kafka.records import BROKER_TIME, Record, Span
from tallystick_stream.kafka.topics import STAGES, Partition, Topics
from tallystick_stream.worker.shard import Shard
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
    """Shards move at their own pace, and come back after a crash on either of two workers."""

    def __init__(self, rng):
        super().__init__(rng)
        topics = Topics("t")
        self.layout = Layout(topics, rng.randint(1, 3), rng.randint(1, 3), defaultdict(str), 3600 * SECOND)
        self.logs, self.ends, self.now = defaultdict(list), defaultdict(int), 0
        counts = dict.fromkeys(STAGES, self.layout.partitions) | {"route": self.layout.event_partitions}
        self._shards = {(stage, number): None for stage in STAGES for number in range(counts[stage])}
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
        for name in self._shards:
            if self.rng.random() < self.chaos / 4:
                self._naps[name] = now + self.rng.choice([5, 30, 300]) * SECOND
            if not self.chaos or self._naps.get(name, 0) <= now:
                try:
                    self._handle(*name)
                except Crash:
                    self._shards[name] = None

    def _handle(self, stage, number):
        shard = self._shards[stage, number] = self._shards[stage, number] or self._open(stage, number)
        source = Partition(self.layout.topics.inputs[stage], number)
        shard.work.note_end(self.now, self.ends[source])
        while True:
            records = self.logs[source][shard.cursor.offset :][: self.rng.randint(1, 30)]
            for _ in shard.fold(Span(records, shard.cursor.offset + len(records))):
                if shard.must_commit():
                    _finish(shard.commit())
            if shard.cursor.offset == self.ends[source]:
                return

    def _open(self, stage, number):
        state, copy = Partition(self.layout.topics.states[stage], number), self._copies[stage, number, self._worker()]
        if self.rng.random() < 0.2:
            copy.clear()
        if self.rng.random() < 0.5:
            self.logs[state] = sorted({record.key: record for record in self.logs[state]}.values())
        self._owners += 1
        return _finish(Shard.open(self.layout, stage, number, _Log(self, state), copy, f"owner-{self._owners}"))

    def _worker(self):
        return self.rng.randrange(2)


class _Log:
    """What a broker promises of a transaction: all of it or none. tests/stream/kafka holds the real one to that."""

    def __init__(self, kafka, state):
        self._kafka, self._state, self._open = kafka, state, None

    def now(self):
        return self._kafka.now

    async def take_over(self):
        self._kafka.may_crash()

    async def read_state(self, start):
        records = [record for record in self._kafka.logs[self._state] if record.offset >= start]
        while records:
            size = self._kafka.rng.randint(1, len(records))
            yield {record.key: record.value for record in records[:size]}
            records = records[size:]

    async def begin(self):
        self._open = []

    async def send(self, sends, changes):
        self._open += [(partition, key, value) for partition, records in sends.items() for key, value, _ in records]
        self._open += [(self._state, key, value) for key, value in changes.items()]
        return self._kafka.ends[self._state] + len(changes) - 1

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
    raise RuntimeError("a shard waited for something outside its log")


HOSTS = {"folder": Folder, "server": Server, "kafka": Kafka}
