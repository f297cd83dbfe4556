"""The file of laws, the cache, and what the command refuses before it starts dbt."""

from datetime import UTC, datetime

import msgspec
import pytest

from tallystick_ledger.dbt import cache, lawfile, materializations, steadiness
from tallystick_ledger.dbt.lawfile import Baseline, LawFile
from tallystick_ledger.dbt.project import Node, Place, Project
from tests.ledger.dbt.lab import Lab

MINE = """\
# Ours.
models:
  orders:
    waive: {count: "Rows are erased on request"}  # Since March.
"""
LATER = "\n# Also ours.\nexample_keys: false\n"


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_accepting_rewrites_only_its_own_part_of_the_file(tmp_path, encoding, newline):
    path = tmp_path / lawfile.NAME
    path.write_text(
        f"{MINE}accepted:\n  dev:\n# Old.\n\n    gone: {{holds: [count]}}\n{LATER}", encoding, newline=newline
    )
    accepted = {"prod": {"no": Baseline(holds=["fan_out(CTE a, join b: #c)"], ignored=["007"])}}
    lawfile.save(path, accepted)
    assert path.read_text().startswith(MINE)
    assert path.read_text().endswith(LATER)
    assert lawfile.load(path).accepted == accepted
    assert lawfile.load(path).policy("prod", "orders").waived == {"count": "Rows are erased on request"}


@pytest.mark.parametrize("text", [None, "", "{example_keys: false}", "example_keys: false", "---\nversion: 1\n...\n"])
def test_laws_can_be_accepted_into_any_file(tmp_path, text):
    path, accepted = tmp_path / lawfile.NAME, {"dev": {"orders": Baseline(holds=["count"])}}
    if text is not None:
        path.write_text(text)
    lawfile.save(path, accepted)
    assert lawfile.load(path).accepted == accepted
    assert lawfile.load(path).example_keys == ("false" not in (text or ""))


@pytest.mark.parametrize(
    ("accepted", "production", "target", "is_in_force"),
    [
        ("prod", None, "ci", True),
        ("live", ["live"], "ci", True),
        ("dev", None, "prod", False),
        ("dev", None, "ci", False),
        ("dev", None, "dev", True),
    ],
)
def test_only_productions_baseline_is_lent(accepted, production, target, is_in_force):
    file = LawFile(production=production, accepted={accepted: {"orders": Baseline(holds=["count"])}})
    assert ("count" in file.policy(target, "orders").accepted) == is_in_force


@pytest.mark.parametrize(
    ("accepted", "production", "recorded"),
    [
        ([], None, {"prod", "dev"}),
        (["prod"], None, {"prod"}),
        (["prod", "dev"], None, {"prod", "dev"}),
        (["prod", "dev"], ["prod"], {"prod"}),
    ],
)
def test_a_target_that_borrows_productions_laws_is_not_recorded(accepted, production, recorded):
    file = LawFile(production=production, accepted={target: {"orders": Baseline()} for target in accepted})
    assert set(filter(file.records, ("prod", "dev"))) == recorded


def _node(name, template="", parents=(), **config):
    return Node(name, "model", name, "", Place(None, None, None, name), None, "sql", template, list(parents), config)


@pytest.mark.parametrize(
    ("sql", "effect"),
    [
        ("insert into {{ this }} values (-1)", "alters"),
        ("{{ insert_unknown_member(this) }}", "alters"),
        ('DELETE FROM "marts"."orders" where old', "deletes"),
        ("insert into audit select count(*) from {{ this }}", None),
        ("delete from orders_log", None),
        ("grant select on {{ this }} to reporter", None),
    ],
)
def test_only_a_hook_that_writes_to_its_own_table_counts(sql, effect):
    assert materializations.hook(_node("orders", **{"post-hook": [{"sql": sql}]})) == effect


@pytest.mark.parametrize(
    ("template", "stamped", "slides"),
    [
        ("select id,\n cast(current_timestamp as date) as built_on from t", ["built_on"], False),
        ("select '{{ invocation_id }}' as run_ref from t", ["run_ref"], False),
        ("select id as order_id from t\nwhere day > current_date - 7", [], True),
        ("select id as order_id from t where day > '2024-01-01'", [], False),
    ],
)
def test_the_clock_is_seen_in_models_upstream(template, stamped, slides):
    view, table = _node("view", template, materialized="view"), _node("table", parents=["view"])
    project = Project("shop", "/", "prod", "duckdb", {}, False, [view, table], [], {})
    assert steadiness.stamped_columns(project, table) == stamped
    assert steadiness.reads_a_sliding_view(project, table) == slides


@pytest.mark.parametrize(
    ("template", "is_alike"),
    [
        ("select current_date as today", True),
        ("{{ dbt_utils.date_spine('day', \"'2024-01-01'\", \"'2025-01-01'\") }}", True),
        ("{{ dbt_utils.date_spine('day', \"'2024-01-01'\", 'current_date') }}", False),
        ("select * from t where day < '{{ run_started_at }}'", False),
    ],
)
def test_sql_that_the_time_of_compiling_shapes_is_not_run_again_later(template, is_alike):
    assert steadiness.compiles_alike(_node("days", template)) == is_alike


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("version: 2", "line 1: version: a newer Tallystick wrote this file"),
        ("models:\n  orders:\n    waive: {count: ' '}", "line 3: models.orders.waive.count: give a reason"),
        ("models: {orders: {tolerance: {count: {by: 1}}}}", "'reason' is missing"),
        ("models: {orders: {tolerance: {count: {by: lots, reason: why}}}}", "is not an amount"),
        ("models: {orders: {amount: [total]}}", "Did you mean 'amounts'?"),
        ("", "There is no `dbt` on PATH"),
    ],
)
def test_what_is_wrong_is_said_before_anything_is_built(cli, tmp_path, monkeypatch, text, said):
    (tmp_path / lawfile.NAME).write_text(text)
    monkeypatch.setenv("PATH", str(tmp_path))
    outcome = cli("dbt", "build", f"--project-dir={tmp_path}")
    assert outcome.status == 2
    assert said in outcome.err


def test_laws_are_derived_again_only_for_a_model_that_changed(tmp_path, monkeypatch):
    file, lab, asked = tmp_path / "cache", Lab(), []
    models = {"a": lab.build("from orders").model, "b": lab.build("from payments").model}
    file.write_bytes(b"damaged")
    first, derive = cache.derived(models, file), cache.derive
    monkeypatch.setattr(cache, "derive", lambda model: asked.append(model.sql) or derive(model))
    second = cache.derived(models | {"b": lab.build("from customers").model}, file)
    assert asked == ["from customers"]
    assert second["a"] == first["a"]
    assert second["b"] != first["b"]


@pytest.mark.parametrize(
    ("adapter", "address", "name"),
    [
        ("postgres", {"host": "db", "port": "5432"}, "postgres://db:5432/shop.main.orders"),
        ("snowflake", {"account": "xy1"}, "snowflake://xy1.us-west-1.aws/shop.main.orders"),
        ("snowflake", {"account": "xy1.eu-west-1"}, "snowflake://xy1.eu-west-1.aws/shop.main.orders"),
        ("snowflake", {"account": "acme-main.eu-west-1"}, "snowflake://acme-main/shop.main.orders"),
        ("bigquery", {}, "bigquery:shop.main.orders"),
    ],
)
def test_datasets_have_their_openlineage_names(adapter, address, name):
    project = Project("shop", "/", "prod", adapter, address, False, [], [], {})
    assert project.dataset(Place(None, "shop", "main", "orders")) == name


@pytest.mark.parametrize(
    ("size", "settled"),
    [
        ("hour", "2026-01-10 03:00"),
        ("day", "2026-01-08 00:00"),
        ("month", "2025-11-01 00:00"),
        ("year", "2024-01-01 00:00"),
    ],
)
def test_batches_within_the_lookback_are_not_judged(size, settled):
    config = {"materialized": "incremental", "incremental_strategy": "microbatch", "event_time": "at", "lookback": 2}
    node = Node("", "model", "", "", Place(None, None, None, ""), None, "sql", "", [], config)
    node = msgspec.structs.replace(node, config=config | {"batch_size": size, "begin": "2020-01-01T00:00:00"})
    assert materializations.history(node, [], None, datetime(2026, 1, 10, 5, 30, tzinfo=UTC)).settled == f"{settled}:00"
