"""Generated pipelines go through the real fold and commit logic of each host, and an independent model judges them.

`make simulate SEED=74 SEEDS=1` replays one seed.
"""

import os
from collections import Counter

import pytest

from tests.simulation.delivery import simulate
from tests.simulation.faults import FAULTS
from tests.simulation.hosts import HOSTS
from tests.simulation.model import complaints

FIRST, COUNT = int(os.environ.get("SEED") or 1000), int(os.environ.get("SEEDS") or 1000)
QUICK = [*range(10), 74, 449, 1048, 1078]
"""The last ones each found a fault, in the product or in the model."""


def complaints_of(seed, host_name):
    world, weather, host = simulate(seed, host_name)
    return list(complaints(world, weather, host.entries))


def judged(seed, host_name):
    replay = f"Replay it with: make simulate SEED={seed} SEEDS=1"
    try:
        world, weather, host = simulate(seed, host_name)
    except Exception as error:
        error.add_note(replay)
        raise
    found = list(complaints(world, weather, host.entries))
    assert not found, "\n".join([f"On the {host_name} host, in {weather}:", *found[:20], replay])
    return world, host


@pytest.mark.parametrize("host_name", HOSTS)
def test_every_loss_is_caught_and_no_correct_pipeline_alarms(host_name):
    seen = Counter()
    for seed in QUICK:
        world, host = judged(seed, host_name)
        seen.update(entry["rule"] for entry in host.entries if entry["entry"] == "alert")
        seen.update(crashes=host.crashes, faultless=not world.losses)
    rules = {"mismatch", "dataset_mismatch", "stale_read", "run_failed", "run_overdue", "run_lost", "run_incomplete"}
    assert set(+seen) == rules | {"crashes", "faultless"}


@pytest.mark.parametrize("host_name", HOSTS)
def test_a_seed_replays_exactly(host_name):
    first, again = (simulate(74, host_name)[2] for _ in range(2))
    assert first.crashes == again.crashes > 0
    assert first.entries == again.entries


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_found(name, monkeypatch):
    fault = FAULTS[name]
    monkeypatch.setattr(fault.owner, fault.name, fault.spoil(getattr(fault.owner, fault.name)))
    assert any(fault.complaint in text for seed in QUICK for text in complaints_of(seed, fault.host))


@pytest.mark.long
@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_many_more_seeds(seed):
    for host_name in HOSTS:
        judged(seed, host_name)
