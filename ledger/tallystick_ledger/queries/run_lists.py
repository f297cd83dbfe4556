"""Runs a page at a time, each with its trust, and if asked only those of one trust."""

from collections.abc import Mapping
from typing import Any

from tallystick_ledger.queries import jobs, listing, standing
from tallystick_ledger.queries.runs import ALLOWANCE
from tallystick_ledger.store.ledger import Ledger

LOOKED_AT_FIRST = 8_000
"""Of a trust that is not rare, so many of the latest runs fill a page."""

_RUNS = listing.RUNS._replace(columns=f"{listing.RUNS.columns}, opened")
_LATEST = "from runs where {where} and started > ?::timestamp"
_POSSIBLE = """
    from runs where {where} and derived.own_trust(status, outcome, verdict) = ?
    union from (from runs where {where}) semi join (
        select run from entry.trust where trust = ? and run is not null union all from derived.untraced_faults
    ) using (run)
"""
_JUDGED = f"""(
    with asked as materialized (select {_RUNS.columns} from ({{runs}}))
    select asked.*, trust, trust_reason, alerts from asked join derived.trust_of_runs(
        (select coalesce(list(run), []) from asked),
        (select coalesce(min(opened), 'infinity') - {ALLOWANCE} from asked),
        (select coalesce(max(coalesce(sealed, 'infinity')), '-infinity') + {ALLOWANCE} from asked)
    ) using (run)
)"""


def page(ledger: Ledger, given: Mapping[str, Any], after: str | None = None, limit: int = 50) -> listing.Page:
    given = jobs.with_former_names(ledger, given)
    if not (trust := given.get("trust")):
        found = listing.page(ledger, _RUNS, given, after, limit)
        return found._replace(items=standing.with_trust(ledger, found.items))

    where, params = listing.conditions(_RUNS, given, after)

    def among(runs: str, *values: Any) -> listing.Page:
        source = _JUDGED.format(runs=runs.format(where=where))
        judged = listing.Listing(source, "*", _RUNS.order, {"trust": "trust = ?"}, params=values)
        return listing.page(ledger, judged, {"trust": trust}, limit=limit)

    edge, _, count = listing.extent(ledger, _RUNS, where, params, after, LOOKED_AT_FIRST)
    is_all = count < LOOKED_AT_FIRST
    found = among(_LATEST, *params, "-infinity" if is_all else edge)
    return found if is_all or found.next else among(_POSSIBLE, *params, trust, *params, trust)
