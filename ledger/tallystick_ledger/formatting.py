"""Values as text. Users' text stays text: it cannot steer a terminal or run in a spreadsheet."""

import csv
import io
import re
import shlex
from collections.abc import Sequence
from typing import Any

from tallystick_schemas import canonical
from tallystick_schemas.figures import exact

# A longer cell is printed whole, but no other is padded to match it.
_WIDEST_COLUMN = 200
_PLAIN_NUMBER = re.compile(r"(-?)([1-9][0-9]{0,99}|0)(\.[0-9]+)?")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
# An import may trim what is blank or unseen, and takes the wide signs for the plain ones.
_FORMULA = re.compile(r"[\t\r]|[\s\x00-\x1f\u200b-\u200f\u2060\ufeff]*[-=+@\uff0b\uff0d\uff1d\uff20]")
_INSTANT = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)(?:\.\d+)?Z")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: repr(match[0])[1:-1], text)


def shell_line(words: Sequence[str]) -> str:
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    """A terminal would act on a control character, so it is spelled as an escape."""
    if word.replace("\n", "").isprintable():
        return shlex.quote(word)
    escaped = (chr(byte) if 32 <= byte < 127 and chr(byte) not in "'\\" else f"\\x{byte:02x}" for byte in word.encode())
    return f"$'{''.join(escaped)}'"


def as_csv(rows: Sequence[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([_inert(_text(value)) for value in row] for row in rows)
    return text.getvalue()


def table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[str]:
    cells = [[cell(value) for value in row] for row in rows]
    headings = [printable(name) for name in columns]
    widths = [min(max(map(width_of, column)), _WIDEST_COLUMN) for column in zip(headings, *cells, strict=True)]
    numeric = [
        bool(cells) and all(not row[i] or exact.number(row[i]) is not None for row in cells)
        for i in range(len(columns))
    ]

    def line(row: Sequence[str]) -> str:
        gaps = [" " * (width - width_of(text)) for text, width in zip(row, widths, strict=True)]
        padded = (gap + text if right else text + gap for text, gap, right in zip(row, gaps, numeric, strict=True))
        return "  ".join(padded).rstrip()

    return [line(headings), line(["-" * width for width in widths]), *map(line, cells)]


def cell(value: Any) -> str:
    """A value for people to read. Times are in UTC, to the second."""
    text = _text(value)
    instant = _INSTANT.fullmatch(text)
    return f"{instant[1]} {instant[2]}Z" if instant else printable(text)


def _text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else canonical.dumps(value).decode()


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula. An apostrophe makes it text again."""
    is_formula = _FORMULA.match(text) and exact.number(text) is None
    return "'" + text if is_formula else text


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from wcwidth import width

    return width(text)


def figure(value: object) -> str:
    """With its thousands apart and every digit kept."""
    text = "" if value is None else str(value)
    found = _PLAIN_NUMBER.fullmatch(text)
    return f"{found[1]}{int(found[2]):,}{found[3] or ''}" if found else printable(text)


def signed(difference: str | None) -> str:
    text = figure(difference)
    return text if text[:1] in ("", "-") or not text.strip("0.") else "+" + text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(value: Any, most: int) -> str:
    """Names tend to differ at their ends, so the middle goes."""
    text = printable(value) if isinstance(value, str) else cell(value)
    return text if len(text) <= most else f"{text[: most // 3]}…{text[most // 3 + 1 - most :]}"


_TONES = {
    "bad": "firing failing unbalanced failed lost overdue mismatched stale suspect incomplete "
    "rejected conflict failed_checks broken tainted",
    "warn": "acknowledged aborted late raised_an_alert accepted",
    "good": "balanced resolved matched sound",
    "busy": "running ended pending checking_reads",
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words.split()}

RULES = {
    "mismatch": "Totals do not balance",
    "dataset_mismatch": "Read differs from what was written",
    "stale_read": "Read an old version",
    "missing_checkpoint": "Checkpoint never came",
    "out_of_bounds": "Out of bounds",
    "assertion_failed": "Assertion failed",
    "run_failed": "Run failed",
    "run_overdue": "Run has gone quiet",
    "run_lost": "Run was lost",
    "run_incomplete": "Events are missing",
    "missed_schedule": "Job did not start",
    "late_event": "Event came after the seal",
    "conflict": "Events conflict",
}


def tone(word: str) -> str:
    return _TONE_OF.get(word, "plain")
