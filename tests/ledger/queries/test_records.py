"""From a job that names a key to `diff`, the view and the page."""

import duckdb
import polars as pl
import pytest

import tallystick
from tallystick_ledger.client.connection import connect
from tallystick_ledger.queries.differences.versions import between_versions
from tests.support.fold import at, end, point
from tests.support.record_cases import sketched

ORDERS = pl.DataFrame({"id": range(1_000), "amount": [n / 100 for n in range(1_000)]})
MEASURES = ["count", "fingerprint(id,amount)"]


def changes(rows):
    return [(row["key"], row["change"]) for row in rows]


def job(minute, ids, **fields):
    run = f"r{minute}"
    return sketched("c", ids, run, time=at(minute), **fields), end(run, time=at(minute))


def test_hashed_keys_lead_back_to_the_users_rows_across_renames_and_a_split(cli):
    with tallystick.run("load", id="r") as run:
        orders = run.track(ORDERS, measures=MEASURES, key="id").checkpoint("in")
        orders = orders.rename({"id": "order"}).checkpoint("renamed").rename({"amount": "net"})
        small = orders.filter(pl.col("net") < 1).checkpoint("small", expect="subset")
        orders.filter(pl.col("net") > 1).checkpoint("out", plus=[small])
    for arguments in (["load"], ["r", "out"], ["r", "in", "out+small"]):
        (row,) = cli.json("diff", *arguments)
        assert row["change"] == "missing"
        assert tallystick.find(ORDERS, "id", [row["key"]])["id"].to_list() == [100]
    assert len(cli.json("diff", "r", "in", "out")) == 101
    assert cli("diff", "r", "in", "renamed").out == "No record differs.\n"


def test_a_correct_pipeline_through_three_engines_and_a_file_raises_nothing(cli, tmp_path):
    frame = ORDERS.with_columns(pl.when(pl.col("id") > 0).then("id").cast(pl.Int32).alias("id"))
    with tallystick.run("write") as run:
        run.checkpoint("polars", frame, measures=MEASURES, key="id")
        run.checkpoint("pandas", frame.to_pandas(), measures=MEASURES, key="id")
        run.checkpoint("chunks", frame.iter_slices(300), measures=MEASURES, key="id")
        exact = duckdb.from_arrow(frame.to_arrow()).project("id::hugeint as id, amount::decimal(18, 4) as amount")
        run.checkpoint("duckdb", exact, measures=MEASURES, key="id", writes="orders")
    frame.to_pandas().to_csv(tmp_path / "orders.csv", index=False)
    read = cli(
        "checkpoint", "read", "--reads", "orders", "--key", "id", "--file", tmp_path / "orders.csv", "-m", *MEASURES
    )
    assert "reads id as numbers, amount as numbers" in read.err
    assert cli.rows("select ok, count(*) from checks group by ok") == [(True, 8)]


def test_a_star_that_gains_a_column_is_unchecked_and_not_an_alarm(cli):
    with tallystick.run("load") as run:
        run.track(ORDERS, measures="fingerprint(*)", key="id").checkpoint("in").with_columns(n=1).checkpoint("out")
    assert cli.rows("select ok, reason from checks") == [
        (None, "fingerprint(amount,id) is not measured at this checkpoint")
    ]


def test_a_writer_and_its_reader(cli):
    cli.emit(*job(0, [1, 2, 3], writes="d"), *job(30, [1, 3], changed=[3], reads="d"))
    expected = [("2", "missing"), ("3", "changed")]
    assert changes(cli.json("diff", "r30", "c")) == expected
    assert changes(cli.json("diff", "r30", "c", "c", "--before-run", "r0")) == expected
    cli.emit(*job(20, [1, 3], changed=[3], writes="d"))
    assert cli.rows("select * from records where run = 'r30'") == []


@pytest.mark.parametrize("role", ["writes", "appends", "reads"])
@pytest.mark.parametrize("order", [1, -1])
def test_records_that_come_after_a_read_are_late(cli, role, order):
    where = {"partition": "day=1"}
    first = job(0, [1, 2], version="a", **{role: "d"}, **where)
    second = job(30, [3] if role == "appends" else [1, 2, 3], version="b", **{role: "d"}, **where)
    reader = job(10, [1, 2], reads="d", **where) if role != "reads" else ()
    cli.emit(*(event for part in [first, reader, second][::order] for event in part))
    assert cli.rows("select run, version, key, change from records") == [("r30", "b", "3", "late")]
    assert changes(cli.json("diff", "r30")) == [("3", "late")]
    if role != "appends":  # There, the read is the opening balance, and what came before it is not known.
        assert changes(cli.json("diff", "--dataset", "d", "--partition", "day=1", "a", "b")) == [("3", "late")]


def test_between_versions(cli):
    cli.emit(*job(0, [1], writes="d", version="a"), *job(10, [2], appends="d"), *job(20, [3], appends="d", version="c"))
    cli.emit(point("c", 1, "plain", writes="d", version="bare", time=at(30)))
    with connect(cli.folder) as ledger:
        assert between_versions(ledger, "d", None, "a", "c").keys("extra") == ["2", "3"]
        assert between_versions(ledger, "d", None, "c", "bare") is None
        assert between_versions(ledger, "d", None, "a", "absent") is None


def test_past_capacity_there_is_an_estimate_and_no_record(cli):
    cli.emit(sketched("in", range(2_000)), sketched("out", []))
    for arguments in (["r"], ["r", "in", "out"]):
        outcome = cli("diff", *arguments, "--format", "json")
        assert (outcome.status, outcome.out) == (3, "[]\n")
        assert "too many to name" in outcome.err
    assert cli.rows("select key, change, rows between 1600 and 2400 from records") == [(None, "too_many", True)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nope"], "no run or job 'nope'"),
        (["r", "nope"], "no checkpoint 'nope'"),
        (["r", "in", "nope"], "It has: in, bare, other, half"),
        (["r", "in", "bare"], "has no sketch"),
        (["r", "in", "other"], "cannot be compared"),
        (["r", "in", "half"], "Only 1 of the 2 shards"),
        (["r", "--before-run", "r"], "Give RUN"),
        (["--dataset", "d", "a", "b"], "no versions"),
    ],
)
def test_diff_says_what_is_wrong(cli, arguments, message):
    other = sketched("other", [1], measure="fingerprint(id,w)")
    cli.emit(sketched("in", [1]), point("bare", 1), other, sketched("half", [1], shard=1, shards=2))
    outcome = cli("diff", *arguments)
    assert outcome.status == 2
    assert message in outcome.err


@pytest.mark.parametrize(
    ("fields", "values"),
    [
        ("1 -2 _", "1, -2, null"),
        ("1.50 2 0.30000000000000004 1e-07", "1.5::double, 2, 0.1::double + 0.2::double, 1e-7"),
        ("9223372036854775807 -0", "9223372036854775807, 0"),
        ("1.000000000000000000010", "1.00000000000000000001"),
        ("007 8", "'007', '8'"),
        ("True false", "true, false"),
        ("2026-03-01 2026-03-01T03:00:00+02:00", "timestamp '2026-03-01', timestamp '2026-03-01 01:00:00'"),
        ("2026-13-01", "'2026-13-01'"),
    ],
)
def test_a_csv_column_is_read_as_a_job_would_read_it(cli, tmp_path, fields, values):
    (tmp_path / "a.csv").write_text("n,c\n" + "".join(f"1,{field.strip('_')}\n" for field in fields.split()))
    (row,) = cli.json("measure", tmp_path / "a.csv", "-m", "fingerprint(c)")
    assert {row["measure"]: row["value"]} == tallystick.measure(
        duckdb.sql(f"select unnest([{values}]) c"), row["measure"]
    )


def test_a_csv_column_can_be_kept_as_text_or_have_a_decimal_comma(cli, tmp_path):
    (tmp_path / "a.csv").write_text("id;amount\n12;1.234,50\n")
    expected = tallystick.measure(pl.DataFrame({"id": ["12"], "amount": [1234.5]}), MEASURES[1])[MEASURES[1]]
    for others in ([], ["sum(amount)"]):
        rows = cli.json("measure", tmp_path / "a.csv", "--text", "id", "--decimal", ",", "-m", MEASURES[1], *others)
        assert rows[0]["value"] == expected


def test_a_star_can_be_let_go(cli):
    with tallystick.run("load") as run:
        orders = run.track(ORDERS, measures=["count", "fingerprint(*)"]).checkpoint("in")
        orders.without_measures("fingerprint(*)").with_columns(amount=0).checkpoint("out")
    assert cli.rows("select measure, ok from checks") == [("count", True)]


def test_the_sketches_of_a_lazy_frame_ride_on_its_sink(cli, tmp_path):
    with tallystick.run("load") as run:
        orders = run.track(ORDERS.lazy(), measures=MEASURES, key=tallystick.Key("id", mode="int")).checkpoint("in")
        orders.filter(pl.col("id") != 5).checkpoint("out").sink_parquet(tmp_path / "out.parquet")
    assert changes(cli.json("diff", "load")) == [("5", "missing")]
