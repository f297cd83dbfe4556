"""The tutorial and the recipes, run as they are written. The one for dbt is among dbt's own tests."""

import pytest

from tests.support import transcripts
from tests.support.airflow import Airflow
from tests.support.loads import LOSS, copy, load
from tests.support.pages import examples

PLAIN = ["tutorial", *(f"recipes/{name}" for name in ("daily-load", "backfill", "upsert", "bank-file", "migration"))]


@pytest.mark.parametrize("page", PLAIN)
def test_it_prints_what_the_page_says(page, tmp_path):
    transcripts.follow(f"{page}.md", tmp_path)


@pytest.mark.integration
def test_a_stream(broker, prefix, tmp_path, monkeypatch):
    monkeypatch.setenv("BROKER", broker)
    monkeypatch.setenv("TOPIC", prefix)
    transcripts.follow("recipes/stream.md", tmp_path)


@pytest.mark.integration
@pytest.mark.timeout(900)
def test_a_gate_in_airflow(cli, tmp_path):
    airflow = Airflow(tmp_path / "airflow", TALLYSTICK_URL=cli.folder)
    (airflow.dags / "publish.py").write_text(*examples("recipes/airflow.md", "python"))
    cli.emit(*LOSS, *copy("report/1", 10, 9, "a", "revenue"))
    assert "revenue is tainted" in airflow.try_once("publish_revenue")
    assert cli.rows("select outcome from runs where job = 'publish_revenue'") == []
    cli.emit(*load("load/2", 20, 10, 10), *copy("report/2", 30, 10, "a", "revenue"))
    assert "Pass: revenue" in airflow.try_once("publish_revenue")
    assert cli.rows("select outcome from runs where job = 'publish_revenue'") == [("succeeded",)]
