"""CSV files as text in every column, so that no digit is lost to a guessed type."""

import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tallystick.errors import ColumnNotFound, SourceError
from tallystick.measuring.row_sql import literal, quoted
from tallystick.sources.files import odd_rows
from tallystick.sources.files.csv_layout import (
    Layout,
    is_blank,
    layout_of,
    looks_like_data,
    records,
    without_backslashes,
)
from tallystick.sources.files.finding import Survey, is_gzip, open_text, survey
from tallystick.sources.files.options import Note, Options
from tallystick.sources.files.parts import FILE, Part, folder_values, path_list

_SAMPLE_CHARACTERS = 256 * 1024
_LONGEST_LINE_BYTES = 16 * 1024 * 1024
_READ_BY_DUCKDB = ("ascii", "utf-8", "utf-8-sig")
# Python's parser gives the same for `""` as for nothing, so this goes through it instead. No text holds it.
_EMPTY_TEXT = "\ud800"


class CsvFile(NamedTuple):
    path: Path
    encoding: str
    layout: Layout
    folders: Mapping[str, str | None]
    """The wanted columns that only its folders name."""
    has_trailer: bool = False

    @property
    def is_plain(self) -> bool:
        """DuckDB can read it as it is, unless something further down is wrong."""
        layout = self.layout
        is_tidy = len(layout.columns) > 1 and layout.skipped == layout.has_header and not layout.is_padded
        return is_tidy and self.encoding in _READ_BY_DUCKDB and not self.has_trailer


class Copy(NamedTuple):
    of: CsvFile
    file: CsvFile
    trailer: list[str]


def inspect(path: Path, wanted: Collection[str], options: Options, note: Note) -> CsvFile | None:
    """None for a file with nothing in it."""
    found = survey(path, options.csv.encoding)
    if found.encoding == "cp1252" and not options.csv.encoding:
        note(f"{path} is not UTF-8, so it is read as Windows-1252. If that is wrong, name its --encoding.")
    with open_text(path, found.encoding, "replace") as text:
        sample = text.read(_SAMPLE_CHARACTERS)
    if "\0" in sample.rstrip("\0"):
        raise SourceError(f"{path} is not text. Give CSV, Parquet or JSON lines, or name its --encoding.")
    folders = {key: value for key, value in folder_values(path).items() if key in wanted}
    stored = [name for name in wanted if name not in folders]
    layout = layout_of(sample, stored, options.csv.separator, has_header=options.csv.has_header)
    if layout is None:
        return None
    if layout.titles:
        note(f"{path}: left out {len(layout.titles)} line(s) above the header, from {layout.titles[0][:60]!r}.")
    if layout.has_header and looks_like_data(layout.columns):
        note(
            f"{path}: the first row is taken for the header, though it holds a number. If it is data, pass --no-header."
        )
    _check_columns(path, layout.columns, stored)
    folders = {key: value for key, value in folders.items() if key.lower() not in map(str.lower, layout.columns)}
    has_trailer = options.has_trailer or _leaves_out_trailer(path, _last_rows(found, layout), options, note)
    return CsvFile(path, found.encoding, layout, folders, has_trailer)


def tidied(file: CsvFile, copy: Path, options: Options, note: Note) -> Copy:
    """A copy that DuckDB can read. Python's parser forgives more, and can name the line where it cannot."""
    trailer: list[str] = []
    try:
        with open_text(file.path, file.encoding) as source, copy.open("w", encoding="utf-8", newline="") as target:
            numbered = _numbered(file, _with_doubled_quotes(file, source, options, note))
            numbered = _before_trailer(file, numbered, trailer) if file.has_trailer else numbered
            target.writelines(map(_line, _rows(file, numbered, options, note)))
    except UnicodeError as error:
        raise SourceError(f"{file.path} is not in {file.encoding}: {error}. Name its --encoding.") from None
    layout = file.layout._replace(separator=",", skipped=0, is_padded=False)
    return Copy(file, CsvFile(copy, "utf-8", layout, file.folders), trailer)


def parts(files: Sequence[CsvFile]) -> list[Part]:
    groups: dict[tuple[Layout, bool, tuple[str, ...]], list[CsvFile]] = {}
    for file in files:
        groups.setdefault((file.layout._replace(titles=()), is_gzip(file.path), tuple(file.folders)), []).append(file)
    return [_part(files, layout, packed, keys) for (layout, packed, keys), files in groups.items()]


def _part(files: Sequence[CsvFile], layout: Layout, packed: bool, keys: Sequence[str]) -> Part:
    types = ", ".join(f"c{index}: 'VARCHAR'" for index in range(len(layout.columns)))
    source = (
        f"read_csv({path_list([file.path for file in files])}, auto_detect = false, columns = {{{types}}}, "
        f"delim = {literal(layout.separator)}, quote = '\"', escape = '\"', header = {bool(layout.skipped)}, "
        f"compression = '{'gzip' if packed else 'none'}', strict_mode = true, hive_partitioning = false, "
        f"allow_quoted_nulls = false, max_line_size = {_LONGEST_LINE_BYTES}, filename = {literal(FILE)})"
    )
    if keys:
        rows = ([str(file.path.absolute()), *file.folders.values()] for file in files)
        values = ", ".join(f"({', '.join('NULL::VARCHAR' if v is None else literal(v) for v in row)})" for row in rows)
        source += f" JOIN (VALUES {values}) AS folders({quoted(FILE)}) USING ({quoted(FILE)})"
    names = [f"{name}_{i + 1}" if name in layout.columns[:i] else name for i, name in enumerate(layout.columns)]
    return Part(f"SELECT * EXCLUDE ({quoted(FILE)}) FROM {source}", [*names, *keys])


def _last_rows(found: Survey, layout: Layout) -> list[list[str]]:
    """The first line of the end may be a piece of one."""
    rows = records(io.StringIO(found.end, newline=""), layout.separator, is_padded=True)
    return [row for row in islice(rows, layout.skipped if found.is_whole else 1, None) if not is_blank(row)]


def _leaves_out_trailer(path: Path, rows: Sequence[Sequence[str]], options: Options, note: Note) -> bool:
    answer = "no" if options.odd_rows == "keep" else odd_rows.ends_in_trailer(rows)
    if answer == "no" or (answer == "yes" and options.odd_rows == "skip"):
        return answer == "yes"
    ending = f"{path} ends in {','.join(rows[-1])[:60]!r}"
    if answer == "perhaps":
        note(f"{ending}, which is counted as data. If it is a trailer, pass --trailer. If not, --odd-rows keep.")
        return False
    raise SourceError(
        f"{ending}, which looks like a trailer. Pass --trailer to check the file against it, "
        "--odd-rows skip to leave it out, or --odd-rows keep if it is data."
    )


def _with_doubled_quotes(file: CsvFile, lines: Iterable[str], options: Options, note: Note) -> Iterator[str]:
    separator = file.layout.separator
    if options.csv.has_backslashes:
        yield from without_backslashes(lines, separator)
        return
    escaped = re.compile(rf'\\"(?:[^"\r\n{re.escape(separator)}]|"[\r\n{re.escape(separator)}])')
    for line in lines:
        if '\\"' in line and escaped.search(line):
            note(f"{file.path} has a backslash before a quote. If it is an escape, as in Spark, pass --backslashes.")
        yield line


_Numbered = Iterator[tuple[int, list[str]]]


def _numbered(file: CsvFile, source: Iterable[str]) -> _Numbered:
    """The records after the header, each with the number of its last line."""
    layout = file.layout
    lines = _Lines(source, layout.separator)
    for row in islice(records(lines, layout.separator, is_padded=layout.is_padded), layout.skipped, None):
        if lines.ran_out:
            raise SourceError(f"{file.path} ends inside a quoted value. It is cut short, or a quote is not closed.")
        yield lines.count, row


def _before_trailer(file: CsvFile, numbered: _Numbered, trailer: list[str]) -> _Numbered:
    """Puts the last record that is not blank in `trailer`."""
    held: list[tuple[int, list[str]]] = []
    before: list[str] = []
    for number, row in numbered:
        if "".join(row).strip(f" \t\x1a{_EMPTY_TEXT}"):
            yield from held
            held, before, trailer[:] = [], trailer[:], [cell.replace(_EMPTY_TEXT, "") for cell in row]
        held.append((number, row))
    if not trailer or not odd_rows.stands_apart(trailer, before):
        raise SourceError(f"{file.path} does not end in a trailer, so it may be cut short. Fetch it again.")


def _rows(file: CsvFile, numbered: _Numbered, options: Options, note: Note) -> Iterator[list[str]]:
    width, blanks = len(file.layout.columns), 0
    for number, row in numbered:
        if not row or (width > 1 and (is_blank(row) or row == [_EMPTY_TEXT])):
            blanks += 1
            continue
        if width == 1:  # Engines write a lone null as an empty line.
            yield from [[""]] * blanks
        blanks = 0
        # Some programs end each line with a separator, which the header may lack or have alone.
        if len(row) == width - 1 and file.layout.columns[-1] == f"column{width}":
            row.append("")
        if len(row) < width or "".join(row[width:]).replace(_EMPTY_TEXT, "").strip():
            shown = file.layout.separator.join(row).replace(_EMPTY_TEXT, "")[:80]
            raise SourceError(
                f"{file.path}, line {number}: {len(row)} field(s) where the header has {width}, with "
                f"{file.layout.separator!r} as the separator: {shown!r}. "
                "Mend or remove the line, or pass --separator. If it is a last line of totals, pass --trailer."
            )
        yield row[:width]
    if width == 1 and blanks and options.odd_rows == "keep":
        yield from [[""]] * blanks
    elif width == 1 and blanks and not options.odd_rows:
        note(
            f"{file.path}: {blanks} empty line(s) at the end are not counted, though in one column they may be nulls. "
            "To count them, pass --odd-rows keep."
        )


def _line(row: Sequence[str]) -> str:
    cells = ('""' if cell == _EMPTY_TEXT else cell and '"' + cell.replace('"', '""') + '"' for cell in row)
    return ",".join(cells).replace(_EMPTY_TEXT, '""') + "\n"


class _Lines:
    """A record that arrives after the lines ran out was never closed."""

    def __init__(self, source: Iterable[str], separator: str) -> None:
        self._source, self.count, self.ran_out = source, 0, False
        between = re.escape(separator)
        self._empty_text = re.compile(rf'((?:^|{between}) *)""(?=[{between}\r\n]|$)')

    def __iter__(self) -> Iterator[str]:
        for self.count, line in enumerate(self._source, start=1):  # noqa: B020
            yield self._empty_text.sub(rf"\1{_EMPTY_TEXT}", line) if '""' in line else line
        self.ran_out = True


def _check_columns(path: Path, columns: Sequence[str], wanted: Collection[str]) -> None:
    """A file without the column would otherwise add nulls, and a total that looks whole."""
    lowered = [name.lower() for name in columns]
    for name in wanted:
        found = columns.count(name) or lowered.count(name.lower())
        if not found:
            raise ColumnNotFound(f"{path}: {ColumnNotFound.among(name, columns)}")
        if found > 1:
            raise SourceError(f"{path} has {found} columns named {name!r}. Rename all but one.")
