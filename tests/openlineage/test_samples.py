"""Events that real emitters sent, and the cases of other backends' own tests."""

import pytest

from tallystick_schemas import framing
from tests.support.fold import Fold

T1, T2 = (f"hdfs://dataproc-producer-test-m/user/hive/warehouse/{name}" for name in ("t1", "t2"))


@pytest.fixture
def messages(samples):
    def read(pattern):
        files = sorted((samples / "openlineage").glob(pattern), key=lambda file: (len(file.name), file.name))
        assert files
        return [message for file in files for message in framing.split(file.read_bytes())]

    return read


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize(("folder", "runs"), [("spark-dataproc-hive", 1), ("airflow", 12), ("dbt", 1), ("flink", 1)])
def test_no_healthy_pipeline_raises_an_alert(messages, folder, runs, backwards):
    fold = Fold().send(*messages(f"{folder}/*")[:: -1 if backwards else 1]).wait(3 * 24 * 3600)
    assert [seal.outcome for seal in fold.all("seal")] == ["succeeded"] * runs
    assert (fold.alerts(), fold.strays()) == ([], [])


def test_each_hand_written_case_loads(messages):
    cases = messages("marquez-cases/*") + messages("lenient/*")
    assert len(cases) == 11
    for case in cases:
        fold = Fold().send(case).wait(6)
        assert (len(fold.all("event")), fold.strays(), fold.alerts()) == (1, [], [])


def test_the_marquez_demo_has_one_alert_for_its_one_failed_assertion(messages):
    fold = Fold().send(*messages("marquez-seed/*")).wait(6)
    assert len(fold.all("seal")) == 13
    assert [(a.rule, a.dataset, a.checkpoint) for a in fold.alerts()] == [
        ("assertion_failed", "food_delivery:public.delivery_7_days", "not_null(driver_id)")
    ]


def test_what_the_views_make_of_spark_and_dbt(ledger, messages):
    sent = messages("spark-dataproc-hive/*") + messages("dbt/*") + messages("marquez-cases/event_[ldj]*")
    ledger.send(*sent)
    assert ledger.rows("select message from events order by received") == [(message.decode(),) for message in sent]
    assert ledger.rows("select dataset, value from measures where measure = 'count' order by 1") == [
        (T1, "2"),
        (T2, "2"),
        ("spark://localhost:10000/demo_schema.target_table", "2"),
    ]
    fields = "select field, type from schemas where dataset = ? and is_current order by position"
    assert ledger.rows(fields, T2) == [("a", "integer"), ("b", "string")]
    sources = "select field, input_dataset, input_field from column_lineage where dataset = ? and is_current order by 1"
    assert ledger.rows(sources, T2) == [("a", T1, "a"), ("b", T1, "b")]
    assert "CREATE TABLE" in ledger.value("select text from job_code where job like '%as_select%' and kind = 'sql'")
    by_table_name = "select name from upstream('hive://dataproc-producer-test-m:9083/default.t2')"
    assert (T1,) in ledger.rows(by_table_name)
