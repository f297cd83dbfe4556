"""A question about one job reads less than the whole plan does, and gives the same answer."""

import json
import random
from contextlib import closing

import pytest

from tallystick_ledger.store.database import Store
from tallystick_ledger.workflows.plan import loading, planner, reasons
from tallystick_ledger.workflows.plan.loading import Loader
from tallystick_ledger.workflows.plan.model import Unit
from tallystick_schemas import entries, times
from tallystick_stream.fold.messages.base import Tick
from tallystick_stream.fold.route import Router
from tests.support.planning import Story, rows
from tests.world.ledger import Embedded, Ledger
from tests.world.trial import Trial


def own_reasons(ledger, *scope):
    found = reasons.of_doubts(Loader(ledger).doubts(*scope), lambda change: None)
    return {unit: sorted(reason.text for reason in why) for unit, why in found.items()}


def without_horizons(monkeypatch):
    """Then every version of a slice is in its history."""
    real, cut = loading._sql, "if(dropped >= mark or mark is null, '-infinity', mark)"
    assert cut in real("doubts", frozenset())
    monkeypatch.setattr(loading, "_sql", lambda *named: real(*named).replace(cut, "'-infinity'::timestamp"))


@pytest.mark.parametrize("seed", [4, 9, *(pytest.param(n, marks=pytest.mark.integration) for n in range(10, 22))])
def test_in_a_world_with_faults(seed, tmp_path, monkeypatch):
    trial, rng = Trial(seed), random.Random(seed)
    trial.play(trial.world.first_shift())
    trial.play(trial.world.later_shift())
    with closing(Ledger(tmp_path)) as ledger:
        ledger.store([trial.fold])
        with monkeypatch.context() as patch:
            without_horizons(patch)
            whole = own_reasons(ledger)
        units = [Unit(job, name) for job, names in Loader(ledger).edges(None).partitions.items() for name in names]
        for unit in rng.sample(sorted(units), min(len(units), 5)):
            assert own_reasons(ledger, {unit.job}, unit).get(unit) == whole.get(unit)
        job = rng.choice(sorted(whole or units)).job
        found = own_reasons(ledger, {job})
        assert {u: why for u, why in found.items() if u.job == job} == {u: w for u, w in whole.items() if u.job == job}
        narrow = planner.plan(ledger, planner.Question(targets=[job]))
        monkeypatch.setattr(Loader, "above", lambda self, jobs: None)
        assert narrow == planner.plan(ledger, planner.Question(targets=[job]))


@pytest.mark.parametrize("seed", range(2))
def test_after_a_long_history_of_writes_appends_and_retractions(story, seed, monkeypatch):
    rng = random.Random(seed)
    for number in range(60):
        place, figures = rng.choice("abcd"), rows(rng.randrange(1, 3), rng.choice([None, 1, 2]))
        if place == "d" and number < 45:
            story.held[place] = figures
        else:
            story.run(f"fill_{place}", **{rng.choice(["writes", "writes", "appends"]): {place: figures}})
            if rng.random() < 0.15:
                ((label,),) = story.ledger.rows("select version from versions where run = ?", [story.last])
                story.send({"type": "retract", "dataset": place, "version": label, "by": "me", "reason": "wrong"})
        story.run(f"use_{place}_{number // 15 + 9 * (number % 3) if number > 25 else 0}", [place])
    found = [own_reasons(story.ledger)]
    without_horizons(monkeypatch)
    assert found == [own_reasons(story.ledger)]
    assert found != [{}]


class OnAClock:
    """A ledger that receives events at the time that it is told."""

    def __init__(self, store):
        self._store, self._fold, self._router = store, Embedded(), Router()
        self.now = 1_700_000_000 * times.SECOND

    def submit(self, messages):
        receipt = self._router.route(messages, self.now)
        self.now += 60 * times.SECOND
        found = self._fold.fold([*self._router.take()[0], Tick(self.now)])
        self._store.append(list(map(entries.encode, found)), {})
        return receipt


def with_a_late_write(folder, days, outcome, place):
    """The plan, and each job's own reasons, before and after the write is retracted."""
    with closing(Store(folder / f"{days}.duckdb")) as store:
        story, found = Story(clock := OnAClock(store)), []
        late = story.run("load", outcome=outcome).last
        clock.now += days * 86_400 * times.SECOND
        story.held["orders"] = rows(5)
        story.run("report", ["orders"], {"totals": rows(5)})
        write = {"type": "checkpoint", "run": late, "name": "out", "writes": "orders", "measures": rows(6)}
        retraction = {"type": "retract", "dataset": "orders", "version": "v", "reason": "wrong"}
        for event in (write | {"version": "v"}, retraction):
            story.send(event | place)
            whole = own_reasons(store)
            assert {u: why for job in ("load", "report") for u, why in own_reasons(store, {job}).items()} == whole
            found.append((whole, planner.rows(planner.plan(store))))
        return found


@pytest.mark.parametrize("outcome", ["succeeded", "failed"])
@pytest.mark.parametrize("place", [{}, {"partition": "p"}], ids=json.dumps)
def test_a_write_counts_however_long_after_the_seal_it_comes(tmp_path, outcome, place):
    assert with_a_late_write(tmp_path, 30, outcome, place) == with_a_late_write(tmp_path, 1, outcome, place)
