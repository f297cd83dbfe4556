"""Fitting names into boxes. Labels are set in a fixed-width font, in which a CJK character takes two columns."""

import re
from itertools import accumulate

from tallystick_ledger.formatting import printable, width_of

_AFTER_A_BREAK = re.compile(r"(?<=[ ./:_-])")


def fitted(name: str, width: int) -> str:
    """Names tend to differ at their ends, so the middle goes."""
    text = printable(name)
    if width_of(text) <= width:
        return text
    start = _start(text, width // 3)
    return f"{start}…{_end(text, width - 1 - width_of(start))}"


def wrapped(name: str, width: int) -> list[str]:
    """One line or two, parted after a dot or the like where both halves then fit."""
    text = printable(name)
    if width_of(text) <= width:
        return [text]
    first = _start(text, width)
    if width_of(text[len(first) :]) > width:
        return [first, "…" + _end(text, width - 1)]
    neat = "".join(_AFTER_A_BREAK.split(first)[:-1])
    first = neat if width_of(text[len(neat) :]) <= width else first
    return [first, text[len(first) :]]


def _start(text: str, width: int) -> str:
    return text[: sum(taken <= width for taken in accumulate(map(width_of, text[: 4 * width])))]


def _end(text: str, width: int) -> str:
    return _start(text[::-1], width)[::-1]
