"""A dataset's measures over time. Floats place the dots; the figures that people read stay exact text."""

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from tallystick_ledger.queries.lookup import Row
from tallystick_schemas.figures import exact

LEFT, RIGHT, TOP, BOTTOM = 64, 548, 12, 148

_CHARTS = 24
_HASHES = ("fingerprint(", "crc32(")
_UNITS = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"), (1, ""))


class Dot(NamedTuple):
    x: float
    y: float
    value: str
    version: Row


class Chart(NamedTuple):
    measure: str
    dots: list[Dot]
    ticks: list[tuple[float, str]]


def charts(versions: Sequence[Row]) -> list[Chart]:
    """`versions` are latest first. Where an append leaves the total unknown, what it added is a chart of its own."""
    series: dict[str, list[tuple[Row, str]]] = defaultdict(list)
    for version in reversed(versions):
        if version["state"] not in ("void", "retracted", "replaced"):
            for measure, value in (version["measures"] or version["written"]).items():
                number = exact.number(value)
                if number is not None and math.isfinite(number) and not measure.startswith(_HASHES):
                    series[measure if version["measures"] else f"{measure}, appended"].append((version, value))
    return [_chart(measure, series[measure]) for measure in sorted(series, key=lambda m: (m != "count", m))[:_CHARTS]]


def _chart(measure: str, points: list[tuple[Row, str]]) -> Chart:
    times = [datetime.fromisoformat(version["time"]).timestamp() for version, _ in points]
    values = [float(value) for _, value in points]
    # From zero, so that a wobble does not look like a collapse.
    low, high = min(0, *values), max(0, *values)
    step = _round_step((high - low) / 3 if high - low > 1e-300 else 1)
    marks = range(math.floor(low / step), max(math.ceil(high / step), 1 if low == 0 else 0) + 1)

    def y(value: float) -> float:
        return round(BOTTOM - (value / step - marks[0]) / (marks[-1] - marks[0]) * (BOTTOM - TOP), 1)

    def x(time: float) -> float:
        span = times[-1] - times[0]
        return round(LEFT + ((time - times[0]) / span if span else 0.5) * (RIGHT - LEFT), 1)

    dots = [Dot(x(time), y(float(text)), text, version) for time, (version, text) in zip(times, points, strict=True)]
    return Chart(measure, dots, [(y(mark * step), _short(mark * step)) for mark in marks])


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= least)


def _short(value: float) -> str:
    size, unit = next(((size, unit) for size, unit in _UNITS if size <= abs(value) < 1e15), (1, ""))
    return f"{value / size:.4g}{unit}"
