"""A query as named blocks, one for each CTE and subquery, and which relation each column comes from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import ErrorLevel

from tallystick_ledger.dbt.laws.law import Columns

_EPHEMERAL = "__dbt__cte__"
_DEEPEST_ALIAS = 20


@dataclass(eq=False)
class Source:
    """One relation in a FROM clause: a block, a stored table, or something else, such as an UNNEST."""

    node: exp.Expr
    alias: exp.Identifier
    join: exp.Join | None
    block: "Block | None" = None
    columns: Columns | None = None

    @cached_property
    def name(self) -> str:
        return self.alias.name.lower()

    @property
    def is_table(self) -> bool:
        return self.block is None and isinstance(self.node, exp.Table) and _is_plain(self.node)

    @cached_property
    def names(self) -> dict[str, exp.Identifier] | None:
        """Its columns by their lower-case names, if they are all known."""
        if self.block is not None:
            return self.block.names
        if self.columns is None:
            return None
        return {name.lower(): exp.Identifier(this=name, quoted=True) for name in self.columns}

    def column(self, identifier: exp.Identifier) -> exp.Column:
        return exp.Column(this=identifier.copy(), table=self.alias.copy())


@dataclass(eq=False)
class Block:
    query: exp.Expr
    name: exp.TableAlias
    place: str
    """How a message names it. Empty for the model's last SELECT."""
    sources: list[Source] = field(default_factory=list)
    parts: "list[Block]" = field(default_factory=list)
    """The two sides of a UNION, INTERSECT or EXCEPT."""

    @property
    def branches(self) -> "list[Block]":
        """The sides, if this keeps every row of both."""
        keeps_all = not any(self.query.args.get(clause) for clause in ("distinct", "limit", "offset"))
        return self.parts if isinstance(self.query, exp.Union) and keeps_all else []

    @property
    def select(self) -> exp.Select | None:
        return self.query if isinstance(self.query, exp.Select) else None

    def source(self, name: str) -> Source | None:
        return next((source for source in self.sources if source.name == name.lower()), None)

    @cached_property
    def names(self) -> dict[str, exp.Identifier] | None:
        if self.name.columns:
            return None
        if self.parts:
            return None if self.query.args.get("by_name") else self.parts[0].names
        if self.select is None or self._outputs[1] or (self.select.is_star and not self.sources):
            return None
        return {name: identifier for name, (identifier, _) in self._outputs[0].items()}

    def output(self, name: str) -> exp.Expr | None:
        """The expression behind a column of the result, bound to this block's sources."""
        written = self.written(name)
        return None if written is None else self.bind(written)

    def written(self, name: str) -> exp.Expr | None:
        if self.select is None or self.name.columns:
            return None
        outputs, unlisted = self._outputs
        if name.lower() in outputs:
            return outputs[name.lower()][1]
        return unlisted[0].column(exp.to_identifier(name)) if len(unlisted) == 1 else None

    def sides(self, name: str) -> "list[tuple[Block, str]] | None":
        """What a column of a UNION ALL is called on each side."""
        left, right = self.parts
        if self.query.args.get("by_name"):
            return [(left, name), (right, name)]
        if left.names is None or right.names is None or len(left.names) != len(right.names):
            return None
        other = dict(zip(left.names, right.names, strict=True)).get(name.lower())
        return None if other is None else [(left, name), (right, other)]

    def bind(self, expression: exp.Expr, depth: int = 0) -> exp.Expr | None:
        """A copy in which each column names its source, or None if one cannot be placed for sure."""
        if isinstance(expression, exp.Column):
            return self._bound(expression, depth)
        holder = exp.Paren(this=expression.copy())
        for node in list(holder.walk()):
            if isinstance(node, exp.Query | exp.Lambda | exp.Columns):
                return None
            if isinstance(node, exp.Column):
                if (bound := self._bound(node, depth)) is None:
                    return None
                node.replace(bound)
        bound_expression: exp.Expr = holder.this.pop()
        return bound_expression

    def holder_of(self, column: exp.Column) -> Source | None:
        if column.table:
            return None if column.args.get("db") else self.source(column.table)
        name = column.name.lower()
        holders = [source for source in self.sources if name in (source.names or ())]
        if len(holders) > 1:  # A column of USING, which is the first side's unless that side can be absent.
            return None if any(s.join and s.join.side in ("RIGHT", "FULL") for s in holders) else holders[0]
        holders = holders or [source for source in self.sources if source.names is None]
        return holders[0] if len(holders) == 1 else None

    def _bound(self, column: exp.Column, depth: int) -> exp.Expr | None:
        if not isinstance(column.this, exp.Identifier):
            return None
        if source := self.holder_of(column):
            return source.column(column.this)
        # Some warehouses let an expression use a name that the same SELECT gives.
        earlier = None if column.table or depth > _DEEPEST_ALIAS else self.written(column.name)
        bound = earlier and self.bind(earlier, depth + 1)
        return bound and exp.Paren(this=bound)

    @cached_property
    def _outputs(self) -> tuple[dict[str, tuple[exp.Identifier, exp.Expr]], list[Source]]:
        """The columns of the result, and the sources under a star whose columns are not known."""
        outputs: dict[str, tuple[exp.Identifier, exp.Expr]] = {}
        unlisted: list[Source] = []
        for position, item in enumerate(self.query.expressions):
            star = item.this if isinstance(item, exp.Column) else item
            if isinstance(star, exp.Star):
                found = self._expand(star, item.text("table"), unlisted)
            elif item.find(exp.Columns) or star.is_star:
                unlisted += self.sources * 2
                continue
            else:
                name = item.args.get("alias") or (item.this if isinstance(item, exp.Column) else None)
                found = [(name or exp.to_identifier(f"_{position}"), item.unalias())]
            for identifier, value in found:
                name = identifier.name.lower()
                outputs[f"{name}:{len(outputs)}" if name in outputs else name] = (identifier, value)
        return outputs, unlisted

    def _expand(self, star: exp.Star, table: str, unlisted: list[Source]) -> list[tuple[exp.Identifier, exp.Expr]]:
        left_out = {column.name.lower() for column in star.args.get("except_") or ()}
        replaced = {item.alias.lower(): item.this for item in star.args.get("replace") or ()}
        renamed = {item.this.name.lower(): item.args["alias"] for item in star.args.get("rename") or ()}
        sources = [source for source in self.sources if not table or source.name == table.lower()]
        if not sources or star.args.get("ilike"):
            unlisted += self.sources * 2
        found = []
        for source in sources:
            if source.names is None:
                unlisted += [source] * (2 if replaced or renamed else 1)
            merged = {name.name.lower() for name in source.join.args.get("using") or ()} if source.join else set()
            for name, identifier in (source.names or {}).items():
                if name not in left_out and (table or name not in merged):
                    value = replaced.get(name) or (
                        source.column(identifier) if table or not self._merges(name) else exp.Column(this=identifier)
                    )
                    found.append((renamed.get(name, identifier), value))
        return found

    def _merges(self, name: str) -> bool:
        return any(name == n.name.lower() for s in self.sources if s.join for n in s.join.args.get("using") or ())

    def behind(self, name: str, seen: set[tuple["Block", str]] | None = None) -> Iterator[tuple["Block", exp.Expr]]:
        """Each expression, as it was written, that goes into a column of the result."""
        seen = set() if seen is None else seen
        if (self, name.lower()) in seen:
            return
        seen.add((self, name.lower()))
        for side, theirs in (self.parts and self.sides(name)) or ():
            yield from side.behind(theirs, seen)
        if (written := self.written(name)) is not None:
            yield self, written
            for column in written.find_all(exp.Column):
                source = self.holder_of(column)
                if block := source.block if source else self:
                    yield from block.behind(column.name, seen)


class Query:
    """Takes a parsed query apart. Its blocks can then be put before any probe as one flat WITH."""

    def __init__(self, tree: exp.Expr, dialect: Dialect, inputs: dict[str, Columns]) -> None:
        self.dialect = dialect
        self.blocks: list[Block] = []
        self._tables = {_key(exp.to_table(name, dialect=dialect)): columns for name, columns in inputs.items()}
        self._named: dict[str, Block] = {}
        self._texts: dict[Block, str] = {}
        self._reads: dict[int, tuple[exp.Expr, list[Block]]] = {}
        self._is_recursive = False
        self.root = self._take(tree, {}, "", None)

    def sql(self, node: exp.Expr) -> str:
        return node.sql(dialect=self.dialect, comments=False, unsupported_level=ErrorLevel.IGNORE)

    def read_by(self, node: exp.Expr) -> list[Block]:
        if id(node) not in self._reads:
            names = [table.name.lower() for table in node.find_all(exp.Table) if not table.db]
            self._reads[id(node)] = node, [self._named[name] for name in names if name in self._named]
        return self._reads[id(node)][1]

    def needed_by(self, *nodes: exp.Expr) -> set[Block]:
        needed: set[Block] = set()
        waiting = list(nodes)
        while waiting:
            for block in self.read_by(waiting.pop()):
                if block not in needed:
                    needed.add(block)
                    waiting.append(block.query)
        return needed

    def ctes(self, *nodes: exp.Expr, afresh: bool = False) -> str:
        """The WITH clause that these parts of a query need."""
        needed = self.needed_by(*nodes)
        texts = {} if afresh else self._texts
        for block in needed - texts.keys():
            columns = ", ".join(map(self.sql, block.name.columns))
            texts[block] = f"{self.sql(block.name.this)}{columns and f'({columns})'} as ({self.sql(block.query)})"
        listed = ",\n".join(texts[block] for block in self.blocks if block in needed)
        return listed and f"with {'recursive ' * self._is_recursive}{listed}\n"

    def _take(self, node: exp.Expr, visible: dict[str, Block], place: str, name: exp.TableAlias | None) -> Block:
        while isinstance(node, exp.Subquery) and not any(v for k, v in node.args.items() if k not in ("this", "alias")):
            node = node.this
        block = Block(node, self._unused(name), place)
        self._named[block.name.name.lower()] = block
        if name is not None and self._is_recursive and any(t.name == name.name for t in node.find_all(exp.Table)):
            self._point_at(node, visible | {name.name.lower(): block})
        else:
            self._take_apart(block, self._take_ctes(node, visible, place))
        self.blocks.append(block)
        return block

    def _take_ctes(self, node: exp.Expr, visible: dict[str, Block], place: str) -> dict[str, Block]:
        if not (clause := node.args.get("with_")):
            return visible
        self._is_recursive |= bool(clause.args.get("recursive"))
        for cte in clause.pop().expressions:
            if cte.alias.startswith(_EPHEMERAL):
                within = f"ephemeral model {cte.alias.removeprefix(_EPHEMERAL)}"
            else:
                within = joined(place, f"CTE {cte.alias}")
            visible = visible | {cte.alias.lower(): self._take(cte.this, visible, within, cte.args["alias"])}
        return visible

    def _take_apart(self, block: Block, visible: dict[str, Block]) -> None:
        node = block.query
        if isinstance(node, exp.SetOperation):
            # The sides stay where they are, so their blocks are reached through this one and never by name.
            sides = [self._take(side, visible, block.place, None) for side in (node.this, node.expression)]
            block.parts = sides
            return
        start = node.args.get("from_") if isinstance(node, exp.Select) else None
        parts = [start, *(node.args.get("joins") or ())] if start else []
        subqueries = [self._lift(part, visible, block.place) for part in parts]
        self._point_at(node, visible, [part.this for part, lifted in zip(parts, subqueries, strict=True) if lifted])
        for part, lifted in zip(parts, subqueries, strict=True):
            table = part.this
            alias = table.args["alias"].this if table.alias else table.this
            alias = alias if isinstance(alias, exp.Identifier) else exp.to_identifier(f"_{len(block.sources)}")
            source = Source(table, alias, part if isinstance(part, exp.Join) else None)
            if isinstance(table, exp.Table) and _is_plain(table):
                named = None if table.db else self._named.get(table.name.lower())
                source.block = named if lifted or named in visible.values() else None
                source.columns = self._tables.get(_key(table))
            _spell_out_natural(source, block.sources)
            block.sources.append(source)
        _drop_schemas(block)

    def _lift(self, part: exp.Expr, visible: dict[str, Block], place: str) -> bool:
        """Make a subquery in FROM a block of its own."""
        inner = part.this
        if isinstance(inner, exp.Values) or (_stands_alone(inner) and inner.alias_column_names):
            alias = exp.TableAlias(this=inner.args["alias"].this.copy()) if inner.alias else None
            listed = exp.select("*").from_(inner.copy())
            block = Block(listed, self._unused(None), place)
            self._named[block.name.name.lower()] = block
            self._point_at(listed, visible)
            self.blocks.append(block)
            part.set("this", exp.Table(this=block.name.this.copy(), alias=alias))
            return True
        if not isinstance(inner, exp.Subquery) or not isinstance(inner.unnest(), exp.Query) or not _is_plain(inner):
            return False
        block = self._take(inner.this, visible, joined(place, f"subquery {inner.alias}".strip()), None)
        part.set("this", exp.Table(this=block.name.this.copy(), alias=inner.args.get("alias")))
        return True

    def _point_at(self, node: exp.Expr, visible: dict[str, Block], done: Iterable[exp.Expr] = ()) -> None:
        """Follow a CTE that had to take another name."""
        renamed = {name: block for name, block in visible.items() if block.name.name.lower() != name}
        for table in node.find_all(exp.Table) if renamed else ():
            if not table.db and table.name.lower() in renamed and all(table is not other for other in done):
                table.set("alias", table.args.get("alias") or exp.TableAlias(this=table.this.copy()))
                table.set("this", renamed[table.name.lower()].name.this.copy())

    def _unused(self, name: exp.TableAlias | None) -> exp.TableAlias:
        if name is not None and name.name.lower() not in self._named and (name.name.lower(),) not in self._tables:
            return name
        fresh = exp.to_identifier(f"tallystick_{len(self._named)}")
        return exp.TableAlias(this=fresh, columns=name.columns if name else None)


def _stands_alone(relation: exp.Expr) -> bool:
    """It looks at no other source, as a function of their columns would."""
    return isinstance(relation, exp.Subquery) or (isinstance(relation, exp.Table) and not relation.find(exp.Column))


def _spell_out_natural(source: Source, left: list[Source]) -> None:
    if source.join and source.join.method == "NATURAL" and all(each.names for each in (source, *left)):
        names = (source.names or {}).items()
        if shared := [found.copy() for name, found in names if any(name in (each.names or ()) for each in left)]:
            source.join.set("method", None)
            source.join.set("using", shared)


def _drop_schemas(block: Block) -> None:
    """`{{ ref('orders') }}.id` gives a column its table's whole name, which a probe's subquery cannot have."""
    names = [source.name for source in block.sources]
    for column in block.query.find_all(exp.Column):
        if column.db and names.count(column.table.lower()) == 1 and column.db.lower() not in names:
            column.set("db", None)
            column.set("catalog", None)


def joined(*places: str) -> str:
    return ", ".join(filter(None, places))


def conjuncts(condition: exp.Expr | None) -> list[exp.Expr]:
    if condition is None:
        return []
    inner = condition.this.unnest() if isinstance(condition, exp.Where) else condition.unnest()
    return [part for side in inner.flatten() for part in conjuncts(side)] if isinstance(inner, exp.And) else [inner]


def sources_in(*bound: exp.Expr) -> set[str]:
    return {column.table.lower() for expression in bound for column in expression.find_all(exp.Column)}


def _key(table: exp.Table) -> tuple[str, ...]:
    """A function that reads a file is known by its whole call."""
    return tuple(part.name.lower() if isinstance(part, exp.Identifier) else part.sql() for part in table.parts)


def _is_plain(relation: exp.Expr) -> bool:
    """It is not sampled, pivoted or joined within brackets, and keeps its columns' names."""
    return not relation.alias_column_names and not any(
        relation.args.get(key) for key in ("pivots", "sample", "joins", "laterals", "ordinality")
    )
