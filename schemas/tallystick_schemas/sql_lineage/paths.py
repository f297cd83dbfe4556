"""The files, folders and stages that SQL names. Each is a dataset, under its name as it is written."""

import re

from sqlglot import exp

from tallystick_schemas.sql_lineage.session import is_template
from tallystick_schemas.sql_lineage.statements import Unknown

_FORMATS = ("parquet", "csv", "json", "orc", "avro", "text", "delta", "binaryfile")
_FILE = re.compile(r"/|\.(?:parquet|[ct]sv|(?:nd)?jsonl?|xlsx)(?:\.\w+)?$", re.IGNORECASE)
_PATH_OPTIONS = ("path", "uri", "uris", "location", "external_location")
_OTHER_SOURCES = ("dbtable", "query", "table")
_READS_FILES = re.compile(r"read\w+|\w+_scan|s3|gcs|url|file|hdfs|iceberg|deltalake|cloud_files")
_READS_NO_TABLE = re.compile(
    r"(?:json|regexp_|generate|pg_|duckdb_|pragma_|numbers|zeros|strtok|split|string_)\w*"
    r"|range|sequence|flatten|generator|unnest|values|view|stack|(?:pos)?explode|inline|openjson|each|result_scan"
)


def named_by(table: exp.Expr, dialect: str) -> list[str] | None:
    """The paths that stand where a table would. None if it is a table, and empty if it is computed."""
    this = table.this if isinstance(table, exp.Table | exp.TableFromRows | exp.Directory) else table
    if isinstance(this, exp.Var | exp.Literal) or isinstance(table, exp.Directory):
        return _literal(this)
    if isinstance(this, exp.Func) and not isinstance(this, exp.DynamicIdentifier):
        return _of_function(this)
    if isinstance(table, exp.TableFromRows):
        raise Unknown("a table is named only at run time")
    if isinstance(table, exp.Table) and isinstance(this, exp.Identifier) and this.quoted:
        is_file = table.db.lower() in _FORMATS if table.db else dialect == "duckdb"
        return _checked([this.name]) if is_file and _FILE.search(this.name) else None
    return None


def in_options(options: exp.Expr | None) -> list[str]:
    """The paths among the properties of a table, a partition, a load or an export."""
    found = []
    for option in options.find_all(exp.Property) if options else ():
        key = option.name.lower() if type(option) is exp.Property else ""
        if isinstance(option, exp.LocationProperty):
            found += _literal(option.this)
        elif key in _PATH_OPTIONS:
            found += _literal(option.args["value"])
        elif key in _OTHER_SOURCES:
            raise Unknown(f"which table the option {key!r} stands for cannot be told")
    return found


def function_name(function: exp.Expr) -> str:
    return (function.name if isinstance(function, exp.Anonymous) else type(function).__name__).lower()


def _of_function(function: exp.Func) -> list[str]:
    name, first = function_name(function), next(function.iter_expressions(), None)
    if _READS_NO_TABLE.fullmatch(name):
        return []
    if first is not None and _READS_FILES.fullmatch(name) and not name.startswith(("postgres", "sqlite", "mysql")):
        return _literal(first)
    if isinstance(function, exp.Anonymous):
        raise Unknown(f"what the function {name[:60]!r} reads cannot be told")
    return []


def _literal(value: exp.Expr) -> list[str]:
    paths = value.expressions if isinstance(value, exp.Array) else [value]
    if not all(path.is_string or (isinstance(path, exp.Var) and path.name.startswith("@")) for path in paths):
        raise Unknown("a file is named only at run time")
    return _checked([path.name for path in paths])


def _checked(paths: list[str]) -> list[str]:
    if any(map(is_template, paths)):
        raise Unknown("a file is named only at run time")
    # A stage's name is an identifier, and the path inside it is not.
    return [re.sub(r"^@[^/]*", lambda stage: stage[0].lower(), path) for path in paths if path]
