import json
import random
from itertools import permutations

import pytest

from tests.support import stories
from tests.support.fold import Fold, at, end, point


def write(minute, count, outcome="succeeded", role="writes", takes=0.1, **fields):
    run = f"w{minute}"
    events = [point("out", count, run, job="writer", time=at(minute), **{role: "d"}, **fields)]
    return events + ([end(run, outcome=outcome, time=at(minute + takes))] if outcome else [])


def append(minute, count, outcome="succeeded", **fields):
    return write(minute, count, outcome, "appends", **fields)


def read(minute, count, since=None, run="reader", **fields):
    start = {"type": "start", "run": run, "job": "reader", "time": at(minute if since is None else since)}
    return [start, point("in", count, run, reads="d", time=at(minute), **fields)]


def earlier_read(minute, count, **fields):
    return read(minute, count, run=f"r{minute}", **fields)


def retract(version, minute, **fields):
    return [{"type": "retract", "dataset": "d", "version": version, "reason": "wrong", "time": at(minute)} | fields]


A, B = {"partition": "a"}, {"partition": "b"}
CASES = {
    "equal": ([write(0, 5), read(10, 5)], "matched"),
    "different": ([write(0, 5), read(10, 4)], "mismatched"),
    "different, seconds later": ([write(0, 5), read(0.2, 4)], "mismatched"),
    "an older version": ([write(0, 5), write(10, 6), read(20, 5)], "stale"),
    "current when its run started": ([write(0, 5), write(10, 6), read(20, 5, since=5)], "matched"),
    "replaced under a minute before": ([write(0, 5), write(10, 6), read(10.9, 5)], "matched"),
    "written under a minute after": ([write(0, 5), write(10, 6), read(9.1, 6)], "matched"),
    "written over a minute after": ([write(0, 5), write(10, 6), read(8, 6)], "mismatched"),
    "a named version": ([write(0, 5, version="v1"), write(10, 6), read(20, 5, version="v1")], "matched"),
    "not the named version": ([write(0, 5, version="v1"), write(10, 6), read(20, 6, version="v1")], "mismatched"),
    "a version that never came": ([write(0, 5), read(20, 5, version="v9")], "unchecked"),
    "a subset": ([write(0, 5), read(10, 3, expect="subset")], "matched"),
    "more than all": ([write(0, 5), read(10, 6, expect="subset")], "mismatched"),
    "within a tolerance": ([write(0, 100), read(10, 99, tolerance={"count": "1%"})], "matched"),
    "fewer measures than the writer": ([write(0, 5, measures={"sum(x)": 1}), read(10, 5)], "matched"),
    "no measure in common": ([write(0, 5), read(10, None, measures={"sum(x)": 1})], "unchecked"),
    "appends add up": ([write(0, 5), append(5, 2), append(8, 1), read(20, 8)], "matched"),
    "a retried append": ([write(0, 5), append(5, 2, version="v"), append(8, 3, version="v"), read(20, 8)], "matched"),
    "a retry counted twice": (
        [write(0, 5), append(5, 2, version="v"), append(8, 2, version="v"), read(20, 9)],
        "mismatched",
    ),
    "a failed append and its retry, both absent": (
        [write(0, 5), append(5, 2, "failed", version="v"), append(8, 2, version="v"), read(20, 5)],
        "stale",
    ),
    "a source": ([earlier_read(0, 5), read(10, 6)], "opening"),
    "an unchanged source": ([earlier_read(0, 5), read(10, 5)], "not_compared"),
    "an unknown total": ([append(0, 2), read(10, 50)], "opening"),
    "after an opening balance": ([append(0, 2), earlier_read(10, 50), append(20, 3), read(30, 53)], "matched"),
    "short of an opening balance": ([append(0, 2), earlier_read(10, 50), append(20, 3), read(30, 52)], "mismatched"),
    "an opening balance that missed an append under way": (
        [append(0, 2, takes=15), earlier_read(10, 50), read(30, 52)],
        "matched",
    ),
    "with an open write": ([write(0, 5), write(10, 6, None), read(20, 6)], "matched"),
    "without an open write": ([write(0, 5), write(10, 6, None), read(20, 5)], "matched"),
    "neither with nor without": ([write(0, 5), write(10, 6, None), read(20, 7)], "mismatched"),
    "without a write that took long to land": ([write(0, 5), write(10, 6, takes=30), read(20, 5)], "matched"),
    "without one failed append of two": (
        [write(0, 5), append(5, 1, "failed"), append(8, 10, "failed"), read(20, 15)],
        "matched",
    ),
    "during the first write": ([write(0, 5, None), read(10, 70)], "unchecked"),
    "after a failed first write": ([write(0, 5, "failed"), read(10, 70)], "opening"),
    "without a retracted append": ([write(0, 5), append(5, 2, version="v"), retract("v", 30), read(20, 5)], "matched"),
    "with one, before": ([write(0, 5), append(5, 2, version="v"), retract("v", 30), read(20, 7)], "matched"),
    "with one, after": ([write(0, 5), append(5, 2, version="v"), retract("v", 10), read(20, 7)], "mismatched"),
    "one partition": ([write(0, 5, **A), write(5, 2, **B), read(20, 5, **A)], "matched"),
    "all partitions": ([write(0, 5, **A), write(5, 2, **B), write(8, 3, **B), read(20, 8)], "matched"),
    "short of all partitions": ([write(0, 5, **A), write(5, 2, **B), read(20, 6)], "mismatched"),
    "all partitions as they were": ([write(0, 5, **A), write(5, 2, **B), write(8, 3, **B), read(20, 7)], "stale"),
    "all partitions before a later one": ([write(0, 5, **A), write(30, 2, **B), read(20, 5)], "matched"),
    "all partitions but a failed one": ([write(0, 5, "failed", **A), write(5, 2, **B), read(20, 2)], "matched"),
    "appended partitions": ([append(0, 5, **A), earlier_read(9, 70), append(15, 2, **B), read(20, 72)], "matched"),
    "short of them": ([append(0, 5, **A), earlier_read(9, 70), append(15, 2, **B), read(20, 71)], "mismatched"),
    "a partition of a dataset since written whole": ([write(0, 5, **A), write(5, 9), read(20, 6, **A)], "unchecked"),
}


@pytest.mark.parametrize(("runs", "result"), CASES.values(), ids=CASES)
def test_a_read_is_judged_the_same_in_any_order_of_arrival(runs, result):
    rule = {"mismatched": ["dataset_mismatch"], "stale": ["stale_read"]}.get(result, [])
    for order in permutations(runs):
        one_by_one, at_once = Fold(forgetful=True), Fold().send(*(event for run in order for event in run))
        for run in order:
            one_by_one.send(*run)
        for fold in (one_by_one, at_once):
            assert fold.read("reader") == result, order
            assert [a.rule for a in fold.alerts() if a.state == "firing" and a.dataset] == rule, order


def test_a_job_cannot_agree_with_its_own_output(fold):
    fold.send(*write(0, 5), *read(10, 4), point("out", 4, "reader", writes="d", time=at(10)))
    assert fold.read("reader") == "mismatched"


def test_the_write_of_a_failed_run_is_suspect(fold):
    assert fold.send(*write(0, 5), *write(10, 6, None)).versions() == [("committed", 5), ("pending", 6)]
    assert fold.wait(86401).versions() == [("committed", 5), ("suspect", 6)]


@pytest.mark.parametrize(("minute", "state"), [(11, "suspect"), (16, "void")])
def test_a_lost_run_may_have_gone_on_writing_for_five_minutes(fold, minute, state):
    fold.send(*write(0, 5), *write(10, 6, None)).wait(86401)
    assert fold.send(*read(minute, 5)).versions()[1][0] == state


@pytest.mark.parametrize(
    ("then", "state"),
    [
        (read(20, 6), "committed"),
        (read(20, 5), "void"),
        (read(20, 5, since=10.05), "suspect"),
        (read(20, 9), "suspect"),
        (read(20, 3, expect="subset"), "suspect"),
        (write(20, 7), "superseded"),
        (append(20, 7), "suspect"),
    ],
)
@pytest.mark.parametrize("where", [{}, A])
def test_a_read_or_a_new_write_settles_it(fold, then, state, where):
    later = [e | where if "writes" in e or "appends" in e else e for e in then]
    assert fold.send(*write(0, 5, **where), *write(10, 6, "failed", **where)).send(*later).versions()[1][0] == state


def test_a_write_after_its_own_seal_judges_the_read_again(fold):
    late, sealing = write(10, 6)
    assert fold.send(*write(0, 5), sealing, *read(20, 6)).states() == [("dataset_mismatch", "firing")]
    assert fold.send(late).states() == [("dataset_mismatch", "resolved"), ("late_event", "firing")]
    assert fold.read("reader") == "matched"


def test_a_reader_that_overtakes_its_writer_in_a_backlog_raises_no_alert(fold):
    fold.send(*write(0, 5)).send(*read(20, 6), tick=False).send(*write(10, 6))
    assert (fold.read("reader"), fold.all("alert")) == ("matched", [])


def test_a_retraction_keeps_the_original_and_corrects_later_totals(fold):
    fold.send(*write(0, 5), *append(5, 2, version="v"), *append(8, 1)).send(*retract("v", 9))
    assert fold.versions() == [("committed", 5), ("retracted", 2), ("committed", 6)]


@pytest.mark.parametrize(("count", "result"), [(160, "stale"), (10, "mismatched")])
def test_only_the_last_hundred_versions_can_be_stale(fold, count, result):
    fold.send(*(e for n in range(200) for e in write(2 * n, n))).send(*write(400, 200)).send(*read(500, count))
    assert fold.read("reader") == result


@pytest.mark.parametrize(
    ("then", "total"),
    [(append(999, 7, version="v1"), 156), (retract("v1", 999), 149), (append(0.5, 3), 153), (write(-5, 9), 150)],
)
def test_news_about_appends_from_before_the_window_still_counts(fold, then, total):
    fold.send(*write(0, 0), *(e for n in range(1, 151) for e in append(2 * n, 1, version=f"v{n}"))).send(
        *append(400, 0)
    )
    assert fold.send(*then).send(*read(2000, total)).read("reader") == "matched"


@pytest.mark.parametrize(("count", "result"), [(300, "matched"), (299, "stale"), (5000, "mismatched")])
def test_a_read_of_hundreds_of_partitions(fold, count, result):
    fold.send(*(e for n in range(300) for e in write(2 * n, 1, partition=f"p{n}"))).send(*write(700, 0, **A))
    assert fold.send(*read(2000, count)).read("reader") == result


@pytest.mark.parametrize(("count", "result"), [(260, "matched"), (265, "mismatched")])
def test_a_reader_of_a_streaming_writer_may_see_any_of_its_states(fold, count, result):
    stream = [point("batch", 10, "stream", appends="d", after=[], time=at(n)) for n in range(1, 40)]
    assert fold.send(*write(0, 0), *stream, *read(100, count)).read("reader") == result


@pytest.mark.parametrize("seed", range(25))
def test_every_loss_in_a_story_is_caught_and_nothing_else_whatever_the_order(seed):
    story, fold, rng = stories.story(seed), Fold(), random.Random(seed)
    events = stories.disordered(story.events, seed)
    while events:
        size = rng.randint(1, 40)
        fold.send(*(json.dumps(event).encode() for event in events[:size]))
        events = events[size:]
    failed = {check.run for check in fold.all("check", ok=False, scope="run")}
    misread = {run for run in story.runs if fold.read(run) in ("mismatched", "stale")}
    assert failed | misread == story.leaky
    assert {alert.run for alert in fold.alerts() if alert.state == "firing"} <= story.leaky
    assert ({seal.run for seal in fold.all("seal")}, fold.strays()) == (story.runs, [])
