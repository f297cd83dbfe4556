"""What each earlier format left behind opens whole, and work goes on from it."""

import base64
import json
import lzma
import os
import signal
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing

import duckdb
import pytest

from tallystick.delivery import Outbox, open_transport
from tallystick.settings import resolve_url
from tallystick_ledger.store import by_table
from tallystick_ledger.store.database import Store
from tallystick_schemas import entries, formats
from tallystick_schemas.formats import Upgrade
from tallystick_stream.fold import state
from tallystick_stream.fold.runs import stage as runs
from tallystick_stream.fold.subjects import shard as subjects
from tallystick_stream.kafka.layout import read_plan
from tallystick_stream.kafka.topics import Topics
from tallystick_stream.sqlite_state import Disk
from tests.compatibility.sample import STORED, views
from tests.support.fold import Fold
from tests.support.loads import LOSS, load
from tests.support.parts import ROOT

SAMPLES = pytest.mark.parametrize("sample", sorted(STORED.iterdir()), ids=lambda path: path.name)
LAST_STEPS = [
    {"type": "checkpoint", "run": "open", "name": "second", "measures": {"count": 6}},
    {"type": "end", "run": "open", "emitters": {}},
]


def lost(stored, found):
    """Later releases may add columns and rows, and may take none away."""
    return {
        view: missing
        for view, rows in stored.items()
        if (missing := [row for row in rows if not any(row.items() <= other.items() for other in found[view])])
    }


@pytest.fixture
def unpacked(sample, tmp_path):
    with tarfile.open(sample / "folders.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return json.loads((tmp_path / "expected.json").read_text())


@pytest.fixture
def dump(sample):
    found = json.loads(lzma.decompress((sample / "topics.json.xz").read_bytes()))

    def records(*names):
        for topic, partition, key, value, headers in found["records"]:
            if (name := topic.removeprefix("stored.")) in names:
                parts = [None if part is None else base64.b64decode(part) for part in (key, value)]
                yield name, partition, *parts, [(header, base64.b64decode(text)) for header, text in headers]

    return found["views"], records


@SAMPLES
def test_a_folder_opens_whole_and_its_inbox_and_open_run_go_on(unpacked, cli, tmp_path):
    assert all(unpacked["views"].values())
    assert lost(unpacked["views"], views(cli.rows)) == {}
    assert [row["change"] for row in cli.json("diff", "in the inbox", "in", "out")] == ["missing"]
    assert cli.json("diff", "folded", "in", "out") == cli.json("diff", "in the inbox", "in", "out")
    repeat = next(row["body"] for row in unpacked["views"]["events"] if row["run"] == "leak")
    cli.emit(*LAST_STEPS, repeat)
    assert cli.rows("select expected, actual from checks where run = 'open'") == [("7", "6")]
    assert cli.rows("select kind from strays") == [("rejected",)]
    assert cli("verify", "--since", tmp_path / "heads").status == 0
    assert cli("verify", tmp_path / "evidence.zip").status == 0


@SAMPLES
def test_every_stored_value_of_the_state_decodes(unpacked, dump, cli):
    """A class with no `tag` is stored under its name, so renaming one breaks only the values that hold it."""
    with closing(Disk(cli.folder / "state.sqlite", durable=False)) as disk:
        stored = list(disk.items())
    stored += [(key, value) for _, _, key, value, _ in dump[1]("internal.runs-state", "internal.subjects-state")]
    for space, values in ((b"r", runs.Stored), (b"s", subjects.Stored)):
        reader = state.State(disk, space, values)
        groups = [
            (key, value) for key, value in stored if key[:2] == space + b"g" and value not in (None, state._SPILLED)
        ]
        assert groups
        for key, value in groups:
            (reader.decode_value if state._WITHIN in key else reader.decode_group)(value)


@SAMPLES
def test_an_old_folder_can_be_redacted_and_pruned(unpacked, cli):
    present = "select dataset, trust from datasets union all select alert, state from alerts where state != 'resolved'"
    before = sorted(cli.rows(present))
    for command in (["redact", "leak", "--reason", "personal data"], ["prune", "--before", "0s"], ["verify"]):
        assert (outcome := cli(*command)).status == 0, outcome
    assert sorted(cli.rows(present)) == before


@SAMPLES
def test_old_content_is_unchecked_until_it_is_accepted_and_the_upgrade_raises_nothing(unpacked, cli):
    assert cli("gate", "--dataset", "orders_1").status == 3
    assert cli("ack", "--accept", "--dataset", "orders_1", "--reason", "from before").status == 0
    assert cli("gate", "--dataset", "orders_1").status == 0
    assert cli.rows("select run from alert_history where run != 'in the inbox' order by run") == [
        ("folded",),
        ("leak",),
    ]
    assert cli("ack", "--accept", "--job", "leaky", "--reason", "from before").status == 0
    assert cli.rows("select state from alerts where job = 'leaky'") == [("resolved",)]


def test_content_with_no_trust_recorded_is_broken_if_its_runs_were(tmp_path):
    fold = Fold().send(*LOSS, *load("load/2", 10, 5, 5, "appends"), *load("j/1", 0, 5, 4, dataset="b"))
    fold.send(*load("j/2", 10, 5, 5, dataset="b"), *load("k/1", 0, 5, 5, dataset="c", outcome="failed"))
    with closing(Store(tmp_path / "ledger.duckdb")) as store:
        store.append([entries.encode(e) for e in fold.entries if e.entry not in ("trust", "failure")], {})
        found = store.rows("select dataset, trust from datasets order by dataset")
    assert found == [["a", "broken"], ["b", "unchecked"], ["c", "broken"]]


@SAMPLES
def test_an_outbox_is_found_and_delivered_once(unpacked, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TALLYSTICK_OUTBOX", str(tmp_path / "outbox"))
    outbox = Outbox(resolve_url(unpacked["outbox_url"]))
    with closing(open_transport(resolve_url(cli.folder))) as transport:
        assert [sum(outbox.deliver_backlog(transport)) for _ in range(2)] == [4, 0]
    assert cli.rows("select verdict, complete from runs where run = 'in the outbox'") == [("unbalanced", True)]


@SAMPLES
def test_the_fold_goes_on_from_the_state_topics(dump):
    _, records = dump
    assert read_plan([value for _, _, _, value, _ in records("internal.layout")], Topics("stored")).partitions == 4
    fold = Fold(forgetful=True)
    for _, _, key, value, _ in records("internal.runs-state", "internal.subjects-state"):
        fold.store.apply({key: value})
    fold.commit().send(*LAST_STEPS, tick=False)
    assert [(check.expected, check.actual) for check in fold.all("check")] == [("7", "6")]
    assert fold.versions("half") == [("committed", 7)]


def _restore(stack, records):
    producer = stack.producer()
    for name, partition, key, value, headers in records:
        producer.produce(stack.topic(name), value, key, partition, headers=headers)
    assert producer.flush(60) == 0


@SAMPLES
@pytest.mark.integration
def test_a_new_server_follows_the_entry_topics(dump, unstarted_stack):
    stored, records = dump
    unstarted_stack.start_worker().wait()
    unstarted_stack.worker.stop()
    _restore(unstarted_stack, records("runs", "progress", "datasets", "alerts", "strays"))
    unstarted_stack.start_server().wait("/healthz")
    unstarted_stack.wait_for(lambda: lost(stored, views(unstarted_stack.sql)) == {}, "every row")


@SAMPLES
@pytest.mark.integration
def test_the_events_topic_folds_to_the_same_seals(dump, unstarted_stack):
    stored, records = dump
    _restore(unstarted_stack.start(), records("events"))
    seals = sorted([row["run"], row["verdict"], row["root"]] for row in stored["seals"])
    query = "select run, verdict, root from seals"
    unstarted_stack.wait_for(lambda: sorted(map(list, unstarted_stack.sql(query))) == seals, "the same seals")


@SAMPLES
def test_the_entry_topics_are_upgraded_as_they_are_stored(dump, tmp_path, monkeypatch):
    stored, records = dump
    reworded = Upgrade(
        "made up", record=lambda entry: entry | {"reason": "new"} if entry["entry"] == "stray" else entry
    )
    monkeypatch.setattr(formats, "ENTRY", formats.Format("entry", [*formats.ENTRY.upgrades, reworded]))
    monkeypatch.setattr(by_table, "_KINDS", {})
    monkeypatch.setattr(by_table, "_OF_NO_RUN", b'{"format":%d,"entry":"event","run":null,' % formats.ENTRY.current)
    with closing(Store(tmp_path / "ledger.duckdb")) as store:
        store.append([value for *_, value, _ in records("runs", "progress", "datasets", "alerts", "strays")], {})
        found = views(lambda sql: store.query(sql).rows)
    assert lost(stored | {"strays": [row | {"reason": "new"} for row in stored["strays"]]}, found) == {}
    assert len(found["strays"]) == len(stored["strays"])


def _next_release(*arguments, **settings):
    command = [sys.executable, "-m", "tests.compatibility.next_format", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | settings, cwd=ROOT, capture_output=True, text=True, check=False)


@SAMPLES
def test_a_kill_in_the_middle_of_each_upgrade_loses_nothing(unpacked, cli, tmp_path):
    for table in ("kept.next", "next_state", "next_log"):
        assert _next_release("verify", KILL_AT=f"insert into {table} values (1)").returncode == -signal.SIGKILL
    verified = _next_release("verify", "--since", tmp_path / "heads")
    assert verified.returncode == 0, verified
    with duckdb.connect(cli.folder / "ledger.duckdb", read_only=True) as db:
        assert db.execute("from kept.next").fetchall() == [(1,), (2,)]
        assert lost(unpacked["views"], views(lambda sql: db.execute(sql).fetchall())) == {}
    for name, table in (("state.sqlite", "next_state"), ("audit.sqlite", "next_log")):
        with closing(sqlite3.connect(cli.folder / name)) as db:
            assert db.execute(f"select * from {table}").fetchall() == [(1,), (2,)]
    refused = cli("runs")
    assert (refused.status, f"ledger format {formats.LEDGER.current + 1}" in refused.err) == (2, True)
