"""Making the tables and views, and bringing those of an earlier release up to date."""

from hashlib import sha256
from importlib.resources import files
from pathlib import Path

import duckdb

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.store import derived
from tallystick_ledger.store.tables import tables
from tallystick_schemas import entries

LEDGER_FORMAT = 1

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
    found = facts(db)
    if int(found.get("format", 0)) > LEDGER_FORMAT:
        raise LedgerError(
            f"{path} has ledger format {found['format']}, and this release reads up to {LEDGER_FORMAT}. "
            "Nothing was changed. Upgrade Tallystick."
        )
    views = _views()
    # Field names stand for the tables here, as building the models' schemas would slow every command.
    fields = [list(model.model_fields) for model in entries.MODELS.values()]
    shape = sha256(repr((views, fields, derived.CREATE)).encode()).hexdigest()
    if found.get("shape") == shape and not force:
        return
    db.begin()
    db.execute(_FOUNDATION)
    for table in tables().values():
        present = db.execute(
            "select column_name from duckdb_columns() where schema_name = 'entry' and table_name = ?", [table.name]
        ).fetchall()
        for statement in table.create({name for (name,) in present}):
            db.execute(statement)
    derived.rebuild(db)
    db.execute(views)
    set_fact(db, "format", str(LEDGER_FORMAT))
    set_fact(db, "shape", shape)
    db.commit()


def _views() -> str:
    sources = sorted((files(__package__) / "views").iterdir(), key=lambda source: source.name)
    return "\n".join(source.read_text(encoding="utf-8") for source in sources if source.name.endswith(".sql"))
