"""Generated definitions in a real Dagster."""

import json
from itertools import pairwise
from pathlib import Path

import pytest

from tests.support import environments
from tests.support.schedules import (
    HOSTILE,
    SHOP_EDGES,
    Pipeline,
    food_delivery,
    generate,
    hostile,
    recorder,
    saved,
    shop,
)

pytestmark = [pytest.mark.integration, pytest.mark.timeout(900)]


@pytest.fixture
def dagster(tmp_path):
    programs = environments.programs(environments.DAGSTER)

    def load(path, *options):
        probe, answer = Path(__file__).with_name("probes") / "dagster_definitions.py", tmp_path / "answer.json"
        variables = environments.variables(programs)
        environments.output_of(programs / "python", probe, path, answer, *options, env=variables, cwd=tmp_path)
        found = json.loads(answer.read_text())
        return found | {"edges": [tuple(edge) for edge in found["edges"]]}

    return load


def test_it_loads_the_order_and_the_settings(dagster, tmp_path):
    jobs = {
        "*": {"command": "true", "retries": 2, "timeout": "1h", "pool": "big jobs", "owner": "Data Team"},
        "email": {"owner": "ops@example.com"},
    }
    clock = {"cron": "0 2 * * *", "zone": "Europe/Prague"}
    found = dagster(generate("dagster", shop(), tmp_path, jobs=jobs, schedule=clock))
    assert found["edges"] == SHOP_EDGES
    assert found["schedules"] == [["0 2 * * *", "Europe/Prague"]]
    assert found["owners"] == ["ops@example.com", "team:Data_Team"]


def test_hostile_names_arrive_as_they_are(dagster, tmp_path):
    program, calls = recorder(tmp_path)
    path = generate("dagster", hostile(), tmp_path, executable=program, jobs={"*": {"command": ["echo", "{job}"]}})
    found = dagster(path, "--run")
    assert (found["edges"], found["failed"]) == (sorted(pairwise(HOSTILE)), [])
    assert [(call[2], call[-1]) for call in calls()] == [(name, name) for name in HOSTILE]
    assert not (tmp_path / "pwned").exists()


def test_by_assets_a_job_is_asked_for_once_its_writers_have_run(dagster, tmp_path):
    program, _ = recorder(tmp_path)
    path = generate("dagster", shop(), tmp_path, by="assets", executable=program, jobs={"*": {"command": "true"}})
    assert dagster(path, "--run")["requested"] == ["email", "eu", "us"]


def test_the_food_delivery_pipeline_runs_writers_first(dagster, cli, samples, tmp_path):
    edges = food_delivery(cli, samples)
    program, calls = recorder(tmp_path)
    settings = saved(tmp_path, executable=program, jobs={"*": {"command": "true"}})
    assert cli("schedule", "dagster", "--out", tmp_path, "--overrides", settings).status == 0
    assert dagster(tmp_path / "tallystick_definitions.py", "--run")["edges"] == edges
    order = [call[2] for call in calls()]
    assert len(set(order)) == len(order) == 13
    assert [edge for edge in edges if order.index(edge[0]) > order.index(edge[1])] == []


def test_a_pipeline_runs_in_order_and_a_lost_row_stops_at_the_gate(dagster, tmp_path):
    pipeline = Pipeline(tmp_path / "pipeline")
    path = generate("dagster", pipeline.facts, tmp_path, **pipeline.settings)
    assert dagster(path, "--run")["failed"] == []
    assert pipeline.runs() == [(job, "balanced") for job in pipeline.ORDER]
    pipeline.let_sales_write(9)
    assert dagster(path, "--run")["failed"] == ["board"]
    assert pipeline.runs()[3:] == [("stores", "balanced"), ("sales", "unbalanced")]
