"""An outage of ours that outlasts `lost_after` harms no healthy run, and hides no dead one."""

import signal
import time

import pytest

from tests.stream.kafka.runs import rest, start
from tests.stream.kafka.traffic import over_http, over_kafka, repeating
from tests.support.kafka import java_cluster
from tests.support.kafka_stack import Stack
from tests.support.parts import repeats

pytestmark = pytest.mark.integration

PATIENCE = {"overdue_after": 8, "lost_after": 10}
OUTAGE_SECONDS = 12


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outages")
    with java_cluster(folder / "kafka") as (broker,), Stack(broker.address, "outages", folder) as stack:
        yield stack.start(), broker


def break_(part, stack, broker):
    """Returns what mends it."""
    if part == "broker":
        broker.kill()
        return broker.start
    service = stack.server if part == "server" else stack.worker
    if part == "frozen-worker":
        service.send_signal(signal.SIGSTOP)
        return lambda: service.send_signal(signal.SIGCONT)
    service.stop(signal.SIGKILL)
    return stack.start_server if part == "server" else stack.start_worker


@pytest.mark.parametrize("part", ["worker", "server", *repeats("frozen-worker", "broker")])
def test_jobs_go_on_through_an_outage(own, part):
    stack, broker = own
    doors = {f"{part}-http": over_http(stack), f"{part}-kafka": over_kafka(stack)}
    backlog = {name: [] for name in doors}
    for name, send in doors.items():
        # The third run has ended, and its checkpoints are still on their way when the outage starts.
        end = rest(f"{name}-ending")[-1] | {"grace": PATIENCE["lost_after"]}
        send([start(f"{name}-healthy", **PATIENCE), start(f"{name}-dead", **PATIENCE), start(f"{name}-ending"), end])
    stack.await_entries("runs", 2, run=f"{part}-kafka-ending")

    def job(name):
        waiting = [backlog[name].pop(0) for _ in range(len(backlog[name]))]
        doors[name]([*waiting, {"type": "heartbeat", "run": f"{name}-healthy"}])

    with repeating(*(lambda name=name: job(name) for name in doors), every=0.5):
        mend = break_(part, stack, broker)
        for name in doors:
            backlog[name] += rest(f"{name}-ending")[:-1]
        time.sleep(OUTAGE_SECONDS)
        mend()
        for name in doors:
            stack.await_entries("runs", seconds=180, run=f"{name}-dead", entry="seal", outcome="lost")
            stack.await_entries("alerts", run=f"{name}-dead", rule="run_lost")
    for name, send in doors.items():
        send(rest(f"{name}-healthy"))
        for run in (f"{name}-healthy", f"{name}-ending"):
            (seal,) = stack.await_entries("runs", run=run, entry="seal")
            assert (seal["outcome"], seal["complete"], seal["verdict"]) == ("succeeded", True, "balanced")
    assert [alert for alert in stack.entries("alerts") if not alert["run"].endswith("-dead")] == []
    assert len(stack.worker.log().splitlines()) < 60
    assert len(stack.server.log().splitlines()) < 60
