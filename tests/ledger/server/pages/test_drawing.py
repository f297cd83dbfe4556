import random
from itertools import combinations

import pytest

from tallystick_ledger.formatting import RULES, figure, signed
from tallystick_ledger.queries.health import HealthIndex
from tallystick_ledger.server.pages.drawing import chart
from tallystick_ledger.server.pages.drawing.flow import worth_showing
from tallystick_ledger.server.pages.drawing.layout import Grid, lay_out
from tallystick_schemas.entries import AlertRule

GRID = Grid(width=100, height=40, gap_x=20, gap_y=10)


@pytest.mark.parametrize("seed", range(12))
def test_no_boxes_overlap_and_without_cycles_every_arrow_points_right(seed):
    rng = random.Random(seed)
    has_cycles = seed % 2
    edges = [(rng.randrange(80), rng.randrange(80)) for _ in range(rng.randrange(140))]
    edges = edges if has_cycles else [(min(edge), max(edge)) for edge in edges]
    layout = lay_out(80, edges, GRID)
    for (x, y), (other_x, other_y) in combinations(layout.corners.values(), 2):
        assert abs(x - other_x) >= GRID.width or abs(y - other_y) >= GRID.height
    for x, y in layout.corners.values():
        assert 0 <= x <= layout.width - GRID.width and 0 <= y <= layout.height - GRID.height
    assert set(layout.paths) == {(a, b) for a, b in edges if a != b}
    assert has_cycles or all(layout.corners[a][0] < layout.corners[b][0] for a, b in layout.paths)


def test_a_very_long_chain_is_one_straight_line():
    layout = lay_out(3_000, [(n, n + 1) for n in range(2_999)], GRID)
    assert len({y for _, y in layout.corners.values()}) == 1


def versions(values, state="committed"):
    return [
        {"state": state, "measures": {"sum(x)": value}, "time": f"2026-01-{day + 1:02d}T00:00:00Z"}
        for day, value in reversed(list(enumerate(values)))
    ]


@pytest.mark.parametrize(
    "values", [["0"], ["5", "5"], ["-3", "-9"], ["-1", "0", "2.5"], ["1", "9" * 100], ["0.000000001", "0.000000002"]]
)
def test_a_chart_keeps_its_dots_inside_and_in_order(values):
    (drawn,) = chart.charts(versions(values))
    assert [dot.value for dot in drawn.dots] == values
    assert all(chart.LEFT <= dot.x <= chart.RIGHT and chart.TOP <= dot.y <= chart.BOTTOM for dot in drawn.dots)
    heights = [dot.y for dot in sorted(drawn.dots, key=lambda dot: float(dot.value))]
    assert heights == sorted(heights, reverse=True)


def test_a_chart_leaves_out_what_is_no_number_or_was_retracted():
    assert chart.charts(versions(["NaN", "Infinity", "2026-01-01", ""])) == []
    assert chart.charts(versions(["1"], "retracted")) == []


def test_a_long_run_keeps_its_fault_and_the_step_before():
    points = [{"n": n, "checks": [{"ok": n != 500}]} for n in range(1_000)]
    assert [point["n"] for point in worth_showing(points)] == [*range(15), 499, 500, *range(985, 1_000)]


@pytest.mark.parametrize(
    ("value", "plain", "as_a_difference"),
    [
        ("1234567.50", "1,234,567.50", "+1,234,567.50"),
        ("-0.010", "-0.010", "-0.010"),
        ("9007199254740993", "9,007,199,254,740,993", "+9,007,199,254,740,993"),
        ("0.00", "0.00", "0.00"),
        (None, "", ""),
    ],
)
def test_a_figure_keeps_every_digit(value, plain, as_a_difference):
    assert (figure(value), signed(value)) == (plain, as_a_difference)


def test_every_rule_has_a_heading():
    assert set(RULES) == set(AlertRule.__args__)


@pytest.mark.parametrize(
    ("writers", "alerts", "suspect", "health"),
    [
        (["good"], {}, set(), "balanced"),
        ([], {}, set(), "unchecked"),
        (["good", "never ran"], {}, set(), "unchecked"),
        (["good", "bad"], {}, set(), "failing"),
        (["good"], {("job", "good"): "acknowledged"}, set(), "acknowledged"),
        (["good"], {("dataset", "d"): "failing"}, set(), "failing"),
        (["good"], {}, {"d"}, "failing"),
    ],
)
def test_a_dataset_is_green_only_when_all_its_writers_are(writers, alerts, suspect, health):
    assert HealthIndex({"good": "balanced", "bad": "failing"}, alerts, suspect).of_dataset("d", writers) == health
