"""The DuckDB file as a file: connecting to it, making it, copying it, and telling when it is damaged."""

import os
import re
from pathlib import Path

import duckdb

from tallystick.measuring.row_sql import literal
from tallystick_ledger.store import schema
from tallystick_ledger.store.folder import sync

_STORAGE = "v2.0.0"
_SUFFIXES = ("", ".wal", ".wal.checkpoint", ".wal.recovery")
# DuckDB gives these no class of their own.
_DAMAGE = re.compile(
    r"Corrupt database file|Serialization Error"
    r"|IO Error: (Corrupt|Could not read enough bytes|The file .* is not a valid DuckDB|Failure while replaying WAL)"
)


def is_damage(error: Exception) -> bool:
    return _DAMAGE.match(str(error)) is not None


def connect(path: Path) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(
        path,
        config={
            # Nothing is fetched or loaded at run time, and a query cannot see Python's variables.
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "memory_limit": os.environ.get("TALLYSTICK_MEMORY", "256MB"),
            "allocator_bulk_deallocation_flush_threshold": "128MB",
            "max_temp_directory_size": "4GB",
            "max_vacuum_tasks": 0,  # Until the ledger is known not to be bulky.
            "storage_compatibility_version": _STORAGE,
        },
    )
    draft = str(draft_of(path))
    db.execute(f"set allowed_paths = [{', '.join(literal(draft + suffix) for suffix in _SUFFIXES)}]")
    # Read-only is not enough: without this, a query could read and write any file.
    db.execute("set global timezone = 'UTC'; set enable_external_access = false")
    return db


def draft_of(path: Path) -> Path:
    return path.absolute().with_name(path.name + ".new")


def create(path: Path) -> None:
    """A full disk half way through would leave a file that never opens, so it gets its name only when whole."""
    remove(draft := draft_of(path))
    with connect(draft) as db:
        schema.prepare(db, path)
        db.execute("checkpoint")
    put_in_place(draft, path)


def copy(db: duckdb.DuckDBPyConnection, draft: Path) -> None:
    """Neither file has anything in its log afterwards."""
    ((name,),) = db.execute("select current_database()").fetchall()
    db.execute(f"checkpoint; attach {literal(str(draft))} as draft (storage_version '{_STORAGE}')")
    try:
        db.execute(f'copy from database "{name}" to draft; checkpoint draft')
    finally:
        db.execute("detach draft")


def put_in_place(draft: Path, path: Path) -> None:
    draft.rename(path)
    sync(path.parent)


def remove(draft: Path) -> None:
    for suffix in _SUFFIXES:
        Path(f"{draft}{suffix}").unlink(missing_ok=True)
