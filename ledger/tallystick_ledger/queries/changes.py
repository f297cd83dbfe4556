"""What has happened between two places in the ledger, in order. A place is the number of an entry."""

from collections.abc import Collection, Iterator, Mapping
from typing import Literal, NamedTuple

from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.store.ledger import Ledger

Kind = Literal["alert", "seal"]

_AT_ONCE = 500
_SOURCES: dict[Kind, str] = {
    "alert": "select * exclude (change), change as n from alert_history",
    "seal": "select run, job, parent, partition, outcome, verdict, complete, events, root, started, ended, sealed, n "
    "from entry.seal",
}
_FILTERS: dict[Kind, tuple[str, ...]] = {"alert": ("job", "dataset", "rule"), "seal": ("job",)}
_UNHEARD = f"""
    with known as (select unnest($3::varchar[]) as alert, unnest($4::timestamp[]) as heard),
    latest as (select max(n) as n from entry.alert where n <= $2 group by alert)
    select changes.* from ({_SOURCES["alert"]}) changes left join known using (alert)
    where n > $1 and n <= $2 and (changed > heard or n in (from latest) and (heard is not null or state != 'resolved'))
    order by n limit {_AT_ONCE}
"""


class Change(NamedTuple):
    place: int
    kind: Kind
    row: Row


def between(
    ledger: Ledger, after: int, until: int, kinds: Collection[Kind], filters: Mapping[str, str | None]
) -> tuple[list[Change], int]:
    """The first of the changes past `after`, and the place up to which none has been left out."""
    found: list[Change] = []
    for kind in set(kinds):
        given = {name: filters[name] for name in _FILTERS[kind] if filters.get(name) is not None}
        where = "".join(f" and {name} = ?" for name in given)
        rows = ledger.query(
            f"from ({_SOURCES[kind]}) where n > ? and n <= ?{where} order by n limit {_AT_ONCE}",
            [after, until, *given.values()],
        ).records()
        found += [Change(row.pop("n"), kind, row) for row in rows]
    found = sorted(found, key=lambda change: change.place)[:_AT_ONCE]
    return found, found[-1].place if len(found) == _AT_ONCE else until


def of_alerts_since(ledger: Ledger, heard: Mapping[str, str], until: int) -> Iterator[list[Change]]:
    """In pages: each named alert's changes after its time, and the latest of every one that is named or open."""
    after = 0
    while rows := ledger.records(_UNHEARD, [after, until, [*heard], [*heard.values()]]):
        page = [Change(row.pop("n"), "alert", row) for row in rows]
        after = page[-1].place
        yield page
