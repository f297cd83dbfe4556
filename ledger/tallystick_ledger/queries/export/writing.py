"""Bringing an export up to date. Each file is replaced whole, and the record of them last, so a kill is harmless."""

import fcntl
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import duckdb
import msgspec
from msgspec import Struct, field

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.queries.export.reading import WHOLE, Reader, View
from tallystick_schemas import formats
from tallystick_schemas.limits import MIB

# Spark, Hive and Athena skip a name that starts with an underscore.
_RECORD, _LOCK, _DRAFTS = "_export.json", "_export.lock", "_drafts"
_OURS = re.compile(rf"({WHOLE}|\d{{4}}-\d\d-\d\d)\.parquet")
_FROM_THE_START = "0001-01-01"


class _Record(Struct):
    format: int = formats.EXPORT.current
    through: int = 0
    past: str = ""
    views: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each view, the fingerprint of each file."""


class Exported(NamedTuple):
    views: int
    written: int
    kept: int


def export(reader: Reader, folder: Path) -> Exported:
    if folder.is_dir() and not (folder / _LOCK).exists() and not (folder / _RECORD).exists() and _has_tables(folder):
        raise LedgerError(
            f"{folder} holds Parquet files that are not an export's. Nothing was changed. Name a new folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / _LOCK).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (folder / _DRAFTS).mkdir(exist_ok=True)
        try:
            return _export(reader, folder, folder / _DRAFTS)
        finally:
            shutil.rmtree(folder / _DRAFTS)


def _export(reader: Reader, folder: Path, drafts: Path) -> Exported:
    old, through = _read_record(folder / _RECORD), reader.last_entry()
    new, written = _Record(through=through, past=reader.past(through)), 0
    is_continued = old.through <= through and old.past == reader.past(old.through)
    changed_from = reader.changed_from(old.through) if is_continued else _FROM_THE_START
    if not is_continued:
        (folder / _RECORD).unlink(missing_ok=True)
    for view in reader.views():
        place = folder / view.name
        place.mkdir(exist_ok=True)
        present = {path.stem for path in place.iterdir() if _OURS.fullmatch(path.name)}
        before = old.views.get(view.name, {}) if is_continued else {}
        first_day = changed_from if before and present >= before.keys() else _FROM_THE_START
        now = {day: fingerprint for day, fingerprint in before.items() if view.dated and day < first_day}
        # A view with no rows still has a file, which gives its columns.
        now = new.views[view.name] = now | reader.fingerprints(view, first_day) or {WHOLE: ""}
        for file in sorted(file for file in now if file not in present or now[file] != before.get(file)):
            _write(view, reader.lines(view, file) if now[file] else [], drafts).replace(place / f"{file}.parquet")
            written += 1
        for file in present - now.keys():
            (place / f"{file}.parquet").unlink()
    (drafts / _RECORD).write_bytes(msgspec.json.encode(new))
    (drafts / _RECORD).replace(folder / _RECORD)
    return Exported(len(new.views), written, sum(map(len, new.views.values())) - written)


def _has_tables(folder: Path) -> bool:
    return any(folder.glob("*/*.parquet"))


def _read_record(path: Path) -> _Record:
    try:
        document = msgspec.json.decode(path.read_bytes(), type=dict[str, object])
        if isinstance(found := document.get("format"), int):
            formats.EXPORT.check(found, path, LedgerError)
        return msgspec.convert(document, _Record)
    except (FileNotFoundError, msgspec.DecodeError):
        return _Record()


def _write(view: View, batches: Iterable[list[list[str]]], drafts: Path) -> Path:
    lines, draft = drafts / "rows", drafts / "table"
    with lines.open("w", encoding="utf-8") as file:
        for batch in batches:
            file.writelines(line + "\n" for (line,) in batch)
    settings: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "temp_directory": str(drafts),
        "threads": 1,
    }
    try:
        # An open file, since DuckDB would take a * or [ in the folder's name for a pattern.
        with duckdb.connect(config=settings) as db, lines.open("rb") as source:
            db.execute(
                "copy (from read_json($1, columns = $2, format = 'newline_delimited', maximum_object_size = $3)) "
                "to $4 (format parquet, compression zstd, row_group_size 32768)",
                [f"/dev/fd/{source.fileno()}", view.columns, 80 * MIB, str(draft)],
            )
    except duckdb.Error as error:
        raise LedgerError(
            f"{view.name} could not be written: {error} Check the free space, and run it again."
        ) from None
    return draft
