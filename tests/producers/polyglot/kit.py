"""Reading the conformance kit."""

import json

from tests.support.parts import ROOT

KIT = ROOT / "schemas" / "conformance"


def cases(name):
    vectors = json.loads((KIT / f"{name}.json").read_text())
    assert vectors["format"] == 1
    return vectors["cases"]


def name_of(case):
    return case["name"]
