"""Workers as processes on a real broker, fed and read by another client than ours."""

import json
import os
import shutil
import signal
import subprocess

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import ConfigResource, NewPartitions, NewTopic, OffsetSpec

from tests.stream.kafka.runs import assert_exact, rest, start, whole
from tests.support.kafka import free_port
from tests.support.kafka_stack import Stack, done, http, shards
from tests.support.parts import TALLYSTICK


def settings(stack, name):
    (found,) = done(stack.admin.describe_configs([ConfigResource("topic", stack.topic(name))]))
    return {key: entry.value for key, entry in found.items()}


def test_two_workers_share_the_partitions_and_one_takes_over_from_the_other(unstarted_stack):
    stack, losses = unstarted_stack, {f"r{n}": int(n % 7 == 0) for n in range(60)}
    first, second = stack.start_worker("--partitions", 2), stack.start_worker("--partitions", 2)
    stack.wait_for(lambda: shards(first) == shards(second) == 3, "three shards on each worker")
    stack.produce(map(start, losses))
    stack.await_entries("runs", len(losses))
    assert first.metric('tallystick_worker_records_total{stage="route"}') > 0
    assert second.metric('tallystick_worker_records_total{stage="route"}') > 0
    assert first.stop() == 0
    stack.produce(event for run, lost in losses.items() for event in rest(run, lost) * 2)
    assert_exact(stack, losses)
    assert {json.loads(line)["level"] for line in first.log().splitlines()} <= {"info", "warning"}


def test_a_local_copy_saves_reading_the_state_and_is_never_trusted_blindly(unstarted_stack, tmp_path):
    stack, copies = unstarted_stack, unstarted_stack.folder / "state" / unstarted_stack.prefix / "0"
    losses = {f"r{n}": int(n == 3) for n in range(200)}
    read = 'tallystick_worker_recovered_records_total{stage="runs"}'

    def step(events, entries):
        worker = stack.start_worker("--partitions", 1).wait()
        recovered = worker.metric(read)
        stack.produce(events)
        stack.await_entries("runs", entries, entry="event")
        assert worker.stop() == 0
        return recovered

    step(map(start, losses), 200)
    stale = shutil.copytree(copies, tmp_path / "stale")
    assert step([rest(run)[0] for run in losses], 400) < 20
    shutil.rmtree(copies)
    shutil.copytree(stale, copies)
    (copies / "subjects-0.sqlite").write_bytes(os.urandom(20_000))
    shutil.copy(copies / "runs-0.sqlite", copies / "route-0.sqlite")
    assert step([event for run, lost in losses.items() for event in rest(run, lost)], 800) >= 200
    stack.start_worker()
    assert_exact(stack, losses)


def test_events_sent_before_any_worker_are_kept_and_their_topic_may_grow(unstarted_stack):
    stack, losses = unstarted_stack, {"early": 0, "later": 1}
    done(stack.admin.create_topics([NewTopic(stack.topic("events"), 1)]))
    stack.produce(whole("early"), timestamp=1)
    stack.start_worker("--partitions", 2).wait()
    assert {"retention.ms": "-1", "message.timestamp.type": "LogAppendTime"}.items() <= settings(
        stack, "events"
    ).items()
    assert stack.await_entries("runs", entry="event")[0]["received"] > "2020"
    done(stack.admin.create_partitions([NewPartitions(stack.topic("events"), 2)]))
    stack.produce(whole("later", 1), producer=stack.producer(), partition=1)
    assert_exact(stack, losses)
    stack.produce([{"type": "end", "run": "timed", "grace": 0.1}])
    stack.await_entries("runs", run="timed", entry="seal")


def test_lost_events_stop_the_worker_until_someone_accepts_the_loss(unstarted_stack):
    stack = unstarted_stack
    worker = stack.start_worker("--partitions", 1).wait()
    stack.produce(whole("first"))
    stack.await_entries("runs", entry="seal")
    worker.stop()
    stack.produce(whole("deleted") + whole("last"))
    done(stack.admin.delete_records([TopicPartition(stack.topic("events"), 0, 8)]))
    assert stack.start_worker().process.wait(90) == 2
    assert "offsets 4 to 7" in stack.worker.log()
    stack.start_worker("--accept-loss")
    assert [seal["run"] for seal in stack.await_entries("runs", 2, entry="seal")] == ["first", "last"]
    assert "offsets 4 to 7" in stack.await_entries("strays")[0]["reason"]


@pytest.mark.integration
def test_folded_records_leave_the_internal_topics_and_lag_tools_work(unstarted_stack):
    stack = unstarted_stack
    workers = [stack.start_worker("--partitions", 2) for _ in range(2)]
    stack.wait_for(lambda: list(map(shards, workers)) == [3, 3], "three shards on each worker")
    stack.produce(whole("a"), partition=0)

    def first(name):
        return done(stack.admin.list_offsets({TopicPartition(stack.topic(name), 0): OffsetSpec.earliest()}))[0].offset

    stack.wait_for(lambda: first("internal.runs-input") and first("internal.subjects-input"), "the queues to be cut")
    assert first("events") == first("runs") == 0
    (group,) = done(stack.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(stack.topic("workers"))]))
    assert {(p.topic, p.partition): p.offset for p in group.topic_partitions}[stack.topic("events"), 0] == 4


def test_without_a_broker_it_waits_quietly_and_stops_when_told(tmp_path):

    with Stack(f"127.0.0.1:{free_port()}", "waiting", tmp_path) as stack:
        worker = stack.start_worker().wait("/healthz")
        stack.wait_for(lambda: stack.broker in http(f"{worker.url}/readyz")[1], "a reason that names the broker")
        assert http(f"{worker.url}/readyz")[0] == 503
        assert worker.stop(signal.SIGINT) == 0
        assert [json.loads(line)["message"] for line in worker.log().splitlines()] == ["Waiting for Kafka", "Stopped"]


@pytest.mark.parametrize(
    ("options", "named"),
    [(["--kafka", "127.0.0.1:x"], "HOST:PORT"), (["--kafka", "127.0.0.1:1", "--prefix", "../up"], "topic's name")],
)
def test_a_bad_option_is_named(options, named):
    result = subprocess.run([TALLYSTICK, "worker", *options], capture_output=True, text=True, timeout=90)
    assert (result.returncode, named in result.stderr, "Traceback" in result.stderr) == (2, True, False)
