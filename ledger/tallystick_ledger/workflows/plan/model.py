"""The words of a plan."""

from typing import Literal, NamedTuple

WHOLE = ""
"""In place of a partition: all of a dataset, or a job that has no partitions."""

Cause = Literal["asked", "failed", "code", "parameters", "output", "input", "late", "new", "upstream"]


class Unit(NamedTuple):
    """One thing that can be run."""

    job: str
    partition: str

    def __str__(self) -> str:
        return f"{self.job} ({self.partition})" if self.partition else self.job


class Slice(NamedTuple):
    dataset: str
    partition: str

    def __str__(self) -> str:
        return f"{self.dataset} ({self.partition})" if self.partition else self.dataset


class Change(NamedTuple):
    """A slice is not known to hold what a run saw in it."""

    slice: Slice
    seen: str | None
    current: str | None
    """These two are versions."""
    kind: Literal["changed", "unproven", "appended", "new"]
    """`unproven`: it was written again, and its figures neither differ nor prove it the same."""
    rows: int | None = None
    """How many were appended."""


class Reason(NamedTuple):
    cause: Cause
    text: str
    change: Change | None = None


class Item(NamedTuple):
    unit: Unit
    reasons: list[Reason]
    step: int
    """1 if it waits for nothing else in the plan, and else one more than the last step that it waits for."""
    under_way: str | None = None
    """A run of it that has not ended."""
