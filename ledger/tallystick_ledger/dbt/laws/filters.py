"""The law of a WHERE: its predicate is never NULL, which would drop a row that nobody chose to drop."""

from sqlglot import exp

from tallystick_ledger.dbt.laws import shapes
from tallystick_ledger.dbt.laws.blocks import Block, Query, Source, conjuncts
from tallystick_ledger.dbt.laws.history import ID
from tallystick_ledger.dbt.laws.law import Law, Scan, Term


def law(query: Query, block: Block, place: str) -> Law | None:
    parts = conjuncts(block.query.args.get("where"))
    parts = [block.bind(part) or part for part in parts]
    if not block.sources or all(_is_never_null(block, part) for part in parts):
        return None
    # The WHERE is what pairs the rows of a comma join, so without it a probe would read their whole product.
    if any(map(shapes.is_unpaired, block.sources)):
        return None
    clauses = [source.join or source.node for source in block.sources] + (block.query.args.get("laterals") or [])
    predicate = query.sql(exp.and_(*parts))
    scan = Scan(" ".join(map(query.sql, clauses)), query.ctes(*clauses, *parts))
    unknown = f"case when {predicate} then 0 when not ({predicate}) then 0 else 1 end"
    rows, key = (Term(scan, "count(*)"),), _key(block.sources[0])
    listing = f"{scan.ctes}select distinct {query.sql(key)} from {scan.source}" if key else None
    examples = listing and f"{listing} where {unknown} = 1 order by 1"
    actual = (*rows, Term(scan, f"sum({unknown})", -1))
    return Law(f"null({place})", "null", False, place, rows, actual, evidence=rows, examples=examples)


def _is_never_null(block: Block, part: exp.Expr) -> bool:
    part = part.unnest()
    if isinstance(part, exp.Not):
        return _is_never_null(block, part.this)
    if isinstance(part, exp.Connector):
        return _is_never_null(block, part.this) and _is_never_null(block, part.expression)
    if isinstance(part, exp.Is | exp.Exists | exp.NullSafeEQ | exp.NullSafeNEQ):
        return True
    columns = list(part.find_all(exp.Column))
    return not part.find(exp.Query, exp.Null) and all(shapes.is_rank(block, column) for column in columns)


def _key(source: Source) -> exp.Column | None:
    names = source.names or {}
    own = source.node.name.lower().removesuffix("s")
    ids = sorted((name for name in names if ID.search(name)), key=lambda name: not own.endswith(ID.sub("", name)))
    return source.column(names[ids[0]]) if ids else None
