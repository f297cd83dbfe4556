"""Rows that spreadsheets, banks and `cat` add to the data. With one column there is no telling."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from tallystick.engines.duckdb import DuckDBScan
from tallystick.errors import SourceError
from tallystick.measuring.row_sql import literal
from tallystick.sources.files.options import Note

CHOICE = "Pass --odd-rows skip to leave them out, or --odd-rows keep if they are data."
TRAILER_LABEL = re.compile(
    r"(?i)[\W_]*(?:(?:file|batch)[ _-]?)?(?:trailer|trl?r|trl|tlr|footer|ftr|eof|end[ _]of[ _]file"
    r"|(?:total[ _])?(?:record|row)[ _]?count|total[ _](?:records|rows)|control[ _]totals?)(?:[ _]record)?[\W_]*"
)
RECORD_TYPE = re.compile(r"(?i)[TZ]|TR|ZZ+|9+|END|CTL|CONTROL")
"""Labels of a trailer that may as well be data."""

_TOTAL_ROW = r"(?i)\s*(grand |sub-?)?(totals?|sum|summe|gesamt)\s*:?\s*"


def tests(scan: DuckDBScan, folders: Collection[str]) -> dict[str, str]:
    """The SQL that finds each kind, in the columns that the files hold themselves."""
    names = [name for name in scan.fields(None) if name not in folders]
    if len(names) < 2:
        return {}
    cells = [f"{scan.field(None, name).data}::VARCHAR" for name in names]
    return {
        "empty": " AND ".join(f"coalesce({cell}, '') = ''" for cell in cells),
        "total": f"regexp_full_match({cells[0]}, {literal(_TOTAL_ROW)})",
        "header": " AND ".join(
            f"ltrim({cell}, chr(65279)) = {literal(name)}" for cell, name in zip(cells[:8], names, strict=False)
        ),
    }


def question(counts: Mapping[str, int], files: int, note: Note) -> None:
    if counts.get("header"):
        raise SourceError(f"{counts['header']} row(s) repeat the header, as when files are joined. {CHOICE}")
    if 0 < counts.get("total", 0) <= files:
        raise SourceError(f"A row starts with a word such as 'Total', and would be counted twice. {CHOICE}")
    if counts.get("empty"):
        note(f"{counts['empty']:,} row(s) have only empty fields, and are counted as rows of nulls. {CHOICE}")


def ends_in_trailer(rows: Sequence[Sequence[str]]) -> Literal["yes", "perhaps", "no"]:
    """From the last rows of a file."""
    *labels, label = [row[0].strip() for row in rows] or [""]
    if not rows or label in labels:
        return "no"
    if TRAILER_LABEL.fullmatch(re.sub(r"[0-9]+$", "", label)):
        return "yes"
    if not labels or len(rows[-1]) < 2 or not any(cell.strip().isdecimal() for cell in rows[-1][1:]):
        return "no"
    is_another_type = len(set(labels)) == 1 < len(labels) and RECORD_TYPE.fullmatch(label)
    is_no_number = all(map(str.isdecimal, labels)) and label.replace(" ", "").isalpha()
    return "perhaps" if is_another_type or (is_no_number and not re.fullmatch(_TOTAL_ROW, label)) else "no"


def stands_apart(last: Sequence[str], before: Sequence[str]) -> bool:
    """Whether the last row of a file can be its trailer: it has a label, or other fields than the row before it."""
    label = last[0].strip()
    if len(last) == len(before) and label == before[0].strip():
        return False
    is_labelled = any(re.fullmatch(pattern, label) for pattern in (TRAILER_LABEL, RECORD_TYPE, _TOTAL_ROW))
    return is_labelled or _numbers_in(last) != _numbers_in(before)


def _numbers_in(row: Sequence[str]) -> list[bool]:
    return [bool(re.fullmatch(r"\W*\d[\d\W]*", cell)) for cell in row]
