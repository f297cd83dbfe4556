"""Patterns of names, as settings files and tokens give them."""

import fnmatch
import re
from collections.abc import Iterable
from functools import lru_cache


@lru_cache(maxsize=4096)
def pattern(text: str, *, question_mark: bool = False) -> re.Pattern[str]:
    """Only `*` is special, and `?` if asked for, as names are full of dots and brackets."""
    literal = r"\[" if question_mark else r"[\[?]"
    return re.compile(fnmatch.translate(re.sub(literal, r"[\g<0>]", text)))


def matches(patterns: Iterable[str] | None, *names: str | None) -> bool:
    """Whether any of the names fits any of the patterns. None in place of patterns lets anything through."""
    if patterns is None:
        return True
    return any(pattern(text).fullmatch(name) for text in patterns for name in names if name is not None)
