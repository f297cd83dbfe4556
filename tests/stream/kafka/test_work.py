"""The host's logic apart from any broker."""

import json
import logging
import sqlite3

import pytest

from tallystick_schemas.times import SECOND
from tallystick_stream.fold.messages import decode_for_runs, encode
from tallystick_stream.fold.messages.base import Tick, shard_of
from tallystick_stream.fold.messages.to_runs import Died, RunEvent
from tallystick_stream.fold.route import Router
from tallystick_stream.fold.runs import RunStage
from tallystick_stream.fold.state import Uncommitted
from tallystick_stream.kafka.layout import Plan, check, read_plan
from tallystick_stream.kafka.position import Cursor
from tallystick_stream.kafka.records import BROKER_TIME, DIED, DOOR, QUEUE_KEY, RECEIVED, Output, Record, Span
from tallystick_stream.kafka.topics import Partition, Refusal, Topics
from tallystick_stream.kafka.writer import BrokerClock
from tallystick_stream.logs import Sparing
from tallystick_stream.sqlite_state import Disk
from tallystick_stream.worker.work import RouteWork, RunWork
from tests.stream.kafka.runs import start, whole
from tests.support.fold import Memory

TOPICS = Topics("t")
NOW = 1_800_000_000 * SECOND


def record(offset, events, at=NOW, stamped=BROKER_TIME, headers=()):
    return Record(offset, at // 1000, stamped, None, "\n".join(map(json.dumps, events)).encode(), headers)


def queued(sends, partition=0):
    return [
        m for key, value, _ in sends.get(Partition("next", partition), []) for m in decode_for_runs(value, int(key))
    ]


def published(sends, topic):
    return [
        json.loads(value) for (name, _), records in sends.items() if name == f"t.{topic}" for _, value, _ in records
    ]


def routed(*records):
    output = Output(TOPICS, 1, "next")
    list(RouteWork(output, Uncommitted(Memory()), 0, 1).steps(Span(records, len(records)), Cursor(), NOW))
    return queued(output.take())


def test_received_rises_strictly_whatever_the_timestamps():
    found = routed(record(0, whole("a")[:2]), record(1, [start("b")]), record(2, [start("c")], at=NOW - SECOND))
    assert [message.received - NOW for message in found] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"at": NOW + 9999 * SECOND, "stamped": 0}, NOW),
        ({"at": 0, "stamped": 0}, NOW),
        ({"headers": [(DOOR, b"http"), (RECEIVED, b"%d" % (NOW - 1234))]}, NOW - 1234),
        ({"headers": [(DOOR, b"http"), (RECEIVED, b"%d" % (NOW + 9999 * SECOND))]}, NOW),
        ({"headers": [(DOOR, b"http"), (RECEIVED, b"1")]}, NOW),
        ({"headers": [(DOOR, None), (RECEIVED, b"\xff")]}, NOW),
        ({"headers": [(DOOR, b"http"), (RECEIVED, b"9" * 5000)]}, NOW),
    ],
)
def test_a_foreign_clock_never_sets_received(fields, expected):
    assert [message.received for message in routed(record(0, [start("a")], **fields))] == [expected]


def test_a_death_follows_the_events_before_it():
    found = routed(record(0, [start("a")]), record(1, [], headers=[(DOOR, b"http"), (DIED, b"a")]))
    assert [type(message) for message in found] == [RunEvent, Died]


def test_a_tick_waits_until_all_that_came_before_it_is_routed():
    output = Output(TOPICS, 2, "next")
    work = RouteWork(output, Uncommitted(Memory()), source=1, sources=3)
    work.note_end(NOW, end=2)
    (cursor,) = work.steps(Span([record(0, [start("a")])], 1), Cursor(), NOW)
    assert [type(m) for n in (0, 1) for m in queued(output.sends, n)] == [RunEvent]
    list(work.steps(Span([record(1, [start("b")])], 2), cursor, NOW))
    assert [queued(output.sends, n)[-1] for n in (0, 1)] == [Tick(NOW, 1, 3, 3 * SECOND)] * 2
    assert "b" in [getattr(message, "run", None) for message in queued(output.sends, shard_of("b") % 2)]


def test_a_big_record_is_committed_in_parts_and_resumes_from_any_of_them():
    span = Span([record(7, [start(f"r{n}") for n in range(4500)])], 8)
    output = Output(TOPICS, 1, "next")
    parts = [
        (cursor, queued(output.take()))
        for cursor in RouteWork(output, Uncommitted(Memory()), 0, 1).steps(span, Cursor(7), NOW)
    ]
    assert [cursor[:2] for cursor, _ in parts] == [(7, 2000), (7, 4000), (8, 0)]
    work = RouteWork(output, Uncommitted(Memory()), 0, 1)
    (idle,) = work.steps(Span([], 7), parts[0][0], NOW)
    assert [(cursor, queued(output.take())) for cursor in work.steps(span, idle, NOW)] == parts[1:]


class Faulty(RunStage):
    """The real stage, with a bug that strikes after it has changed its memory."""

    error = ZeroDivisionError

    def fold(self, messages):
        effects = super().fold(messages)
        if any(getattr(message, "run", "bad") == "bad" for message in messages):
            raise self.error
        return effects


def folded(tmp_path, value, key=QUEUE_KEY, stage=Faulty):
    output = Output(TOPICS, 1, "next")
    state = Uncommitted(Disk(tmp_path / "state", durable=False))
    span = Span([Record(0, 0, BROKER_TIME, key, value)], 1)
    assert list(RunWork(output, state, stage).steps(span, Cursor(), NOW)) == [Cursor(1)]
    return output.take()


def packed(events):
    router = Router()
    router.route([json.dumps(event).encode() for event in events], NOW)
    return encode(router.messages)


def test_a_message_that_breaks_the_fold_is_a_stray_and_its_neighbours_count_once(tmp_path):
    sends = folded(tmp_path, packed([*whole("a")[:3], start("bad"), *whole("a")[3:], *whole("b")]))
    assert [(s["run"], json.loads(s["body"])) for s in published(sends, "strays")] == [("bad", start("bad"))]
    assert [(e["run"], e["events"]) for e in published(sends, "runs") if e["entry"] == "seal"] == [("a", 4), ("b", 4)]
    assert sum(entry["entry"] == "event" for entry in published(sends, "runs")) == 8


def test_a_failing_disk_or_tick_is_not_blamed_on_a_message(tmp_path):
    with pytest.raises(sqlite3.OperationalError):
        folded(tmp_path, packed([start("bad")]), stage=type("Full", (Faulty,), {"error": sqlite3.OperationalError}))
    with pytest.raises(ZeroDivisionError):
        folded(tmp_path, encode([Tick(NOW)]))


def test_a_newer_message_format_is_refused(tmp_path):
    with pytest.raises(Refusal, match="message format 99"):
        folded(tmp_path, encode([]), key=b"99")


def test_uncommitted_changes_cover_the_committed_ones(tmp_path):
    disk = Disk(tmp_path / "state", durable=False)
    disk.apply({b"a": b"1", b"b": b"1", b"d": b"1"})
    state = Uncommitted(disk)
    state.changes |= {b"b": None, b"c": b"2", b"d": b"2", b"e": b"2"}
    assert state.scan(b"a", b"e") == [(b"a", b"1"), (b"c", b"2"), (b"d", b"2")]
    assert [state.get(key) for key in (b"a", b"b", b"d")] == [b"1", None, b"2"]


def test_the_first_plan_stands_and_a_newer_one_is_refused():
    assert read_plan([b'{"format":1,"partitions":8}', b'{"format":1,"partitions":4}'], TOPICS) == Plan(1, 8)
    with pytest.raises(Refusal, match="Upgrade"):
        read_plan([b'{"format":2}'], TOPICS)


def test_an_internal_topic_that_was_made_again_is_refused():
    ids, counts = dict.fromkeys(TOPICS.internal, "old"), dict.fromkeys(TOPICS.internal, 4)
    check(Plan(1, 4, ids), TOPICS, counts, ids)
    with pytest.raises(Refusal, match="runs-state was deleted"):
        check(Plan(1, 4, ids), TOPICS, counts, ids | {TOPICS.states["runs"]: "new"})


@pytest.mark.parametrize("hours", [-3, 3])
def test_the_clock_follows_the_broker_and_a_slow_answer_does_not_drag_it(hours):
    clock = BrokerClock()
    broker = clock.now() + hours * 3600 * SECOND
    clock.observe(broker // 1000, sent=clock.now())
    assert -1000 <= clock.now() - broker < 60 * SECOND
    clock.observe(broker // 1000 - 120_000, sent=broker - 121 * SECOND)
    assert -1000 <= clock.now() - broker < 60 * SECOND


def test_a_repeated_warning_is_logged_once():
    sparing = Sparing()
    warnings = [logging.makeLogRecord({"msg": text, "levelno": logging.WARNING}) for text in "aaab"]
    assert list(map(sparing.filter, warnings)) == [True, False, False, True]
