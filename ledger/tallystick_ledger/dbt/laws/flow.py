"""Following a total from a model's result back to the stored tables that it comes from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from sqlglot import exp

from tallystick_ledger.dbt.laws import amounts, shapes
from tallystick_ledger.dbt.laws.blocks import Block, Source, conjuncts, sources_in
from tallystick_ledger.dbt.laws.joins import Join

Found = TypeVar("Found")

ONE = exp.Literal.number(1)
_MOST_STEPS = 2_000
_LARGEST_EXPRESSION = 2_000


class Lost(Exception):
    """The total passes through something that does not conserve it."""


@dataclass
class Origin:
    """The sum of `value` over the rows of a table that meet all the `filters`."""

    table: Source
    value: exp.Expr
    filters: list[exp.Expr]


@dataclass
class Flow:
    """Each expression that is handed down names only columns of the relation that it is handed to."""

    joins: dict[Block, list[Join]]
    trusts_names: bool = True
    """Take an amount that is looked up by its table's own id for a dimension's attribute, and leave it."""
    origins: tuple[Origin, ...] = ()
    carried: tuple[Join, ...] = ()
    """The joins that it passes on their left side."""
    entered: tuple[Join, ...] = ()
    """The joins that bring it in from their right side."""
    is_proved: bool = True
    is_exact: bool = True
    _steps: int = 0

    def follow(self, block: Block, value: exp.Expr, filters: list[exp.Expr], *, summed: bool = False) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise Lost
        if block.branches:
            for side in (0, 1):
                rename = _renaming(block, side)
                self.follow(
                    block.branches[side], _put(value, rename), [_put(f, rename) for f in filters], summed=summed
                )
            return
        if not shapes.is_transparent(block):
            raise Lost
        self.is_proved &= not shapes.calls_unknown_function(block)
        value = _put(value, lambda name: self._uncast(block, block.output(name)))
        filters = [_put(part, block.output) for part in filters]
        if any(map(shapes.aggregates, filters)):
            raise Lost
        # An earlier filter may be what makes a later one safe to evaluate.
        filters = [_known(block.bind(part)) for part in conjuncts(block.query.args.get("where"))] + filters
        if any(part.find(exp.Window) or shapes.is_volatile(part) for part in (value, *filters)):
            raise Lost
        if shapes.is_grouped(block):
            parts, summed = [self._ungrouped(part) for part in self._addends(value)], True
        else:
            parts = [value]
        for part in parts:
            self._enter_whole_or_in_parts(block, part, filters, summed)

    def _enter_whole_or_in_parts(self, block: Block, value: exp.Expr, filters: list[exp.Expr], summed: bool) -> None:
        before = (self.origins, self.carried, self.entered, self.is_proved, self.is_exact)
        try:
            self._enter(block, value, filters, summed)
        except Lost:
            self.origins, self.carried, self.entered, self.is_proved, self.is_exact = before
            if len(parts := self._addends(value)) == 1:
                raise
            for part in parts:
                self._enter(block, part, filters, summed)

    def _uncast(self, block: Block, value: exp.Expr | None) -> exp.Expr | None:
        """The expected side must not repeat the loss."""
        if value is None:
            return None
        holder = exp.Paren(this=value)
        for cast in amounts.lossy_casts(block, value):
            cast.replace(amounts.widened(cast))
            self.is_proved = False
        uncast: exp.Expr = holder.this
        return uncast

    def _addends(self, value: exp.Expr) -> list[exp.Expr]:
        """Parts whose sums add up to this expression's sum."""
        value = value.unnest()
        if isinstance(value, exp.Add | exp.Sub):
            # A NULL on one side takes the other side with it.
            self.is_proved &= _is_never_null(value.this) and _is_never_null(value.expression)
            second = self._addends(value.expression)
            return self._addends(value.this) + (second if isinstance(value, exp.Add) else list(map(_negated, second)))
        if isinstance(value, exp.Neg):
            return list(map(_negated, self._addends(value.this)))
        if isinstance(value, exp.Coalesce) and [_is_zero(other) for other in value.expressions] == [True]:
            return self._addends(value.this)
        if isinstance(value, exp.Cast) and amounts.is_number(value.to) and not amounts.is_rounding(value):
            self.is_exact &= amounts.precision_of(value.to) == "0"
            inner = self._addends(value.this)
            return inner if len(inner) > 1 or shapes.aggregates(value) else [_within(value, inner[0])]
        if isinstance(value, exp.Mul) and value.this.unnest().is_number:
            value = exp.Mul(this=value.expression.copy(), expression=value.this.copy())
        if isinstance(value, exp.Mul | exp.Div) and value.expression.unnest().is_number:
            if isinstance(value, exp.Div):  # Some warehouses drop the remainder, and all of them round.
                self.is_proved = self.is_exact = False
                return [_within(value, exp.cast(part, amounts.WIDE)) for part in self._addends(value.this)]
            return [_within(value, part) for part in self._addends(value.this)]
        return [value]

    def _ungrouped(self, value: exp.Expr) -> exp.Expr:
        """What each row adds to this aggregate."""
        value = value.unnest()
        if isinstance(value, exp.Mul | exp.Div) and value.expression.unnest().is_number:
            return _within(value, self._ungrouped(value.this))
        if isinstance(value, exp.Neg) or (isinstance(value, exp.Cast) and value.to == amounts.WIDE):
            return _within(value, self._ungrouped(value.this))
        if isinstance(value, exp.Filter):
            return _when(value.expression.this, self._ungrouped(value.this))
        inner = value.this
        if not isinstance(value, exp.Sum | exp.Count | exp.CountIf) or isinstance(inner, exp.Distinct):
            raise Lost
        if isinstance(value, exp.Sum):
            return exp.Paren(this=inner.copy())
        if isinstance(value, exp.CountIf):
            return _when(inner, ONE)
        if inner is None or isinstance(inner, exp.Star | exp.Literal):
            return ONE
        return _when(exp.Not(this=exp.Is(this=exp.Paren(this=inner.copy()), expression=exp.Null())), ONE)

    def _enter(self, block: Block, value: exp.Expr, filters: list[exp.Expr], summed: bool) -> None:
        """Go through the block's joins to the one source that the value comes from."""
        joins = [join for join in self.joins.get(block, ()) if not join.is_one_row]
        used = sources_in(value) or {block.sources[0].name}
        source = block.source(used.pop())
        if used or source is None or not all(join.is_ordinary for join in joins):
            raise Lost
        filters = [part for part in filters if not any(part in join.condition for join in joins if not join.keeps_left)]
        if source.join is not None:
            entry = _known(next((join for join in joins if join.right is source), None))
            filters = filters + self._entering(entry, value, summed)
            joins = joins[joins.index(entry) + 1 :]
        if not sources_in(*filters) <= {source.name} or any(join.is_a_filter for join in joins):
            raise Lost
        if any(join.clause.side in ("RIGHT", "FULL") for join in joins) and not _is_nothing_when_absent(value):
            raise Lost
        self.carried += tuple(joins)
        self.is_proved &= all(join.keeps_left and join.cannot_fan_out for join in joins)
        if source.block is not None:
            self.follow(source.block, value, filters, summed=summed)
        elif source.is_table:
            self.origins += (Origin(source, value, filters),)
        else:
            raise Lost

    def _entering(self, join: Join, value: exp.Expr, summed: bool) -> list[exp.Expr]:
        """Every row of the right side should arrive, unless the model chose otherwise. Return the side's filters."""
        own = [part for part in join.condition if sources_in(part) == {join.right.name}]
        is_attribute = join.is_lookup or any(amounts.is_attribute(column.name) for column in value.find_all(exp.Column))
        is_fact = summed or not is_attribute or not self.trusts_names or _sums(join.right)
        chooses = any(map(shapes.is_filtered, join.left)) or len(own) + len(join.keys) < len(join.condition)
        if (
            chooses
            or join.is_with_itself
            or not is_fact
            or not _is_nothing_when_absent(value)
            or any(map(shapes.is_volatile, own))
        ):
            raise Lost
        self.entered += (join,)
        self.is_proved = False
        return own


def _known(found: Found | None) -> Found:
    if found is None:
        raise Lost
    return found


def _put(expression: exp.Expr, meaning: Callable[[str], exp.Expr | None]) -> exp.Expr:
    """Replace each column with what it stands for."""
    if isinstance(expression, exp.Column):
        return _known(meaning(expression.name))
    holder = exp.Paren(this=expression.copy())
    for column in list(holder.find_all(exp.Column)):
        found = _known(meaning(column.name))
        column.replace(found if isinstance(found, exp.Column | exp.Paren) else exp.Paren(this=found))
    if sum(1 for _ in holder.walk()) > _LARGEST_EXPRESSION:
        raise Lost
    result: exp.Expr = holder.this.pop()
    return result


def _renaming(union: Block, side: int) -> Callable[[str], exp.Expr | None]:
    def rename(name: str) -> exp.Expr | None:
        sides = union.sides(name)
        return exp.column(sides[side][1]) if sides else None

    return rename


def _sums(source: Source) -> bool:
    block = source.block
    return block is not None and (shapes.is_grouped(block) or any(map(_sums, block.sources[:1])))


def _within(outer: exp.Expr, inner: exp.Expr) -> exp.Expr:
    copy = outer.copy()
    copy.set("this", exp.Paren(this=inner.copy()))
    return copy


def _negated(value: exp.Expr) -> exp.Expr:
    return exp.Neg(this=exp.Paren(this=value.copy()))


def _when(condition: exp.Expr, value: exp.Expr) -> exp.Expr:
    return exp.Case(ifs=[exp.If(this=condition.copy(), true=value.copy())], default=exp.Literal.number(0))


def _is_zero(value: exp.Expr) -> bool:
    value = value.unnest()
    return _is_zero(value.this) if isinstance(value, exp.Cast) else value.is_number and not value.to_py()


def _is_never_null(value: exp.Expr) -> bool:
    value = value.unnest()
    if isinstance(value, exp.Add | exp.Sub):
        return _is_never_null(value.this) and _is_never_null(value.expression)
    return isinstance(value, exp.Count) or (isinstance(value, exp.Coalesce) and value.expressions[-1].is_number)


def _is_nothing_when_absent(value: exp.Expr) -> bool:
    """It adds nothing for a row that an outer join fills with NULLs."""
    value = value.unnest()
    if isinstance(value, exp.Column | exp.Null) or _is_zero(value):
        return True
    if isinstance(value, exp.Neg | exp.Cast | exp.Abs | exp.Div):
        return _is_nothing_when_absent(value.this)
    if isinstance(value, exp.Mul):
        return _is_nothing_when_absent(value.this) or _is_nothing_when_absent(value.expression)
    if isinstance(value, exp.Add | exp.Sub | exp.Coalesce):
        return all(map(_is_nothing_when_absent, value.iter_expressions()))
    if isinstance(value, exp.Case):
        arms = [arm.args["true"] for arm in value.args["ifs"] if value.this or not _needs_a_row(arm.this)]
        return all(map(_is_nothing_when_absent, [*arms, value.args.get("default") or exp.Null()]))
    return False


def _needs_a_row(condition: exp.Expr) -> bool:
    """The condition is not true of NULLs."""
    condition = condition.unnest()
    if isinstance(condition, exp.Not) and isinstance(test := condition.this.unnest(), exp.Is):
        return isinstance(test.expression, exp.Null) and isinstance(test.this.unnest(), exp.Column)
    compares = isinstance(condition, exp.EQ | exp.NEQ | exp.GT | exp.GTE | exp.LT | exp.LTE | exp.In)
    return compares and isinstance(condition.this.unnest(), exp.Column)
