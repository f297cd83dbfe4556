"""A worker and a server at work on a real broker, with good and bad input."""

import base64
import json
import os
import subprocess
import sys

import pytest

from tallystick.delivery import spool
from tests.stream.kafka.runs import rest, start, whole
from tests.support import spans
from tests.support.kafka_stack import as_bytes, shards


def sealed(stack, run):
    query = f"select outcome, verdict, events from seals where run = '{run}'"
    return stack.wait_for(lambda: stack.sql(query), f"the seal of {run}")


def strays(stack, text, count=1):
    # Only the start of the body: a megabyte of random letters can spell any short word.
    query = f"select reason, body from strays where contains(reason || left(body, 100), '{text}') order by received"
    return stack.wait_for(lambda: len(rows := stack.sql(query)) >= count and rows, f"a stray with {text}")


def test_an_alert_fires_while_the_run_is_open_and_the_seal_is_its_last_record(stack):
    *opening, end = whole("open", lost=10)
    assert stack.post(opening)[0] == 202
    alert = stack.await_entries("alerts", run="open")[0]
    assert (alert["rule"], alert["state"], alert["key"]) == ("mismatch", "firing", alert["alert"])
    stack.wait_for(lambda: stack.sql("select status from runs where run = 'open'") == [["running"]], "the open run")
    stack.post([end, *opening, {"type": "info", "run": "open", "values": {"too": "late"}}])
    assert sealed(stack, "open") == [["succeeded", "unbalanced", 4]]
    stack.await_entries("strays", run="open", kind="late")
    stack.await_entries("runs", key="open", entry="seal")
    assert [entry["entry"] for entry in stack.entries("runs", key="open")] == [*["event"] * 3, "check", "event", "seal"]


def test_a_request_keeps_its_good_events_and_its_bad_one_is_a_stray(stack):
    status, text = stack.post([start("mixed"), {"type": "checkpoint", "run": "mixed"}, *rest("mixed")])
    receipt = json.loads(text)
    assert (status, receipt["accepted"], [r["index"] for r in receipt["rejected"]]) == (202, 4, [1])
    assert strays(stack, "mixed")[0][0] == receipt["rejected"][0]["reason"]
    assert sealed(stack, "mixed") == [["succeeded", "balanced", 4]]


def test_the_order_of_a_request_holds_across_partitions(stack):
    writes = [
        {"type": "checkpoint", "run": f"order-{n}", "name": "w", "writes": "ordered", "measures": {"count": n}}
        for n in range(20)
    ]
    stack.post(writes)
    query = "select run from versions where dataset = 'ordered' order by time"
    stack.wait_for(lambda: len(stack.sql(query)) == 20, "every version")
    assert stack.sql(query) == [[write["run"]] for write in writes]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_any_codec_any_key_and_json_lines(stack, codec):
    producer = stack.producer(**{"compression.type": codec})
    stack.produce([b"\n".join(map(as_bytes, whole(codec)[::-1] * 20))], producer=producer)
    assert sealed(stack, codec) == [["succeeded", "balanced", 4]]


def test_no_record_wedges_a_partition(stack):
    bad = [None, b"", b"\xff\xfe\0", b"[" * 100_000, b'{"type":"end","run":"\\ud800"}', b'{"n":1e999999999}']
    bad += [as_bytes(start("huge-seq") | {"seq": 10**30}), b"gibberish\n" * 2_500]
    bad += [
        as_bytes({"type": "info", "run": "too-big", "values": {"a": base64.b64encode(os.urandom(9 << 20)).decode()}})
    ]
    stack.produce([*bad, *whole("behind")], partition=0)
    stack.produce([b"misdirected"], topic="internal.runs-input")
    stack.produce(
        [b"misdirected", b'{"type":"end",\n"run":"misdirected"}', b'{"format":1,"entry":"seal","run":"misdirected'],
        "runs",
    )
    assert sealed(stack, "behind") == [["succeeded", "balanced", 4]]
    assert len(strays(stack, "gibberish", 2_500)) == 2_500
    assert "limit is 1 MiB" in strays(stack, "too-big")[0][0]
    assert len(strays(stack, "misdirected", 4)) == 4
    assert stack.worker.metric("tallystick_worker_failures_total") == 0


def test_a_batch_that_unpacks_to_too_much_is_a_stray(stack):
    producer = stack.producer(**{"compression.type": "zstd", "message.max.bytes": 200 << 20})
    stack.produce([b" " * (130 << 20)], producer=producer, partition=1)
    stack.produce(whole("behind-bomb"), partition=1)
    assert "128 MiB" in strays(stack, "smaller batches")[0][0]
    assert sealed(stack, "behind-bomb") == [["succeeded", "balanced", 4]]


def test_events_at_the_size_limit_pass_every_hop(stack):
    notes = [
        {"type": "info", "run": "large", "values": {f"k{n}": base64.b64encode(os.urandom(750_000)).decode()}}
        for n in range(6)
    ]
    assert stack.post([*notes, {"type": "end", "run": "large", "grace": 0}])[0] == 202
    assert sealed(stack, "large") == [["succeeded", "unchecked", 7]]


def test_an_aborted_transaction_is_never_read_and_an_open_one_holds_back_time(stack):
    producer = stack.producer(**{"transactional.id": stack.topic("foreign")})
    producer.init_transactions(60)
    producer.begin_transaction()
    stack.produce(whole("aborted"), producer=producer, partition=2)
    stack.produce([{"type": "end", "run": "held", "grace": 0.2}], partition=3)
    stack.produce([{"type": "info", "run": "held", "values": {"behind": "the transaction"}}], partition=2)
    ticks = 'tallystick_worker_commit_seconds_count{stage="route"}'
    enough = stack.worker.metric(ticks) + 12
    stack.wait_for(lambda: stack.worker.metric(ticks) >= enough, "the grace to have passed on the other partitions")
    producer.abort_transaction(60)
    producer.begin_transaction()
    stack.produce(whole("committed"), producer=producer, partition=2)
    producer.commit_transaction(60)
    assert sealed(stack, "committed") == [["succeeded", "balanced", 4]]
    assert sealed(stack, "held") == [["succeeded", "unchecked", 2]]
    assert stack.sql("select * from runs where run = 'aborted'") == []


def test_the_inbox_is_passed_on_and_a_dead_job_is_lost_after_its_events(stack):
    inbox = stack.ledger / "inbox"
    with spool.Writer(inbox) as writer:
        places = [writer.append(as_bytes(event)) for event in whole("from-inbox")]
        with (inbox / places[0].file).open("ab") as file:
            file.write(b'1 00000000 {"torn')
    job = "import os, sys, tallystick\nwith tallystick.run('killed') as run:\n"
    job += " run.checkpoint('a', measures={'count': 1}); os.kill(os.getpid(), 9)"
    subprocess.run([sys.executable, "-c", job], env=os.environ | {"TALLYSTICK_URL": str(stack.ledger)}, timeout=90)
    assert sealed(stack, "from-inbox") == [["succeeded", "balanced", 4]]
    assert "cut short" in strays(stack, "torn")[0][0]
    run = stack.await_entries("runs", job="killed")[0]["run"]
    assert sealed(stack, run) == [["lost", "unchecked", 2]]
    stack.wait_for(lambda: not list(inbox.iterdir()), "an empty inbox")


def test_both_report_metrics(stack):
    assert stack.server.metric("tallystick_kafka_connected") == stack.server.metric("tallystick_kafka_workers") == 1
    assert stack.worker.metric("tallystick_worker_ready") == 1
    assert shards(stack.worker) == 12


def test_spans_find_their_lane_by_way_of_their_job(stack):
    for name in "abcd":  # Some of these fall in different partitions.
        source, reader = (
            {"run": f"sent-{name}", "appends": name},
            {"run": f"read-{name}", "job": name * 2, "reads": name},
        )
        stack.post([spans.sent(0, 10, **source), spans.read(0, 10, 9, span={"into": f"{name}.table"}, **reader)])
    lanes = "select count(*) from streams where trust = 'broken' and audited_to = 10"
    stack.wait_for(lambda: stack.sql(lanes) == [[4]], "the losses")
