"""What the measured figures say of one law. The comparison itself is the ledger's own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal

from tallystick_ledger.dbt.laws.law import Law, Scan, Terms
from tallystick_ledger.formatting import counted, figure, signed
from tallystick_schemas.figures import balance
from tallystick_schemas.figures.exact import EXACT, ZERO, plain
from tallystick_schemas.figures.measures import Figures

Values = Mapping[tuple[Scan, str], Decimal | None]
State = Literal["holds", "broken", "differs", "empty", "unchecked", "set aside"]
"""A law that `differs` is not in force. One that is `empty` met no rows. Users set aside what they waive or ignore."""


@dataclass(frozen=True)
class Policy:
    """What the user has said of one model's laws, by their names."""

    accepted: frozenset[str] = frozenset()
    ignored: frozenset[str] = frozenset()
    waived: Mapping[str, str] = field(default_factory=dict)
    tolerance: Mapping[str, str] = field(default_factory=dict)

    def enforces(self, law: Law) -> bool:
        return (law.proved or law.name in self.accepted) and law.name not in self.waived

    def sets_aside(self, law: Law) -> str | None:
        if law.name in self.waived:
            return f"waived: {self.waived[law.name]}"
        return "ignored when the laws were accepted" if law.name in self.ignored and not law.proved else None


@dataclass(frozen=True)
class Verdict:
    law: Law
    state: State
    reason: str
    expected: str | None = None
    actual: str | None = None
    rounding: str | None = None
    tolerance: str | None = None
    cause: str = ""
    """What broke a total, if no law of a join or filter says so."""

    @property
    def is_unequal(self) -> bool:
        return self.state in ("broken", "differs")

    @property
    def ok(self) -> bool | None:
        return {"holds": True, "broken": False}.get(self.state)


def total(terms: Terms, values: Values) -> Decimal:
    result = ZERO
    for term in terms:
        value = values[term.scan, term.aggregate] or ZERO
        result = EXACT.fma(value, term.sign, result) if value.is_finite() and result.is_finite() else Decimal("NaN")
    return result


def spelled(value: Decimal) -> str:
    return plain(value) if value.is_finite() else "NaN"


def rounding(law: Law, values: Values) -> str | None:
    size = total(law.size, values)
    return plain(EXACT.multiply(size, Decimal(law.precision))) if size.is_finite() and size else None


def judge(law: Law, values: Values, policy: Policy) -> Verdict:
    expected, actual = spelled(total(law.expected, values)), spelled(total(law.actual, values))
    slack, tolerance = rounding(law, values), policy.tolerance.get(law.name)
    ours = Figures({law.name: actual}, {law.name: slack} if slack else None)
    (comparison,) = balance.judge(balance.Rule(tolerance=tolerance), ours, [Figures({law.name: expected})])
    state: State
    if "NaN" in (expected, actual):
        state, reason = "unchecked", "the sum is not a finite number"
    elif not comparison.ok:
        state = "broken" if policy.enforces(law) else "differs"
        reason = _difference(law, expected, actual, Decimal(comparison.difference or 0))
    elif emptiness := _emptiness(law, values):
        return Verdict(law, "empty", emptiness)
    else:
        remarks = [f"{words}: {figure(count)}" for words, term in law.remarks if (count := total((term,), values))]
        held = (
            f"{_rounded(law, actual)} on both sides"
            if law.kind in ("total", "recount")
            else f"over {counted(int(expected), 'row')}"
        )
        if tolerance and comparison.difference != "0":
            held = f"{signed(_places(law, comparison.difference or '0'))} is within the tolerance of {tolerance}"
        state, reason = "holds", "; ".join([held, *remarks])
    return Verdict(law, state, reason, expected, actual, slack, tolerance)


def _emptiness(law: Law, values: Values) -> str | None:
    if law.evidence:
        return None if total(law.evidence, values) else law.if_empty
    if total(law.actual, values) or total(law.size, values):
        return None
    if law.kind == "orphans" or "(" not in law.name:
        return "there are no rows"
    if all(values[term.scan, term.aggregate] is None for term in law.actual):
        return "there are no amounts"
    return None if law.proved else "the amounts add up to zero, which shows nothing"


def _difference(law: Law, expected: str, actual: str, difference: Decimal) -> str:
    size = int(abs(difference))
    match law.kind:
        case "fan_out":
            return f"{law.place}: {counted(size, 'extra row')}"
        case "dropped":
            return f"{law.place}: {counted(size, 'row')} dropped for want of a match"
        case "orphans":
            return f"{law.place}: {counted(size, 'row')} of the joined side matched nothing"
        case "null":
            return f"{law.place}: {counted(size, 'row')} dropped because the predicate is NULL"
        case "missing" | "duplicated" | "changed":
            return f"{law.place}: {size:,}"
    measure = "count" if law.name == "recount" else law.name.replace("recount(", "sum(")
    where = "from its query" if law.reruns else "in its inputs"
    by = signed(_places(law, plain(difference)))
    return f"{measure} is {_rounded(law, actual)}, against {_rounded(law, expected)} {where} ({by})"


def _rounded(law: Law, value: str) -> str:
    return figure(_places(law, value))


def _places(law: Law, value: str) -> str:
    """Without the noise in a float's last digits, or a widened cast's zeros."""
    if law.precision != "0":
        value = plain(Decimal(f"{Decimal(value):.12g}"))
    return value.rstrip("0").rstrip(".") if "." in value and (law.precision != "0" or law.place) else value
