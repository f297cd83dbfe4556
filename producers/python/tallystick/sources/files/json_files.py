"""JSON lines as a table of text. DuckDB would read each number through a float, and lose digits."""

import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from tallystick.errors import ColumnNotFound, SourceError
from tallystick.measuring.names import path_of
from tallystick.measuring.texts import hashed_text
from tallystick.sources.files.finding import open_text, survey
from tallystick.sources.files.parts import Part, folder_values, path_list
from tallystick_schemas import framing

Decode = Callable[[str], Any]

_decode = msgspec.json.Decoder(float_hook=str).decode
_decode_exactly = msgspec.json.Decoder(float_hook=Decimal).decode
_encode = msgspec.json.Encoder(decimal_format="number").encode
# Python's and pandas' writers put these where JSON has no word. Strings are matched so that they are left alone.
_NOT_FINITE = re.compile(r'("(?:[^"\\]|\\.)*")|(NaN)|(-?Infinity)')
_ABSENT = object()

NO_COLUMNS = ["no columns"]


def part(files: Sequence[Path], references: Sequence[str], scratch: Path, documents: set[str] | None = None) -> Part:
    """A column for each reference, under the reference's own name. `*` brings every top-level key.

    documents: if given, objects and arrays are kept as JSON, and it gains the columns that hold any.
    """
    keys = (
        list(dict.fromkeys(key for path in files for record in _records(path) for key in record))
        if "*" in references
        else []
    )
    columns = list(dict.fromkeys([*keys, *(name for name in references if name != "*")]))
    paths = [(column, path_of(column)) for column in columns]
    unseen, available = set(columns), dict[str, None]()
    with (scratch / "records.jsonl").open("wb") as copy:
        for record in _with_folders(files, references, _decode if documents is None else _decode_exactly):
            values = [record[column] if column in record else _reach(record, path) for column, path in paths]
            if unseen:
                unseen -= {column for column, value in zip(columns, values, strict=True) if value is not _ABSENT}
                available |= dict.fromkeys(record) if len(available) < 100 else {}
            if documents is not None:
                documents.update(c for c, value in zip(columns, values, strict=True) if type(value) in (dict, list))
                values = [_encode(v).decode() if type(v) in (dict, list, Decimal) else v for v in values]
            copy.write(_encode({"v": [_text(value) for value in values]}) + b"\n")
    if unseen and available:
        raise ColumnNotFound.among(min(unseen), list(available))
    names = [f"v[{index + 1}]" for index in range(len(columns))]
    return Part(
        f"SELECT {', '.join(names) or 'v'} FROM read_json({path_list([scratch / 'records.jsonl'])}, "
        "format = 'newline_delimited', columns = {v: 'VARCHAR[]'}, hive_partitioning = false)",
        columns or NO_COLUMNS,
    )


def _with_folders(files: Sequence[Path], references: Sequence[str], decode: Decode) -> Iterator[dict[str, Any]]:
    for path in files:
        folders = {key: value for key, value in folder_values(path).items() if key in references}
        records = _records(path, decode)
        yield from (folders | record for record in records) if folders else records


def _reach(value: Any, path: Sequence[str]) -> Any:
    for key in path:
        if not isinstance(value, dict) or key not in value:
            return _ABSENT
        value = value[key]
    return value


def _text(value: Any) -> str | None:
    return None if value is None or value is _ABSENT else value if type(value) is str else hashed_text(value)


def _records(path: Path, decode: Decode = _decode) -> Iterator[dict[str, Any]]:
    try:
        for place, text in _texts(path):
            try:
                value = _parse(text, decode)
            except (ValueError, msgspec.DecodeError, RecursionError) as error:
                raise SourceError(f"{path}, {place}: {error}. Each line must hold one JSON object.") from None
            for record in value if isinstance(value, list) else [value]:
                if not isinstance(record, dict):
                    raise SourceError(f"{path}, {place}: {text[:60]!r} is not an object, so it is not a row.")
                yield record
    except UnicodeError:
        raise SourceError(f"{path} is in more than one encoding. Save it as UTF-8.") from None


def _texts(path: Path) -> Iterator[tuple[str, str]]:
    """Line by line, unless the first line is not whole, as in an array or in indented objects."""
    with open_text(path, survey(path).encoding) as file:
        is_first = True
        for number, raw in enumerate(file, start=1):
            if not (line := raw.strip(" \t\r\n\x1a\x1e\ufeff")):
                continue
            if is_first and not _is_whole(line):
                pieces = framing.split((raw + file.read()).encode())
                yield from ((f"record {index}", piece.decode()) for index, piece in enumerate(pieces, start=1))
                return
            is_first = False
            yield f"line {number}", line


def _is_whole(line: str) -> bool:
    return line[-1] in "}]" and line[0] + line[-1] != "[}"


def _parse(text: str, decode: Decode) -> Any:
    try:
        return decode(text)
    except msgspec.DecodeError:
        return decode(_NOT_FINITE.sub(lambda match: match[1] or ("null" if match[2] else f'"{match[3]}"'), text))
