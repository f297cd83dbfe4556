"""Every location gives the figures of the definition, whether its rows are pulled or stay."""

import json
import math
import re
import shutil
import struct
import zlib
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import tallystick
from tallystick import Key, MeasureError
from tallystick.engines import engine_of_frame, reading_of
from tallystick.measuring.catalog import known
from tallystick.measuring.groups import in_groups
from tallystick.measuring.reading import Reading
from tallystick.sources.locations import location_of
from tallystick_schemas.figures import row_hashes
from tallystick_schemas.figures.sketches import PRIME
from tests.support import places
from tests.support.parts import ROOT
from tests.support.places import LAKES, SERVERS, kinds
from tests.support.record_cases import awkward, fingerprints_of, sketch_of

TYPED = kinds("sqlite", "duckdb", *LAKES, *SERVERS)
READERS = {
    "integer": (int, pa.int64()),
    "decimal": (Decimal, None),
    "float": (float, pa.float64()),
    "text": (str, pa.string()),
    "boolean": ("true".__eq__, pa.bool_()),
    "date": (date.fromisoformat, pa.date32()),
    "timestamp": (datetime.fromisoformat, pa.timestamp("us", "UTC")),
    "bytes": (bytes.fromhex, pa.binary()),
}


def vectors(name):
    return json.loads((ROOT / "schemas/conformance" / name).read_text())["cases"]


def column(type, texts):
    read, dtype = READERS[type]
    values = [None if text is None else read(text) for text in texts]
    return pa.array(values, dtype or (None if any(texts) else pa.decimal128(9, 2)))


def holds(kind, values):
    """Whether the system has a place for these values."""
    present = values.drop_null().to_pylist()
    if kind == "clickhouse" and pa.types.is_temporal(values.type):
        return all(1900 <= value.year < 2300 for value in present)
    if kind in ("mariadb", "mysql"):
        return math.inf not in present and -math.inf not in present
    if kind == "sqlite" and pa.types.is_decimal(values.type):  # It keeps one as text, which is added to 18 places.
        return values.type.scale <= 18 and values.type.precision <= 38
    if pa.types.is_decimal256(values.type):
        return kind == "postgres"
    return kind != "clickhouse" or not pa.types.is_binary(values.type)


def tables(put, kind, table):
    location = put(kind, table)
    return [tallystick.table(location, in_database=stays) for stays in (False, True)[: 1 + (kind in SERVERS)]]


def side_by_side(columns):
    """All the cases in one table, each filled up with nulls."""
    rows = max(map(len, columns.values()))
    return pa.table({name: pa.concat_arrays([c, pa.nulls(rows - len(c), c.type)]) for name, c in columns.items()})


@pytest.mark.parametrize("kind", TYPED)
def test_the_vectors_of_fingerprints(put, kind):
    columns, cases = {}, {}
    for number, case in enumerate(vectors("fingerprints.json")):
        own = {f"{'abc'[n]}{number}": column(t, [row[n] for row in case["rows"]]) for n, t in enumerate(case["types"])}
        if all(holds(kind, values) for values in own.values()):
            columns |= own
            cases[re.sub(r"\b[abc]\b", rf"\g<0>{number}", case["measure"])] = case
    rows, expected = side_by_side(columns), {}
    for name, case in cases.items():
        of_nulls = row_hashes.hash_of("|".join("~" * len(case["types"])))
        expected[name] = str((int(case["expected"]) + (len(rows) - len(case["rows"])) * of_nulls) % PRIME)
    assert len(expected) >= 10
    for table in tables(put, kind, rows):
        assert tallystick.measure(table, expected) == expected


@pytest.mark.parametrize("kind", TYPED)
def test_the_vectors_of_measures(put, kind):
    columns, cases = {}, {}
    for number, case in enumerate(vectors("measures.json")):
        if "repeat" not in case and holds(kind, values := column(case["type"], case["values"])):
            columns[f"a{number}"] = values
            cases |= {name.replace("(a)", f"(a{number})"): (case, name) for name in case["expected"] if name != "count"}
    assert len(columns) >= 30
    found = tallystick.measure(tallystick.table(put(kind, side_by_side(columns))), cases)
    for asked, (case, name) in cases.items():
        if found[asked] != case["expected"][name]:
            error = abs(Fraction(found[asked]) - Fraction(case["expected"][name]))
            assert error <= Fraction(case.get("most_rounding", 0)), (case["name"], name)


def awkward_in(kind):
    table = awkward()
    for name in table.column_names:
        values = table[name].combine_chunks()
        if not holds(kind, values):
            kept = pa.array([holds(kind, values[n : n + 1]) for n in range(len(values))])
            table = table.set_column(table.column_names.index(name), name, pc.if_else(kept, values, None))
    zoned = table["zoned"].cast(pa.timestamp("us", "UTC"))
    return table.set_column(table.column_names.index("zoned"), "zoned", zoned)


@pytest.mark.parametrize("kind", TYPED)
def test_awkward_values(put, kind):
    rows = awkward_in(kind)
    plain = ["count", "count(x)", "distinct(x)", "distinct(name,flag)", "sum(id)", "abs_sum(id)", "sum(wide)"]
    plain += [f"{function}({c})" for function in ("sum", "abs_trunc_sum") for c in ("cents", "single")]
    extremes = ("id", "name", "x", "cents", "day", "at", "zoned")
    plain += [f"{which}({c})" for which in ("min", "max") for c in extremes]
    expected = tallystick.measure(rows, plain)
    for table in tables(put, kind, rows):
        assert tallystick.measure(table, fingerprints_of(rows)) == fingerprints_of(rows)
        assert tallystick.measure(table, plain) == expected
        for key in (Key("id", mode="int"), Key("name", "id"), Key("name", mode="int")):
            found = reading_of(table, "fingerprint(id,name,x)", key).sketch
            assert found == sketch_of(rows, ["id", "name", "x"], key)


@pytest.mark.parametrize("kind", kinds("sqlite", *SERVERS))
def test_groups_are_those_of_a_frame(put, kind):
    rows = awkward_in(kind)
    rows = rows.append_column("tag", pa.array([["a", "A", "a ", "á", None][n % 5] for n in range(len(rows))]))
    measures = known(["count", "sum(cents)", "fingerprint(id,name)", "distinct(name)", "min(name)", "max(at)"])
    for by in (["tag"], ["day", "cents", "zoned"]):
        expected = Reading.of(engine_of_frame(rows).take(rows, in_groups(measures, by), []))
        for table in tables(put, kind, rows):
            found = table.measure(measures, by=by)
            assert found.values == expected.values
            assert {k: g.values for k, g in found.groups.items()} == {k: g.values for k, g in expected.groups.items()}


@pytest.mark.parametrize("kind", kinds("postgres"))
def test_too_many_groups_are_refused(cli, put, kind):
    outcome = cli("measure", put(kind, {"id": range(6000)}), "--by", "id")
    assert (outcome.status, "5,000 groups" in outcome.err) == (2, True)


@pytest.mark.parametrize("kind", kinds("csv", "sqlite", "postgres"))
def test_a_table_goes_where_a_frame_does(cli, put, kind):
    rows = pa.table({"id": [1, 2, 3], "amount": [Decimal("1.50"), Decimal("2.25"), None]})
    location, measures = put(kind, rows), ["count", "sum(amount)", "fingerprint(*)"]
    with tallystick.run("load") as run:
        run.checkpoint("in memory", rows, measures=measures, key="id")
        run.checkpoint("loaded", tallystick.table(location), measures=measures, key="id", writes="d")
        run.track(tallystick.table(location), "again", measures).checkpoint("read", after="loaded")
    assert cli("checkpoint", "read", "--file", location, "--reads", "d", "--key", "id", "-m", *measures).status == 0
    assert cli.rows("select count(*), bool_and(ok is true) from checks") == [(9, True)]
    assert cli.json("measure", location, "--where", "id > 1", "-m", "sum(amount)")[0]["value"] == "2.25"
    assert [str(row[0]) for row in tallystick.find(tallystick.table(location), "id", ["2"]).fetchall()] == ["2"]
    with pytest.raises(tallystick.ColumnNotFound, match="Did you mean 'amount'"):
        tallystick.measure(tallystick.table(location), "sum(amuont)")


@pytest.mark.integration
def test_a_delta_table_is_read_through_its_log(cli, put, tmp_path):
    import deltalake
    from pyroaring import BitMap64

    location = put("delta", {"id": range(10)})
    deltalake.DeltaTable(location).delete("id < 3")
    # A deletion vector for the first two rows that are left, as the protocol lays one out.
    log = tmp_path / location / "_delta_log"
    (added,) = (a["add"] for a in map(json.loads, (log / f"{1:020}.json").read_text().splitlines()) if "add" in a)
    bitmap = struct.pack("<i", 1681511377) + BitMap64([0, 1]).serialize()
    (vector := tmp_path / "vector.bin").write_bytes(
        struct.pack(f">bi{len(bitmap)}sI", 1, len(bitmap), bitmap, zlib.crc32(bitmap))
    )
    deleted = {
        "storageType": "p",
        "pathOrInlineDv": vector.as_uri(),
        "offset": 1,
        "sizeInBytes": len(bitmap),
        "cardinality": 2,
    }
    features = {"readerFeatures": ["deletionVectors"], "writerFeatures": ["deletionVectors"]}
    actions = [
        {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}},
        {"remove": {"path": added["path"], "dataChange": True}},
        {"add": added | {"deletionVector": deleted}},
    ]
    (log / f"{2:020}.json").write_text("\n".join(map(json.dumps, actions)))
    sums = [cli.json("measure", location + pin, "-m", "sum(id)")[0]["value"] for pin in ("#0", "#version=1", "")]
    assert sums == ["45", "42", "35"]
    assert cli("measure", location + "#9").status == 2


@pytest.mark.integration
def test_an_iceberg_table_is_read_through_its_snapshots(cli, tmp_path):
    from pyiceberg.manifest import DataFile, DataFileContent, FileFormat

    rows = pa.table({"id": range(10)})
    table = places.iceberg_table(tmp_path / "orders", rows.schema)
    table.append(rows)
    first = table.current_snapshot().snapshot_id
    table.delete("id < 3")
    with table.update_schema() as update:
        update.rename_column("id", "number")
    assert cli.json("measure", tmp_path / "orders", "-m", "sum(number)")[0]["value"] == "42"
    assert cli.json("measure", f"{tmp_path}/orders#{first}", "-m", "sum(id)")[0]["value"] == "45"

    # A position delete for the first two rows that are left.
    (task,) = table.scan().plan_files()
    positions = pa.table({"file_path": [task.file.file_path] * 2, "pos": [0, 1]})
    pa.parquet.write_table(positions, path := tmp_path / "deletes.parquet")
    deletes = DataFile.from_args(
        content=DataFileContent.POSITION_DELETES,
        file_path=path.as_uri(),
        file_format=FileFormat.PARQUET,
        partition=task.file.partition,
        record_count=2,
        file_size_in_bytes=path.stat().st_size,
    )
    deletes.spec_id = 0
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(deletes)
    assert cli.json("measure", tmp_path / "orders", "-m", "sum(number)")[0]["value"] == "35"

    shutil.copytree(tmp_path / "orders", tmp_path / "copy")
    outcome = cli("reconcile", tmp_path / "orders", tmp_path / "copy")
    assert (outcome.status, "would not be read" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("text", "shown", "table"),
    [
        (
            "postgresql://ann:s3cret@db:5432/shop#sales.orders",
            "postgresql://db:5432/shop#sales.orders",
            ("sales", "orders"),
        ),
        ("mysql://ann:s3@cret@db/shop#orders", "mysql://db/shop#orders", ("orders",)),
        ('postgresql://db/shop?password=s3cret#a."b.c"', 'postgresql://db/shop#a."b.c"', ("a", "b.c")),
        ("postgresql://db:1/shop#`a.b`.c@d%23", "postgresql://db:1/shop#`a.b`.c@d%23", ("a.b", "c@d#")),
    ],
)
def test_a_url_is_shown_without_its_secrets(text, shown, table):
    url = location_of(text)
    assert (str(url), url.table) == (shown, table)
    assert "cret" not in repr(tallystick.table(text))


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://ann:s3#cret@db/shop#orders",
        "postgresql://ann:12/cret@db/shop#orders",
        "postgresql://ann:p@cret?x@db/shop#orders",
        "postgresql://ann:s3cret@db:port/shop#orders",
        "postgresql:/ann:s3cret@db/shop#orders",
        "jdbc:postgresql://db/shop?password=s3cret#orders",
    ],
)
def test_an_unclear_url_is_refused_and_not_repeated(text):
    with pytest.raises(MeasureError, match="%40") as refusal:
        location_of(text)
    assert "cret" not in str(refusal.value)
