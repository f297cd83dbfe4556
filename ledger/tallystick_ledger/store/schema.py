"""Making the tables and views, and bringing those of an earlier release up to date."""

from hashlib import sha256
from importlib.resources import files
from pathlib import Path

import duckdb

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.store import derived
from tallystick_ledger.store.tables import tables
from tallystick_schemas import formats

_FOUNDATION = """
create schema if not exists entry;
create schema if not exists derived;
create schema if not exists kept;
create table if not exists kept.facts (name varchar, value varchar);
create table if not exists kept.positions (name varchar, position bigint);
"""


def facts(db: duckdb.DuckDBPyConnection) -> dict[str, str]:
    try:
        return dict(db.execute("from kept.facts").fetchall())
    except duckdb.CatalogException:
        return {}


def set_fact(db: duckdb.DuckDBPyConnection, name: str, value: str) -> None:
    db.execute("delete from kept.facts where name = ?", [name])
    db.execute("insert into kept.facts values (?, ?)", [name, value])


def prepare(db: duckdb.DuckDBPyConnection, path: Path, *, force: bool = False) -> None:
    """In one transaction: new tables and columns, the upgrades, what is derived, the views, and last the stamp."""
    known, current = facts(db), formats.LEDGER.current
    formats.LEDGER.check(found := int(known.get("format", current)), path, LedgerError)
    views = _views()
    shape = sha256(repr((current, views, tables(), derived.CREATE)).encode()).hexdigest()
    if found == current and known.get("shape") == shape and not force:
        return
    db.begin()
    db.execute(_FOUNDATION)
    for table in tables().values():
        present = db.execute(
            "select column_name from duckdb_columns() where schema_name = 'entry' and table_name = ?", [table.name]
        ).fetchall()
        for statement in table.create({name for (name,) in present}):
            db.execute(statement)
    for statement in formats.LEDGER.statements(found):
        db.execute(statement)
    derived.rebuild(db)
    db.execute(views)
    set_fact(db, "format", str(current))
    set_fact(db, "shape", shape)
    db.commit()


def _views() -> str:
    sources = sorted((files(__package__) / "views").iterdir(), key=lambda source: source.name)
    return "\n".join(source.read_text(encoding="utf-8") for source in sources if source.name.endswith(".sql"))
