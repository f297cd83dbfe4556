"""What makes the fold raise is set aside, and everything else goes on, on either host."""

import json

import pytest

from tallystick_ledger.ingest.kafka import event_records
from tallystick_schemas import intake
from tallystick_schemas.times import SECOND, micros
from tallystick_stream.fold.messages.base import Tick
from tallystick_stream.fold.pipeline import Pipeline
from tallystick_stream.fold.quarantine import GuardedRouter, GuardedStage
from tallystick_stream.fold.runs import RunStage
from tallystick_stream.fold.state import Uncommitted
from tallystick_stream.kafka.records import REJECTED
from tests.support.fold import NOW, Memory

START = micros(NOW)


@pytest.mark.parametrize(("stage", "sources"), [(Pipeline, 1), (RunStage, 3)], ids=["embedded", "kafka"])
def test_a_deadline_that_raises_stops_no_other(stage, sources):
    def refuse_bad_seals(found, _):
        assert not any(entry.entry == "seal" and entry.run.startswith("bad") for entry in found)
        return found

    def tick(seconds):
        ticks = [Tick(START + seconds * SECOND, source, sources) for source in range(sources)]
        return [entry for part in guarded.fold(ticks, START) for entry in part]

    router, guarded = GuardedRouter(), GuardedStage(stage, Uncommitted(Memory()), refuse_bad_seals)
    runs = ["a", "bad 1", "b", "c", "bad 2", "d"]
    router.route([json.dumps({"type": "start", "run": run, "lost_after": 60}).encode() for run in runs], START)
    guarded.fold(router.messages, START)
    found = tick(100)
    assert sorted(entry.run for entry in found if entry.entry == "seal") == ["a", "b", "c", "d"]
    assert [entry.run for entry in found if entry.entry == "stray"] == ["bad 1", "bad 2"]
    assert tick(200) == []


def test_a_message_that_breaks_the_reader_is_rejected_alone(monkeypatch):
    read, good = intake.read_quickly, b'{"type":"start","run":"r"}'
    monkeypatch.setattr(intake, "read_quickly", lambda message: read(message) if message == good else 1 / 0)
    router = GuardedRouter()
    records, on_kafka = event_records.wrap([good, b"{}", good], "http")
    for receipt in (on_kafka, router.route([good, b"{}", good], START)):
        assert (receipt.accepted, [index for index, _ in receipt.rejected]) == (2, [1])
    assert [REJECTED in dict(record.headers) for record in records] == [False, True, False]
    assert [(stray.body, "ZeroDivisionError" in stray.reason) for stray in router.entries] == [("{}", True)]
