"""All the laws of one model."""

import re

from msgspec.structs import replace
from sqlglot import exp
from sqlglot.errors import SqlglotError

from tallystick_ledger.dbt.laws import amounts, filters, history, shapes, totals
from tallystick_ledger.dbt.laws.blocks import Block, Query, joined
from tallystick_ledger.dbt.laws.joins import joins_of, unused
from tallystick_ledger.dbt.laws.law import Derived, Law, Model, Scan
from tallystick_schemas.sql_lineage.statements import SqlError, dialect_named, statements

_LAST_SEMICOLON = re.compile(r";(?:\s|--[^\n]*+)*+$")
_NEXT_VALUE = re.compile(r"""\bnextval\s*\([^()]*+\)|(?<![\w".])[\w".]+\.nextval\b""", re.IGNORECASE)


def derive(model: Model) -> Derived:
    model = _only_reading(model)
    dialect = dialect_named(model.dialect)
    try:
        trees = [tree for _, tree in statements(model.sql, dialect)]
        if len(trees) == 1 and isinstance(trees[0], exp.Pivot | exp.Values):
            trees = [exp.select("*").from_(exp.Subquery(this=trees[0]))]
        if len(trees) != 1 or not isinstance(trees[0], exp.Query) or trees[0].find(exp.DML, exp.Into):
            return without_laws(model, "its SQL is not one SELECT")
        return _derived(replace(model, sql=_LAST_SEMICOLON.sub("", model.sql)), Query(trees[0], dialect, model.inputs))
    except (SqlError, SqlglotError) as error:
        return without_laws(model, f"its SQL cannot be parsed: {str(error)[:200]}")
    except RecursionError:
        return without_laws(model, "its SQL is nested too deeply")
    except Exception as error:  # SQL has more shapes than any test, and one model must not stop the rest.
        return without_laws(model, f"its SQL could not be followed ({error!r:.200}). Please report this")


def _only_reading(model: Model) -> Model:
    """Drawing from a sequence is a write. Dice give values that are as little to be expected again."""
    kept, dice = model.history, "cast(random() as bigint)"
    if kept and kept.pending:
        kept = replace(kept, pending=_NEXT_VALUE.sub(dice, kept.pending))
    return replace(model, sql=_NEXT_VALUE.sub(dice, model.sql), history=kept)


def without_laws(model: Model, problem: str) -> Derived:
    return Derived((), _figures(model, amounts.of(model, None)), problem)


def _figures(model: Model, columns: list[str]) -> dict[str, Law]:
    return {law.name: law for law in (totals.figure(model, Scan(model.relation), name) for name in (None, *columns))}


def _derived(model: Model, query: Query) -> Derived:
    adds = any(block.query.find(exp.AggFunc) for block in query.blocks)
    columns, joins = amounts.of(model, query.root if adds else None), joins_of(query)
    following = totals.Totals(model, query, joins)
    laws = following.laws(columns)
    if model.history is not None:
        laws += history.laws(model, model.history, query, columns)
    used, places = _used(query), set[str]()
    for block in query.blocks:
        if block in used:
            laws += [law for join in joins.get(block, ()) if join.is_ordinary for law in join.laws(query)]
            if block.query.args.get("where"):
                laws += filter(None, [filters.law(query, block, unused(joined(block.place, "where"), places))])
    laws += [join.orphans(query) for join in following.entered]
    is_known = all(source.columns or not source.is_table for block in used for source in block.sources)
    return Derived(tuple(laws), _figures(model, columns), wavers=not is_known or any(map(shapes.may_break_ties, used)))


def _used(query: Query) -> set[Block]:
    """A CTE that nothing reads can lose nothing."""
    used, waiting = set(), [query.root]
    while waiting:
        if (block := waiting.pop()) not in used:
            used.add(block)
            waiting += [*block.parts, *query.read_by(block.query)]
    return used
