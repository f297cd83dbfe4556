"""The laws of a model's count and of each of its amounts."""

from collections.abc import Iterator
from decimal import Decimal

from msgspec.structs import replace
from sqlglot import exp

from tallystick_ledger.dbt.laws import amounts, shapes
from tallystick_ledger.dbt.laws.blocks import Block, Query, joined
from tallystick_ledger.dbt.laws.flow import ONE, Flow, Lost, Origin
from tallystick_ledger.dbt.laws.joins import Join
from tallystick_ledger.dbt.laws.law import Law, Model, Scan, Term, Terms, subquery

_WIDE_PRECISION = "1e-9"


def figure(model: Model, scan: Scan, column: str | None) -> Law:
    """The count of these rows, or the sum of one of the model's columns over them."""
    if column is None:
        return Law("count", "total", True, actual=(Term(scan, "count(*)"),))
    precision = amounts.precision_of(amounts.type_of(model.columns[column], model.dialect))
    value = exp.column(column, quoted=True)
    sums = [Term(scan, part.sql(model.dialect)) for part in _sums(value, precision)]
    return Law(f"sum({column})", "total", True, actual=(sums[0],), size=tuple(sums[1:]), precision=precision)


def recount_name(total: str) -> str:
    return "recount" if total == "count" else f"recount{total.removeprefix('sum')}"


def _sums(value: exp.Expr, precision: str) -> list[exp.Expr]:
    """The sum, and for floats the sum of absolute values."""
    if precision == "0":
        return [exp.Sum(this=value)]
    if Decimal(precision) > Decimal(_WIDE_PRECISION):  # PostgreSQL would add single floats in single precision.
        value = exp.cast(value, "double")
    return [exp.Sum(this=value), exp.Sum(this=exp.Abs(this=value.copy()))]


class Totals:
    def __init__(self, model: Model, query: Query, joins: dict[Block, list[Join]]) -> None:
        self._model, self._query, self._joins = model, query, joins
        self._again = Scan(subquery(model.sql, "model"))
        self._subject = Scan(model.relation) if model.mirrors_query else self._again
        self._volatile = shapes.volatile_columns(query.blocks) if model.is_steady else None
        self._breaks_ties = any(map(shapes.may_break_ties, query.blocks))
        self.entered: dict[Join, None] = {}
        """The joins through whose right side some amount comes."""

    def laws(self, columns: list[str]) -> list[Law]:
        """Each total against its origins if it can be followed there, and against a second run of the query."""
        model, laws = self._model, []
        uncast: dict[str, tuple[Law, list[exp.Expr]]] = {}
        for column in (None, *columns):
            casts = self._casts(column)
            repeats = self._volatile is not None and (column or "").lower() not in self._volatile
            place = "; ".join(dict.fromkeys(joined(block.place, self._query.sql(cast)[:120]) for block, cast in casts))
            own = replace(figure(model, self._subject, column), place=place, proved=not (column and model.coerces))
            if model.hook and model.mirrors_query:
                own = replace(own, proved=False, incidental=model.hook == "deletes")
            again = replace(
                own,
                expected=figure(model, self._again, column).actual,
                proved=own.proved and not (column and self._breaks_ties),
                reruns=True,
            )
            try:
                laws.append(self._followed(own, column))
            except Lost:
                if not (column and casts):
                    laws += [again] * (repeats and model.mirrors_query)
                    continue
                uncast |= {column: (again, [cast for _, cast in casts])} if repeats else {}
            if repeats and model.mirrors_query:
                laws.append(replace(again, name=recount_name(own.name), kind="recount", place=""))
        laws += self._uncast(uncast) if uncast else []
        return [law for law in laws if model.mirrors_query or not law.proved]

    def _casts(self, column: str | None) -> list[tuple[Block, exp.Expr]]:
        behind = self._query.root.behind(column) if column else ()
        return [(block, cast) for block, written in behind for cast in amounts.lossy_casts(block, written)]

    def _followed(self, own: Law, column: str | None) -> Law:
        flow = Flow(self._joins, trusts_names=self._model.amounts is None)
        flow.follow(self._query.root, ONE if column is None else exp.column(column), [])
        if not self._model.is_steady and any(origin.filters for origin in flow.origins):
            raise Lost
        is_constant = not any(origin.value.find(exp.Column) for origin in flow.origins)
        if column and is_constant and not amounts.is_added_up(self._query.root, column):
            raise Lost
        self.entered |= dict.fromkeys(flow.entered)
        precision = max([own.precision, *map(self._precision, flow.origins)], key=Decimal)
        if not flow.is_exact:
            precision = max(precision, _WIDE_PRECISION, key=Decimal)
        terms = [self._terms(origin, precision if column else "0") for origin in flow.origins]
        carried = [join.name(kind) for join in flow.carried for kind in ("fan_out", "dropped")]
        entered = [join.name(kind) for join in flow.entered for kind in ("fan_out", "orphans")]
        is_partial = any(origin.value.find(exp.Case) for origin in flow.origins) or bool(flow.entered)
        return replace(
            own,
            proved=own.proved and flow.is_proved,
            expected=tuple(parts[0] for parts in terms),
            size=tuple(term for parts in terms for term in parts[1:]),
            precision=precision,
            crosses=tuple(dict.fromkeys(carried + entered)),
            implies=() if is_partial else tuple(dict.fromkeys(carried)),
        )

    def _precision(self, origin: Origin) -> str:
        types = {name.lower(): spelled for name, spelled in (origin.table.columns or {}).items()}
        kinds = [
            amounts.type_of(types.get(c.name.lower(), ""), self._model.dialect)
            for c in origin.value.find_all(exp.Column)
        ]
        kinds += [cast.to for cast in origin.value.find_all(exp.Cast)]
        rounds = [_WIDE_PRECISION] if origin.value.find(exp.Div) and origin.value.find(exp.Cast) else []
        return max(["0", *map(amounts.precision_of, kinds), *rounds], key=Decimal)

    def _terms(self, origin: Origin, precision: str) -> Terms:
        """Filters go into the aggregate, so that every law over one table shares one pass."""
        table = origin.table.node.copy()
        table.set("alias", None)
        value = origin.value.unnest()
        if origin.filters:
            value = exp.Case(ifs=[exp.If(this=exp.and_(*origin.filters), true=value.copy())])
        names = origin.table.names or {}
        value = value.transform(
            lambda node: (
                exp.Column(this=names.get(node.name.lower(), node.this).copy())
                if isinstance(node, exp.Column)
                else node
            )
        )
        scan = Scan(self._query.sql(table))
        if origin.value.unnest() == ONE and precision == "0":
            return (Term(scan, f"count({self._query.sql(value)})" if origin.filters else "count(*)"),)
        return tuple(Term(scan, self._query.sql(part)) for part in _sums(value, precision))

    def _uncast(self, columns: dict[str, tuple[Law, list[exp.Expr]]]) -> Iterator[Law]:
        """Expect what the query would give without the casts that these columns pass through."""
        query, swaps = self._query, []
        for cast in {id(cast): cast for _, casts in columns.values() for cast in casts}.values():
            swaps.append((cast, wide := amounts.widened(cast)))
            cast.replace(wide)
        scan = Scan(subquery(query.ctes(query.root.query, afresh=True) + query.sql(query.root.query), "model"))
        for cast, wide in reversed(swaps):
            wide.replace(cast)
        for column, (again, _) in columns.items():
            precision = max(again.precision, _WIDE_PRECISION, key=Decimal)
            expected, size = (Term(scan, query.sql(part)) for part in _sums(exp.column(column, quoted=True), precision))
            yield replace(again, proved=False, expected=(expected,), size=(size,), precision=precision)
