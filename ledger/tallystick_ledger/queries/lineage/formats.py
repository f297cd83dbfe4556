"""A trace as text. A name stays a name in each format, whatever characters it holds."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from tallystick_ledger.formatting import as_csv, printable, table
from tallystick_ledger.queries.lineage.graph import Direction, Node
from tallystick_ledger.queries.lineage.tracing import Found, Trace
from tallystick_schemas import canonical

Format = Literal["tree", "json", "mermaid", "dot", "table", "csv"]

_COLUMNS = ["direction", "depth", "kind", "name", "job"]
_DEEPEST_INDENT = 40
_NOT_PLAIN = re.compile(r"[^\w ./:-]")


def render(found: Trace, output_format: Format) -> str:
    if output_format == "json":
        return "[\n" + ",\n".join(canonical.dumps(record).decode() for record in records(found)) + "\n]\n"
    if output_format in ("table", "csv"):
        rows = [[record[column] for column in _COLUMNS] for record in records(found)]
        return as_csv([_COLUMNS, *rows]) if output_format == "csv" else "\n".join(table(_COLUMNS, rows)) + "\n"
    return "\n".join({"tree": _tree, "mermaid": _mermaid, "dot": _dot}[output_format](found)) + "\n"


def records(found: Trace) -> list[dict[str, Any]]:
    """One for each node. `inputs` holds the `id`s of the nodes that feed it."""
    ids = _ids(found)
    return [
        {
            "id": ids[node],
            "kind": node.kind,
            "name": node.name,
            "job": node.name if node.kind == "job" else node.job or None,
            "direction": one.direction,
            "depth": one.depth,
            "inputs": sorted([ids[source] for source in one.inputs]),
            "aliases": one.aliases,
            "running": one.running,
            "cycle": one.cycle,
        }
        for node, one in found.nodes.items()
    ]


def _ids(found: Trace) -> dict[Node, int]:
    return {node: number for number, node in enumerate(found.nodes)}


def _tree(found: Trace) -> Iterator[str]:
    for direction, branches in found.branches.items():
        yield f"{direction.capitalize()}:"
        yield from _branches(found, direction, branches)
    for number, loop in enumerate(found.cycles, start=1):
        yield f"Cycle {number}: " + ", ".join(printable(node.name) for node in loop)


def _branches(found: Trace, direction: Direction, branches: dict[Node, list[Node]]) -> Iterator[str]:
    """A node is opened under the one that first reached it, which is on a shortest way there."""
    opened_under: dict[Node, Node | None] = dict.fromkeys(found.starts)
    for node, others in branches.items():
        for other in others:
            opened_under.setdefault(other, node)
    waiting: list[tuple[Node, Node | None, str, str]] = [(node, None, "  ", "  ") for node in reversed(found.starts)]
    while waiting:
        node, above, lead, indent = waiting.pop()
        others = branches.get(node, [])
        if opened_under[node] != above:
            yield lead + _title(node) + (" (shown elsewhere)" if others else "")
            continue
        rewrites = above in others
        others = [other for other in others if other != above]
        nothing = f" (nothing {direction})" if above is None and node in branches and not others else ""
        yield lead + _title(node) + _remarks(found.nodes[node], rewrites) + nothing
        if len(indent) > 3 * _DEEPEST_INDENT:
            indent = "  … "
        for place, other in enumerate(reversed(others)):
            waiting.append((other, node, indent + ("├─ " if place else "└─ "), indent + ("│  " if place else "   ")))


def _title(node: Node) -> str:
    return printable(node.name if node.kind == "dataset" else f"{node.kind} {_label(node)}")


def _label(node: Node) -> str:
    return f"{node.name} of {node.job}" if node.job and not node.name.startswith(node.job) else node.name


def _remarks(one: Found, rewrites: bool) -> str:
    remarks = [
        f"also {', '.join(one.aliases)}" if one.aliases else "",
        "running" if one.running else "",
        ("both read and written here" if one.node.kind == "dataset" else "reads and writes it") if rewrites else "",
        f"cycle {one.cycle}" if one.cycle else "",
    ]
    return printable(f" ({'; '.join(filter(None, remarks))})") if any(remarks) else ""


def _arrows(found: Trace) -> Iterator[tuple[int, int]]:
    for record in records(found):
        yield from ((source, record["id"]) for source in record["inputs"])


def _mermaid(found: Trace) -> Iterator[str]:
    yield "flowchart LR"
    for node, number in _ids(found).items():
        text = _NOT_PLAIN.sub(lambda match: f"#{ord(match[0])};", printable(_label(node)))
        yield f'  n{number}[("{text}")]' if node.kind == "dataset" else f'  n{number}["{text}"]'
    yield from (f"  n{source} --> n{target}" for source, target in _arrows(found))


def _dot(found: Trace) -> Iterator[str]:
    yield "digraph lineage {"
    yield "  rankdir=LR"
    for node, number in _ids(found).items():
        text = printable(_label(node)).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        yield f'  n{number} [label="{text}", shape={"cylinder" if node.kind == "dataset" else "box"}]'
    yield from (f"  n{source} -> n{target}" for source, target in _arrows(found))
    yield "}"
