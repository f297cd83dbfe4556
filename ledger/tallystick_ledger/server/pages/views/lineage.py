"""The lineage graph, whole or around one name, coloured by trust."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from tallystick_ledger.errors import QueryError
from tallystick_ledger.formatting import counted
from tallystick_ledger.queries import jobs, listing, search
from tallystick_ledger.queries.lineage import Graph, Node, Question, UnknownName, load, trace
from tallystick_ledger.queries.standing import DAMAGED, WORST_FIRST, Standing
from tallystick_ledger.server.dependencies import Reading, meanwhile
from tallystick_ledger.server.pages.drawing.diagram import Arrow, Box, Diagram, draw
from tallystick_ledger.server.pages.drawing.layout import Grid
from tallystick_ledger.server.pages.indexes import Indexed
from tallystick_ledger.server.pages.rendering import render
from tallystick_ledger.server.paths import path
from tallystick_schemas import times

router = APIRouter()

Inputs = dict[Node, set[Node]]

_GRID = Grid(width=208, height=54, gap_x=40, gap_y=10)
_MOST_NODES = 1_000
_SEEN_AT_A_GLANCE = 40
_MATCHES = 30


@router.get("/lineage")
def lineage(
    request: Request,
    ledger: Reading,
    indexes: Indexed,
    focus: str = "",
    direction: Literal["", "upstream", "downstream"] = "",
    depth: Annotated[str, Query(pattern=r"^[0-9]{0,4}$")] = "",
    show: Literal["", "trouble", "all"] = "",
    as_of: str = "",
) -> Response:
    moment, asked = _moment(as_of), meanwhile(indexes.standing.now)
    graph, standing = load(ledger), asked.result()
    whole = _whole(graph, moment)
    known = {job.name: job for job in jobs.overview(ledger, standing)}
    inputs, starts, unknown, matches = whole, [], None, _matches(graph, focus)
    if focus:
        name = matches[0] if len(matches) == 1 else focus
        try:
            found = trace(graph, Question(name, direction or "both", int(depth) if depth else None, moment))
            inputs = {
                _canonical(graph, node): {_canonical(graph, source) for source in one.inputs}
                for node, one in found.nodes.items()
            }
            starts = [_canonical(graph, node) for node in found.starts]
        except UnknownName as error:
            inputs, unknown = {}, str(error)
    boxes = {node: _box(graph, node, standing, known)._replace(is_focus=node in starts) for node in inputs}
    nodes = list(inputs) if focus else sorted(inputs, key=lambda node: (_rank(boxes[node]), node.kind != "job", node))
    damaged = [node for node in nodes if boxes[node].tone in DAMAGED]
    # A large graph opens on its trouble.
    shows_trouble = show == "trouble" or (not show and not focus and damaged and len(nodes) > _SEEN_AT_A_GLANCE)
    shown = _downstream(inputs, damaged) if shows_trouble else nodes
    return render(
        request,
        "lineage.html",
        graph=_diagram(shown[:_MOST_NODES], inputs, boxes),
        shown=len(shown),
        total=len(nodes),
        shows_trouble=shows_trouble,
        roots=[boxes[node] for node in damaged if _is_a_root(node, inputs, boxes)],
        unknown=unknown,
        matches=matches[:_MATCHES],
    )


def _matches(graph: Graph, focus: str) -> list[str]:
    if not focus or graph.find(focus):
        return []
    words = listing.words_of(focus)
    return sorted((name for name in graph.names() if search.holds(name, words)), key=lambda name: (len(name), name))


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


def _box(graph: Graph, node: Node, standing: Standing, known: dict[str, jobs.Overview]) -> Box:
    if node.kind == "dataset":
        trust = standing.of_dataset(*graph.names_of(node.name))
        counts = standing.datasets[node.name].counts if node.name in standing.datasets else {}
        share = f" in {counts[trust]:,} of {sum(counts.values()):,}" if len(counts) > 1 and trust in counts else ""
        return Box("dataset", node.name, trust + share, trust, path("datasets", node.name))
    name = node.job or node.name
    job = known.get(name, jobs.Overview(name, None))
    if job.is_retired and not job.alerts:
        return Box(node.kind, node.name, f"{node.kind} · retired", "plain", path("jobs", name))
    note = counted(job.alerts, "open alert") if job.alerts else job.trust
    return Box(node.kind, node.name, f"{node.kind} · {note}", job.trust, path("jobs", name))


def _rank(box: Box) -> int:
    return (*WORST_FIRST, "plain").index(box.tone)


def _is_a_root(node: Node, inputs: Inputs, boxes: dict[Node, Box]) -> bool:
    """A job that fails, or a dataset that is damaged though no job before it is."""
    if node.kind != "dataset":
        return boxes[node].tone == "broken"
    return not any(boxes[source].tone in DAMAGED for source in inputs[node]) and boxes[node].tone == "broken"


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


def _diagram(nodes: list[Node], inputs: Inputs, boxes: dict[Node, Box]) -> Diagram:
    numbers = {node: number for number, node in enumerate(nodes)}

    def tone(source: Node, target: Node) -> str:
        return boxes[target].tone if boxes[source].tone in DAMAGED and boxes[target].tone in DAMAGED else "plain"

    arrows = [
        Arrow(numbers[source], numbers[node], tone(source, node))
        for node in nodes
        for source in sorted(inputs[node])
        if source in numbers
    ]
    return draw([boxes[node] for node in nodes], arrows, _GRID)
