"""Long lists a page at a time. A cursor names the last row seen, so new rows never shift or repeat a page."""

import base64
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from tallystick_ledger.errors import QueryError
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.store.ledger import Ledger

_CURSOR_FORMAT = 1


class Page(NamedTuple):
    items: list[Row]
    next: str | None


class Listing(NamedTuple):
    source: str
    columns: str
    order: dict[str, str]
    """Expressions that tell every row apart, with their types."""
    filters: dict[str, str]
    """Conditions by name, in which each ? stands for the value given."""
    descending: bool = True
    is_long: bool = False
    """Worth a first query, on one column, for where the page ends. The second then skips nearly every block."""


def _equal(*columns: str) -> dict[str, str]:
    return {column: f"{column} = ?" for column in columns}


def _containing(*columns: str) -> dict[str, str]:
    return {"q": " or ".join(f"contains(lower({column}), lower(?))" for column in columns)}


def _between(column: str) -> dict[str, str]:
    return {"since": f"{column} >= ?::timestamptz::timestamp", "until": f"{column} < ?::timestamptz::timestamp"}


RUNS = Listing(
    "runs",
    "run, job, parent, partition, status, outcome, verdict, complete, started, ended, sealed",
    {"started": "timestamp", "run": "varchar"},
    _equal("job", "parent", "partition", "outcome", "verdict")
    | _between("started")
    | {"prefix": "starts_with(run, ?)", "status": "status = ? or (? = 'open' and status != 'sealed')"},
    is_long=True,
)
ALERTS = Listing(
    "(select a.*, coalesce(j.owner, d.owner) as owner from alerts a "
    "left join declared_jobs j using (job) left join declared_datasets d using (dataset))",
    "*",
    {"list_position(['resolved', 'acknowledged', 'firing'], state)": "int", "raised": "timestamp", "alert": "varchar"},
    _equal("job", "dataset", "rule", "owner")
    | _between("raised")
    | _containing("concat_ws(' ', alert, job, dataset, partition, checkpoint, message)")
    | {"around": "dataset = ? or job in (select job from lineage where dataset = ? and direction = 'output')"}
    | {"state": "? in (state, 'all', if(state = 'resolved', 'all', 'open'))"},
)
HISTORY = Listing(
    "alert_history",
    "changed, state, run, message, acknowledged_by, acknowledged_reason, acknowledged_sender",
    {"change": "bigint"},
    _equal("alert"),
)
DATASETS = Listing(
    """(
        select dataset, owner, coalesce(writers, []) as writers, coalesce(readers, []) as readers, written, read
        from (
            select dataset,
                   list(job order by job) filter (direction = 'output') as writers,
                   list(job order by job) filter (direction = 'input') as readers,
                   max(last_seen) filter (direction = 'output' and observed) as written,
                   max(last_seen) filter (direction = 'input' and observed) as read
            from lineage group by dataset
        ) full join declared_datasets using (dataset)
    )""",
    "*",
    {"dataset": "varchar"},
    _equal("dataset", "owner") | _containing("dataset"),
    descending=False,
)
# A reason without the values that it quotes, which differ from one event to the next.
STRAY_CAUSE = r"""regexp_replace(reason, '\B''[^'']*''\B|"[^"]*"|\b[0-9][0-9,.]*', '…', 'g')"""
STRAYS = Listing(
    "entry.stray",
    "kind, reason, run, left(body, 4000) as body, length(body) as characters, received, sender",
    {"n": "bigint"},
    _equal("kind", "run") | _containing("reason", "run", "sender", "body") | {"cause": f"{STRAY_CAUSE} = ?"},
)


def conditions(listing: Listing, given: Mapping[str, Any]) -> tuple[str, list[Any]]:
    """SQL and its parameters. Of `given`, only the listing's own filters count, and only where they have a value."""
    chosen = {name: condition for name, condition in listing.filters.items() if given.get(name) not in (None, "")}
    params = [given[name] for name, condition in chosen.items() for _ in range(condition.count("?"))]
    return " and ".join(f"({condition})" for condition in chosen.values()) or "true", params


def page(ledger: Ledger, listing: Listing, given: Mapping[str, Any], after: str | None = None, limit: int = 50) -> Page:
    where, params = conditions(listing, given)
    if after:
        place = _place(after, len(listing.order))
        where += f" and {_beyond(listing)}"
        params += [place[0], *place]
    if listing.is_long:
        key, kind = next(iter(listing.order.items()))
        keys = f"select {key} from {listing.source} where {where} order by 1 desc limit {limit + 1}"
        params += ledger.query(f"select min({key}) from ({keys})", params).rows[0]
        where += f" and {key} >= ?::{kind}"
    order = ", ".join(f"{key} {'desc' if listing.descending else 'asc'}" for key in listing.order)
    place_of_row = ", ".join(f"{key} as place_{index}" for index, key in enumerate(listing.order))
    result = ledger.query(
        f"select {listing.columns}, {place_of_row} from {listing.source} "
        f"where {where} order by {order} limit {limit + 1}",
        params,
    )
    width = len(result.columns) - len(listing.order)
    items = [dict(zip(result.columns[:width], row, strict=False)) for row in result.rows[:limit]]
    return Page(items, _cursor(result.rows[limit - 1][width:]) if len(result.rows) > limit else None)


def with_alerts(ledger: Ledger, rows: list[Row]) -> list[Row]:
    """Adds `alerted`: whether the row's run ever raised an alert. A run can balance within itself and still do so."""
    asked = "select distinct run from alert_history where run in (select unnest(?::varchar[]))"
    alerted = {run for (run,) in ledger.query(asked, [[row["run"] for row in rows]]).rows}
    return [row | {"alerted": row["run"] in alerted} for row in rows]


def runs_page(ledger: Ledger, given: Mapping[str, Any], after: str | None = None, limit: int = 50) -> Page:
    found = page(ledger, RUNS, given, after, limit)
    return found._replace(items=with_alerts(ledger, found.items))


def _beyond(listing: Listing) -> str:
    """The first comparison says nothing new, but DuckDB can skip whole blocks by it."""
    keys, values = list(listing.order), [f"?::{kind}" for kind in listing.order.values()]
    sign = "<" if listing.descending else ">"
    return f"{keys[0]} {sign}= {values[0]} and row({', '.join(keys)}) {sign} row({', '.join(values)})"


def _cursor(place: list[Any]) -> str:
    return base64.urlsafe_b64encode(json.dumps([_CURSOR_FORMAT, *place]).encode()).decode().rstrip("=")


def _place(cursor: str, length: int) -> list[Any]:
    try:
        version, *place = json.loads(base64.urlsafe_b64decode(cursor + "=="))
    except (ValueError, TypeError, RecursionError):
        version, place = None, []
    if version != _CURSOR_FORMAT or len(place) != length or not all(isinstance(part, str | int) for part in place):
        raise QueryError("after: this is not a `next` that this list gave. Start again from the first page.")
    return list(place)
