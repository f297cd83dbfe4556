"""Taking over from a worker of the first release, which is read from the repository's history."""

import io
import os
import signal
import subprocess
import tarfile

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import OffsetSpec

from tests.stream.kafka.runs import assert_exact, rest, start
from tests.support.kafka_stack import done
from tests.support.parts import ROOT, missing

FIRST_RELEASE = "59b54db"
PACKAGES = ("schemas", "producers/python", "stream_app", "ledger")


@pytest.fixture
def first_release(tmp_path):
    archive = subprocess.run(["git", "archive", FIRST_RELEASE, *PACKAGES], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        missing(f"This test needs the commit {FIRST_RELEASE}. Run: git fetch --unshallow")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path / "old", filter="data")
    return os.pathsep.join(str(tmp_path / "old" / package) for package in PACKAGES)


@pytest.mark.long
def test_messages_left_between_the_stages_count_once_and_keep_their_order(unstarted_stack, first_release):
    stack, losses = unstarted_stack, {f"r{n}": int(n % 5 == 0) for n in range(200)}
    old = stack.start_worker("--partitions", 2, PYTHONPATH=first_release).wait()
    # An open transaction keeps the old worker from reading on in one partition of each queue.
    dam = stack.producer(**{"transactional.id": stack.topic("dam"), "transaction.timeout.ms": 600_000})
    dam.init_transactions(60)
    dam.begin_transaction()
    stack.produce([b""], "internal.runs-input", dam, partition=0)
    stack.produce([b""], "internal.subjects-input", dam, partition=1)
    early = {run: [start(run), *rest(run, lost)[: 1 + n % 3]] for n, (run, lost) in enumerate(losses.items())}
    stack.produce(event for events in early.values() for event in events)
    routed = 'tallystick_worker_records_total{stage="route"}'
    stack.wait_for(lambda: old.metric(routed) == sum(map(len, early.values())), "every event to be routed")
    stack.await_entries("runs", entry="seal")
    assert {entry["format"] for entry in stack.entries("runs")} == {1}
    assert len({entry["run"] for entry in stack.entries("runs")}) < len(losses)

    new = stack.start_worker()
    stack.wait_for(lambda: "older release" in new.log(), "the new worker to say what it waits for")
    old.stop(signal.SIGKILL)
    queue = TopicPartition(stack.topic("internal.runs-input"), 0)
    assert done(stack.admin.list_offsets({queue: OffsetSpec.latest()}))[0].offset > 1
    stack.produce(event for run, lost in losses.items() for event in rest(run, lost)[len(early[run]) - 1 :])
    dam.abort_transaction(60)
    assert_exact(stack, losses)
    for run in losses:
        assert [entry["seq"] for entry in stack.entries("runs", run=run, entry="event")] == [1, 2, 3, 4]
