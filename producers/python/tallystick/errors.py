"""What the SDK raises, and how it warns. Trouble with the ledger is only ever a warning."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tallystick_schemas.suggestions import did_you_mean

if TYPE_CHECKING:
    from tallystick_schemas.figures.balance import Comparison


class MeasureError(ValueError):
    """A measure cannot be taken. The checkpoint was not sent."""


class SourceError(MeasureError):
    """A file or a database cannot be read. Its text says why, and what to try next."""


class ColumnNotFound(MeasureError):
    @classmethod
    def among(cls, column: str, available: Sequence[str]) -> "ColumnNotFound":
        hint = did_you_mean(column, available)
        listed = ", ".join(map(repr, available[:30])) + (", …" if len(available) > 30 else "")
        return cls(f"the data has no column {column!r}.{hint} It has: {listed or 'none'}.")


class Mismatch(AssertionError):
    """A checkpoint does not balance, in a run with `on_mismatch="raise"`. The checkpoint was sent."""

    def __init__(self, message: str, checks: Sequence["Comparison"] = ()) -> None:
        super().__init__(message)
        self.checks = tuple(checks)


def warn(message: str) -> None:
    """Through logging, because `-W error` would turn a Python warning into a failed job."""
    import logging

    logging.getLogger("tallystick").warning("tallystick: %s", message)
