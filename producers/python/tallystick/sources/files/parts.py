"""Files of several layouts as one relation, with the columns that their folders name."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import duckdb

from tallystick.measuring.row_sql import literal, quoted

FILE = "tallystick file"
"""The column that holds a row's path while the columns of its folders are joined on."""

_NULL_FOLDERS = ("__HIVE_DEFAULT_PARTITION__", "NULL")


class Part(NamedTuple):
    sql: str
    names: Sequence[str]
    """Of its columns, as the files spell them. DuckDB cannot tell `amt` from `AMT`."""


def stacked(database: duckdb.DuckDBPyConnection, parts: Sequence[Part]) -> duckdb.DuckDBPyRelation:
    """Columns are matched by name in any case, unless one part has that name in two cases."""
    twins = {name for part in parts for name in case_twins(part.names)}
    aliases = {
        name: f"{name} {name.encode().hex()}" if name.lower() in twins else name
        for part in parts
        for name in part.names
    }
    selects = (f"FROM ({sql}) AS part({', '.join(quoted(aliases[name]) for name in names)})" for sql, names in parts)
    relation = database.sql(" UNION ALL BY NAME ".join(selects))
    if not twins:
        return relation
    names = {alias: name for name, alias in aliases.items()}
    return relation.project(", ".join(f"{quoted(alias)} AS {quoted(names[alias])}" for alias in relation.columns))


def case_twins(names: Sequence[str]) -> set[str]:
    first: dict[str, str] = {}
    return {name.lower() for name in names if first.setdefault(name.lower(), name) != name}


def folder_values(path: Path) -> dict[str, str | None]:
    """From folders such as `day=2026-03-01`, as Hive and Spark write them."""
    pairs = (part.split("=") for part in path.absolute().parent.parts if part.count("=") == 1)
    return {key: None if value in _NULL_FOLDERS else unquote(value) for key, value in pairs if key}


def path_list(paths: Sequence[Path]) -> str:
    """DuckDB takes every path for a glob."""
    return "[" + ", ".join(literal(re.sub(r"([*?\[])", r"[\1]", str(path.absolute()))) for path in paths) + "]"
