"""Walking the graph from one name. The work follows the size of the answer."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from difflib import get_close_matches
from typing import Literal, NamedTuple

from tallystick_ledger.errors import QueryError
from tallystick_ledger.queries.lineage.graph import Direction, Graph, Node
from tallystick_schemas import times

_NAMES_COMPARED = 2_000


class UnknownName(QueryError):
    """No dataset, job or step with lineage has the name."""


class Question(NamedTuple):
    name: str
    direction: Literal["upstream", "downstream", "both"] = "both"
    depth: int | None = None
    """One is a job and the datasets beyond it."""
    as_of: datetime | None = None
    since: datetime | None = None
    """Leave out what no run has done since then."""
    seeks_cycles: bool = True


@dataclass(slots=True)
class Found:
    node: Node
    direction: Literal["start", "upstream", "downstream", "both"]
    depth: int
    aliases: list[str]
    running: bool
    inputs: set[Node] = field(default_factory=set)
    """The nodes of the answer that feed this one."""
    cycle: int | None = None
    """Nodes that feed each other have the same number, from 1."""


class Trace(NamedTuple):
    starts: list[Node]
    nodes: dict[Node, Found]
    """Nearest first, in each direction."""
    branches: dict[Direction, dict[Node, list[Node]]]
    """For each direction that was asked for, the nodes that were reached from each node."""
    cycles: list[list[Node]]


def trace(graph: Graph, question: Question) -> Trace:
    starts = graph.find(question.name)
    if not starts:
        raise UnknownName(_explain_unknown(graph, question.name))
    walk = _Walk(graph, question)
    for node in starts:
        walk.note(node, "start", 0)
    directions: tuple[Direction, ...] = ("upstream", "downstream")
    branches = {way: walk.go(starts, way) for way in directions if question.direction in (way, "both")}
    loops = _cycles(walk.found) if question.seeks_cycles else []
    for number, loop in enumerate(loops, start=1):
        for node in loop:
            walk.found[node].cycle = number
    return Trace(starts, walk.found, branches, loops)


def _cycles(nodes: dict[Node, Found]) -> list[list[Node]]:
    """A job that rewrites its own input is no cycle of datasets."""
    import networkx

    fed_by = networkx.DiGraph((node, source) for node, found in nodes.items() for source in found.inputs)
    components = networkx.strongly_connected_components(fed_by)
    return sorted(sorted(loop) for loop in components if sum(node.kind == "dataset" for node in loop) > 1)


class _Walk:
    def __init__(self, graph: Graph, question: Question) -> None:
        self.found: dict[Node, Found] = {}
        self._graph, self._depth = graph, question.depth
        self._as_of, self._since = _micros(question.as_of), _micros(question.since)
        start = Node("dataset", question.name)
        self._shown = {Node("dataset", name): start for name in graph.names_of(question.name)}

    def go(self, starts: list[Node], direction: Direction) -> dict[Node, list[Node]]:
        branches: dict[Node, list[Node]] = {}
        seen, frontier, hops = set(starts), starts, 0
        while frontier and (self._depth is None or hops < 2 * self._depth):
            hops += 1
            reached = []
            for node in frontier:
                others = self._graph.neighbours(node, direction, self._as_of, self._since)
                branches[node] = sorted({self._as_shown(other) for other in others})
                for other in branches[node]:
                    if other not in seen:
                        seen.add(other)
                        reached.append(other)
                        self.note(other, direction, (hops + 1) // 2)
                    source, target = (other, node) if direction == "upstream" else (node, other)
                    self.found[target].inputs.add(source)
            frontier = reached
        return branches

    def note(self, node: Node, direction: Literal["start", "upstream", "downstream"], depth: int) -> None:
        if (known := self.found.get(node)) is not None:
            known.direction, known.depth = "both", min(known.depth, depth)
        elif node.kind == "dataset":
            aliases = sorted(name for name in self._graph.names_of(node.name) if name != node.name)
            self.found[node] = Found(node, direction, depth, aliases, False)
        else:
            running = self._as_of is None and (node.job or node.name) in self._graph.running
            self.found[node] = Found(node, direction, depth, [], running)

    def _as_shown(self, node: Node) -> Node:
        """A dataset with aliases goes by the name that was asked for, or else by the first that a job uses."""
        if node.kind != "dataset" or len(names := self._graph.names_of(node.name)) == 1:
            return node
        if node not in self._shown:
            shown = Node("dataset", min(filter(self._graph.is_used, names)))
            self._shown.update({Node("dataset", name): shown for name in names})
        return self._shown[node]


def _micros(moment: datetime | None) -> int | None:
    return None if moment is None else times.micros(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def _explain_unknown(graph: Graph, name: str) -> str:
    names = sorted(graph.names(), key=lambda other: (abs(len(other) - len(name)), other))
    near = [other for other in names if name.casefold() in other.casefold()][:5]
    near = near or get_close_matches(name[:200], [other[:200] for other in names[:_NAMES_COMPARED]])
    hint = f"Did you mean {' or '.join(map(repr, near))}?" if near else "The view `lineage` lists the names."
    return f"No dataset or job named {name!r} has any lineage. {hint}"
