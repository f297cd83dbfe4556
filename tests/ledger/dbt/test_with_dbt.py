"""Real dbt-core on DuckDB and PostgreSQL. Starting dbt is slow, so each test is a story with several things in it."""

import shutil
from datetime import UTC, datetime

import pytest

from tests.ledger.dbt.projects import Project
from tests.support import postgres, transcripts
from tests.support.parts import ROOT

pytestmark = [pytest.mark.integration, pytest.mark.timeout(1800)]

YEAR = datetime.now(UTC).year - 2
RAW = f"""
    create schema raw;
    create table raw.products (sku text, name text);
    create table raw.order_rows (id int, sku text, amount numeric(9, 2), sold_at timestamp);
    create table raw.clicks (id int, cost real);
    insert into raw.products values ('A', 'Apple'), ('B', 'Bun');
    insert into raw.order_rows
    values (1, 'A', 1.5, '{YEAR}-01-01'), (2, 'B', 2, '{YEAR}-01-02'), (3, 'A', 4, '{YEAR}-01-03');
    insert into raw.clicks values (1, 0.1), (2, 0.7);
"""
ORDERS = "{{ source('raw', 'orders') }}"
NEWER = "{% if is_incremental() %} where sold_at > (select max(sold_at) from {{ this }}) {% endif %}"
FILES = {
    "dbt_project.yml": "{name: shop, profile: shop, models: {+materialized: table}}",
    "models/sources.yml": "sources: [{name: raw, tables: [{name: products}, {name: clicks}, "
    "{name: orders, identifier: order_rows, config: {event_time: sold_at}}]}]",
    "models/stg_orders.sql": f"{{{{ config(materialized='view') }}}} select * from {ORDERS} where amount > 0",
    "models/named.sql": "{{ config(materialized='ephemeral') }} select o.*, products.name "
    "from {{ ref('stg_orders') }} o left join {{ source('raw', 'products') }} on products.sku = o.sku",
    "models/items.sql": "select * from {{ ref('named') }}",
    "models/revenue.sql": "select name, sum(amount) as revenue from {{ ref('items') }} group by 1",
    "models/keyed.sql": f"{{{{ config(materialized='incremental', unique_key='id') }}}} select * from {ORDERS} {NEWER}",
    "models/appended.sql": "{{ config(materialized='incremental', full_refresh=false) }}"
    f"select * from {ORDERS} {NEWER}",
    "models/batched.sql": "{{ config(materialized='incremental', incremental_strategy='microbatch', batch_size='year', "
    f"event_time='sold_at', begin='{YEAR}-01-01', unique_key='id' if target.type == 'postgres' else none) }}}}"
    f"select * from {ORDERS}",
    "models/spend.sql": "{{ config(post_hook=var('hook', 'select 1')) }} select * from {{ source('raw', 'clicks') }}",
    "models/nothing.sql": "select * from {{ source('raw', 'clicks') }} where id < 0",
    "snapshots/history.sql": "{% snapshot history %}{{ config(unique_key='id', strategy='check', check_cols='all') }}"
    f"select * from {ORDERS}{{% endsnapshot %}}",
}
PYTHON_MODEL = "def model(dbt, session):\n    return dbt.source('raw', 'clicks')\n"


@pytest.fixture(params=["duckdb", "postgres"])
def shop(request, tmp_path):
    project = Project(tmp_path)

    def prepare(connection, execute, namespace):
        targets = ", ".join(f"{name}: {{{connection}, schema: {name}, threads: 2}}" for name in ("prod", "dev"))
        project.write(FILES | {"profiles.yml": f"shop: {{target: prod, outputs: {{{targets}}}}}"})
        project.execute, project.dataset = execute, f"{namespace}.{{}}".format
        execute(RAW)
        return project

    if request.param == "duckdb":
        project.write({"models/pythonic.py": PYTHON_MODEL})
        yield prepare("type: duckdb, path: wh.duckdb", project.in_duckdb, "duckdb://wh.duckdb/wh")
        return
    with postgres.started() as server:
        connection = f"type: postgres, host: 127.0.0.1, port: {server.port}, user: test, password: '', dbname: postgres"
        yield prepare(connection, server.sql, f"postgres://127.0.0.1:{server.port}/postgres")


def _trust(shop):
    return {
        name.rpartition(".")[2]: trust
        for name, trust in shop.rows("select dataset, trust from datasets where dataset like '%.prod.%'")
    }


def test_every_materialization_through_faults_and_harmless_changes(shop):
    summary = shop.tallystick("dbt", "build").stdout
    assert "unchecked  nothing: there are no rows" in summary
    assert ("unchecked  pythonic: it is a Python model" in summary) == (shop.folder / "wh.duckdb").exists()
    assert "\n9 of " in summary
    assert {name for name, trust in _trust(shop).items() if trust != "sound"} - {"pythonic"} == {"nothing"}
    upstream = shop.rows(f"select name from upstream('{shop.dataset('prod.revenue')}') where kind = 'dataset'")
    assert {name for (name,) in upstream} >= set(map(shop.dataset, ("prod.items", "prod.stg_orders", "raw.products")))
    assert shop.dataset("prod.keyed") not in dict.fromkeys(name for (name,) in upstream)

    artifacts = {
        path: path.read_bytes()
        for folder in ("target", "logs")
        for path in (shop.folder / folder).rglob("*.*")
        if path.is_file()
    }
    shop.tallystick("dbt", "accept")
    assert {path: path.read_bytes() for path in artifacts} == artifacts

    # A source purges its history, and another moves just after its model is built.
    shop.execute("delete from raw.order_rows where id = 1")
    laws = shop.laws("build", "--vars", "{hook: 'update raw.clicks set cost = cost + 1'}")
    assert "changed during the build" in next(
        law["reason"] for law in laws if (law["model"], law["law"]) == ("spend", "sum(cost)")
    )
    assert shop.alerts() == {}

    shop.execute(f"insert into raw.order_rows values (9, 'B', 9, '{YEAR}-01-02')")
    shop.execute("insert into raw.products values ('A', 'Apricot')")
    laws = shop.laws("run", "--vars", "{hook: 'delete from prod.spend where id = 1'}", status=1)
    alerts = shop.alerts()
    assert (
        alerts.keys()
        == {law["model"] for law in laws if law["ok"] is False}
        == {"items", "keyed", "appended", "batched", "spend"}
    )
    assert alerts["items"].startswith("items, ephemeral model named, join products: 1 extra row, key A; count is 4,")
    assert alerts["keyed"] == "keyed, rows that no build picked up: 1, key 9"
    assert (_trust(shop)["items"], _trust(shop)["revenue"], _trust(shop)["stg_orders"]) == (
        "broken",
        "tainted",
        "sound",
    )
    for model, status in {"stg_orders": 0, "items": 1, "revenue": 1}.items():
        shop.tallystick("gate", "--dataset", shop.dataset(f"prod.{model}"), status=status)
    assert "there are no rows" in shop.tallystick("gate", "--dataset", shop.dataset("prod.nothing"), status=3).stdout

    shop.execute("delete from raw.products where name = 'Apricot'")
    shop.tallystick("dbt", "run", "--target", "dev", "-s", "+revenue")
    assert shop.alerts() == alerts

    shop.tallystick("dbt", "run", "--full-refresh", "--exclude", "appended")
    assert shop.alerts().keys() == {"appended"}
    assert _trust(shop)["revenue"] == "sound"

    comment = shop.tallystick("dbt", "check", "-s", "history", "--format", "markdown", "--no-keys", status=1).stdout
    assert "| **broken** | `history` | `source keys with no current row: 1` |" in comment


def test_a_failed_build_keeps_its_exit_status_and_what_it_built_is_still_checked(tmp_path):
    project = Project(shutil.copytree(ROOT / "examples/dbt", tmp_path / "bakery"))
    tested = "models: [{name: order_items, columns: [{name: sku, data_tests: [unique]}]}]"
    project.write({"models/daily_revenue.sql": "select no_such_column", "models/tests.yml": tested})
    laws = project.laws("build", status=1)
    assert {(law["model"], law["ok"]) for law in laws} == {
        ("stg_sales", True),
        ("order_items", True),
        ("order_items", None),
        ("daily_revenue", None),
    }
    assert project.alerts().keys() == {"run_failed"}
    assert "daily_revenue" in project.alerts()["run_failed"]
    gate = project.tallystick("gate", "--dataset", "duckdb://bakery.duckdb/bakery.main.order_items", status=3)
    assert "dbt's test unique_order_items_sku failed on it" in gate.stdout
    assert "No such option" in project.tallystick("dbt", "run", "--no-such-option", status=2).stderr

    assert "Nothing was checked" in project.tallystick("dbt", "run", "--empty", "-s", "stg_sales").stderr
    assert "Nothing was accepted" in project.tallystick("dbt", "accept", "order_items", status=2).stderr


def test_the_manuals_first_steps_print_what_it_says(tmp_path, monkeypatch):
    project = Project(shutil.copytree(ROOT / "examples/dbt", tmp_path / "bakery"))
    for name in ("PATH", "DO_NOT_TRACK", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, project.variables[name])
    transcripts.follow("dbt-project.md", project.folder)
