"""The laws of one join: no left row matches twice, and none is dropped."""

import re
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace
from sqlglot import exp

from tallystick_ledger.dbt.laws import shapes
from tallystick_ledger.dbt.laws.blocks import Block, Query, Source, conjuncts, joined, sources_in
from tallystick_ledger.dbt.laws.law import Law, Scan, Term

_HIT = "tallystick_hit"
_KEY_ENDING = re.compile(r"_?(id|key|code|sk|pk|uuid|number|no)$")


@dataclass(eq=False)
class Join:
    """The join that brings `right` to the sources before it."""

    block: Block
    right: Source
    clause: exp.Join
    place: str

    @cached_property
    def left(self) -> list[Source]:
        return self.block.sources[: self.block.sources.index(self.right)]

    @property
    def keeps_left(self) -> bool:
        return self.clause.side in ("LEFT", "FULL")

    @cached_property
    def is_ordinary(self) -> bool:
        """It pairs rows by a condition, and its right side is a relation that stands alone."""
        return (
            self.clause.kind in ("", "INNER", "OUTER", "CROSS")
            and (not self.clause.method or self._is_as_of)
            and (self.right.is_table or self.right.block is not None)
            and bool(self.condition)
        )

    @property
    def _is_as_of(self) -> bool:
        return (
            self.clause.method == "ASOF"
            and bool(self.clause.args.get("on"))
            and not self.clause.args.get("match_condition")
        )

    @cached_property
    def is_one_row(self) -> bool:
        """A cross join with an aggregate that has no GROUP BY."""
        block = self.right.block
        is_cross = not self.clause.method and not self.clause.side and not self._written
        return (
            is_cross and block is not None and shapes.unique_key(block) == set() and not shapes.is_filtered(self.right)
        )

    @cached_property
    def _written(self) -> list[exp.Expr]:
        using = [name.this if isinstance(name, exp.Column) else name for name in self.clause.args.get("using") or ()]
        equalities: list[exp.Expr] = [
            exp.EQ(this=self._left_holder(name.name).column(name), expression=self.right.column(name)) for name in using
        ]
        return equalities + [self.block.bind(part) or part.copy() for part in conjuncts(self.clause.args.get("on"))]

    def _left_holder(self, name: str) -> Source:
        return next((source for source in self.left if name.lower() in (source.names or ())), self.left[0])

    @cached_property
    def _later_filters(self) -> list[tuple[exp.Expr, set[str]]]:
        """The parts of the WHERE that can be decided once this join is made, and not before."""
        known = {source.name for source in (*self.left, self.right)}
        return [(part, used) for part, used in shapes.filters_by_source(self.block) if self.right.name in used <= known]

    @cached_property
    def condition(self) -> list[exp.Expr]:
        """A comma join has its condition in the WHERE."""
        return self._written or [part for part, used in self._later_filters if len(used) > 1]

    @cached_property
    def keys(self) -> list[tuple[exp.Expr, exp.Expr]]:
        """The left and right side of each equality in the condition."""
        pairs = []
        for part in self.condition:
            if isinstance(part, exp.EQ):
                for ours, theirs in ((part.this, part.expression), (part.expression, part.this)):
                    if sources_in(theirs) == {self.right.name} and sources_in(ours) - {""} and self._is_left(ours):
                        pairs.append((ours, theirs))
        return pairs

    def _is_left(self, expression: exp.Expr) -> bool:
        return sources_in(expression) <= {source.name for source in self.left}

    @cached_property
    def cannot_fan_out(self) -> bool:
        unique = shapes.unique_key(self.right.block) if self.right.block else None
        matched = {theirs.name.lower() for _, theirs in self.keys if isinstance(theirs, exp.Column)}
        return self._is_as_of or (unique is not None and unique <= matched)

    @cached_property
    def is_lookup(self) -> bool:
        """It finds the right side by that side's own id, as for a dimension, so unused rows there are ordinary."""
        return any(_is_own_id(self.right, theirs) for _, theirs in self.keys)

    @cached_property
    def is_with_itself(self) -> bool:
        """Such as each day with the day before, or each person with their manager."""
        return any(source.node.name.lower() == self.right.node.name.lower() for source in self.left)

    @cached_property
    def own_filters(self) -> list[exp.Expr]:
        """The parts of the condition that pair nothing, as they look at one side only."""
        return [part for part in self.condition if sources_in(part) == {self.right.name} or self._is_left(part)]

    @cached_property
    def narrowing(self) -> list[Block]:
        """The blocks that take keys from the right side, and not from the left as well."""
        shared = {block for source in self.left for block in shapes.narrowing(source)}
        return [block for block in shapes.narrowing(self.right) if block not in shared]

    @cached_property
    def picks_an_extreme(self) -> bool:
        """It keeps the rows that equal a maximum or a minimum, such as the latest of each key."""
        block = self.right.block
        written = [block.written(theirs.name) for _, theirs in self.keys if block and isinstance(theirs, exp.Column)]
        return any(isinstance(value, exp.Max | exp.Min) for value in written)

    @property
    def is_a_filter(self) -> bool:
        """The model means it to drop rows, as in a join to the active customers."""
        return not self.keeps_left and bool(self.own_filters or self.narrowing or self.picks_an_extreme)

    @cached_property
    def gathers(self) -> bool:
        """Its block adds up the right side for each left row, so it expects many matches, or none."""
        added = [
            self.block.bind(call)
            for item in self.block.query.expressions
            for call in item.find_all(exp.Sum, exp.Count, exp.Avg)
            if not isinstance(call.this, exp.Distinct) or self.right.name in sources_in(call)
        ]
        is_of_the_right = bool(added) and all(call and sources_in(call) == {self.right.name} for call in added)
        by_foreign_key = any(
            _is_own_id(s, ours) for ours, _ in self.keys for s in self.left if {s.name} == sources_in(ours)
        )
        return is_of_the_right and by_foreign_key and not self.is_lookup and shapes.is_grouped(self.block)

    def name(self, kind: str) -> str:
        return f"{kind}({self.place})"

    def laws(self, query: Query) -> list[Law]:
        probe = _Probe(self, query)
        narrowed = self.condition + [part for part, _ in self._later_filters if part not in self.condition]
        fan_out = Law(self.name("fan_out"), "fan_out", True, self.place)
        dropped = Law(self.name("dropped"), "dropped", True, self.place)
        if not self.cannot_fan_out:
            fan_out = probe.fan_out(replace(fan_out, proved=False, incidental=self.gathers), narrowed)
        if self.keeps_left:
            return [fan_out, dropped]
        dropped = replace(dropped, proved=False, incidental=self.clause.side == "RIGHT" or self.gathers)
        if not self.is_a_filter:
            return [fan_out, probe.dropped(dropped, self.condition)]
        meant = probe.dropped(replace(dropped, incidental=True), self.condition)
        return [fan_out, meant, *self._unmatched(query, dropped)]

    def _unmatched(self, query: Query, dropped: Law) -> list[Law]:
        """Of the rows that a filtering join drops, those that would find no match even without its filters."""
        pairing = [part for part in self.condition if part not in self.own_filters]
        left = query.needed_by(*(source.node for source in self.left))
        is_safe = all(block not in left and not any(map(shapes.is_unpaired, block.sources)) for block in self.narrowing)
        if not pairing or not is_safe or self.picks_an_extreme:
            return []
        clauses = [
            (b.query, key, b.query.args.get(key)) for b in self.narrowing for key in ("where", "having", "limit")
        ]
        for select, key, _ in clauses:
            select.set(key, None)
        law = _Probe(self, query, afresh=True).dropped(replace(dropped, name=self.name("unmatched")), pairing)
        for select, key, clause in clauses:
            select.set(key, clause)
        return [law]

    def orphans(self, query: Query) -> Law:
        """It explains why an amount of the right side went missing."""
        return _Probe(self, query).orphans(Law(self.name("orphans"), "orphans", False, self.place, incidental=True))


def _is_own_id(source: Source, key: exp.Expr) -> bool:
    """Such as `id` or `customer_id` of `stg_customers`."""
    stems = {re.sub(r"(ies|es|s|e|y)$", "", name) for name in (source.name, source.node.name.lower())}
    thing = re.sub(r"(e|y|s)$", "", _KEY_ENDING.sub("", key.name.lower()))
    return isinstance(key, exp.Column) and any(stem.endswith(thing) for stem in stems)


class _Probe:
    """Probes keep the model's own FROM text up to the join, and the parts of its WHERE that look no further."""

    def __init__(self, join: Join, query: Query, *, afresh: bool = False) -> None:
        self._join, self._sql = join, query.sql
        known = {source.name for source in join.left}
        filters = [part for part, used in shapes.filters_by_source(join.block) if used <= known]
        parts = [source.join or source.node for source in join.left]
        # A comma binds more loosely than JOIN, which would hide the first sources from the probe's ON.
        self._left = " ".join(f"cross join{text[1:]}" if text[0] == "," else text for text in map(query.sql, parts))
        self._filters = filters
        self._where = f" where {self._all(filters)}" if filters else ""
        self._left_ctes = query.ctes(*parts)
        self._ctes = query.ctes(*parts, join.clause, afresh=afresh)
        self._right_ctes = query.ctes(join.right.node)
        self._right, self._alias = query.sql(join.right.node), query.sql(join.right.alias)
        if not join.right.node.alias:
            self._right += f" {self._alias}"
        self._hit = f"{self._alias}.{_HIT}"
        self._rows = Term(Scan(self._left + self._where, self._left_ctes), "count(*)")

    def _all(self, parts: list[exp.Expr]) -> str:
        return " and ".join(f"({self._sql(part)})" for part in parts)

    def _paired(self, condition: list[exp.Expr]) -> str:
        marked = f"(select 1 as {_HIT}, {self._alias}.* from {self._right}) {self._alias}"
        return f"{self._left} {self._join.clause.method} left join {marked} on {self._all(condition)}"

    def _keys(self, side: int) -> tuple[str, str]:
        keys = [self._sql(pair[side]) for pair in self._join.keys]
        return ", ".join(f"{key} as k{n}" for n, key in enumerate(keys)), ", ".join(f"k{n}" for n in range(len(keys)))

    def _first(self, rows: str, names: str, having: str = "") -> str | None:
        return (
            f"{self._ctes}select {names} from ({rows}) found group by {names}{having} order by {names}"
            if names
            else None
        )

    def fan_out(self, law: Law, condition: list[exp.Expr]) -> Law:
        pairs = Scan(self._paired(condition) + self._where, self._ctes)
        keys, names = self._keys(0)
        rows = f"select {keys}, 1 as n from {pairs.source} union all select {keys}, -1 from {self._rows.scan.source}"
        theirs = ", ".join(self._sql(key) for _, key in self._join.keys)
        twice = f"(select 1 as one from {self._right} group by {theirs} having count(*) > 1) twice"
        return replace(
            law,
            expected=(self._rows,),
            actual=(Term(pairs, "count(*)"),),
            evidence=(Term(pairs, f"count({self._hit})"),),
            if_empty="no rows match",
            repeats=Term(Scan(twice, self._right_ctes), "count(*)") if theirs else None,
            examples=self._first(rows, names, " having sum(n) > 0"),
        )

    def dropped(self, law: Law, condition: list[exp.Expr]) -> Law:
        paired = self._paired(condition)
        lost = Term(Scan(paired + self._where, self._ctes), f"count(*) - count({self._hit})", -1)
        keys, names = self._keys(0)
        rows = f"select {keys} from {paired}{self._where} {'and' if self._where else 'where'} {self._hit} is null"
        expected = (self._rows,)
        return replace(
            law, expected=expected, actual=(*expected, lost), evidence=expected, examples=self._first(rows, names)
        )

    def orphans(self, law: Law) -> Law:
        join = self._join
        own = [part for part in join.condition if sources_in(part) == {join.right.name}]
        matches = f"select 1 from {self._left} where {self._all(join.condition + self._filters)}"
        unmatched = f"{self._right} where {self._all(own) + ' and ' if own else ''}not exists ({matches})"
        keys, names = self._keys(1)
        lost = Term(Scan(unmatched, self._ctes), "count(*)", -1)
        return replace(law, actual=(lost,), examples=self._first(f"select {keys} from {unmatched}", names))


def joins_of(query: Query) -> dict[Block, list[Join]]:
    """A join is named by its CTE and alias, and not by its type, so that an edit keeps its baseline."""
    found: dict[Block, list[Join]] = {}
    taken: set[str] = set()
    for block in query.blocks:
        for source in block.sources:
            if source.join is not None:
                table = source.node.name.removeprefix("__dbt__cte__")
                names = (
                    [source.alias.name] if not table or table.startswith("tallystick_") else [table, source.node.alias]
                )
                names = ["subquery" if name.startswith("tallystick_") else name for name in names]
                label = "join " + " ".join(dict.fromkeys(filter(None, names)))
                found.setdefault(block, []).append(
                    Join(block, source, source.join, unused(joined(block.place, label), taken))
                )
    return found


def unused(place: str, taken: set[str]) -> str:
    """The sides of a UNION share a place, so the same join in a later side gets a number."""
    name, number = place, 1
    while name in taken:
        number += 1
        name = f"{place} ({number})"
    taken.add(name)
    return name
