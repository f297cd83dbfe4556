"""The path of each partition of a `partition_by` write.

A check's group, or a read's partition, is only on the path of the partitions that have its values. That holds as far
back as every step was compared by those columns. Beyond that, rows may have moved, so all is on every path.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from tallystick_schemas import partitions
from tallystick_schemas.figures import groups
from tallystick_stream.fold import findings
from tallystick_stream.fold.messages.to_subjects import read_name
from tallystick_stream.fold.runs import slices
from tallystick_stream.fold.runs.paths import Graph, Marks, Traced
from tallystick_stream.fold.runs.state import PlacedCheckpoint

Names = dict[str, str]
"""From a column's name at one checkpoint to its name at another."""
Scope = frozenset[tuple[str, str]]
"""Values of the write's columns. With none, it is every partition."""


class Backfill:
    def __init__(
        self, graph: Graph, traced: Traced, points: Mapping[int, PlacedCheckpoint], write: PlacedCheckpoint
    ) -> None:
        self._graph, self._traced, self._points = graph, traced, points
        self._columns = write.step.partition_by or []
        self._marks: dict[Scope, Marks] = defaultdict(Marks)
        self._common: list[int] = []
        self.lost: set[str] = set()
        """The groups that had rows at a check that they failed."""
        self.seen: set[str] = set()
        """The groups that had rows anywhere on the way."""
        for point, names in self._upstream(write):
            self._visit(point, names)
        self._everywhere = graph.add(self._common, self._marks.pop(frozenset(), None))
        self._nodes = {scope: graph.add([], marks) for scope, marks in self._marks.items()}
        self._shapes = sorted({tuple(sorted(column for column, _ in scope)) for scope in self._nodes})

    def node(self, group: str) -> int:
        values = partitions.by_key(group)
        scopes = (frozenset((column, values.get(column, "")) for column in shape) for shape in self._shapes)
        return self._graph.add([self._everywhere, *(self._nodes.get(scope, 0) for scope in scopes)])

    def _upstream(self, write: PlacedCheckpoint) -> Iterator[tuple[PlacedCheckpoint, Names]]:
        """Each checkpoint with the write's columns that lead back to it, as far as any does."""
        waiting, done = [(write, {column: column for column in self._columns})], set()
        while waiting:
            point, names = waiting.pop()
            if (visit := (point.number, frozenset(names.items()))) in done:
                continue
            done.add(visit)
            yield point, names
            for number in (*point.after, *point.plus) if names else ():
                carried = self._carried(point, number)
                waiting.append((self._points[number], {carried[c]: name for c, name in names.items() if c in carried}))

    def _carried(self, point: PlacedCheckpoint, number: int) -> Names:
        """The columns by which a checkpoint was compared, with their names at one of its sides."""
        grouped, rule, sides = point.step.figures.groups, point.step.rule, (*point.after, *point.plus)
        if grouped is not None and number == point.number:
            return {column: column for column in grouped.by}
        if grouped is None or rule.expect == "any" or number not in sides:
            return {}
        old_names = {new: old for old, new in (rule.renames or {}).items()}

        def name_at(side: int, column: str) -> str | None:
            theirs = self._points[side].step.figures.groups
            return next((name for name in (old_names.get(column), column) if theirs and name in theirs.by), None)

        shared = [column for column in grouped.by if all(name_at(side, column) for side in sides)]
        return {column: name_at(number, column) or column for column in shared}

    def _visit(self, point: PlacedCheckpoint, names: Names) -> None:
        if not names:
            self._common.append(self._traced.node_of[point.number])
            return
        if (marks := self._traced.marks.get(point.number)) is not None:
            self._common.append(self._graph.add([], Marks(marks.trust)))
            for part in slices.of(point.step) if marks.reads else ():
                self._marks[_scope(part.group, names)].reads.append(read_name(point.id, part.group))
            for check in marks.checks:
                self._add_check(check, _through(self._carried(check, point.number), names))
            for read in marks.checked_reads:
                is_read_back = read.step.dataset == point.step.dataset and point.step.role != "reads"
                there = names if is_read_back else _through(self._carried(read, point.number), names)
                for part in slices.of(read.step):
                    self._marks[_scope(part.group, there)].read_checks.append(read_name(read.id, part.group))
        if (grouped := point.step.figures.groups) is not None and len(names) == len(self._columns):
            self.seen.update(groups.spell(list(names.values()), key) for key in grouped.keyed_by(list(names)))

    def _add_check(self, check: PlacedCheckpoint, names: Names) -> None:
        if check.failure is None:
            return
        if check.fails_as_a_whole or not names:
            self._marks[frozenset()].faults.append(findings.fault(check.failure))
        for failed in check.failed_groups if names else ():
            scope = _scope(failed.group, names)
            faults, fault = self._marks[scope].faults, findings.fault(check.failure, failed.message)
            if all(other.failure != fault.failure for other in faults):
                faults.append(fault)
            if failed.had_rows and len(scope) == len(self._columns):
                self.lost.add("/".join(f"{column}={value}" for column, value in sorted(scope)))


def _through(first: Names, second: Names) -> Names:
    return {column: second[name] for column, name in first.items() if name in second}


def _scope(group: str | None, names: Names) -> Scope:
    values = partitions.by_key(group or "")
    return frozenset((name, values[column]) for column, name in names.items() if column in values)
