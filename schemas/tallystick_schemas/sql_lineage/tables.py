"""What each kind of statement does to the datasets of its script."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect

from tallystick_schemas.sql_lineage import paths
from tallystick_schemas.sql_lineage.session import Session
from tallystick_schemas.sql_lineage.statements import SqlError, Unknown, dialect_named, name_of, statements
from tallystick_schemas.sql_lineage.uses import table_in, uses

_MOVES_NO_ROWS = (
    *(exp.Transaction, exp.Commit, exp.Rollback, exp.Grant, exp.Revoke, exp.Comment, exp.Analyze, exp.Describe),
    *(exp.Show, exp.Pragma, exp.Uncache, exp.Refresh, exp.Attach, exp.Detach, exp.Install, exp.Kill, exp.EndStatement),
)
_MOVES_ROWS = (
    *(exp.Query, exp.Insert, exp.MultitableInserts, exp.Merge, exp.Update, exp.Delete, exp.TruncateTable),
    *(exp.Values, exp.Declare, exp.Pivot, exp.Summarize),
)
_HARMLESS_COMMAND = re.compile(
    r"(?:analyze|end|(?:un)?lock|msck|optimize|print|set|show|vacuum|create extension|alter \w+ \S+ owner to)\b",
    re.IGNORECASE,
)
_ONLY_NAMES_STATEMENTS = re.compile(r"(?:grant|revoke|explain)\b(?!.*\banaly[sz]e\b)", re.IGNORECASE)
_HOLDS_A_STATEMENT = re.compile(
    r"\b(?:from|into|insert|update|delete|merge|truncate|exec|execute|call)\b", re.IGNORECASE
)
_HARMLESS_CALL = re.compile(r"setval|set_config|pg_\w+")
_RENAMES_INTO_CURRENT_SCHEMA = ("mysql", "snowflake", "clickhouse", "hive")


@dataclass
class Tables:
    reads: set[str] = field(default_factory=set)
    writes: set[str] = field(default_factory=set)


def tables_of(sql: str, dialect: str | None = None, schema: str | None = None, prefix: str = "") -> Tables:
    """`schema` qualifies the tables that have none, and `prefix` goes before each table's name. Raises SqlError."""
    script = _Script(dialect_named(dialect), schema, prefix)
    for line, statement in statements(sql, script.dialect):
        try:
            script.take(statement)
        except Unknown as cause:
            raise SqlError(line, str(cause)) from None
        except Exception as error:  # sqlglot can leave out any part of a statement that it half understands.
            raise SqlError(line, "cannot be parsed") from error
    return script.finish()


class _Script:
    def __init__(self, dialect: Dialect, schema: str | None, prefix: str) -> None:
        self.dialect, self._kind = dialect, name_of(dialect)
        self._session = Session(dialect, schema, prefix)
        self._tables = Tables()
        self._created: set[str] = set()
        self._locations: dict[str, list[str]] = {}
        """The files behind the tables that this script defines over them."""

    def finish(self) -> Tables:
        for name, location in self._locations.items():
            if name not in self._tables.writes and not name.startswith("#"):
                self._tables.reads.update(location)
                self._tables.writes.add(name)
        return Tables(
            *({name for name in names if name[0] != "#"} for names in (self._tables.reads, self._tables.writes))
        )

    def take(self, statement: exp.Expr) -> None:
        match statement:
            case exp.Use():
                if (kind := statement.text("kind").upper()) not in ("ROLE", "WAREHOUSE", "SECONDARY ROLES"):
                    self._session.use(statement.this, kind)
            case exp.Block():
                for inner in filter(None, statement.expressions):
                    self.take(inner)
            case exp.IfBlock() | exp.WhileBlock():
                self._move(statement.this)
                for branch in filter(None, map(statement.args.get, ("true", "false", "body"))):
                    self.take(branch)
            case exp.Create() if statement.kind not in ("TABLE", "VIEW", "MODEL"):
                self._define(statement)
            case exp.Create() | exp.Cache():
                self._create(statement)
            case exp.Drop():
                self._drop(statement)
            case exp.Undrop():
                self._write([statement.this])
            case exp.Alter() if statement.kind != "SESSION":
                for action in statement.args.get("actions") or ():
                    self._alter(statement.this, action)
            case exp.Copy():
                self._copy(statement)
            case exp.LoadData() | exp.Export() | exp.Put() | exp.Get():
                self._transfer(statement)
            case exp.Select() if not statement.args.get("from_"):
                self._call(statement)
            case _ if isinstance(statement, _MOVES_ROWS):
                self._move(statement)
            case _ if not isinstance(statement, _MOVES_NO_ROWS):
                self._other(statement)

    def _other(self, statement: exp.Expr) -> None:
        text = " ".join(statement.sql(self.dialect, comments=False).split())
        if self._session.follows(text) or _ONLY_NAMES_STATEMENTS.match(text):
            return
        if isinstance(statement, exp.Set | exp.Alter):
            self._move(statement)
        # Transact-SQL needs no semicolon, so a harmless command may have taken in the statement after it.
        elif not _HARMLESS_COMMAND.match(text) or _HOLDS_A_STATEMENT.search(re.sub(r"'[^']*'", "", text)):
            raise Unknown(f"what {text[:40]!r} reads and writes cannot be told")

    def _call(self, select: exp.Select) -> None:
        """A function that is selected alone is called for what it does."""
        for column in select.expressions:
            function = column.expression if isinstance(column, exp.Dot) else column
            if isinstance(function, exp.Anonymous) and not _HARMLESS_CALL.fullmatch(function.name.lower()):
                raise Unknown(f"what the function {function.name[:60]!r} reads and writes cannot be told")
        self._move(select)

    def _move(self, statement: exp.Expr, but: exp.Expr | None = None) -> None:
        sources, targets = uses(statement, self._kind)
        self._read(source for source in sources if source is not but)
        for target in targets:
            if isinstance(target.parent, exp.Into):
                self._make(table_in(target), is_temporary=bool(target.parent.args.get("temporary")))
            self._write([target])

    def _define(self, statement: exp.Create) -> None:
        """The body of a procedure or function counts as run, since that is what it is defined for."""
        body = statement.expression
        if statement.args.get("clone"):
            raise Unknown(f"which tables a cloned {(statement.kind or '').lower()} holds cannot be told")
        if body is None:
            return
        if texts := [part.name for part in (body, *body.expressions) if _is_text(part)]:
            if statement.kind == "PROCEDURE" or any(map(_HOLDS_A_STATEMENT.search, texts)):
                raise Unknown(f"what the body of this {(statement.kind or '').lower()} reads and writes cannot be told")
        elif isinstance(body, exp.Block | exp.Command):
            self.take(body)
        else:
            self._move(body)

    def _create(self, statement: exp.Create | exp.Cache) -> None:
        table, properties = table_in(statement.this), statement.args.get("properties") or exp.Properties()
        body = statement.expression or statement.args.get("clone")
        if self._kind == "clickhouse" and isinstance(body, exp.Table) and isinstance(body.this, exp.Identifier):
            body = None  # It takes only the other table's columns.
        if body is None and isinstance(statement, exp.Cache):
            return
        if body is not None:
            self._move(statement, but=table)
        is_temporary = isinstance(statement, exp.Cache) or bool(
            properties.find(exp.TemporaryProperty, exp.VolatileProperty)
        )
        if is_temporary and properties.find(exp.GlobalProperty) and statement.args.get("kind") == "VIEW":
            table = exp.table_(table.this.copy(), db="global_temp")
        # An empty table is not a write, and one that may exist already is not this script's own.
        if is_temporary or not statement.args.get("exists"):
            self._make(table, is_temporary=is_temporary)
        if location := paths.in_options(properties):
            self._locations[self._session.name(table)] = location
        if body is not None:
            self._write([table, *(into.this for into in properties.find_all(exp.ToTableProperty))])

    def _make(self, table: exp.Table, *, is_temporary: bool) -> None:
        if is_temporary:
            self._session.add_temporary(table)
        self._created.add(self._session.name(table))

    def _drop(self, statement: exp.Drop) -> None:
        if statement.kind in ("TABLE", "VIEW"):
            for table in statement.find_all(exp.Table):
                self._forget(table)

    def _forget(self, table: exp.Table) -> None:
        """What the script made and then dropped or renamed was only a step on the way."""
        name = self._session.name(table)
        if name in self._created:
            self._tables.writes.discard(name)
        self._locations.pop(name, None)
        self._session.drop(table)

    def _alter(self, table: exp.Table, action: exp.Expr) -> None:
        if isinstance(action, exp.AlterRename):
            renamed = action.this
            if not renamed.db and self._kind not in _RENAMES_INTO_CURRENT_SCHEMA:
                renamed = table.copy()
                renamed.set("this", action.this.this)
            is_temporary = self._session.name(table).startswith("#")
            self._read([table])
            self._forget(table)
            self._make(renamed, is_temporary=is_temporary)
            self._write([renamed])
        elif isinstance(action, exp.SwapTable):
            pair = [table, action.this]
            if not any(self._session.name(one) in self._created for one in pair):
                self._read(pair)
            self._write(pair)
        elif isinstance(action, exp.Query | exp.Delete | exp.ReplacePartition | exp.DropPartition):
            self._move(action)
            self._write([table])
        elif isinstance(action, exp.AddPartition | exp.AlterSet) and (location := action.args.get("location")):
            self._read([location.this if isinstance(location, exp.LocationProperty) else location])
            self._write([table])

    def _copy(self, statement: exp.Copy) -> None:
        near = statement.this.this if isinstance(statement.this, exp.Schema) else statement.this
        far = [file for file in statement.args.get("files") or () if file.name.lower() not in ("stdin", "stdout")]
        if any(isinstance(file, exp.Identifier | exp.Column) for file in far):
            raise Unknown("what is at the other end of this COPY cannot be told")
        sources, targets = (far, [near]) if statement.args.get("kind") else ([near], far)
        for source in sources:
            self._read(uses(source, self._kind).sources if isinstance(source, exp.Query) else [source])
        self._write(targets)

    def _transfer(self, statement: exp.LoadData | exp.Export | exp.Put | exp.Get) -> None:
        parts = statement.args
        if isinstance(statement, exp.Put | exp.Get):
            source, target = (statement.this, parts["target"])[:: 1 if isinstance(statement, exp.Put) else -1]
            self._read([source])
            self._write([target])
            return
        self._read([parts["inpath"]] if parts.get("inpath") else [])
        self._tables.reads.update(paths.in_options(parts.get("files")))
        self._tables.writes.update(paths.in_options(parts.get("options")))
        self._move(statement)

    def _read(self, sources: Iterable[exp.Expr]) -> None:
        for source in sources:
            if (files := paths.named_by(source, self._kind)) is not None:
                self._tables.reads.update(files)
                continue
            name = self._session.name(table_in(source))
            if name not in self._created:
                self._tables.reads.add(name)
            if name not in self._tables.writes:
                self._tables.reads.update(self._locations.get(name, ()))

    def _write(self, targets: Iterable[exp.Expr]) -> None:
        for target in targets:
            files = paths.named_by(target, self._kind)
            if files is None:
                name = self._session.name(table_in(target))
                files = [name, *self._locations.get(name, ())]
            elif not files:
                raise Unknown("the table that it writes cannot be told")
            self._tables.writes.update(files)


def _is_text(body: object) -> bool:
    return isinstance(body, exp.Heredoc | exp.RawString) or (isinstance(body, exp.Literal) and body.is_string)
