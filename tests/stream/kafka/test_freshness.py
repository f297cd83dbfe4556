"""The gate answers for the moment it was called, on a real broker."""

import itertools
import signal

import pytest

from tallystick_ledger.cli.commands import gate
from tests.ledger.client.test_freshness import leave_in_inbox
from tests.stream.kafka.runs import whole
from tests.stream.kafka.traffic import repeating
from tests.support.kafka_stack import http

pytestmark = pytest.mark.integration


@pytest.fixture
def ask(cli, stack, monkeypatch):
    """The wait for the fold is long, so that a slow machine does not look like a dead worker."""
    monkeypatch.setattr(gate, "_FOLD_SECONDS", 120)
    return lambda *arguments: cli("gate", *arguments, "--url", stack.url)


def test_an_event_counts_as_soon_as_it_is_accepted_by_any_door(stack, ask):
    doors = [stack.post, stack.produce, lambda events: leave_in_inbox(stack.ledger, events)]
    for number, send in enumerate(doors):
        send(whole(f"good-{number}"))
        assert ask("--dataset", "orders", "--partition", number).status == 0
        send(whole(f"bad-{number}", lost=1))
        assert ask("--dataset", "orders", "--partition", number).status == 1


def test_later_events_never_hold_it(stack, ask):
    numbers = itertools.count()
    with repeating(lambda: stack.post(whole(f"noise-{next(numbers)}-9")), every=0.05):
        stack.post(whole("amid-5"))
        assert ask("amid-5").status == 0


def test_with_every_worker_dead_it_says_so_and_waits_for_the_next(stack, ask, monkeypatch):
    stack.produce(whole("good-7"))
    assert ask("--dataset", "orders", "--partition", 7).status == 0
    stack.worker.stop(signal.SIGKILL)
    stack.produce(whole("bad-7", lost=1))
    monkeypatch.setattr(gate, "_FOLD_SECONDS", 1)
    assert ask("--dataset", "orders", "--partition", 7).status == 3
    stack.wait_for(lambda: http(f"{stack.url}/readyz")[0] == 503, "readiness to fail")
    outcome = ask("--dataset", "orders", "--partition", 7, "--allow-unchecked")
    assert (outcome.status, "No worker is running" in outcome.out) == (3, True)
    assert "No worker is running" in http(f"{stack.url}/runs")[1]
    assert stack.server.metric("tallystick_fold_behind_seconds") > 2
    stack.start_worker()
    assert ask("--dataset", "orders", "--partition", 7, "--wait", 120).status == 1
