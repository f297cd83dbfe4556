"""How a CSV file is laid out: its separator, and where its header is."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from tallystick_schemas.figures import exact

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*[\r\n]')
_QUOTED = re.compile(r'"[^"]*+(?:""[^"]*+)*+"')
_MOST_TITLE_ROWS = 30


class Layout(NamedTuple):
    separator: str
    columns: tuple[str, ...]
    skipped: int
    """The records before the first row of data, the header among them."""
    titles: tuple[str, ...] = ()
    has_header: bool = True
    is_padded: bool = False
    """A space follows each separator, and is no part of the value."""
    quotes_all: bool = False
    """Even a null is in quotes."""


def records(lines: Iterable[str], separator: str, *, is_padded: bool = True) -> Iterator[list[str]]:
    csv.field_size_limit(2**31 - 1)
    return csv.reader(lines, delimiter=separator, skipinitialspace=is_padded and separator != " ")


def without_backslashes(lines: Iterable[str], separator: str) -> Iterator[str]:
    """With each escaped quote doubled instead. A backslash escapes only inside quotes, which may span lines."""
    value = re.compile(rf'(?:^|(?<={re.escape(separator)}))"((?:[^"\\]|\\.)*)("?)', re.DOTALL)
    is_open = False

    def doubled(found: re.Match[str]) -> str:
        nonlocal is_open
        is_open = not found[2]
        return '"' + re.sub(r'\\(["\\])', lambda escaped: escaped[1].replace('"', '""'), found[1]) + found[2]

    for line in lines:
        yield value.sub(doubled, '"' + line)[1:] if is_open else value.sub(doubled, line)


def is_blank(record: list[str]) -> bool:
    return len(record) < 2 and not "".join(record).strip(" \t\x1a")


def layout_of(sample: str, wanted: Collection[str], separator: str | None, *, has_header: bool) -> Layout | None:
    """From the start of the file. `wanted` holds columns that the header must have. None if there is no record."""
    declared = _SEPARATOR_LINE.match(sample)
    candidates = separator or (declared[1] if declared else _SEPARATORS)
    parsed = {candidate: list(records(io.StringIO(sample, newline=""), candidate))[:200] for candidate in candidates}
    separator = max(parsed, key=lambda candidate: _fit(parsed[candidate], wanted))
    rows = parsed[separator]
    filled = [index for index, row in enumerate(rows) if not is_blank(row) and not (declared and index == 0)]
    if not filled:
        return None
    first = _header_among(rows, filled, wanted) if has_header else filled[0]
    titles = tuple(text for index in filled if index < first and (text := " ".join(rows[index]).strip()))
    names = _names(rows[first] if has_header else [""] * len(rows[first]))
    # With each quoted value as one quote, a line is a record.
    lines = re.split(r"\r\n?|\n", _QUOTED.sub('"', sample), maxsplit=len(rows))[first : len(rows)]
    bare = [line.split(separator) for line in lines if line.strip(" \t\x1a")]
    data = bare[has_header:]
    is_padded = any(' "' in cells for cells in bare) or _is_padded(bare[:has_header]) or _is_padded(data)
    quotes_all = all(cell.strip() == '"' for cells in data[:-1] or data for cell in cells)
    return Layout(separator, names, first + has_header, titles, has_header, is_padded, quotes_all)


def looks_like_data(cells: Iterable[str]) -> bool:
    return any(exact.number(cell.strip()) is not None for cell in cells)


def _is_padded(rows: list[list[str]]) -> bool:
    cells = [cell for row in rows for cell in row[1:] if cell]
    return bool(cells) and all(cell.startswith(" ") for cell in cells)


def _has(row: list[str], wanted: Collection[str]) -> bool:
    return bool(wanted) and {name.lower() for name in wanted} <= {cell.strip().lower() for cell in row}


def _width(rows: list[list[str]]) -> tuple[int, float]:
    """The commonest number of fields, and the share of the rows that have it."""
    widths = Counter(len(row) for row in rows if not is_blank(row))
    width, count = max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))
    return width, count / (widths.total() or 1)


def _fit(rows: list[list[str]], wanted: Collection[str]) -> tuple[bool, bool, float, int]:
    width, share = _width(rows)
    return any(_has(row, wanted) for row in rows[:_MOST_TITLE_ROWS]), width > 1, share, width


def _header_among(rows: list[list[str]], filled: list[int], wanted: Collection[str]) -> int:
    """Only what cannot be a header is taken for a title, so that a ragged file fails instead of losing a row."""
    early = filled[:_MOST_TITLE_ROWS]
    named = next((index for index in early if _has(rows[index], wanted)), None)
    if named is not None:
        return named
    width, _ = _width(rows)
    for index in early:
        row = rows[index]
        cells = [cell for cell in row if cell.strip()]
        is_comment = row[0].startswith("#") and len(row) != width
        is_set_apart = len(cells) < width - 1 and index + 1 < len(rows) and not "".join(rows[index + 1]).strip()
        is_title = not cells or (width > 1 and len(cells) == 1 and bool(row[0].strip()))
        if not (is_comment or is_set_apart or is_title):
            return index if not looks_like_data(row) else filled[0]
    return filled[0]


def _names(header: list[str]) -> tuple[str, ...]:
    return tuple(cell.strip().lstrip("\ufeff") or f"column{index + 1}" for index, cell in enumerate(header))
