"""What a block does to its rows: keeps them, groups them, or something that no total can be followed through."""

from functools import lru_cache

from sqlglot import exp

from tallystick_ledger.dbt.laws.blocks import Block, Source, conjuncts, sources_in

_HARMLESS_CLAUSES = {"expressions", "from_", "joins", "where", "group", "order", "windows", "hint", "with_"}
_MAKES_ROWS = (exp.UDTF, exp.Explode, exp.GenerateSeries, exp.Inline, exp.RegexpSplit)
_VOLATILE = (
    *(exp.CurrentDate, exp.CurrentDatetime, exp.CurrentTime, exp.CurrentTimestamp, exp.CurrentTimestampLTZ),
    *(exp.Localtime, exp.Localtimestamp, exp.Systimestamp, exp.UtcDate, exp.UtcTime, exp.UtcTimestamp),
    *(exp.Rand, exp.Randn, exp.Uuid, exp.TableSample, exp.CurrentUser, exp.NextValueFor),
)
_VOLATILE_NAMES = {
    *("now", "today", "getdate", "sysdate", "age", "nextval", "clock_timestamp", "statement_timestamp"),
    *("transaction_timestamp", "timeofday", "get_current_timestamp", "current_localtimestamp", "uuid_generate_v4"),
}
_PICKS_AMONG_TIES = (exp.Window, exp.Limit, exp.Fetch, exp.AnyValue, exp.First, exp.Last, exp.ArgMax, exp.ArgMin)

_once = lru_cache(maxsize=256)
"""Every total asks the same of each block that it passes."""


def _is_volatile(node: exp.Expr) -> bool:
    is_named = isinstance(node, exp.Anonymous) or (isinstance(node, exp.Cast) and node.this.is_string)
    return isinstance(node, _VOLATILE) or (is_named and node.name.lower() in _VOLATILE_NAMES)


def is_volatile(expression: exp.Expr) -> bool:
    """It reads the clock or throws dice, so a second run may give other values."""
    return any(map(_is_volatile, expression.walk()))


def volatile_columns(blocks: list[Block]) -> set[str] | None:
    """The columns that a second run may fill otherwise, such as a load time, or None if it may give other rows."""
    nodes = [node for block in blocks for node in block.query.walk()]
    merges = any(node.args.get("group") or node.args.get("distinct") for node in nodes if isinstance(node, exp.Query))
    names = set()
    for node in filter(_is_volatile, nodes):
        item = node.find_ancestor(exp.Alias, exp.Query)
        if not isinstance(item, exp.Alias) or item.find(*_MAKES_ROWS) or (merges and item.find(exp.Column, exp.Rand)):
            return None
        names.add(item.alias.lower())
    uses = (node for node in nodes if isinstance(node, exp.Column) and node.name.lower() in names)
    tops = {id(block.query) for block in blocks}
    is_only_shown = all(id(use.parent) in tops for use in uses)
    return names if is_only_shown and all(id(n.parent_select) in tops for n in filter(_is_volatile, nodes)) else None


def may_break_ties(block: Block) -> bool:
    distinct = block.query.args.get("distinct")
    return bool(
        block.query.find(*_PICKS_AMONG_TIES) or (isinstance(distinct, exp.Distinct) and distinct.args.get("on"))
    )


def aggregates(expression: exp.Expr) -> bool:
    """It has an aggregate of this SELECT: not a window's own function, nor a subquery's."""
    for node in expression.walk(prune=lambda node: isinstance(node, exp.Query)):
        if isinstance(node, exp.AggFunc):
            outer: exp.Expr = node
            while isinstance(outer.parent, exp.Filter | exp.IgnoreNulls | exp.RespectNulls | exp.WithinGroup):
                outer = outer.parent
            if not (isinstance(outer.parent, exp.Window) and outer.arg_key == "this"):
                return True
    return False


@_once
def is_grouped(block: Block) -> bool:
    return bool(block.query.args.get("group")) or any(map(aggregates, block.query.expressions))


@_once
def is_transparent(block: Block) -> bool:
    """Beyond its joins and its WHERE, each row goes into exactly one row of the result."""
    if block.select is None or not block.sources:
        return False
    if any(value and clause not in _HARMLESS_CLAUSES for clause, value in block.select.args.items()):
        return False
    if (group := block.select.args.get("group")) and _has_subtotals(group):
        return False
    return not any(item.find(*_MAKES_ROWS) for item in block.select.expressions)


@_once
def calls_unknown_function(block: Block) -> bool:
    """Such a function could be an aggregate, or return several rows."""
    calls = (call for item in block.query.expressions for call in item.find_all(exp.Anonymous))
    return any(call.name.lower() not in _VOLATILE_NAMES for call in calls)


def _has_subtotals(group: exp.Group) -> bool:
    return bool(group.find(exp.Rollup, exp.Cube, exp.GroupingSets) or group.args.get("totals"))


def is_filtered(source: Source) -> bool:
    """The model itself chose to leave some of this source's rows out."""
    block = source.block
    return block is not None and _filters(block)


def _filters(block: Block) -> bool:
    if block.branches:
        return any(map(_filters, block.branches))
    chooses = any(block.query.args.get(clause) for clause in ("where", "having", "qualify", "limit"))
    return chooses or (bool(block.sources) and is_filtered(block.sources[0]))


def narrowing(source: Source) -> list[Block]:
    """The blocks that leave out some of this source's keys. Keeping the first row of each key leaves out none."""
    return [] if source.block is None else _narrowing(source.block)


def _narrowing(block: Block) -> list[Block]:
    if block.parts:
        return [found for part in block.parts for found in _narrowing(part)]
    columns = [column for part in conjuncts(block.query.args.get("where")) for column in part.find_all(exp.Column)]
    chooses = any(block.query.args.get(clause) for clause in ("having", "limit"))
    own = [block] if chooses or not all(is_rank(block, column) for column in columns) else []
    return own + (narrowing(block.sources[0]) if block.sources else [])


def is_unpaired(source: Source) -> bool:
    """It is joined with no condition of its own, so only a WHERE keeps it from meeting every row."""
    if source.join is None or source.join.args.get("on") or source.join.args.get("using"):
        return False
    return source.is_table or (source.block is not None and unique_key(source.block) != set())


def is_rank(block: Block, column: exp.Column) -> bool:
    source = block.holder_of(column)
    written = source.block.written(column.name) if source and source.block and not source.join else None
    return isinstance(written, exp.Window) and isinstance(written.this, exp.RowNumber | exp.Rank | exp.DenseRank)


@_once
def unique_key(block: Block) -> set[str] | None:
    """Columns that the SQL proves no two rows of the result share."""
    if block.select and not block.select.args.get("from_") and not block.select.find(*_MAKES_ROWS, exp.Anonymous):
        return set()
    if not is_transparent(block) or block.names is None:
        return None
    if is_grouped(block):
        keys = _group_keys(block)
    elif len(block.sources) == 1 and (inner := block.sources[0].block):
        source, inherited = block.sources[0], unique_key(inner)
        keys = None if inherited is None else [source.column((inner.names or {})[name]) for name in inherited]
    else:
        return None
    if keys is None:
        return None
    names = {_spelling(block.output(name)): name for name in block.names}
    found = [names.get(_spelling(key)) if key else None for key in keys]
    return None if None in found else set(filter(None, found))


def _group_keys(block: Block) -> list[exp.Expr | None] | None:
    group, items = block.query.args.get("group"), block.query.expressions
    if group is None:
        return []
    if any(item.is_star for item in items):
        return None
    if group.args.get("all") and not group.expressions:
        return [block.bind(item.unalias()) for item in items if not aggregates(item)]
    return [block.bind(items[int(key.name) - 1].unalias() if key.is_int else key) for key in group.expressions]


def _spelling(expression: exp.Expr | None) -> exp.Expr | None:
    """Equal for expressions that differ only in the case and quoting of their names."""
    return expression and expression.unnest().transform(
        lambda node: exp.Identifier(this=node.name.lower(), quoted=False) if isinstance(node, exp.Identifier) else node
    )


@_once
def filters_by_source(block: Block) -> list[tuple[exp.Expr, set[str]]]:
    """The parts of the WHERE that can be placed, each with the sources that it looks at."""
    bound = (block.bind(part) for part in conjuncts(block.query.args.get("where")))
    return [(part, sources_in(part)) for part in bound if part is not None]
