import random
import subprocess

import pytest
import yaml

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.workflows import commands, cron
from tallystick_ledger.workflows.schedule import engines
from tallystick_ledger.workflows.schedule.graph import Cycle, build
from tallystick_ledger.workflows.schedule.sources.facts import DatasetFacts, Facts, JobFacts
from tests.support.schedules import HOSTILE, SHOP_EDGES, edges, facts, overrides, shop, workflow


def graph(known, **settings):
    return build(known, overrides(**settings))


def datasets(**given):
    known = Facts()
    known.datasets.update({name: DatasetFacts(**fields) for name, fields in given.items()})
    return known


def test_dimensions_load_before_facts_and_readers_wait_for_every_writer():
    found = graph(shop())
    assert edges(found) == SHOP_EDGES
    assert list(found.jobs) == ["customers", "products", "eu", "us", "email"]
    assert [note.text for note in found.notes] == ["us reads and writes fact.sales. It does not wait for itself."]


def test_jobs_that_each_update_a_table_in_place_are_no_cycle():
    found = graph(facts(a="t > t", b="t > t", load="> t", report="t >"))
    assert edges(found) == [("a", "report"), ("b", "report"), ("load", "a"), ("load", "b"), ("load", "report")]


@pytest.mark.parametrize(
    ("settings", "names"),
    [({}, ["build_s.clean", "mine"]), ({"job_name": "make {table}"}, ["make clean", "mine"])],
)
def test_a_derived_dataset_gets_a_job_unless_it_names_one(settings, names):
    known = datasets(**{"s.clean": {"inputs": ["raw"]}, "report": {"inputs": ["s.clean"], "job": "mine"}, "raw": {}})
    assert edges(graph(known, **settings)) == [tuple(names)]


def test_a_rule_that_would_merge_two_jobs_is_refused():
    with pytest.raises(LedgerError, match=r"both a\.t and b\.t"):
        graph(datasets(**{"a.t": {"inputs": ["x"]}, "b.t": {"inputs": ["x"]}}), job_name="{table}")


def test_a_known_writer_takes_the_datasets_inputs_and_no_job_is_made_up():
    known = facts(load="> a", report="> b")
    known.datasets["b"].inputs = ["a"]
    found = graph(known)
    assert found.why(found.links["report"][0]) == "load writes a (declared), and report reads it (dataset lineage)"
    assert list(found.jobs) == ["load", "report"]


def test_aliases_join_and_the_gate_asks_under_the_writers_name():
    known = facts(load="> s3://b/t", report="hive.t >")
    known.datasets["hive.t"].aliases = ["s3://b/t"]
    assert edges(graph(known)) == [("load", "report")]
    assert graph(known).gated_inputs("report") == ["s3://b/t"]


@pytest.mark.parametrize(
    ("jobs", "expected"),
    [
        ({}, "ab bc"),
        ({"c": {"add_inputs": "x"}}, "ab ac bc"),
        ({"c": {"inputs": ["x"]}}, "ab ac"),
        ({"c": {"cut_inputs": "y*"}}, "ab"),
        ({"a": {"cut_outputs": "x", "add_outputs": "y"}}, "ac bc"),
        ({"c": {"after": "a"}}, "ab ac bc"),
        ({"c": {"after": "*"}}, "ab ac bc"),
        ({"*": {"not_after": "a"}, "c": {"not_after": "b"}}, ""),
        ({"b": {"skip": True}}, ""),
        ({"d": {"inputs": "y"}}, "ab bc bd"),
        ({"b": {"part_of": "a"}}, "ac"),
    ],
)
def test_overrides_add_and_cut_edges(jobs, expected):
    assert edges(graph(facts(a="> x", b="x > y", c="y >"), jobs=jobs)) == [tuple(pair) for pair in expected.split()]


def test_a_name_wins_over_patterns_and_both_over_events():
    known = facts(load_a="> a", load_b="> b", other="> c")
    for job in known.jobs.values():
        job.owner, job.cron = "declared", "0 1 * * *"
    jobs = {"load_a": {"retries": 1, "schedule": None}, "*": {"retries": 2}, "load_?": {"retries": 3, "owner": "me"}}
    found = graph(known, jobs=jobs).jobs.values()
    assert [(job.retries, job.owner, job.clock and job.clock.cron) for job in found] == [
        (1, "me", None),
        (3, "me", "0 1 * * *"),
        (2, "declared", "0 1 * * *"),
    ]


def test_an_override_that_matches_no_job_is_a_warning():
    (note,) = graph(facts(load_orders="> a"), jobs={"load_order": {"command": "x"}}).notes
    assert note.is_warning and "no job matches 'load_order'. Did you mean 'load_orders'?" in note.text


def test_a_child_is_part_of_the_job_that_launches_it():
    known = facts(spark="a > b", report="b >")
    known.jobs["spark"].started_by = "task"
    assert edges(graph(known, jobs={"*": {"command": "x"}})) == [("spark", "report")]
    assert edges(graph(known, jobs={"task": {"command": "x"}})) == [("task", "report")]


def test_a_cycle_is_refused_with_its_path_and_the_weakest_link():
    known = facts(a="> x", b="x > y", c="y > z")
    known.jobs["a"].observed = {"inputs": ["z"]}
    with pytest.raises(Cycle) as caught:
        graph(known)
    assert "a -> b -> c -> a" in str(caught.value)
    assert "c writes z (declared), and a reads it (recent runs)" in str(caught.value)
    assert str(caught.value).endswith('jobs:\n  "a":\n    not_after: ["c"]')


@pytest.mark.parametrize("seed", range(40))
def test_any_graph_is_ordered_once_the_advice_is_taken_and_the_order_of_facts_is_no_matter(seed):
    rng = random.Random(seed)
    tables = [f"t{n}" for n in range(12)]
    jobs = {
        name: JobFacts(declared={"inputs": rng.sample(tables, rng.randint(0, 2)), "outputs": rng.sample(tables, 1)})
        for name in rng.sample(HOSTILE, 9)
    }
    known, shuffled, settings = Facts(), Facts(), {}
    known.jobs.update(jobs)
    shuffled.jobs.update(rng.sample(list(jobs.items()), len(jobs)))
    try:
        graph(known)
    except Cycle as cycle:
        settings = yaml.safe_load(str(cycle).split("\n\n")[-1])
    order = list(graph(known, **settings).jobs)
    assert sorted(order) == sorted(jobs)
    assert all(order.index(writer) < order.index(reader) for writer, reader in edges(graph(known, **settings)))
    for name in engines.NAMES:
        render = engines.engine(name).render
        assert render(workflow(known, **settings)) == render(workflow(shuffled, **settings))


def test_a_long_chain_needs_no_recursion():
    assert len(graph(facts(**{f"j{n}": f"t{n} > t{n + 1}" for n in range(2000)})).jobs) == 2000


def test_jobs_with_no_clock_take_the_fastest_near_them():
    known = facts(hourly="> a", weekly="> b", join="a b > c", dim="> d", daily="d >", alone="> e")
    jobs = {name: {"schedule": f"@{name}"} for name in ("hourly", "weekly", "daily")}
    found = workflow(known, jobs=jobs, schedule="0 2 * * *")
    assert {flow.clock.cron: [task.job.name for task in flow.tasks] for flow in found.flows} == {
        "0 * * * *": ["hourly", "join"],
        "0 0 * * 0": ["weekly"],
        "0 0 * * *": ["dim", "daily"],
        "0 2 * * *": ["alone"],
    }
    assert "join runs at 0 * * * * (UTC) and does not wait for weekly" in found.notes[0].text


@pytest.mark.parametrize(
    ("given", "quartz"),
    [
        ("0 2 * * *", "0 0 2 * * ?"),
        ("*/20 8-10 * * 1-5", "0 0,20,40 8,9,10 ? * MON,TUE,WED,THU,FRI"),
        ("5 0 * * 7", "0 5 0 ? * SUN"),
        ("0 0 1,15 jan *", "0 0 0 1,15 1 ?"),
        ("0 0 L * *", "0 0 0 L * ?"),
        ("0 0 * * wed", "0 0 0 ? * WED"),
    ],
)
def test_quartz(given, quartz):
    assert cron.quartz(cron.clock(given)) == quartz


def test_dates_or_weekdays_are_beyond_quartz():
    with pytest.raises(ValueError, match="cannot express"):
        cron.quartz(cron.clock("0 0 1 * 1"))


@pytest.mark.parametrize("template", ["{job}", '"{job}"', "'{job}'", '"a b"{job}'])
def test_a_jobs_name_stays_text_in_its_command(template, tmp_path):
    for name in HOSTILE:
        printed = subprocess.check_output(commands.arguments(f"printf %s {template}", name), cwd=tmp_path).decode()
        assert printed.removeprefix("a b" if "a b" in template else "") == name
    assert not list(tmp_path.iterdir())


def test_a_shells_own_variable_is_not_a_field():
    assert commands.arguments("echo ${job} {name}", "shop:load") == ("sh", "-c", "echo ${job} load")


def test_a_number_of_retries_may_be_in_quotes():
    assert graph(shop(), jobs={"eu": {"retries": "2"}}).jobs["eu"].retries == 2
