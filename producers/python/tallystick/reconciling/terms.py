"""What is to be compared, and how."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tallystick.errors import MeasureError
from tallystick.measuring.names import Measure
from tallystick_schemas.figures.sketches import Mode

MICROSECONDS = {"s": 1_000_000, "ms": 1_000, "us": 1}
MOST_PLACES = 15


@dataclass(frozen=True)
class Leeway:
    """The detail that a copy loses by design."""

    round: Mapping[str, int] = field(default_factory=dict)
    time_precision: str = "us"
    trim: bool = False
    empty_as_null: bool = False

    def __post_init__(self) -> None:
        if self.time_precision not in MICROSECONDS:
            raise MeasureError(f"The precision of times must be s, ms or us, not {self.time_precision!r}.")
        for name, places in self.round.items():
            if type(places) is not int or not 0 <= places <= MOST_PLACES:
                raise MeasureError(f"{name} can be rounded to 0 to {MOST_PLACES} places, not {places!r}.")


@dataclass(frozen=True)
class Terms:
    key: Sequence[str] = ()
    key_mode: Mode | None = None
    capacity: int = 300
    measures: Sequence[Measure] = ()
    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    by: Sequence[str] = ()
    partition_by: Sequence[str] = ()
    where: str | None = None
    target_where: str | None = None
    leeway: Leeway = field(default_factory=Leeway)
    settle: float | None = None
    in_database: bool = False
    values: bool = False

    @property
    def grouped_by(self) -> list[str]:
        return [*self.partition_by, *self.by]

    def __post_init__(self) -> None:
        if self.settle is not None and not self.key:
            raise MeasureError("--settle looks at the differing records again, so it needs a --key.")
        if self.settle is not None and self.settle <= 0:
            raise MeasureError("--settle must be longer than the copy's lag, so it cannot be 0.")
        if self.in_database and self.values:
            raise MeasureError("With --in-database no value leaves, so there are no --values. Give one of the two.")
        if self.in_database and self.settle is not None and (self.measures or self.grouped_by):
            raise MeasureError("--settle with --in-database takes only the count and the fingerprint, and no groups.")
