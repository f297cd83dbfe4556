"""Telling the subject stage what lies behind each write of a run, be it a checkpoint, a reported step or a name."""

from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

from tallystick_schemas import partitions
from tallystick_schemas.times import SECOND
from tallystick_stream.fold import findings
from tallystick_stream.fold.messages.between_subjects import Node, PathEnd, Paths, Waits
from tallystick_stream.fold.messages.to_subjects import Spared
from tallystick_stream.fold.runs import judging, naming, paths, slices
from tallystick_stream.fold.runs.backfills import Backfill
from tallystick_stream.fold.runs.paths import Graph, Marks
from tallystick_stream.fold.runs.state import Link, PlacedCheckpoint, Progress, Run, RunState
from tallystick_stream.fold.trust import Fault, Trust

_SMALL_RUN = 200
_NEVER = -(2**62)
Moment = tuple[int, int]
"""A time, and a place among the run's checkpoints, which breaks a tie."""


class _End(NamedTuple):
    moment: Moment
    end: PathEnd
    step: str | None = None
    group: str | None = None


def tell_if_due(run: Run, now: int) -> None:
    """While a run is open. It takes a pass over the run, so a long one is told less often as it grows."""
    head = run.head
    size, news = head.points + head.told + head.slices, head.events - head.traced_events
    could_matter = head.end or head.reads or head.failed or head.told or head.has_links
    is_due = size <= _SMALL_RUN or 8 * news >= size or now - head.traced_at >= size * SECOND // 1000
    if news and (head.writes or head.told) and could_matter and is_due:
        head.traced_at = now
        tell(run, [])


def tell(run: Run, faults: list[Fault], sealed_at: int | None = None) -> None:
    """`faults` count for every write. `sealed_at` is when the run ended, if this is its seal."""
    head, graph = run.head, Graph()
    head.traced_events = head.events
    points = run.checkpoints.all() if head.points else []
    steps = run.reported_steps() if head.told else []
    links = run.links()
    writes = [p for p in points if p.step.role not in (None, "reads") and (sealed_at is not None or not p.shards_out)]
    ends = [_of_checkpoint(point, part.partition, part.group) for point in writes for part in slices.of(point.step)]
    measured_writes = len(ends)
    ends += [end for name, step in steps for end in _of_step(head, name, step)]
    if sealed_at is not None and links:
        for write in naming.write_outputs(run, links, {end.end.dataset for end in ends}, sealed_at):
            ends.append(_End((write.at, write.order), PathEnd(write.dataset, write.partition, write.id, 0)))
    moments = [*(end.moment for end in ends), *((point.at, point.number) for point in writes)]
    traced = paths.trace(graph, head, points, max(moments, default=(_NEVER, 0)))
    by_number = {point.number: point for point in points}
    backfills = {p.number: Backfill(graph, traced, by_number, p) for p in writes if slices.has_partitions(p.step)}
    for number, backfill in backfills.items() if sealed_at is not None else ():
        ends += _of_lacking(run, by_number[number], backfill)
    aside = [((point.at, point.number), traced.node_of[point.number]) for point in traced.aside]
    measured = {point.step.dataset or "" for point in points if point.step.role == "reads"}
    behind = _of_names(run, graph, links, dict(steps), ends, measured, aside) if links or steps or head.failed else {}
    if not head.is_traced:
        traced.everywhere.trust = Trust(unchecked=findings.untraced(head.run))
    before = _running(graph, sorted(aside), graph.add([], traced.everywhere))
    for place, (moment, end, _, group) in enumerate(ends):
        is_measured = place < measured_writes or group is not None
        if not is_measured or end.node not in traced.compared:
            end.unchecked = findings.uncompared(head.run, head.name)
        own = backfills[end.node].node(group) if group else traced.node_of[end.node] if is_measured else 0
        earlier = before[bisect_left(before, moment, key=lambda pair: pair[0]) - 1][1]
        end.node = graph.add([own, earlier, *behind.get(place, ())])
    graph.nodes.append(Node(list(range(1, len(graph.nodes))), _of_verdict(head, graph, sealed_at)))
    times = [p.at for p in points if p.step.role == "reads"] + [link.at for link in links]
    last_read = max([_NEVER, *times, *(known.at for _, step in steps for known in step.reads.values())])
    about = (head.run, head.name, 2 * head.events + (sealed_at is not None), head.closed, sealed_at is not None)
    run.messages.append(Paths(*about, graph.nodes, [end.end for end in ends], last_read, faults, _failure(head)))


def _of_checkpoint(point: PlacedCheckpoint, partition: str, group: str | None) -> _End:
    return _End(
        (point.at, point.number), PathEnd(point.step.dataset or "", partition, point.id, point.number), None, group
    )


def _of_lacking(run: Run, point: PlacedCheckpoint, backfill: Backfill) -> list[_End]:
    """A partition that a write lacks is left as it was, unless its rows were lost on the way."""
    head, step, ends = run.head, point.step, []
    written = {part.group for part in slices.of(step)}
    for group in sorted(backfill.lost - written):
        partition = partitions.joined(step.partition, group)
        run.messages.append(judging.write(head, point, partition, slices.lacking(step)))
        ends.append(_of_checkpoint(point, partition, group))
    spared = [partitions.joined(step.partition, group) for group in sorted(backfill.seen - written)]
    if spared and step.role == "writes" and head.writes_told == "succeeded" and not head.failed:
        run.messages.append(Spared(step.dataset or "", spared, head.name, point.at))
    return ends


def _of_step(head: RunState, name: str, step: Progress) -> list[_End]:
    """A step is a run to whoever reported it, so once it is over, a long application holds nothing back."""
    waits: Waits = "nothing" if step.is_streaming else "inputs" if name and step.outcome else "run"
    return [
        _End(
            (step.at, head.points), PathEnd(known.use.dataset, known.use.partition, known.told_id, 0, None, waits), name
        )
        for known in step.writes.values()
        if known.told is not None
    ]


def _of_names(
    run: Run,
    graph: Graph,
    links: list[Link],
    steps: dict[str, Progress],
    ends: list[_End],
    measured: set[str],
    aside: list[tuple[Moment, int]],
) -> dict[int, list[int]]:
    """The nodes that reports and `lineage` events put behind each write. Inputs that feed none are added to `aside`."""
    of_step, of_dataset, behind = defaultdict(list), defaultdict(list), defaultdict(list)
    for place, end in enumerate(ends):
        of_step[end.step].append(place)
        of_dataset[end.end.dataset].append(place)
    for link in links:
        step = None if link.step is None else steps.get(link.step)
        told = [known for known in step.reads.values() if known.told is not None] if step else []
        if link.step is not None:
            places, has_figures = of_step[link.step], {known.use.dataset for known in told}
            if step is not None and step.writes and not places:
                continue  # It is still under way, and its inputs wait with its outputs.
        else:
            places, has_figures = [n for use in link.outputs.values() for n in of_dataset[use.dataset]], measured
        written = {ends[place].end.dataset: ends[place].moment[0] for place in reversed(places)}
        reads = [known.told_id for known in told] + naming.tell_inputs(run, link, has_figures, written)
        node = graph.add([], Marks(reads=reads if run.head.is_traced else []))
        for place in places:
            behind[place].append(node)
        if node and not places:
            aside.append(((link.at, -1), node))
    for failed in run.failed_assertions():
        node = graph.add([], Marks(faults=[failed.fault]))
        tested = [n for n in of_dataset[failed.dataset or ""] if ends[n].step in (failed.step, None)]
        for place in tested or of_step[failed.step] or ([] if failed.dataset else range(len(ends))):
            behind[place].append(node)
    return behind


def _running(graph: Graph, aside: list[tuple[Moment, int]], first: int) -> list[tuple[Moment, int]]:
    """From each moment on, one node that holds every input so far that is on no write's own path."""
    found = [((_NEVER, 0), first)]
    for moment, node in aside:
        found.append((moment, graph.add([found[-1][1], node])))
    return found


def _of_verdict(head: RunState, graph: Graph, sealed_at: int | None) -> Trust:
    if sealed_at is None or any(node.trust.unchecked for node in graph.nodes):
        return Trust()
    if head.unchecked:
        return Trust(unchecked=f"a check of run {head.run} could not be made")
    if head.passed + head.failed <= head.asserted:
        what = "only assertions, which count no rows" if head.asserted else "no comparison"
        return Trust(unchecked=f"run {head.run} passed {what}; add two checkpoints that must balance")
    return Trust()


def _failure(head: RunState) -> Fault | None:
    outcome = head.end.outcome if head.end else "failed" if head.failed_step else "succeeded"
    return None if outcome == "succeeded" else findings.of_outcome(head.run, head.name, outcome)
