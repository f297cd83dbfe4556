"""What skips most of a large ledger gives what reading all of it gives. The entries are random, and years apart."""

import random
from collections import defaultdict
from datetime import datetime, timedelta

import pytest

from tallystick_ledger.queries import alerts, run_lists, runs
from tallystick_ledger.queries.lineage import LiveGraph
from tallystick_ledger.queries.standing import WORST_FIRST
from tallystick_ledger.store.database import Store

STATES = ["committed"] * 4 + ["pending", "suspect", "superseded", "replaced", "void", "retracted", "withdrawn"]


def day(number):
    return datetime(2024, 1, 1) + timedelta(days=number)  # noqa: DTZ001


def entries(rng):
    for number in range(90):
        run, job, at = f"r{number}", rng.choice("jk"), day(number * rng.choice([1, 5]))
        end = at + timedelta(days=rng.choice([0, 0, 30]))
        row = {"run": run, "job": job, "started": day(rng.randrange(60)), "opened": at}
        row |= {"verdict": rng.choice(["balanced"] * 5 + ["unbalanced", "unchecked"])}
        if rng.random() < 0.1:
            yield "progress", row | {"status": "running"}
        else:
            outcome = rng.choice(["succeeded"] * 9 + ["failed"])
            yield "seal", row | {"outcome": outcome, "closed": end, "sealed": end, "complete": rng.random() < 0.95}
        if rng.random() < 0.3:
            yield "check", {"run": run, "job": job, "id": "c", "ok": False, "received": at}
        for _ in range(rng.choice([0, 1, 2]) if number > 3 else 0):
            yield "trust", {"run": run, "trust": rng.choice(WORST_FIRST), "received": rng.choice([at, end])}
        place = {"dataset": rng.choice("abcdef"), "partition": rng.choice([None, "p", "q"]), "serial": number}
        write = {"run": run, "job": job, "version": f"v{number}", "time": day(rng.randrange(9))}
        write |= {"role": rng.choice(["writes", "appends", "reads"]), "received": at + timedelta(seconds=number)}
        for _ in range(rng.choice([1, 2, 3])):
            yield "version", place | write | {"state": rng.choice(STATES)}


@pytest.fixture(scope="module", params=range(4))
def store(request, tmp_path_factory):
    """In every other one, no fault is from before the first word on trust."""
    made = Store(tmp_path_factory.mktemp("random") / "ledger.duckdb")
    first = [("trust", {"dataset": "z", "trust": "sound", "received": day(-99)})] * (request.param % 2)
    with made.amending() as db:
        for n, (table, row) in enumerate([*first, *entries(random.Random(request.param))], start=1):
            db.query(
                f'insert into entry."{table}" (n, {", ".join(row)}) values ({n}{", ?" * len(row)})', [*row.values()]
            )
    yield made
    made.close()


def untraced(store):
    cutoff = "(select min(received) + interval 7 day from entry.trust)"
    faults = f"select run from checks where not ok and received <= {cutoff} "
    faults += (
        f"union select run from seals where not complete and opened <= {cutoff} except select run from entry.trust"
    )
    return {run for (run,) in store.rows(faults)}


def test_a_content_is_what_all_its_versions_make_it(store):
    faulty, held, expected = untraced(store), defaultdict(list), {}
    assert {run for (run,) in store.rows("from derived.untraced_faults")} == faulty
    for one in store.records(
        "from versions where state not in ('void', 'retracted') order by time, role = 'reads', received"
    ):
        held[one["dataset"], one["partition"]].append(one)
    for place, versions in held.items():
        state = "suspect" if any(one["state"] == "suspect" for one in versions) else versions[-1]["state"]
        overwritten = max((one["time"] for one in versions if one["role"] == "writes"), default="")
        since = [one for one in versions if one["time"] >= overwritten and one["role"] != "reads"]
        is_broken = any(v["state"] == "suspect" or (v["run"] in faulty and v["state"] != "replaced") for v in since)
        expected[place] = [versions[-1]["version"], state, is_broken]
    asked = "select dataset, partition, version, state, trust = 'broken' from derived.contents_of(?::varchar[])"
    for names in (None, ["a"], ["b", "c", "nothing"]):
        found = {(dataset, partition): rest for dataset, partition, *rest in store.rows(asked, [names])}
        assert found == {place: rest for place, rest in expected.items() if place[0] in (names or "abcdef")}


@pytest.mark.parametrize("given", [{}, {"job": "j"}], ids=str)
def test_pages_of_runs_hold_those_that_the_view_gives(store, given, monkeypatch):
    monkeypatch.setattr(run_lists, "LOOKED_AT_FIRST", 45)
    everything = store.rows(
        "select run, run_trust.job, trust from run_trust join runs using (run) order by started desc, run desc"
    )
    for trust in ("", "broken", "pending", "sound"):
        found, after = [], None
        while after or not found:
            items, after = run_lists.page(store, given | {"trust": trust}, after, limit=7 if trust else 40)
            found.append([[one["run"], one["job"], one["trust"]] for one in items])
        expected = [row for row in everything if trust in ("", row[2]) and given.get("job") in (None, row[1])]
        assert [row for page in found for row in page] == expected


def test_a_run_is_found_however_wrong_the_guess_at_its_time(store):
    opened = dict(store.rows("select run, opened from runs"))
    found = runs.spans(store, dict.fromkeys([*opened, "nobody"], day(20).isoformat()))
    assert {run: row["opened"] for run, row in found.items()} == opened


def test_the_last_good_run_is_found_behind_any_number_of_bad_ones(store, monkeypatch):
    good = "from runs where job = ? and outcome = 'succeeded' and verdict != 'unbalanced' and complete "
    good += "and run not in (select run from checks) order by started desc, run desc limit 1"
    monkeypatch.setattr(alerts, "_RUNS_LOOKED_AT", (1, 1000))
    alert = dict.fromkeys(["run", "dataset", "partition", "frame", "checkpoint", "resolved"])
    alert |= dict.fromkeys(["alert", "rule", "state", "message", "raised", "changed"], "") | {"failures": 1}
    for job in "jk":
        found = alerts.outline(store, alert | {"job": job, "needs_acknowledge": False}, LiveGraph(store))
        assert found.last_good_run.run == store.rows(good, [job])[0][0]
