"""What the parser of either syntax gives."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

Place = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""


class Parsed(NamedTuple):
    data: Any
    line_of: Callable[[Place], int]


class BadSyntax(Exception):
    def __init__(self, line: int, reason: str) -> None:
        self.line, self.reason = line, reason


def fraction(text: str) -> float | Decimal:
    """A float, unless that would lose digits."""
    exact = Decimal(text)
    return float(exact) if Decimal(repr(float(exact))) == exact else exact
