"""On a real local Spark."""

import random
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

import tallystick
from tallystick.engines import reading_of
from tallystick.testing import capture
from tests.support import group_cases
from tests.support.generated_tables import assert_file_has_the_figures, differences, generated, measures_of
from tests.support.measure_cases import CASES, expected_of
from tests.support.pages import examples
from tests.support.parts import missing
from tests.support.record_cases import awkward, fingerprints_of, sketch_of
from tests.support.sdk import checkpoint, kinds, verdicts

pytestmark = pytest.mark.integration

MEASURES = ["count", "sum(amount)"]
BALANCED = {"count": True, "sum(amount)": True}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    if not shutil.which("java"):
        missing("Install Java 17 or later to run Spark.")
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    session.sparkContext.setLogLevel("OFF")
    yield session
    session.stop()


@pytest.fixture
def orders(spark):
    return spark.range(0, 100, 1, 3).select("id", (F.col("id") % 4).alias("shop"), (F.col("id") / 10).alias("amount"))


def save(frame):
    frame.write.format("noop").mode("overwrite").save()


@pytest.mark.parametrize("ansi", ["true", "false"])
def test_spark_gives_the_known_values(spark, run, tmp_path, ansi):
    """All cases in few queries: each has a column, padded with nulls, which no measure of a column sees."""
    spark.conf.set("spark.sql.ansi.enabled", ansi)
    columns = {
        f"c{i}": pa.array(values + [None] * (10 - len(values)), kind) for i, (kind, values, _) in enumerate(CASES)
    }
    pq.write_table(pa.table(columns), tmp_path / "cases.parquet")
    frame = spark.read.parquet(str(tmp_path / "cases.parquet"))
    expected = {name: value for i, case in enumerate(CASES) for name, value in expected_of(case[2], f"c{i}").items()}
    distincts = {name: value for name, value in expected.items() if name.startswith("distinct")}
    riding = run.track(frame, measures=expected.keys() - distincts.keys()).checkpoint("all")
    save(riding)
    assert riding.checkpoints[0].measures | tallystick.measure(frame, distincts) == expected
    spark.conf.unset("spark.sql.ansi.enabled")


def test_spark_agrees_with_arrow_on_random_floats_in_a_struct(spark, tmp_path):
    draw = random.Random(1)
    values = [draw.gauss(0, 1) * 10 ** draw.randint(-5, 9) for _ in range(20_000)]
    table = pa.table(
        {"s": pa.StructArray.from_arrays([pa.array(values), pa.array(values, pa.float32())], ["a.b", "f"])}
    )
    pq.write_table(table, tmp_path / "floats.parquet")
    names = [
        f"{function}(s.{field})" for function in ("sum", "abs_sum", "trunc_sum", "min") for field in ("`a.b`", "f")
    ]
    frame = spark.read.parquet(str(tmp_path / "floats.parquet"))
    assert tallystick.measure(frame, names) == tallystick.measure(table, names)
    assert set(tallystick.measure(frame.limit(0), ["count", "sum(s.f)", "crc32(s.f)"]).values()) == {"0"}


def test_atums_sample_gives_atums_values(spark, samples):
    frame = spark.read.csv(str(samples / "atum/wikidata/wikidata.csv"), header=True, inferSchema=True)
    expected = {"count": "5000", "sum(count_views)": "5857", "crc32(page_title)": "10755615499249"}
    expected |= {"crc32(date)": "886166875000", "distinct(domain_code)": "7"}
    assert tallystick.measure(frame, expected) == expected


def test_checkpoints_ride_on_the_write_and_cost_no_scan(spark, run, events, tmp_path):
    rows_read = spark.sparkContext.accumulator(0)

    def counted(number):
        rows_read.add(1)
        return (number, number / 4)

    source = spark.sparkContext.parallelize(range(1000), 2).map(counted).toDF("id long, amount double")
    extracted = run.track(source, "orders", MEASURES).checkpoint("extracted")
    loaded = extracted.filter(extracted["id"] >= 10).checkpoint("loaded", writes="orders")
    assert (rows_read.value, kinds(events)) == (0, ["start"])

    loaded.write.mode("overwrite").parquet(str(tmp_path / "out"))

    assert rows_read.value == 1000
    assert checkpoint(events, "extracted")["measures"] == {"count": "1000", "sum(amount)": "124875"}
    assert verdicts(loaded) == {"count": False, "sum(amount)": False}


def test_an_action_on_part_of_the_rows_is_not_taken_for_the_whole(run, orders):
    tracked = run.track(orders, measures=MEASURES).checkpoint("all")
    tracked.take(2)
    tracked.show(1)
    tracked.isEmpty()
    assert tracked.checkpoints[0].pending
    assert tracked.count() == 100
    assert tracked.checkpoints[0].measures == {"count": "100", "sum(amount)": "495"}


def test_a_cache_that_was_filled_in_part_leaves_the_checkpoint_unmeasured(run, events, orders, caplog):
    first = run.track(orders, measures=MEASURES).checkpoint("first", eager=True)
    cached = first.checkpoint("second", writes="orders").cache()
    cached.take(1)
    save(cached)
    cached.unpersist()
    run.end()
    assert checkpoint(events, "second")["measures"] == {}
    assert "writes" not in checkpoint(events, "second")
    assert "eager=True" in caplog.text


def test_a_split_written_from_a_cache_balances(run, orders):
    cached = run.track(orders, measures=MEASURES).checkpoint("extracted").cache()
    rejects = cached.filter("shop = 0").checkpoint("rejects", expect="subset")
    clean = cached.filter("shop > 0").checkpoint("loaded", plus=[rejects])
    save(clean)
    save(rejects)
    cached.unpersist()
    assert verdicts(clean) == BALANCED


@pytest.mark.parametrize(
    "step",
    [
        lambda t, other: t.orderBy(F.desc("amount")),
        lambda t, other: t.join(other, "shop"),
        lambda t, other: t.join(other.hint("merge"), "shop"),
        lambda t, other: t.filter("id < 7").union(t.filter("id >= 7")),
        lambda t, other: t.na.fill(0).transform(lambda frame: frame.repartition(3)),
    ],
    ids=["sort", "join", "merge join", "split and union", "na and transform"],
)
def test_steps_that_keep_every_row_balance(spark, run, orders, step):
    shops = run.track(spark.range(4).toDF("shop"), "shops").checkpoint("shops")
    result = step(run.track(orders, measures=MEASURES).checkpoint("before"), shops).checkpoint("after")
    save(result)
    assert result.checkpoints[0].measures["count"] == "100"
    assert verdicts(result) == BALANCED


def test_the_side_of_a_join_that_may_be_skipped_is_not_trusted(spark, run, orders):
    totals = run.track(orders.groupBy("id").agg(F.sum("amount").alias("amount"))).checkpoint("totals")
    save(spark.range(0, 1).hint("merge").join(totals.untrack().repartition(2, "id").limit(5), "id"))
    grouped = run.track(orders.repartition(5, "shop")).checkpoint("grouped")
    save(
        spark.createDataFrame([(1,)], "shop long").repartition(5, "shop").hint("merge").join(grouped.untrack(), "shop")
    )
    run.end()
    assert grouped.checkpoints[0].pending
    assert totals.checkpoints[0].measures in ({}, {"count": "100"})


def test_renames_and_sums_under_new_names_keep_their_checks(run, orders):
    renamed = run.track(orders, measures=MEASURES).checkpoint("a").withColumnRenamed("amount", "net").checkpoint("b")
    by_shop = renamed.groupBy("shop").agg(F.sum("net").alias("total")).checkpoint("c", keeps=["sum(total)"])
    overall = by_shop.groupBy().sum("total").checkpoint("d", keeps=["sum(total)"])
    overall.collect()
    assert [verdicts(c) for c in overall.checkpoints[1:]] == [
        {"count": True, "sum(net)": True},
        {"sum(total)": True},
        {"sum(sum(total))": True},
    ]


def test_only_the_tracked_frame_is_recorded_and_a_failed_action_sends_nothing(run, events, orders):
    tracked = run.track(orders, measures=MEASURES).checkpoint("loaded")
    save(orders)
    with pytest.raises(Exception, match="no good"):
        save(tracked.select(F.assert_true(F.col("id") < 90, "no good")))
    assert tracked.checkpoints[0].pending
    save(tracked.untrack())
    run.end()
    assert kinds(events) == ["start", "checkpoint", "end"]
    assert checkpoint(events, "loaded")["measures"]["count"] == "100"


def test_what_cannot_ride_needs_eager(run, orders):
    tracked = run.track(orders, measures=["distinct(shop)"])
    with pytest.raises(tallystick.MeasureError, match="eager=True"):
        tracked.checkpoint("shops")
    with pytest.raises(tallystick.MeasureError, match="eager=True"):
        run.checkpoint("plain", orders)
    assert tracked.checkpoint("shops", eager=True).checkpoints[0].measures == {"distinct(shop)": "4"}


def test_raise_stops_the_job_before_its_write(orders, tmp_path):
    with (
        pytest.raises(tallystick.Mismatch, match="count is 99, expected 100"),
        tallystick.run("job", on_mismatch="raise") as run,
    ):
        run.track(orders).checkpoint("a").filter("id > 0").checkpoint("b").write.parquet(str(tmp_path / "out"))
    assert not (tmp_path / "out").exists()


def test_the_example_in_the_docs(spark, tmp_path):
    (code,) = [code for code in examples("engines.md", "python") if "pyspark" in code]
    with capture() as captured:
        exec(code.replace('.parquet("orders")', f".parquet({str(tmp_path / 'orders')!r})"), {})
    captured.assert_balanced()


@pytest.mark.parametrize("ansi", ["true", "false"])
def test_fingerprints_and_sketches_are_those_of_the_definition(spark, run, tmp_path, ansi):
    spark.conf.set("spark.sql.ansi.enabled", ansi)
    table = awkward()
    pq.write_table(table, tmp_path / "awkward.parquet")
    frame, expected = spark.read.parquet(str(tmp_path / "awkward.parquet")), fingerprints_of(table)
    riding = run.track(frame, measures=expected).checkpoint("all")
    save(riding)
    assert riding.checkpoints[-1].measures == expected
    for key in (tallystick.Key("id"), tallystick.Key("id", mode="int"), tallystick.Key("name", "id", mode="text")):
        assert reading_of(frame, "fingerprint(id,name)", key).sketch == sketch_of(table, ["id", "name"], key)


def test_a_key_needs_a_scan_of_its_own_and_finds_its_rows(run, orders):
    tracked = run.track(orders, key="id")
    with pytest.raises(tallystick.MeasureError, match="eager=True"):
        tracked.checkpoint("read")
    assert tracked.checkpoint("read", eager=True).checkpoints[-1].measures.keys() == {"count", "fingerprint(id)"}
    assert sorted(row.id for row in tallystick.find(tracked, "id", ["7", 9]).collect()) == [7, 9]


def test_generated_tables_have_the_same_figures_in_spark_and_in_its_exports(spark, tmp_path):
    table = generated(0).drop_columns(["clock", "token"])  # Spark has neither type.
    pq.write_table(table, tmp_path / "given.parquet")
    frame = spark.read.parquet(str(tmp_path / "given.parquet"))
    # Spark copies every row for each distinct count in a query.
    measures = [name for name in measures_of(table) if not name.startswith("distinct")]
    assert differences(table, reading_of(frame, measures)) == {}

    # By default it cuts times to milliseconds, and trims text in CSV.
    moment = "yyyy-MM-dd'T'HH:mm:ss.SSSSSS"
    times = {"timestampFormat": moment + "XXXXX", "timestampNTZFormat": moment}
    spaces = {"ignoreLeadingWhiteSpace": False, "ignoreTrailingWhiteSpace": False}
    frame.drop("raw").write.options(**times, **spaces).csv(str(tmp_path / "t.csv"), header=True)
    frame.drop("raw").write.options(**times, ignoreNullFields=False).json(str(tmp_path / "t.json"))
    frame.write.parquet(str(tmp_path / "t.parquet"))
    spark.conf.set("spark.sql.parquet.writeLegacyFormat", "true")
    frame.write.parquet(str(tmp_path / "legacy.parquet"))
    spark.conf.unset("spark.sql.parquet.writeLegacyFormat")
    for name in ("t.csv", "t.json", "t.parquet", "legacy.parquet"):
        held = table if "parquet" in name else table.drop_columns("raw")
        assert_file_has_the_figures(held, tmp_path / name, has_backslashes=True)


def test_each_group_has_the_figures_of_its_own_rows(spark):
    table, by = group_cases.payments(), ["day", "currency"]
    assert tallystick.measure(spark.createDataFrame(table), group_cases.MEASURES, by=by) == group_cases.by_filtering(
        table, by
    )
    for values, names in group_cases.KEYS.values():
        found = tallystick.measure(spark.createDataFrame(pa.table({"k": values})), by="k")
        assert set(found) == {f"k={name}" for name in names}


def test_rows_that_move_between_groups_are_caught(orders, run):
    frame = run.track(orders, measures=MEASURES, by="shop").checkpoint("read")
    moved = frame.withColumn("shop", F.when(F.col("id") == 4, 1).otherwise(F.col("shop"))).checkpoint("moved")
    assert {check.group for check in moved.checkpoints[-1].checks if not check.ok} == {"shop=0", "shop=1"}
