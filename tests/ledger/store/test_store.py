import json
import sqlite3
from decimal import Decimal

import duckdb
import pytest

from tallystick_ledger.client import connection
from tallystick_ledger.errors import LedgerError, QueryError
from tallystick_ledger.store import derived
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.ledger import Limits
from tallystick_schemas import entries
from tests.support import stories
from tests.support.fold import Fold, point


def filled(path):
    store = Store(path)
    store.append([entries.encode(entry) for entry in Fold().send(*stories.story(1, runs=8).events).entries], {"p": 7})
    return store


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = filled(tmp_path_factory.mktemp("store") / "ledger.duckdb")
    yield store
    store.close()


@pytest.mark.parametrize(
    "sql",
    [
        "delete from entry.event",
        "commit; delete from entry.event",
        "select 1; select 2",
        "with gone as (delete from entry.event returning n) from gone",
        "create temp table t as select 1",
        "create table t as pivot runs on job using count(*)",
        "attach ':memory:' as other",
        "set enable_external_access = true",
        "pragma enable_profiling",
        "install httpfs",
        "explain analyze delete from entry.event",
        "from checkpoint()",
        'from system.main."FORCE_CHECKPOINT"()',
        "from enable_logging()",
        "from query('from checkpoint()')",
        "pivot (from checkpoint /* */ ()) on Success using count(*)",
        "from read_text('{file}')",
        "from '{file}'",
        "from glob('{folder}/*')",
        "copy runs to '{file}'",
        "",
    ],
)
def test_a_query_can_only_read_the_ledger(store, tmp_path, sql):
    file = tmp_path / "secret.csv"
    file.write_text("a\n1\n")
    before = store.query("select count(*) from events").rows
    with pytest.raises(QueryError):
        store.query(sql.format(file=file, folder=tmp_path))
    assert (store.query("select count(*) from events").rows, file.read_text()) == (before, "a\n1\n")


@pytest.mark.parametrize(
    "sql",
    [
        "show tables",
        "describe runs",
        "summarize checks",
        "select checkpoint from checks; -- a comment",
        "pivot measures on checkpoint using max(number) group by run",
        "from runs, unnest([1, 2])",
    ],
)
def test_ordinary_queries_pass(store, sql):
    assert store.query(sql).rows


@pytest.mark.parametrize(
    ("sql", "seconds", "message"),
    [
        ("select count(*) from range(10_000_000_000_000) where random() < 0", 0.2, "time limit"),
        ("select length(list(range::varchar || 'padding padding')) from range(100_000_000)", 100, "memory limit"),
        ("select repeat('x', 1_000_000) from range(100)", 100, "larger than the limit"),
        ("select {a: [repeat('x', 1_000_000)]} from range(100)", 100, "larger than the limit"),
    ],
)
def test_limits_stop_a_query_by_name_and_leave_the_ledger_usable(store, sql, seconds, message):
    with pytest.raises(QueryError, match=message):
        store.query(sql, limits=Limits(seconds=seconds))
    store.append([], {"p": 8})
    assert store.query("select count(*) from seals").rows == [[8]]


@pytest.mark.parametrize(("rows", "truncated"), [(5, False), (10**12, True)])
def test_rows_past_the_limit_are_cut_and_said_to_be(store, rows, truncated):
    result = store.query(f"from range({rows})", limits=Limits(rows=5))
    assert (len(result.rows), result.truncated) == (5, truncated)


def test_values_fit_json_without_loss(store):
    sql = "select 12345678901234567890.123456789, 'nan'::double, '2026-01-01 01:00:00+01'::timestamptz, {a: [1]}"
    assert store.query(sql).rows == [
        [Decimal("12345678901234567890.123456789"), "NaN", "2026-01-01T00:00:00.000000Z", {"a": [1]}]
    ]


def test_compacting_and_rebuilding_change_no_view(tmp_path, monkeypatch):
    def views(every):
        monkeypatch.setattr(derived, "_ROWS_BETWEEN_COMPACTIONS", every)
        store, fold = Store(tmp_path / f"{every}.duckdb"), Fold()
        events = stories.disordered(stories.story(2, runs=10).events, 2)[:-10]
        for start in range(0, len(events), 10):
            store.append([entries.encode(entry) for entry in fold.send(*events[start : start + 10]).entries], {})
            fold.entries.clear()
        found = stories.snapshot(lambda sql: store.query(sql).rows)
        store.rebuild()
        assert stories.snapshot(lambda sql: store.query(sql).rows) == found
        store.close()
        return found

    assert views(1) == views(10**9)


def test_a_foreign_record_is_a_stray_and_a_newer_entry_is_refused(tmp_path):
    store = Store(tmp_path / "ledger.duckdb")
    store.append([b"hello\n"], {"p": 1})
    with pytest.raises(LedgerError, match="format 99"):
        store.append([b'{"format":99,"entry":"seal"}'], {"p": 2})
    assert (store.query("select body from strays").rows, store.positions()) == ([["hello\n"]], {"p": 1})
    store.close()


def test_a_ledger_from_before_a_column_was_added_opens_whole(tmp_path):
    filled(tmp_path / "ledger.duckdb").close()
    with duckdb.connect(tmp_path / "ledger.duckdb") as db:
        db.execute("alter table entry.stray drop column sender; update kept.facts set value = '' where name = 'shape'")
    store = Store(tmp_path / "ledger.duckdb")
    assert store.query("select count(sender), (select count(*) from seals) from strays").rows == [[0, 8]]
    store.close()


def newer_ledger(folder):
    with duckdb.connect(folder / "ledger.duckdb") as db:
        db.execute("update kept.facts set value = '99' where name = 'format'")


def newer_state(folder):
    db = sqlite3.connect(folder / "state.sqlite")
    db.execute("pragma user_version = 99")
    db.close()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (newer_ledger, "ledger format 99"),
        (newer_state, "state format 99"),
        (lambda folder: (folder / "ledger.duckdb").unlink(), "entries are missing"),
    ],
)
def test_a_folder_that_cannot_be_trusted_is_refused(tmp_path, damage, message):
    with connection.connect(tmp_path) as ledger:
        ledger.submit([json.dumps(point("a", 1)).encode()])
    damage(tmp_path)
    with pytest.raises(LedgerError, match=message), connection.connect(tmp_path) as ledger:
        ledger.query("from runs")
