"""The tables that a SQL script reads and writes. What cannot be known for sure is an error, never a guess."""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect, NormalizationStrategy
from sqlglot.errors import ParseError, SqlglotError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

# sqlglot logs each statement that it gives up on. Those are reported from here, with their line.
logging.getLogger("sqlglot").setLevel(logging.ERROR)

_MOVES_NO_ROWS = (
    *(exp.Transaction, exp.Commit, exp.Rollback, exp.Grant, exp.Revoke, exp.Comment, exp.Analyze),
    *(exp.Describe, exp.Show, exp.Pragma, exp.Uncache, exp.Refresh, exp.Attach, exp.Detach, exp.Install),
)
_HARMLESS_COMMANDS = {"ANALYZE", "GRANT", "LOCK", "MSCK", "OPTIMIZE", "PRINT", "REVOKE", "SET", "SHOW", "VACUUM"}
_MOVES_ROWS = (
    *(exp.Query, exp.Insert, exp.MultitableInserts, exp.Merge, exp.Update, exp.Delete, exp.TruncateTable),
    *(exp.Copy, exp.LoadData, exp.Values, exp.Declare),
)
_NEEDS_NO_RECURSIVE_KEYWORD = ("tsql", "fabric", "oracle", "snowflake", "sqlite")
_BATCH_END = re.compile(r"^[ \t]*go[ \t]*\r?$", re.IGNORECASE | re.MULTILINE)
_SEARCH_PATH = re.compile(r"""set (?:local |session )?search_path ?(?:to |=) ?['"]?(\w+)""", re.IGNORECASE)
_REFRESH = re.compile(r'refresh materialized view (?:concurrently )?([\w."]+)(?: with data)?', re.IGNORECASE)
_UPPER_CASING = (NormalizationStrategy.UPPERCASE, NormalizationStrategy.CASE_INSENSITIVE_UPPERCASE)


class SqlError(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.line, self.cause = line, cause


class _Unknown(Exception):
    """The statement parses, but its tables cannot be told."""


@dataclass
class Tables:
    reads: set[str] = field(default_factory=set)
    writes: set[str] = field(default_factory=set)


def dialect_named(name: str | None) -> Dialect:
    """Raises ValueError, with the nearest name."""
    aliases = {"postgresql": "postgres", "mssql": "tsql", "sqlserver": "tsql", "mariadb": "mysql"}
    return Dialect.get_or_raise(aliases.get((name or "").lower(), (name or "").lower()))


def tables_of(sql: str, dialect: str | None = None, schema: str | None = None, prefix: str = "") -> Tables:
    """`schema` qualifies the tables that have none, and `prefix` goes before each name."""
    script = _Script(dialect_named(dialect), schema, prefix)
    for line, statement in _statements(sql, script.dialect):
        try:
            script.take(statement)
        except _Unknown as cause:
            raise SqlError(line, str(cause)) from None
    return script.tables


def _statements(sql: str, dialect: Dialect) -> Iterator[tuple[int, exp.Expr]]:
    tokenizer = dialect.tokenizer()
    if _is_transact(dialect):
        sql = _BATCH_END.sub(";", sql)
    try:
        tokens = tokenizer.tokenize(sql)
    except TokenError:
        read = tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0
        unread = len(sql) - len(sql[read:].lstrip())
        raise SqlError(sql.count("\n", 0, unread) + 1, "a quotation or a comment is never closed") from None
    for is_separator, group in groupby(tokens, lambda token: token.token_type is TokenType.SEMICOLON):
        if not is_separator:
            yield from _parsed(list(group), sql, dialect)


def _is_transact(dialect: Dialect) -> bool:
    return type(dialect).__name__ in ("TSQL", "Fabric")


def _parsed(tokens: list[Token], sql: str, dialect: Dialect) -> Iterator[tuple[int, exp.Expr]]:
    line = tokens[0].line
    try:
        statements = dialect.parser().parse(tokens, sql)
    except ParseError as error:
        first = error.errors[0] if error.errors else {}
        raise SqlError(first.get("line") or line, f"cannot be parsed near {first.get('highlight', '')!r}") from None
    except (SqlglotError, RecursionError):
        raise SqlError(line, "cannot be parsed") from None
    yield from ((line, statement) for statement in statements if statement is not None)


class _Script:
    def __init__(self, dialect: Dialect, schema: str | None, prefix: str) -> None:
        self.dialect, self.tables = dialect, Tables()
        self._schema, self._prefix = schema, prefix
        self._temporary: set[str] = set()
        self._created: set[str] = set()

    def take(self, statement: exp.Expr) -> None:
        if any(not isinstance(rows.this, exp.Func) for rows in statement.find_all(exp.TableFromRows)):
            raise _Unknown("a table is named only at run time")
        if isinstance(statement, exp.Use):
            if statement.text("kind").upper() not in ("ROLE", "WAREHOUSE", "CATALOG"):
                self._schema = ".".join(self._parts(statement.this))
        elif isinstance(statement, exp.Create | exp.Cache):
            self._create(statement)
        elif isinstance(statement, exp.Drop):
            self._drop(statement)
        elif isinstance(statement, exp.Alter):
            self._alter(statement)
        elif isinstance(statement, _MOVES_ROWS):
            self._move(statement)
        elif not isinstance(statement, _MOVES_NO_ROWS):
            self._other(statement)

    def _other(self, statement: exp.Expr) -> None:
        text = " ".join(statement.sql(self.dialect, comments=False).split())
        if path := _SEARCH_PATH.match(text):
            self._schema = path[1].lower()
        elif view := _REFRESH.fullmatch(text):
            self._write(self._name(exp.to_table(view[1], dialect=self.dialect)))
        elif isinstance(statement, exp.Set):
            self._move(statement)
        elif not isinstance(statement, exp.Command) or statement.name.upper() not in _HARMLESS_COMMANDS:
            raise _Unknown(f"what {text[:40]!r} reads and writes cannot be told")

    def _move(self, statement: exp.Expr) -> None:
        named = [pair for node in statement.walk() for pair in _targets(node)]
        targets = {id(table) for pair in named for table in pair}
        self._read(table for table in statement.find_all(exp.Table) if id(table) not in targets)
        for _, table in named:
            if isinstance(table.parent, exp.Into):
                self._make(table, is_temporary=bool(table.parent.args.get("temporary")))
            elif isinstance(statement, exp.Update | exp.Delete | exp.Merge) and self._is_cte(table):
                raise _Unknown(f"which table is changed through {table.name!r} cannot be told")
            else:
                self._write(self._name(table))

    def _create(self, statement: exp.Create | exp.Cache) -> None:
        if isinstance(statement, exp.Create) and statement.kind not in ("TABLE", "VIEW"):
            return
        body = statement.expression or statement.args.get("clone")
        is_temporary = isinstance(statement, exp.Cache) or statement.find(exp.TemporaryProperty) is not None
        table = _table_in(statement.this)
        if body is not None:
            self._read(found for found in statement.find_all(exp.Table) if found is not table)
            self._make(table, is_temporary=is_temporary)
        elif isinstance(statement, exp.Create):
            # An empty table is not a write, and one that may exist already is not this script's own.
            if is_temporary:
                self._temporary.add(self._name(table))
            elif not statement.args.get("exists"):
                self._created.add(self._name(table))

    def _make(self, table: exp.Table, *, is_temporary: bool) -> None:
        name = self._name(table)
        (self._temporary if is_temporary else self._created).add(name)
        self._write(name)

    def _drop(self, statement: exp.Drop) -> None:
        for table in statement.find_all(exp.Table) if statement.kind in ("TABLE", "VIEW") else ():
            name = self._name(table)
            if name in self._temporary:
                self._temporary.remove(name)
            elif name in self._created:
                self.tables.writes.discard(name)

    def _alter(self, statement: exp.Alter) -> None:
        for action in statement.args.get("actions") or ():
            if isinstance(action, exp.AlterRename):
                old, renamed = statement.this, action.this
                if not renamed.db:
                    renamed = old.copy()
                    renamed.set("this", action.this.this)
                if self._name(old) in self._created:
                    self.tables.writes.discard(self._name(old))
                else:
                    self._read([old])
                self._make(renamed, is_temporary=False)
            elif isinstance(action, exp.SwapTable):
                self._write(self._name(statement.this))
                self._write(self._name(action.this))
            elif isinstance(action, exp.Query):
                self._read(action.find_all(exp.Table))
                self._write(self._name(statement.this))

    def _read(self, tables: Iterable[exp.Table]) -> None:
        for table in tables:
            if _is_stage(table) or isinstance(table.parent, exp.Lock) or (table.name.lower(), table.db) == ("dual", ""):
                continue
            if isinstance(table.this, exp.Func) and not isinstance(table.this, exp.DynamicIdentifier):
                self.tables.reads.update(_files_in(table.this))
            elif not self._is_cte(table) and (name := self._name(table)) not in self._created:
                self.tables.reads.update([name] if self._is_lasting(name) else [])

    def _write(self, name: str) -> None:
        self.tables.writes.update([name] if self._is_lasting(name) else [])

    def _is_lasting(self, name: str) -> bool:
        return name not in self._temporary and not name.startswith(("#", "@"))

    def _name(self, table: exp.Table) -> str:
        if isinstance(table.this, exp.Parameter) and _is_transact(self.dialect):
            return f"@{table.name}"
        parts = self._parts(table)
        if table.this.args.get("temporary") or table.this.args.get("global_"):
            return f"#{parts[-1]}"
        return self._prefix + ".".join([self._schema, *parts] if self._schema and len(parts) == 1 else parts)

    def _parts(self, table: exp.Table) -> list[str]:
        parts = table.parts
        if not parts or not all(isinstance(part, exp.Identifier) and not _is_template(part.name) for part in parts):
            raise _Unknown(f"the table {table.sql(self.dialect, comments=False)!r} is named only at run time")
        return [self._folded(part) for part in parts]

    def _folded(self, part: exp.Expr) -> str:
        """Names that the database takes for the same come out the same, in lower case where it does not care."""
        if type(self.dialect).__name__ == "BigQuery":
            return part.name
        name = self.dialect.normalize_identifier(part.copy()).name
        return name.lower() if self.dialect.normalization_strategy in _UPPER_CASING and name.isupper() else name

    def _is_cte(self, table: exp.Table) -> bool:
        if table.db:
            return False
        name = table.name.lower()
        path: list[exp.Expr] = [table]
        while (node := path[-1].parent) is not None:
            clause = node.args.get("with_") or exp.With()
            for cte in clause.expressions:
                is_inside = any(cte is step for step in path)
                if is_inside and not clause.args.get("recursive") and not self._recurs(cte, path):
                    break  # Inside its own definition, a name still means the stored table.
                if cte.alias.lower() == name:
                    return True
            path.append(node)
        return False

    def _recurs(self, cte: exp.CTE, path: list[exp.Expr]) -> bool:
        is_implied = type(self.dialect).__name__.lower() in _NEEDS_NO_RECURSIVE_KEYWORD
        return is_implied and isinstance(cte.this, exp.Union) and any(cte.this.expression is step for step in path)


def _targets(node: exp.Expr) -> list[tuple[exp.Table, exp.Table]]:
    """What one node writes: the table as it is named there, and the table that this stands for."""
    if isinstance(node, exp.TruncateTable):
        named = node.expressions
    elif isinstance(node, exp.Delete) and node.args.get("tables"):
        named = node.args["tables"]
    elif isinstance(node, exp.Update) and node.this is not None and node.this.args.get("joins"):
        aliases = {change.this.table for change in node.expressions}
        if "" in aliases:
            raise _Unknown("which of the joined tables is changed cannot be told; qualify the columns in SET")
        named = [table for table in node.this.find_all(exp.Table) if table.alias_or_name in aliases]
    elif isinstance(node, exp.Insert | exp.Merge | exp.Update | exp.Delete | exp.Into | exp.LoadData):
        # The INSERT and UPDATE inside a MERGE name no table, and neither does a write to a directory.
        is_table = isinstance(node.this, exp.Table | exp.Schema) and not isinstance(node.parent, exp.When)
        named = [node.this] if is_table else []
    elif isinstance(node, exp.Copy):
        named = [node.this] if node.args.get("kind") and not _is_stage(node.this) else []
    else:
        return []
    return [(table, _behind_alias(table, node)) for table in map(_table_in, named)]


def _behind_alias(table: exp.Table, statement: exp.Expr) -> exp.Table:
    if table.db or table.alias or not isinstance(statement, exp.Update | exp.Delete):
        return table
    return next((other for other in statement.find_all(exp.Table) if other.alias.lower() == table.name.lower()), table)


def _table_in(node: exp.Expr) -> exp.Table:
    table = node.this if isinstance(node, exp.Schema) else node
    if not isinstance(table, exp.Table):
        raise _Unknown("the table that it writes cannot be told")
    return table


def _is_stage(node: exp.Expr) -> bool:
    return isinstance(node, exp.Table) and isinstance(node.this, exp.Var | exp.Literal) and node.name[:1] == "@"


def _files_in(function: exp.Expr) -> list[str]:
    """`read_parquet('path')` and its kin read a dataset of that name. Other table functions read none."""
    name = function.name if isinstance(function, exp.Anonymous) else type(function).__name__
    first = next(function.iter_expressions(), None)
    if not name.lower().startswith("read") or first is None:
        return []
    paths = first.expressions if isinstance(first, exp.Array) else [first]
    if not all(path.is_string and not _is_template(path.name) for path in paths):
        raise _Unknown("a file that it reads is named only at run time")
    return [path.name for path in paths]


def _is_template(name: str) -> bool:
    return "{" in name or name.startswith("$")
