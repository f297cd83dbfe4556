"""Long lists a page at a time. A cursor names the last row seen, so new rows never shift or repeat a page."""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tallystick_ledger.errors import QueryError
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.store.ledger import Ledger

_CURSOR_FORMAT = 1
_MOST_WORDS = 8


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
    """Worth a first query, on one column, for where the page lies. The second then skips nearly every block."""
    words: Mapping[str, str] = {}
    """Conditions that each word of the value must meet, with ? for the word in lower case."""
    params: Sequence[Any] = ()
    """For each ? in the source."""


def _equal(*columns: str) -> dict[str, str]:
    return {column: f"{column} = ?" for column in columns}


def _containing(*columns: str) -> str:
    return " or ".join(f"contains(lower({column}), ?)" for column in columns)


def _between(column: str) -> dict[str, str]:
    return {"since": f"{column} >= ?::timestamptz::timestamp", "until": f"{column} < ?::timestamptz::timestamp"}


# For a word such as 2026-11 or 2026-11-05.
_STARTED_THEN = """
    started >= try_strptime(?, ['%Y-%m-%d', '%Y-%m'])
    and started < coalesce(try_strptime(?, '%Y-%m-%d') + interval 1 day, try_strptime(?, '%Y-%m') + interval 1 month)
"""
RUNS = Listing(
    "runs",
    "run, job, parent, partition, status, outcome, verdict, complete, started, ended, sealed",
    {"started": "timestamp", "run": "varchar"},
    _equal("job", "parent", "partition", "outcome", "verdict")
    | _between("started")
    | {"jobs": "job in (select unnest(?::varchar[]))"}
    | {"prefix": "starts_with(run, ?)", "status": "status = ? or (? = 'open' and status != 'sealed')"},
    is_long=True,
    words={
        "q": _containing("run", "job", "partition") + " or " + _STARTED_THEN,
        "in_job": _containing("job"),
        "in_partition": _containing("partition"),
    },
)
ALERTS = Listing(
    "(select a.*, coalesce(j.owner, d.owner) as owner from alerts a "
    "left join declared_jobs j using (job) left join declared_datasets d using (dataset))",
    "*",
    {"list_position(['resolved', 'acknowledged', 'firing'], state)": "int", "raised": "timestamp", "alert": "varchar"},
    _equal("job", "dataset", "rule", "owner")
    | _between("raised")
    | {"around": "dataset = ? or job in (select job from lineage where dataset = ? and direction = 'output')"}
    | {"state": "? in (state, 'all', if(state = 'resolved', 'all', 'open'))"},
    words={"q": _containing("concat_ws(' ', alert, job, dataset, partition, checkpoint, message)")},
)
HISTORY = Listing(
    "alert_history",
    "changed, state, run, message, resolved_by, acknowledged_by, acknowledged_reason, acknowledged_sender",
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
    _equal("dataset", "owner") | {"among": "dataset in (select unnest(?::varchar[]))"},
    descending=False,
    words={"q": _containing("dataset")},
)
# A reason without the values that it quotes, which differ from one event to the next.
STRAY_CAUSE = r"""regexp_replace(reason, '\B''[^'']*''\B|"[^"]*"|\b[0-9][0-9,.]*', '…', 'g')"""
STRAYS = Listing(
    "entry.stray",
    "kind, reason, run, left(body, 4000) as body, length(body) as characters, received, sender",
    {"n": "bigint"},
    _equal("kind", "run") | {"cause": f"{STRAY_CAUSE} = ?"},
    words={"q": _containing("reason", "run", "sender", "body")},
)


def conditions(listing: Listing, given: Mapping[str, Any], after: str | None = None) -> tuple[str, list[Any]]:
    """SQL and its parameters. Of `given`, only the listing's own filters count, and only where they have a value."""
    chosen = [(sql, given[name]) for name, sql in listing.filters.items() if given.get(name) not in (None, "")]
    chosen += [(sql, word) for name, sql in listing.words.items() for word in words_of(given.get(name) or "")]
    params = [value for sql, value in chosen for _ in range(sql.count("?"))]
    where = " and ".join(f"({sql})" for sql, _ in chosen) or "true"
    if not after:
        return where, params
    place = _place(after, len(listing.order))
    return f"{where} and {_beyond(listing)}", [*params, place[0], *place]


def words_of(text: str) -> list[str]:
    return text.lower().split()[:_MOST_WORDS]


def owners(ledger: Ledger) -> list[str]:
    declared = "select owner from declared_jobs union select owner from declared_datasets order by 1"
    return [owner for (owner,) in ledger.query(declared).rows if owner]


def page(ledger: Ledger, listing: Listing, given: Mapping[str, Any], after: str | None = None, limit: int = 50) -> Page:
    where, params = conditions(listing, given, after)
    params = [*listing.params, *params]
    if listing.is_long:
        key, kind = next(iter(listing.order.items()))
        params += extent(ledger, listing, where, params, after, limit + 1)[:2]
        where += f" and {key} between ?::{kind} and ?::{kind}"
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


def extent(ledger: Ledger, listing: Listing, where: str, params: list[Any], after: str | None, most: int) -> list[Any]:
    """The earliest and latest time of a long list's first rows, and their number. Often one week has enough."""
    key, source = next(iter(listing.order)), listing.source
    begin = _place(after, len(listing.order))[0] if after else None
    week = f"{key} >= coalesce(?::timestamp, (select max({key}) from {source})) - interval 7 day"
    for lately, more in ((week, [begin]), ("true", [])):
        keys = f"select {key} from {source} where {where} and {lately} order by 1 desc limit {most}"
        (found,) = ledger.query(f"select min({key}), max({key}), count(*) from ({keys})", [*params, *more]).rows
        if found[2] == most:
            break
    return found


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
