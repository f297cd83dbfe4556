"""Which columns are amounts, and which casts can lose a part of one."""

import re
from collections.abc import Iterator
from functools import lru_cache

from sqlglot import exp
from sqlglot.errors import SqlglotError

from tallystick_ledger.dbt.laws.blocks import Block
from tallystick_ledger.dbt.laws.law import Model

_WIDE_PLACES = 9
WIDE = exp.DataType.build(f"decimal(38, {_WIDE_PLACES})")
MOST = 24

_Type = exp.DataType.Type
_NAMED = re.compile(
    r"(?:^|_)(amount|amt|total|subtotal|revenue|sales|price|cost|fee|tax|discount|refund|balance|net|gross|paid|spend"
    r"|value|cents|usd|eur|gbp|profit|margin|debit|credit|charge|salary|quantity|qty|units|count|points)s?(?:_|$)"
)
_NOT_ADDITIVE = re.compile(
    r"(?:^|_)(?:id|key|sk|pk|code|number|zip|phone|year|month|day|rank|index|version|at"
    r"|lat|latitude|lon|lng|longitude|rate|ratio|pct|percent|percentage)$|^(?:is|has|avg|average)_"
)
_ATTRIBUTE = re.compile(r"(?:^|_)(?:price|balance|limit|unit|weight)(?:_|$)")
_FACTOR = re.compile(r"(?:^|_)(?:rate|ratio|pct|percent|percentage|factor|share|fx|discount)(?:_|$)")
_CENT_PLACES = 2
_ROUNDING = (exp.Round, exp.Floor, exp.Ceil, exp.Trunc)


@lru_cache(maxsize=1024)
def type_of(spelled: str, dialect: str) -> exp.DataType:
    try:
        return exp.DataType.build(spelled, dialect=dialect, udt=True)
    except (SqlglotError, ValueError):
        return exp.DataType.build("unknown")


def is_number(kind: exp.DataType) -> bool:
    return kind.this in exp.DataType.NUMERIC_TYPES and kind.this not in (_Type.BIT, _Type.MONEY)


def precision_of(kind: exp.DataType) -> str:
    """The share of a sum's size that rounding may move."""
    return "1e-5" if kind.this == _Type.FLOAT else "1e-9" if kind.this in exp.DataType.FLOAT_TYPES else "0"


def of(model: Model, root: Block | None) -> list[str]:
    """Fractions, whole numbers that are named like amounts, and whatever the SQL itself adds up."""
    types = {name: type_of(spelled, model.dialect) for name, spelled in model.columns.items()}
    numbers = [name for name, kind in types.items() if is_number(kind)]
    if model.amounts is not None:
        return [name for name in numbers if name.lower() in map(str.lower, model.amounts)]

    def is_amount(name: str) -> bool:
        is_whole = types[name].this in exp.DataType.INTEGER_TYPES
        if not _NOT_ADDITIVE.search(name.lower()) and (not is_whole or _NAMED.search(name.lower())):
            return True
        return root is not None and is_added_up(root, name)

    guessed = [name for name in numbers if is_amount(name)][:MOST]
    return [name for name in numbers if name in guessed or name.lower() in model.also_amounts]


def is_attribute(column: str) -> bool:
    """It describes a thing, as a price does, more than it records something that happened."""
    return bool(_ATTRIBUTE.search(column.lower()))


def is_added_up(root: Block, column: str) -> bool:
    return any(written.find(exp.Sum, exp.Count, exp.CountIf) for _, written in root.behind(column))


def lossy_casts(block: Block, value: exp.Expr) -> list[exp.Expr]:
    """The casts and roundings that the value itself passes through and that should lose nothing, innermost first."""
    return [cast for cast in _casts(value) if not _is_meant(block, cast)][::-1]


def is_rounding(value: exp.Expr) -> bool:
    return next(_casts(value), None) is value


def _is_meant(block: Block, cast: exp.Expr) -> bool:
    """An average has to be rounded somewhere, and so has a tax or a converted amount, to the cent."""
    parts = [cast.this]
    for column in cast.this.find_all(exp.Column):
        if (source := block.holder_of(column)) and source.block:
            parts += [written for _, written in source.block.behind(column.name)]
    nodes = [node for part in parts for node in part.walk()]
    if any(
        isinstance(n, exp.Avg) or (isinstance(n, exp.Div) and n.expression.find(exp.Column, exp.Count)) for n in nodes
    ):
        return True
    places = cast.to.expressions[1:] if isinstance(cast, exp.Cast) else [cast.args.get("decimals")]
    keeps_cents = any(given and given.name.isdigit() and int(given.name) >= _CENT_PLACES for given in places)
    return keeps_cents and any(map(_makes_fractions, nodes))


def _makes_fractions(node: exp.Expr) -> bool:
    """It multiplies or divides, and not just from one unit to another, as from cents."""
    if not isinstance(node, exp.Mul | exp.Div):
        return False
    factors = [side.unnest() for side in (node.this, node.expression) if side.unnest().is_number]
    is_scaled = any(f.sql().strip("-0.") != "1" and (isinstance(node, exp.Div) or f.to_py() % 1) for f in factors)
    return is_scaled or any(_FACTOR.search(column.name.lower()) for column in node.find_all(exp.Column))


def _casts(value: exp.Expr) -> Iterator[exp.Expr]:
    if not value.find(exp.Column):
        return
    if isinstance(value, exp.Cast):
        if isinstance(value.this.unnest(), exp.Predicate | exp.Connector | exp.Not | exp.Count):
            return
        if _rounds(value.to):
            yield value
        parts = [value.this]
    elif isinstance(value, _ROUNDING):
        yield value
        parts = [value.this]
    elif isinstance(value, exp.Case):
        parts = [*(arm.args["true"] for arm in value.args["ifs"]), value.args.get("default")]
    elif isinstance(value, exp.Paren | exp.Neg | exp.Abs | exp.Sum | exp.Filter):
        parts = [value.this]
    elif isinstance(value, exp.Add | exp.Sub | exp.Mul | exp.Div | exp.Coalesce):
        parts = list(value.iter_expressions())
    else:
        return
    for part in filter(None, parts):
        yield from _casts(part)


def _rounds(kind: exp.DataType) -> bool:
    """A float's own rounding is allowed for, and so is that of a decimal with many places or no stated limit."""
    if kind.this in exp.DataType.INTEGER_TYPES:
        return True
    limits = [int(limit.name) for limit in kind.expressions if limit.name.isdigit()] if is_number(kind) else []
    return precision_of(kind) == "0" and bool(limits) and sum(limits[1:]) < _WIDE_PLACES


def widened(cast: exp.Expr) -> exp.Expr:
    """The same value with nothing lost. A cast stays a cast, since what it reads may be text."""
    if not isinstance(cast, exp.Cast):
        return exp.Paren(this=cast.this.copy())
    wide = cast.copy()
    wide.set("to", WIDE.copy())
    return wide
