"""Sums by group of a NumPy column, with no sorting. NumPy adds by group only in doubles, so each is made exact."""

import math
from decimal import Decimal
from typing import Any

import numpy as np

from tallystick.measuring.floats import BLOCK_ROWS
from tallystick.measuring.totals import WIDE, Total

_EXACT_BITS = 53
_USUAL_SIZES = (1e-100, 1e100)


def of_integers(values: Any, codes: Any, groups: int) -> list[Total] | None:
    """None if a sum could be past the whole numbers that a double holds."""
    if max(-int(values.min()), int(values.max())) * len(values) >= 2**_EXACT_BITS:
        return None
    sums = sum(np.bincount(codes[block], values[block], groups) for block in _blocks(values))
    return [Total(Decimal(total)) for total in np.asarray(sums).tolist()]


def of_doubles(values: Any, codes: Any, counts: Any) -> list[Total] | None:
    """Each value is cut into a whole number, which adds exactly, and a rest too small for its rounding to matter.

    None if the rests could matter, as in a group of values far smaller than another's, or if a value is not finite.
    """
    least, most = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    if not _USUAL_SIZES[0] < (largest := max(-least, most)) < _USUAL_SIZES[1]:
        return None
    scale = 2.0 ** (_EXACT_BITS - 1 - math.frexp(largest * len(values))[1])
    counts, (wholes, rests, negatives) = counts.copy(), np.zeros((3, len(counts)))
    for block in _blocks(values):
        scaled, places = values[block] * scale, codes[block]
        if (missing := np.isnan(scaled)).any():
            scaled[missing] = 0
            counts -= np.bincount(places[missing], minlength=len(counts))
        if least < 0:
            below = np.flatnonzero(scaled < 0)
            negatives += np.bincount(places[below], scaled[below], len(counts))
        whole = np.rint(scaled)
        wholes += np.bincount(places, whole, len(counts))
        rests += np.bincount(places, np.subtract(scaled, whole, out=scaled), len(counts))
    sizes = wholes + rests - 2 * negatives
    if ((counts.astype(float) ** 2 > sizes) & (sizes > 0)).any():
        return None
    return [
        Total(WIDE.divide(Total.of(whole, rest).value, Decimal(scale)), count, size / scale)
        for whole, rest, count, size in zip(*(array.tolist() for array in (wholes, rests, counts, sizes)), strict=True)
    ]


def _blocks(values: Any) -> list[slice]:
    return [slice(start, start + BLOCK_ROWS) for start in range(0, len(values), BLOCK_ROWS)]
