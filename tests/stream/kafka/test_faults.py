"""Faults under load with two workers, on brokers of the test's own. Nothing lost or twice, and every seal last."""

import os
import random
import shutil
import signal
import time

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.stream.kafka.runs import assert_exact, whole
from tests.stream.kafka.traffic import Aborter, Jobs, over_http, over_kafka, repeating
from tests.support.kafka import java_cluster
from tests.support.kafka_stack import Stack, done, shards

EAGER_COMPACTION = {"segment.ms": "1000", "min.cleanable.dirty.ratio": "0.01", "delete.retention.ms": "2000"}


class Faults:
    def __init__(self, stack, brokers, rng):
        self.stack, self.brokers, self.rng = stack, brokers, rng
        self.workers = [stack.start_worker(), stack.start_worker()]
        self.losses, self.resumed = {}, {}
        stack.start_server().wait()
        self.settle()

    def settle(self):
        self.stack.wait_for(lambda: [shards(worker) for worker in self.workers] == [6, 6], "an even split", 120)
        self.probe()

    def probe(self, after=None):
        """Wait until new runs have passed through every partition of every stage."""
        began, runs = time.monotonic(), [f"probe-{len(self.losses) + n}" for n in range(40)]
        self.losses |= dict.fromkeys(runs, 1)
        self.stack.produce(event for run in runs for event in whole(run, lost=1))
        self.stack.wait_for(
            lambda: {a["run"] for a in self.stack.entries("alerts")} >= {*runs}, f"work after {after}", 180
        )
        if after:
            self.resumed.setdefault(after, []).append(round(time.monotonic() - began, 1))

    def one_worker(self):
        return self.workers.pop(self.rng.randrange(2))

    def kill_a_worker(self):
        self.one_worker().stop(signal.SIGKILL)
        self.probe(after="SIGKILL")
        self.workers.append(self.stack.start_worker())

    def stop_a_worker(self):
        assert self.one_worker().stop() == 0
        self.probe(after="SIGTERM")
        self.workers.append(self.stack.start_worker())

    def freeze_a_worker(self):
        frozen = self.one_worker()
        frozen.send_signal(signal.SIGSTOP)
        self.probe(after="SIGSTOP")
        frozen.send_signal(signal.SIGCONT)
        self.workers.append(frozen)

    def rebalance_with_a_backlog_and_no_copies(self):
        for worker in self.workers:
            worker.stop(signal.SIGKILL)
        shutil.rmtree(self.stack.folder / "state")
        backlog = {f"backlog-{len(self.losses) + n}": 0 for n in range(3_000)}
        self.losses |= backlog
        self.stack.produce(event for run in backlog for event in whole(run))
        self.workers = [self.stack.start_worker(), self.stack.start_worker()]

    def kill_the_server(self):
        self.stack.server.stop(signal.SIGKILL)
        self.stack.start_server().wait()

    def kill_a_broker(self):
        broker = self.rng.choice(self.brokers)
        broker.kill()
        if len(self.brokers) > 1:
            self.probe(after="losing a broker")
        broker.start()
        broker.wait()

    def restart_each_broker(self):
        def is_in_step():
            topics = self.stack.admin.list_topics(timeout=30).topics.values()
            return all(len(one.isrs) == len(self.brokers) for topic in topics for one in topic.partitions.values())

        for broker in self.brokers:
            broker.stop()
            self.probe(after="stopping a broker")
            broker.start()
            broker.wait()
            self.stack.wait_for(is_in_step, "every replica to catch up", 180)

    def compact_the_state(self):
        changes = [ConfigEntry(k, v, incremental_operation=AlterConfigOpType.SET) for k, v in EAGER_COMPACTION.items()]
        for stage in ("route", "runs", "subjects"):
            topic = ConfigResource("topic", self.stack.topic(f"internal.{stage}-state"), incremental_configs=changes)
            done(self.stack.admin.incremental_alter_configs([topic]))
        self.stack.wait_for(lambda: first_record(self.stack, "internal.runs-state") > 10, "compaction")


def first_record(stack, topic):
    """Every commit writes the same position key, so this moves only when Kafka has compacted."""
    consumer = Consumer({"bootstrap.servers": stack.broker, "group.id": "unused", "log_level": 0})
    consumer.assign([TopicPartition(stack.topic(topic), 0, OFFSET_BEGINNING)])
    try:
        while (record := consumer.poll(30)).key() != b"\0position":
            assert record.error() is None
        return record.offset()
    finally:
        consumer.close()


FAULTS = [
    Faults.kill_a_worker,
    Faults.stop_a_worker,
    Faults.freeze_a_worker,
    Faults.rebalance_with_a_backlog_and_no_copies,
    Faults.kill_the_server,
    Faults.kill_a_broker,
]


def fault_run(folder, brokers, rounds, runs_a_round, kinds=FAULTS):
    seed = int(os.environ.get("FAULT_SEED", "1"))
    rng = random.Random(seed)
    with java_cluster(folder / "kafka", brokers) as cluster:
        address = ",".join(broker.address for broker in cluster)
        with Stack(address, "faults", folder) as stack:
            faults, aborter = Faults(stack, cluster, rng), Aborter(stack)
            jobs = [Jobs("http", over_http(stack), runs_a_round), Jobs("kafka", over_kafka(stack), runs_a_round)]
            with repeating(*jobs, aborter, every=0.2):
                order = [fault for _ in range(rounds) for fault in rng.sample(kinds, len(kinds))]
                for fault in [Faults.compact_the_state, *order]:
                    print(time.strftime("%X"), fault.__name__, flush=True)
                    fault(faults)
                    faults.settle()
            for sender in jobs:
                sender.finish()
            losses = faults.losses | jobs[0].losses | jobs[1].losses
            assert_exact(stack, losses)
            assert_the_ledger_agrees(stack, len(losses))
            assert aborter.aborted
        print(f"seed {seed}: {len(losses):,} runs, {aborter.aborted} aborts; seconds to resume: {faults.resumed}")
        return faults.resumed


def assert_the_ledger_agrees(stack, runs):
    counts = "select (select count(*) from seals), (select count(*) from events), (select count(*) from checks)"
    stack.wait_for(lambda: stack.sql(counts) == [[runs, 4 * runs, runs]], "the ledger to hold each entry once")


@pytest.mark.integration
@pytest.mark.timeout(900)
def test_each_fault_once(tmp_path):
    fault_run(tmp_path, brokers=1, rounds=1, runs_a_round=3)


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_a_rolling_restart_of_three_brokers(tmp_path):
    fault_run(tmp_path, brokers=3, rounds=1, runs_a_round=2, kinds=[Faults.restart_each_broker])


@pytest.mark.long
@pytest.mark.timeout(3600)
@pytest.mark.parametrize(("brokers", "rounds"), [(1, 4), (3, 2)])
def test_the_full_run(tmp_path, brokers, rounds):
    resumed = fault_run(tmp_path, brokers, rounds, runs_a_round=10)
    assert max(resumed["SIGKILL"] + resumed["SIGTERM"] + resumed["SIGSTOP"]) < 20
