"""A real `dbt-ol` on dbt-duckdb, with nothing set but the URL."""

import pytest

from tests.support import environments
from tests.support.kafka import wait_for
from tests.support.served import serving

pytestmark = [pytest.mark.integration, pytest.mark.timeout(1200)]

PROJECT = {
    "dbt_project.yml": "{name: shop, profile: shop, flags: {send_anonymous_usage_stats: false}}",
    "profiles.yml": "shop: {target: dev, outputs: {dev: {type: duckdb, path: shop.duckdb}}}",
    "models/orders.sql": "{{ config(materialized='table') }}\n"
    "select * from (values (1, 5), ({{ var('second', 2) }}, 7)) as given (id, amount)",
    "models/revenue.sql": "{{ config(materialized='table') }}\nselect sum(amount) as total from {{ ref('orders') }}",
    "models/schema.yml": "models: [{name: orders, columns: [{name: id, data_tests: [unique, not_null]}]}]",
}


@pytest.fixture
def server(tmp_path):
    with serving(tmp_path / "ledger") as running:
        yield running


@pytest.fixture(params=[[], ["--consume-structured-logs"]], ids=["artifacts", "logs"])
def mode(request):
    return request.param


@pytest.fixture
def build(mode, server, tmp_path):
    programs, project = environments.programs(environments.DBT), tmp_path / "project"
    for name, text in PROJECT.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    variables = environments.variables(programs, OPENLINEAGE_URL=server.url, DO_NOT_TRACK=1, NO_PROXY="127.0.0.1")

    def run(*options, status=0):
        command = [programs / "dbt-ol", *mode, "build", "--profiles-dir", project, *options]
        environments.output_of(*command, cwd=project, env=variables, status=status)
        wait_for(lambda: server.sql("select bool_and(status = 'sealed') from runs") == [[True]], "the seal")

    return run


def test_each_build_is_one_run_and_a_failed_test_is_an_alert_until_it_passes(build, mode, server):
    # From its logs, dbt-ol also reports each SQL statement, as a run under its model.
    runs = "select job, outcome, verdict from runs where job not like '%.sql.%' order by started"
    build()
    assert server.sql(runs) == [["dbt:dbt-run-shop", "succeeded", "unchecked"]]  # Its tests count no rows.
    assert server.sql("from alerts") == []
    orders, revenue = (f"duckdb://shop.duckdb/shop.main.{name}" for name in ("orders", "revenue"))
    assert server.sql("select name from upstream(?) where kind = 'dataset'", revenue) == [[orders]]
    assert server.sql("select count(*) from checks where ok and dataset = ?", orders) == [[2]]
    assert server.sql("select count(*) from job_code where text like '%sum(amount)%'") == [[1]]
    sources = "select input_dataset, input_field from column_lineage where dataset = ? and field = 'total'"
    assert server.sql(sources, revenue) == ([] if mode else [[orders, "amount"]])

    build("--vars", "{second: 1}", status=1)
    assert server.sql(runs)[1:] == [["dbt:dbt-run-shop", "failed", "unbalanced"]]
    firing = "select rule, dataset, checkpoint ^@ 'unique' from alerts where state = 'firing' order by rule"
    assert server.sql(firing) == [["assertion_failed", orders, True], ["run_failed", None, None]]

    build()
    wait_for(lambda: server.sql(firing) == [], lambda: str(server.sql(firing)))
    assert server.sql("from strays") == []
