"""The laws of a table that outlives its builds: it has all that its full query gives, and it may have more.

The query, the table and the next increment are stacked and grouped by key, so a source that has purged its history
breaks nothing, and neither does a row that has only just arrived.
"""

import re

from msgspec.structs import replace
from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from tallystick_ledger.dbt.laws import amounts, shapes
from tallystick_ledger.dbt.laws.blocks import Query, conjuncts
from tallystick_ledger.dbt.laws.law import History, Kind, Law, Model, Scan, Term, subquery

ID = re.compile(r"(?:^|_)(?:id|key|uuid)$")
_STAMP = re.compile(r"(?:^|_)(?:dbt|etl|elt|loaded|inserted|ingested|synced|processed|refreshed|invocation)(?:_|$)")
_MOST_VALUES = 40
_COMPARABLE = (*exp.DataType.TEXT_TYPES, *exp.DataType.INTEGER_TYPES, *exp.DataType.TEMPORAL_TYPES)


def laws(model: Model, history: History, query: Query, totalled: list[str]) -> list[Law]:
    found = _laws(model, history, query, totalled)
    if model.hook is None:
        return found
    return [replace(law, proved=False, incidental=model.hook == "deletes" and law.kind == "missing") for law in found]


def _laws(model: Model, history: History, query: Query, totalled: list[str]) -> list[Law]:
    if history.kind == "snapshot":
        stack = _Stack(model, history, list(history.key), [], held=history.current or "")
        return [
            stack.law("missing", True, "source keys with no current row", "wanted > 0 and held = 0"),
            stack.law("duplicated", True, "keys with several current rows", "held > 1"),
        ]
    frozen = {name.lower() for name in history.frozen}
    steady = [name for name in model.columns if _is_steady(query, name) and name.lower() not in frozen]
    comparison = _Comparison(model, query, steady, totalled)
    if history.kind == "microbatch":
        return _by_batch(model, history, comparison)
    filtered_by = _increment_columns(model, history)
    reached = _reached(model, history, query, filtered_by)
    if history.key and not any(_is_made_up(query, key.strip('"`')) for key in history.key):
        return _by_key(model, history, list(history.key), comparison, reached)
    # Without a key of its own, a table of groups has that of its GROUP BY. Each increment may add to a group.
    groups = shapes.unique_key(query.root) or set()
    if groups and groups <= {name.lower() for name in steady}:
        keys = [_quoted(model, name) for name in steady if name.lower() in groups]
        return [law for law in _by_key(model, history, keys, comparison, reached) if law.kind != "duplicated"]
    buckets = [name for name in steady if ID.search(name.lower()) or _is(model, name, *exp.DataType.TEMPORAL_TYPES)]
    stack = _Stack(model, history, [_quoted(model, name) for name in buckets[:1]] or ["1"], [], wanted=reached)
    shortfall = stack.shortfall("wanted > held + pending", "wanted - held - pending")
    return [shortfall, *_appended_twice(model, history, filtered_by)]


class _Comparison:
    """The columns that should be the same in the table as in the query."""

    def __init__(self, model: Model, query: Query, steady: list[str], totalled: list[str]) -> None:
        self._model = model
        self._is_grouped = any(block.select and shapes.is_grouped(block) for block in query.blocks)
        self._is_proved = not model.coerces and not any(
            len(block.sources) > 1 or shapes.may_break_ties(block) for block in query.blocks
        )
        own = [name for name in steady if not _STAMP.search(name.lower()) and not _is_looked_up(query, name)]
        self.sums = [
            ("sum", name) for name in own if name in totalled and not (self._is_grouped and _may_rise(query, name))
        ]
        others = [name for name in own if name not in totalled and _is(model, name, *_COMPARABLE)]
        self.values = [] if self._is_grouped else [("min", name) for name in others[:_MOST_VALUES]]

    def laws(self, stack: "_Stack", of: str, *, with_values: bool) -> list[Law]:
        """The stack's values are the `sums`, and then any `values`."""
        model = self._model
        # A purge leaves a group with less than the table has, so for groups only the other direction counts.
        moved = "abs(f{n}) - abs(t{n})" if self._is_grouped else "abs(f{n} - t{n})"
        slack = [amounts.precision_of(amounts.type_of(model.columns[name], model.dialect)) for _, name in self.sums]
        amount_tests = [f"{moved.format(n=n)} > {share} * abs(f{n})" for n, share in enumerate(slack)]
        value_tests = [f"f{n} <> t{n}" for n, _ in enumerate(self.values * with_values, len(self.sums))]
        found = []
        for name, proved, tests in (("amounts", self._is_proved, amount_tests), ("values", False, value_tests)):
            if tests:
                condition = f"pending = 0 and wanted = held and ({' or '.join(tests)})"
                found.append(stack.law("changed", proved, f"{of} whose {name} are out of date", condition, f"({name})"))
        return found


def _by_key(model: Model, history: History, keys: list[str], comparison: _Comparison, reached: str) -> list[Law]:
    stack = _Stack(model, history, keys, comparison.sums + comparison.values, wanted=reached)
    # A key that the table has several times, such as a day, is a batch of rows. One that it has once may be a merge's.
    return [
        stack.shortfall(
            "pending = 0 and wanted > held and held <> 1", "case when held = 0 then 1 else wanted - held end"
        ),
        stack.law("duplicated", False, "keys held several times", "wanted = 1 and held > 1"),
        *comparison.laws(stack, "keys", with_values=True),
    ]


def _by_batch(model: Model, history: History, comparison: _Comparison) -> list[Law]:
    time: exp.Expr = exp.maybe_parse(history.time or "", dialect=model.dialect)
    zoned = [name for name in model.columns if _is(model, name, exp.DType.TIMESTAMPTZ, exp.DType.TIMESTAMPLTZ)]
    if time.name.lower() in map(str.lower, zoned):  # dbt's batches are of UTC, whatever the session's zone.
        time = exp.AtTimeZone(this=time, zone=exp.Literal.string("UTC"))
    start = exp.TimestampTrunc(this=exp.cast(time, "timestamp"), unit=exp.var(history.grain.upper()))
    batch = start.sql(model.dialect)

    def moment(text: str | None) -> str:
        return exp.cast(exp.Literal.string(text), "timestamp").sql(model.dialect)

    last = f"(select max({batch}) from {model.relation})"
    is_over = f"k0 >= {moment(history.begin)} and k0 < {moment(history.settled)} and k0 <= {last}"
    stack = _Stack(model, history, [batch], comparison.sums, among=is_over)
    found = [stack.shortfall("wanted > held", "wanted - held"), *comparison.laws(stack, "batches", with_values=False)]
    return [replace(law, if_empty="there are no rows in the batches before its lookback") for law in found]


def _appended_twice(model: Model, history: History, filtered_by: set[str]) -> list[Law]:
    """Increments that overlap, as with `>=` for `>`, leave rows that differ in nothing but when they were loaded."""
    first = next(iter(model.columns))
    if not ID.search(first.lower()) or model.relation not in (history.pending or ""):
        return []
    names = [name for name in model.columns if name.lower() in filtered_by or not _STAMP.search(name.lower())]
    comparable = (*_COMPARABLE, *exp.DataType.NUMERIC_TYPES, exp.DType.BOOLEAN, exp.DType.UUID)
    key, columns = _quoted(model, first), [_quoted(model, name) for name in names if _is(model, name, *comparable)]
    suspects = f"select {key} from {model.relation} group by {key} having count(*) > 1"
    copies = (
        f"(select {key} as k0, count(*) - 1 as extra from {model.relation} where {key} in ({suspects}) "
        f"group by {', '.join(dict.fromkeys([key, *columns]))} having count(*) > 1) copies"
    )
    rows, extra = (Term(Scan(model.relation), "count(*)"),), Term(Scan(copies), "sum(extra)")
    examples = f"select distinct k0 from {copies} order by k0"
    return [
        Law("duplicated", "duplicated", False, "rows appended again", rows, (*rows, extra), rows, examples=examples)
    ]


def _increment_columns(model: Model, history: History) -> set[str]:
    """The columns in the filters that only an increment has."""
    try:
        trees = [parse_one(sql, model.dialect) for sql in (model.sql, history.pending or model.sql)]
    except SqlglotError:
        return set()
    full, increment = ({part for where in tree.find_all(exp.Where) for part in conjuncts(where)} for tree in trees)
    return {column.name.lower() for part in increment - full for column in part.find_all(exp.Column)}


def _reached(model: Model, history: History, query: Query, filtered_by: set[str]) -> str:
    """Where a variable or the clock says what each increment takes, rows past the table's last have yet to come."""
    if model.relation in (history.pending or ""):
        return ""
    for name in model.columns:
        behind = {column.name.lower() for _, part in query.root.behind(name) for column in part.find_all(exp.Column)}
        if _is(model, name, *exp.DataType.TEMPORAL_TYPES) and filtered_by & {name.lower(), *behind}:
            time = _quoted(model, name)
            return f"{time} is null or {time} <= (select max({time}) from {model.relation})"
    return ""


class _Stack:
    """For each key: how many rows are `wanted` by the query, `held` by the table and `pending`, and their values."""

    def __init__(
        self,
        model: Model,
        history: History,
        keys: list[str],
        values: list[tuple[str, str]],
        *,
        wanted: str = "",
        held: str = "",
        among: str = "",
    ) -> None:
        self._names = ", ".join(f"k{n}" for n in range(len(keys)))
        self._has_keys = keys != ["1"]
        listed = [f"{key} as k{n}" for n, key in enumerate(keys)]
        listed += [f"{_quoted(model, name)} as v{n}" for n, (_, name) in enumerate(values)]
        sides = [subquery(model.sql, "model") + _where(wanted), model.relation + _where(held)]
        sides += [subquery(history.pending, "next_increment")] if history.pending else []
        rows = " union all ".join(
            f"select {n} as side, {', '.join(listed)} from {side}" for n, side in enumerate(sides)
        )
        taken = [
            f"count(case when side = {n} then 1 end) as {as_}" for n, as_ in enumerate(("wanted", "held", "pending"))
        ]
        for n, (function, _) in enumerate(values):
            taken += [f"{function}(case when side = {side} then v{n} end) as {'ft'[side]}{n}" for side in (0, 1)]
        grouped = f"select {self._names}, {', '.join(taken)} from ({rows}) sides{_where(among)}"
        self._scan = Scan(f"({grouped} group by {self._names}) stacked")

    def law(self, kind: Kind, proved: bool, place: str, condition: str, suffix: str = "", weight: str = "1") -> Law:
        rows = (Term(self._scan, "sum(wanted)"),)
        wrong = Term(
            self._scan, f"sum(case when {condition} then {weight} else 0 end)", 1 if kind == "duplicated" else -1
        )
        examples = f"select {self._names} from {self._scan.source} where {condition} order by {self._names}"
        return Law(
            kind + suffix,
            kind,
            proved,
            place,
            rows,
            (*rows, wrong),
            evidence=rows,
            examples=examples if self._has_keys else None,
            remarks=self._remarks() if kind == "missing" else (),
        )

    def shortfall(self, condition: str, weight: str) -> Law:
        return self.law("missing", True, "rows that no build picked up", condition, weight=weight)

    def _remarks(self) -> tuple[tuple[str, Term], ...]:
        surplus = "sum(case when held > wanted then held - wanted else 0 end)"
        waiting = "sum(case when held = 0 then pending else 0 end)"
        return (
            ("rows that the query no longer gives", Term(self._scan, surplus)),
            ("rows waiting for the next build", Term(self._scan, waiting)),
        )


def _is_steady(query: Query, column: str) -> bool:
    """The query gives this column, and gives a row the same value in an increment as in a full build."""
    behind = [written for _, written in query.root.behind(column)]
    is_of_the_rows = bool(behind) and all(written.find(exp.Column, exp.Count) for written in behind)
    return is_of_the_rows and not _is_made_up(query, column)


def _is_made_up(query: Query, column: str) -> bool:
    """Such as a UUID or a row's number, which each run of the query gives anew."""
    return any(part.find(exp.Window) or shapes.is_volatile(part) for _, part in query.root.behind(column))


def _is_looked_up(query: Query, name: str) -> bool:
    """A model may mean to keep the name, price or rate that a join found at the time."""
    is_summed = amounts.is_added_up(query.root, name)
    return any(
        (source := block.holder_of(column))
        and source.join
        and (not is_summed or column.find_ancestor(exp.Mul, exp.Div))
        for block, written in query.root.behind(name)
        for column in written.find_all(exp.Column)
    )


def _may_rise(query: Query, name: str) -> bool:
    """Fewer rows in a group can give it more, as they can an average or a minimum."""
    nodes = [node for _, written in query.root.behind(name) for node in written.walk()]
    is_ratio = any(isinstance(node, exp.Div) and not node.expression.unnest().is_number for node in nodes)
    return is_ratio or any(
        isinstance(n, exp.AggFunc) and not isinstance(n, exp.Sum | exp.Count | exp.CountIf) for n in nodes
    )


def _where(condition: str) -> str:
    return condition and f" where {condition}"


def _is(model: Model, column: str, *types: exp.DType) -> bool:
    return amounts.type_of(model.columns[column], model.dialect).this in types


def _quoted(model: Model, column: str) -> str:
    return exp.column(column, quoted=True).sql(model.dialect)
