"""Exact numbers. A value travels as text and is computed with as a Decimal that never rounds."""

import re
from decimal import Context, Decimal, InvalidOperation

from tallystick_schemas.limits import DIGITS

# Room for a product of two values that each use all their digits, on either side of the point.
EXACT = Context(prec=6 * DIGITS)
ZERO = Decimal(0)

_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


class TooManyDigits(ValueError):
    def __init__(self) -> None:
        super().__init__(f"the number needs more than {DIGITS} digits, which is the limit; round it first")


def parse(text: str) -> Decimal | None:
    """Return the number that `text` spells, or None if it is other text."""
    if not _NUMBER.fullmatch(text):
        return None
    try:
        value = Decimal(text)
    except InvalidOperation:
        raise TooManyDigits from None
    if len(text) > DIGITS or "e" in text or "E" in text:
        _, digits, exponent = value.as_tuple()
        if max(len(digits) + int(exponent), 0) + max(-int(exponent), 0) > DIGITS:
            raise TooManyDigits
    return value


def number(text: str) -> Decimal | None:
    """Read an accepted value. Text that only looks like a huge number, as a hex digest can, is text."""
    if not _NUMBER.fullmatch(text):
        return None
    if "e" not in text and "E" not in text and len(text) <= 3 * DIGITS:
        return Decimal(text)  # A total of accepted values may have more digits than any one of them.
    try:
        return parse(text)
    except TooManyDigits:
        return None


def plain(value: Decimal) -> str:
    """Spell a number with no exponent and no negative zero."""
    return format(value if value else value.copy_abs(), "f")
