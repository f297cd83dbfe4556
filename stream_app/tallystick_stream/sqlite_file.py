"""Opening a SQLite file at today's format, and filling it quickly."""

import sqlite3
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path

from tallystick_schemas.formats import Format, NewerFormat

_ROWS_IN_A_STEP = 100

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


def insert(db: sqlite3.Connection, statement: str, rows: Iterable[tuple[object, ...]]) -> None:
    """`statement` has `{}` for the rows. Many go in each step, since sqlite3 lets go of the interpreter at each."""
    left = iter(rows)
    while some := list(islice(left, _ROWS_IN_A_STEP)):
        marks = f"({','.join('?' * len(some[0]))})"
        if len(some) == _ROWS_IN_A_STEP:
            db.execute(statement.format(",".join([marks] * len(some))), [*chain.from_iterable(some)])
        else:
            db.executemany(statement.format(marks), some)


def delete(path: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def is_damage(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _stamp(db: sqlite3.Connection) -> int:
    return int(db.execute("pragma user_version").fetchone()[0])
