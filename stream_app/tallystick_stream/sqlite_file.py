"""Opening a SQLite file at today's format."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

from tallystick_schemas.formats import Format, NewerFormat

blob = bytearray
"""For a parameter of a hot statement. Given bytes, sqlite3 searches for an adapter, which costs more than this copy."""


def connect(
    path: Path, form: Format, create: Sequence[str], *, wait: float = 5, refusal: type[Exception] = NewerFormat
) -> sqlite3.Connection:
    """A new file gets `create`, and an older one its upgrades, in one transaction with the stamp."""
    db = sqlite3.connect(path, wait, isolation_level=None, check_same_thread=False)
    try:
        if _stamp(db) != form.current:
            db.execute("begin immediate")
            with db:
                form.check(found := _stamp(db), path, refusal)
                for statement in form.statements(found) if found else create:
                    db.execute(statement)
                db.execute(f"pragma user_version = {form.current}")
    except BaseException:
        db.close()
        raise
    return db


def delete(path: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def is_damage(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _stamp(db: sqlite3.Connection) -> int:
    return int(db.execute("pragma user_version").fetchone()[0])
