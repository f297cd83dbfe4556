"""The rule of trust, clause by clause. tests/world holds it against real rows."""

import json

import pytest

from tallystick_stream.fold.messages.between_subjects import Took
from tallystick_stream.fold.messages.to_subjects import Settled, Write
from tallystick_stream.fold.route import Router
from tallystick_stream.fold.runs import RunStage
from tallystick_stream.fold.state import State
from tallystick_stream.fold.subjects import SubjectStage
from tallystick_stream.fold.subjects.builds import Build
from tallystick_stream.fold.subjects.post import Post
from tallystick_stream.fold.subjects.shard import Stored
from tallystick_stream.fold.trust import SOUND, Cause, Trust
from tests.support.fold import Fold, Memory, at, end, point
from tests.support.loads import LOSS, copy, load, run


def told(fold):
    return {"/".join(filter(None, (e.dataset, e.partition))): e for e in fold.all("trust") if e.dataset}


def trust(fold):
    return {name: entry.trust for name, entry in told(fold).items()}


def accept(fold, **fields):
    subject = fields or {"alert": fold.alerts()[0].alert}
    return fold.send({"type": "acknowledge", "accept": True, "reason": "known", "by": "ops"} | subject)


def retract(fold, dataset, version):
    return fold.send({"type": "retract", "dataset": dataset, "version": version, "reason": "wrong"})


NAMES = {"type": "lineage", "inputs": ["a"], "outputs": ["b"]}
FAILED_TEST = {"type": "report", "assertions": [{"name": "unique", "dataset": "a", "ok": False}]}
STORIES = {
    "a write that balances": (load("j/1", 0, 5, 5), {"a": "sound"}),
    "an open run": (load("j/1", 0, 5, 5, outcome=None), {"a": "pending"}),
    "a loss in an open run": (load("j/1", 0, 5, 4, outcome=None), {"a": "broken"}),
    "a write alone": (run("j/1", 0, point("out", 5, writes="a")), {"a": "unchecked"}),
    "two hops": (
        LOSS + copy("m/1", 10, 9, "a", "b") + copy("n/1", 20, 9, "b", "c"),
        {"a": "broken", "b": "tainted", "c": "tainted"},
    ),
    "the input alone is repaired": (
        LOSS + copy("m/1", 10, 9, "a", "b") + load("load/2", 20, 10, 10),
        {"a": "sound", "b": "tainted"},
    ),
    "and it is built again": (
        LOSS + copy("m/1", 10, 9, "a", "b") + load("load/2", 20, 10, 10) + copy("m/2", 30, 10, "a", "b"),
        {"a": "sound", "b": "sound"},
    ),
    "a good append after a loss": (LOSS + load("load/2", 10, 3, 3, "appends"), {"a": "broken"}),
    "compaction": (LOSS + copy("compact/1", 10, 9, "a", "a"), {"a": "tainted"}),
    "a job with no figures": (LOSS + run("m/1", 10, NAMES), {"a": "broken", "b": "tainted"}),
    "the same over sound rows": (load("j/1", 0, 5, 5) + run("m/1", 10, NAMES), {"a": "sound", "b": "unchecked"}),
    "a joined dimension": (
        LOSS + run("m/1", 10, point("rates", 9, reads="a", frame="rates"), point("in", 4), point("out", 4, writes="b")),
        {"a": "broken", "b": "tainted"},
    ),
    "one that is read only afterwards": (
        LOSS + run("m/1", 10, point("in", 4), point("out", 4, writes="b"), point("rates", 9, reads="a", frame="rates")),
        {"a": "broken", "b": "sound"},
    ),
    "a backfill with one bad day": (
        run(
            "j/1",
            0,
            *(p for n in (5, 4) for p in (point("in", 5), point("out", n, writes="a", partition=str(n)))),
        ),
        {"a/5": "sound", "a/4": "broken"},
    ),
    "a failed run": (load("j/1", 0, 5, 5, outcome="failed"), {"a": "broken"}),
    "its overwrite, confirmed by a read": (
        load("j/0", 0, 3, 3) + load("j/1", 10, 5, 5, outcome="failed") + copy("m/1", 30, 5, "a", "b"),
        {"a": "sound", "b": "sound"},
    ),
    "its append, even so": (
        load("j/0", 0, 3, 3) + load("j/1", 10, 5, 5, "appends", outcome="failed") + copy("m/1", 30, 8, "a", "b"),
        {"a": "broken", "b": "tainted"},
    ),
    "a dispute": (load("j/1", 0, 5, 5) + copy("m/1", 10, 4, "a", "b"), {"a": "broken", "b": "broken"}),
    "which a later read ends": (
        load("j/1", 0, 5, 5) + copy("m/1", 10, 4, "a", "b") + copy("n/1", 20, 5, "a", "c"),
        {"a": "sound", "b": "broken", "c": "sound"},
    ),
    "another run's assertion": (load("j/1", 0, 5, 5) + run("test/1", 10, FAILED_TEST), {"a": "broken"}),
    "a source": (copy("m/1", 0, 5, "a", "b"), {"a": "unchecked", "b": "sound"}),
    "a write behind a gap": (
        load("j/1", 0, 5, 5) + run("j/2", 10, point("out", 4, writes="a", seq=3), outcome=None),
        {"a": "pending"},
    ),
    "one shard of two": (
        load("j/1", 0, 5, 5) + run("j/2", 10, point("out", 2, writes="a", shard=1, shards=2), outcome=None),
        {"a": "pending"},
    ),
    "a read that may have come before a repair landed": (
        [*LOSS, *load("load/2", 10, 9, 9, outcome=None), *copy("m/1", 15, 9, "a", "b"), end("load/2", time=at(20))],
        {"a": "sound", "b": "tainted"},
    ),
    "unless its figures show otherwise": (
        [*LOSS, *load("load/2", 10, 8, 8, outcome=None), *copy("m/1", 15, 8, "a", "b"), end("load/2", time=at(20))],
        {"a": "sound", "b": "sound"},
    ),
    "a read of pending content": (
        load("j/1", 0, 5, 5, outcome=None) + copy("m/1", 10, 5, "a", "b"),
        {"a": "pending", "b": "pending"},
    ),
}


@pytest.mark.parametrize(("events", "expected"), STORIES.values(), ids=STORIES)
def test_trust(fold, events, expected):
    assert trust(fold.send(*events)) == expected


def test_the_reason_names_the_root_however_far_it_is(fold):
    hops = [e for n in range(20) for e in copy(f"hop{n}/1", 10 + n, 9, f"d{n}" if n else "a", f"d{n + 1}")]
    root = "in run load/1 of load, count is 9 at out, against 10 at in (-1)"
    assert told(fold.send(*LOSS, *hops))["d20"].reason == f"it is built from a, which is broken: {root}"


def test_a_run_that_reads_back_its_own_appends_is_not_judged_again_for_each(monkeypatch):
    passes, judge = [], Build._judge
    monkeypatch.setattr(Build, "_judge", lambda build: passes.append(judge(build)))
    rounds = [(point("add", 5, appends="a", expect="any"), point("all", 5 * n + 4, reads="a")) for n in range(150)]
    fold = Fold().send(*load("make/1", 0, 0, 0), *run("stream/1", 10, *(step for pair in rounds for step in pair)))
    assert (trust(fold), fold.alerts()[0].open_failures) == ({"a": "broken"}, 150)
    assert len(passes) < 10


def test_a_dispute_of_a_named_version_ends_when_that_version_is_read_rightly(fold):
    fold.send(*load("j/1", 0, 5, 5, version="v1"), *run("m/1", 10, point("in", 4, reads="a", version="v1")))
    assert trust(fold) == {"a": "broken"}
    fold.send(*run("m/2", 20, point("in", 5, reads="a", version="v1")))
    assert (trust(fold), fold.states()) == ({"a": "sound"}, [("dataset_mismatch", "resolved")])


def test_a_right_read_of_the_version_before_ends_neither_the_dispute_nor_its_alert(fold):
    fold.send(*load("j/1", 0, 5, 5), *load("j/2", 10, 7, 7), *run("m/1", 10.2, point("in", 6, reads="a")))
    fold.send(*run("m/2", 10.4, point("in", 5, reads="a")))
    assert (fold.read("m/2"), trust(fold)) == ("matched", {"a": "broken"})
    assert fold.states() == [("dataset_mismatch", "firing")]


def test_a_loss_that_is_heard_last_still_taints(fold):
    assert trust(fold.send(*copy("m/1", 10, 9, "a", "b")).send(*LOSS)) == {"a": "broken", "b": "tainted"}


def test_an_alert_outlasts_compaction_and_ends_with_a_fresh_overwrite(fold):
    assert fold.send(*LOSS, *copy("compact/1", 10, 9, "a", "a")).states() == [("mismatch", "firing")]
    (alert,) = fold.send(*load("load/2", 20, 10, 10)).alerts()
    assert (alert.state, alert.open_failures, alert.resolved_by) == ("resolved", 0, "load/2")


def test_an_alert_that_resolves_over_tainted_data_says_so(fold):
    (alert,) = fold.send(*LOSS, *copy("m/1", 10, 9, "a", "b"), *load("load/2", 20, 10, 10)).alerts()
    assert (alert.state, "still tainted; `tallystick plan`" in alert.message) == ("resolved", True)


def test_retracting_the_repair_brings_the_failure_back_and_taints_its_readers(fold):
    fold.send(*LOSS, *load("load/2", 10, 3, 3, version="dev"), *copy("m/1", 20, 3, "a", "b"))
    assert trust(retract(fold, "a", "dev")) == {"a": "broken", "b": "tainted"}
    assert fold.states() == [("mismatch", "firing")]


def test_a_late_write_can_take_the_place_of_an_observed_version_that_was_retracted(fold):
    fold.send(*run("m/1", 10, point("in", 9, reads="a", partition="day=1")))
    label = fold.all("version")[0].version
    fold.send({"type": "retract", "dataset": "a", "partition": "day=1", "version": label, "reason": "wrong"})
    fold.send(*load("load/1", 0, 9, 9, partition="day=1/hour=1"))
    assert (fold.read("m/1"), trust(fold)["a/day=1/hour=1"]) == ("matched", "sound")
    assert fold.versions("a") == [("committed", 9)]


def test_accepting_reaches_downstream_and_never_covers_a_repeat(fold):
    fold.send(*LOSS, *copy("m/1", 10, 9, "a", "b"))
    assert (trust(accept(fold)), fold.states()) == ({"a": "accepted", "b": "accepted"}, [("mismatch", "resolved")])
    assert told(fold)["b"].reason.startswith("accepted by ops: known")
    assert trust(fold.send(*load("load/2", 20, 10, 9)))["a"] == "broken"
    assert fold.states() == [("mismatch", "firing")]


def test_accepting_a_dataset_leaves_its_input_as_it_is(fold):
    fold.send(*LOSS, *copy("m/1", 10, 9, "a", "b"))
    assert (trust(accept(fold, dataset="b")), fold.states()) == (
        {"a": "broken", "b": "accepted"},
        [("mismatch", "firing")],
    )


def test_accepting_what_a_reader_built_leaves_its_dispute_and_the_alert(fold):
    fold.send(*load("j/1", 0, 5, 5), *copy("m/1", 10, 4, "a", "b"))
    assert trust(accept(fold, dataset="b")) == {"a": "broken", "b": "accepted"}
    assert fold.states() == [("dataset_mismatch", "firing")]


@pytest.mark.parametrize("names_failures", [True, False])
def test_a_replayed_acknowledgement_covers_no_later_loss(fold, names_failures):
    fold.send(*LOSS)
    ack = {"type": "acknowledge", "alert": fold.alerts()[0].alert, "reason": "known"}
    ack |= {"failures": [fold.all("failure")[0].failure]} if names_failures else {}
    assert (fold.send(ack).states(), trust(fold)) == ([("mismatch", "acknowledged")], {"a": "broken"})
    assert fold.send(*load("load/2", 10, 10, 2)).send(ack).states() == [("mismatch", "firing")]


def test_a_read_of_a_level_is_held_against_its_sum(fold):
    for minute, region in enumerate(("eu", "us")):
        fold.send(*load(f"j/{region}", minute, 5, 5, partition=f"day=1/region={region}"))
    fold.send(*run("right/1", 10, point("in", 10, reads="a", partition="day=1")))
    fold.send(*run("wrong/1", 20, point("in", 9, reads="a", partition="day=1")))
    assert (fold.read("right/1"), fold.read("wrong/1")) == ("matched", "mismatched")
    assert trust(fold) == {"a/day=1/region=eu": "sound", "a/day=1/region=us": "sound", "a/day=1": "broken"}


def test_a_read_of_a_partition_that_nobody_wrote_names_the_nearest(fold):
    fold.send(*load("j/1", 0, 5, 5, partition="day=2026-01-05"))
    fold.send(*run("m/1", 10, point("in", 5, reads="a", partition="dt=2026-01-05"), point("out", 5, writes="b")))
    assert told(fold)["b"].trust == "unchecked"
    assert "the nearest one written is day=2026-01-05" in told(fold)["b"].reason


@pytest.mark.parametrize(("count", "result"), [(4, "mismatched"), (5, "matched"), (6, "opening")])
def test_a_first_read_is_held_against_the_appends(fold, count, result):
    fold.send(*load("j/1", 0, 5, 5, "appends"), *run("m/1", 10, point("in", count, reads="a")))
    assert fold.read("m/1") == result


def test_any_number_of_writes_may_be_overtaken_by_the_word_on_their_paths():
    router, store, runs = Router(), Memory(), [f"r{number}" for number in range(40)]
    for number, name in enumerate(runs):
        events = [point("in", 1, name), point("out", 1, name, appends="d"), end(name)]
        router.route([json.dumps(event).encode() for event in events], 1_000 * (number + 1))
    told, subjects, entries = RunStage(Memory()).fold(router.take()[0]).messages, SubjectStage(store), []
    for is_of_the_dataset in (False, True):
        effects = subjects.fold([m for m in told if isinstance(m, Write | Settled) == is_of_the_dataset])
        store.apply(effects.changes)
        entries += effects.entries
    assert [entry.trust for entry in entries if entry.entry == "trust"] == ["sound"]


def test_in_a_circle_of_runs_causes_that_push_each_other_out_come_to_rest():
    post = Post({0}, 1)
    build = Build("r", (group := State(Memory(), b"s", Stored).group("br")), post)
    crowds = [
        Trust(tainted="why", causes=tuple(Cause("a", f"{n:03}", "d") for n in range(first, first + 64)))
        for first in (0, 1)
    ]
    for turn in range(50):
        build.took(Took("r", "in", 0, crowds[turn % 2]))
    assert group.get("iin").revisions < 10
    build.took(Took("r", "in", 0, SOUND))
    assert group.get("iin").took == SOUND
