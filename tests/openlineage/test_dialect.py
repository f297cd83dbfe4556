import json
import random

import pytest

from tallystick_schemas import attachments, intake
from tests.support.openlineage import OVERWRITE, action, asserted, counted, event, kind, scanned, table, under, wrote


def read(message):
    return intake.read(message if isinstance(message, bytes) else json.dumps(message).encode())


def report(message):
    (parsed,) = read(message).events
    return parsed.event


def restored(accepted):
    text = accepted.events[0].message
    first, *rest = text.split(attachments.MARKER.decode())
    return (first + "".join(accepted.attachments[part[:32]] + part[34:] for part in rest)).encode()


@pytest.mark.parametrize(
    ("namespace", "name", "joined"),
    [
        ("postgres://db:5432", "shop.public.orders", "postgres://db:5432/shop.public.orders"),
        ("s3://lake/", "/orders", "s3://lake/orders"),
        ("bigquery", "shop.orders", "bigquery:shop.orders"),
        ("file", "/tmp/orders", "file:/tmp/orders"),
    ],
)
def test_names(namespace, name, joined):
    assert report(event("START", inputs=[{"namespace": namespace, "name": name}])).inputs[0].dataset == joined


def test_names_that_the_ledger_cannot_hold_are_fitted_and_stay_apart():
    names = ["x" * 5000 + "a", "x" * 5000 + "b", "a\0", "a\ufffd"]
    assert len({use.dataset for use in report(event("START", inputs=map(table, names))).inputs}) == 4


@pytest.mark.parametrize(
    ("job_facets", "is_step"),
    [
        (kind("SPARK", "SQL_JOB"), True),
        (kind("SPARK", "RDD_JOB"), True),
        (kind("DBT", "MODEL"), True),
        (kind("DBT", "TEST"), True),
        (kind("DBT", "SNAPSHOT"), True),
        (kind("SPARK", "APPLICATION"), False),
        (kind("DBT", "JOB"), False),
        (kind("AIRFLOW", "TASK"), False),
        ({}, False),
    ],
)
def test_what_is_a_step(job_facets, is_step):
    found = report(event("START", run="child", facets=under("top", "app"), job_facets=job_facets))
    expected = ("top", "ns:app", "child", None) if is_step else ("child", "ns:j", None, "top")
    assert (found.run, found.job, found.step, found.parent) == expected


def test_an_action_with_no_parent_is_a_run():
    assert report(event("START", job_facets=kind("SPARK", "SQL_JOB"))).step is None


def test_the_old_name_of_the_parent_facet():
    assert report(event("START", facets={"parentRun": under("top", "dag")["parent"]})).parent == "top"


DYNAMIC = {"spark_properties": {"properties": {"spark.sql.sources.partitionOverwriteMode": "DYNAMIC"}}}


@pytest.mark.parametrize(
    ("facets", "about", "is_whole"),
    [
        (OVERWRITE, {}, True),
        ({}, {}, False),
        ({"lifecycleStateChange": {"lifecycleStateChange": "CREATE"}}, {}, False),
        (OVERWRITE | {"subset": {"outputCondition": {"type": "partition"}}}, {}, False),
        (OVERWRITE, {"facets": DYNAMIC}, False),
        (OVERWRITE, {"job": "app.overwrite_partitions_dynamic.t"}, False),
        (OVERWRITE, {"job": "app.replace_data.t"}, False),
        (OVERWRITE, {"job_facets": {"sql": {"query": "INSERT OVERWRITE t PARTITION (day=1) SELECT 1"}}}, False),
        (OVERWRITE, {"job_facets": {"sql": {"query": "INSERT OVERWRITE t SELECT f() OVER (PARTITION BY a)"}}}, True),
    ],
)
def test_only_a_full_overwrite_counts_the_table(facets, about, is_whole):
    (use,) = report(event("COMPLETE", outputs=[wrote("t", 5, **facets)], **about)).outputs
    assert (use.measures, bool(use.whole)) == ({"count": "5"}, is_whole)


@pytest.mark.parametrize(
    ("given", "outputs", "is_whole"),
    [
        (counted("t", 5), [], True),
        (table("t", dataQualityMetrics={"rowCount": 5}), [], True),
        (scanned("t", 5), [], False),
        (counted("t", 5, subset={"inputCondition": {"type": "compare"}}), [], False),
        (counted("t", 5), [table("t")], False),
    ],
)
def test_only_a_quality_metric_counts_a_table_that_is_read(given, outputs, is_whole):
    (use,) = report(event("COMPLETE", inputs=[given], outputs=outputs)).inputs
    assert (use.measures, bool(use.whole)) == ({"count": "5"}, is_whole)


def test_column_metrics_keep_every_digit():
    metrics = {"columnMetrics": {"a": {"nullCount": 0, "distinctCount": 3, "sum": "SUM", "min": -1, "count": 4.0}}}
    message = json.dumps(event("COMPLETE", inputs=[table("t", dataQualityMetrics=metrics)]))
    assert report(message.replace('"SUM"', "12345678901234567890.12").encode()).inputs[0].measures == {
        "null_count(a)": "0",
        "distinct(a)": "3",
        "count(a)": "4",
        "sum(a)": "12345678901234567890.12",
        "min(a)": "-1",
    }


@pytest.mark.parametrize("rows", [-1, None, "many", True, 1.5, [], 1e300])
def test_a_count_that_is_no_count_is_left_out(rows):
    assert report(event("COMPLETE", outputs=[wrote("t", rows)])).outputs[0].measures is None


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"eventTime": None}, "eventTime: must be an RFC 3339"),
        ({"eventTime": "2020-13-01T00:00:00Z"}, "eventTime: must be an RFC 3339"),
        ({"run": {}}, "run.runId: is required"),
        ({"job": None}, "job: must be an object"),
        ({"job": {"name": "j"}}, "job.namespace: is required"),
        ({"inputs": [table("a"), {"namespace": "db"}]}, "inputs.1.name: is required"),
        ({"outputs": "t"}, "outputs: must be an array"),
        ({"run": None, "job": None}, "needs a run and a job"),
    ],
)
def test_a_refusal_names_the_field(change, reason):
    assert reason in read(event("START") | change).reason


@pytest.mark.parametrize(
    "time", ["2026-03-01T02:00Z", "2026-03-01T03:00:00+01:00[Europe/Prague]", "2026-03-01T02:00:00.000000001Z"]
)
def test_times_as_java_writes_them(time):
    assert report(event("START") | {"eventTime": time}).time.isoformat() == "2026-03-01T02:00:00+00:00"


def test_an_event_has_one_id_however_it_is_spelled():
    message = event("START")
    assert report(message).id == report(json.dumps(message, indent=2, sort_keys=True).encode()).id
    assert report(message).id != report(message | {"producer": "another"}).id


def test_thousands_of_inputs_go_in_several_reports():
    names = [f"events/{'x' * 100}/part={n}" for n in range(12_000)]
    message = json.dumps(event("COMPLETE", inputs=map(table, names), outputs=[wrote("t", 1)])).encode()
    accepted = read(message)
    assert [use.dataset for parsed in accepted.events for use in parsed.event.inputs] == [f"db:{n}" for n in names]
    assert len({parsed.event.id for parsed in accepted.events}) == len(accepted.events) > 1
    assert restored(accepted) == message


def test_a_marker_that_the_sender_wrote_is_kept():
    message = json.dumps(event("START", facets={"x": {"$attachment": "0" * 32}}), separators=(",", ":")).encode()
    assert restored(read(message)) == message


def test_any_damage_is_refused_or_kept_whole():
    schema = {"fields": [{"name": f"č{n}", "type": "int"} for n in range(30)]}
    links = {"identifiers": [{"namespace": "hive", "name": "t"}]}
    whole = action(
        "FAIL",
        inputs=[counted("a", 1, schema=schema, symlinks=links), asserted("b", False, expected=0)],
        outputs=[wrote("t", 2, schema=schema, version={"datasetVersion": "1"}, **OVERWRITE)],
    )
    chance, accepted = random.Random(1), 0
    for _ in range(600):
        holder = message = json.loads(json.dumps(whole))
        while True:
            key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not (isinstance(holder[key], dict | list) and holder[key] and chance.random() < 0.8):
                break
            holder = holder[key]
        holder[key] = chance.choice([None, 7, 1.5, "", "\0", [], [None], {}, {"_deleted": True}, True, "x" * 3000])
        data = json.dumps(message, ensure_ascii=False, indent=chance.choice([None, 1])).encode()
        if isinstance(result := read(data), intake.Accepted):
            accepted += 1
            assert restored(result) == data
        else:
            assert result.reason.split(": ")[1].split(".")[0] in ("eventTime", "run", "job", "inputs", "outputs")
    assert 200 < accepted < 600


@pytest.mark.parametrize(("depth", "is_accepted"), [(61, True), (62, False)])
def test_the_nesting_limit_is_not_fooled_by_brackets_in_text(depth, is_accepted):
    nested = '\\"]]]\\'
    for _ in range(depth):
        nested = ["]}", nested, "[" * 20]
    assert isinstance(read(event("START", facets={"plan": nested})), intake.Accepted) == is_accepted
