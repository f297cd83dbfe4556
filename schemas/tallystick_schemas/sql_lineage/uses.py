"""What one statement that moves rows names as its sources and its targets. One pass, however long it is."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp

from tallystick_schemas.sql_lineage.statements import TRANSACT, Unknown

_NEEDS_NO_RECURSIVE_KEYWORD = (*TRANSACT, "oracle", "snowflake", "sqlite")
_SELECTS_INTO_VARIABLES = ("mysql", "oracle", "snowflake")
_NAMES_NO_SOURCE = (exp.Lock, exp.Reference, exp.Properties, exp.Hint)
_STARTS_A_STATEMENT = ("insert", "update", "delete", "merge", "truncate", "exec", "execute", "drop")
_CHANGES = (exp.Update, exp.Delete, exp.Merge)


class Uses(NamedTuple):
    sources: list[exp.Expr]
    targets: list[exp.Expr]


class _Scope(NamedTuple):
    """The CTEs that a part of a statement can see: the first `visible` of one WITH, and those around it."""

    places: dict[str, int]
    visible: int
    outer: "_Scope | None"

    def has(self, name: str) -> bool:
        return self.places.get(name, self.visible) < self.visible or (self.outer is not None and self.outer.has(name))


def uses(statement: exp.Expr, dialect: str) -> Uses:
    found, written = Uses([], []), set[int]()
    for node, scope in _walk(statement, dialect):
        for named in _targets(node, dialect):
            target = _behind_alias(named, node, dialect)
            is_through_cte = isinstance(node, _CHANGES) or dialect in TRANSACT
            if is_through_cte and isinstance(target, exp.Table) and _is_cte(target, scope):
                raise Unknown(f"which table is changed through {target.name!r} cannot be told")
            written |= {id(named), id(target)}
            found.targets.append(target)
            if _passes_rows_on(node):
                found.sources.append(target)
        if isinstance(node, exp.Table | exp.TableFromRows) and id(node) not in written:
            if not _is_cte(node, scope) and not _is_no_table(node, dialect):
                found.sources.append(node)
        elif isinstance(node, exp.Identifier) and dialect in TRANSACT:
            # With no semicolon before it, the parser may take a statement's first word for an alias.
            if not node.quoted and node.name.lower() in _STARTS_A_STATEMENT and not node.find_ancestor(exp.When):
                raise Unknown(f"where the statement before {node.name.upper()} ends cannot be told; add ; or BEGIN")
        elif isinstance(node, exp.Lateral) and not node.args.get("view"):
            function = node.this.expression if isinstance(node.this, exp.Dot) else node.this
            found.sources.extend([function] if isinstance(function, exp.Anonymous) else [])
        elif isinstance(node, exp.In) and dialect in ("clickhouse", "sqlite"):
            table = node.args.get("field")
            if isinstance(table, exp.Column) and not scope.has(table.name.lower()):
                raise Unknown(f"whether {table.name!r} after IN is a table cannot be told; write IN (SELECT …)")
    return found


def table_in(node: exp.Expr) -> exp.Table:
    table = node.this if isinstance(node, exp.Schema) else node
    if not isinstance(table, exp.Table):
        raise Unknown("the table that it writes cannot be told")
    return table


def _walk(statement: exp.Expr, dialect: str) -> Iterator[tuple[exp.Expr, _Scope]]:
    """Each node before those inside it."""
    waiting = [(statement, _Scope({}, 0, None))]
    while waiting:
        node, scope = waiting.pop()
        if clause := node.args.get("with_"):
            places = {cte.alias.lower(): place for place, cte in enumerate(clause.expressions)}
            for place, cte in enumerate(clause.expressions):
                # Inside its own definition, a name still means the stored table, unless the definition recurs.
                visible = len(clause.expressions) if clause.args.get("recursive") else place
                if dialect in _NEEDS_NO_RECURSIVE_KEYWORD and isinstance(cte.this, exp.Union):
                    waiting.append((cte.this.this, _Scope(places, visible, scope)))
                    waiting.append((cte.this.expression, _Scope(places, max(visible, place + 1), scope)))
                else:
                    waiting.append((cte, _Scope(places, visible, scope)))
            scope = _Scope(places, len(clause.expressions), scope)
        yield node, scope
        parts = (part for part in node.iter_expressions() if part is not clause)
        waiting += [(part, scope) for part in parts if not isinstance(part, _NAMES_NO_SOURCE)]


def _is_cte(table: exp.Expr, scope: _Scope) -> bool:
    return not table.args.get("db") and scope.has(table.name.lower())


def _is_no_table(table: exp.Expr, dialect: str) -> bool:
    is_variable = isinstance(table.parent, exp.Into) and dialect in _SELECTS_INTO_VARIABLES
    is_array = isinstance(table.parent, exp.Join) and table.parent.kind == "ARRAY"
    return is_variable or is_array or (table.name.lower() == "dual" and not table.args.get("db"))


def _passes_rows_on(node: exp.Expr) -> bool:
    """With RETURNING or OUTPUT, the rows that were changed feed something else."""
    returning = node.args.get("returning")
    return isinstance(node, _CHANGES) and bool(returning and (node.parent or returning.args.get("into")))


def _targets(node: exp.Expr, dialect: str) -> list[exp.Expr]:
    """What one node writes, as it is named there."""
    match node:
        case exp.TruncateTable():
            return list(node.expressions)
        case exp.Delete() if node.args.get("tables"):
            return list(node.args["tables"])
        case exp.Update() if node.this is not None and node.this.args.get("joins"):
            aliases = {change.this.table for change in node.expressions}
            if "" in aliases:
                raise Unknown("which of the joined tables is changed cannot be told; qualify the columns in SET")
            return [table for table in _joined(node.this) if table.alias_or_name in aliases]
        case exp.Returning() if (into := node.args.get("into")) and dialect in TRANSACT:
            return [into if isinstance(into, exp.Table) else exp.Table(this=into.copy())]
        case exp.Into() if dialect in _SELECTS_INTO_VARIABLES:
            return []
        case exp.Insert() | exp.Merge() | exp.Update() | exp.Delete() | exp.Into() | exp.LoadData():
            # The INSERT and UPDATE inside a MERGE name no table, and neither does the DELETE inside an ALTER.
            if not node.this or isinstance(node.parent, exp.When):
                return []
            return [node.this if isinstance(node.this, exp.Directory | exp.Func) else table_in(node.this)]
    return []


def _joined(source: exp.Expr) -> Iterator[exp.Expr]:
    """The tables and subqueries of a FROM, and none of those inside the subqueries."""
    if isinstance(source, exp.Subquery) and isinstance(source.this, exp.Table):
        yield from _joined(source.this)
    else:
        yield source
    for join in source.args.get("joins") or ():
        yield from _joined(join.this)


def _behind_alias(target: exp.Expr, statement: exp.Expr, dialect: str) -> exp.Expr:
    """An UPDATE or DELETE may name its target again in its own FROM or USING."""
    if not isinstance(statement, exp.Update | exp.Delete) or target.alias:
        return target
    from_ = statement.args.get("from_")
    clauses = [statement.this, from_ and from_.this, *(statement.args.get("using") or ())]
    repeats_names = dialect in (*TRANSACT, "mysql")
    for source in (source for clause in clauses if clause for source in _joined(clause) if source is not target):
        name = source.alias or (source.name if repeats_names else "")
        if name.lower() == target.name.lower() and target.text("db") in ("", "" if source.alias else source.text("db")):
            return table_in(source)
    return target
