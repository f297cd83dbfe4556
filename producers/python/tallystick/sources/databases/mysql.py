"""MySQL through PyMySQL. Values come as the server's text, which is quicker than the driver's conversions."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from duckdb import DuckDBPyRelation

from tallystick.errors import SourceError
from tallystick.sources.base import Selection
from tallystick.sources.databases.base import Database, Declared, decimal, declared_as
from tallystick.sources.databases.spool import spooled
from tallystick.sources.sql.mysql import MySQL
from tallystick_schemas.extras import require

_OPTIONS = ("user", "password", "unix_socket", "ssl_ca", "ssl_cert", "ssl_key", "read_default_file")
_FLAGS = ("ssl_verify_cert", "ssl_verify_identity", "ssl_disabled")
_SESSION = (
    f"SET time_zone = '+00:00', sql_mode = '', sql_select_limit = {2**64 - 1}, net_write_timeout = 600",
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
    "START TRANSACTION READ ONLY, WITH CONSISTENT SNAPSHOT",
)
_IS_A_DAY = "month({0}) > 0 AND day({0}) > 0"
_TYPES = {
    r"bigint.*unsigned.*|bit\(.*": Declared("integer", "({0} + 0)", local="{0}::UBIGINT"),
    "(tiny|small|medium|big)?int.*|year.*": Declared("integer", "({0} + 0)", local="{0}::BIGINT"),
    # Its own text of a FLOAT has only six digits.
    "float.*": Declared("float", "cast({0} AS DOUBLE)", local="{0}::DOUBLE::FLOAT"),
    "double.*": Declared("float", "cast({0} AS DOUBLE)", local="{0}::DOUBLE"),
    "date": Declared("date", f"if({_IS_A_DAY}, {{0}}, NULL)", local="{0}::DATE"),
    "datetime.*|timestamp.*": Declared("timestamp", f"if({_IS_A_DAY}, {{0}}, NULL)", local="{0}::TIMESTAMP"),
    "time.*": Declared("time", held="time"),
    r"(var)?binary.*|\w*blob|geom\w*|(multi)?(point|linestring|polygon)|vector.*": Declared(
        "bytes", sent="hex({0})", local="unhex({0})"
    ),
    "json": Declared("text", "convert({0} USING utf8mb4)", held="json"),
}
_TEXT = Declared("text", "convert({0} USING utf8mb4)")


class MySQLTable(Database):
    dialect = MySQL()
    _connection: Any = None
    _looked_at = frozenset[str]()

    def release(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            with suppress(Exception):  # A connection that has dropped cannot be closed.
                connection.close()

    def explained(self, problem: str) -> str:
        if "md5 does not exist" not in problem.lower():
            return super().explained(problem)
        return (
            f"The server of {self.label} has no MD5, so it cannot hash rows. Let the rows be pulled, or have this run "
            "there: INSTALL COMPONENT 'file://component_classic_hashing'"
        )

    def _describe(self) -> dict[str, Declared]:
        return {name: _declared(type) for name, type, *_ in self._fetch(f"SHOW COLUMNS FROM {self._from()}")}

    def _adjusted(self, selection: Selection, *how: Any) -> Any:
        self._note_zero_dates([name for name in selection.columns if self.declared[name].form in ("date", "timestamp")])
        return super()._adjusted(selection, *how)

    def _note_zero_dates(self, columns: Sequence[str]) -> None:
        columns = [name for name in columns if name not in self._looked_at]
        self._looked_at |= set(columns)
        if columns:
            tests = (f"sum(NOT ({_IS_A_DAY.format(self.dialect.quoted(name))}))" for name in columns)
            (counts,) = self.fetch(f"SELECT {', '.join(tests)} FROM {self._from()}")
            for name, count in zip(columns, counts, strict=True):
                if int(count or 0):
                    self.workspace.note(f"{name} in {self.label} has {int(count):,} zero date(s), read as null.")

    def _fetch(self, query: str) -> Sequence[Sequence[Any]]:
        with self._cursor(query) as cursor:
            return [[cell.decode() if isinstance(cell, bytes) else cell for cell in row] for row in cursor.fetchall()]

    @contextmanager
    def _pull(self, query: str, width: int) -> Iterator[DuckDBPyRelation]:
        with self._cursor(query) as cursor, spooled(self, cursor.fetchmany, [set() for _ in range(width)]) as rows:
            yield rows

    @contextmanager
    def _cursor(self, query: str) -> Iterator[Any]:
        """A warning is an error, because past `max_allowed_packet` a value silently becomes null."""
        cursor = (self._connection or self._connect()).cursor()
        try:
            cursor.execute(query)
            yield cursor
        except BaseException:
            if cursor._result:  # Or else the driver would read the rest of the rows when it is collected.
                cursor._result.unbuffered_active = False
            raise
        for level, _, message in self._connection.show_warnings():
            if level != "Note" and "deprecated" not in message:
                raise SourceError(f"Cannot read {self.label} exactly, because the server warns: {message}")

    def _connect(self) -> Any:
        driver = require("pymysql", extra="databases", purpose="MySQL")
        parts, given = self.url.parts, self.url.options
        if unknown := given.keys() - {*_OPTIONS, *_FLAGS, "charset"}:
            raise SourceError(
                f"{self.label} takes no option {min(unknown)!r}. It takes {', '.join(_OPTIONS + _FLAGS)}."
            )
        options: dict[str, Any] = {
            "host": parts.hostname,
            "port": parts.port or 0,
            "user": parts.username and unquote(parts.username),
            "password": unquote(parts.password or "") or os.environ.get("MYSQL_PWD", ""),
            "database": unquote(parts.path[1:]) or None,
            "read_default_file": str(Path("~/.my.cnf").expanduser()),
        }
        options |= {name: given[name] for name in _OPTIONS if name in given}
        options |= {name: given[name].lower() in ("1", "true") for name in _FLAGS if name in given}
        options["password"] = options["password"].encode()
        options |= {"charset": "utf8mb4", "conv": driver.converters.encoders, "cursorclass": driver.cursors.SSCursor}
        self._connection = driver.connect(**options)
        for statement in _SESSION:
            self._connection.query(statement)
        return self._connection


def _declared(type: str) -> Declared:
    return decimal(type, "({0} + 0)") if type.startswith("decimal") else declared_as(type, _TYPES, _TEXT)
