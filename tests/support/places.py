"""Every kind of location, and how to put an Arrow table there by that system's own means."""

import csv
import io
import json
import math
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, time
from decimal import Decimal
from itertools import count
from urllib.parse import quote

import duckdb
import pyarrow as pa
import pyarrow.parquet
import pytest

from tallystick.measuring.row_sql import quoted
from tallystick.sources.locations import location_of
from tests.support import mysql, postgres

LOCAL = ["csv", "jsonl", "parquet", "sqlite", "alchemy", "duckdb"]
SERVERS = ["postgres", "mariadb", "mysql", "clickhouse"]
LAKES = ["delta", "iceberg"]

_numbers = count()
_TYPES = {
    "int64": ("bigint", "bigint"),
    "int32": ("integer", "int"),
    "string": ("text", "varchar(200)"),
    "double": ("float8", "double"),
    "float": ("float4", "float"),
    "bool": ("boolean", "tinyint(1)"),
    "date32": ("date", "date"),
    "timestamp": ("timestamp(6)", "datetime(6)"),
    "time64": ("time", "time(6)"),
    "binary": ("bytea", "varbinary(100)"),
}


def kinds(*names):
    """As parameters. Those that need a server or a large library are integration tests.

    MySQL runs the same SQL as MariaDB and is a large download, so it is left to `make test-repeats`.
    """
    return [pytest.param(name, marks=_marks(name)) for name in names]


def pairs(*texts):
    """As parameters, from texts such as `postgres-csv`."""
    split = {text: text.split("-") for text in texts}
    return [pytest.param(a, b, marks=[*_marks(a), *_marks(b)], id=text) for text, (a, b) in split.items()]


def _marks(kind):
    return (
        []
        if kind in LOCAL
        else [pytest.mark.long, pytest.mark.repeat]
        if kind == "mysql"
        else [pytest.mark.integration]
    )


@pytest.fixture(scope="session")
def postgres_server():
    with postgres.started() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb_server():
    with mysql.mariadb() as server:
        yield server


@pytest.fixture(scope="session")
def mysql_server():
    with mysql.mysql() as server:
        yield server


@pytest.fixture(scope="session")
def clickhouse_engine(tmp_path_factory):
    """chdb is ClickHouse's own engine. It stays open, as a process can have only one."""
    import clickhouse_connect

    url = f"chdb://{tmp_path_factory.mktemp('chdb')}"
    with closing(clickhouse_connect.get_client(dsn=url)) as client:
        yield url, client


@pytest.fixture
def put(request, tmp_path):
    """`put(kind, table)` gives the location of a new copy of the table."""
    return Places(request.getfixturevalue, tmp_path).put


@pytest.fixture
def change(request):
    """`change(location, statements…)` writes to a table that `put` made. In each, `{}` is the table."""

    def run(location, *statements):
        url = location_of(location)
        statements = [statement.format(*url.table) for statement in statements]
        if url.scheme == "postgresql":
            request.getfixturevalue("postgres_server").sql(";".join(statements))
        elif url.scheme == "mysql":
            request.getfixturevalue("mariadb_server").sql(*statements)
        else:
            with closing(sqlite3.connect(url.file)) as connection:
                connection.executescript(";".join(statements))

    return run


class Places:
    def __init__(self, fixture, folder):
        self._fixture, self._folder = fixture, folder

    def put(self, kind, table, name=None):
        table = table if isinstance(table, pa.Table) else pa.table(table)
        name = name or f"t{next(_numbers)}"
        place = getattr(self, f"_{kind}")(table, name)
        return f"{place}#{quote(quoted(name))}" if "://" in str(place) else str(place)

    def _csv(self, table, name):
        with (path := self._folder / f"{name}.csv").open("w") as file:
            for row in [table.column_names, *_rows(table)]:
                file.write(
                    ",".join("" if v is None else quoted(v) if isinstance(v, str) else _text(v) for v in row) + "\n"
                )
        return path

    def _jsonl(self, table, name):
        path = self._folder / f"{name}.jsonl"
        path.write_text("".join(json.dumps(row, default=_text) + "\n" for row in table.to_pylist()))
        return path

    def _parquet(self, table, name):
        pa.parquet.write_table(table, path := self._folder / f"{name}.parquet")
        return path

    def _sqlite(self, table, name):
        declared = {
            "string": "TEXT",
            "date32": "DATE",
            "timestamp": "TIMESTAMP",
            "time64": "TIME",
            "decimal128": "DECIMAL TEXT",
        }
        columns = ", ".join(f"{quoted(field.name)} {declared.get(_family(field), '')}" for field in table.schema)
        rows = [[_text(v) if isinstance(v, date | time | Decimal) else v for v in row] for row in _rows(table)]
        with closing(sqlite3.connect(path := self._folder / "data.db")) as connection, connection:
            connection.execute(f"CREATE TABLE {quoted(name)} ({columns})")
            connection.executemany(f"INSERT INTO {quoted(name)} VALUES ({','.join('?' * table.num_columns)})", rows)
        return f"sqlite:///{path}"

    def _alchemy(self, table, name):
        return self._sqlite(table, name).replace("sqlite:", "sqlite+pysqlite:")

    def _duckdb(self, table, name):
        with duckdb.connect(path := self._folder / "data.duckdb") as connection:
            connection.register("given", table).execute(f"CREATE TABLE {quoted(name)} AS FROM given")
        return f"duckdb:///{path}"

    def _delta(self, table, name):
        import deltalake

        deltalake.write_deltalake(self._folder / name, table)
        return self._folder / name

    def _iceberg(self, table, name):
        iceberg_table(self._folder / name, table.schema).append(table)
        return self._folder / name

    def _postgres(self, table, name):
        server = self._fixture("postgres_server")
        text = io.StringIO()
        csv.writer(text).writerows(["\\N" if value is None else _text(value) for value in row] for row in _rows(table))
        columns = ", ".join(f"{quoted(field.name)} {_type(field, 0)}" for field in table.schema)
        copy = f"COPY {quoted(name)} FROM STDIN (FORMAT csv, NULL '\\N')"
        server.sql(text.getvalue(), "-c", f"CREATE TABLE {quoted(name)} ({columns})", "-c", copy)
        return server.url

    def _mariadb(self, table, name):
        return self._mysql(table, name, "mariadb_server")

    def _mysql(self, table, name, fixture="mysql_server"):
        server, name = self._fixture(fixture), _backticked(name)
        columns = ", ".join(f"{_backticked(field.name)} {_type(field, 1)}" for field in table.schema)
        rows = [[v.astimezone(UTC) if getattr(v, "tzinfo", None) else v for v in row] for row in _rows(table)]
        insert = f"INSERT INTO {name.replace('%', '%%')} VALUES ({','.join(['%s'] * table.num_columns)})"
        server.sql(f"CREATE TABLE {name} ({columns})", insert, rows=[[None if v != v else v for v in r] for r in rows])
        return server.url

    def _clickhouse(self, table, name):
        (url, client), file = self._fixture("clickhouse_engine"), self._parquet(table, f"t{next(_numbers)}")
        client.command(f"CREATE TABLE {_backticked(name)} ENGINE = Memory AS SELECT * FROM file('{file}')")
        return url


def iceberg_table(folder, schema):
    from pyiceberg.catalog.sql import SqlCatalog

    catalog = SqlCatalog("test", uri="sqlite:///:memory:", warehouse=folder.as_uri())
    catalog.create_namespace("test")
    return catalog.create_table("test.table", schema, location=folder.as_uri())


def _rows(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def _text(value):
    if isinstance(value, bytes):
        return "\\x" + value.hex()
    if isinstance(value, float) and not math.isfinite(value):
        return str(Decimal(value))
    return (
        value.isoformat() if isinstance(value, datetime) else f"{value:f}" if isinstance(value, Decimal) else str(value)
    )


def _family(field):
    return str(field.type).replace("(", "[").partition("[")[0]


def _type(field, dialect):
    if pa.types.is_decimal(field.type):
        return f"decimal({field.type.precision}, {field.type.scale})"
    return "timestamptz" if getattr(field.type, "tz", None) and not dialect else _TYPES[_family(field)][dialect]


def _backticked(name):
    return "`" + name.replace("`", "``") + "`"
