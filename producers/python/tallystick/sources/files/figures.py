"""Figures that another program worked out: `count=10` arguments, or the CSV of a query."""

import io
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

from tallystick import wire
from tallystick.errors import SourceError
from tallystick.measuring.catalog import FUNCTIONS
from tallystick.measuring.groups import key_of
from tallystick.measuring.names import path_of
from tallystick.sources.files.csv_layout import layout_of, records
from tallystick_schemas.figures.groups import spell
from tallystick_schemas.figures.measures import GroupKey, add, kind_of
from tallystick_schemas.text import decode

# What database clients print around a result.
_DECORATION = re.compile(r"\s*(?:[-+|=:, \t]*|```\w*|\(\d+ rows?(?: affected)?\)|\d+ rows? selected\.?)\s*")
_ROW_COUNTS = ("count(*)", "count(1)", "count()", "count_star()")
_NULL_KEYS = ("", "NULL", "\\N")
_KEY_TYPES: dict[str, Callable[[str], object]] = {
    r"-?(0|[1-9][0-9]*)(\.[0-9]+)?": Decimal,
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}[ T].+": datetime.fromisoformat,
    "[tf]|(?i:true|false)": lambda text: text[0] in "tT",
}
_WIDE_BRACKETS = str.maketrans("\uff08\uff09", "()")
_EXAMPLE = "It must be a header of measures and one row, such as count,sum(amount) and 10,99.50."


def from_pairs(pairs: Iterable[str]) -> dict[str, str]:
    found = []
    for pair in pairs:
        match = re.fullmatch(r"(.+?\)|[^=(]+)\s*=(.+)", pair, re.DOTALL)
        if not match:
            raise SourceError(f"{pair!r} is not a figure. Write it like count=10 or 'sum(amount)=99.50'.")
        found.append((match[1], match[2]))
    return _figures(found)


def from_csv(data: bytes) -> dict[str, str]:
    """One header and one row, or the `measure,value` rows that `tallystick measure --format csv` prints."""
    header, rows = _table(data)
    titles = [name.strip().lower() for name in header]
    if {"measure", "value"} <= set(titles) and rows and all(len(row) == len(header) for row in rows):
        return _figures((row[titles.index("measure")], row[titles.index("value")]) for row in rows)
    if len(rows) != 1:
        raise SourceError(f"The CSV has {len(rows)} rows under its header {', '.join(header)[:80]!r}. {_EXAMPLE}")
    return _figures_in(_cells(header, rows[0]))


def groups_from_csv(data: bytes, by: Sequence[str]) -> tuple[dict[str, str], dict[GroupKey, dict[str, str]]]:
    """The result of a GROUP BY, with a row for each group. The totals are of the measures that add up."""
    header, rows = _table(data)
    titles, wanted = [name.strip().lower() for name in header], [".".join(path_of(name)).lower() for name in by]
    if absent := [name for name in wanted if name not in titles]:
        raise SourceError(f"The CSV has no column {absent[0]} to group by. Its header is {', '.join(header)[:200]!r}.")
    table = [_cells(header, row) for row in rows]
    texts = [{name.strip().lower(): value.strip() for name, value in cells} for cells in table]
    if any(row[wanted[0]].lower() in ("total", "grand total", wanted[0]) for row in texts):
        raise SourceError("The CSV has a row of totals, or repeats its header. Give only a row for each group.")
    keys = map(key_of, zip(*(_key_values([row[name] for row in texts]) for name in wanted), strict=True))
    groups: dict[GroupKey, dict[str, str]] = {}
    for key, cells in zip(keys, table, strict=True):
        if key in groups:
            raise SourceError(f"The CSV has two rows for {spell(by, key)}. Name every column of its GROUP BY.")
        found = _figures_in(cell for cell in cells if cell[0].strip().lower() not in wanted)
        groups[key] = {name: wire.figure(name, value) for name, value in found.items()}
    measures = [_measure(name) for name, title in zip(header, titles, strict=True) if title and title not in wanted]
    adding = [name for name in measures if kind_of(name).adds]
    return {name: add(name, ["0", *(row[name] for row in groups.values())]) for name in adding}, groups


def _key_values(texts: list[str]) -> list[object]:
    """A column in which every value is a number, a time or a boolean holds those, as it would in a data file."""
    present = [text for text in texts if text not in _NULL_KEYS]
    for pattern, read in _KEY_TYPES.items():
        if all(re.fullmatch(pattern, text) for text in present):
            with suppress(ValueError):
                return [None if text in _NULL_KEYS else read(text) for text in texts]
    return [None if text in _NULL_KEYS else text for text in texts]


def _table(data: bytes) -> tuple[list[str], list[list[str]]]:
    try:
        lines = io.StringIO(decode(data), newline=None)
    except UnicodeError:
        raise SourceError("The CSV cannot be read as text. Save it as UTF-8.") from None
    text = "".join(line for line in lines if not _DECORATION.fullmatch(line.strip("\x1a").replace(";", "")))
    layout = layout_of(text, (), None, has_header=True)
    if layout is None:
        raise SourceError(f"The CSV is empty, so the command before it may have failed. {_EXAMPLE}")
    header, *rows = list(records(io.StringIO(text), layout.separator))[layout.skipped - 1 :]
    return header, [row for row in rows if "".join(row).strip()]


def _cells(header: list[str], row: list[str]) -> list[tuple[str, str]]:
    width = max(len(header), len(row))
    cells = zip(header + [""] * (width - len(header)), row + [None] * (width - len(row)), strict=True)
    pairs = [(name, value) for name, value in cells if name.strip() or (value or "").strip()]
    if any(value is None or not name.strip() for name, value in pairs):
        raise SourceError(f"The CSV's header and its row do not have the same fields. {_EXAMPLE}")
    return [(name, value or "") for name, value in pairs]


def _figures_in(cells: Iterable[tuple[str, str]]) -> dict[str, str]:
    return _figures((name, _without_null(_measure(name), value)) for name, value in cells)


def _without_null(measure: str, value: str) -> str:
    """SQL gives null for a sum over no rows. It never does for a count."""
    kind = kind_of(measure)
    is_null = value.strip().lower() in ("", "null", "\\n")
    if is_null and measure.startswith("distinct("):
        raise SourceError(f"{measure} has no value. {_EXAMPLE}")
    return "0" if is_null and kind.adds and not kind.counts else value


def _measure(name: str) -> str:
    """Databases change the case of a function's name, and call the row count by several."""
    name = name.strip().translate(_WIDE_BRACKETS)
    if counted := re.fullmatch(r"(?is)count\s*\(\s*distinct\s+(.+)\)", name):
        return f"distinct({counted[1]})"  # As a count it would be taken to add up.
    function, bracket, rest = name.partition("(")
    if name.lower().replace(" ", "") in _ROW_COUNTS:
        return "count"
    return function.strip().lower() + bracket + rest if function.strip().lower() in FUNCTIONS else name


def _figures(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    figures: dict[str, str] = {}
    for name, value in pairs:
        if (measure := _measure(name)) in figures:
            raise SourceError(f"{measure} is given twice. Give each figure a name of its own, such as sum(amount).")
        figures[measure] = value.strip()
    return figures
