"""Fingerprints and sketches are the same on every engine, and a cast that loses nothing leaves them alone."""

from datetime import date, datetime, time
from decimal import Decimal
from uuid import UUID

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tallystick
from tallystick import Key, MeasureError
from tallystick.engines import reading_of
from tallystick_schemas.figures.row_hashes import hash_of
from tests.support.frames import ENGINES
from tests.support.record_cases import awkward, fingerprint_of, fingerprints_of, sketch_of

TABLE = awkward()
KEYS = [
    Key("id"),
    Key("id", mode="int"),
    Key("x", mode="int"),
    Key("name", mode="text"),
    Key("id", "name", mode="text"),
]
on_every_engine = pytest.mark.parametrize("engine", ENGINES)


def value(frame):
    return tallystick.measure(frame, "fingerprint(c)")["fingerprint(c)"]


@on_every_engine
@pytest.mark.parametrize("rows", [0, len(TABLE)])
def test_a_fingerprint_is_what_the_definition_gives(engine, rows):
    expected = fingerprints_of(TABLE[:rows])
    assert tallystick.measure(ENGINES[engine](TABLE[:rows]), expected) == expected


@on_every_engine
@pytest.mark.parametrize("key", KEYS, ids=repr)
def test_a_sketch_is_what_the_definition_gives(engine, key):
    reading = reading_of(ENGINES[engine](TABLE), "fingerprint(name,x,id)", key)
    assert reading.sketch == sketch_of(TABLE, ["name", "x", "id"], key)
    assert reading.values == {"fingerprint(name,x,id)": fingerprint_of(TABLE, ["name", "x", "id"])}


NANOSECONDS = pa.array([-1, 1_999], pa.timestamp("ns", "Europe/Prague"))
AN_ID = UUID(int=7)
SAME = {
    "width": ([1, -2], pa.array([1, -2], pa.int8()), pa.array([1, -2], pa.int32())),
    "unsigned": ([2**64 - 1], pa.array([2**64 - 1], pa.uint64()), pa.array([2**64 - 1], pa.decimal128(20, 0))),
    "nulls": ([7, None], pa.array([7.0, float("nan")]), pa.array([7, None], pa.float32())),
    "scale": ([Decimal("1.5"), 3], *(pa.array([Decimal("1.5"), 3], pa.decimal128(20, s)) for s in (1, 2, 10))),
    "floats": ([Decimal("19.99"), Decimal("0.00001234")], pa.array([19.99, 0.00001234])),
    "midnight": (
        [date(2026, 3, 1)],
        *(pa.array([datetime.fromisoformat("2026-03-01")], pa.timestamp(u)) for u in ("ms", "ns")),
    ),
    "nanoseconds": (
        list(map(datetime.fromisoformat, ["1969-12-31T23:59:59.999999", "1970-01-01T00:00:00.000001"])),
        NANOSECONDS.cast(pa.timestamp("ns")),
    ),
    "categories": (["a", None, "a"], pa.array(["a", None, "a"]).dictionary_encode()),
    "booleans": ([1, 0], pa.array([True, False])),
    "times": ([time(1, 2, 3, 4)], pa.array([time(1, 2, 3, 4)])),
    "no type": ([None, None], pa.nulls(2), pa.nulls(2, pa.string()), pa.nulls(2, pa.float64())),
}


@on_every_engine
@pytest.mark.parametrize("case", SAME)
def test_a_cast_that_loses_nothing_changes_nothing(engine, case):
    objects, *arrays = SAME[case]
    expected = value(pd.DataFrame({"c": pd.Series(objects, dtype=object)}))
    assert [value(ENGINES[engine](pa.table({"c": array}))) for array in arrays] == [expected] * len(arrays)


def test_each_engines_own_types():
    assert value(pl.DataFrame({"c": pl.Series([2**100], dtype=pl.Int128)})) == str(hash_of(str(2**100)))
    assert value(pa.table({"c": pa.array([10**50], pa.decimal256(60, 2))})) == str(hash_of(str(10**50)))
    assert value(pd.DataFrame({"c": pd.Categorical([5, None])})) == value(pa.table({"c": [5, None]}))
    assert value(pd.DataFrame({"c": [1, "1", 1.5, pd.NaT]})) == value(
        pd.DataFrame({"c": [True, "1", Decimal("1.50"), None]})
    )
    as_text = value(pa.table({"c": [str(AN_ID)]}))
    assert value(duckdb.sql(f"select '{AN_ID}'::uuid as c")) == value(pd.DataFrame({"c": [AN_ID]})) == as_text
    assert value(pa.table({"c": pa.array([AN_ID.bytes], pa.uuid())})) == as_text
    zoned = pa.table({"c": NANOSECONDS})
    assert value(zoned) == value(pl.from_arrow(zoned)) == value(zoned.to_pandas()) == value(pa.table({"c": [-1, 1]}))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ([["a|1:b", "c"]], [["a", "b|1:c"]]),
        ([[None, "a"]], [["~", "a"]]),
        ([["a", "b"], ["c", "d"]], [["a", "d"], ["c", "b"]]),
    ],
)
def test_other_rows_give_another_fingerprint(one, other):
    first, second = (
        tallystick.measure(pd.DataFrame(rows, columns=["a", "b"]), "fingerprint(a,b)") for rows in (one, other)
    )
    assert first != second


@on_every_engine
def test_a_list_is_refused_with_the_next_step(engine):
    with pytest.raises(MeasureError, match=r"fingerprint\(c\).*Name a field"):
        value(ENGINES[engine](pa.table({"c": [[1]]})))


def test_a_star_is_named_after_the_columns_in_any_order():
    table = pa.table({"b": [1], "a.x": [2]})
    expected = {"fingerprint(`a.x`,b)": str(hash_of("2|1"))}
    assert (
        tallystick.measure(table, "fingerprint(*)")
        == tallystick.measure(table.select([1, 0]), "fingerprint(*)")
        == expected
    )


def test_a_lazy_frame_is_hashed_as_it_streams():
    frame = pl.DataFrame({"id": range(250_000)})
    parts = pl.concat([frame[:100_000].lazy(), frame[100_000:].lazy()])
    assert reading_of(parts, "count", "id") == reading_of(frame, "count", "id")


@on_every_engine
@pytest.mark.parametrize(
    ("key", "keys", "expected"),
    [
        ("id", [f"#{hash_of('2'):016x}", "3", 4, "9"], 2 + 3 + 4),
        ("shop", ["12", "null"], 2 + 4),
        (["shop", "id"], ['["eu",1]', ("eu", 3), "[null,4]"], 1 + 3 + 4),
        ("id", [], 0),
    ],
)
def test_find_gives_the_rows_of_keys(engine, key, keys, expected):
    frame = ENGINES[engine](pa.table({"shop": ["eu", "12", "eu", None], "id": [1, 2, 3, 4]}))
    found = tallystick.find(frame, key, keys)
    assert type(found) is type(frame)
    assert tallystick.measure(found, "sum(id)") == {"sum(id)": str(expected)}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Key(), "needs the names"),
        (lambda: Key("a", "b", mode="int"), "one column"),
        (lambda: Key("a", mode="plain"), "'hash', 'int' or 'text'"),
        (lambda: Key("a", capacity=10_000), "from 1 to 2,560"),
        (lambda: reading_of(TABLE, "fingerprint(*)", "idd"), "Did you mean 'id'"),
    ],
)
def test_a_wrong_key_is_refused(make, message):
    with pytest.raises(MeasureError, match=message):
        make()
