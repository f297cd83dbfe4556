"""The columns of datasets and the SQL of jobs, from the latest entry that names each.

The views `schemas` and `job_code` hold their whole history, and read every message to give it.
"""

import json
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from tallystick.errors import MeasureError
from tallystick.measuring import names
from tallystick_ledger.store.ledger import Growing, Ledger
from tallystick_schemas.dialects.openlineage.reading import name_of, part, parts, text

_MESSAGES_AT_ONCE = 200
_STATEMENTS = 10
_AMONG = "n between $1 and $2 and n in (select unnest($3::bigint[]))"
_LATEST = "select distinct max(n) from derived.edges where n > $1 group by dataset, direction, declared order by 1"
_MEASURED = f"""
    select dataset, json_keys(written) from entry.version where {_AMONG}
    union all select dataset, json_keys(measures) from entry.event where {_AMONG} and dataset is not null
"""
_WITH_MESSAGES = f"""
    select n from entry.event where {_AMONG} and message is not null
    union all select n from entry.statement where {_AMONG} and message is not null order by n
"""
_MESSAGES = "select message from derived.messages where n between $1 and $2 and n in ({}) order by n"
_OF_A_JOB = f"""
    select n from (select max(n) as n from derived.observed_edges where job = $1 group by step, dataset, direction)
    group by n order by n desc limit {_STATEMENTS}
"""


class Column(NamedTuple):
    name: str
    type: str = ""
    description: str = ""


class Catalog:
    """Kept in a server's memory, and reads only what is new. Any thread may ask it."""

    def __init__(self, store: Growing) -> None:
        self._store, self._lock, self._last = store, threading.Lock(), 0
        self._schemas: dict[str, list[Column]] = {}
        self._measured: dict[str, list[Column]] = {}

    def columns(self, dataset: str) -> tuple[list[Column], bool]:
        """And whether those are all of them. Without a schema, only the columns that are measured are known."""
        with self._lock:
            self._catch_up()
            return self._schemas.get(dataset) or self._measured.get(dataset, []), dataset in self._schemas

    def matching(self, words: list[str]) -> dict[str, list[str]]:
        """By dataset, the columns that hold one of the words, where its name holds any others."""
        with self._lock:
            self._catch_up()
            known = sorted((self._measured | self._schemas).items())
        found = {}
        for dataset, columns in known:
            left = [word for word in map(str.lower, words) if word not in dataset.lower()]
            if left and (named := [name for name, *_ in columns if all(word in name.lower() for word in left)]):
                found[dataset] = named
        return found

    def _catch_up(self) -> None:
        store, last = self._store, self._store.last_entry
        places = [n for (n,) in store.rows(_LATEST, [self._last])] if last != self._last else []
        for dataset, measures in store.rows(_MEASURED, _among(places)) if places else ():
            self._measured[dataset] = [*map(Column, dict.fromkeys(_columns_of(measures or [])))]
        for message in _messages(store, places):
            for holder in (*parts(message, "inputs"), *parts(message, "outputs"), part(message, "dataset")):
                fields = parts(part(part(holder, "facets"), "schema"), "fields")
                if fields and (dataset := name_of(holder)):
                    self._schemas[dataset] = [Column(*(text(one, key) for key in Column._fields)) for one in fields]
        self._last = last


def sql_of(ledger: Ledger, job: str) -> list[str]:
    """What its latest runs said that they ran."""
    if not (places := sorted(n for (n,) in ledger.rows(_OF_A_JOB, [job]))):
        return []
    native = f"select body ->> '$.sql' from entry.event where {_AMONG} and type = 'lineage' order by n"
    found = [sql for (sql,) in ledger.rows(native, _among(places))]
    found += [text(part(part(part(one, "job"), "facets"), "sql"), "query") for one in _messages(ledger, places)]
    return list(dict.fromkeys(filter(None, found)))


def _among(places: list[int]) -> list[Any]:
    """The range lets DuckDB skip blocks."""
    return [places[0], places[-1], places]


def _messages(ledger: Ledger, places: list[int]) -> Iterator[dict[str, Any]]:
    places = [n for (n,) in ledger.rows(_WITH_MESSAGES, _among(places))] if places else []
    for start in range(0, len(places), _MESSAGES_AT_ONCE):
        some = places[start : start + _MESSAGES_AT_ONCE]
        for (message,) in ledger.rows(_MESSAGES.format(", ".join(map(str, some))), [some[0], some[-1]]):
            yield json.loads(message)


def _columns_of(measures: list[str]) -> Iterator[str]:
    for measure in measures:
        try:
            yield from names.parse(measure).columns
        except MeasureError:
            continue
