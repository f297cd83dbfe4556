"""Sums of floats that do not depend on the engine, or on the order of the rows.

The value is the exact sum, rounded to 14 significant digits of the sum of the sizes, and never to less than three
decimal places. So a column of cents gives the sum of its cents.

To get the exact sum from an engine that only adds doubles, each value is cut into limbs of 26 bits at fixed scales.
A limb is a whole number, and doubles add whole numbers without error up to 2**53. For a frame in memory there is a
short cut: its own pairwise sum is enough whenever its worst error cannot change the rounded value.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from decimal import ROUND_CEILING, Context, Decimal
from typing import Any, NamedTuple

from tallystick.measuring.totals import WIDE, How, Total, add_up

DOUBLE, SINGLE = 2.0**-53, 2.0**-24
"""The largest relative error of one rounding."""

BLOCK_ROWS = 1 << 17
"""Work on this many rows stays in the processor's cache, and copies no whole column."""

_SCALES = (2.0**-14, 2.0**12, 2.0**38)
_EXACT_BELOW = 2.0**67
_DIGITS = 14
_PAIRWISE_ROUNDINGS = 32
_UNDER_A_CENT = 0.008
_UPWARDS = Context(prec=2, rounding=ROUND_CEILING)


class Arithmetic(NamedTuple):
    """An engine's operations on a column of doubles."""

    absolute: Callable[[Any], Any]
    truncate: Callable[[Any], Any]
    nearby_whole: Callable[[Any], Any]
    """Truncation or rounding, whichever is faster."""
    times: Callable[[Any, float], Any]
    minus: Callable[[Any, Any], Any]

    def prepared(self, column: Any, how: How) -> Any:
        column = self.truncate(column) if how.truncated else column
        return self.absolute(column) if how.absolute else column

    def limbs(self, column: Any, once: Callable[[Any], Any] = lambda expression: expression) -> list[Any]:
        """`once` marks an expression that is used twice, for an engine that would work it out twice."""
        limbs, rest, previous = [], column, 1.0
        for scale in _SCALES:
            scaled = once(self.times(rest, scale / previous))
            limbs.append(once(self.nearby_whole(scaled)))
            rest, previous = self.minus(scaled, limbs[-1]), scale
        return [*limbs, rest]


class Blocks(NamedTuple):
    """An engine's operations on a block of floats in memory."""

    arithmetic: Arithmetic
    widen: Callable[[Any], Any]
    without_nan: Callable[[Any], Any]
    pairwise_sum: Callable[[Any], float | None]
    count: Callable[[Any], int]


def from_limbs(sums: Sequence[float | None], magnitude: float | None, count: int, single: bool) -> Total:
    if not math.isfinite(sums[0] or 0):
        return Total(Decimal(sums[0] or 0), count, math.inf, single)
    parts = (
        WIDE.divide(Decimal(limb or 0), Decimal(scale))
        for limb, scale in zip(sums, (*_SCALES, _SCALES[-1]), strict=True)
    )
    return Total(Total.of(*parts).value, count, magnitude or 0.0, single)


def in_memory(blocks: Iterable[Any], engine: Blocks, how: How, *, single: bool, is_part: bool) -> Total:
    """A part of a larger whole needs its exact sum, because only the whole is rounded. May walk twice."""
    if not is_part:
        total = add_up(_block_total(block, engine, how, single, exactly=False) for block in blocks)
        if _is_certain(total):
            return total
    return add_up(_block_total(block, engine, how, single, exactly=True) for block in blocks)


def _block_total(block: Any, engine: Blocks, how: How, single: bool, *, exactly: bool) -> Total:
    arithmetic, add = engine.arithmetic, engine.pairwise_sum
    values = arithmetic.prepared(engine.widen(block) if single else block, how)
    plain = add(values) or 0.0
    if math.isnan(plain):
        values = engine.without_nan(values)
        plain = add(values) or 0.0
    magnitude = plain if how.absolute else add(arithmetic.absolute(values)) or 0.0
    if exactly:
        return from_limbs([add(limb) for limb in arithmetic.limbs(values)], magnitude, engine.count(values), single)
    return Total(Decimal(plain), engine.count(values), magnitude, single)


def _is_certain(total: Total) -> bool:
    if not math.isfinite(total.magnitude):
        return False
    error, step = Decimal(_PAIRWISE_ROUNDINGS * DOUBLE * total.magnitude), _step(total.magnitude)
    low, high = (WIDE.quantize(WIDE.add(total.value, side), step) for side in (error.copy_negate(), error))
    return low == high


def _step(magnitude: float) -> Decimal:
    # Sizes often add up to a round number, and engines must not fall on different sides of it.
    exponent = Decimal(magnitude * 1.001).adjusted() + 1 - _DIGITS
    return Decimal(f"1e{max(min(exponent, -3) if magnitude < _EXACT_BELOW else exponent, -90)}")


def rounded(total: Total) -> Decimal:
    return WIDE.quantize(total.value, _step(total.magnitude)) if total.magnitude else total.value


def own_error(total: Total) -> float:
    """Our rounding of the sum, and the last bits of each value, which parsing or a change of unit may move."""
    return float(_step(total.magnitude)) / 2 + 4 * DOUBLE * total.magnitude if total.magnitude else 0.0


def aggregation_error(rows: int, magnitude: float, *, single: bool) -> float:
    """How far an engine's own sums over this many rows may drift.

    Errors mostly cancel, and grow with the root of the rows. With repeated values they can all point one way, so
    the worst case is allowed too, as far as that leaves a cent in a million rows to be seen.
    """
    unit = (SINGLE if single else DOUBLE) * magnitude
    worst = min(rows * unit, _UNDER_A_CENT * max(rows / 1e6, 1) ** 2)
    return max(worst, 2 * math.sqrt(rows) * unit)


def spell_bound(bound: float) -> str:
    return format(_UPWARDS.normalize(Decimal(f"{max(bound, 1e-90):.6e}")), "f")
