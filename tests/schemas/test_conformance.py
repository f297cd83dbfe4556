"""Python's run of the conformance kit."""

import json

import pytest
from jsonschema import Draft202012Validator

from tallystick_schemas import canonical, intake
from tests.producers.polyglot.kit import cases, name_of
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
