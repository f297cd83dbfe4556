"""One figure as bars, across partitions or versions. Floats place the bars; what people read stays exact text."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tallystick_schemas.figures import exact
from tallystick_schemas.figures.measures import add, kind_of

HEIGHT = 150

_HASHES = ("fingerprint(", "crc32(")
_UNITS = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"), (1, ""))


class Point(NamedTuple):
    label: str
    value: str | None
    """None where there is nothing to draw. The point keeps its place."""
    trust: str
    link: str | None = None


class Bar(NamedTuple):
    point: Point
    x: float
    """In percent, as `Chart.width` is, so that a chart fills any screen with its text at one size."""
    y: float
    height: float


class Chart(NamedTuple):
    bars: list[Bar]
    width: float
    ticks: list[tuple[float, str]]


def drawable(figures: Iterable[dict[str, str]]) -> list[str]:
    """The measures that are amounts, with `count` first."""
    names = {name for one in figures for name, value in one.items() if _number(value) is not None}
    return sorted((name for name in names if not name.startswith(_HASHES)), key=lambda name: (name != "count", name))


def total(measure: str, parts: Sequence[dict[str, str]]) -> str | None:
    """Of several partitions together, if each has the measure and it adds up."""
    values = [part[measure] for part in parts if measure in part]
    is_whole = values and len(values) == len(parts) and (len(values) == 1 or kind_of(measure).adds)
    return add(measure, values) if is_whole else None


def chart(points: Sequence[Point]) -> Chart:
    values = [_number(point.value) for point in points]
    # From zero, so that a wobble does not look like a collapse.
    low, high = (pick([0.0, *filter(None, values)]) for pick in (min, max))
    step = _round_step((high - low) / 3 if high - low > 1e-300 else 1)
    marks = range(math.floor(low / step), max(math.ceil(high / step), 1 if low == 0 else 0) + 1)

    def y(value: float) -> float:
        return round(HEIGHT - (value / step - marks[0]) / (marks[-1] - marks[0]) * HEIGHT, 1)

    def bar(place: int, point: Point, value: float | None) -> Bar:
        x = round((place + 0.5) * room - width / 2, 3)
        if value is None:
            return Bar(point._replace(value=None), x, 0, HEIGHT)
        height = max(round(abs(y(value) - y(0)), 1), 2)
        return Bar(point, x, min(y(max(value, 0)), HEIGHT - height), height)

    room = 100 / max(len(points), 1)
    width = round(min(0.76 * room, 6), 3)
    bars = [bar(place, point, value) for place, (point, value) in enumerate(zip(points, values, strict=True))]
    return Chart(bars, width, [(y(mark * step), _short(mark * step)) for mark in marks])


def _number(text: str | None) -> float | None:
    number = None if text is None else exact.number(text)
    return float(number) if number is not None and math.isfinite(number) else None


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= least)


def _short(value: float) -> str:
    size, unit = next(((size, unit) for size, unit in _UNITS if size <= abs(value) < 1e15), (1, ""))
    return f"{value / size:.4g}{unit}"
