import json
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest

from tallystick_ledger.client import Client, LedgerError, QueryError
from tallystick_ledger.client.connection import connect
from tests.support.kafka import free_port
from tests.support.kafka_stack import Service
from tests.support.receivers import load

TOKEN = "a-token-that-is-long-enough-for-reading"
TYPED = """
    select 1::hugeint as whole, null::bigint as absent, 1e30::hugeint as huge, 0.1::double as near, true as yes,
           'inf'::double as endless, 12345678901234567.89::decimal(38, 2) as exact, date '2026-03-01' as day,
           ?::timestamp as moment, [1.5::double] as list, {'a': 1.5::double} as struct, '{"a":1}'::json as text;
"""


def fill(folder):
    with connect(folder) as ledger:
        ledger.submit([json.dumps(event).encode() for event in [*load("good", 1000), *load("bad")]])


@pytest.fixture(scope="module", params=["folder", "server"])
def client(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("client")
    fill(folder)
    if request.param == "folder":
        yield Client(folder)
        return
    server = Service(["serve", "--url", folder], free_port(), folder / "log", {"TALLYSTICK_TOKENS": f"me:read:{TOKEN}"})
    try:
        server.wait("/healthz")
        with pytest.raises(LedgerError, match="token"):
            Client(server.url).runs()
        yield Client(server.url, token=TOKEN)
    finally:
        server.stop()


def test_values_keep_their_types_and_digits(client):
    moment = datetime(2026, 3, 1, 2, tzinfo=UTC)
    table = client.sql(TYPED, [moment]).to_arrow()
    assert table.drop(["huge"]).to_pylist() == [
        {"whole": 1, "absent": None, "near": 0.1, "yes": True, "endless": float("inf")}
        | {"exact": Decimal("12345678901234567.89"), "day": date(2026, 3, 1), "moment": moment}
        | {"list": [1.5], "struct": {"a": 1.5}, "text": '{"a":1}'}
    ]
    assert [table[name].type for name in ("absent", "huge")] == [pa.int64(), pa.decimal128(38, 0)]


def test_views_as_frames(client):
    runs = client.runs(job="load_orders", parent=None).to_polars()
    assert runs.select("run", "verdict").rows() == [("bad", "unbalanced"), ("good", "balanced")]
    assert runs.schema["started"] == pl.Datetime("us", "UTC")
    assert client.runs(job="x' or true --").to_polars().schema == runs.schema
    alerts = client.alerts(state="firing").to_pandas()
    assert (list(alerts["run"]), str(alerts["failures"].dtype)) == (["bad"], "Int64")
    assert [row["dataset"] for row in client.datasets().records()] == ["warehouse.orders"]


def test_a_pivot_has_its_types_inferred(client):
    query = "pivot (select checkpoint, number from measures where run = 'bad') on checkpoint using sum(number)"
    assert client.sql(query).to_arrow().to_pylist() == [{"extracted": 1000.0, "loaded": 990.0}]


def test_an_answer_is_whole_or_an_error(client):
    with pytest.raises(QueryError, match="more than 1 rows"):
        client.sql("from runs", max_rows=1)
    with pytest.raises(QueryError, match="jbo"):
        client.runs(jbo="load_orders")


def test_a_mistyped_folder_is_not_an_empty_ledger(tmp_path):
    with pytest.raises(LedgerError, match="There is no ledger in"):
        Client(tmp_path / "typo").alerts()
    assert not (tmp_path / "typo").exists()
