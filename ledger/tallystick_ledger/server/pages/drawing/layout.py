"""Laying a directed graph out from left to right, in columns. Nothing recurses, so a chain of any length is safe."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

Edge = tuple[int, int]

_MARGIN = 24
_SWEEPS = 4
# An edge that skips columns gets a lane in each, to keep it clear of the nodes, until this many are spent.
_LANES = 3_000
_LANE_HEIGHT = 4


class Grid(NamedTuple):
    width: int
    height: int
    gap_x: int
    gap_y: int


class Layout(NamedTuple):
    corners: dict[int, tuple[int, int]]
    paths: dict[Edge, str]
    width: int
    height: int


def lay_out(count: int, edges: Iterable[Edge], grid: Grid) -> Layout:
    """Nodes are 0 to `count` - 1. Unconnected parts are stacked in the order of their lowest nodes."""
    whole = _Graph(count, sorted({(a, b) for a, b in edges if a != b}))
    top = float(_MARGIN)
    middles: dict[int, float] = {}
    for part in whole.parts():
        heights = {node: grid.height if node < count else _LANE_HEIGHT for node in part}
        found = _middles(whole, whole.columns(part), heights, grid.gap_y)
        shift = top - min(found[node] - heights[node] / 2 for node in part)
        middles |= {node: y + shift for node, y in found.items()}
        top = max(middles[node] + heights[node] / 2 for node in part) + 2 * grid.gap_y
    places = {n: (_MARGIN + whole.rank[n] * (grid.width + grid.gap_x), round(y)) for n, y in middles.items()}
    return Layout(
        {node: (places[node][0], places[node][1] - grid.height // 2) for node in range(count)},
        {edge: _path([places[node] for node in route], grid) for edge, route in whole.routes.items()},
        max((x for x, _ in places.values()), default=0) + grid.width + _MARGIN,
        round(top) - 2 * grid.gap_y + _MARGIN + grid.gap_y // 2,
    )


class _Graph:
    """Each node has a rank, and each edge a route through the ranks between its ends."""

    def __init__(self, count: int, edges: Sequence[Edge]) -> None:
        self.rank = _ranks(count, edges)
        self.routes: dict[Edge, list[int]] = {}
        self.near: dict[int, list[int]] = defaultdict(list)
        for source, target in edges:
            ranks = range(self.rank[source] + 1, self.rank[target])
            ranks = ranks if len(self.rank) + len(ranks) <= count + _LANES else range(0)
            self.routes[source, target] = [source, *range(len(self.rank), len(self.rank) + len(ranks)), target]
            self.rank += ranks
            for a, b in pairwise(self.routes[source, target]):
                self.near[a].append(b)
                self.near[b].append(a)

    def parts(self) -> list[list[int]]:
        found, seen = [], set[int]()
        for first in range(len(self.rank)):
            part = [] if first in seen else [first]
            seen.add(first)
            for node in part:
                part += [other for other in dict.fromkeys(self.near[node]) if other not in seen]
                seen.update(self.near[node])
            found += [part] if part else []
        return found

    def columns(self, part: list[int]) -> list[list[int]]:
        by_rank: dict[int, list[int]] = defaultdict(list)
        for node in part:
            by_rank[self.rank[node]].append(node)
        return [by_rank[rank] for rank in sorted(by_rank)]


def _ranks(count: int, edges: Sequence[Edge]) -> list[int]:
    """As far left as the inputs allow, but a source beside its first reader. Edges that close a cycle are ignored."""
    outputs: list[list[int]] = [[] for _ in range(count)]
    for source, target in edges:
        outputs[source].append(target)
    fed = {target for _, target in edges}
    order = _sources_first(outputs, sorted(range(count), key=fed.__contains__))
    place = {node: index for index, node in enumerate(order)}
    rank = [0] * count
    for node in order:
        for target in outputs[node]:
            if place[target] > place[node]:
                rank[target] = max(rank[target], rank[node] + 1)
    for node in range(count):
        if node not in fed and outputs[node]:
            rank[node] = min(rank[target] for target in outputs[node]) - 1
    return rank


def _sources_first(outputs: list[list[int]], roots: list[int]) -> list[int]:
    finished: list[int] = []
    seen: set[int] = set()
    walk = [(-1, iter(roots))]
    while walk:
        node = next((other for other in walk[-1][1] if other not in seen), None)
        if node is None:
            finished.append(walk.pop()[0])
        else:
            seen.add(node)
            walk.append((node, iter(outputs[node])))
    return finished[-2::-1]


def _middles(graph: _Graph, columns: list[list[int]], heights: dict[int, int], gap: int) -> dict[int, float]:
    """Sweep right and left, drawing each node towards its neighbours on the side that the sweep came from."""
    y = dict.fromkeys(heights, 0.0)
    for sweep in range(_SWEEPS + 1):
        side = 1 if sweep % 2 else -1
        for column in columns[::-side]:
            wanted = {}
            for node in column:
                behind = [y[n] for n in graph.near[node] if (graph.rank[n] - graph.rank[node]) * side > 0]
                wanted[node] = fmean(behind) if behind else y[node]
            column.sort(key=wanted.__getitem__)
            y.update(zip(column, _spread([(wanted[node], heights[node] + gap) for node in column]), strict=True))
    return y


def _spread(boxes: list[tuple[float, int]]) -> list[float]:
    """The middles nearest to those wanted at which no boxes overlap, by pooling adjacent violators."""
    offsets, total = [], 0
    pools: list[tuple[float, int]] = []
    for wanted, height in boxes:
        offsets.append(total + height / 2)
        total += height
        mean, size = wanted - offsets[-1], 1
        while pools and pools[-1][0] > mean:
            other, others = pools.pop()
            mean, size = (mean * size + other * others) / (size + others), size + others
        pools.append((mean, size))
    means = [mean for mean, size in pools for _ in range(size)]
    return [mean + offset for mean, offset in zip(means, offsets, strict=True)]


def _path(route: list[tuple[int, int]], grid: Grid) -> str:
    (x, y), (last_x, last_y) = route[0], route[-1]
    if last_x <= x:
        start, end = (x + grid.width // 2, y + grid.height // 2), (last_x + grid.width // 2, last_y + grid.height // 2)
        low = max(start[1], end[1]) + grid.gap_y + 12
        return f"M{start[0]},{start[1]}C{start[0]},{low} {end[0]},{low} {end[0]},{end[1]}"
    curves = [
        f"C{x0 + grid.width + grid.gap_x // 2},{y0} {x1 - grid.gap_x // 2},{y1} {x1},{y1}"
        for (x0, y0), (x1, y1) in pairwise(route)
    ]
    return f"M{x + grid.width},{y}" + f"h{grid.width}".join(curves)
