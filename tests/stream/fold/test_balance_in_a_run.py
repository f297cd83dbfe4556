from itertools import permutations

import pytest

from tests.support.fold import Fold, end, point


def numbered(*events, emitter="e"):
    return [event | {"emitter": emitter, "seq": seq} for seq, event in enumerate(events, start=1)]


def compared(fold):
    checks = [check for check in fold.all("check", measure="count") if "with nothing" not in (check.reason or "")]
    return sorted((check.checkpoint, check.against, check.ok) for check in checks)


CASES = {
    "a checkpoint follows the one before": ([point("a", 5), point("b", 4)], [("b", "a", False)]),
    "frames do not mix": ([point("a", 5), point("b", 4, frame="other")], []),
    "a read has no default": ([point("a", 5), point("b", 4, reads="d")], []),
    "an empty after follows nothing": ([point("a", 5), point("b", 4, after=[])], []),
    "the default skips what is in plus": (
        [point("all", 5), point("bad", 2, expect="subset"), point("good", 3, plus=["bad"])],
        [("bad", "all", True), ("good", "all", True)],
    ),
    "rejects may be sent after the rest": (
        [point("all", 5), point("good", 1, plus=["bad"]), point("bad", 4, expect="subset")],
        [("bad", "all", True), ("good", "all", True)],
    ),
    "a union is the sum": (
        [point("eu", 2, frame="eu"), point("us", 3, frame="us"), point("all", 5, after=["eu", "us"])],
        [("all", "eu + us", True)],
    ),
    "a name is sought in the frame first": (
        [point("in", 2), point("in", 9, frame="other"), point("out", 2, after=["in"])],
        [("out", "in", True)],
    ),
    "an id names one use of a name": (
        [point("in", 2, id="x"), point("in", 9), point("out", 2, after=["x"])],
        [("out", "in", True)],
    ),
    "a loop starts afresh each time": (
        [point("in", 5), point("out", 5), point("in", 7), point("out", 6)],
        [("out", "in", False), ("out", "in", True)],
    ),
    "a loop keeps following what came before it": (
        [point("all", 9), point("part", 4, expect="subset"), point("part", 5, expect="subset")],
        [("part", "all", True), ("part", "all", True)],
    ),
    "a checkpoint waits for the one it names": ([point("b", 4, after=["a"]), point("a", 5)], [("b", "a", False)]),
    "shards are summed": (
        [point("a", 5), point("b", 2, shard=2, shards=2), point("b", 3, shard=1, shards=2), point("c", 5)],
        [("b", "a", True), ("c", "b", True)],
    ),
    "what follows shards waits for them all": (
        [point("a", 2, shard=1, shards=2), point("b", 5), point("a", 3, shard=2, shards=2)],
        [("b", "a", True)],
    ),
    "a retried shard counts once": (
        [
            point("a", 5),
            *(point("b", n, shard=s, shards=2, id=i) for n, s, i in [(2, 1, "x"), (2, 1, "y"), (3, 2, "z")]),
        ],
        [("b", "a", True)],
    ),
    "a missing shard is unchecked": ([point("a", 5), point("b", 5, shard=1, shards=2)], [("b", "a", None)]),
    "a checkpoint that never came is unchecked": ([point("b", 5, after=["a"])], [("b", "a", None)]),
    "a plus with nothing before it is unchecked": (
        [point("x", 1, frame="other"), point("b", 5, plus=["x"])],
        [("b", None, None)],
    ),
}


@pytest.mark.parametrize(("events", "expected"), CASES.values(), ids=CASES)
def test_what_a_checkpoint_is_compared_with(fold, events, expected):
    assert compared(fold.send(*events, end())) == expected


@pytest.mark.parametrize(
    ("events", "verdict"),
    [
        ([point("a", 5), point("b", 5)], "balanced"),
        ([point("a", 5), point("b", 4), point("c", 4)], "unbalanced"),
        ([point("a", 5)], "unchecked"),
        ([point("a", 5), point("b", 4, expect="any")], "unchecked"),
        ([point("a", 5, measures={"sum(x)": 1}), point("b", 5)], "unchecked"),
        ([point("a", 5), point("b", 5), point("c", 1, frame="f", shard=1, shards=2)], "unchecked"),
    ],
)
def test_the_verdict(fold, events, verdict):
    assert fold.send(*events, end()).seal().verdict == verdict


def test_a_mismatch_fires_before_the_run_ends(fold):
    (alert,) = fold.send(point("a", 5000, job="load"), point("b", 4964)).alerts()
    assert (alert.rule, alert.state, alert.job, alert.checkpoint) == ("mismatch", "firing", "load", "b")
    assert alert.message == "count is 4964 at b, against 5000 at a (-36)"
    assert fold.status() == "running"


def test_with_seq_no_order_of_arrival_changes_the_checks_or_the_root():
    events = numbered(
        point("all", 5), point("bad", 2, expect="subset"), point("good", 3, plus=["bad"]), point("out", 2), end()
    )
    folds = [Fold().send(*order) for order in permutations(events)]
    assert {tuple(compared(fold)) for fold in folds} == {
        (("bad", "all", True), ("good", "all", True), ("out", "good", False))
    }
    assert len({fold.seal().root for fold in folds}) == 1


def test_workers_that_run_the_same_code_do_not_cross():
    one = numbered(point("in", 5), point("out", 5), emitter="one")
    two = numbered(point("in", 7), point("out", 7), emitter="two")
    for order in permutations(one + two):
        assert compared(Fold().send(*order)) == [("out", "in", True)] * 2


def test_a_name_never_means_a_later_seq(fold):
    fold.send(*numbered(point("b", 4, after=["a"]), point("a", 5, after=[]), end()))
    assert compared(fold) == [("b", "a", None)]
    assert fold.seal().missing == ["checkpoint a"]


def test_a_lost_event_raises_no_mismatch_across_its_gap(fold):
    first, _, third, fourth, last = numbered(
        point("a", 9), point("b", 4, expect="subset"), point("c", 4, id="c1"), point("d", 3, after=["c1"]), end()
    )
    fold.send(first, third, fourth, last).wait(61)
    assert compared(fold) == [("c", None, None), ("d", "c", False)]
    assert (fold.seal().complete, fold.seal().missing) == (False, ["seq 2 of emitter e"])


def test_a_long_run_is_judged_like_a_short_one(fold):
    events = numbered(*(point(name, n) for n in range(150) for name in ("in", "out")), point("out", 0), end())
    fold.send(*events[:200]).send(*events[200:]).send(*events)
    assert [ok for _, _, ok in fold.checks()] == [True] * 150 + [False]
    assert (fold.seal().events, fold.strays()) == (302, [])
    assert len([key for key in fold.store if key.startswith(b"rgr")]) <= 258


def task(name, *events):
    return numbered(*events, emitter=name)


def part(shard, count, **fields):
    return point("out", count, shard=shard, shards=2, appends="d", **fields)


RETRIES = {
    "every shard": ([point("in", 10), *task("a", part(1, 4)), *task("b", part(2, 6))], [part(1, 4), part(2, 6)], [10]),
    "every shard of a filter": (
        [point("in", 12), *task("a", part(1, 4, expect="subset")), *task("b", part(2, 6, expect="subset"))],
        [part(1, 4, expect="subset"), part(2, 6, expect="subset")],
        [10],
    ),
    "a task with a checkpoint of its own": (
        [*task("a", point("in", 4), part(1, 4)), *task("b", point("in", 6), part(2, 6))],
        [*task("a2", point("in", 4), part(1, 4)), *task("b2", point("in", 6), part(2, 6))],
        [10],
    ),
    "one shard, and then the next round": (
        [point("in", 10), *task("a", part(1, 4)), *task("a2", part(1, 4)), *task("b", part(2, 6))],
        [point("in", 3), part(1, 1), part(2, 2)],
        [10, 3],
    ),
    "no retry, but an equal round": (
        [point("in", 10), *task("a", part(1, 4)), *task("b", part(2, 6))],
        [point("in", 10, id="again"), part(1, 4), part(2, 6)],
        [10, 10],
    ),
}


@pytest.mark.parametrize(("first", "then", "appended"), RETRIES.values(), ids=RETRIES)
def test_retried_shards_count_once(fold, first, then, appended):
    fold.send(*first, *then, end())
    written = {version.serial: int(version.written["count"]) for version in fold.all("version")}
    assert (list(written.values()), fold.seal().verdict, fold.alerts()) == (appended, "balanced", [])


def test_a_sum_that_left_values_out_is_unchecked_where_it_was_taken(fold):
    raw = point("raw", 3, measures={"sum(x)": 1}, unread={"sum(x)": 2})
    fold.send(raw, point("out", 2, measures={"sum(x)": 1}, expect="subset"), end())
    assert (fold.checks(), fold.seal().verdict) == ([("raw", "sum(x)", None), ("out", "count", True)], "unchecked")


def test_assertions_alone_do_not_balance_a_run(fold):
    report = {"type": "report", "run": "r", "assertions": [{"name": "unique", "ok": True}]}
    assert fold.send(report, end()).seal().verdict == "unchecked"
