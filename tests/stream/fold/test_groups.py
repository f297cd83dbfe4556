"""Groups, `partition_by` and `deletes`, in a run and between runs."""

from itertools import count as counter

import pytest

from tests.support.fold import Fold, at, end, point

DAYS = {1: 10, 2: 20, 3: 30}
MONEY = {"EUR": 2, "USD": 1}
MOVED = {"EUR": 1, "USD": 2}


def grouped(name, counts, by=None, partition_by=None, **fields):
    groups = [{"key": list(k) if isinstance(k, tuple) else [k], "measures": {"count": n}} for k, n in counts.items()]
    columns = {field: names.split() for field, names in (("by", by), ("partition_by", partition_by)) if names}
    return point(name, sum(counts.values()), groups=groups, **columns, **fields)


def days(name, counts, **fields):
    return grouped(name, counts, partition_by="day", **fields)


def money(name, counts, **fields):
    return grouped(name, counts, by="currency", **fields)


class Pipeline:
    """Runs that come an hour apart."""

    def __init__(self, fold):
        self.fold, self._hours = fold, counter()

    def run(self, job, *points, outcome="succeeded"):
        minute = 60 * next(self._hours)
        run = f"{job}{minute}"
        timed = [one | {"run": run, "job": job, "time": at(minute + n / 10)} for n, one in enumerate(points)]
        self.fold.send(*timed, end(run, outcome=outcome, time=at(minute + 5))).wait(1)
        return run

    def load(self, source, written=None, **fields):
        return self.run(
            "load", days("in", source), days("out", source if written is None else written, writes="d", **fields)
        )

    def put(self, make, figures, **fields):
        return self.run("put", make("in", figures), make("out", figures, **fields))

    def read(self, one):
        run = self.run("reader", one | {"reads": "d"})
        return {entry.partition: entry.result for entry in self.fold.all("read", run=run)}

    def trust(self, dataset="d"):
        return {entry.partition: entry.trust for entry in self.fold.all("trust", dataset=dataset)}

    def reason(self, partition, dataset="d"):
        return self.fold.all("trust", dataset=dataset, partition=partition)[-1].reason

    def counts(self, dataset="d"):
        return {v.partition: v.measures and int(v.measures["count"]) for v in self.fold.all("version", dataset=dataset)}


@pytest.fixture
def line(fold):
    return Pipeline(fold)


def by_day(*levels):
    return {f"day={day}": level for day, level in enumerate(levels, 1) if level}


def test_each_group_is_a_partition(line):
    line.load(DAYS)
    assert (line.counts(), line.trust()) == (by_day(10, 20, 30), by_day("sound", "sound", "sound"))
    assert line.read(point("in", 20, partition={"day": 2})) == {"day=2": "matched"}
    assert line.read(point("in", 60)) == {None: "matched"}
    assert line.read(days("in", {1: 10, 3: 29})) == by_day("matched", None, "mismatched")
    assert line.trust() == by_day("sound", "sound", "broken")


def test_a_day_that_loses_rows_is_broken_alone_until_it_is_written_again(line):
    line.load(DAYS, {1: 9, 2: 20, 3: 28})
    assert line.trust() == by_day("broken", "sound", "broken")
    assert "count of day=3 is 28 at out, against 30" in line.reason("day=3")
    line.load({1: 10, 2: 20})
    assert (line.trust(), line.fold.states()) == (by_day("sound", "sound", "broken"), [("mismatch", "firing")])
    line.load({3: 30})
    assert (line.trust(), line.fold.states()) == (by_day("sound", "sound", "sound"), [("mismatch", "resolved")])


STEPS = {
    "rows move between days": ([days("a", DAYS), days("b", {1: 11, 2: 19, 3: 30})], "bbs"),
    "the loss is further back": ([days("a", DAYS | {2: 21}), days("b", DAYS), days("c", DAYS)], "sbs"),
    "under another name": (
        [grouped("a", DAYS | {2: 21}, by="d"), grouped("b", DAYS, by="d"), days("c", DAYS, renames={"d": "day"})],
        "sbs",
    ),
    "in a finer group": (
        [
            grouped("a", {(1, "x"): 1, (2, "x"): 1, (3, "x"): 1}, "day k"),
            grouped("b", {(1, "x"): 1, (2, "y"): 1, (3, "x"): 1}, "day k", "day"),
        ],
        "sbs",
    ),
    "against an input with no groups": ([point("a", 61), days("b", DAYS)], "bbb"),
    "before a step with no groups": (
        [days("a", DAYS | {2: 21}), days("b", DAYS), point("c", 60), days("d", DAYS)],
        "bbb",
    ),
    "before a step that makes something new": (
        [days("a", DAYS | {2: 21}), days("b", DAYS), days("c", DAYS, expect="any"), days("d", DAYS)],
        "bbb",
    ),
    "in groups of another column": ([money("a", {"EUR": 60}), money("b", {"USD": 60}), days("c", DAYS)], "bbb"),
    "in the total alone": ([days("a", {1: 11, 2: 21, 3: 31}), days("b", DAYS, tolerance="1")], "bbb"),
    "a filter drops a day": ([days("a", DAYS), days("b", {1: 10, 3: 3}, expect="subset")], "s-s"),
    "a day is lost": ([days("a", DAYS), days("b", {1: 10, 3: 30})], "sbs"),
    "every day is lost early on": ([days("a", DAYS), days("b", {}), days("c", {})], "bbb"),
}


@pytest.mark.parametrize(("points", "expected"), STEPS.values(), ids=STEPS)
def test_a_failure_reaches_the_days_that_it_could_have_damaged(line, points, expected):
    line.run("load", *points[:-1], points[-1] | {"writes": "d"})
    assert line.trust() == by_day(*({"b": "broken", "s": "sound"}.get(letter) for letter in expected))


@pytest.mark.parametrize("check", [days("check", DAYS | {2: 19}), days("check", DAYS | {2: 19}, reads="d")])
def test_a_check_after_the_write_counts_for_its_own_days(line, check):
    line.run("load", days("in", DAYS), days("out", DAYS, writes="d"), check)
    assert line.trust() == by_day("sound", "broken", "sound")


def test_a_lost_day_keeps_its_figures_and_is_broken_until_it_is_written(line):
    line.load(DAYS)
    line.load({1: 1, 2: 2}, {1: 1})
    assert line.read(point("in", 51)) == {None: "matched"}
    assert (line.counts(), line.trust()) == (by_day(1, 20, 30), by_day("sound", "broken", "sound"))
    assert not line.fold.alerts()[0].needs_acknowledge
    line.load({2: 2})
    assert (line.trust()["day=2"], line.fold.states()) == ("sound", [("mismatch", "resolved")])


def test_a_repair_also_clears_an_output_that_rightly_has_no_rows_that_day(line):
    def split(good):
        rejects = days("rejects", {1: 1}, expect="subset", writes="rejects")
        line.run("load", days("in", DAYS), rejects, days("good", good, plus=["rejects"], writes="d"))

    split({1: 9, 2: 19, 3: 30})
    assert line.trust("rejects") == by_day("sound", "broken")
    split({1: 9, 2: 20, 3: 30})
    assert (set(line.trust("rejects").values()), line.fold.states()) == ({"sound"}, [("mismatch", "resolved")])


def test_a_day_lost_on_the_way_to_an_append_stays_lost(line):
    line.run("load", days("in", DAYS), days("out", {1: 10, 3: 30}, appends="d"))
    line.run("load", days("in", DAYS), days("out", DAYS, appends="d"))
    assert line.trust() == by_day("sound", "broken", "sound")
    assert line.fold.alerts()[0].needs_acknowledge


def test_taint_follows_each_day(line):
    line.load(DAYS, DAYS | {2: 19})
    seen = DAYS | {2: 19}
    line.run("copy", days("in", seen, reads="d"), days("out", seen, writes="e"))
    line.run("total", days("in", seen, reads="d"), point("out", 59, writes="f"))
    assert (line.trust("e"), line.trust("f")) == (by_day("sound", "tainted", "sound"), {None: "tainted"})


def test_a_failed_run_breaks_every_day_that_it_wrote(line):
    line.run("load", days("in", DAYS), days("out", DAYS, writes="d"), outcome="failed")
    assert line.trust() == by_day("broken", "broken", "broken")
    line.load(DAYS)
    assert (set(line.trust().values()), line.fold.states()) == ({"sound"}, [("run_failed", "resolved")])


def test_shards_add_up_within_each_day_under_a_partition(line):
    shards = [
        days("out", part, writes="d", partition="zone=eu", shard=n, shards=2)
        for n, part in ((1, {1: 10, 2: 5}), (2, {2: 15}))
    ]
    line.run("load", days("in", {1: 10, 2: 20}), *shards)
    assert line.counts() == {"day=1/zone=eu": 10, "day=2/zone=eu": 20}
    assert set(line.trust().values()) == {"sound"}


def test_a_missing_shard_or_a_late_write_leaves_its_days_unchecked(line):
    run = line.load(DAYS)
    line.run("load", days("in", {1: 10}), days("out", {1: 4}, writes="d", shard=1, shards=2))
    line.fold.send(days("more", {3: 7}, run=run, writes="d"))
    assert (line.counts(), line.trust()) == (
        by_day(1, 20, 7) | {"day=1": None},
        by_day("unchecked", "sound", "unchecked"),
    )


def test_a_dispute_ends_only_when_the_groups_agree(line):
    line.put(money, MONEY, writes="d")
    assert line.read(money("in", {"EUR": 1, "USD": 1, "XXX": 1})) == {None: "mismatched"}
    assert "count of currency=EUR is 1" in line.fold.alerts()[0].message
    assert (
        line.read(point("in", 3))
        == line.read(days("in", {1: 3}) | {"by": ["day"], "partition_by": None})
        == {None: "matched"}
    )
    assert (line.trust(), line.fold.states()) == ({None: "broken"}, [("dataset_mismatch", "firing")])
    assert line.read(money("in", MONEY)) == {None: "matched"}
    assert (line.trust(), line.fold.states()) == ({None: "sound"}, [("dataset_mismatch", "resolved")])


def test_a_read_that_shows_a_failed_append_to_be_absent_ends_a_dispute(line):
    line.put(money, MONEY, writes="d")
    line.run("put", money("out", {"CZK": 4}, appends="d"), outcome="failed")
    line.put(money, {"JPY": 1}, appends="d")
    assert [line.read(money("in", counts | {"JPY": 1}))[None] for counts in (MOVED, MONEY)] == ["mismatched", "matched"]
    assert line.trust() == {None: "sound"}


@pytest.mark.parametrize("level", [None, "day=1"])
def test_the_sum_of_partitions_is_compared_by_group(line, level):
    for zone, counts in (("a", MONEY), ("b", MONEY), ("b", MOVED)):
        line.put(money, counts, writes="d", partition={"day": 1, "zone": zone})
    results = [line.read(money("in", {"EUR": n, "USD": 6 - n}, partition=level))[level] for n in (3, 4, 5)]
    assert results == ["matched", "stale", "mismatched"]
    line.put(point, 1, writes="d", partition={"day": 1, "zone": "c"})
    assert line.read(money("in", {"EUR": 7}, partition=level)) == {level: "matched"}


def test_a_read_of_the_whole_by_day_finds_a_day_that_has_vanished(line):
    line.load(DAYS)
    assert line.read(grouped("in", {1: 30, 3: 30}, by="day")) == {None: "mismatched"}
    assert [c.group for c in line.fold.all("check", scope="dataset", ok=False)] == ["day=1", "day=2"]


def test_groups_follow_appends_and_deletes(line):
    line.put(money, MONEY, writes="d")
    line.put(money, {"USD": 1}, deletes="d")
    line.put(money, {"CZK": 4}, appends="d")
    assert line.read(money("in", {"EUR": 2, "CZK": 4})) == {None: "matched"}
    assert line.read(money("in", {"EUR": 1, "USD": 1, "CZK": 4})) == {None: "mismatched"}


def upsert(line, replaced, new, **fields):
    old = [point("old", replaced, frame="old"), point("gone", replaced, frame="old", deletes="d", **fields)]
    return line.run("merge", *old, point("new", new), point("added", new, appends="d", **fields))


def test_an_upsert_is_a_delete_and_an_append_and_its_retry_counts_once(line):
    line.put(point, 10, writes="d")
    upsert(line, 3, 5, version="v1")
    upsert(line, 3, 5, version="v1")
    assert (line.read(point("in", 12)), line.trust(), line.fold.alerts()) == ({None: "matched"}, {None: "sound"}, [])
    assert {(v.role, v.written["count"]) for v in line.fold.all("version", version="v1")} == {
        ("deletes", "3"),
        ("appends", "5"),
    }
    line.fold.send({"type": "retract", "dataset": "d", "version": "v1", "reason": "wrong", "time": at(230)})
    assert line.read(point("in", 10)) == {None: "matched"}


def test_a_delete_is_on_the_path_of_the_content(line):
    line.put(point, 10, writes="d")
    line.run("purge", point("chosen", 3), point("gone", 4, deletes="d"))
    line.run("purge", point("chosen", 1), point("gone", 1, deletes="d"))
    assert (line.counts(), line.trust(), line.fold.states()) == ({None: 5}, {None: "broken"}, [("mismatch", "firing")])


def test_a_delete_takes_out_sums_and_fingerprints_and_adds_its_rounding(line):
    def rows(name, n, total, print, **fields):
        return point(
            name, n, measures={"sum(x)": total, "fingerprint(id)": print}, rounding={"sum(x)": "0.01"}, **fields
        )

    line.run("put", rows("out", 10, "5.00", "7", writes="d"))
    line.run("purge", rows("gone", 4, "-1.00", "9", deletes="d"))
    left = str(2**64 - 59 - 2)
    assert line.read(rows("in", 6, "6.03", left)) == {None: "matched"}
    assert line.read(rows("in", 6, "6.04", left)) == {None: "mismatched"}


@pytest.mark.parametrize(
    ("outcome", "found", "result"),
    [
        ("succeeded", 7, "matched"),
        ("succeeded", 9, "opening"),
        ("succeeded", 6, "mismatched"),
        ("failed", 8, "opening"),
    ],
)
def test_a_first_read_must_hold_the_appends_less_the_deletes(line, outcome, found, result):
    line.put(point, 10, appends="d")
    line.run("purge", point("gone", 3, deletes="d"), outcome=outcome)
    assert line.read(point("in", found)) == {None: result}


def test_a_partition_key_cannot_be_given_twice():
    assert Fold().send(days("out", DAYS, writes="d", partition="day=1")).strays() == ["rejected"]
