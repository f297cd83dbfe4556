"""A ledger that is pruned again and again answers as one that keeps everything, and its state stops growing."""

import json
import random
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.retention_workload import Warehouse
from tallystick_ledger.client.connection import connect
from tallystick_ledger.retention import client
from tallystick_ledger.workflows.plan import planner
from tallystick_schemas import times
from tests.support.parts import repeats

PRESENT = [
    "select dataset, partition, version, state, measures, trust, trust_reason from datasets",
    "select alert, state, run, open_failures from alerts where state != 'resolved'",
    "select alert, failure, state from alert_failures where state in ('open', 'acknowledged')",
]
DAYS = 60


def present(ledger):
    return [sorted(ledger.rows(sql), key=repr) for sql in PRESENT], planner.rows(
        planner.plan(ledger, planner.Question())
    )


def state_keys(ledger):
    with closing(sqlite3.connect(ledger.folder.state)) as db:
        return db.execute("select count(*) from state").fetchone()[0]


def overruling(ledger, rng):
    """What an operator might do about the present."""
    for (alert,) in ledger.rows("select alert from alerts where state != 'resolved' order by 1"):
        yield {"type": "acknowledge", "alert": alert, "reason": "seen", "by": "ann", "accept": rng.random() < 0.7}


@pytest.mark.integration
@pytest.mark.timeout(600)
@pytest.mark.parametrize("seed", [0, *repeats(*range(1, 12))])
def test_the_present_is_the_same_after_each_prune(cli, tmp_path, seed):
    shop, rng, keys = Warehouse("shop", seed, fault_rate=0.05), random.Random(seed), []
    today = datetime.now(UTC) - timedelta(days=4 * DAYS + 1)
    with connect(cli.folder) as pruned, connect(tmp_path / "whole") as whole:

        def send(events):
            for ledger in (pruned, whole):
                assert not ledger.submit([json.dumps(event).encode() for event in events]).rejected

        for _ in range(4):
            send([event for day in range(DAYS) for event in shop.day(today + timedelta(days=day))])
            today += timedelta(days=DAYS)
            assert pruned.await_fold(0) is None
            assert client.prune(pruned, times.micros(today - timedelta(days=rng.choice([0, 3]))), None, None).dropped
            assert present(pruned) == present(whole)
            send(list(overruling(whole, rng)))
            assert present(pruned) == present(whole)
            keys.append([state_keys(pruned), state_keys(whole)])
    (before, whole_before), (after, whole_after) = keys[-2:]
    assert after - before < (whole_after - whole_before) / 4, keys

    alerts = sorted(cli.rows(PRESENT[1]))
    (cli.folder / "state.sqlite").unlink()
    assert (cli("rebuild").status, cli("verify").status) == (0, 0)
    assert sorted(cli.rows(PRESENT[1])) == alerts
