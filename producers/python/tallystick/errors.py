"""What the SDK raises, and how it warns. Trouble with the ledger is only ever a warning."""

from collections.abc import Sequence
from difflib import get_close_matches

from tallystick_schemas.figures.balance import Comparison


class MeasureError(ValueError):
    """A measure cannot be taken. The checkpoint was not sent."""


class SourceError(MeasureError):
    """A file or a database cannot be read. Its text says why, and what to try next."""


class ColumnNotFound(MeasureError):
    @classmethod
    def among(cls, column: str, available: Sequence[str]) -> "ColumnNotFound":
        lowered = {name.lower(): name for name in available}
        near = get_close_matches(column.lower(), lowered, n=1)
        hint = f" Did you mean {lowered[near[0]]!r}?" if near else ""
        listed = ", ".join(map(repr, available[:30])) + (", …" if len(available) > 30 else "")
        return cls(f"the data has no column {column!r}.{hint} It has: {listed or 'none'}.")


class Mismatch(AssertionError):
    """A checkpoint does not balance, in a run with `on_mismatch="raise"`. The checkpoint was sent."""

    def __init__(self, message: str, checks: Sequence[Comparison] = ()) -> None:
        super().__init__(message)
        self.checks = tuple(checks)


def warn(message: str) -> None:
    """Through logging, because `-W error` would turn a Python warning into a failed job."""
    import logging

    logging.getLogger("tallystick").warning("tallystick: %s", message)
