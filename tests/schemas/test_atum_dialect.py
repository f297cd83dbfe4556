import json

import pytest

from tallystick_schemas import intake
from tests.support.fold import Fold

RULES = ("casting", "literal", "negation", "singleColumn", "concatenation")
EXPECTED = {
    "wikidata/wikidata.csv.info": (2, "4964"),
    "raw/conformanceRulesData/_INFO": (2, "3"),
    "raw/std_test/_INFO": (2, "4"),
    "odd/unrelated/_INFO": (2, "6"),
    "odd/nestedStructs_info.json": (2, "4964"),
    "odd/dummyAcontrolInfoAvro.json": (2, "223929"),
    **{f"chains/{rule}ConformanceRule/std/_INFO": (3, "3") for rule in RULES},
    **{f"chains/{rule}ConformanceRule/publish/_INFO": (3 if rule == "concatenation" else 5, "3") for rule in RULES},
    **{f"chains/{name}/std/_INFO": (3, "4") for name in ("std_nf_dn", "std_nf_dy", "std_nt_dn")},
}


def info(*stages):
    metadata = {"sourceApplication": "app", "dataFilename": "f", "informationDate": "01-01-2026", "version": 1}
    times = dict.fromkeys(("processStartTime", "processEndTime"), "01-01-2026 08:00:00")
    fields = ("controlName", "controlType", "controlCol", "controlValue")
    checkpoints = [
        {"name": name, "order": order, "controls": [dict(zip(fields, control, strict=True))], **times}
        for order, name, control in stages
    ]
    return json.dumps({"metadata": metadata, "checkpoints": checkpoints}).encode()


@pytest.mark.parametrize(("name", "expected"), EXPECTED.items())
def test_each_sample_is_one_balanced_run(samples, name, expected):
    data = (samples / "atum" / name).read_bytes()
    fold = Fold().send(data, data)
    (seal,) = fold.all("seal")
    counts = [event.measures["count"] for event in fold.all("event", type="checkpoint")]
    assert (seal.verdict, seal.complete, seal.parent) == ("balanced", True, json.loads(data).get("runUniqueId"))
    assert (counts, fold.alerts(), fold.strays()) == ([expected[1]] * expected[0], [], [])
    assert json.loads(fold.all("event")[0].message) == json.loads(data)


def test_all_the_samples_together_raise_nothing(samples):
    fold = Fold().send(*((samples / "atum" / name).read_bytes() for name in EXPECTED))
    assert (len(fold.all("seal")), fold.alerts(), fold.strays()) == (len(EXPECTED) - 1, [], [])


def test_an_unknown_control_type_is_kept(samples):
    fold = Fold().send((samples / "atum/odd/example_input.info").read_bytes())
    assert fold.all("seal")[0].frames == {"main": {"someControlType(column1)": "1234"}}


@pytest.mark.parametrize("kind", ["minimal", "recommended"])
def test_an_unfilled_template_is_rejected(samples, kind):
    data = (samples / f"atum/odd/_INFO_file_template_{kind}.json").read_bytes()
    assert "metadata.version: must be a whole number" in intake.read(data).reason


def test_each_odd_date_earns_a_warning(samples):
    warnings = intake.read((samples / "atum/raw/conformanceRulesData/_INFO").read_bytes()).warnings
    assert (len(warnings), warnings[0].split(":")[0]) == (5, "metadata.informationDate")


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (("n", "controlType.Count", "id", 3), ("n", "count", "*", "2"), "unbalanced"),
        (("t", "aggregatedTotal", "amt", "1.50"), ("t", "aggregatedTotal", "amount", 1.5), "balanced"),
        (("t", "aggregatedTotal", "x", "0.30000000000000004"), ("t", "aggregatedTotal", "x", "0.3"), "balanced"),
        (
            ("t", "aggregatedTotal", "x", "12345678901234.56"),
            ("t", "aggregatedTotal", "x", "12345678901234.55"),
            "unbalanced",
        ),
        (("h", "hashCrc32", "x", ""), ("h", "hashCrc32", "x", "0"), "balanced"),
        (("t", "aggregatedTotal", "x", "1"), ("t", "aggregatedTotal", "x", None), "unchecked"),
    ],
)
def test_stages_are_compared_in_their_order(before, after, verdict):
    fold = Fold().send(info((2, "Raw", after), (1, "Source", before)))
    assert (fold.all("seal")[0].verdict, fold.all("check")[0].checkpoint) == (verdict, "Raw")


def test_a_file_with_no_source_stage_says_so():
    assert "no Source stage" in intake.read(info((1, "Raw", ("n", "count", "*", 1)))).warnings[0]
