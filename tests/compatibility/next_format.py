"""A made-up next release, in which every kind of stored thing has changed. It takes the command's arguments.

With KILL_AT set, it is killed just after it has run a statement that holds that text.
"""

import os
import signal
import sqlite3
from typing import NamedTuple

import duckdb

from tallystick_schemas import formats
from tallystick_schemas.formats import Upgrade


def _counted_once(table):
    """Run twice, or left half done, it fails or gives another count."""
    return [
        f"create table {table} (step integer)",
        f"insert into {table} values (1)",
        f"insert into {table} values (2)",
    ]


class _Killing(NamedTuple):
    db: duckdb.DuckDBPyConnection

    def execute(self, sql, *params):
        result = self.db.execute(sql, *params)
        _kill_if_due(sql)
        return result

    def __getattr__(self, name):
        return getattr(self.db, name)


class _KillingSqlite(sqlite3.Connection):
    def execute(self, sql, *params):
        result = super().execute(sql, *params)
        _kill_if_due(sql)
        return result


def _kill_if_due(sql):
    if os.environ["KILL_AT"] in sql:
        os.kill(os.getpid(), signal.SIGKILL)


def main():
    formats.ENTRY.upgrades.append(Upgrade("only additions"))
    formats.MESSAGE.upgrades.append(Upgrade("only additions"))
    formats.LEDGER.upgrades.append(
        Upgrade("a column and a table", ["alter table entry.seal add column mood varchar", *_counted_once("kept.next")])
    )
    formats.STATE.upgrades.append(Upgrade("a table", _counted_once("next_state")))
    formats.LOG.upgrades.append(Upgrade("a table", _counted_once("next_log")))

    # Only now, since these read the formats as they are imported.
    from tallystick_ledger import cli
    from tallystick_ledger.store import schema

    if "KILL_AT" in os.environ:
        prepare, connect = schema.prepare, sqlite3.connect
        schema.prepare = lambda db, *rest, **options: prepare(_Killing(db), *rest, **options)
        sqlite3.connect = lambda *rest, **options: connect(*rest, factory=_KillingSqlite, **options)
    cli.main()


if __name__ == "__main__":
    main()
