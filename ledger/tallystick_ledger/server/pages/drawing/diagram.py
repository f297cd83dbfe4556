"""Boxes and arrows, as the lineage graph and a run's flow both show them."""

from collections.abc import Sequence
from typing import NamedTuple

from tallystick_ledger.server.pages.drawing.layout import Grid, Layout, lay_out


class Box(NamedTuple):
    kind: str
    name: str
    note: str
    tone: str
    link: str
    is_focus: bool = False


class Arrow(NamedTuple):
    source: int
    target: int
    tone: str = "plain"
    label: str = ""


class Diagram(NamedTuple):
    boxes: Sequence[Box]
    arrows: Sequence[Arrow]
    grid: Grid
    layout: Layout


def draw(boxes: Sequence[Box], arrows: Sequence[Arrow], grid: Grid) -> Diagram:
    layout = lay_out(len(boxes), [(arrow.source, arrow.target) for arrow in arrows], grid)
    return Diagram(boxes, [arrow for arrow in arrows if arrow.source != arrow.target], grid, layout)
