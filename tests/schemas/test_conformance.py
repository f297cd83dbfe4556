"""Python's run of the conformance kit."""

import json
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction

import pyarrow as pa
import pytest
from jsonschema import Draft202012Validator

import tallystick
from tallystick_schemas import canonical, intake
from tallystick_schemas.figures.row_hashes import row_text
from tests.producers.polyglot.kit import cases, name_of
from tests.support.frames import ENGINES
from tests.support.parts import ROOT

SCHEMA = Draft202012Validator(json.loads((ROOT / "schemas/json/event.schema.json").read_text()))
VALID = [case for case in cases("events") if case["valid"]]
INVALID = [case for case in cases("events") if not case["valid"]]


@pytest.mark.parametrize("case", cases("hashes"), ids=name_of)
def test_hashes(case):
    message = case["message"].encode()
    assert canonical.loads(message)[1].decode() == case["canonical"]
    assert intake.read(message).events[0].hash.hex() == case["sha256"]


@pytest.mark.parametrize("case", VALID, ids=name_of)
def test_a_valid_event_is_accepted(case):
    result = intake.read(case["message"].encode())
    assert isinstance(result, intake.Accepted), result
    assert [case.get("warning", "") in warning for warning in result.warnings] == [True] * ("warning" in case)
    SCHEMA.validate(json.loads(case["message"]))


@pytest.mark.parametrize("case", INVALID, ids=name_of)
def test_an_invalid_event_is_rejected_with_its_cause(case):
    result = intake.read(case["message"].encode())
    assert isinstance(result, intake.Rejected)
    assert case["reason"] in result.reason


@pytest.mark.parametrize("case", [case for case in INVALID if case["json_schema"]], ids=name_of)
def test_the_json_schema_alone_rejects_a_wrong_shape(case):
    assert not SCHEMA.is_valid(json.loads(case["message"]))


def table_of(case):
    read = {"integer": int, "decimal": Decimal, "float": float, "text": str}[case["type"]]
    values = [None if text is None else read(text) for text in case["values"]] * case.get("repeat", 1)
    places = max((len(text.partition(".")[2]) for text in case["values"] if text), default=0)
    types = {"integer": pa.int64(), "decimal": pa.decimal128(38, places), "float": pa.float64(), "text": pa.string()}
    return pa.table({"a": pa.array(values, types[case["type"]])})


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("case", cases("measures"), ids=name_of)
def test_measures(case, engine, tmp_path):
    events = []
    with tallystick.run("kit", url=tmp_path, listeners=[events.append]) as run:
        run.checkpoint("c", ENGINES[engine](table_of(case)), measures=list(case["expected"]), eager=True)
    (checkpoint,) = (event for event in events if event["type"] == "checkpoint")
    for name, expected in case["expected"].items():
        value, bound = checkpoint["measures"][name], Fraction(checkpoint.get("rounding", {}).get(name, 0))
        assert value == expected or abs(Fraction(value) - Fraction(expected)) <= bound, name
        assert bound <= Fraction(case.get("most_rounding", 0)), name


FIELDS = {
    "integer": (int, pa.int64()),
    "decimal": (Decimal, pa.decimal128(38, 10)),
    "float": (float, pa.float64()),
    "text": (str, pa.string()),
    "boolean": (json.loads, pa.bool_()),
    "date": (date.fromisoformat, pa.date32()),
    "timestamp": (datetime.fromisoformat, pa.timestamp("us", "UTC")),
    "bytes": (bytes.fromhex, pa.binary()),
}


@pytest.mark.parametrize("case", cases("fingerprints"), ids=name_of)
def test_fingerprints(case):
    readers, types = zip(*map(FIELDS.get, case["types"]), strict=True)
    rows = [[None if v is None else read(v) for read, v in zip(readers, row, strict=True)] for row in case["rows"]]
    assert list(map(row_text, rows)) == case["texts"]
    table = pa.table({"abc"[n]: pa.array([row[n] for row in rows], dtype) for n, dtype in enumerate(types)})
    for name, engine in ENGINES.items():
        assert tallystick.measure(engine(table), case["measure"]) == {case["measure"]: case["expected"]}, name
