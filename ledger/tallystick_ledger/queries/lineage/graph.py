"""The lineage graph, indexed so that a node's neighbours cost no search. Times are microseconds since 1970."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

Direction = Literal["upstream", "downstream"]


class Node(NamedTuple):
    kind: Literal["dataset", "job", "step"]
    name: str
    job: str = ""
    """Of a step: the job that it is part of, if that is known."""


class Edge(NamedTuple):
    job: str | None
    step: str | None
    dataset: str
    direction: Literal["input", "output"]
    first_seen: int
    last_seen: int
    replaced: int | None = None
    """When a later declaration took this one's place."""


class Layer:
    """The edges from one source: what runs did, or what was declared."""

    def __init__(self, edges: Iterable[Edge] = ()) -> None:
        self.next: dict[Direction, dict[Node, dict[tuple[Node, int | None], tuple[int, int]]]]
        self.next = {"upstream": defaultdict(dict), "downstream": defaultdict(dict)}
        self.named: dict[str, set[Node]] = defaultdict(set)
        self.add(edges)

    def add(self, edges: Iterable[Edge]) -> None:
        upstream, downstream = self.next["upstream"], self.next["downstream"]
        for job, step, name, direction, first, last, replaced in edges:
            dataset = Node("dataset", name)
            maker = Node("step", step, job or "") if step else Node("job", job or "")
            source, target = (dataset, maker) if direction == "input" else (maker, dataset)
            known = downstream[source].get((target, replaced))
            seen = (first, last) if known is None else (min(first, known[0]), max(last, known[1]))
            downstream[source][target, replaced] = upstream[target][source, replaced] = seen
            self.named[name].add(dataset)
            self.named[maker.name].add(maker)
            if maker.job:
                self.named[maker.job].add(maker)


class Graph:
    def __init__(
        self, observed: Iterable[Edge] = (), declared: Iterable[Edge] = (), aliases: Iterable[tuple[str, str]] = ()
    ) -> None:
        self.observed, self.declared = Layer(observed), Layer(declared)
        self.running: set[str] = set()
        """The jobs that have a run under way."""
        self.set_aliases(aliases)

    def set_aliases(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._groups = alias_groups(pairs)

    def names_of(self, dataset: str) -> list[str]:
        """The dataset's name and all its aliases, in no particular order."""
        return self._groups.get(dataset) or [dataset]

    def find(self, name: str) -> list[Node]:
        """The nodes that a name means. A job's name means its steps too."""
        found = {node for layer in (self.observed, self.declared) for node in layer.named.get(name, ())}
        return sorted(found | {Node("dataset", name)} if name in self._groups else found)

    def names(self) -> set[str]:
        return {*self.observed.named, *self.declared.named, *self._groups}

    def is_used(self, dataset: str) -> bool:
        return dataset in self.observed.named or dataset in self.declared.named

    def neighbours(
        self, node: Node, direction: Direction, as_of: int | None = None, since: int | None = None
    ) -> Iterator[Node]:
        """Under any of the node's names. One that several edges lead to comes several times."""
        is_aliased = node.kind == "dataset" and node.name in self._groups
        for one in [Node("dataset", name) for name in self._groups[node.name]] if is_aliased else (node,):
            for (other, _), (first, last) in self.observed.next[direction].get(one, {}).items():
                if (as_of is None or first <= as_of) and (since is None or last >= since):
                    yield other
            for (other, replaced), (first, _) in self.declared.next[direction].get(one, {}).items():
                if replaced is None if as_of is None else first <= as_of and (replaced is None or replaced > as_of):
                    yield other


def alias_groups(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """For each name that has an alias, all the names of its dataset."""
    if not (pairs := list(pairs)):
        return {}
    import networkx

    groups = map(sorted, networkx.connected_components(networkx.Graph(pairs)))
    return {name: group for group in groups for name in group}
