"""The gate answers for the moment it was called, on a folder with and without a server."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tallystick.delivery import spool
from tallystick_ledger.cli.commands import gate
from tallystick_ledger.ingest import host as hosts
from tallystick_ledger.ingest.embedded.host import EmbeddedHost
from tallystick_ledger.ingest.source import FED_BY, topics_of
from tallystick_ledger.store.database import Store
from tallystick_ledger.store.folder import Folder
from tests.stream.kafka.runs import whole
from tests.support.served import serving


def leave_in_inbox(folder, events):
    with closing(spool.Writer(folder / "inbox")) as writer:
        for event in events:
            writer.append(json.dumps(event).encode())


@pytest.fixture
def host(tmp_path):
    with closing(Store(Folder(tmp_path).database)) as store:
        running = EmbeddedHost(store, Folder(tmp_path))
        running.start()
        yield running, store
        running.stop()


def test_a_loss_that_is_still_in_the_inbox_shuts_the_gate(cli):
    cli.emit(*whole("good-1"))
    assert cli("gate", "--dataset", "orders").status == 0
    leave_in_inbox(cli.folder, whole("bad-1", lost=3))
    assert cli("gate", "--dataset", "orders").status == 1


def test_so_it_does_behind_a_server(cli):
    with serving(cli.folder) as server:
        for number, url in enumerate([cli.folder, server.url]):
            server.send(whole(f"good-{number}"))
            assert cli("gate", "--dataset", "orders", "--partition", number, "--url", url).status == 0
            leave_in_inbox(cli.folder, whole(f"bad-{number}", lost=3))
            assert cli("gate", "--dataset", "orders", "--partition", number, "--url", url).status == 1
        assert server.http.get("/api/v1/folded").json()["folded"] is True
        assert server.http.get("/api/v1/folded?wait=31").status_code == 400


def test_a_folder_that_kafka_feeds_knows_nothing_while_its_server_is_down(cli):
    cli.emit(*whole("good-1"))
    with closing(Store(Folder(cli.folder).database)) as store:
        store.set_fact(FED_BY, topics_of("tallystick"))
    outcome = cli("gate", "good-1", "--allow-unchecked")
    assert outcome.status == 3
    assert "its server is not running" in outcome.out


def test_a_fold_that_is_stuck_is_reported_and_then_waited_for(host, tmp_path, monkeypatch):
    running, store = host
    monkeypatch.setattr(hosts, "_MOST_BEHIND_SECONDS", 0.2)
    with closing(sqlite3.connect(Folder(tmp_path).state, timeout=60)) as other, ThreadPoolExecutor() as pool:
        other.execute("begin immediate")
        leave_in_inbox(tmp_path, whole("waiting-1"))
        moment, behind = running.await_fold(0.3)
        assert "behind" in behind
        assert running.problem() is not None
        waiting = pool.submit(running.await_fold, 60, moment)
        other.rollback()
        assert waiting.result() == (moment, None)
    assert store.query("select run from seals").rows == [["waiting-1"]]


def test_a_server_that_cannot_fold_keeps_the_gate_shut(cli, monkeypatch):
    monkeypatch.setattr(gate, "_FOLD_SECONDS", 0.3)
    with serving(cli.folder) as server:
        server.send(whole("good-1"))
        with closing(sqlite3.connect(Folder(cli.folder).state, timeout=60)) as other:
            other.execute("begin immediate")
            leave_in_inbox(cli.folder, whole("bad-1", lost=3))
            outcome = cli("gate", "--dataset", "orders", "--allow-unchecked")
        assert outcome.status == 3
        assert "may not have been checked yet" in outcome.out
        assert cli("gate", "--dataset", "orders", "--wait", 60).status == 1
