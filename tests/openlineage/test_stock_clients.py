"""OpenLineage's own clients, set up as the manual says. Each writes 1,000 rows, counts 990, and declares a reader."""

import re
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
import requests
import yaml
from openlineage.client import OpenLineageClient
from openlineage.client import event_v2 as ol
from openlineage.client.facet_v2 import (
    data_quality_metrics_input_dataset,
    lifecycle_state_change_dataset,
    output_statistics_output_dataset,
    ownership_dataset,
)
from openlineage.client.uuid import generate_new_uuid

from tests.support.environments import output_of
from tests.support.kafka import wait_for
from tests.support.parts import ROOT, missing
from tests.support.served import SECRETS, TOKENS, environment, serving

TABLE = "objednávky"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("served") / "ledger", TALLYSTICK_TOKENS=TOKENS) as running:
        yield running


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    if not shutil.which("mvn") or not shutil.which("javac"):
        missing("Install Maven and a JDK to run this test.")
    folder = shutil.copytree(Path(__file__).with_name("java_client"), tmp_path_factory.mktemp("java") / "client")
    output_of("mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies", "-DoutputDirectory=.", cwd=folder)
    output_of("javac", "-encoding", "UTF-8", "-cp", ".:*", "Emit.java", cwd=folder)

    def emit(space, transport):
        (settings := folder / f"{space}.yml").write_text(yaml.safe_dump({"transport": transport}))
        command = ["java", "-XX:TieredStopAtLevel=1", "-cp", ".:*", "Emit", space]
        output_of(*command, cwd=folder, env=environment(OPENLINEAGE_CONFIG=str(settings)))

    return emit


def python(space, transport):
    def now():
        return datetime.now(UTC).isoformat()

    change = lifecycle_state_change_dataset
    overwrite = change.LifecycleStateChangeDatasetFacet(change.LifecycleStateChange.OVERWRITE)
    rows = output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet(rowCount=1000)
    quality = data_quality_metrics_input_dataset.DataQualityMetricsInputDatasetFacet(columnMetrics={}, rowCount=990)
    owner = ownership_dataset.OwnershipDatasetFacet([ownership_dataset.Owner("finance")])
    written = ol.OutputDataset(
        space, TABLE, facets={"lifecycleStateChange": overwrite}, outputFacets={"outputStatistics": rows}
    )
    counted = ol.InputDataset(space, TABLE, inputFacets={"dataQualityMetrics": quality})
    client = OpenLineageClient(config={"transport": transport})
    for job, datasets in (("load", {"outputs": [written]}), ("audit", {"inputs": [counted]})):
        run = {"run": ol.Run(str(generate_new_uuid())), "job": ol.Job(space, job)}
        client.emit(ol.RunEvent(eventType=ol.RunState.START, eventTime=now(), **run))
        client.emit(ol.RunEvent(eventType=ol.RunState.COMPLETE, eventTime=now(), **run, **datasets))
    client.emit(ol.JobEvent(eventTime=now(), job=ol.Job(space, "report"), inputs=[ol.InputDataset(space, TABLE)]))
    client.emit(ol.DatasetEvent(eventTime=now(), dataset=ol.StaticDataset(space, TABLE, facets={"ownership": owner})))
    assert client.close(60)


def over_http(server, **more):
    return {"type": "http", "url": server.url, "auth": {"type": "api_key", "apiKey": SECRETS["job"]}} | more


def over_kafka(stack, language):
    manual = (ROOT / "docs/reference/openlineage.md").read_text()
    text = re.search(rf"# openlineage.yml, for {language}\n(.*?)```", manual, re.DOTALL)[1]
    text = text.replace("localhost:9092", stack.broker).replace("tallystick.events", stack.topic("events"))
    return yaml.safe_load(text)["transport"]


def assert_that_it_arrived(ledger, space):
    dataset, here = f"{space}:{TABLE}", f"starts_with(job, '{space}:')"
    expected = {
        f"select job, outcome from runs where status = 'sealed' and {here} order by job": [
            [f"{space}:audit", "succeeded"],
            [f"{space}:load", "succeeded"],
        ],
        f"select expected, actual from checks where {here}": [["1000", "990"]],
        f"select rule, dataset from alerts where {here}": [["dataset_mismatch", dataset]],
        f"select name from downstream('{dataset}')": [[f"{space}:audit"], [f"{space}:report"]],
        f"select owner from declared_datasets where dataset = '{dataset}'": [["finance"]],
        "from strays": [],
    }
    for query, rows in expected.items():
        wait_for(lambda query=query, rows=rows: ledger.sql(query) == rows, lambda q=query: f"{q}: {ledger.sql(q)}")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        pytest.param({"compression": "gzip"}, marks=pytest.mark.integration),
        pytest.param({"type": "async_http"}, marks=pytest.mark.integration),
    ],
    ids=["plain", "gzip", "async"],
)
def test_python_over_http(server, prefix, settings):
    python(prefix, over_http(server, **settings))
    assert_that_it_arrived(server, prefix)


def test_a_client_with_no_token_hears_of_it(server, prefix):
    with pytest.raises(requests.HTTPError, match="401"):
        python(prefix, {"type": "http", "url": server.url})


@pytest.mark.integration
@pytest.mark.parametrize("settings", [{}, {"compression": "gzip"}], ids=["plain", "gzip"])
def test_java_over_http(java, server, prefix, settings):
    java(prefix, over_http(server, **settings))
    assert_that_it_arrived(server, prefix)


@pytest.mark.integration
def test_python_over_kafka(stack, prefix):
    python(prefix, over_kafka(stack, "Python"))
    assert_that_it_arrived(stack, prefix)


@pytest.mark.integration
def test_java_over_kafka(java, stack, prefix):
    java(prefix, over_kafka(stack, "Java"))
    assert_that_it_arrived(stack, prefix)


@pytest.mark.integration
def test_python_over_http_into_kafka(stack, prefix):
    python(prefix, {"type": "http", "url": stack.url})
    assert_that_it_arrived(stack, prefix)
