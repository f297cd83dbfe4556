"""Naming a table as the database would: by the current catalog and schema, and by its own rules of case."""

import re

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect, NormalizationStrategy

from tallystick_schemas.sql_lineage.statements import TRANSACT, Unknown, name_of

_UPPER_CASING = (NormalizationStrategy.UPPERCASE, NormalizationStrategy.CASE_INSENSITIVE_UPPERCASE)
# Where a database holds schemas, with the one that it starts in. Elsewhere a database is a schema.
_FIRST_SCHEMA = {"snowflake": "public", "redshift": "public", "tsql": "dbo", "fabric": "dbo"}
_TEMPORARY_SCHEMAS = ("pg_temp", "_session", "global_temp")
_SETS_NAMESPACE = re.compile(
    r"(?:alter session )?set (?:local |session )?(search_path|(?:current_)?schema|catalog|database|@@dataset_id)\b"
    r""" ?(?:to |= ?)?(?:['"]\$user['"] ?, ?)?(.*)""",
    re.IGNORECASE,
)
_FIRST_NAME = re.compile(r"""'([\w.]+)[^']*'|("[^"$]+"|`[^`]+`|[\w.]+)(?= ?,|$)""")


def is_template(name: str) -> bool:
    return "{" in name or name.startswith("$")


class Session:
    def __init__(self, dialect: Dialect, schema: str | None, prefix: str) -> None:
        self._dialect, self._kind = dialect, name_of(dialect)
        self._default_schema, self._prefix = schema, prefix
        self._catalog: str | None = None
        self._schema = schema
        self._temporary: set[str] = set()

    def use(self, table: exp.Table, kind: str) -> None:
        *catalog, last = self._parts(table)
        is_database = kind in ("", "DATABASE") and self._kind in _FIRST_SCHEMA
        if catalog:
            self._catalog, self._schema = ".".join(catalog), last
        elif kind == "CATALOG" or is_database:
            self._catalog, self._schema = last, self._first_schema()
        elif kind in ("", "DATABASE", "SCHEMA"):
            self._schema = last

    def follows(self, command: str) -> bool:
        """Whether it is one that sets the schema or the catalog, which then holds."""
        if not (setting := _SETS_NAMESPACE.fullmatch(command)):
            return False
        if not (name := _FIRST_NAME.match(setting[2])):
            raise Unknown("the schema is named only at run time")
        kind = "CATALOG" if setting[1].lower() == "catalog" else "SCHEMA"
        self.use(exp.to_table(name[1] or name[2], dialect=self._dialect), kind)
        return True

    def name(self, table: exp.Table) -> str:
        """A table that ends with the session has a name that starts with #."""
        if isinstance(table.this, exp.Parameter) and self._kind in TRANSACT:
            return f"#@{table.name}"
        parts = self._parts(table)
        schema = parts[-2].lower() if len(parts) > 1 else ""
        is_marked = table.this.args.get("temporary") or table.this.args.get("global_") or parts[-1].startswith("#")
        if is_marked or schema in _TEMPORARY_SCHEMAS or (schema == "temp" and self._kind in ("duckdb", "sqlite")):
            return f"#{parts[-1]}"
        if len(parts) == 1 and parts[0] in self._temporary:
            return f"#{parts[0]}"
        name = self._qualified(parts)
        return f"#{parts[-1]}" if "." in name and name in self._temporary else self._prefix + name

    def add_temporary(self, table: exp.Table) -> None:
        if not self.name(table).startswith("#"):
            self._temporary |= self._spellings(table)

    def drop(self, table: exp.Table) -> None:
        if self.name(table).startswith("#") and not isinstance(table.this, exp.Parameter):
            self._temporary -= self._spellings(table)

    def _spellings(self, table: exp.Table) -> set[str]:
        parts = self._parts(table)
        # Only Snowflake keeps temporary tables in the ordinary schemas.
        return {self._qualified(parts) if self._kind == "snowflake" or len(parts) > 1 else parts[0]}

    def _qualified(self, parts: list[str]) -> str:
        if len(parts) == 1 and self._schema:
            parts = [self._schema, *parts]
        return ".".join([self._catalog, *parts] if self._catalog and len(parts) == 2 else parts)

    def _first_schema(self) -> str:
        return self._default_schema or _FIRST_SCHEMA.get(self._kind, "default")

    def _parts(self, table: exp.Table) -> list[str]:
        if isinstance(table.this, exp.DynamicIdentifier) and table.this.this.is_string:
            table = exp.to_table(table.this.this.name, dialect=self._dialect)
        parts = table.parts
        if not parts or not all(isinstance(part, exp.Identifier) and not is_template(part.name) for part in parts):
            raise Unknown(f"the table {table.sql(self._dialect, comments=False)[:200]!r} is named only at run time")
        names = [self._folded(part) for part in parts]
        if table.catalog and not table.db:  # As in `sales..orders`.
            names.insert(-1, self._first_schema())
        return names

    def _folded(self, part: exp.Expr) -> str:
        """Names that the database takes for the same come out the same, in lower case where it does not care."""
        if self._kind == "bigquery":
            return part.name
        name = self._dialect.normalize_identifier(part.copy()).name
        return name.lower() if self._dialect.normalization_strategy in _UPPER_CASING and name.isupper() else name
