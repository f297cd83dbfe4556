import hashlib
import json

import pytest

from tallystick_schemas import limits
from tallystick_schemas.times import SECOND
from tallystick_stream.fold.messages.base import Tick
from tests.support.fold import end, point

START = {"type": "start", "run": "r", "job": "j", "overdue_after": 10, "lost_after": 30}
BEAT = {"type": "heartbeat", "run": "r"}
PLAIN_END = {"type": "end", "run": "r"}


def test_an_end_with_emitters_and_no_gap_seals_at_once(fold):
    seal = fold.send(point("a", 1, emitter="e", seq=1), end(emitters={"e": 1}), tick=False).seal()
    assert (seal.outcome, seal.complete, seal.frames) == ("succeeded", True, {"main": {"count": "1"}})


def test_any_other_end_seals_after_its_grace(fold):
    assert fold.send(point("a", 1), PLAIN_END).wait(4).send(point("b", 1)).status() == "ended"
    seal = fold.wait(2).seal()
    assert (seal.complete, seal.verdict, seal.events) == (None, "balanced", 3)


def test_a_gap_holds_the_seal_for_a_minute(fold):
    assert fold.send(point("a", 1, seq=1), point("b", 1, seq=2), end(emitters={"": 3})).wait(59).status() == "ended"
    seal = fold.wait(2).seal()
    assert (seal.complete, seal.verdict, seal.missing) == (False, "unchecked", ["seq 3"])
    assert fold.states() == [("run_incomplete", "firing")]


def test_the_event_that_closes_a_gap_seals_the_run(fold):
    fold.send(end(emitter="e", seq=2, emitters={"e": 2})).wait(30).send(point("a", 1, emitter="e", seq=1), tick=False)
    assert (fold.seal().complete, fold.states()) == (True, [])


@pytest.mark.parametrize("outcomes", [("failed", "succeeded"), ("succeeded", "failed"), ("aborted", "failed")])
def test_of_several_ends_the_worst_wins(fold, outcomes):
    fold.send(*(PLAIN_END | {"outcome": outcome} for outcome in outcomes)).wait(6)
    assert (fold.seal().outcome, fold.states()) == ("failed", [("run_failed", "firing")])


def test_silence_makes_a_run_overdue_and_a_heartbeat_brings_it_back(fold):
    assert fold.send(START).wait(9).status() == "running"
    assert (fold.wait(2).status(), fold.states()) == ("overdue", [("run_overdue", "firing")])
    assert (fold.send(BEAT).status(), fold.states()) == ("running", [("run_overdue", "resolved")])
    assert fold.wait(11).status() == "overdue"
    assert len(fold.all("event")) == 1


def test_longer_silence_seals_it_as_lost(fold):
    seal = fold.send(START).wait(11).wait(20).seal()
    assert (seal.outcome, seal.complete, seal.ended) == ("lost", None, None)
    assert fold.states() == [("run_lost", "firing"), ("run_overdue", "resolved")]


def test_the_default_deadlines_are_six_hours_and_a_day(fold):
    assert fold.send(point("a", 1)).wait(6 * 3600 - 1).status() == "running"
    assert fold.wait(2).wait(18 * 3600 - 3).status() == "overdue"
    assert fold.wait(3).seal().outcome == "lost"


def test_a_repeat_is_no_sign_of_life(fold):
    assert fold.send(START).wait(9).send(START).wait(2).status() == "overdue"


def test_a_dead_process_is_lost_at_once_unless_it_ended(fold):
    fold.send(START, PLAIN_END | {"run": "done"}).kill("r").kill("done").kill("unknown")
    assert (fold.seal().outcome, fold.status("done")) == ("lost", "ended")


def test_deadlines_start_again_after_an_outage(fold):
    gap = {"longest_gap": 3 * SECOND}
    assert fold.send(START).wait(3600, **gap).status() == "running"
    for _ in range(14):
        fold.wait(2, **gap)
    assert fold.status() == "overdue"
    assert fold.wait(2, **gap).seal().outcome == "lost"


def test_a_short_outage_each_hour_does_not_keep_a_dead_run_alive(fold):
    fold.send(point("a", 1))
    for _ in range(25):
        fold.wait(3000).wait(10, longest_gap=3 * SECOND).wait(601)
    assert fold.seal().outcome == "lost"


def test_deadlines_wait_for_the_slowest_partition(fold):
    fold.send(START, tick=False).commit(Tick(fold.now + 99 * SECOND, 0, 2))
    assert fold.status() == "running"
    assert fold.commit(Tick(fold.now + 99 * SECOND, 1, 2)).seal().outcome == "lost"


def test_only_runs_that_use_the_server_wait_for_it(fold):
    fold.serve(2).send(START, door="http").send(START | {"run": "direct"}).wait(3600)
    assert (fold.status(), fold.status("direct")) == ("running", "sealed")
    assert fold.serve(9).status() == "running"
    assert fold.serve(23).seal().outcome == "lost"


def test_the_root_is_over_the_event_hashes_in_ascending_order(fold):
    def sha(*parts):
        return hashlib.sha256(b"".join(parts)).digest()

    events = [point("a", 1), point("b", 1), end()]
    hashes = sorted(sha(json.dumps(e, sort_keys=True, separators=(",", ":")).encode()) for e in events)
    a, b, c = (sha(b"\0", digest) for digest in hashes)
    assert fold.send(*events).seal().root == sha(b"\1", sha(b"\1", a, b), c).hex()


def test_repeats_change_nothing_before_the_seal_or_long_after(fold):
    events = [point("a", 1, id="x"), point("b", 1)]
    before = len(fold.send(*events, *events, end()).entries)
    fold.wait(29 * 86400).send(*events, end(), BEAT)
    assert (len(fold.entries), fold.seal().events) == (before, 3)


@pytest.mark.parametrize("sealed", [False, True])
def test_a_reused_id_is_a_conflict_and_the_first_stands(fold, sealed):
    fold.send(point("a", 1, id="x"), *[end()] * sealed, point("a", 2, id="x"), point("a", 2, id="x"))
    assert (fold.strays(), fold.states()) == (["conflict"], [("conflict", "firing")])
    assert [event.measures for event in fold.all("event", type="checkpoint")] == [{"count": "1"}]


@pytest.mark.parametrize("seq", [1, 3])
def test_a_reused_seq_is_a_conflict(fold, seq):
    assert fold.send(point("a", 1, seq=seq), point("b", 1, seq=seq)).strays() == ["conflict"]


def test_a_new_event_for_a_sealed_run_is_late_and_nothing_follows_the_seal(fold):
    fold.send(end()).wait(400 * 86400).send(point("a", 1), point("a", 1))
    assert (fold.strays(), fold.states()) == (["late"], [("late_event", "firing")])
    assert [e.entry for e in fold.entries if e.address() == ("runs", "r")] == ["event", "seal"]


def test_events_past_the_limit_are_refused_and_the_run_is_not_green(fold, monkeypatch):
    monkeypatch.setattr(limits, "EVENTS_IN_A_RUN", 2)
    fold.send(point("a", 1), point("b", 1), point("c", 0), end())
    assert (fold.strays(), fold.seal().complete, fold.seal().verdict) == (["rejected"], False, "unchecked")


def test_the_last_value_of_info_wins_by_seq(fold):
    first, second = ({"type": "info", "run": "r", "seq": n, "values": {"k": n, f"k{n}": [n]}} for n in (1, 2))
    assert json.loads(fold.send(second, first, end()).seal().info) == {"k": 2, "k1": [1], "k2": [2]}


def test_bad_input_is_a_stray_and_the_events_beside_it_are_kept(fold):
    good = json.dumps(point("a", 1)).encode()
    fold.send(b'{"type":"checkpoint","run":"r"}\n\xff\xfe\n' + good)
    assert [(stray.run, stray.reason[:17]) for stray in fold.all("stray")] == [
        ("r", "name: is required"),
        (None, "not valid JSON: i"),
    ]
    assert len(fold.all("event")) == 1
