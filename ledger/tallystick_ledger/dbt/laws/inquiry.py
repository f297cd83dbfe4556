"""Checking one model at the least cost: totals first, and a join only if no total vouches for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from tallystick_ledger.dbt.laws import verdicts
from tallystick_ledger.dbt.laws.law import Law, Term
from tallystick_ledger.dbt.laws.totals import recount_name
from tallystick_ledger.dbt.laws.verdicts import Policy, Values, Verdict

_JOINS = ("fan_out", "dropped", "orphans")
_TOTALS = ("total", "recount")
_MOST_SAID = 3
_MOVED = "its inputs changed during the build, so a difference proves nothing"
_WAVERS = "a second run of its query gave other rows, as it may with ties, the clock or a table that dbt does not know"
_ENTRY = "rows of the joined side do not each arrive once"


class Warehouse(Protocol):
    def together(self, laws: Sequence[Law]) -> tuple[Values, dict[str, str]]:
        """The figures of these laws, and by name, why any could not be measured."""

    def examples(self, sql: str) -> list[str]: ...


@dataclass(frozen=True)
class Occasion:
    is_fresh: bool = False
    """The model has just been built, so it can hardly be out of date."""
    is_thorough: bool = False
    shows_keys: bool = True
    inputs_moved: Callable[[], bool] = bool
    """An input is known to have changed during the build."""
    may_waver: Callable[[], bool] = bool
    """The query may give other rows than it did, with nothing wrong."""


class Inquiry:
    def __init__(self, laws: Sequence[Law], policy: Policy, occasion: Occasion) -> None:
        self._laws, self._policy, self._occasion = {law.name: law for law in laws}, policy, occasion
        self._found: dict[str, Verdict] = {}
        self._first = [
            law
            for law in laws
            if law.kind not in _JOINS and not law.reruns and law.terms and not policy.sets_aside(law)
        ]

    def first_terms(self) -> list[Term]:
        """What to measure first. It may be shared with other models, since a difference is measured again."""
        guards = [term for law in self._first for term in self._guards(law) or ()]
        return [term for law in self._first for term in law.terms] + guards

    def conclude(self, first: Values, warehouse: Warehouse) -> list[Verdict]:
        for law in self._first:
            if all((term.scan, term.aggregate) in first for term in law.terms):
                self._found[law.name] = verdicts.judge(law, first, self._policy)
        implied = {} if self._occasion.is_thorough else self._implied(first)
        self._ask(warehouse, [law for law in self._laws.values() if law.name not in implied and self._is_open(law)])
        if any(verdict.state == "broken" for verdict in self._found.values()):
            self._ask(warehouse, self._explaining())
        for law in self._laws.values():
            if aside := self._policy.sets_aside(law):
                self._found.setdefault(law.name, Verdict(law, "set aside", aside))
            elif not law.terms:
                self._found[law.name] = Verdict(law, "holds", "the SQL rules it out")
            elif law.name in implied:
                self._found.setdefault(law.name, Verdict(law, "holds", f"follows from {implied[law.name]}"))
        settled = [self._settled(self._found[name]) for name in self._laws if name in self._found]
        return [self._with_examples(verdict, warehouse) for verdict in settled if self._is_shown(verdict)]

    def _ask(self, warehouse: Warehouse, laws: list[Law]) -> None:
        values, errors = warehouse.together(laws) if laws else ({}, {})
        for law in laws:
            failed = law.name in errors and Verdict(law, "unchecked", f"its query failed: {errors[law.name]}")
            self._found[law.name] = failed or verdicts.judge(law, values, self._policy)

    def _holds(self, name: str) -> bool:
        return name in self._found and self._found[name].state == "holds"

    def _guards(self, total: Law) -> list[Term] | None:
        """Extra rows could hide a join's dropped rows. These count the repeated keys that would give some."""
        steps = [law for name in total.implies if (law := self._laws.get(name)) and law.terms]
        if all(law.kind != "dropped" for law in steps):
            return []
        guards = [law.repeats for law in steps if law.kind == "fan_out"]
        return None if None in guards else list(filter(None, guards))

    def _implied(self, values: Values) -> dict[str, str]:
        implied: dict[str, str] = {}
        for law in self._first:
            guards = self._guards(law)
            if self._holds(law.name) and law.name not in self._policy.tolerance and guards is not None:
                is_sure = all(values.get((term.scan, term.aggregate)) == 0 for term in guards)
                implied = dict.fromkeys(law.implies if is_sure else (), law.name) | implied
        return implied

    def _is_open(self, law: Law) -> bool:
        if not law.terms or law.kind == "orphans" or self._policy.sets_aside(law):
            return False
        if law in self._first:
            return law.name not in self._found
        if law.kind in _JOINS or self._occasion.is_thorough or (law.kind == "total" and not law.proved):
            return True
        if self._occasion.is_fresh:
            return not any(self._holds(other.name) for other in self._first if other.kind == "total")
        total = self._total_of(law)
        return total is None or (not total.proved and not self._holds(total.name))

    def _total_of(self, recount: Law) -> Law | None:
        return next(
            (law for law in self._laws.values() if law.kind == "total" and recount_name(law.name) == recount.name), None
        )

    def _explaining(self) -> list[Law]:
        """Each broken total again, with the joins that it crosses and the recounts, all over the same data."""
        broken = [v.law for v in self._found.values() if v.state == "broken" and v.law.kind == "total"]
        crossed = {name for law in broken for name in law.crosses}
        return [
            law
            for law in self._laws.values()
            if law.terms
            and (law in broken or law.name in crossed or (law.reruns and law.name not in self._policy.waived))
        ]

    def _settled(self, verdict: Verdict) -> Verdict:
        """A difference stands only if nothing harmless explains it."""
        law = verdict.law
        if verdict.state != "broken":
            return verdict
        again = self._found.get(recount_name(law.name)) if law.kind == "total" else None
        reruns = [v for v in self._found.values() if v.law.kind == "recount" or (v.law.reruns and v.law.proved)]
        is_stale = any(other.is_unequal for other in reruns)
        if not self._has_fanned_out(law) and self._occasion.inputs_moved():
            return Verdict(law, "unchecked", _MOVED)
        could_be_stale = law.kind in _TOTALS and (is_stale or (not reruns and law.proved))
        if could_be_stale and self._occasion.may_waver():
            return Verdict(law, "unchecked", _WAVERS)
        if law.kind not in _TOTALS:
            return verdict
        if (again and again.is_unequal) or (law.reruns and law.proved):
            return replace(verdict, cause="its table is out of date, or was changed after it was built")
        if law.proved and again and again.state in ("holds", "empty"):
            return Verdict(law, "unchecked", f"{verdict.reason}, yet its query gives just that, so the SQL was misread")
        causes = [v for name in law.crosses if (v := self._found.get(name)) and v.expected != v.actual]
        if causes and all(v.law.name in self._policy.waived or v.state == "holds" for v in causes):
            return Verdict(law, "set aside", f"{verdict.reason}, which {causes[0].law.name} is allowed to cause")
        if not causes and law.place:
            return replace(verdict, cause=f"{law.place}: it loses a part of the amount")
        entries = [self._laws[name].place for name in law.crosses if name.startswith("orphans(") and name in self._laws]
        return replace(verdict, cause=f"{entries[0]}: {_ENTRY}") if entries and not causes else verdict

    def _has_fanned_out(self, law: Law) -> bool:
        """The join repeats rows now, and the table has more rows than its inputs, so it did at the build too."""
        count = self._found.get("count")
        if law.kind != "fan_out" or count is None or law.name not in count.law.crosses or not count.is_unequal:
            return False
        return int(count.actual or 0) > int(count.expected or 0)

    def _is_shown(self, verdict: Verdict) -> bool:
        law = verdict.law
        if law.kind == "orphans":
            return verdict.is_unequal
        total = self._total_of(law) if law.kind == "recount" else None
        if total is None:
            return True
        ours = self._found.get(total.name)
        return law.proved and not (
            ours and (ours.state in ("holds", "broken", "empty") or total.name in self._policy.waived)
        )

    def _with_examples(self, verdict: Verdict, warehouse: Warehouse) -> Verdict:
        law = verdict.law
        if not verdict.is_unequal or not law.examples or not self._occasion.shows_keys:
            return verdict
        if verdict.state != "broken" and not any(
            v.state == "broken" and law.name in v.law.crosses for v in self._found.values()
        ):
            return verdict
        keys = warehouse.examples(law.examples)
        return (
            replace(verdict, reason=f"{verdict.reason}, key{'s' * (len(keys) > 1)} {', '.join(keys)}")
            if keys
            else verdict
        )


def explanation(broken: Sequence[Verdict], found: Sequence[Verdict]) -> str:
    """Such as: CTE joined, join products: 590 extra rows, key JAF-001; count is 1,590, against 1,000 in its inputs"""
    crossed = {name for verdict in broken for name in verdict.law.crosses}
    totals = sorted((v for v in broken if v.law.kind in _TOTALS), key=lambda verdict: len(verdict.law.name))
    causes = [verdict.reason for verdict in broken if verdict not in totals]
    causes += [verdict.cause for verdict in totals if verdict.cause]
    causes += [verdict.reason for verdict in found if verdict.is_unequal and verdict.law.name in crossed]
    causes = list(dict.fromkeys(causes))
    more = len(causes[_MOST_SAID:]) + len(totals[_MOST_SAID:])
    said = causes[:_MOST_SAID] + [verdict.reason for verdict in totals[:_MOST_SAID]]
    return "; ".join(said + [f"and {more} more"] * bool(more))


def diagnosis(model: str, found: Sequence[Verdict]) -> str:
    return f"{model}, {explanation([verdict for verdict in found if verdict.state == 'broken'], found)}"


def learnt(found: Sequence[Verdict], before: Policy) -> tuple[list[str], list[str]]:
    """The laws to accept and those to ignore. One that met no rows stays as it was."""
    fans_out = {v.law.place for v in found if v.law.kind == "fan_out" and v.is_unequal}
    holds, ignored = [], []
    for verdict in found:
        law = verdict.law
        # The left side of a join to many is a dimension, whose unused rows are ordinary.
        by_chance = law.incidental or (law.kind == "dropped" and not law.proved and law.place in fans_out)
        if law.kind in ("recount", "orphans"):
            continue
        if verdict.is_unequal or by_chance:
            ignored.append(law.name)
        elif verdict.state == "holds" or law.name in before.accepted:
            holds.append(law.name)
    return holds, ignored
