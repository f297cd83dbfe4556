import random
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest

import tallystick
from tallystick import ColumnNotFound, MeasureError, measure
from tests.support.frames import ENGINES
from tests.support.measure_cases import CASES, MAX, crc, expected_of


@pytest.mark.parametrize(("kind", "values", "known"), CASES, ids=[f"{i}-{case[0]}" for i, case in enumerate(CASES)])
def test_every_engine_gives_the_known_value_at_the_top_and_in_a_struct(engine, kind, values, known):
    column = pa.array(values, kind)
    expected = expected_of(known) | {"count": str(len(values))}
    assert measure(engine(pa.table({"x": column})), expected) == expected
    if kind != pa.float32() or engine is not ENGINES["pandas"]:  # A dict's floats have no width.
        expected = expected_of(known, "s.x")
        assert measure(engine(pa.table({"s": pa.StructArray.from_arrays([column], ["x"])})), expected) == expected


def test_distinct_over_several_columns_skips_rows_with_a_null(engine):
    table = pa.table({"a": ["a1", "a1", "a2", "a2", None, "a3"], "b": [1.0, 2.0, 2.0, 2.0, 1.0, float("nan")]})
    assert measure(engine(table), ["distinct(a,b)", "distinct(*)"]) == {"distinct(a,b)": "3", "distinct(*)": "3"}


def test_the_field_of_a_null_struct_is_null(engine):
    struct = pa.StructArray.from_arrays([pa.array([1, 20])], ["x"], mask=pa.array([False, True]))
    assert measure(engine(pa.table({"s": struct})), ["sum(s.x)", "count(s.x)"]) == {"sum(s.x)": "1", "count(s.x)": "1"}


@pytest.mark.parametrize(
    ("column", "written"),
    [
        ("a.b", "`a.b`"),
        ("a.b", "a.b"),
        ("a, b", "`a, b`"),
        ("^a.*$", "`^a.*$`"),
        ('x"); --', 'x"); --'),
        ("é (€)", "é (€)"),
    ],
)
def test_a_columns_name_is_only_ever_a_name(engine, column, written):
    frame = engine(pa.table({"a": [100], column: [7]}))
    assert measure(frame, f"sum({written})") == {f"sum({written})": "7"}


def test_unsigned_and_dictionary_columns_are_measured_by_their_values(engine):
    table = pa.table(
        {"u": pa.array([2**64 - 1] * 3, pa.uint64()), "d": pa.array(["2", "10", None]).dictionary_encode()}
    )
    expected = {"abs_sum(u)": str(3 * (2**64 - 1)), "sum(d)": "12", "min(d)": "10", "distinct(d)": "2", "count(d)": "2"}
    assert measure(engine(table), expected) == expected


def test_the_types_that_pandas_picks_by_itself():
    frame = pd.DataFrame(
        {
            "text": ["1.5", None, "2"],
            "mixed": [1, "2.5", Decimal("0.25")],
            "coded": pd.Categorical([3, None, 3]),
            "masked": pd.array([1.5, None, 2], "Float64"),
            7: [MAX, MAX, 2],
        },
        index=pd.Index([5, 5, 6], name="key"),
    )
    expected = {"sum(text)": "3.5", "sum(mixed)": "3.75", "sum(coded)": "6", "sum(masked)": "3.5", "sum(7)": str(2**64)}
    expected |= {"distinct(key)": "2", "crc32(text)": str(crc("1.5", "2")), "max(coded)": "3", "count(masked)": "2"}
    assert measure(frame, expected) == expected


@pytest.mark.parametrize(
    ("name", "error", "says"),
    [
        ("sum(amuont)", ColumnNotFound, "Cannot measure sum.amuont.*Did you mean 'amount'"),
        ("sum(amount.cents)", ColumnNotFound, "no column 'amount.cents'"),
        ("sum(flag)", MeasureError, "cannot be added"),
        ("sum(huge)", MeasureError, "too large"),
        ("sum(text)", MeasureError, "too large"),
        ("avg(amount)", MeasureError, "Use one of: count, sum"),
        ("sum", MeasureError, "needs a column"),
        ("sum(amount,flag)", MeasureError, "takes one column"),
        ("sum(amount", MeasureError, "is not a measure"),
    ],
)
def test_what_cannot_be_measured_is_a_clear_error(engine, name, error, says):
    frame = engine(pa.table({"amount": [1], "flag": [True], "huge": [1e300], "text": ["1e999999"]}))
    with pytest.raises(error, match=says):
        measure(frame, name)


def test_something_that_is_not_a_frame_is_refused():
    with pytest.raises(TypeError, match="dict is not a frame"):
        measure({"a": [1]})


@pytest.mark.parametrize("seed", range(5))
def test_engines_agree_on_random_data_and_so_do_its_chunks(seed, run):
    draw = random.Random(seed)
    rows = 3000

    def column(value, kind):
        return pa.array([None if draw.random() < 0.1 else value() for _ in range(rows)], kind)

    table = pa.table(
        {
            "f": column(lambda: draw.gauss(0, 1) * 10 ** draw.randint(-6, seed * 3), pa.float64()),
            "g": column(lambda: draw.uniform(-1e4, 1e4), pa.float32()),
            "i": column(lambda: draw.randint(-MAX, MAX) >> draw.randint(0, 63), pa.int64()),
            "d": column(
                lambda: Decimal(f"{draw.randint(-(10**37), 10**37) >> draw.randint(0, 99)}e-9"), pa.decimal128(38, 9)
            ),
            "t": column(
                lambda: repr(round(draw.gauss(0, 1) * 10 ** draw.randint(-7, 20), draw.randint(0, 19))), pa.string()
            ),
        }
    )
    functions = ["count", "sum", "abs_sum", "trunc_sum", "abs_trunc_sum", "crc32", "distinct", "min", "max"]
    names = [f"{function}({name})" for function in functions for name in table.column_names] + ["distinct(i,f)"]
    expected = measure(table, names)
    for name, engine in ENGINES.items():
        assert measure(engine(table), names) == expected, name
    chunks = (engine(table.slice(index * 500, 500)) for index, engine in enumerate(ENGINES.values()))
    assert run.checkpoint("chunks", chunks, names).measures == expected


WIKIDATA = {
    "count": "5000",
    "sum(count_views)": "5857",
    "sum(total_response_size)": "97729547",
    "distinct(domain_code)": "7",
    "crc32(page_title)": "10755615499249",
}
PERSONS = {f"{function}(salary)": "2987144" for function in ("sum", "abs_sum", "trunc_sum", "abs_trunc_sum")} | {
    "count": "1000",
    "crc32(id)": "2044144307532",
    "distinct(profession)": "5",
    "crc32(email)": "2197867207400",
}


def test_atums_sample_files_give_atums_values(engine, samples):
    def as_text(name):
        return duckdb.read_csv(str(samples / "atum" / name), all_varchar=True).to_arrow_table()

    wikidata = as_text("wikidata/wikidata.csv")
    expected = WIKIDATA | {"crc32(date)": "7496895315000"}
    assert measure(engine(wikidata), expected) == expected
    assert measure(engine(as_text("persons/persons.csv")), PERSONS) == PERSONS
    dated = pa.table({"date": wikidata["date"].cast(pa.timestamp("us", "UTC"))})
    assert measure(engine(dated), "crc32(date)") == {"crc32(date)": "886166875000"}


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv, pl.scan_csv, pyarrow.csv.read_csv, duckdb.read_csv])
def test_each_engines_own_reader_gives_the_same_totals(read, samples):
    expected = {name: value for name, value in WIKIDATA.items() if "crc32" not in name}
    assert tallystick.measure(read(str(samples / "atum/wikidata/wikidata.csv")), expected) == expected
