"""The path of each of a run's writes: its checkpoint, and all that this follows through `after` and `plus`."""

from collections import defaultdict
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from msgspec import Struct, field

from tallystick_schemas import partitions
from tallystick_stream.fold import findings, trust
from tallystick_stream.fold.messages.between_subjects import Node
from tallystick_stream.fold.messages.to_subjects import read_name
from tallystick_stream.fold.runs import slices
from tallystick_stream.fold.runs.state import PlacedCheckpoint, RunState
from tallystick_stream.fold.trust import SOUND, Fault, Trust

_MOST_ANCHORS = 64


class Marks(Struct, gc=False):
    """What is found at one place on a path."""

    trust: Trust = SOUND
    faults: list[Fault] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    read_checks: list[str] = field(default_factory=list)
    checks: list[PlacedCheckpoint] = field(default_factory=list)
    checked_reads: list[PlacedCheckpoint] = field(default_factory=list)
    """The checkpoints that `faults` and `read_checks` come from."""

    def add_read_check(self, point: PlacedCheckpoint) -> None:
        self.read_checks += _read_names(point)
        self.checked_reads.append(point)

    def add_check(self, point: PlacedCheckpoint) -> None:
        if point.failure is not None:
            self.faults.append(findings.fault(point.failure))
            self.checks.append(point)
        if point.unchecked is not None:
            self.trust = trust.merged((self.trust, Trust(unchecked=point.unchecked)))


class Graph:
    """Only a place with something on it becomes a node, so a long run with nothing wrong has few. Node 0 is empty."""

    def __init__(self) -> None:
        self.nodes = [Node()]

    def add(self, parents: list[int], marks: Marks | None = None) -> int:
        parents = list(dict.fromkeys(filter(None, parents)))
        if marks is not None and (marks.trust is not SOUND or marks.faults or marks.reads or marks.read_checks):
            self.nodes.append(Node(parents, marks.trust, marks.faults, marks.reads, marks.read_checks))
        elif len(parents) > 1:
            self.nodes.append(Node(parents))
        else:
            return parents[0] if parents else 0
        return len(self.nodes) - 1


class Traced(Struct, gc=False):
    node_of: dict[int, int]
    marks: dict[int, Marks]
    """Both by a checkpoint's number."""
    everywhere: Marks
    """The checks that compare with no write's path."""
    aside: list[PlacedCheckpoint]
    """The reads that are on no write's path, and that a write comes after."""
    compared: set[int]
    """The checkpoints that have passed a comparison."""


def trace(graph: Graph, head: RunState, points: list[PlacedCheckpoint], last_write: tuple[int, int]) -> Traced:
    """`last_write` is the time and number of the run's last write of any kind."""
    points = _in_order(points)
    on_a_path = {point.number for point in points if point.step.dataset and point.step.role != "reads"}
    in_plus = {number for point in points for number in point.plus}
    for point in reversed(points):
        if point.number in on_a_path:
            on_a_path.update(point.after, point.plus)
    marks: dict[int, Marks] = defaultdict(Marks)
    found = Traced({}, marks, Marks(), [], _compared(points))
    anchors: dict[int, list[int]] = {}
    for point in points:
        number, step = point.number, point.step
        if loose := _loose(head, point, is_in_plus=number in in_plus):
            marks[number].trust = trust.merged((marks[number].trust, Trust(loose=loose)))
        holders = [number, *point.plus]
        if number not in on_a_path:
            anchors[number] = _anchors(point, anchors, on_a_path)
        if point.failure is not None or point.unchecked is not None:
            if on_a_path.isdisjoint(holders):
                holders += anchors[number]
                if not anchors[number]:
                    found.everywhere.add_check(point)
            for holder in holders:
                marks[holder].add_check(point)
        if step.role == "reads" and head.is_traced and not point.shards_out:
            marks[number].reads += _read_names(point)
            if number not in on_a_path and (point.at, number) < last_write:
                found.aside.append(point)
            elif number not in on_a_path:
                for held in [marks[n] for n in _read_back(point, points) or anchors[number]] or [found.everywhere]:
                    held.add_read_check(point)
    for point in points:
        parents = [found.node_of.get(number, 0) for number in (*point.after, *point.plus)]
        found.node_of[point.number] = graph.add(parents, marks.get(point.number))
    return found


def _read_names(point: PlacedCheckpoint) -> list[str]:
    return [read_name(point.id, part.group) for part in slices.of(point.step)]


def _in_order(points: list[PlacedCheckpoint]) -> list[PlacedCheckpoint]:
    """Each after those that it follows. Checkpoints that follow each other in a circle stay as they came."""
    if any(other >= point.number for point in points for other in (*point.after, *point.plus)):
        by_number = {point.number: point for point in points}
        with suppress(CycleError):
            order = TopologicalSorter({point.number: (*point.after, *point.plus) for point in points}).static_order()
            return [by_number[number] for number in order if number in by_number]
    return points


def _compared(points: list[PlacedCheckpoint]) -> set[int]:
    passed = [point for point in points if point.has_passed or point.failure is not None]
    made_anew = {point.number for point in points if point.step.rule.expect == "any"}
    followed = {number for point in passed if point.step.rule.expect == "same" for number in point.after}
    return {number for point in passed for number in (point.number, *point.plus)} | (followed - made_anew)


def _loose(head: RunState, point: PlacedCheckpoint, *, is_in_plus: bool) -> str | None:
    rule = point.step.rule
    if rule.expect == "any":
        return f"at {point.step.name} of {head.name}, any figures are expected"
    if rule.expect == "subset" and rule.tolerance is None and not is_in_plus:
        return f"the filter at {point.step.name} of {head.name} may drop any rows; give it a tolerance or a plus"
    return None


def _anchors(point: PlacedCheckpoint, anchors: dict[int, list[int]], on_a_path: set[int]) -> list[int]:
    """The nearest checkpoints on a write's path that one off all paths is compared with."""
    others = (*point.after, *point.plus)
    found = {anchor for n in others for anchor in ([n] if n in on_a_path else anchors.get(n, ()))}
    return sorted(found) if len(found) <= _MOST_ANCHORS else []


def _read_back(read: PlacedCheckpoint, points: list[PlacedCheckpoint]) -> list[int]:
    """The run's own writes that a read after all of them is compared with."""
    return [
        point.number
        for point in points
        if point.step.dataset == read.step.dataset and point.step.role != "reads"
        if partitions.overlap(point.step.partition or "", read.step.partition or "")
    ]
