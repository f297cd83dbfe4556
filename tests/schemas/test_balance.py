import hashlib
import random
from decimal import Decimal

import pytest

from tallystick_schemas import merkle
from tallystick_schemas.figures.balance import Rule, judge
from tallystick_schemas.figures.measures import FINGERPRINT_PRIME, Figures

SUBSET = Rule("subset")


def results(rule, actual, *after, plus=()):
    found = judge(rule, Figures(actual), [Figures(side) for side in after], [Figures(side) for side in plus])
    return {result.measure: result.ok for result in found}


@pytest.mark.parametrize(
    ("rule", "measure", "before", "now", "ok"),
    [
        (Rule(), "sum(x)", "3", "3.00", True),
        (Rule(), "sum(x)", "1" * 50 + ".01", "1" * 50 + ".02", False),
        (Rule(), "sum(x)", "NaN", "NaN", None),
        (Rule(), "max(day)", "2026-01-01", "2026-01-01", True),
        (Rule(), "max(day)", "2026-01-01", "2026-01-02", False),
        (Rule(), "min(digest)", "1e99999", "1e99999", True),
        (Rule(tolerance={"sum(x)": "0.01"}), "sum(x)", "10", "9.99", True),
        (Rule(tolerance={"sum(x)": "0.01"}), "sum(x)", "10", "10.011", False),
        (Rule("subset", tolerance={"sum(x)": "1%"}), "sum(x)", "1000", "1010", True),
        (Rule("subset", tolerance={"sum(x)": "1%"}), "sum(x)", "1000", "99000", False),
        (Rule("subset", tolerance="1%"), "sum(x)", "1000", "989", False),
        (Rule("subset", tolerance="5"), "sum(x)", "1000", "995", True),
        (SUBSET, "sum(x)", "1000", "1", None),
        (Rule("any", tolerance="1%"), "count", "10", "10", None),
        (Rule(tolerance="0.1%"), "sum(x)", "-1000", "-1001", True),
        (Rule(tolerance="0.1%"), "sum(x)", "1000", "998.99", False),
        (SUBSET, "count", "10", "0", True),
        (SUBSET, "count", "10", "11", False),
        (SUBSET, "abs_sum(x)", "10", "10.01", False),
        (Rule("subset", tolerance="10%"), "count", "10", "9", True),
        (Rule("subset", tolerance="10%"), "count", "10", "8", False),
        (Rule("subset", tolerance="10%"), "count", "10", "11", False),
    ],
)
def test_one_measure(rule, measure, before, now, ok):
    assert results(rule, {measure: now}, {measure: before}) == {measure: ok}


def test_what_a_step_cannot_speak_of_is_not_called_for():
    before = {"count": "4", "sum(x)": "1", "distinct(x)": "3"}
    assert results(SUBSET, {"count": "3", "sum(x)": "9"}, before) == {"count": True}
    assert results(Rule(), {"count": "8", "sum(x)": "2"}, before, before) == {"count": True, "sum(x)": True}
    assert results(Rule(keeps=["sum(x)"]), {"count": "1", "sum(x)": "1"}, before) == {"sum(x)": True}
    assert results(Rule("any"), {"count": "1"}, before) == {}


def test_a_measure_that_vanished_is_unchecked_and_a_new_one_is_not_called_for():
    assert results(Rule(), {"count": "1", "sum(y)": "2"}, {"count": "1", "sum(x)": "2"}) == {
        "count": True,
        "sum(x)": None,
    }


def test_renames_apply_together_and_to_rejects_measured_before_them():
    swap = Rule(renames={"sum(a)": "sum(b)", "sum(b)": "sum(a)"})
    assert all(results(swap, {"sum(a)": "2", "sum(b)": "1"}, {"sum(a)": "1", "sum(b)": "2"}).values())
    rename = Rule(renames={"sum(a)": "sum(b)"})
    assert results(rename, {"sum(b)": "2"}, {"sum(a)": "3"}, plus=[{"sum(a)": "1"}]) == {"sum(b)": True}


def test_fingerprints_add_up_modulo_their_prime():
    parts = [{"fingerprint(k)": str(FINGERPRINT_PRIME - 1)}, {"fingerprint(k)": "5"}]
    assert results(Rule(), {"fingerprint(k)": "4"}, *parts) == {"fingerprint(k)": True}


@pytest.mark.parametrize(("now", "ok"), [("1.0003", True), ("1.00031", False)])
def test_the_rounding_of_both_sides_is_allowed(now, ok):
    before = Figures({"sum(x)": "1"}, {"sum(x)": "0.0001"})
    assert judge(Rule(), Figures({"sum(x)": now}, {"sum(x)": "0.0002"}), [before])[0].ok is ok


@pytest.mark.parametrize("seed", range(20))
def test_any_split_balances_and_a_lost_row_never_does(seed):
    rng = random.Random(seed)

    def figures(cents):
        return {"count": str(len(cents)), "sum(x)": str(Decimal(f"{sum(cents)}e-2"))}

    rows = [rng.randint(-(10**40), 10**40) for _ in range(rng.randint(1, 30))]
    cut = rng.randrange(len(rows))
    assert set(results(Rule(), figures(rows[cut:]), figures(rows), plus=[figures(rows[:cut])]).values()) == {True}
    assert set(results(Rule(), figures(rows[cut + 1 :]), figures(rows), plus=[figures(rows[:cut])]).values()) == {False}


@pytest.mark.parametrize("size", range(20))
def test_the_merkle_root_is_that_of_the_rfcs_recursive_definition(size):
    def tree(leaves):
        if len(leaves) < 2:
            return hashlib.sha256(b"\0" + leaves[0] if leaves else b"").digest()
        split = 1 << (len(leaves) - 1).bit_length() - 1
        return hashlib.sha256(b"\1" + tree(leaves[:split]) + tree(leaves[split:])).digest()

    leaves = [bytes([n]) for n in range(size)]
    assert merkle.root(leaves) == tree(leaves)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (Rule(tolerance={"sum(y)": "1"}), {"count": True, "sum(x)": False, "sum(y)": None}),
        (Rule("subset", tolerance={"cuont": "1%"}), {"count": True, "cuont": None}),
        (Rule("subset", keeps=["count", "sun(x)"]), {"count": True, "sun(x)": None}),
        (Rule("subset", renames={"sum(w)": "sum(x)"}), {"count": True, "sum(w)": None}),
        (Rule("subset", tolerance="2"), {"count": True}),
        (Rule(keeps=["count"], tolerance={"sum(x)": "1"}), {"count": True, "sum(x)": True}),
        (Rule(keeps=[]), {"count": None, "sum(x)": None}),
    ],
)
def test_no_option_is_without_effect(rule, expected):
    assert results(rule, {"count": "4", "sum(x)": "9"}, {"count": "4", "sum(x)": "10"}) == expected


def test_a_tolerance_follows_its_measure_through_a_rename():
    rule = Rule(renames={"sum(a)": "sum(b)"}, tolerance={"sum(a)": "1"})
    assert results(rule, {"sum(b)": "2"}, {"sum(a)": "3"}) == {"sum(b)": True}


@pytest.mark.parametrize("now", ["10.50", "10210.50"])
def test_a_sum_that_left_values_out_neither_passes_nor_fails(now):
    before = Figures({"count": "3", "sum(x)": "10.50"}, unread={"sum(x)": 2})
    count, total = judge(Rule(), Figures({"count": "3", "sum(x)": now}), [before])
    assert (count.ok, total.ok) == (True, None)
    assert "left out 2 value(s)" in total.reason
