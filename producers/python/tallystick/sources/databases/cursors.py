"""Databases that only send rows: SQLite, and any that SQLAlchemy has a driver for. The values tell the types."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from duckdb import DuckDBPyRelation

from tallystick.errors import SourceError
from tallystick.measuring.row_sql import quoted
from tallystick.sources.base import Selection
from tallystick.sources.databases.base import UrlSource
from tallystick.sources.databases.spool import kind_of, spooled
from tallystick.sources.locations import Url
from tallystick.sources.operands import Held
from tallystick.sources.workspace import Workspace
from tallystick_schemas.extras import require


class CursorTable(UrlSource):
    def __init__(self, url: Url, workspace: Workspace) -> None:
        super().__init__(url, workspace)
        self._types: dict[str, set[type]] = defaultdict(set)

    def held(self, column: str) -> Held | None:
        return kind_of(self._types[column])


class SQLiteTable(CursorTable):
    def __init__(self, url: Url, workspace: Workspace) -> None:
        super().__init__(url, workspace)
        self._declared: dict[str, str] = {}

    def held(self, column: str) -> Held | None:
        """It has no type for a time or a decimal, so those are text in a column that is declared as something else."""
        kind, declared = super().held(column), self._declared.get(column, "")
        if kind == "text" and any(word in declared for word in ("DATE", "TIME", "DEC", "NUM", "BOOL")):
            return "untyped"
        return "json" if kind == "text" and "JSON" in declared else kind

    def _columns(self) -> list[str]:
        with self._connected() as connection:
            found = connection.execute(
                "SELECT name, type FROM pragma_table_xinfo(?) WHERE hidden != 1", self.table[-1:]
            )
            self._declared = {name: type.upper() for name, type in found}
        if not self._declared:
            raise SourceError(f"There is no table {self.label}. Check its name.")
        return list(self._declared)

    @contextmanager
    def _rows(self, selection: Selection) -> Iterator[DuckDBPyRelation]:
        more = "".join(f", {quoted(column)} AS {quoted(name)}" for name, column in selection.aliases.items())
        table = f"(SELECT *{more} FROM {'.'.join(map(quoted, self.table))})"
        query = f"SELECT {', '.join(map(quoted, selection.columns))} FROM {table} WHERE ({selection.where or 1}\n)"
        types = [self._types[name] for name in selection.columns]
        with self._connected() as connection, spooled(self, connection.execute(query).fetchmany, types) as rows:
            yield rows

    def _connected(self) -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(f"{self.url.file.as_uri()}?mode=ro", uri=True, timeout=30))


class AlchemyTable(CursorTable):
    """Nothing is ever committed."""

    def _columns(self) -> list[str]:
        with self._connected() as (sql, connection):
            return list(
                connection.execute(sql.select(sql.text("*")).select_from(self._table(sql)).where(sql.false())).keys()
            )

    @contextmanager
    def _rows(self, selection: Selection) -> Iterator[DuckDBPyRelation]:
        with self._connected() as (sql, connection):
            table = self._table(sql)
            if selection.aliases:
                more = (sql.column(column).label(name) for name, column in selection.aliases.items())
                table = sql.select(*map(sql.column, self._columns()), *more).select_from(table).subquery()
            query = sql.select(*map(sql.column, selection.columns)).select_from(table)
            if selection.where:
                query = query.where(sql.text("({}\n)".format(selection.where.replace(":", "\\:"))))
            result = connection.execution_options(stream_results=True).execute(query)
            with spooled(self, result.fetchmany, [self._types[name] for name in selection.columns]) as rows:
                yield rows

    def _table(self, sql: Any) -> Any:
        *schema, name = self.table
        return sql.table(name, schema=".".join(schema) or None)

    @contextmanager
    def _connected(self) -> Iterator[tuple[Any, Any]]:
        sql = require("sqlalchemy", extra="databases", purpose=f"A {self.url.scheme}:// location")
        try:
            engine = sql.create_engine(self.url.address, poolclass=sql.pool.NullPool)
        except sql.exc.NoSuchModuleError:
            package = _DIALECTS.get(self.url.scheme.partition("+")[0])
            advice = f": pip install {package}" if package else ". Check the URL, or install its SQLAlchemy dialect."
            raise SourceError(f"No driver for {self.url.scheme}:// is installed{advice}") from None
        except ModuleNotFoundError as error:
            raise SourceError(
                f"{self.label} needs {error.name}, which is not installed: pip install {error.name}"
            ) from None
        with engine.connect() as connection:
            yield sql, connection


_DIALECTS = {
    "bigquery": "sqlalchemy-bigquery",
    "databricks": "databricks-sqlalchemy",
    "redshift": "sqlalchemy-redshift",
    "snowflake": "snowflake-sqlalchemy",
    "trino": "'trino[sqlalchemy]'",
}
