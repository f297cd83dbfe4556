"""The follower's rounds, one at a time, on a real broker."""

import json
from contextlib import ExitStack

import pytest

import tallystick
from tallystick.auditing import following
from tallystick.auditing.auditor import Auditor
from tallystick.auditing.sides import Target
from tallystick.auditing.terms import StreamTerms
from tallystick.reconciling.terms import Terms
from tallystick.sources import workspace
from tallystick.sources.files.options import Options
from tallystick.sources.kafka import topic as topics
from tallystick.sources.locations import Url, location_of
from tallystick.streaming.tallies import Sender
from tests.support import postgres
from tests.support.kafka import wait_for
from tests.support.topics import Table, Topic, payment

pytestmark = pytest.mark.integration


@pytest.fixture
def follow(cli):
    """Gives a function that runs rounds until an offset is audited, and returns the records that were named."""
    with ExitStack() as stack:

        def start(topic, location, key="id", settle=None, **more):
            space, source, named = stack.enter_context(workspace.opened()), topics.Topic(Url.of(topic.url)), []
            target, sender = Target(location_of(location), Options(), space), Sender(new_run, "target", topic.dataset)
            for close in (source.close, target.close, sender.end):
                stack.callback(close)
            auditor = Auditor(source, target, StreamTerms(Terms(key=[key], settle=settle), topic.group))
            follower = following.Follower(auditor, sender, {}, lambda tally: named.extend(tally.records), **more)

            def up_to(offset):
                wait_for(lambda: not follower.round() and follower.lanes[0].audited == offset, f"offset {offset}")
                return [(at, change) for at, _, change in named]

            up_to.workspace, up_to.target = space, target
            return up_to

        yield start


def new_run():
    return tallystick.run("copy")


def test_a_table_that_trails_the_commit_is_given_time_to_settle(topic, tmp_path, follow):
    table = Table(tmp_path / "shop.db")
    topic.send(map(payment, range(10)))
    topic.commit(10)
    up_to = follow(topic, table.url, settle=3)
    assert up_to(0) == []
    table.add([payment(id) for id in range(9)])
    assert up_to(10) == [(9, "missing")]


def test_from_now_leaves_out_what_the_group_had_passed(topic, tmp_path, follow):
    topic.send(map(payment, range(10)))
    topic.commit(8)
    up_to = follow(topic, Table(tmp_path / "shop.db").url, from_now=True)
    assert up_to(8) == []
    topic.commit(9)
    assert up_to(9) == [(8, "missing")]


def test_any_text_is_looked_up_as_it_is_spelled(topic, follow):
    names = ["o'brien", "'); drop table t; --", "žluť", None, "", "back\\slash", "lost"]
    with postgres.started() as server:
        server.sql('create table t ("the name" text)')
        up_to = follow(topic, f"{server.url}#t", key="the name")
        for offset, name in enumerate(names):
            topic.send([{"the name": name}])
            if name != "lost":
                server.sql(f"insert into t values ({'null' if name is None else f'$${name}$$'})")
            topic.commit(offset + 1)
            found = up_to(offset + 1)
    assert found == [(6, "missing")]


def test_a_key_that_a_later_round_changes_is_judged_there(broker, tmp_path, follow, monkeypatch):
    monkeypatch.setattr(following, "_OFFSETS_A_ROUND", 1000)
    topic, table = Topic(broker, cleanup_policy="compact"), Table(tmp_path / "shop.db")
    topic.send((payment(n % 700, name=str(n)) for n in range(3500)), key=lambda row: str(row["id"]))
    table.add([payment(n % 700, name=str(n - 700 * (n == 3333))) for n in range(2800, 3500)])
    topic.commit(3500)
    assert follow(topic, table.url)(3500) == [(3333, "changed")]


@pytest.mark.parametrize("kind", ["files", "topic"])
def test_rounds_leave_nothing_behind(topic, broker, tmp_path, follow, kind):
    mirror, folder, kept = Topic(broker), tmp_path / "copy", []
    folder.mkdir()
    up_to = follow(topic, mirror.url if kind == "topic" else folder)
    for start in range(0, 400, 100):
        rows = [payment(id) for id in range(start, start + 100)]
        topic.send(rows)
        mirror.send(rows[1:])
        (folder / f"{start}.jsonl").write_text("\n".join(map(json.dumps, rows[1:])))
        topic.commit(start + 100)
        found = up_to(start + 100)
        held = up_to.workspace.fetch("select count(*) from duckdb_tables()")
        kept.append((held, len(list(up_to.workspace.folder.rglob("*")))))
    assert found == [(start, "missing") for start in range(0, 400, 100)]
    assert kept[1] == kept[-1]
    if kind == "topic":
        assert up_to.workspace.fetch(f"from {up_to.target.source.records.table}") == []
