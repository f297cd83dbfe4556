"""From what the user typed to the data files that it means."""

import codecs
import glob
import gzip
import io
import re
import shutil
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal, NamedTuple, TextIO

from tallystick.errors import SourceError
from tallystick_schemas.text import encoding_of

Format = Literal["csv", "parquet", "json"]

_BY_SUFFIX: dict[str, Format] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "csv"),
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
}
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an old Excel workbook",
    b"Obj\x01": "an Avro file",
    b"ARROW1": "an Arrow file",
    b"ORC\x11": "an ORC file",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"BZh9": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"%PDF-": "a PDF",
    b"PARE\x15": "encrypted Parquet",
}
_TABLE_LOGS = ("_delta_log", ".hoodie", "metadata/version-hint.text")
_BESIDE_THE_DATA = (".info", ".crc", ".md", ".md5", ".sha256")
_GZIP = b"\x1f\x8b"
_JSON_START = re.compile(rb'\s*(\{\s*["}]|\[\s*[{\]])')
_NOT_ASCII = bytes([0, *range(128, 256)])
_BLOCK_BYTES = 256 * 1024
_END_BYTES = 16 * 1024


class Survey(NamedTuple):
    encoding: str
    end: str
    """The last lines."""
    is_whole: bool
    """The end is all there is."""


def data_files(names: Sequence[str], scratch: Path) -> list[Path]:
    """Files, folders and globs. A file that is named twice counts once."""
    found: dict[Path, Path] = {}
    for name in names:
        if name == "-":
            with (scratch / "standard input").open("wb") as copy:
                shutil.copyfileobj(sys.stdin.buffer, copy)
            matches = [scratch / "standard input"]
        elif Path(name).exists():
            matches = [_readable_twice(Path(name), scratch)]
        else:
            matches = [Path(match) for match in sorted(glob.glob(name, recursive=True))]  # noqa: PTH207
            typed = Path(name).parts
            matches = [match for match in matches if all(part in typed or _is_data(part) for part in match.parts)]
        files = [file for match in matches for file in (_in_folder(match) if match.is_dir() else [match])]
        if not files:
            raise SourceError(f"{name} holds no data files." if matches else f"There is no file {name}.")
        found |= {file.resolve(): file for file in files}
    return list(found.values())


def format_of(files: Sequence[Path]) -> Format:
    formats = {found: file for file in files if (found := _format(file))}
    if len(formats) > 1:
        kinds = " and ".join(f"{file} is {found}" for found, file in formats.items())
        raise SourceError(f"The files are of different formats: {kinds}. Name those of one, as in 'FOLDER/*.csv'.")
    return next(iter(formats), "csv")


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(path) if is_gzip(path) else path.open("rb") as file:
            yield file  # type: ignore[misc]
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise SourceError(f"{path} is cut short or damaged, and cannot be unpacked. Fetch it again.") from None


@contextmanager
def open_text(path: Path, encoding: str, errors: str = "strict") -> Iterator[TextIO]:
    with open_bytes(path) as file:
        yield io.TextIOWrapper(file, encoding, errors, newline="")


def is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == _GZIP


def survey(path: Path, encoding: str | None = None) -> Survey:
    """One quick pass. ASCII fits most encodings, so the first block with anything else is the one that tells."""
    with open_bytes(path) as file:
        start = telling = end = file.read(_BLOCK_BYTES)
        while block := file.read(_BLOCK_BYTES):
            telling += block if telling.isascii() and not block.isascii() else b""
            end = end[-_END_BYTES:] + block
    try:
        encoding = encoding or encoding_of(telling)
    except UnicodeError:
        raise SourceError(f"{path} is not text. Give CSV, Parquet or JSON lines, or name its --encoding.") from None
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    is_whole = len(start) <= _END_BYTES
    # The first bytes say in which order the others come.
    text = decoder.decode(start if is_whole else start[:4] + end[-_END_BYTES:])
    return Survey(encoding, text, is_whole)


def _format(path: Path) -> Format | None:
    """By its content first. None for an empty file, which engines write for an empty partition."""
    with open_bytes(path) as file:
        start = file.read(4096)
    if start.startswith(b"PAR1"):
        return "parquet"
    for magic, what in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise SourceError(f"{path} is {what}. Give CSV, Parquet or JSON lines, plain or gzipped.")
    if not start and path.suffix not in (".parquet", ".parq", ".pq"):
        return None
    looks_like_json = _JSON_START.match(start.translate(None, _NOT_ASCII))
    return "json" if looks_like_json else _BY_SUFFIX.get(Path(path.name.lower().removesuffix(".gz")).suffix, "csv")


def _readable_twice(path: Path, scratch: Path) -> Path:
    """A pipe, as from `<(command)`, is copied."""
    if path.is_file() or path.is_dir():
        return path
    copy = scratch / f"pipe {path.name}"
    with path.open("rb") as source, copy.open("wb") as target:
        shutil.copyfileobj(source, target)
    return copy


def _is_data(name: str) -> bool:
    """As in Hadoop, a name that starts with a dot or an underscore is not data."""
    is_hidden = name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)
    return not is_hidden and not name.endswith(_BESIDE_THE_DATA)


def _in_folder(folder: Path) -> Iterator[Path]:
    if any((folder / log).exists() for log in _TABLE_LOGS) or any(folder.glob("metadata/*.metadata.json")):
        raise SourceError(
            f"{folder} is a Delta, Hudi or Iceberg table, whose files hold deleted rows too. "
            "Name a Delta or Iceberg table by itself. Read a Hudi table with Spark, and measure that frame."
        )
    for path in sorted(folder.iterdir()):
        if _is_data(path.name):
            yield from _in_folder(path) if path.is_dir() else [path]
