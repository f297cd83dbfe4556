"""What an audit of a stream needs, beyond the terms of any comparison."""

from dataclasses import dataclass

from tallystick.errors import MeasureError
from tallystick.reconciling.terms import Terms


@dataclass(frozen=True)
class StreamTerms:
    terms: Terms
    group: str | None = None
    """With none, all that is in the topic must have arrived."""
    position: tuple[str, ...] = ()
    """The target's columns for a row's partition and offset."""
    latest: bool = False
    allows_duplicates: bool = False

    def __post_init__(self) -> None:
        terms = self.terms
        if not terms.key and not self.position:
            raise MeasureError("To find a record's row in the target, give --key, or --position PARTITION,OFFSET.")
        if self.position and len(set(self.position)) != 2:
            raise MeasureError("--position names two columns of the target, as in kafka_partition,kafka_offset.")
        if terms.measures or terms.grouped_by or terms.in_database:
            raise MeasureError(
                "An audit of a stream compares record by record, so it takes no -m, --by or --in-database. "
                "To compare only some fields, pass --columns."
            )
