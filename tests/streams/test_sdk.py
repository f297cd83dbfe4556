"""`tallystick.stream`: with plain messages into a folder, and the two examples on a real broker."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal
from types import SimpleNamespace

import pytest

import tallystick
from tallystick.streaming import tallies
from tallystick.testing import capture
from tests.support.kafka import wait_for
from tests.support.topics import payment

RANGES = "select from_offset, to_offset, state from spans order by lane, 1"


def message(offset, value=None):
    data = json.dumps(payment(offset)).encode() if value is None else value
    return SimpleNamespace(topic="payments", partition=0, offset=offset, timestamp=1767225600000 + offset, value=data)


def stream(**options):
    usual = {"reads": "kafka:payments", "measures": ["count", "sum(amount)"], "key": "id", "every": 3600}
    return tallystick.stream("copy", **usual | options)


def test_only_what_is_committed_is_sent_and_a_loss_is_named(cli):
    with stream() as audit:
        for offset in range(900, 2500):
            row = None if offset == 1007 else payment(offset, amount=0) if offset == 1009 else payment(offset)
            audit.add(message(offset), row=row)
        audit.committed(message(2099))
    assert cli.rows(RANGES) == [(900, 1000, "audited"), (1000, 2000, "lost"), (2000, 2100, "audited")]
    ((said,),) = cli.rows("select message from alerts")
    assert "1 missing at offset 1007 (key 1007), 1 changed at offset 1009 (key 1009)" in said
    assert "written 2026-01-01T00:00:01Z" in said
    assert "Spans of a stream that are not listed: 2." in cli("show", "copy").out
    assert "records of kafka:payments did not arrive" in cli("plan").out


def test_a_rebalance_counts_each_position_once(cli):
    with stream() as first, stream() as second:
        for offset in range(80):
            first.add(message(offset))
        first.committed({_Partition(): 50})
        first.revoked([_Partition()])
        first.committed(message(79))
        for offset in (51, 50, *range(52, 100)):
            second.add(message(offset))
        second.committed([message(99)])
    assert cli.rows(RANGES) == [(0, 100, "audited")]


class _Partition(SimpleNamespace):
    topic, partition, __hash__ = "payments", 0, object.__hash__


@pytest.mark.parametrize(("rule", "alerts"), [(None, []), ("forbid", [("dataset_mismatch",)])])
def test_a_copy_is_counted_apart(cli, rule, alerts):
    with stream(duplicates=rule) as audit:
        for offset in (0, 1, 1, 2):
            audit.add(message(offset))
        audit.committed(message(2))
    assert (cli.rows(RANGES), cli.rows("select rule from alerts")) == ([(0, 3, "duplicated")], alerts)


@pytest.mark.parametrize(
    ("offsets", "value", "measure", "reason"),
    [
        ((0, 2), None, "count", "stepped over"),
        ((0, 1, 2), None, "sum(amuont)", "no record has had a field amuont"),
        ((0, 1, 2), b"\0\0\0\0\1\2", "count", "Avro"),
    ],
)
def test_what_it_cannot_know_is_unchecked(cli, offsets, value, measure, reason):
    with stream(measures=measure) as audit:
        for offset in offsets:
            audit.add(message(offset, value), row=payment(offset))
        audit.committed(message(2))
    ((state, said),) = cli.rows("select state, reason from spans")
    assert (state, reason in said) == ("unchecked", True)
    assert cli("gate", "copy").status == 3


def test_a_row_in_the_jobs_own_types_agrees_with_its_json():
    value = b'{"id": 1, "amount": 0.10, "fee": "1.50", "at": "2026-01-01T01:00:00+01:00", "card": {"ok": true}}'
    row = SimpleNamespace(id=1, amount=0.1, fee=Decimal("1.5"), at=datetime(2026, 1, 1, tzinfo=UTC), card={"ok": True})
    with capture() as captured, stream(measures=["sum(fee)", "fingerprint(id,amount,at,card.ok,card)"]) as audit:
        audit.add(message(0, value), row=row)
        audit.skip(message(1))
        audit.add(message(2, b"\1"), row=row, value=row)
        audit.committed(message(2))
    captured.assert_balanced()
    assert [check.actual for check in captured.checks][:2] == ["2", "3.0"]


def test_another_sender_can_count_the_source_and_its_sketch_names_the_key(cli):
    pandas = pytest.importorskip("pandas")
    with tallystick.run("produce") as run:
        span = {"lane": "payments/0", "from": 0, "to": 5}
        frame, key = pandas.DataFrame({"id": range(5)}), tallystick.Key("id", mode="int")
        run.checkpoint("sent", frame, key=key, appends="kafka:payments", span=span)
    with stream(measures="count", key=key, counts_source=False) as audit:
        for offset in (0, 1, 2, 4):
            audit.add(message(offset))
        audit.committed(message(4))
    assert cli.rows("select key, change from records") == [("3", "missing")]
    assert cli.rows("from versions") == []


def test_runs_rotate_and_a_stop_is_no_failure(cli, monkeypatch):
    monkeypatch.setattr(tallies, "_SPANS_A_RUN", 2)
    with pytest.raises(KeyboardInterrupt), stream() as audit:
        for offset in range(4500):
            audit.add(message(offset))
        audit.committed(message(4499))
        raise KeyboardInterrupt
    assert cli.rows("select outcome, verdict, complete from runs") == [("succeeded", "balanced", True)] * 3
    assert cli.rows(RANGES) == [(0, 4500, "audited")]
    assert cli.json("plan") == []


@pytest.mark.parametrize("options", [{"measures": "max(id)"}, {"duplicates": "no"}, {"brokers": "a:b:c"}])
def test_a_mistake_shows_before_the_run_starts(cli, options):
    with pytest.raises(ValueError):
        stream(**options)
    assert not cli.folder.exists()


@pytest.mark.integration
def test_with_brokers_a_skip_is_a_loss_and_a_marker_is_not(topic, cli):
    producer = topic.producer(**{"transactional.id": topic.name})
    producer.init_transactions(60)
    for start in (0, 5):
        producer.begin_transaction()
        topic.send(map(payment, range(start, start + 5)), producer=producer)
        producer.commit_transaction(60)
    consumer, messages = topic.consumer(), []
    consumer.subscribe([topic.name])
    wait_for(lambda: messages.extend(consumer.consume(10, 0.2)) or len(messages) == 10, "the records")
    consumer.close()
    for own in (messages[:5], [messages[5], *messages[7:]]):
        with stream(brokers=topic.broker) as audit:
            for one in own:
                audit.add(one)
            audit.committed(own)
    assert cli.rows(RANGES) == [(0, 5, "audited"), (5, 11, "lost")]
    assert "1 missing at offset 7 (key 6)" in cli.rows("select message from alerts")[0][0]


@pytest.mark.integration
@pytest.mark.parametrize("example", ["copy_payments", "payments_agent"])
def test_an_example_names_the_refund_that_it_drops(topic, cli, tmp_path, example):
    topic.send(payment(id, amount=-1 if id == 1207 else id) for id in range(1500))
    cli.emit({"type": "job", "job": "copy_payments"})
    arguments = [topic.broker, topic.name] if example == "copy_payments" else ["worker"]
    command = [sys.executable, "-m", f"tallystick_examples.{example}", *arguments]
    with subprocess.Popen(
        command, cwd=tmp_path, env=os.environ | {"BROKERS": topic.broker, "TOPIC": topic.name}
    ) as job:
        try:
            wait_for(lambda: cli.rows("select audited_to from streams") == [(1500,)], "the audit", every=0.5)
            job.terminate()
            job.wait(60)
        finally:
            job.kill()
    assert cli.rows("select key, change from records") == [("1207", "missing")]
    assert cli.rows("select rule from alerts") == [("dataset_mismatch",)]


def test_a_shell_job_sends_spans(cli):
    for role, count in (("--appends", 10), ("--reads", 9)):
        sent = cli("checkpoint", "counted", "--job", "sh", role, "d", "--span", "t/0:0-9", f"count={count}")
        assert sent.status == 0, sent
    assert cli.rows(RANGES) == [(0, 10, "lost")]
