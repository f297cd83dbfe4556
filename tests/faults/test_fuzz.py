"""No input makes a stage raise, or the ledger refuse an entry. No guard stands in front of the stages here."""

import os
from contextlib import closing

import msgspec
import pytest

from tallystick_ledger.store.database import Store
from tallystick_schemas import entries
from tests.faults.hostile import Hostile
from tests.support import stories
from tests.support.fold import Fold

FIRST = int(os.environ.get("SEED", "1000"))


def fuzzed(seed, messages=300):
    hostile, fold = Hostile(seed), Fold(forgetful=seed % 4 == 0)
    rng = hostile.rng
    while messages > 0:
        batch = [hostile.message() for _ in range(rng.choice([1, 2, 5, 30]))]
        fold.send(*batch, tick=rng.random() < 0.7, door=rng.choice(["direct"] * 30 + ["http"]))
        if rng.random() < 0.15:
            fold.wait(rng.choice([1, 6, 70, 70, 90_000, -50]))
        if rng.random() < 0.05:
            fold.kill(f"r{rng.randrange(30)}")
        hostile.alerts += [alert.alert for alert in fold.entries[-20:] if alert.entry == "alert"]
        messages -= len(batch)
    return fold.wait(90_000)


def check(fold):
    sealed, counts = set(), {}
    for entry in fold.entries:
        msgspec.json.decode(entries.encode(entry), type=type(entry))
        topic, run = entry.address()
        if topic == "runs":
            assert run not in sealed, entry
            counts[run] = counts.get(run, 0) + (entry.entry == "event")
        if entry.entry == "seal":
            assert entry.events == counts[run]
            assert entry.verdict == "unbalanced" or not fold.all("check", run=run, scope="run", ok=False)
            sealed.add(run)


def store_and_query(folds, path):
    with closing(Store(path)) as store:
        # One ledger puts an attachment out once, and these are many ledgers in one store.
        attachments = {entries.encode(entry) for fold in folds for entry in fold.all("attachment")}
        store.append(sorted(attachments), {})
        for fold in folds:
            store.append([entries.encode(entry) for entry in fold.entries if entry.entry != "attachment"], {})
        assert store.query("select count(*) from strays").rows == [[sum(len(fold.strays()) for fold in folds)]]
        for view in stories.VIEWS:
            assert store.query(f"select max(hash(v)) from {view} v").rows != [[None]]


ONLY_FROM_RETENTION = {"horizon", "redaction"}


def test_nonsense_is_folded_stored_and_queried(tmp_path):
    folds = [fuzzed(seed) for seed in range(16)]
    for fold in folds:
        check(fold)
    assert {entry.entry for fold in folds for entry in fold.entries} == entries.MODELS.keys() - ONLY_FROM_RETENTION
    store_and_query(folds, tmp_path / "ledger.duckdb")


@pytest.mark.long
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("seed", range(FIRST, FIRST + 2000, 100))
def test_much_more_nonsense(seed, tmp_path):
    """Its runs all read each other's damaged output, which costs far more than in proportion to their number."""
    for one in range(seed, seed + 100):
        print("SEED", one)
        check(fold := fuzzed(one, 1000 if one % 100 == 25 else 300))
    store_and_query([fold], tmp_path / "ledger.duckdb")
