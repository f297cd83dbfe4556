"""Parquet files as DuckDB reads them, with a word for each place where it reads less than they hold."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import duckdb

from tallystick.errors import SourceError
from tallystick.measuring.names import path_of
from tallystick.measuring.row_sql import literal, quoted
from tallystick.sources.files.parts import FILE, Part, folder_values, path_list

_WIDEST_DECIMAL = 38
_NO_COLUMNS = "at least one non-root column"
_OTHER_WAY = "Read it with its own engine, and measure that frame with the SDK."


class _Field(NamedTuple):
    name: str
    children: int | None
    type: str | None
    digits: int | None


def parts(
    database: duckdb.DuckDBPyConnection, paths: Sequence[Path], references: Collection[str], note: Callable[[str], None]
) -> list[Part]:
    """One for each schema. None if no file has a column."""
    schemas = _schemas(database, paths, note)
    wanted = {name.lower() for reference in references for name in (reference, *path_of(reference))}
    _question_types([field for schema in schemas.values() for field in schema], wanted, note)
    groups: dict[tuple[tuple[_Field, ...], tuple[str, ...], tuple[str, ...]], list[Path]] = {}
    for path, schema in schemas.items():
        stored = {field.name.lower() for field in _top_level(schema)}
        # A folder above the working one is no part of the data, unless it is asked for.
        typed = {folder.partition("=")[0] for folder in path.parent.parts} | set(references)
        keys = tuple(folder_values(path))
        added = tuple(key for key in keys if key.lower() not in stored and key in typed)
        groups.setdefault((schema, keys, added), []).append(path)
    return [_part(files, list(_top_level(schema)), added) for (schema, _, added), files in groups.items()]


def why_unreadable(error: duckdb.Error) -> SourceError:
    reason = str(error).splitlines()[0].rstrip(".")
    if "magic bytes" in reason or "too small" in reason:
        return SourceError(f"A Parquet file is cut short, or is still being written: {reason}. Fetch it again.")
    return SourceError(f"DuckDB cannot read the data as Parquet: {reason}. If the file is sound: {_OTHER_WAY}")


def _part(paths: Sequence[Path], fields: Sequence[_Field], keys: Sequence[str]) -> Part:
    """A stored column comes before a folder of its name, which DuckDB would put in its place."""
    # Java's writer marks every time of day as one in UTC.
    columns = [f"#{n}::TIME" if f.type == "TIME WITH TIME ZONE" else f"#{n}" for n, f in enumerate(fields, start=1)]
    read = f"read_parquet({path_list(paths)}, can_have_nan = true, filename = {literal(FILE)}"
    source = f"{read}, hive_partitioning = false) AS stored"
    if keys:
        folders = f"SELECT DISTINCT {', '.join(map(quoted, [FILE, *keys]))} FROM {read}, hive_partitioning = true)"
        source += f" JOIN ({folders}) AS folders USING ({quoted(FILE)})"
    listed = ", ".join([*columns, *(f"folders.{quoted(key)}" for key in keys)])
    return Part(f"SELECT {listed} FROM {source}", [*(field.name for field in fields), *keys])


def _schemas(
    database: duckdb.DuckDBPyConnection, paths: Sequence[Path], note: Callable[[str], None]
) -> dict[Path, tuple[_Field, ...]]:
    """DuckDB refuses a file with no columns, which is what an empty frame of pandas becomes."""
    try:
        rows = database.execute(
            "SELECT fields, list(file_name) FROM ("
            "SELECT file_name, list((name, num_children, duckdb_type, precision) ORDER BY ordinality)[2:] AS fields "
            f"FROM parquet_schema({path_list(paths)}) WITH ORDINALITY GROUP BY file_name) GROUP BY fields"
        ).fetchall()
    except duckdb.InvalidInputException as error:
        if _NO_COLUMNS not in str(error):
            raise
        if len(paths) == 1:
            note(f"{paths[0]} has no columns, so it counts as no rows.")
            return {}
        return {path: schema for one in paths for path, schema in _schemas(database, [one], note).items()}
    found = {name: schema for fields, names in rows for schema in [tuple(map(_Field._make, fields))] for name in names}
    return {path: found[str(path.absolute())] for path in paths}


def _top_level(schema: Sequence[_Field]) -> Iterator[_Field]:
    """A schema lists each field before the fields in it."""
    fields = iter(schema)
    for field in fields:
        yield field
        inside = field.children or 0
        while inside:
            inside = sum(child.children or 0 for child in islice(fields, inside))


def _question_types(fields: Sequence[_Field], wanted: Collection[str], note: Callable[[str], None]) -> None:
    types: dict[str, set[str]] = {}
    for field in dict.fromkeys(fields):
        if field.type and (field.name.lower() in wanted or "*" in wanted):
            types.setdefault(field.name, set()).add(field.type)
            if (field.digits or 0) > _WIDEST_DECIMAL:
                note(
                    f"{field.name} is a decimal of {field.digits} digits. DuckDB reads one of over {_WIDEST_DECIMAL} "
                    f"as a float, which keeps 15. For exact figures: {_OTHER_WAY}"
                )
    for name, found in types.items():
        if len(found - {'"NULL"'}) > 1 and found & {"VARCHAR", "BLOB", "FLOAT", "DOUBLE"}:
            listed = " and ".join(sorted(found))
            note(f"{name} is {listed} in different files, and is cast to one type, which may change its figures.")
