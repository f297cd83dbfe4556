"""One world set against the product: its events are delivered, a person steps in, and each step is judged."""

import json
import random

from tallystick_schemas.times import SECOND, micros
from tests.world import properties
from tests.world.ledger import Embedded, Fold, Sharded
from tests.world.world import EPOCH, World


class Disagreement(Exception):
    pass


class Trial:
    def __init__(self, seed):
        self.world, self._rng = World(seed), random.Random(-seed)
        self.fold = Fold(Sharded(seed) if seed % 3 == 0 else Embedded())
        self._is_prompt = seed % 4 != 1
        self._held_until, self._in_transit, self._acknowledgements = {}, [], []
        self.sent, self.steps = [], 0

    def play(self, steps):
        for _ in steps:
            self._deliver()
            self.judge()
        self._held_until.clear()
        self._deliver()
        self.judge()

    def judge(self, trust=None, alerts=None):
        """Nothing is promised of events that the ledger has not had."""
        if self._in_transit:
            return
        self.steps += 1
        told = self.fold.trust if trust is None else trust, self.fold.open_alerts if alerts is None else alerts
        for complaint in properties.complaints(self.world, *told):
            raise Disagreement(complaint)

    def _deliver(self):
        """Some events come twice. In some worlds, a run's events wait in its outbox for a while."""
        world, events, self._in_transit = self.world, self._in_transit + self.world.events, []
        world.events, due = [], []
        for event in events:
            run = event.get("run")
            if not self._is_prompt and event["type"] == "start" and run not in self._held_until:
                self._held_until[run] = world.now + self._rng.choice([0, 0, 0, 30, 200])
            is_held = run and self._held_until.get(run, 0) > world.now
            (self._in_transit if is_held else due).append(event)
        messages = [json.dumps(event).encode() for event in due]
        repeats = [self._rng.choice(self.sent)[1]] if self.sent and self._rng.random() < 0.05 else []
        self._send(messages + repeats)

    def _send(self, messages):
        self.world.now += 0.01
        self.sent += [(self.world.now, message) for message in messages if b'"heartbeat"' not in message]
        return self.fold.send(messages, micros(EPOCH) + int(self.world.now * SECOND))

    def ask_the_gate(self, ledger):
        """About one partition, and by choice one that is wrong. It must say what the `datasets` view says."""
        partitions = [partition for partition in self.world.partitions.values() if partition.stored]
        if not partitions:
            return
        partition = self._rng.choice([p for p in partitions if p.content.is_wrong] + [self._rng.choice(partitions)])
        status, said = ledger.command("gate", *_naming(partition))
        word = self.fold.trust.get((partition.dataset, partition.name))
        if status != {"sound": 0, "accepted": 0, "broken": 1, "tainted": 1}.get(word, 3):
            raise Disagreement(f"the gate exits {status} on {partition}, which is {word}: {said}")

    def step_in(self, ledger):
        """Do one of the things that someone on call might."""
        if not self.world.is_faultless:
            actions = [self._acknowledge, self._accept_alert, self._accept_content, self._retract, self._replay]
            self._rng.choice(actions)(ledger)
            self.judge()

    def _annotate(self, ledger, *arguments):
        before = len(self.sent)
        ledger.command(*arguments, "--reason", "looked into", "--by", "on call", submit=self._send)
        if arguments[0] == "ack":
            self._acknowledgements += [json.loads(message) for _, message in self.sent[before:]]

    def _acknowledge(self, ledger):
        if alerts := self.fold.open_alerts:
            self._annotate(ledger, "ack", self._rng.choice(alerts)["alert"])

    def _accept_alert(self, ledger):
        if alerts := self.fold.open_alerts:
            alert = self._rng.choice(alerts)
            for fault in self.world.faults:
                fault.is_accepted |= properties.could_be_meant(alert, fault)
            self._annotate(ledger, "ack", alert["alert"], "--accept")

    def _accept_content(self, ledger):
        if stopped := self._stopped():
            self._accept(ledger, self._rng.choice(stopped))

    def _accept(self, ledger, partition):
        for batch in {*partition.in_question(), *partition.content.sources, *partition.content.lookalikes}:
            for fault in batch.data.all_faults | ({batch.recall} - {None}):
                fault.is_accepted = True
        self._annotate(ledger, "ack", "--accept", *_naming(partition))
        if (word := self.fold.trust[partition.dataset, partition.name]) not in properties.PASSING:
            raise Disagreement(f"accepted content is stopped: {partition} is {word}")

    def _retract(self, ledger):
        if runs := self.world.retractable():
            self.world.recall(run := self._rng.choice(runs))
            self._annotate(ledger, "retract", "--run", run.id)

    def _replay(self, ledger):
        """A form that was left open is sent again, and must cover nothing that came since."""
        self._send(
            [
                json.dumps(old | {"id": f"again at {self.world.now}" + old["id"]}).encode()
                for old in self._acknowledgements
            ]
        )

    def _stopped(self):
        stored = (partition for partition in self.world.partitions.values() if partition.stored)
        return [p for p in stored if self.fold.trust.get((p.dataset, p.name)) not in properties.PASSING]

    def obey(self, items):
        """From here on nothing more goes wrong."""
        self.world.fault_rate = 0
        for item in sorted(items, key=lambda item: item["step"]):
            self.play(self.world.obey(item["job"], item["partition"], afresh=item["cause"] == "rebuild"))

    def judge_the_repair(self):
        """What no job checks stays unchecked, whatever is run."""
        for partition in self._stopped():
            word = self.fold.trust.get((partition.dataset, partition.name))
            if word != "unchecked" or partition.content.is_checked:
                raise Disagreement(f"the plan was followed, and {partition} is {word}")
        for alert in self.fold.open_alerts:
            raise Disagreement(f"the plan was followed, and an alert is open: {alert['message']}")


def _naming(partition):
    return ["--dataset", partition.dataset, *(["--partition", partition.name] if partition.name else [])]
