"""State that is split for Kafka lands where the workers would have put it themselves."""

from collections import defaultdict

import pytest

from tallystick_schemas.times import SECOND, micros
from tallystick_stream.fold.messages.base import ServerAlive, Tick
from tallystick_stream.fold.route import Router
from tallystick_stream.fold.runs import RunStage
from tallystick_stream.fold.splitting import place_of
from tallystick_stream.fold.subjects import SubjectStage
from tests.faults.hostile import Hostile
from tests.support.fold import NOW, Memory

PARTITIONS = 7


def fold(stage, stores, messages):
    onward = []
    for number in range(PARTITIONS):
        mine = [m for m in messages if isinstance(m, Tick | ServerAlive) or m.shard % PARTITIONS == number]
        effects = stage(stores[number], number, PARTITIONS).fold(mine)
        stores[number].apply(effects.changes)
        onward += effects.messages
    return onward


@pytest.mark.parametrize("seed", range(4))
def test_every_key_that_a_partition_writes_is_placed_in_it(seed):
    hostile, router, now = Hostile(seed), Router(), micros(NOW)
    stores = {"runs": defaultdict(Memory), "subjects": defaultdict(Memory)}
    for _ in range(10):
        router.route([hostile.message() for _ in range(40)], now := now + 3 * SECOND)
        onward = fold(RunStage, stores["runs"], [*router.take()[0], Tick(now)])
        while onward:
            onward = fold(SubjectStage, stores["subjects"], onward)
        for stage, number, key in [(s, n, key) for s in stores for n in stores[s] for key in stores[s][n]]:
            placed, shard = place_of(key)
            assert (placed, number if shard is None else shard % PARTITIONS) == (stage, number), key
    assert place_of(b"jnumber") is place_of(b"pfile") is None
