"""CSV files as one relation in which every column is text, so that no digit is lost to a guessed type."""

import csv
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tallystick.engines.duckdb import quoted
from tallystick.errors import ColumnNotFound, SourceError
from tallystick.sources.files.csv_layout import Layout, is_blank, layout_of, looks_like_data, records
from tallystick.sources.files.finding import is_gzip, open_text, unicode_encoding

_SAMPLE_CHARACTERS = 256 * 1024
_LONGEST_LINE_BYTES = 16 * 1024 * 1024


class CsvOptions(NamedTuple):
    separator: str | None = None
    has_header: bool = True
    encoding: str | None = None


class CsvFile(NamedTuple):
    path: Path
    encoding: str
    layout: Layout
    is_plain: bool
    """DuckDB can read it as it is, unless something further down is wrong."""


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def path_list(paths: Sequence[Path]) -> str:
    """DuckDB takes every path for a glob."""
    return "[" + ", ".join(literal(re.sub(r"([*?\[])", r"[\1]", str(path.absolute()))) for path in paths) + "]"


def inspect(path: Path, wanted: Collection[str], options: CsvOptions, note: Callable[[str], None]) -> CsvFile | None:
    """None for a file with nothing in it."""
    encoding = options.encoding or unicode_encoding(path)
    with open_text(path, encoding, "replace") as text:
        sample = text.read(_SAMPLE_CHARACTERS)
    if "\ufffd" in sample and not options.encoding:
        encoding = _working_encoding(path, encoding, note)
        with open_text(path, encoding, "replace") as text:
            sample = text.read(_SAMPLE_CHARACTERS)
    if "\0" in sample.rstrip("\0"):
        raise SourceError(f"{path} is not text. Give CSV, Parquet or JSON lines, or name its --encoding.")
    layout = layout_of(sample, wanted, options.separator, has_header=options.has_header)
    if layout is None:
        return None
    if layout.titles:
        note(f"{path}: left out {len(layout.titles)} line(s) above the header, from {layout.titles[0][:60]!r}.")
    if options.has_header and looks_like_data(layout.columns):
        note(
            f"{path}: the first row is taken for the header, though it holds a number. If it is data, pass --no-header."
        )
    _check_columns(path, layout.columns, wanted)
    is_tidy = (
        len(layout.columns) > 1 and layout.skipped == options.has_header and f"{layout.separator} " not in sample[:2000]
    )
    return CsvFile(path, encoding, layout, encoding == "utf-8-sig" and is_tidy)


def tidied(file: CsvFile, copy: Path, options: CsvOptions, note: Callable[[str], None]) -> CsvFile:
    """A copy that DuckDB can read. Python's parser forgives more, and can name the line where it cannot."""
    encoding = options.encoding or _working_encoding(file.path, file.encoding, note)
    try:
        with open_text(file.path, encoding) as source, copy.open("w", encoding="utf-8", newline="") as target:
            csv.writer(target, lineterminator="\n").writerows(_rows(file, source, note))
    except UnicodeError as error:
        raise SourceError(f"{file.path} is not in {encoding}: {error}. Name its --encoding.") from None
    return CsvFile(copy, "utf-8", file.layout._replace(separator=",", skipped=0), True)


def select(files: Sequence[CsvFile]) -> str:
    groups: dict[tuple[Layout, bool], list[Path]] = {}
    for file in files:
        groups.setdefault((file.layout._replace(titles=()), is_gzip(file.path)), []).append(file.path)
    return " UNION ALL BY NAME ".join(_select(paths, layout, packed) for (layout, packed), paths in groups.items())


def unique_names(columns: Sequence[str]) -> list[str]:
    lowered = [name.lower() for name in columns]
    return [name if name.lower() not in lowered[:i] else f"{name}_{i + 1}" for i, name in enumerate(columns)]


def _select(paths: Sequence[Path], layout: Layout, packed: bool) -> str:
    types = ", ".join(f"c{index}: 'VARCHAR'" for index in range(len(layout.columns)))
    names = ", ".join(f"c{index} AS {quoted(name)}" for index, name in enumerate(unique_names(layout.columns)))
    return (
        f"SELECT {names} FROM read_csv({path_list(paths)}, auto_detect = false, columns = {{{types}}}, "
        f"delim = {literal(layout.separator)}, quote = '\"', escape = '\"', header = {bool(layout.skipped)}, "
        f"compression = '{'gzip' if packed else 'none'}', strict_mode = true, hive_partitioning = false, "
        f"max_line_size = {_LONGEST_LINE_BYTES})"
    )


def _rows(file: CsvFile, source: Iterator[str], note: Callable[[str], None]) -> Iterator[list[str]]:
    lines = _Lines(source)
    width, blanks = len(file.layout.columns), 0
    for row in islice(records(lines, file.layout.separator), file.layout.skipped, None):
        if lines.ran_out:
            raise SourceError(f"{file.path} ends inside a quoted value. It is cut short, or a quote is not closed.")
        if is_blank(row) and (width > 1 or not row):
            blanks += 1
            continue
        if width == 1:  # Engines write a lone null as an empty line.
            yield from [[""]] * blanks
        blanks = 0
        # Some programs end each line with a separator, which the header may lack or have alone.
        if len(row) == width - 1 and file.layout.columns[-1] == f"column{width}":
            row.append("")
        if len(row) < width or "".join(row[width:]).strip():
            raise SourceError(
                f"{file.path}, line {lines.count}: {len(row)} field(s) where the header has {width}, with "
                f"{file.layout.separator!r} as the separator: {file.layout.separator.join(row)[:80]!r}. "
                "Mend or remove the line, or pass --separator."
            )
        yield row[:width]
    if width == 1 and blanks:
        note(f"{file.path}: {blanks} empty line(s) at the end are not counted, though in one column they may be nulls.")


class _Lines:
    """A record that arrives after the lines ran out was never closed."""

    def __init__(self, source: Iterator[str]) -> None:
        self._source, self.count, self.ran_out = source, 0, False

    def __iter__(self) -> Iterator[str]:
        for self.count, line in enumerate(self._source, start=1):  # noqa: B020
            yield line
        self.ran_out = True


def _working_encoding(path: Path, encoding: str, note: Callable[[str], None]) -> str:
    try:
        with open_text(path, encoding) as text:
            while text.read(_SAMPLE_CHARACTERS):
                pass
    except UnicodeError:
        if encoding != "utf-8-sig":
            raise SourceError(f"{path} starts as {encoding} and does not go on so. Name its --encoding.") from None
        note(f"{path} is not UTF-8, so it is read as Windows-1252. If that is wrong, name its --encoding.")
        return "cp1252"
    return encoding


def _check_columns(path: Path, columns: Sequence[str], wanted: Collection[str]) -> None:
    """A file without the column would otherwise add nulls, and a total that looks whole."""
    lowered = [name.lower() for name in columns]
    for name in wanted:
        if name.lower() not in lowered:
            raise ColumnNotFound(f"{path}: {ColumnNotFound.among(name, columns)}")
        if lowered.count(name.lower()) > 1:
            raise SourceError(f"{path} has {lowered.count(name.lower())} columns named {name!r}. Rename all but one.")
