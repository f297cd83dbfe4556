"""Whether an action showed an observation every row, exactly once, judged from the text of its physical plan.

Spark reports whatever an observation saw. After `show` that is a few rows, and a mismatch would be our own doing.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

_NODE = re.compile(r"((?: |:(?!-))*)([+:]- )?(?:\*\(\d+\) )?(.*)")
_LIMITS = ("CollectLimit", "LocalLimit", "GlobalLimit", "CollectTail")
_EXCHANGES = ("Exchange", "BroadcastExchange")


class Sighting(NamedTuple):
    doubt: str | None
    is_cached: bool = False
    """It lies under a cache, so no later action will run it afresh."""


class _Node(NamedTuple):
    depth: int
    is_first_of_two: bool
    text: str


def sighting(plan: str, observation: str, *, counts_samples: bool) -> Sighting:
    """`counts_samples`: this Spark also counts the pass in which a sort samples its input."""
    paths = list(_paths(plan, f"CollectMetrics {observation},"))
    if not paths:
        return Sighting("Spark left it out of the plan, as it does when one side of a join is empty")
    doubts = (_doubt(path, counts_samples) for path in paths)
    is_cached = any(node.text.startswith("InMemoryRelation") for path in paths for node in path)
    return Sighting(next(filter(None, doubts), None), is_cached)


def _paths(plan: str, wanted: str) -> Iterator[list[_Node]]:
    """Each use of the observation, followed by the operators above it."""
    above: list[_Node] = []
    for match in filter(None, map(_NODE.match, plan.splitlines())):
        node = _Node(len(match[1] + (match[2] or "")), match[2] == ":- ", match[3])
        # A plan under a heading such as "== Final Plan ==" starts in the heading's own column.
        while above and above[-1].depth >= node.depth + (not match[2] and above[-1].text.startswith("==")):
            above.pop()
        above.append(node)
        if node.text.startswith(wanted) and not any(other.text == "== Initial Plan ==" for other in above):
            yield above[::-1]


def _doubt(path: list[_Node], counts_samples: bool) -> str | None:
    """A stage that ends in an exchange always runs to its end, so only the observation's own stage matters."""
    is_sorted = False
    for below, node in pairwise(path):
        if counts_samples and node.text.startswith("Exchange rangepartitioning"):
            return "this Spark reads the input of a sort twice"
        if node.text.startswith(_EXCHANGES):
            return None
        if node.text.startswith(_LIMITS):
            return "its only actions read a part of the rows, as show, take and limit do"
        if node.text.startswith("SortMergeJoin") and not (below.is_first_of_two and is_sorted):
            return "a join may have skipped some of its rows"
        if re.match(r"CartesianProduct|BroadcastNestedLoopJoin.*Left(Semi|Anti)", node.text):
            return "a join with no keys may have skipped or repeated its rows"
        is_sorted = is_sorted or node.text.startswith("Sort ")
    return None
