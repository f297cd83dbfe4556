"""Finding the nodes that feed each other, with no recursion, so that a chain of any length is safe."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from tallystick_ledger.queries.lineage.graph import Node


def cycles(inputs: Mapping[Node, Collection[Node]]) -> list[list[Node]]:
    """The strongly connected components of more than one node, by Kosaraju's method. All is sorted."""
    outputs: dict[Node, list[Node]] = defaultdict(list)
    for node, sources in inputs.items():
        for source in sources:
            outputs[source].append(node)
    found, placed = [], set[Node]()
    for node in reversed(_finishing_order(inputs)):
        if node in placed:
            continue
        placed.add(node)
        component = [node]
        for member in component:
            for other in outputs[member]:
                if other not in placed:
                    placed.add(other)
                    component.append(other)
        if len(component) > 1:
            found.append(sorted(component))
    return sorted(found)


def _finishing_order(inputs: Mapping[Node, Collection[Node]]) -> list[Node]:
    order, seen = [], set[Node]()
    for root in inputs:
        if root in seen:
            continue
        seen.add(root)
        path = [(root, iter(inputs[root]))]
        while path:
            for other in path[-1][1]:
                if other not in seen:
                    seen.add(other)
                    path.append((other, iter(inputs[other])))
                    break
            else:
                order.append(path.pop()[0])
    return order
