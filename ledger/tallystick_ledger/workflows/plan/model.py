"""The words of a plan."""

from typing import Literal, NamedTuple

from tallystick_schemas import partitions
from tallystick_schemas.partitions import WHOLE as WHOLE

Cause = Literal[
    "asked", "rebuild", "failed", "code", "parameters", "output", "input", "late", "new", "upstream", "trust"
]
"""`rebuild`: running it as usual would not help. `trust`: its output cannot be trusted, and nothing else says so."""


class Unit(NamedTuple):
    """One thing that can be run."""

    job: str
    partition: str

    def __str__(self) -> str:
        return partitions.named(*self)


class Slice(NamedTuple):
    dataset: str
    partition: str

    def __str__(self) -> str:
        return partitions.named(*self)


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


def telling(reasons: list[Reason]) -> list[Reason]:
    """That its output cannot be trusted goes without saying, where there is another reason to run it."""
    return [reason for reason in reasons if reason.cause != "trust"] or reasons


class Item(NamedTuple):
    unit: Unit
    reasons: list[Reason]
    step: int
    """1 if it waits for nothing else in the plan, and else one more than the last step that it waits for."""
    under_way: str | None = None
    """A run of it that has not ended."""
