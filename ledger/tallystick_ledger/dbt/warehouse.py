"""Measuring terms through dbt's adapter."""

from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any, Protocol

from tallystick_ledger.dbt.laws.law import Law, Scan, Term, statement
from tallystick_ledger.dbt.laws.verdicts import Values
from tallystick_ledger.dbt.process import Answer
from tallystick_ledger.formatting import shortened

_EXAMPLES = 3
_KEY_CHARACTERS = 60
_AGGREGATES_IN_A_QUERY = 500


class Adapter(Protocol):
    def ask(self, call: str, each: Sequence[Sequence[Any]]) -> list[Answer]: ...


class Warehouse:
    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter

    def by_scan(self, terms: Iterable[Term]) -> Values:
        """One pass over each relation, however many models ask about it. What fails is left out."""
        scans: dict[Scan, dict[str, Term]] = {}
        for term in terms:
            scans.setdefault(term.scan, {})[term.aggregate] = term
        most = _AGGREGATES_IN_A_QUERY
        groups = [
            list(own.values())[start : start + most] for own in scans.values() for start in range(0, len(own), most)
        ]
        return {key: value for values, _ in self._measure(groups) for key, value in values.items()}

    def together(self, laws: Sequence[Law]) -> tuple[Values, dict[str, str]]:
        """In one statement if it runs, and otherwise in one for each law."""
        ((values, error),) = self._measure([[term for law in laws for term in law.terms]])
        if error is None:
            return values, {}
        apart = self._measure([law.terms for law in laws]) if len(laws) > 1 else [(values, error)]
        errors = {law.name: error for law, (_, error) in zip(laws, apart, strict=True) if error}
        return {key: value for values, _ in apart for key, value in values.items()}, errors

    def examples(self, sql: str) -> list[str]:
        (answer,) = self._adapter.ask("query", [[f"{sql} limit {_EXAMPLES}"]])
        keys = [["NULL" if part is None else part for part in row if part != ""] for row in answer.value or ()]
        return [shortened("/".join(key) or "''", _KEY_CHARACTERS) for key in keys]

    def _measure(self, groups: Sequence[Sequence[Term]]) -> list[tuple[Values, str | None]]:
        statements = [statement(terms) for terms in groups]
        answers = self._adapter.ask("query", [[sql] for sql, _ in statements])
        return [
            ({} if answer.error else dict(zip(columns, map(_number, answer.value[0]), strict=True)), answer.error)
            for (_, columns), answer in zip(statements, answers, strict=True)
        ]


def _number(text: str | None) -> Decimal | None:
    try:
        return None if text is None else Decimal(text)
    except InvalidOperation:
        return Decimal("NaN")
