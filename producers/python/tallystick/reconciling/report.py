"""What a reconciliation found."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from tallystick.reconciling.records import Change, Record
from tallystick_schemas.figures.balance import Comparison


@dataclass(frozen=True)
class Reconciliation:
    """It is true only if the two sides are equal."""

    run: str
    job: str
    source: str
    """The location, without its user and password."""
    target: str
    compared: Sequence[str]
    """The columns, by the source's names."""
    checks: Sequence[Comparison]
    """As the ledger makes them."""
    counts: Mapping[Change, int]
    """Of all the records that differ, whatever the limit."""
    changes_by_column: Mapping[str, int]
    only_in: Mapping[str, Sequence[str]]
    """By `source` and `target`, columns that the other side lacks. They leave the result unchecked."""
    hints: Sequence[str]
    estimate: int | None
    """Of the rows that differ, if they are too many to name inside the database."""
    records: Iterable[Record]

    @property
    def verdict(self) -> Literal["equal", "different", "unchecked"]:
        if any(check.ok is False for check in self.checks) or self.counts.keys() - {"unsettled"}:
            return "different"
        return "equal" if self.checks and all(check.ok for check in self.checks) else "unchecked"

    def __bool__(self) -> bool:
        return self.verdict == "equal"
