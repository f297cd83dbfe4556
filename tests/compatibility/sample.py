"""Adds a folder to stored/, with a ledger, an outbox, an evidence pack and topics as this release writes them."""

import base64
import json
import lzma
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from tallystick_ledger.client.connection import connect
from tallystick_stream.kafka.topics import Topics
from tests.support import openlineage, shop, stories
from tests.support.kafka import find_broker, free_port
from tests.support.kafka_stack import Stack
from tests.support.parts import TALLYSTICK

STORED = Path(__file__).with_name("stored")
_TEN_YEARS = 10 * 365 * 86400
_VIEWS = ("events", "runs", "checkpoints", "measures", "checks", "alerts", "datasets", "versions", "lineage", "seals")
_JOB = """
import sys, tallystick, duckdb
with tallystick.run(sys.argv[1], id=sys.argv[1]) as run:
    run.checkpoint("in", duckdb.sql("select range as id from range(10)"), key="id")
    run.checkpoint("out", duckdb.sql("select range as id from range(9)"), key="id")
"""


def _events():
    patient = {"type": "start", "run": "open", "job": "slow", "overdue_after": _TEN_YEARS, "lost_after": _TEN_YEARS}
    return [
        {"type": "job", "job": "leaky", "owner": "data", "requires": ["loaded"]},
        *stories.story(1, runs=8).events,
        *shop.leaking("leak", "leaky"),
        *(openlineage.event(state, outputs=[openlineage.wrote("t", 5)]) for state in ("START", "COMPLETE")),
        patient,
        {"type": "checkpoint", "run": "open", "name": "first", "measures": {"count": 7}, "writes": "half"},
        {"type": "nonsense"},
    ]


def views(query):
    found = {view: query(f"select to_json(v) from {view} v") for view in (*_VIEWS, "strays")}
    return {view: [json.loads(text, parse_float=str) for (text,) in rows] for view, rows in found.items()}


def _job(name, url, **settings):
    environment = os.environ | {"TALLYSTICK_URL": str(url), **settings}
    subprocess.run([sys.executable, "-c", _JOB, name], env=environment, check=True)


def _embedded(scratch):
    folder, outbox, away = scratch / "ledger", scratch / "outbox", f"http://127.0.0.1:{free_port()}"
    _job("folded", folder)
    with connect(folder) as ledger:
        ledger.submit([json.dumps(event).encode() for event in _events()])
    subprocess.run([TALLYSTICK, "gate", "r", "--wait", "90", "--url", folder], check=False)
    with connect(folder) as ledger:
        expected = views(lambda query: ledger.query(query).rows)
    (scratch / "heads").write_bytes(subprocess.check_output([TALLYSTICK, "head", "--url", folder]))
    pack = ["evidence", "--dataset", "half", "--out", scratch / "evidence.zip", "--url", folder]
    subprocess.run([TALLYSTICK, *pack], check=True)
    _job("in the inbox", folder)
    _job("in the outbox", away, TALLYSTICK_OUTBOX=str(outbox))
    (scratch / "expected.json").write_text(json.dumps({"views": expected, "outbox_url": away}))


def _dump(broker, names):
    settings = {"group.id": "dump", "isolation.level": "read_committed", "enable.partition.eof": True}
    consumer = Consumer(settings | {"bootstrap.servers": broker, "enable.auto.commit": False})
    known = consumer.list_topics(timeout=30).topics
    unread = {(name, number) for name in names for number in known[name].partitions}
    consumer.assign([TopicPartition(*partition, OFFSET_BEGINNING) for partition in unread])
    while unread:
        if (record := consumer.poll(1)) is None:
            continue
        if record.error() and record.error().code() == KafkaError._PARTITION_EOF:
            unread.discard((record.topic(), record.partition()))
        elif (record.topic(), record.partition()) in unread:
            parts = [
                None if part is None else base64.b64encode(part).decode() for part in (record.key(), record.value())
            ]
            headers = [(name, base64.b64encode(value or b"").decode()) for name, value in record.headers() or ()]
            yield [record.topic(), record.partition(), *parts, headers]
    consumer.close()


def _kafka(scratch):
    with find_broker(scratch / "broker") as broker, Stack(broker, "stored", scratch / "stack") as stack:
        stack.start().post(_events())
        stack.wait_for(lambda: stack.sql("from runs where status != 'sealed' and run != 'open'") == [], "seals")
        stack.wait_for(lambda: stack.sql("from seals where run = 'r'"), "the last seal")
        stack.worker.stop()
        stack.wait_for(lambda: stack.server.metric("tallystick_kafka_entries_lag") == 0, "the server")
        return {"views": views(stack.sql), "records": list(_dump(broker, list(Topics("stored").settings())))}


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    target = STORED / str(len(list(STORED.glob("*"))) + 1)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        _embedded(scratch)
        topics = _kafka(scratch)
        target.mkdir(parents=True)
        with tarfile.open(target / "folders.tar.xz", "w:xz") as archive:
            for part in ("ledger", "outbox", "heads", "evidence.zip", "expected.json"):
                archive.add(scratch / part, part, filter=_anonymous)
    (target / "topics.json.xz").write_bytes(lzma.compress(json.dumps(topics).encode()))


if __name__ == "__main__":
    main()
