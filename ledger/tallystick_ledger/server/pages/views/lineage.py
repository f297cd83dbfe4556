"""The lineage graph, whole or around one name, coloured by health."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from tallystick_ledger.errors import QueryError
from tallystick_ledger.formatting import tone
from tallystick_ledger.queries import health
from tallystick_ledger.queries.health import WORST_FIRST, Health, HealthIndex
from tallystick_ledger.queries.lineage import Graph, Node, Question, UnknownName, load, trace
from tallystick_ledger.server.dependencies import Reading
from tallystick_ledger.server.pages.drawing.diagram import Arrow, Box, Diagram, draw
from tallystick_ledger.server.pages.drawing.layout import Grid
from tallystick_ledger.server.pages.rendering import render
from tallystick_ledger.server.paths import path
from tallystick_schemas import times

router = APIRouter()

Inputs = dict[Node, set[Node]]

_GRID = Grid(width=176, height=42, gap_x=44, gap_y=12)
_MOST_NODES = 1_000


@router.get("/lineage")
def lineage(
    request: Request,
    ledger: Reading,
    focus: str = "",
    depth: Annotated[str, Query(pattern=r"^[0-9]{0,4}$")] = "",
    show: Literal["", "trouble"] = "",
    as_of: str = "",
) -> Response:
    graph, moment, unknown = load(ledger), _moment(as_of), None
    whole = _whole(graph, moment)
    healths = _healths(graph, whole, health.standing(ledger))
    inputs, starts = whole, []
    if focus:
        try:
            found = trace(graph, Question(focus, depth=int(depth) if depth else None, as_of=moment))
            inputs = {
                _canonical(graph, node): {_canonical(graph, source) for source in one.inputs}
                for node, one in found.nodes.items()
            }
            starts = [_canonical(graph, node) for node in found.starts]
        except UnknownName as error:
            inputs, unknown = {}, str(error)
    nodes = list(inputs) if focus else sorted(inputs, key=lambda node: (WORST_FIRST.index(healths[node]), node))
    if show == "trouble":
        nodes = _downstream(inputs, (node for node in nodes if healths.get(node) in ("failing", "acknowledged")))
    diagram = _diagram(nodes[:_MOST_NODES], inputs, healths, starts)
    return render(request, "lineage.html", graph=diagram, total=len(nodes), is_empty=not whole, unknown=unknown)


def _moment(text: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text) if text else None
    except ValueError:
        raise QueryError(f"as_of: {text!r} is not a time such as 2026-03-01T02:00.") from None
    return moment and moment.replace(tzinfo=moment.tzinfo or UTC)


def _canonical(graph: Graph, node: Node) -> Node:
    """A dataset and its aliases are one node."""
    if node.kind != "dataset":
        return node
    return Node("dataset", min(filter(graph.is_used, graph.names_of(node.name)), default=node.name))


def _whole(graph: Graph, moment: datetime | None) -> Inputs:
    inputs: Inputs = {}
    as_of = None if moment is None else times.micros(moment)
    for node in {_canonical(graph, node) for name in graph.names() for node in graph.find(name)}:
        for source in (_canonical(graph, other) for other in graph.neighbours(node, "upstream", as_of)):
            inputs.setdefault(node, set()).add(source)
            inputs.setdefault(source, set())
    return inputs


def _healths(graph: Graph, inputs: Inputs, standing: HealthIndex) -> dict[Node, Health]:
    def of(node: Node) -> Health:
        if node.kind != "dataset":
            return standing.of_job(node.job or node.name)
        writers = [source.job or source.name for source in inputs[node]]
        return health.worst(standing.of_dataset(name, writers) for name in graph.names_of(node.name))

    return {node: of(node) for node in inputs}


def _downstream(inputs: Inputs, starts: Iterable[Node]) -> list[Node]:
    outputs: dict[Node, list[Node]] = {}
    for node, sources in inputs.items():
        for source in sources:
            outputs.setdefault(source, []).append(node)
    found = list(starts)
    seen = set(found)
    for node in found:
        found += sorted(set(outputs.get(node, ())) - seen)
        seen.update(outputs.get(node, ()))
    return found


def _diagram(nodes: list[Node], inputs: Inputs, healths: dict[Node, Health], starts: list[Node]) -> Diagram:
    numbers = {node: number for number, node in enumerate(nodes)}
    boxes = []
    for node in nodes:
        word = healths.get(node, "unchecked")
        link = path("datasets", node.name) if node.kind == "dataset" else path("jobs", node.job or node.name)
        boxes.append(Box(node.kind, node.name, f"{node.kind} · {word}", tone(word), link, node in starts))
    arrows = [
        Arrow(numbers[source], numbers[node], "bad" if healths.get(source) == "failing" else "plain")
        for node in nodes
        for source in sorted(inputs[node])
        if source in numbers
    ]
    return draw(boxes, arrows, _GRID)
