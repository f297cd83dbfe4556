"""Exact totals, and the totals of single Python values, which define what every engine must give."""

import math
import numbers
import re
from collections.abc import Iterable, Sequence
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal, localcontext
from typing import Any, NamedTuple

from tallystick.errors import MeasureError
from tallystick_schemas.figures import exact

# No traps: Infinity less Infinity is NaN here, as it is in a column of floats.
WIDE = Context(prec=exact.EXACT.prec, traps=[])
BLANKS = " \t\r\n"
NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"

_NUMBER = re.compile(NUMBER)
_TEXT_PLACES = Decimal("1e-18")


class How(NamedTuple):
    """What is done to each value before it is added."""

    absolute: bool = False
    truncated: bool = False


class Total(NamedTuple):
    value: Decimal = Decimal(0)
    floats: int = 0
    """How many of the values were floats."""
    magnitude: float = 0.0
    """The sum of their sizes, which decides how far rounding can reach."""
    single: bool = False
    """They had 32 bits."""
    skipped: int = 0
    """How many values were text that is neither blank nor a number."""

    @classmethod
    def of(cls, *values: int | float | Decimal | None) -> "Total":
        """An engine's sum of no rows is None."""
        with localcontext(WIDE):
            return cls(sum((Decimal(value) for value in values if value is not None), Decimal(0)))

    def plus(self, other: "Total") -> "Total":
        return Total(
            WIDE.add(self.value, other.value),
            self.floats + other.floats,
            self.magnitude + other.magnitude,
            self.single or other.single,
            self.skipped + other.skipped,
        )


def add_up(totals: Iterable[Total]) -> Total:
    result = Total()
    for total in totals:
        result = result.plus(total)
    return result


def number_in(text: str) -> Decimal | None:
    """Text is read as Atum reads it: blanks are trimmed, and it is rounded half up at 18 places."""
    text = text.strip(BLANKS)
    if not _NUMBER.fullmatch(text):
        return None
    value = Decimal(text, WIDE)
    if len(text) > 19 or "e" in text or "E" in text:
        value = value.quantize(_TEXT_PLACES, ROUND_HALF_UP, WIDE)
        if not value.is_finite():
            raise MeasureError(f"the text {text[:40]!r} is a number too large to add.")
    return value


def total_of(values: Sequence[Any], how: How) -> Total:
    if not how.truncated and set(map(type, values)) <= {Decimal, int, type(None)}:
        with localcontext(WIDE):
            present = filter(None, values)
            quick = Decimal(sum(map(abs, present) if how.absolute else present))
        if not quick.is_nan():
            return Total(quick)
    total, floats, magnitude, skipped = Decimal(0), 0, 0.0, 0
    with localcontext(WIDE):
        for value in values:
            number = None if value is None else number_in(value) if isinstance(value, str) else _exactly(value)
            if number is None:
                skipped += bool(value and value.strip(BLANKS))
            elif not number.is_nan():
                if isinstance(value, float):
                    floats, magnitude = floats + 1, magnitude + math.fabs(value)
                number = number.to_integral_value(ROUND_DOWN) if how.truncated else number
                total += abs(number) if how.absolute else number
    return Total(total, floats, magnitude, skipped=skipped)


def _exactly(value: Any) -> Decimal:
    if isinstance(value, Decimal | float | int) and not isinstance(value, bool):
        return Decimal(value)
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return Decimal(int(value) if isinstance(value, numbers.Integral) else float(value))
    raise MeasureError(f"the column holds {type(value).__name__} values, which cannot be added. Cast it to a number.")
