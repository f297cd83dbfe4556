"""The product, as the worlds meet it: a fold for each, on its clock, and one real ledger for the commands."""

import io
import json
import random
from collections import defaultdict, deque
from contextlib import nullcontext, redirect_stdout
from unittest import mock

from tallystick_ledger.cli import tallystick
from tallystick_ledger.client import connection
from tallystick_ledger.store.database import Store
from tallystick_schemas import entries
from tallystick_stream.fold.messages import Addressed
from tallystick_stream.fold.messages.base import Tick
from tallystick_stream.fold.pipeline import Pipeline
from tallystick_stream.fold.route import Router
from tallystick_stream.fold.runs import RunStage
from tallystick_stream.fold.subjects import JointSubjectStage
from tests.support.fold import Memory


class Embedded:
    def __init__(self):
        self._state = Memory()
        self._pipeline = Pipeline(self._state)

    def fold(self, messages):
        effects = self._pipeline.fold(messages)
        self._state.apply(effects.changes)
        return effects.entries


class Sharded:
    """As on Kafka: each stage has several shards, and only the messages from one shard to another keep their order.

    The subject shards that one worker holds are folded jointly.
    """

    COUNT = 3
    DEALS = ([(0,), (1,), (2,)], [(0, 1), (2,)], [(0, 1, 2)])

    def __init__(self, seed):
        self._rng, self._queues = random.Random(seed), defaultdict(deque)
        self._states = defaultdict(Memory)
        self._stages = {("runs", n): RunStage(self._states["runs", n], n, self.COUNT) for n in range(self.COUNT)}
        for block in self._rng.choice(self.DEALS):
            joint = JointSubjectStage(state := Memory(), {n: b"%d" % n for n in block}, self.COUNT)
            for n in block:
                self._stages["subjects", n], self._states["subjects", n] = joint, state

    def fold(self, messages):
        found = []
        self._send(None, "runs", messages)
        while self._queues:
            _, shard = route = self._rng.choice(list(self._queues))
            stage, batch = self._stages[shard], self._take(route)
            if shard[0] == "subjects":
                others = [other for other in self._queues if self._stages[other[1]] is stage]
                for other in self._rng.sample(others, self._rng.randint(0, len(others))):
                    batch += self._take(other)
            effects = stage.fold(batch)
            self._states[shard].apply(effects.changes)
            self._send(stage, "subjects", effects.messages)
            found += effects.entries
        return found

    def _take(self, route):
        queue, (_, (stage, number)) = self._queues[route], route
        taken = [queue.popleft() for _ in range(self._rng.randint(1, len(queue)))]
        if not queue:
            del self._queues[route]
        return taken if stage == "runs" else [Addressed(number, message) for message in taken]

    def _send(self, sender, stage, messages):
        for message in messages:
            for number in range(self.COUNT) if isinstance(message, Tick) else [message.shard % self.COUNT]:
                self._queues[sender, (stage, number)].append(message)


class Fold:
    """What one world has been told so far, read from the entries as they come."""

    def __init__(self, host):
        self._host, self._router, self._alerts, self._now = host, Router(), {}, 0
        self.trust, self.entries, self.stored = {}, [], 0

    @property
    def open_alerts(self):
        return list(self._alerts.values())

    def send(self, messages, now):
        now = max(now, self._now)
        receipt = self._router.route(messages, now)
        self._now = now + len(messages) + 1
        routed, strays = self._router.take()
        for entry in (found := strays + self._host.fold([*routed, Tick(self._now)])):
            self._note(entry)
        self.entries += found
        return receipt

    def _note(self, entry):
        if entry.entry == "stray":
            raise AssertionError(f"an honest event was set aside: {entry.reason}: {entry.body}")
        if entry.entry == "alert" and entry.state == "resolved":
            self._alerts.pop(entry.alert, None)
        elif entry.entry == "alert":
            self._alerts[entry.alert] = {name: getattr(entry, name) for name in ("alert", "job", "dataset", "message")}
        elif entry.entry == "trust" and entry.dataset:
            self.trust[entry.dataset, entry.partition] = entry.trust


class Ledger:
    """Many worlds share it, under names of their own, so that each query serves them all."""

    def __init__(self, folder):
        self._store = Store(folder / "ledger.duckdb")
        self.query, self.rows, self.records = self._store.query, self._store.rows, self._store.records
        self.submit = None

    def store(self, folds):
        self._store.append([entries.encode(entry) for fold in folds for entry in fold.entries[fold.stored :]], {})
        for fold in folds:
            fold.stored = len(fold.entries)

    def await_fold(self, seconds):
        return None

    def command(self, *arguments, submit=None):
        """Run a real command. Return its exit status and what it printed."""
        self.submit = submit
        with (
            mock.patch.object(connection, "connect", lambda *_: nullcontext(self)),
            mock.patch.object(connection, "refuse_if_absent"),
            redirect_stdout(io.StringIO()) as out,
        ):
            return tallystick.main(list(arguments), standalone_mode=False) or 0, out.getvalue()

    def json(self, *arguments):
        return json.loads(self.command(*arguments, "--format", "json")[1])

    def close(self):
        self._store.close()
