"""TOML. Its parser keeps no positions, so a value's line is found by parsing the file's beginnings."""

import re
import tomllib
from bisect import bisect_left
from functools import partial
from typing import Any

from tallystick_ledger.settings.parsed import BadSyntax, Parsed, Place, fraction


def parse(text: str) -> Parsed:
    lines = text.split("\n")
    try:
        return Parsed(tomllib.loads(text, parse_float=fraction), partial(_line_of, lines))
    except tomllib.TOMLDecodeError as error:
        reason, _, where = str(error).partition(" (at ")
        found = re.match(r"line (\d+)", where)
        line = int(found[1]) if found else _whole(lines, len(lines))[0] + 1
        raise BadSyntax(line, f"this is not TOML: {reason}") from None


def _line_of(lines: list[str], place: Place) -> int:
    last = bisect_left(range(len(lines) + 1), True, key=lambda count: _holds(_whole(lines, count)[1], place))
    first = _whole(lines, max(last - 1, 0))[0] + 1
    # A statement may span lines. Then the first that spells the key is the best guess.
    return next((n for n in range(first, last + 1) if place and f"{place[-1]} =" in lines[n - 1]), first)


def _whole(lines: list[str], count: int) -> tuple[int, Any]:
    """The most lines, up to `count`, that parse, and what they hold."""
    while True:
        try:
            return count, tomllib.loads("\n".join(lines[:count]))
        except tomllib.TOMLDecodeError:
            count -= 1


def _holds(data: Any, place: Place) -> bool:
    try:
        for step in place:
            data = data[step]
    except (LookupError, TypeError):
        return False
    return True
