import random
from datetime import date, timedelta
from itertools import combinations

import pytest

from tallystick_ledger.formatting import RULES, figure, signed, width_of
from tallystick_ledger.server.pages.drawing import chart, labels
from tallystick_ledger.server.pages.drawing.calendar import calendar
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


@pytest.mark.parametrize(
    "values", [["0"], ["5", "5"], ["-3", "-9"], ["-1", "0", "2.5"], ["1", "9" * 100], ["0.000000001", "0.000000002"]]
)
def test_a_chart_keeps_its_bars_inside_and_in_proportion(values):
    drawn = chart.chart([chart.Point("p", value, "sound") for value in values])
    assert [bar.point.value for bar in drawn.bars] == values
    for bar in drawn.bars:
        assert 0 <= bar.x <= 100 - drawn.width and 0 <= bar.y <= chart.HEIGHT - bar.height + 0.2
    heights = [bar.height for bar in sorted(drawn.bars, key=lambda bar: abs(float(bar.point.value)))]
    assert heights == sorted(heights)


def test_a_chart_draws_only_amounts_and_adds_only_what_adds_up():
    figures = {"a": "NaN", "b": "2026-01-01", "fingerprint(x)": "7", "abs_sum(x)": "1", "count": "2"}
    assert chart.drawable([figures]) == ["count", "abs_sum(x)"]
    parts = [{"count": "1", "max(x)": "5", "sum(x)": "1"}, {"count": "2", "max(x)": "6"}]
    assert [chart.total(measure, parts) for measure in parts[0]] == ["3", None, None]


@pytest.mark.parametrize(
    "name", ["short", "warehouse.daily_order_lines", "x" * 500, "会計.月次売上レポート" * 4, "a\nb" * 30]
)
def test_a_label_fits_and_keeps_both_its_ends(name):
    for lines in (labels.wrapped(name, 24), [labels.fitted(name, 24)]):
        assert all(0 < width_of(line) <= 24 for line in lines)
        assert (lines[0][0], lines[-1][-1]) == (name[0], name[-1])


def test_a_calendar_shows_a_year_and_names_the_gaps_of_all_time():
    days = [date(2024, 1, 1) + timedelta(days=n) for n in range(800) if n not in (3, 790)]
    trusts = {f"day={day}": "sound" for day in days}
    drawn = calendar(trusts, trusts)
    assert (len(drawn.months), drawn.earlier, len(drawn.gaps)) == (12, "2025-03", 2)
    assert [cell.label for cell in drawn.cells if cell.trust == "missing"] == ["2026-03-01"]
    earlier = calendar(trusts, trusts, until=date(2024, 2, 29))
    assert [cell.label for cell in earlier.cells if cell.trust == "missing"] == ["2024-01-04"]


def test_partitions_that_are_no_dates_are_tiles_and_trouble_is_never_left_out():
    trusts = {f"shard={n}": "sound" for n in range(1_000)} | {"shard=999": "broken"}
    drawn = calendar(trusts, trusts)
    assert (drawn.cells[-1].label, drawn.cells[-1].trust, drawn.left_out) == ("shard=999", "broken", 600)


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
