"""The hosts seldom run Python's collector, so what the fold lets go must be freed without it."""

import gc

import pytest

from tallystick_stream.fold import state
from tests.support.fold import Fold, end, point


def short_runs(batch):
    for number in range(40):
        run = f"r{batch}-{number}"
        for event in (point("in", 5, run), point("out", 4, run, writes="orders"), end(run)):
            yield event | {"job": "load"}


def long_run(batch):
    return [point(f"step{number}", 5, f"r{batch}") for number in range(400)]


def partitions(batch):
    for number in range(40):
        run = f"r{batch}-{number}"
        yield point("out", 5, run, writes="orders", partition=run)
        yield point("in", 5, "reader-" + run, reads="orders", partition=run)
        yield end(run)


@pytest.mark.parametrize("events", [short_runs, long_run, partitions])
def test_state_that_leaves_the_cache_leaves_memory(events, monkeypatch):
    monkeypatch.setattr(state, "_CACHED_VALUES", 10)
    fold = Fold().send(*events(0))
    gc.collect()
    gc.disable()
    try:
        for batch in range(1, 4):
            fold.send(*events(batch))
        assert gc.collect() == 0
    finally:
        gc.enable()
    assert not fold.strays()
