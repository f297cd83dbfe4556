"""The one way in for SQL: a single query that reads the ledger and nothing else, within limits."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any

import duckdb

from tallystick_ledger.errors import QueryError
from tallystick_ledger.store.duckdb_file import is_damage
from tallystick_ledger.store.ledger import Limits, Result
from tallystick_ledger.store.watchdog import Watchdog

_QUERY_CHARACTERS = 1024 * 1024
_RESULT_CHARACTERS = 64 * 1024 * 1024
_ROOM_FOR_THE_RESULT = 6 * _RESULT_CHARACTERS
_ROWS_AT_ONCE = 2048

# Other table functions change the database, run SQL that was never checked, or open files.
_HARMLESS = frozenset(
    {"unnest", "range", "generate_series", "repeat", "repeat_row", "json_each", "json_tree", "histogram"}
    | {"histogram_values", "pg_timezone_names", "pragma_table_info", "pragma_database_size", "pragma_version"}
    | {"duckdb_columns", "duckdb_tables", "duckdb_views", "duckdb_schemas", "duckdb_functions", "duckdb_types"}
)
_STARTS_AS_A_QUERY = re.compile(r"(?:\s|\(|--[^\n]*\n)*(select|from|with|pivot|unpivot)\b", re.IGNORECASE)
_READS_ONLY = "Only one query that reads is allowed, such as SELECT. Nothing was run."


def query(cursor: duckdb.DuckDBPyConnection, sql: str, params: Sequence[Any], limits: Limits, memory: int) -> Result:
    """`memory` is DuckDB's own limit, in bytes."""
    watchdog = Watchdog(cursor.interrupt, limits.seconds, memory + _ROOM_FOR_THE_RESULT)
    try:
        with watchdog:
            _admit(sql)
            # A query can still hold a DELETE, in a WITH clause.
            cursor.execute("begin transaction read only")
            cursor.execute(sql, params)
            return _fetch(cursor, limits)
    except (duckdb.InterruptException, duckdb.OutOfMemoryException, MemoryError) as error:
        if isinstance(error, duckdb.InterruptException) and not watchdog.is_over_memory:
            raise QueryError(
                f"The query was stopped at the time limit of {limits.seconds:g} s. Narrow it, or raise the timeout."
            ) from None
        raise QueryError(
            f"The query was stopped at the memory limit of {memory / 1e6:,.0f} MB. "
            "Narrow it, or raise TALLYSTICK_MEMORY where the ledger runs."
        ) from None
    except duckdb.PermissionException:
        raise QueryError("A query cannot open files or addresses; it can read only the ledger's views.") from None
    except (duckdb.FatalException, duckdb.ConnectionException):
        raise
    except (duckdb.Error, OverflowError, RecursionError, UnicodeError) as error:
        if is_damage(error):
            raise
        raise QueryError(str(error)) from None


def _admit(sql: str) -> None:
    if len(sql) > _QUERY_CHARACTERS or "\0" in sql:
        raise QueryError(f"A query has at most {_QUERY_CHARACTERS:,} characters, and no NUL among them.")
    called = _table_functions_in(sql) - _HARMLESS
    if called and (refused := called & _table_functions()):
        raise QueryError(f"{min(refused)}() is not allowed: a query can read only the ledger's views, and no files.")


@lru_cache(maxsize=256)
def _table_functions_in(sql: str) -> frozenset[str]:
    with _parser().cursor() as parser:
        statements = parser.extract_statements(sql)
        if len(statements) != 1:
            raise QueryError(_READS_ONLY if statements else "The query is empty. Try: select * from runs")
        if statements[0].type.name == "SELECT":
            ((tree,),) = parser.execute("select json_serialize_sql(?)", [sql]).fetchall()
            if not (parsed := json.loads(tree))["error"]:
                return frozenset(_calls(parsed))
    if not _STARTS_AS_A_QUERY.match(sql) or statements[0].type.name != "MULTI" or "u&" in sql.lower():
        raise QueryError(_READS_ONLY)
    # A PIVOT has no syntax tree to look at, so any word that could be a call counts as one.
    return frozenset(re.findall(r"(\w+)[\"'`]?\s*(?:\(|/\*|--|[^\x00-\x7f])", sql.lower()))


def _calls(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if node.get("type") == "TABLE_FUNCTION":
            yield str(node["function"].get("function_name")).lower()
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _calls(child)


@lru_cache(maxsize=1)
def _parser() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"enable_external_access": False, "threads": 1})


@lru_cache(maxsize=1)
def _table_functions() -> frozenset[str]:
    listing = "select distinct function_name from duckdb_functions() where function_type = 'table'"
    with _parser().cursor() as parser:
        return frozenset(name for (name,) in parser.execute(listing).fetchall())


def _fetch(cursor: duckdb.DuckDBPyConnection, limits: Limits) -> Result:
    columns = [column[0] for column in cursor.description]
    types = [str(column[1]) for column in cursor.description]
    rows: list[list[Any]] = []
    size = 0
    while batch := cursor.fetchmany(min(_ROWS_AT_ONCE, len(rows) + 1, limits.rows + 1 - len(rows))):
        size += _size(batch)
        if size > _RESULT_CHARACTERS:
            raise QueryError(f"The result is larger than the limit of {_RESULT_CHARACTERS >> 20} MiB. Select less.")
        rows += [list(map(_plain, row)) for row in batch]
        if len(rows) > limits.rows:
            return Result(columns, rows[: limits.rows], True, types)
    return Result(columns, rows, False, types)


def _size(values: Iterable[Any]) -> int:
    size = 0
    for value in values:
        if isinstance(value, str | bytes):
            size += len(value)
        elif isinstance(value, list | tuple | dict):
            size += _size(value.items() if isinstance(value, dict) else value)
        else:
            size += 8
    return size


def _plain(value: Any) -> Any:
    """A value that JSON can hold without loss."""
    if value is None or isinstance(value, str | int | Decimal):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, datetime):
        moment = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        return moment.isoformat(timespec="microseconds") + "Z"
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    return (
        value.hex() if isinstance(value, bytes) else value.isoformat() if isinstance(value, date | time) else str(value)
    )
