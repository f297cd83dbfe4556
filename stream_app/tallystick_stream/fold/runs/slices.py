"""What a checkpoint says to its dataset: one use of one partition, or with `partition_by`, one of each."""

from collections import defaultdict
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tallystick_schemas import partitions
from tallystick_schemas.figures import groups
from tallystick_schemas.figures.measures import Figures, GroupKey, Groups, combine, taken_out
from tallystick_schemas.run_checks.records import Step
from tallystick_stream.fold.messages.to_subjects import Change


class Slice(Struct, frozen=True, gc=False):
    partition: str
    figures: Figures
    group: str | None = None
    """The part of its name that `partition_by` gave it."""


class Effect(NamedTuple):
    """What a write does to a partition's content."""

    figures: Figures
    appends: bool
    change: Change | None


def of(step: Step) -> list[Slice]:
    if not step.partition_by:
        return [Slice(step.partition or "", step.figures)]
    if not has_partitions(step) or (grouped := step.figures.groups) is None or grouped.rows is None:
        return [Slice(step.partition or "", Figures({}))]
    places = [grouped.by.index(column) for column in step.partition_by]
    found: dict[str, dict[GroupKey, Figures]] = defaultdict(dict)
    for key, row in grouped.rows.items():
        found[groups.spell(step.partition_by, tuple(key[place] for place in places))][key] = row
    # Content keeps the columns of its partition, so that the sum of the partitions can be compared by them.
    kept = [column for column in grouped.by if step.role != "reads" or column not in step.partition_by]
    slices = []
    for group, rows in found.items():
        parts = list(rows.values())
        within = Groups(kept, Groups(grouped.by, rows).keyed_by(kept)) if kept else None
        figures = replace(combine(parts) if parts[1:] else parts[0], unread=step.figures.unread, groups=within)
        slices.append(Slice(partitions.joined(step.partition, group), figures, group))
    return slices


def has_partitions(step: Step) -> bool:
    """False if its shards differ in their columns, or have too many groups together."""
    grouped = step.figures.groups
    if not step.partition_by or grouped is None or grouped.rows is None:
        return False
    return set(step.partition_by) <= set(grouped.by)


def effect(step: Step, part: Slice) -> Effect:
    if step.role == "deletes":
        return Effect(taken_out(part.figures), True, "deletes")
    # A write of partitions that cannot be named must not pass for an overwrite of them all.
    return Effect(part.figures, step.role == "appends" or bool(step.partition_by and part.group is None), None)


def lacking(step: Step) -> Effect:
    """Of a partition whose rows never reached the write. Its figures stay as they were."""
    changes: dict[str | None, Change] = {"writes": "lacks", "deletes": "deletes"}
    nothing = Figures(dict.fromkeys(combine([step.figures]).measures, "0"))
    return Effect(nothing, True, changes.get(step.role))
