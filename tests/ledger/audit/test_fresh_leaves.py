"""Leaves that are hashed as their entries are stored must be those that `verify` makes from the stored rows."""

import json
import random
from contextlib import closing

import pytest

from tallystick_ledger.audit import log
from tallystick_ledger.store import fresh_leaves
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.entry_lines import EntryLines
from tallystick_ledger.store.tables import tables
from tallystick_schemas import entries, formats, merkle
from tests.support import stories
from tests.support.fold import Fold

LETTERS = [*map(chr, range(0x21)), *'"\\/\x7f\x80é\u2028\uffff😀', "\\u001f", "\\\x1f", "null"]
TIMES = ["2024-02-29T23:59:59.999999Z", "0001-01-01T00:00:00.000000Z", "9999-12-31T00:00:00.000010Z"]
ODD = {
    "varchar": [7, {"a": 1}],
    "varchar[]": ["a", [1], [None]],
    "boolean": [1, "true"],
    "bigint": [2**63, "7", 1.5, True],
    "json": ["a", {"a": 1e100}, {"a": None}, []],
    "timestamp": [
        "2023-02-29T00:00:00.000000Z",
        "0000-01-01T00:00:00.000000Z",
        "2026-01-01T24:00:00.000000Z",
        "2026-01-01T00:00:60.000000Z",
        "2026-01-01T00:00:00Z",
        "2026-01-01T00:00:00.000000+01:00",
        "",
    ],
}


def stored(store):
    source, last = EntryLines(store), store.last_entry
    seals = [(seal.n, seal.run, seal.leaf) for seal in source.seals(0, last, source.reach(0, last))]
    return seals, list(source.journal_digests(0, last))


def assert_logged_as_stored(folder, store):
    seals, journal = stored(store)
    with log.opened(folder, store) as logs:
        logged = [[leaf[:3] for leaf in logs.leaves(name, 0, store.last_entry)] for name in log.NAMES]
    assert logged == [[(n, run, merkle.leaf_hash(leaf)) for n, run, leaf in seals], journal]


def usual(rng, kind):
    def text():
        return "".join(rng.choices(LETTERS, k=rng.randrange(6)))

    return {
        "varchar": text(),
        "varchar[]": [text() for _ in range(rng.randrange(3))],
        "boolean": rng.random() < 0.5,
        "bigint": rng.choice([0, -1, 2**63 - 1, -(2**63)]),
        "timestamp": rng.choice(TIMES),
        "json": {text(): rng.choice([[text()], []]) for _ in range(rng.randrange(3))},
    }[kind]


def line(table, **values):
    return json.dumps({"format": formats.ENTRY.current, "entry": table, **values}, separators=(",", ":")).encode()


def folded(seed):
    found = Fold().send(*stories.disordered(stories.story(seed, runs=12).events, seed)).entries
    return list(map(entries.encode, found))


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "ledger.duckdb")) as store:
        yield store


def test_any_text_in_any_table_is_hashed_as_it_is_stored(store):
    rng, lines = random.Random(1), []
    for number in range(40):
        for table in entries.MODELS:
            values = {name: usual(rng, kind) for name, kind in tables()[table].columns.items() if rng.random() < 0.8}
            of_run = {"run": f"r{number}", "scope": rng.choice(["run", "job", None]), "events": 1}
            lines.append(line(table, **values | of_run))
    store.append(lines, {})
    assert store.fresh_leaves.take() == (0, len(lines), *stored(store))


def test_a_value_that_duckdb_may_spell_otherwise_is_read_back(store):
    columns = {"varchar": "run", "varchar[]": "missing", "boolean": "skipped", "bigint": "reads"}
    columns |= {"json": "frames", "timestamp": "sealed"}
    for kind, values in ODD.items():
        for value in values:
            odd = line("seal", **{"run": "r", "events": 0, columns[kind]: value})
            store.append([odd], {})
            assert store.fresh_leaves.take().after == store.last_entry, odd


def test_what_the_fold_puts_out_is_never_read_back(store):
    lines = folded(1)
    for start in range(0, len(lines), 50):
        store.append(lines[start : start + 50], {})
    assert store.fresh_leaves.take() == (0, len(lines), *stored(store))


@pytest.mark.parametrize("seed", range(3))
def test_the_logs_are_the_same_across_restarts_odd_entries_and_limits(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(fresh_leaves, "_MOST_ENTRIES", 90)
    monkeypatch.setattr(fresh_leaves, "_MOST_OF_OPEN_RUNS", 150)
    rng, lines, store = random.Random(seed), folded(seed), Store(tmp_path / "ledger.duckdb")
    while lines:
        size, chance = rng.randrange(1, 40), rng.random()
        store.append(lines[:size] + [line("check", scope="job", received="2026-01-01")] * (chance < 0.1), {})
        del lines[:size]
        if chance > 0.9:
            store.close()
            store = Store(tmp_path / "ledger.duckdb")
        elif chance > 0.6:
            with log.opened(tmp_path, store):
                pass
    assert_logged_as_stored(tmp_path, store)
    store.close()
