"""What a tracked frame knows of its own past. Every change gives a new value."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tallystick.engines import engine_of_frame
from tallystick.engines.base import DeferredMeasure
from tallystick.errors import ColumnNotFound
from tallystick.measuring.catalog import known
from tallystick.measuring.groups import in_groups
from tallystick.measuring.keys import Key, settled
from tallystick.measuring.names import Measure, renamed_column
from tallystick.measuring.reading import Reading, columns_of
from tallystick.measuring.scan import Scan
from tallystick.recording import steps
from tallystick.recording.checkpoints import Checkpoint, CheckpointLog, earlier_measures, measure_what_it_names


@dataclass(frozen=True)
class History:
    book: CheckpointLog
    frame: str
    measures: tuple[Measure, ...]
    info: Mapping[str, Any] = field(default_factory=dict)
    checkpoints: tuple[Checkpoint, ...] = ()
    after: tuple[Checkpoint, ...] = ()
    """What the next checkpoint follows."""
    renames: Mapping[Checkpoint, Mapping[str, str]] = field(default_factory=dict)
    """For an earlier checkpoint, the measures that have changed their names since."""
    let_go: frozenset[str] = frozenset()
    """Measures that the user has stopped on purpose."""
    riding: tuple[Checkpoint, ...] = ()
    """Checkpoints that the next action on this frame can measure."""
    key: Key | None = None
    by: tuple[str, ...] = ()
    partition_by: tuple[str, ...] = ()

    def rides(self) -> list[DeferredMeasure]:
        return [checkpoint._ride for checkpoint in self.riding if checkpoint._ride]

    def renamed(self, columns: Mapping[str, str], *, is_declared: bool = False) -> "History":
        """Follow columns or whole measures, old name to new. Only the user can say that the count became a sum."""
        if not columns:
            return self
        changed = steps.renamed_measures([*(measure.name for measure in self.measures), *self.let_go], columns)
        if is_declared and "count" in steps.whole_measures(columns):
            changed["count"] = columns["count"]
        grouped = {old: renamed_column(old, columns) for point in self.checkpoints for old in self._by_now(point)}
        moved = changed | grouped
        renames = {
            checkpoint: {
                name: new
                for name in (*checkpoint._names, *checkpoint._by)
                if (new := moved.get(now := self.renames.get(checkpoint, {}).get(name, name), now)) != name
            }
            for checkpoint in self.checkpoints
        }
        names = [changed.get(measure.name, measure.name) for measure in self.measures]
        if "count" in changed:
            names.insert(0, "count")  # The new rows are counted in their turn.
        return replace(
            self,
            measures=known(names) if changed else self.measures,
            renames=renames,
            let_go=frozenset(changed.get(name, name) for name in self.let_go),
            key=self.key and self.key.renamed(columns),
            by=tuple(renamed_column(column, columns) for column in self.by),
            partition_by=tuple(renamed_column(column, columns) for column in self.partition_by),
        )

    def _by_now(self, checkpoint: Checkpoint) -> list[str]:
        return [self.renames.get(checkpoint, {}).get(column, column) for column in checkpoint._by]

    def joined(self, others: Sequence["History"]) -> "History":
        """The rows are still ours, and the others' lazy checkpoints come along."""
        if not others:
            return self
        return replace(self, riding=_once(c for trail in (self, *others) for c in trail.riding))

    def stacked(self, others: Sequence["History"]) -> "History":
        """The rows are ours and the others' together."""
        trails = [self, *(other for other in others if other.book is self.book)]
        ends = _once(checkpoint for trail in trails for checkpoint in trail.after)
        # A part with a checkpoint of its own is already counted in the whole that another part still follows.
        inside = {
            end for trail in trails for end in trail.after if set(trail.checkpoints) & (set(ends) - set(trail.after))
        }
        return replace(
            self.joined(others),
            checkpoints=_once(checkpoint for trail in trails for checkpoint in trail.checkpoints),
            after=tuple(end for end in ends if end not in inside),
            renames={checkpoint: names for trail in reversed(trails) for checkpoint, names in trail.renames.items()},
        )

    def checkpoint(self, data: Any, name: str, step: steps.Step, *, eager: bool) -> tuple[Any, "History"]:
        """Take the checkpoint, or set it to ride. Return the frame to go on with, and its trail."""
        engine = engine_of_frame(data)
        trail = self.renamed(step.get("renames") or {}, is_declared=True)
        scan = engine.scan(data)
        kept, dropped = _still_there(scan, trail.measures)
        measures = settled(scan, kept, trail.key)
        notes = {**trail.info, **(step.get("info") or {})} | ({"dropped": dropped} if dropped else {})
        step = trail._grouping(scan) | step | {"info": notes}
        by, checkpoint = steps.grouping(step), self.book.draft(name, self.frame, step, trail.after)
        renames = trail._renames_for(checkpoint, step.get("renames") or {})
        trail._excuse(checkpoint, renames, dropped)
        riding = _once(c for c in (*trail.riding, *checkpoint._sides()) if c._ride)
        must_judge_now = self.book.on_mismatch == "raise" and checkpoint._compares()
        wanted = in_groups(measures, by)
        if engine.is_lazy(data) and not eager and not must_judge_now and (engine.defers_groups or not by):
            data, checkpoint._ride = engine.ride(data, wanted, lambda r: self.book.settle(checkpoint, Reading.of(r)))
            self.book.enter(checkpoint, (measure.name for measure in measures), renames, by)
            riding += (checkpoint,)
        else:
            reading = Reading.of(engine.take(data, wanted, [c._ride for c in riding if c._ride]))
            self.book.enter(checkpoint, reading.values, renames, by)
            measure_what_it_names(checkpoint)
            self.book.settle(checkpoint, reading)
        checkpoints = (*trail.checkpoints, checkpoint)
        return data, replace(trail, measures=kept, checkpoints=checkpoints, after=(checkpoint,), riding=riding)

    def _grouping(self, scan: Scan) -> steps.Step:
        """The frame's own. A step that drops a column ends the groups by it."""
        return {
            "by": [column for column in self.by if _has(scan, column)],
            "partition_by": [column for column in self.partition_by if _has(scan, column)],
        }

    def _renames_for(self, checkpoint: Checkpoint, declared: Mapping[str, str]) -> dict[str, str]:
        renames = steps.whole_measures(declared)
        for side in checkpoint._after:
            if isinstance(side, Checkpoint):
                is_ours = side in self.checkpoints
                renames |= self.renames.get(side, {}) if is_ours else steps.renamed_measures(side._names, declared)
        return renames

    def _excuse(self, checkpoint: Checkpoint, renames: Mapping[str, str], dropped: Sequence[str]) -> None:
        """A measure that the user let go is not called for. One that vanished is, and stays unchecked."""
        earlier = [renames.get(name, name) for name in earlier_measures(checkpoint)]
        let_go = set(self.let_go)
        if "fingerprint(*)" in let_go:  # It was recorded under the names of its columns.
            let_go |= {name for name in earlier if name.startswith("fingerprint(")} - {m.name for m in self.measures}
        if "keeps" not in checkpoint._fields and let_go.intersection(earlier):
            checkpoint._fields["keeps"] = [name for name in earlier if name not in let_go]
        called_for = [renames.get(name, name) for name in checkpoint._fields.get("keeps", earlier)]
        for name in dropped:
            if not checkpoint._after or (checkpoint._compares() and name in called_for):
                self.book.warn_once(
                    checkpoint,
                    f"the column of {name} was dropped or is no longer unique, so it is not checked. "
                    "If it was renamed, "
                    f"pass renames={{old: new}}; if the drop is meant, call without_measures({name!r}) first.",
                )


def _once(checkpoints: Iterable[Checkpoint]) -> tuple[Checkpoint, ...]:
    return tuple(dict.fromkeys(checkpoints))


def _has(scan: Scan, column: str) -> bool:
    try:
        scan.column(column)
    except ColumnNotFound:
        return False
    return True


def _still_there(scan: Scan, measures: Sequence[Measure]) -> tuple[tuple[Measure, ...], list[str]]:
    dropped = []
    for measure in measures:
        try:
            columns_of(scan, measure)
        except ColumnNotFound:
            dropped.append(measure.name)
    return tuple(measure for measure in measures if measure.name not in dropped), dropped
