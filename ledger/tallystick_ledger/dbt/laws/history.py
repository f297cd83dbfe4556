"""The laws of a table that outlives its builds: it has all that its full query gives, and it may have more.

The query, the table and the next increment are stacked and grouped by key, so a source that has purged its history
breaks nothing, and neither does a row that has only just arrived.
"""

import re

from sqlglot import exp

from tallystick_ledger.dbt.laws import amounts, shapes
from tallystick_ledger.dbt.laws.blocks import Query
from tallystick_ledger.dbt.laws.law import History, Kind, Law, Model, Scan, Term, subquery

ID = re.compile(r"(?:^|_)(?:id|key|uuid)$")
_MOST_VALUES = 40
_COMPARABLE = (*exp.DataType.TEXT_TYPES, *exp.DataType.INTEGER_TYPES, *exp.DataType.TEMPORAL_TYPES)


def laws(model: Model, history: History, query: Query, totalled: list[str]) -> list[Law]:
    if history.kind == "snapshot":
        stack = _Stack(model, history, list(history.key), [], f" where {history.current}")
        return [
            stack.law("missing", True, "source keys with no current row", "wanted > 0 and held = 0"),
            stack.law("duplicated", True, "keys with several current rows", "held > 1"),
        ]
    steady = [name for name in model.columns if _is_steady(query, name)]
    if history.kind == "microbatch":
        return _by_batch(model, history)
    if not history.key:
        buckets = [name for name in steady if ID.search(name.lower()) or _is(model, name, *exp.DataType.TEMPORAL_TYPES)]
        stack = _Stack(model, history, [_quoted(model, name) for name in buckets[:1]] or ["1"], [])
        return [stack.shortfall("wanted > held + pending", "wanted - held - pending")]
    updated = [name for name in steady if name.lower() not in map(str.lower, history.frozen)]
    return _by_key(model, history, query, updated, totalled)


def _by_key(model: Model, history: History, query: Query, updated: list[str], totalled: list[str]) -> list[Law]:
    sums = [name for name in updated if name in totalled]
    is_grouped = any(block.select and shapes.is_grouped(block) for block in query.blocks)
    others = [name for name in updated if name not in sums and _is(model, name, *_COMPARABLE) and not is_grouped]
    values = [("sum", name) for name in sums] + [("min", name) for name in others[:_MOST_VALUES]]
    stack = _Stack(model, history, list(history.key), values)
    # A key that the table has several times, such as a day, is a batch of rows. One that it has once may be a merge's.
    found = [
        stack.shortfall(
            "pending = 0 and wanted > held and held <> 1", "case when held = 0 then 1 else wanted - held end"
        ),
        stack.law("duplicated", False, "keys held several times", "wanted = 1 and held > 1"),
    ]
    # A purge leaves a group with less than the table has, so for groups only the other direction counts.
    moved = "abs(f{n}) - abs(t{n})" if is_grouped else "abs(f{n} - t{n})"
    slack = [amounts.precision_of(amounts.type_of(model.columns[name], model.dialect)) for name in sums]
    amount_tests = [f"{moved.format(n=n)} > {slack[n]} * abs(f{n})" for n in range(len(sums))]
    value_tests = [f"f{n} <> t{n}" for n in range(len(sums), len(values))]
    # What a join looks up, a model may mean to keep as it was.
    is_simple = not model.coerces and not any(len(b.sources) > 1 or shapes.may_break_ties(b) for b in query.blocks)
    for name, proved, tests in (("amounts", is_simple, amount_tests), ("values", False, value_tests)):
        if tests:
            condition = f"pending = 0 and wanted = held and ({' or '.join(tests)})"
            found.append(stack.law("changed", proved, f"keys whose {name} are out of date", condition, f"({name})"))
    return found


def _by_batch(model: Model, history: History) -> list[Law]:
    time = exp.cast(exp.maybe_parse(history.time or "", dialect=model.dialect), "timestamp")
    batch = exp.TimestampTrunc(this=time, unit=exp.var(history.grain.upper())).sql(model.dialect)

    def moment(text: str | None) -> str:
        return exp.cast(exp.Literal.string(text), "timestamp").sql(model.dialect)

    last = f"(select max({batch}) from {model.relation})"
    is_over = f"k0 >= {moment(history.begin)} and k0 < {moment(history.settled)} and k0 <= {last}"
    stack = _Stack(model, history, [batch], [], among=is_over)
    return [stack.shortfall("wanted > held", "wanted - held")]


class _Stack:
    """For each key: how many rows are `wanted` by the query, `held` by the table and `pending`, and their values."""

    def __init__(
        self,
        model: Model,
        history: History,
        keys: list[str],
        values: list[tuple[str, str]],
        held: str = "",
        among: str = "",
    ) -> None:
        self._names = ", ".join(f"k{n}" for n in range(len(keys)))
        self._has_keys = keys != ["1"]
        listed = [f"{key} as k{n}" for n, key in enumerate(keys)]
        listed += [f"{_quoted(model, name)} as v{n}" for n, (_, name) in enumerate(values)]
        sides = [subquery(model.sql, "model"), model.relation + held]
        sides += [subquery(history.pending, "next_increment")] if history.pending else []
        rows = " union all ".join(
            f"select {n} as side, {', '.join(listed)} from {side}" for n, side in enumerate(sides)
        )
        taken = [
            f"count(case when side = {n} then 1 end) as {as_}" for n, as_ in enumerate(("wanted", "held", "pending"))
        ]
        for n, (function, _) in enumerate(values):
            taken += [f"{function}(case when side = {side} then v{n} end) as {'ft'[side]}{n}" for side in (0, 1)]
        grouped = f"select {self._names}, {', '.join(taken)} from ({rows}) sides{among and ' where ' + among}"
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
    return is_of_the_rows and not any(part.find(exp.Window) or shapes.is_volatile(part) for part in behind)


def _is(model: Model, column: str, *types: exp.DType) -> bool:
    return amounts.type_of(model.columns[column], model.dialect).is_type(*types)


def _quoted(model: Model, column: str) -> str:
    return exp.column(column, quoted=True).sql(model.dialect)
