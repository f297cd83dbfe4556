"""Naming the records behind a failed fingerprint, or behind a new version. Only figures with a sketch come here."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from tallystick_schemas.entries import RecordsEntry
from tallystick_schemas.figures import differences
from tallystick_schemas.figures.balance import Comparison
from tallystick_schemas.figures.differences import Differences
from tallystick_schemas.figures.measures import Figures
from tallystick_schemas.figures.sketches import PRIME


def behind(
    failed: Sequence[Comparison], before: Sequence[Figures], after: Sequence[Figures], renames: Mapping[str, str] | None
) -> Differences | None:
    """The records that explain the failure of the fingerprint that `after[0]` has sketched."""
    sketch = after[0].sketch
    if sketch is None:
        return None
    # A rename can give the name of the earlier sketch's fingerprint to another measure.
    expected = str(sum(side.sketch.fingerprint() for side in before if side.sketch) % PRIME)
    if not any(result.measure == sketch.measure and result.expected == expected for result in failed):
        return None
    return differences.between([side.sketch for side in before], [side.sketch for side in after], renames)


def sentence(found: Differences) -> str:
    """The end of an alert's message."""
    return f"; records: {differences.describe(found)}"


def entry(measure: str, found: Differences | None, **where: Any) -> RecordsEntry:
    records = None if found is None else msgspec.json.encode(found.records).decode()
    return RecordsEntry(measure=measure, found=records, estimate=found and found.estimate, **where)
