"""One table of runs, judged by the fold from plain events, by the fold from the SDK's events, and by `capture()`."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tallystick
from tallystick.testing import capture
from tests.support.fold import Fold, end, point

SUBSET = {"expect": "subset"}


def shards(name, *counts, **step):
    return [(name, n, {"shard": i, "shards": len(counts)} | step) for i, n in enumerate(counts, start=1)]


# Each case gives the checks that do not pass, as (checkpoint, ok).
CASES = {
    "a step of the first round only": ([("got", 9), ("fix", 9), ("put", 9), ("got", 7), ("put", 7)], []),
    "a loss that equals the round before": (
        [("got", 7), ("fix", 7), ("put", 7), ("got", 9), ("put", 7)],
        [("put", False)],
    ),
    "a step of a later round only": ([("got", 9), ("put", 9), ("got", 7), ("cut", 5, SUBSET), ("put", 5)], []),
    "a loop under one input": ([("all", 9), ("part", 4, SUBSET), ("put", 4), ("part", 5, SUBSET), ("put", 5)], []),
    "a loop in a loop": (
        [("day", 9), ("hour", 4, SUBSET), ("hour", 5, SUBSET), ("day", 30), ("hour", 20, SUBSET), ("put", 20)],
        [],
    ),
    "each round names its input": (
        [("a.csv", 9, {"reads": "a"}), ("put", 9), ("b.csv", 7, {"reads": "b"}), ("put", 7)],
        [],
    ),
    "each round reads its output back": (
        [
            ("all", 9),
            *[step for n in (4, 5) for step in [("put", n, SUBSET | {"writes": "d"}), ("back", n, {"reads": "d"})]],
        ],
        [],
    ),
    "shards in a loop": ([*shards("in", 5, 5), ("out", 10), *shards("in", 3, 3), ("out", 7)], [("out", False)]),
    "a checkpoint by itself": ([("a", 5), ("b", 5), ("c", 1, {"after": []})], [("c", None)]),
    "one that only leads to something new": ([("a", 5), ("b", 1, {"expect": "any"})], [("a", None)]),
    "a read by itself": ([("a", 5), ("b", 5), ("c", 1, {"reads": "d"})], []),
    "a filter that keeps nothing": ([("a", 5), ("b", 0, SUBSET), ("c", 0)], [("b", None)]),
    "one that may": ([("a", 5), ("b", 0, SUBSET | {"tolerance": "100%"})], []),
    "one that had nothing": ([("a", 0), ("b", 0, SUBSET)], []),
    "no rejects": ([("a", 5), ("bad", 0, SUBSET), ("good", 5, {"plus": ["bad"]})], []),
}


def troubles(checks):
    return [(check.checkpoint, check.ok) for check in checks if not check.ok]


def send(run, steps):
    for name, count, *options in steps:
        run.checkpoint(name, measures={"count": count}, **(options[0] if options else {}))


def ledger_of(captured):
    return Fold().send(*captured.events)


@pytest.mark.parametrize(("steps", "expected"), CASES.values(), ids=CASES)
def test_all_three_agree(steps, expected):
    events = [point(name, n, emitter="e", seq=seq, **dict(*more)) for seq, (name, n, *more) in enumerate(steps, 1)]
    plain = Fold(forgetful=True).send(*events, end())
    with capture() as captured, tallystick.run("j", id="r") as run:
        send(run, steps)
    assert troubles(plain.all("check", scope="run")) == expected
    assert troubles(ledger_of(captured).all("check", scope="run")) == troubles(captured.checks) == expected
    assert (plain.seal().verdict == "balanced") == (not expected)


@pytest.mark.parametrize("seed", range(30))
def test_a_loop_with_optional_filters_is_unbalanced_only_where_rows_were_lost(seed):
    rng, steps, lost = random.Random(seed), [], []
    for _ in range(rng.randint(2, 6)):
        steps.append(("got", rows := rng.randint(50, 99)))
        for name in "abcd":
            if rng.random() < 0.6:
                is_filter, leaks = name in "ac", name in "bd" and rng.random() < 0.2
                rows -= is_filter or leaks
                steps.append((name, rows, SUBSET if is_filter else {}))
                lost += [(name, False)] if leaks else []
        steps.append(("put", rows))
    test_all_three_agree(steps, lost)


@pytest.mark.parametrize("seed", range(20))
def test_capture_judges_groups_as_the_ledger_does(seed):
    rng = random.Random(seed)
    steps = [{}, {}, SUBSET, {"tolerance": "1"}, {"plus": ["0"], "after": ["1"]}, {"deletes": "d"}]
    with capture() as captured, tallystick.run("j", id="r") as run:
        for number in range(6):
            groups = {
                key: {"count": rng.randint(2, 3)} for key in rng.sample(["a", None, 1.5, True], rng.randint(2, 4))
            }
            total = {"count": sum(group["count"] for group in groups.values())}
            step = {rng.choice(["by", "partition_by"]): rng.choice("kkkj")} | (rng.choice(steps) if number > 1 else {})
            run.checkpoint(str(number), measures=total, groups=groups, **step)
    ours, theirs = (
        sorted((c.checkpoint, c.group or "", c.expected, c.actual, c.ok) for c in checks)
        for checks in (captured.checks, ledger_of(captured).all("check", scope="run"))
    )
    assert ours == theirs
    assert len(ours) >= 5


@pytest.mark.parametrize(("last", "is_balanced"), [(10, True), (7, False)])
def test_what_only_the_ledger_can_place_is_judged(last, is_balanced):
    with capture() as captured, tallystick.run("j", id="r") as run:
        send(run, [("a", 10), ("b", 10)])
        with tallystick.join("r") as other:
            send(other, [("c", last)])
    assert [check.ok for check in captured.checks] == [True, is_balanced]
    assert ledger_of(captured).seal().verdict == ("balanced" if is_balanced else "unbalanced")


@pytest.mark.parametrize("after", [None, "got"])
@pytest.mark.parametrize("is_joined", [False, True])
def test_threads_do_not_cross(after, is_joined):
    wall = threading.Barrier(3)

    def work(rows):
        taker.checkpoint("got", measures={"count": rows})
        wall.wait()
        taker.checkpoint("put", measures={"count": rows - (rows == 30)}, after=after)

    with capture() as captured, tallystick.run("j", id="r") as run:
        taker = tallystick.join("r") if is_joined else run
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(work, [10, 20, 30]))
        taker.end()
    found = sorted((check.expected, check.actual) for check in ledger_of(captured).all("check"))
    assert found == [("10", "10"), ("20", "20"), ("30", "29")]
