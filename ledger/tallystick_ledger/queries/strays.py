"""Strays by cause: who sent them, the field at fault, and what to change."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from tallystick_ledger.queries import listing
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.store.ledger import Ledger

LOOKED_AT = 20_000
"""Only so many of the latest are grouped."""
_CAUSES = 50
_SENDERS = 5

_GROUPED = f"""
    with latest as (
        select n, kind, reason, run, received, sender, body from entry.stray where {{where}} and n >= ?
    ),
    sent as (
        select n, kind, received, {listing.STRAY_CAUSE} as cause, sender,
               coalesce(if(json_valid(body), coalesce(body ->> '$.job.name', body ->> '$.job'), null), job) as job
        from latest left join (select run, job from runs where run in (select run from latest)) using (run)
    )
    select kind, cause, count(*) as events, min(received) as first, max(received) as last, max(n) as n,
           coalesce(list_sort(list(distinct sender) filter (sender is not null))[:{_SENDERS}], []) as tokens,
           coalesce(list_sort(list(distinct left(job, 2048)) filter (job is not null))[:{_SENDERS}], []) as jobs,
           count(*) over () as causes
    from sent group by kind, cause order by n desc limit {_CAUSES}
"""
_EXAMPLES = """
    select n, reason, run, left(body, 4000) as body, length(body) as characters
    from entry.stray where n >= $2 and n in (select unnest($1::bigint[]))
"""
_PROBLEM = re.compile(r"(?:(?:OpenLineage|Atum|CloudEvents)[^:]*: )?((?:[a-z_][\w.]*)(?:, [a-z_]+)*): (.*)", re.DOTALL)
_NEXT_PROBLEM = re.compile(r"; (?=[a-z_][\w.]*: )")
_MISNAMED = re.compile(r"is required \(the event has '(.*)'\)")
_WANTED = re.compile(r"(?:should be|must be|is not(?= one of| an? )) (.*?)(?:, not |, and it is |$)")


class Diagnosis(NamedTuple):
    field: str | None
    problem: str
    fix: str | None
    culprit: str | None
    """The key to look for in the event's text."""


def by_cause(ledger: Ledger, given: Mapping[str, Any]) -> list[Row]:
    """The latest first, each with its latest event as an example."""
    where, params = listing.conditions(listing.STRAYS, given)
    oldest = f"select min(n) from (select n from entry.stray where {where} order by n desc limit {LOOKED_AT})"
    groups = ledger.query(_GROUPED.format(where=where), params + ledger.query(oldest, params).rows[0]).records()
    places = [group["n"] for group in groups]
    examples = {row["n"]: row for row in ledger.query(_EXAMPLES, [places, min(places, default=0)]).records()}
    return [group | examples[group["n"]] for group in groups]


def diagnose(reason: str) -> list[Diagnosis]:
    """A reason reads `field: what is wrong; what to do`, up to three times over, and may lack the first or last."""
    return [_diagnosis(part) for part in _NEXT_PROBLEM.split(reason)]


def _diagnosis(reason: str) -> Diagnosis:
    found = _PROBLEM.fullmatch(reason)
    field, rest = found.groups() if found else (None, reason)
    problem, _, advice = rest.rpartition("; ") if "; " in rest else (rest, "", "")
    culprit = field and re.split(r"[.,] ?", field)[-1]
    if misnamed := _MISNAMED.fullmatch(problem):
        return Diagnosis(field, "is required", f"rename {misnamed[1]} to {culprit}", misnamed[1])
    return Diagnosis(field, problem, advice or (field and _advice(field, problem)), culprit)


def _advice(field: str, problem: str) -> str:
    if wanted := _WANTED.search(problem):
        return f"make {field} {wanted[1]}"
    if problem.startswith("is required"):
        return f"add {field}"
    if "was already used" in problem:
        return f"give each event its own {field}; only an exact repeat may share one"
    return f"correct {field}, and send the event again"
