"""The arithmetic of sketches: they add as rows do, and never name a wrong record."""

import json
import random
from base64 import b64encode

import pytest

from tallystick_schemas import intake
from tallystick_schemas.figures import differences, record_keys, sketches
from tallystick_schemas.figures.balance import Rule, judge
from tallystick_schemas.figures.measures import Figures
from tallystick_schemas.figures.row_hashes import hash_of, row_text

MEASURE = "fingerprint(id,v)"


def sketch(rows, mode="int", width=128, key=(0,)):
    return sketches.with_rows(sketches.empty(MEASURE, key, mode, width), rows)


def named(before, after, **kind):
    return set(differences.between([sketch(before, **kind)], [sketch(after, **kind)]).records)


ROWS = [(n, "a") for n in range(50)]


def test_each_kind_of_change():
    after = [*ROWS[2:], (1, "b"), (3, "a"), (4, "a"), (4, "a"), (-9, "a"), (None, "a")]
    expected = {("0", "missing", -1), ("1", "changed", 0), ("3", "extra", 1), ("4", "duplicated", 2)}
    assert named(ROWS, after) == expected | {("-9", "extra", 1), ("?", "extra", 1)}


def test_keys_that_are_not_integers_are_not_taken_for_one_record():
    assert named([(None, "a")], [(2**70, "b")]) == {("?", "missing", -1), ("?", "extra", 1)}


def test_sketches_add_fold_and_subtract_as_their_rows_do():
    assert sketches.add([sketch(ROWS[:20], width=512), sketch(ROWS[20:])]) == sketch(ROWS[::-1])
    assert sketches.subtract(sketch(ROWS), sketch(ROWS[:20])) == sketch(ROWS[20:])
    assert len(sketch(ROWS).data) == 12 * 1024
    assert sketch(ROWS).fingerprint() == sum(hash_of(row_text(row)) for row in ROWS) % sketches.PRIME


@pytest.mark.parametrize("other", [None, sketch(ROWS, mode="hash"), sketch(ROWS, key=(1,))])
def test_sketches_of_another_shape_are_not_compared(other):
    assert differences.between([sketch(ROWS)], [other]) is None


@pytest.mark.parametrize("seed", range(40))
def test_around_its_capacity_a_sketch_names_all_or_none(seed):
    chance = random.Random(seed)
    keys = [chance.randrange(-(2**62), 2**62) for _ in range(chance.randrange(1, 70))]
    copies = {key: chance.choice([-1, 1, 2, 4]) for key in keys}
    before, after = ([(key, 0) for key in keys for _ in range(sign * copies[key])] for sign in (-1, 1))
    found = differences.between([sketch(before, width=16)], [sketch(after, width=16)])
    assert {int(record.key): record.rows for record in found.records} == (copies if found.complete else {})
    assert found.complete or len(keys) > 20


def test_the_default_names_300_and_estimates_5000():
    assert len(named([], [(n, 0) for n in range(300)])) == 300
    found = differences.between([sketch((n, 0) for n in range(2_500))], [sketch((n, 1) for n in range(2_500))])
    assert not found.records
    assert found.estimate == pytest.approx(5_000, rel=0.2)


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (["é|1:x"], "é|1:x"),
        ([""], ""),
        ([None], "null"),
        ([-1.5], "-1.5"),
        (["a\0"], "a\0"),
        (["x" * 37], "x" * 37),
        (["x" * 38], f"#{hash_of('38:' + 'x' * 38):016x}"),
        (['"|', 7, None], '["\\"|",7,null]'),
        ([b"\x01", "7"], '[{"raw": "x01"},"7"]'),
    ],
)
def test_a_text_key_is_shown_and_leads_back_to_its_hash(values, shown):
    assert named([], [values], mode="text", key=range(len(values))) == {(shown, "extra", 1)}
    assert hash_of(row_text(values)) in record_keys.hashes_of(shown, len(values))


GOOD = sketches.to_json(sketch(ROWS))


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ("AAAA", "must be an object"),
        (GOOD | {"format": 2}, "upgrade Tallystick"),
        (GOOD | {"of": "count"}, "must name a fingerprint"),
        (GOOD | {"of": "fingerprint(other)"}, "must add up to fingerprint(other)"),
        (GOOD | {"key": ["id"]}, "key must list places"),
        (GOOD | {"mode": ["int"]}, "mode must be"),
        (GOOD | {"cells": "é"}, "base64"),
        (GOOD | {"cells": GOOD["cells"][:-32]}, "power of two"),
        (GOOD | {"cells": b64encode(b"\x09" + sketch(ROWS).data[1:]).decode()}, "damaged"),
        (sketches.to_json(sketch(ROWS[1:])), "must add up"),
        (sketches.to_json(sketch(ROWS, width=2048)), "more than the limit"),
    ],
)
def test_a_bad_sketch_is_refused_with_the_reason(given, reason):
    event = {"type": "checkpoint", "run": "r", "name": "c", "measures": {MEASURE: sketch(ROWS).fingerprint()}}
    assert not isinstance(intake.read(json.dumps(event | {"sketch": GOOD}).encode()), intake.Rejected)
    assert reason in intake.read(json.dumps(event | {"sketch": given}).encode()).reason


@pytest.mark.parametrize(("tolerance", "ok"), [(None, False), ("0", False), ("0.01", None), ("100%", None)])
def test_a_tolerance_neither_passes_a_fingerprint_nor_fails_it(tolerance, ok):
    (check,) = judge(Rule(tolerance=tolerance), Figures({MEASURE: "6"}), [Figures({MEASURE: "7"})])
    assert check.ok is ok
