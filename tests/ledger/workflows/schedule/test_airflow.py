"""Generated DAGs in a real Airflow 3: its importer, its scheduler and its API server."""

import json
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest

from tallystick_ledger.notify.outbox import Message, Retry
from tallystick_ledger.workflows.overrides import Server, Settings
from tallystick_ledger.workflows.schedule.engines.airflow import starter
from tests.support.airflow import LOGIN, Airflow
from tests.support.schedules import (
    HOSTILE,
    SHOP_EDGES,
    Pipeline,
    declared,
    facts,
    food_delivery,
    generate,
    hostile,
    recorder,
    saved,
    shop,
)
from tests.support.served import serving

pytestmark = [pytest.mark.integration, pytest.mark.timeout(1200)]

MODES = ("time", "assets", "triggers")


def edges_of(dag):
    return sorted((writer, reader) for reader, task in dag["tasks"].items() for writer in task["after"])


def test_it_imports_the_order_and_the_settings(cli, samples, tmp_path):
    airflow = Airflow(tmp_path / "airflow")
    jobs = {"*": {"command": "true"}, "eu": {"retries": 2, "retry_delay": 90, "timeout": "1h"}}
    jobs["eu"] |= {"owner": "Data Team", "pool": "big"}
    clock = {"cron": "0 2 * * *", "zone": "Europe/Prague"}
    for by in MODES:
        generate("airflow", shop(), airflow.dags, name=by, by=by, jobs=jobs, schedule=clock)
    expected = food_delivery(cli, samples)
    assert cli("schedule", "airflow", "--out", airflow.dags, "--name", "food").status == 0
    dags = airflow.imported()

    assert edges_of(dags["time"]) == SHOP_EDGES
    assert dags["time"]["tasks"]["eu"]["settings"] == [2, "0:01:30", "1:00:00", "Data Team", "big"]
    for name in ("time", "assets.customers", "triggers.customers"):
        timetable = dags[name]["timetable"]["__var"]
        assert (timetable["expression"], timetable["timezone"]) == ("0 2 * * *", "Europe/Prague")
    assert dags["triggers.eu"]["timetable"]["__type"].endswith("NullTimetable")
    awaited = dags["assets.email"]["timetable"]["__var"]["asset_condition"]
    written = {name for job in ("eu", "us") for name in dags[f"assets.{job}"]["tasks"][job]["outlets"]}
    assert awaited["__type"] == "asset_all"
    assert {asset["name"] for asset in awaited["objects"]} == written - {"us.rejects"}
    assert len(dags["food"]["tasks"]) == 13
    assert edges_of(dags["food"]) == [tuple(job.replace(":", "_") for job in edge) for edge in expected]


def test_a_relative_command_is_found_from_the_project_or_from_workdir(cli, tmp_path):
    airflow = Airflow(tmp_path / "airflow")
    (edges := tmp_path / "edges").write_text("a -> b")
    for name, given in {"project": {}, "given": {"workdir": "../sql"}}.items():
        settings = saved(tmp_path, name=name, jobs={"*": {"command": "bin/load.sh"}}, **given)
        assert (
            cli(
                "schedule", "airflow", "--edges", edges, "--url", "", "--overrides", settings, "--out", airflow.dags
            ).status
            == 0
        )
    folders = {name: Path(dag["tasks"]["build_b"]["cwd"]).resolve() for name, dag in airflow.imported().items()}
    assert folders == {"project": tmp_path, "given": airflow.home / "sql"}


def test_hostile_names_arrive_as_they_are(tmp_path):
    airflow, (program, calls) = Airflow(tmp_path / "airflow"), recorder(tmp_path)
    for by in MODES:
        jobs = {"*": {"command": ["echo", "{job}"]}}
        generate("airflow", hostile(), airflow.dags, name=by, by=by, executable=program, jobs=jobs)
    dags = airflow.imported()
    assert len(dags) == 1 + 2 * len(HOSTILE)
    tasks = dags["time"]["tasks"]
    assert edges_of(dags["time"]) == sorted(pairwise(tasks))
    for task in tasks.values():
        subprocess.run(["bash", "-c", task["command"]], cwd=tmp_path, check=True)
    assert [(call[2], call[-1]) for call in calls()] == [(name, name) for name in HOSTILE]
    assert not (tmp_path / "pwned").exists()


@pytest.fixture(scope="module")
def pipelines(tmp_path_factory):
    """Each has datasets of its own, because the DAGs of one Airflow share their assets."""
    return {by: Pipeline(tmp_path_factory.mktemp(by) / "pipeline", schema=by) for by in MODES}


@pytest.fixture(scope="module")
def airflow(pipelines, tmp_path_factory):
    made = Airflow(tmp_path_factory.mktemp("airflow"))
    for by, pipeline in pipelines.items():
        generate("airflow", pipeline.facts, made.dags, name=by, by=by, **pipeline.settings)
    generate("airflow", facts(**{"ns:první": "> a"}), made.dags, name="bare", by="triggers")
    with made.running():
        yield made


def test_a_pipeline_runs_in_order_and_a_lost_row_stops_at_the_gate(airflow, pipelines):
    pipeline = pipelines["time"]
    airflow.start("time")
    assert airflow.outcome("time") == dict.fromkeys(pipeline.ORDER, "success")
    assert pipeline.runs() == [(job, "balanced") for job in pipeline.ORDER]
    pipeline.let_sales_write(9)
    airflow.start("time")
    assert airflow.outcome("time", 2) == {"stores": "success", "sales": "success", "board": "failed"}
    assert pipeline.runs()[3:] == [("stores", "balanced"), ("sales", "unbalanced")]
    assert "Stop: time.sales" in airflow.task_logs()


def test_by_assets_each_job_starts_the_next(airflow, pipelines):
    airflow.start("assets.stores")
    assert airflow.outcome("assets.board") == {"board": "success"}
    assert pipelines["assets"].runs() == [(job, "balanced") for job in Pipeline.ORDER]


def test_the_server_triggers_each_job_when_its_input_is_balanced(airflow, pipelines, tmp_path):
    pipeline = pipelines["triggers"]
    servers = {"airflow": {"url": airflow.url, "username": LOGIN["username"], "password": "${PASSWORD}"}}
    jobs = pipeline.settings["jobs"] | {"*": {"trigger": "airflow"}}
    settings = saved(tmp_path, name="triggers", by="triggers", servers=servers, jobs=jobs)
    with serving(pipeline.ledger, options=["--triggers", settings], PASSWORD=LOGIN["password"]) as server:
        server.send([declared(name, *job.declared.values()) for name, job in pipeline.facts.jobs.items()])
        airflow.start("triggers.stores")
        assert airflow.outcome("triggers.board") == {"board": "success"}
        assert pipeline.runs() == [(job, "balanced") for job in pipeline.ORDER]
        ((version,),) = server.sql("select version from datasets where dataset = 'triggers.sales'")
    (run,) = airflow.runs("triggers.board")
    assert run["conf"]["inputs"] == [{"dataset": "triggers.sales", "partition": None, "version": version}]


def trigger(job, key):
    return Message("airflow", key, json.dumps({"job": job}).encode())


def test_a_trigger_that_is_sent_twice_starts_one_run_and_a_placeholder_fails(airflow):
    send = starter(Server(url=airflow.url, **LOGIN), Settings(name="bare", by="triggers"))
    (dag,) = [dag["dag_id"] for dag in airflow.call("GET", "/dags?dag_id_pattern=bare")["dags"]]
    airflow.call("PATCH", f"/dags/{dag}", {"is_paused": False})
    for _ in range(2):
        send(trigger("ns:první", "k"))
    assert list(airflow.outcome(dag).values()) == ["failed"]
    assert [run["dag_run_id"] for run in airflow.runs(dag)] == ["tallystick__k"]
    assert "has no command" in airflow.task_logs()


@pytest.mark.parametrize(
    ("job", "password", "status"), [("new", LOGIN["password"], "404"), ("ns:první", "mistyped", "401")]
)
def test_a_refused_trigger_is_kept_for_another_try(airflow, job, password, status):
    server = Server(url=airflow.url, **LOGIN | {"password": password})
    with pytest.raises(Retry, match=status):
        starter(server, Settings(name="bare", by="triggers"))(trigger(job, "refused"))
