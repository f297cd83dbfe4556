"""`reconcile` of a topic on a real broker, with faults planted in its copy."""

import base64
import json
from types import SimpleNamespace

import pytest

from tallystick.auditing import once
from tests.support import postgres
from tests.support.kafka import wait_for
from tests.support.secured_kafka import signing_in
from tests.support.topics import Table, Topic, payment

pytestmark = pytest.mark.integration

RANGES = "select from_offset, to_offset, state from spans order by lane, 1"


def payments(start, end):
    return [payment(id) for id in range(start, end)]


def test_lag_is_no_loss_and_the_group_is_left_alone(topic, table, audit, cli):
    topic.send(payments(0, 2500))
    table.add(payments(0, 2300))
    topic.commit(2200)
    assert audit(topic, table) == (0, [])
    assert "audited offsets 0 to 2199; 300 not committed yet" in audit.said
    assert topic.commits() == {0: 2200}
    assert cli.rows(RANGES) == [(0, 2200, "audited")]
    assert cli.rows("from alerts") == []
    for subject in (["copy"], ["--dataset", topic.dataset]):
        passed = cli("gate", *subject)
        assert (passed.status, "audited up to offset 2199" in passed.out) == (0, True), passed


def test_each_fault_is_named_and_a_recount_ends_only_its_own(topic, table, audit, cli):
    rows = payments(100, 2600)
    topic.send(rows)
    topic.commit(2500)
    table.add(rows)
    table.add([rows[8], rows[2100]], [8, 2100])
    table.run("delete from payments where id in (107, 109)")
    table.run("update payments set amount = amount + 0.01 where id = 1600")
    found = [("107", "missing"), ("109", "missing"), ("1600", "changed", "amount")]
    assert audit(topic, table) == (1, [*found, ("108", "duplicated"), ("2200", "duplicated")])
    assert [row for row in cli.rows(RANGES) if row[2] != "audited"] == [
        (7, 10, "lost"),
        (1500, 1501, "lost"),
        (2100, 2101, "duplicated"),
    ]
    (first,) = cli.rows("select message from alert_failures where message like '%107%'")[0]
    assert "partition 0, offsets 7 to 9, written 20" in first
    assert "2 missing at offsets 7, 9 (keys 107, 109)" in first
    assert ("107", "missing") in cli.rows("select key, change from records")
    assert cli("gate", "copy").status == 1

    assert audit(topic, table, "--duplicates", "allow")[0] == 1
    table.add([rows[7], rows[9]], [7, 9])
    assert audit(topic, table, "--again", "0:7-9", "--duplicates", "allow") == (0, [("108", "duplicated")])
    assert cli.rows("select rule, state, open_failures from alerts") == [("dataset_mismatch", "firing", 1)]
    assert cli("gate", "copy").status == 1
    table.run(f"update payments set amount = {rows[1500]['amount']} where id = 1600")
    assert audit(topic, table, "--again", "0:1500-1500") == (0, [])
    assert cli.rows("select state from alerts") == [("resolved",)]
    assert cli("gate", "copy").status == 0
    assert cli("verify").status == 0


def test_a_row_that_comes_during_the_wait_is_no_loss(topic, tmp_path, audit, monkeypatch):
    table = Table(tmp_path / "shop.db")
    topic.send(payments(0, 3))
    topic.commit(3)
    table.add([payment(0)])
    monkeypatch.setattr(once, "time", SimpleNamespace(sleep=lambda seconds: table.add([payment(1)])))
    assert audit(topic, table, "--settle", "30s") == (1, [("2", "missing")])


def test_two_wrong_copies_are_no_duplicate(topic, table, audit):
    topic.send(payments(0, 2))
    topic.commit(2)
    table.add([payment(0), payment(1, name="x"), payment(1, name="x")], [0, 1, 1])
    assert audit(topic, table, "--duplicates", "allow") == (1, [("1", "changed", "name")])


def test_aborted_records_and_markers_count_nothing(topic, table, audit):
    producer = topic.producer(**{"transactional.id": topic.name})
    producer.init_transactions(60)
    offsets = []
    for start, end in ((0, producer.commit_transaction), (10, producer.abort_transaction), (20, None)):
        producer.begin_transaction()
        offsets.append(topic.send(payments(start, start + 10), producer=producer))
        (end or producer.commit_transaction)(60)
    producer.begin_transaction()
    topic.send(payments(30, 40), producer=producer)
    table.add(payments(0, 10) + payments(20, 30), offsets[0] + offsets[2])
    topic.commit(offsets[2][-1] + 1)
    wait_for(lambda: audit(topic, table) == (0, []) and "20 records" in audit.said, lambda: audit.said, seconds=30)
    table.add([payment(13)], [offsets[1][3]])
    assert audit(topic, table) == (1, [("13", "extra")])


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_a_compressed_topic_is_read(topic, cli, codec):
    topic.send(payments(0, 300), producer=topic.producer(**{"compression.type": codec, "linger.ms": 200}))
    assert "300" in cli("measure", topic.url).out


def test_records_that_expired_after_they_arrived_are_no_loss(topic, table, audit):
    topic.send(payments(0, 100))
    table.add(payments(0, 100))
    topic.commit(100)
    topic.expire(70)
    assert audit(topic, table) == (0, [])


def test_records_that_expire_under_the_consumer_are_never_green(topic, table, audit, cli):
    topic.send(payments(0, 100))
    table.add(payments(0, 50))
    topic.commit(50)
    topic.expire(70)
    assert audit(topic, table) == (3, [])
    assert "offsets 50 to 69: unchecked, as they expired before the group had committed them" in audit.said
    table.add(payments(70, 100), range(70, 100))
    topic.commit(100)
    audit(topic, table)
    assert cli.rows(RANGES) == [(50, 70, "lost" if table.placed else "unchecked"), (70, 100, "audited")]
    assert cli("gate", "copy").status == (1 if table.placed else 3)
    assert cli("ack", "--accept", "--dataset", topic.dataset, "--reason", "sent again by hand").status == 0
    assert "sent again by hand" in (passed := cli("gate", "--dataset", topic.dataset)).out
    assert passed.status == 0


def test_a_compacted_topic_is_the_latest_state_of_each_key(broker, tmp_path, audit):
    topic, table = Topic(broker, cleanup_policy="compact"), Table(tmp_path / "shop.db")
    topic.send([*payments(0, 6), payment(1, name="new"), payment(2, name="new")], key=lambda row: str(row["id"]))
    topic.send([None], key="3")
    topic.send([None], key="4")
    topic.commit(10)
    topic.send([payment(5, name="ahead of the commit")], key="5")
    table.add([payment(0), payment(1, name="new"), payment(2), payment(4), payment(5, name="ahead of the commit")])
    assert audit(topic, table) == (1, [("4", "extra"), ("2", "changed", "name")])


def test_what_compaction_may_have_removed_is_unchecked(broker, tmp_path, audit):
    eager = {"segment_ms": 100, "min_cleanable_dirty_ratio": 0.0, "min_compaction_lag_ms": 1}
    topic, table = Topic(broker, cleanup_policy="compact", **eager), Table(tmp_path / "shop.db", placed=True)
    topic.send(payments(0, 10), key="same")
    topic.commit(10)
    table.add(payments(5, 10), range(5, 10))

    def is_compacted():
        topic.send([payment(99)], key="other")  # The segment that is being written is never cleaned.
        return audit(topic, table)[0] == 3

    wait_for(is_compacted, lambda: audit.said, every=0.5)
    assert "compaction may have removed records" in audit.said


def change(op, before, after):
    return {"op": op, "before": before, "after": after, "source": {"connector": "postgresql"}, "ts_ms": 1}


def test_debezium_is_unwrapped_with_or_without_a_group(topic, tmp_path, audit, cli):
    table, toasted = Table(tmp_path / "shop.db"), payment(3, name="__debezium_unavailable_value")
    events = [change("r", None, row) for row in payments(0, 4)]
    events += [change("u", payment(1), payment(1, name="new")), change("d", {"id": 2}, None), None]
    topic.send(events)
    table.add([payment(0), payment(1, name="new"), payment(3)])
    assert cli("reconcile", topic.url, table.url, "--key", "id").status == 0
    topic.send([change("u", None, toasted)])
    topic.commit(8)
    assert audit(topic, table) == (0, [])
    table.add([payment(2)])
    table.run("update payments set name = 'old' where id = 1")
    assert audit(topic, table) == (1, [("2", "extra"), ("1", "changed", "name")])


def test_connects_decimals_and_times_meet_their_columns_in_postgresql(broker, audit):
    def field(name, logical=None, **more):
        return {"field": name} | ({"name": logical} if logical else {}) | more

    fields = [
        field("id"),
        field("amount", "org.apache.kafka.connect.data.Decimal", parameters={"scale": "2"}),
        field("day", "io.debezium.time.Date"),
        field("at", "io.debezium.time.MicroTimestamp"),
    ]
    id, rest = "5f0c1f0e-0000-4000-8000-000000000001", {"day": 20454, "tags": {"b": 1.5, "a": [1]}}
    row = {"id": id, "amount": base64.b64encode((-1250).to_bytes(2, signed=True)).decode(), "at": 1767225600000001}
    with_schema, bare = Topic(broker), Topic(broker)
    with_schema.send(
        [{"schema": {"fields": [field("after", fields=fields)]}, "payload": change("c", None, row | rest)}]
    )
    bare.send([row | rest | {"amount": -12.5}])
    with postgres.started() as server:
        server.sql(
            "create table t (id uuid, amount numeric(9, 2), day date, at timestamptz, tags jsonb, never text);"
            f"insert into t values ('{id}', -12.5, '2026-01-01', '2026-01-01 00:00:00.000001Z', "
            """'{"a": [1], "b": 1.5}')"""
        )
        for topic in (with_schema, bare):
            topic.commit(1)
            assert audit(topic, f"{server.url}#t") == (0, []), audit.said
        server.sql("update t set amount = 12.5")
        assert audit(bare, f"{server.url}#t", "--again", "0:0-0") == (1, [(id, "changed", "amount")])


@pytest.mark.parametrize(
    ("value", "named"),
    [(b"\0\0\0\0\x07\x02\x04", "Avro"), (b"\x08\x96\x01", "Protobuf"), (b"<a/>", "XML"), (b"1,2", "not JSON")],
)
def test_another_encoding_is_refused_by_name(topic, tmp_path, audit, value, named):
    topic.send([value] * 3)
    topic.commit(3)
    assert audit(topic, Table(tmp_path / "shop.db"))[0] == 2
    assert named in audit.said


def test_a_bad_value_among_good_ones_is_unchecked(topic, table, audit, cli):
    topic.send([payment(0), b'{"id": 1, "amou', b"\0\0\0\0\x07" + json.dumps(payment(2)).encode(), None])
    topic.commit(4)
    table.add([payment(0), payment(2)], [0, 2])
    assert audit(topic, table) == (3, [])
    assert cli.rows(RANGES) == [(0, 1, "audited"), (1, 2, "unchecked"), (2, 4, "audited")]


def test_a_repeated_key_is_unchecked_until_latest_settles_it(topic, tmp_path, audit):
    table = Table(tmp_path / "shop.db")
    topic.send([payment(0), payment(0, name="new")])
    topic.commit(2)
    table.add([payment(0, name="new")])
    assert audit(topic, table) == (3, [])
    assert "--latest" in audit.said
    assert audit(topic, table, "--latest") == (0, [])


def test_a_column_on_one_side_is_unchecked_until_it_is_settled(topic, tmp_path, audit):
    table = Table(tmp_path / "shop.db", columns="id integer, total real, name text, loaded text")
    topic.send(payments(0, 4))
    topic.commit(4)
    table.add([payment(id, loaded="today") for id in (0, 2)])
    terms = ["--rename", "amount=total", "--where", "id % 2 = 0"]
    assert audit(topic, table, *terms) == (3, [])
    assert "only the target has loaded" in audit.said
    assert audit(topic, table, *terms, "--ignore", "loaded") == (0, [])


def test_files_and_another_topic_are_targets(topic, broker, tmp_path, audit, cli):
    topic.send(payments(0, 50))
    topic.commit(50)
    copied = [row for row in payments(0, 50) if row["id"] != 7]
    file, mirror = tmp_path / "copy.jsonl", Topic(broker, partitions=2)
    file.write_text("\n".join(map(json.dumps, copied)))
    mirror.send(copied[:20], partition=1)
    mirror.send(copied[20:])
    for target in (file, mirror.url):
        assert audit(topic, target) == (1, [("7", "missing")])
    assert cli("reconcile", file, mirror.url, "--key", "id").status == 0


def test_mistakes_are_named(topic, tmp_path, audit, cli):
    table = Table(tmp_path / "shop.db")
    topic.send(payments(0, 2))
    assert audit(topic, table) == (3, [])
    assert "has committed past none" in audit.said
    topic.commit(2)
    for more, words in [
        (["--key", "idd"], "Did you mean 'id'"),
        (["--position", "p,o"], "no column 'p'"),
        (["--again", "0:5-9"], "only lag"),
        (["--again", "7:0-1"], "no lane 7"),
        (["--port", "9"], "goes with --follow"),
        (["-m", "count"], "--columns"),
    ]:
        assert (audit(topic, table, *more)[0], words in audit.said) == (2, True), audit.said
    assert "There is no topic" in cli("reconcile", topic.url + "x", table.url, "--key", "id", "--group", "g").err


def test_it_signs_in_as_the_rest_of_the_product_does(keys, addresses, tmp_path, monkeypatch, audit):
    topic, table = Topic(addresses["PLAINTEXT"]), Table(tmp_path / "shop.db")
    topic.send(payments(0, 2))
    topic.commit(2)
    table.add([payment(0)])
    settings = signing_in(keys, addresses, "SCRAM-SHA-512")
    topic.url = f"kafka://{settings.pop('address')}#{topic.name}"
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    assert audit(topic, table) == (1, [("1", "missing")])
