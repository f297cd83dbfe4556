"""PostgreSQL through ADBC, whose low level hands DuckDB an Arrow stream with no PyArrow."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from duckdb import DuckDBPyRelation

from tallystick.errors import SourceError
from tallystick.measuring.row_sql import literal
from tallystick.sources.databases.base import Database, Declared, decimal, declared_as
from tallystick.sources.locations import Url
from tallystick.sources.sql.postgres import Postgres
from tallystick.sources.workspace import Workspace
from tallystick_schemas.extras import require

_SETTINGS = {
    "TimeZone": "UTC",
    "DateStyle": "ISO, MDY",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "client_encoding": "UTF8",
    "standard_conforming_strings": "on",
    "bytea_output": "hex",
    "jit": "off",
}
_CONNECTING = {"connect_timeout": "20", "keepalives_idle": "30", "fallback_application_name": "tallystick"}
_COLUMNS = """
    WITH RECURSIVE typed AS (
        SELECT attnum, attname, atttypid AS type, atttypmod AS size FROM pg_attribute
        WHERE attrelid = {0} AND attnum > 0 AND NOT attisdropped
        UNION ALL SELECT attnum, attname, typbasetype, typtypmod FROM typed JOIN pg_type ON oid = type AND typtype = 'd'
    )
    SELECT attname::text, format_type(type, size), typcategory IN ('A', 'C'),
           (SELECT relkind IN ('r', 'p', 'm') FROM pg_class WHERE oid = {0})
    FROM typed JOIN pg_type ON oid = type AND typtype <> 'd' ORDER BY attnum"""


def _endless(form: str, type: str) -> Declared:
    """The driver turns an infinite time into a wrong number, so two far days stand in."""
    late, early = "200000-02-03", "4700-02-03"
    sent = f"CASE {{0}} WHEN 'infinity' THEN '{late}' WHEN '-infinity' THEN '{early} BC' ELSE {{0}} END"
    local = (
        f"CASE {{0}} WHEN '{late}'::{type} THEN 'infinity'::{type} "
        f"WHEN '{early} (BC)'::{type} THEN '-infinity'::{type} ELSE {{0}} END"
    )
    return Declared(form, sent=sent, local=local)


_TYPES = {
    "smallint|integer|bigint": Declared("integer"),
    "oid": Declared("integer", "{0}::bigint"),
    "boolean": Declared("boolean"),
    "real": Declared("float", "nullif({0}, 'NaN')::float8", local="{0}::FLOAT"),
    "double precision": Declared("float", "nullif({0}, 'NaN')"),
    "money": decimal("", "{0}::numeric"),
    "text|character varying.*": Declared("text", "{0}::text"),
    "uuid": Declared("text", "{0}::text", local="{0}::UUID"),
    "jsonb?": Declared("text", "{0}::text", held="json"),
    "date": _endless("date", "DATE"),
    "timestamp.* without time zone": _endless("timestamp", "TIMESTAMP"),
    "timestamp.* with time zone": _endless("timestamp", "TIMESTAMPTZ"),
    "time.* without time zone": Declared("time"),
    "interval.*": Declared("interval", sent="{0}::text", local="{0}::INTERVAL"),
    "bytea": Declared("bytes"),
}
_NESTED = Declared("nested", "to_jsonb({0})::text", held="nested")
# A cast would drop the blanks that pad a char(n), which every driver keeps.
_AS_PRINTED = Declared("text", "CASE WHEN {0} IS NOT NULL THEN concat({0}) END")


class PostgresTable(Database):
    dialect = Postgres()

    def __init__(self, url: Url, workspace: Workspace) -> None:
        super().__init__(url, workspace)
        self._open, self._connection = ExitStack(), None

    def release(self) -> None:
        self._connection = None
        with suppress(Exception):  # A connection that has dropped cannot be closed.
            self._open.close()

    def _describe(self) -> dict[str, Declared]:
        typed = self.table
        for self.table in dict.fromkeys([typed, tuple(part.lower() for part in typed)]):
            if found := self._fetch(_COLUMNS.format(f"to_regclass({literal(self._from())})")):
                self.version = "xmin::text" if found[0][3] else None
                return {name: _declared(type, is_nested) for name, type, is_nested, _ in found}
        raise SourceError(f"There is no table {self.label}. Check its schema, and the case of its name.")

    def _fetch(self, query: str) -> Sequence[Sequence[Any]]:
        with self._pull(query, 0) as rows:
            return rows.fetchall()

    @contextmanager
    def _pull(self, query: str, width: int) -> Iterator[DuckDBPyRelation]:
        with self._statement(query) as statement:
            statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": "4000000"})
            stream, _ = statement.execute_query()
            yield self.workspace.duck.from_arrow(stream.__arrow_c_stream__())

    def _statement(self, query: str) -> Any:
        manager = require("adbc_driver_manager", extra="databases", purpose="PostgreSQL")
        if self._connection is None:
            driver = require("adbc_driver_postgresql", extra="databases", purpose="PostgreSQL")
            database = self._open.enter_context(driver.connect(self._address()))
            self._connection = self._open.enter_context(manager.AdbcConnection(database))
            settings = "; ".join(f"SET LOCAL {name} = '{value}'" for name, value in _SETTINGS.items())
            with self._statement(f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {settings}") as begin:
                begin.execute_update()
        statement = manager.AdbcStatement(self._connection)
        statement.set_sql_query(query)
        return statement

    def _address(self) -> str:
        given = self.url.options.keys() | ({"connect_timeout"} if "PGCONNECT_TIMEOUT" in os.environ else set())
        defaults = "&".join(f"{name}={value}" for name, value in _CONNECTING.items() if name not in given)
        address = "postgresql://" + self.url.address.partition("://")[2]
        if self.url.parts.password:  # libpq takes the first @ for the end of the password.
            address = address.replace("@", "%40", self.url.parts.netloc.count("@") - 1)
        return address + (defaults and ("&" if self.url.parts.query else "?") + defaults)


def _declared(type: str, is_nested: bool) -> Declared:
    if is_nested:
        return _NESTED._replace(type=type)
    if type.startswith("numeric"):  # The driver would spell it several times more slowly than the server does.
        return decimal(type, "nullif({0}, 'NaN')", "{0}::text")
    return declared_as(type, _TYPES, _AS_PRINTED)
