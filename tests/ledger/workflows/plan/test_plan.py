import random

import pytest

from tallystick_ledger.queries.lineage import UnknownName
from tallystick_ledger.workflows.plan import planner
from tallystick_ledger.workflows.plan.model import Unit
from tests.support.planning import rows

DAYS = ("d1", "d2", "d3")


def clean(story, day, fingerprint=7, **fields):
    return story.run(f"clean/{day}", [f"raw/{day}"], {f"clean/{day}": rows(9, fingerprint)}, **{"code": "v1"} | fields)


@pytest.fixture
def chain(story):
    for day in DAYS:
        clean(story.run(f"drop/{day}", writes={f"raw/{day}": rows(10, 1)}), day)
    story.run("weekly", ["clean/d1", "clean/d2"], {"weekly": rows(2, 3)}).run("report", ["clean"], {"out": rows(1, 5)})
    assert story.plan() == []
    return story


def test_a_changed_partition_plans_just_its_readers_in_order(chain):
    assert chain.run("drop/d3", writes={"raw/d3": rows(11, 2)}).plan() == [
        ("clean/d3", "input"),
        ("report", "upstream"),
    ]
    assert chain.run("drop/d1", writes={"raw/d1": rows(10, 2)}).reasons() == [
        "input raw (d1) changed",
        "input raw (d3) changed",
        "upstream clean (d1) and 1 more will run",
        "upstream clean (d1) will run",
    ]


def test_a_rerun_stops_the_cascade_only_if_its_output_is_the_same(chain):
    assert clean(chain.run("drop/d3", writes={"raw/d3": rows(11, 2)}), "d3").plan() == []
    assert clean(chain, "d3", fingerprint=8).plan() == [("report", "input")]
    assert clean(chain, "d3").plan() == []


@pytest.mark.parametrize(
    ("first", "second", "versions", "planned"),
    [
        (rows(10, 1), rows(10, 1), (None, None), False),
        (rows(10, 1), rows(10, 1), ("a", "b"), False),
        (rows(10), rows(10), ("a", "a"), False),
        (rows(10), rows(10), (None, None), True),
        (rows(10), rows(10), ("a", "b"), True),
        (rows(10), rows(11), ("a", "a"), True),
        (rows(10, 1), rows(10, 2), ("a", "a"), True),
        (rows(10, 1), rows(10), (None, None), True),
        (rows(10, 1) | {"sum(x)": 1}, rows(10, 1) | {"sum(x)": 2}, (None, None), True),
        (rows(10, 1), {"count": 10, "fingerprint(other)": 1}, (None, None), True),
    ],
)
def test_only_a_fingerprint_or_a_version_proves_content_unchanged(story, first, second, versions, planned):
    story.run("drop", writes={"raw": first}, version=versions[0]).run("use", ["raw"])
    assert story.run("drop", writes={"raw": second}, version=versions[1]).plan() == [("use", "input")] * planned


def test_appends_are_late_records_and_a_retried_one_is_not(story):
    story.run("feed", appends={"raw/d1": rows(5)}, version="a").run("feed", appends={"raw/d1": rows(4)}, version="b")
    story.run("use", ["raw/d1"]).run("feed", appends={"raw/d1": rows(5)}, version="a")
    assert story.run("feed", appends={"raw/d1": rows(0)}).plan() == []
    assert story.run("feed", appends={"raw/d1": rows(3)}).reasons() == [
        "records came late to input raw (d1): 3 appended"
    ]


def test_a_retraction_plans_the_writer_and_the_reader(story):
    story.run("feed/x", appends={"raw": rows(5)}, version="a").run("feed/y", appends={"raw": rows(4)}, version="b")
    story.run("use", ["raw"]).send({"type": "retract", "dataset": "raw", "version": "a", "reason": "wrong file"})
    assert story.plan() == [("feed/x", "output"), ("use", "input")]


def test_a_new_partition_plans_the_reader_of_the_whole_and_with_new_its_builder(chain):
    chain.run("drop/d4", writes={"raw/d4": rows(1, 1)}).run("drop/eu", writes={"raw/eu": rows(1, 1)})
    assert chain.plan() == []
    assert chain.plan(new=True) == [("clean/d4", "new"), ("report", "upstream")]
    assert clean(chain, "d4").reasons() == ["input clean changed: d4 is new"]


def test_a_write_with_no_partition_changes_every_partition(chain):
    assert chain.run("reload", writes={"raw": rows(30, 3)}).plan()[:3] == [(f"clean/{day}", "input") for day in DAYS]


def test_a_source_changes_when_anyone_reads_something_else_in_it(story):
    story.held["shop"] = rows(10, 1)
    assert story.run("one", ["shop"]).run("other", ["shop"]).plan() == []
    story.held["shop"] = rows(10, 2)
    assert story.run("other", ["shop"]).plan() == [("one", "input")]


def test_code_is_what_the_latest_run_or_declaration_says(chain):
    declaration = {"type": "job", "job": "clean", "code": "v1"}
    assert chain.send(declaration).plan() == []
    assert clean(chain, "d2", code="v2").plan()[:2] == [("clean/d1", "code"), ("clean/d3", "code")]
    assert chain.send(declaration).plan() == [("clean/d2", "code"), ("report", "upstream"), ("weekly", "upstream")]


def test_a_declared_code_and_a_worked_out_one_do_not_contradict_each_other(story):
    declaration = {"type": "job", "job": "j", "code": "commit 1"}
    story.send(declaration).run("j/a", code="python:1").run("j/b", code="python:1").send(declaration)
    assert story.plan() == []
    assert story.send(declaration | {"code": "commit 2"}).run("j/a", code="python:1").plan() == [("j/b", "code")]
    assert story.run("j/b", code="python:2").plan() == [("j/a", "code")]


@pytest.mark.parametrize(
    ("given", "planned"),
    [
        ([{"rate": 1}, {"rate": 1}, {"rate": 2}], ["j/2026-01-31", "j/2026-02-01"]),
        ([{"rate": 1}, {"rate": 2}], ["j/2026-01-31"]),
        ([None, {"rate": 2}], ["j/2026-01-31"]),
        ([{"day": "2026-01-31"}, {"day": "2026-02-01"}], []),
        ([{"file": "in/20260131.csv"}, {"file": "in/20260201.csv"}], []),
        ([{"month": "2026-01"}, {"month": "2026-02"}, {"month": "2026-02"}], []),
        ([{"batch": 7}, {"batch": 8}, {"batch": 9}], []),
    ],
)
def test_parameters_that_do_not_go_with_the_partition_must_be_the_latest(story, given, planned):
    for day, params in zip(("2026-01-31", "2026-02-01", "2026-02-02"), given, strict=False):
        story.run(f"j/{day}", params=params)
    assert story.plan() == [(name, "parameters") for name in planned]


def test_a_failed_run_is_planned_with_all_below_until_a_retry_succeeds(chain):
    assert chain.run("clean/d3", outcome="failed", code="v1").plan() == [("clean/d3", "failed"), ("report", "upstream")]
    assert clean(chain, "d3").plan() == []


def test_an_unbalanced_run_is_planned_until_someone_accepts_it(story):
    story.run("j", events=[{"type": "checkpoint", "name": f"at {n}", "measures": rows(n)} for n in (2, 1)])
    assert story.plan() == [("j", "failed")]
    ((alert,),) = story.ledger.query("select alert from alerts").rows
    ack = {"type": "acknowledge", "alert": alert, "reason": "known"}
    assert story.send(ack).plan() == [("j", "failed")]
    assert story.send(ack | {"accept": True}).plan() == []


def test_a_run_with_no_partition_counts_for_those_that_it_wrote(story):
    story.run("drop", writes={"raw/a": rows(1, 1), "raw/b": rows(1, 2)}).run("j", outcome="failed")
    story.run("j", ["raw/a"], {"out/a": rows(1)}).run("j", ["raw/b"], {"out/b": rows(1)})
    assert story.run("drop", writes={"raw/b": rows(2, 3)}).plan() == [("j/b", "input")]


def test_jobs_that_update_in_place_settle_until_their_table_is_loaded_again(story):
    story.run("load", writes={"t": rows(10, 1)})
    story.run("patch", ["t"], {"t": rows(10, 2)}).run("prune", ["t"], {"t": rows(9, 3)})
    assert story.plan() == []
    assert story.run("load", writes={"t": rows(10, 1)}).plan() == [("patch", "input"), ("prune", "input")]


def test_a_running_total_cascades_through_its_own_partitions(story):
    story.run("drop", writes={f"raw/{day}": rows(1, 1) for day in DAYS})
    for before, day in zip((None, *DAYS), DAYS, strict=False):
        story.run(f"total/{day}", [f"raw/{day}", *[f"total/{before}"] * bool(before)], {f"total/{day}": rows(1, 1)})
    story.run("drop", writes={"raw/d2": rows(2, 2)})
    assert story.plan() == [("total/d2", "input"), ("total/d3", "upstream")]


def test_a_cycle_is_listed_once(story):
    story.run("seed", writes={"x": rows(1, 1)}).run("b", ["x"], {"y": rows(1, 1)}).run("a", ["y"], {"x": rows(2, 2)})
    assert story.plan() == [("b", "input"), ("a", "upstream")]


def test_a_write_during_the_run_that_its_read_cannot_rule_out_counts(story):
    story.run("drop", writes={"raw": rows(10, 1)}).run("use", outcome=None)
    reader = story.last
    story.run("drop", writes={"raw": rows(10, 2)})
    read = {"type": "checkpoint", "run": reader, "name": "in", "reads": "raw", "measures": rows(10)}
    assert story.send(read, {"type": "end", "run": reader, "emitters": {}}).plan() == [("use", "input")]


@pytest.mark.parametrize("how", ["lineage", "declared"])
def test_datasets_with_no_figures_change_whenever_their_writer_runs(story, how):
    edges = {"up": {"outputs": ["t"]}, "down": {"inputs": ["t"]}}
    told = {job: [{"type": "lineage"} | sides] * (how == "lineage") for job, sides in edges.items()}
    story.send(*[{"type": "job", "job": job} | sides for job, sides in edges.items() if how == "declared"])
    assert story.run("up", events=told["up"]).run("down", events=told["down"]).plan() == []
    assert story.run("up", events=told["up"]).plan() == [("down", "input")]


def test_aliases_are_one_dataset(story):
    story.send({"type": "dataset", "dataset": "table", "aliases": ["files"]}).run("drop", writes={"files": rows(1, 1)})
    story.held["table"] = rows(1, 1)
    assert story.run("use", ["table"]).plan() == []
    assert story.run("drop", writes={"files": rows(2, 2)}).plan() == [("use", "input")]


def test_a_skip_and_an_open_run_leave_the_last_real_run_standing(chain):
    chain.run("clean/d3", outcome=None, events=[{"type": "end", "skipped": True, "emitters": {}}])
    chain.run("drop/d3", writes={"raw/d3": rows(11, 2)}).run("clean/d3", outcome=None)
    assert chain.reasons()[0] == f"input raw (d3) changed; run {chain.last} is under way"


def test_if_changed_shows_the_impact_and_a_target_narrows_it(chain):
    assert chain.plan(changed=["raw"], partition="d3") == [("clean/d3", "asked"), ("report", "upstream")]
    assert [name for name, _ in chain.plan(changed=["drop"], targets=["weekly"])] == [
        *("drop/d1", "drop/d2", "clean/d1", "clean/d2", "weekly")
    ]
    with pytest.raises(UnknownName, match="Did you mean 'clean'"):
        chain.plan(changed=["claen"])


@pytest.mark.parametrize("seed", range(4))
def test_following_the_plan_gives_what_a_full_rebuild_does_and_runs_nothing_in_vain(story, seed):
    rng = random.Random(seed)
    reads = {f"raw{n}/{day}": [] for n in range(2) for day in DAYS}
    for job in range(4):
        datasets = sorted({name.partition("/")[0] for name in reads})
        choices = [*datasets, *(f"{name}/{{}}" for name in datasets), *(f"{name}/d1" for name in datasets)]
        picked = rng.sample(choices, 2)
        reads |= {f"job{job}/{day}": sorted({place.format(day) for place in picked}) for day in DAYS}

    def inputs(name):
        return [(place, story.held[place]) for place in reads if {place, place.partition("/")[0]} & set(reads[name])]

    def output(name):
        return rows(5, sum(figures["fingerprint(id)"] for _, figures in inputs(name)) % 3)

    built_from = {}

    def build(name):
        built_from[name] = inputs(name)
        story.run(name, reads[name], {name: output(name) if reads[name] else rows(5, rng.randrange(3))})

    for name in reads:
        build(name)
    for _ in range(3):
        for name in rng.sample([name for name in reads if not reads[name]], 2):
            build(name)
        while items := planner.plan(story.ledger):
            for name in ["/".join(item.unit) for item in items if item.step == 1]:
                assert inputs(name) != built_from[name]
                build(name)
        assert all(inputs(name) == built_from[name] for name in reads)
    assert not planner.staleness(story.ledger, Unit("job3", "d1"))
