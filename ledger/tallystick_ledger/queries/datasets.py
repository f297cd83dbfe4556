"""All that the ledger knows of one dataset: who writes and reads it, and its latest partitions, versions and reads."""

import json
from typing import Any

from tallystick_ledger.queries import listing
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.store.ledger import Ledger

VERSIONS = 200
_PARTITIONS = 50
_READS = 10
_ENTRIES_EACH = 4


def report(ledger: Ledger, name: str, partition: str | None = None) -> Row | None:
    """With a `partition`, the versions and reads are of that one alone."""
    found = listing.page(ledger, listing.DATASETS, {"dataset": name}).items if name else []
    if not found:
        return None
    here, params = ("dataset = $1 and partition = $2", [name, partition]) if partition else ("dataset = $1", [name])
    partitions = ledger.query(
        "select partition, version, state, run, job, measures, time, count(*) over () as total from datasets "
        f"where {here} order by time desc, partition desc limit {_PARTITIONS}",
        params,
    ).records()
    total = max((row.pop("total") for row in partitions), default=0)
    latest = history(ledger, name, [partition] if partition else None)
    for version in latest["versions"]:
        del version["received"]
    return found[0] | {"partition_count": total, "partitions": _parsed(partitions)} | latest


def history(ledger: Ledger, name: str, partitions: list[str] | None) -> Row:
    """Its latest `versions` and `reads`, in these partitions or in all."""
    here = "dataset = $1" + ("" if partitions is None else " and partition in (select unnest($2::varchar[]))")
    params: list[Any] = [name] if partitions is None else [name, partitions]
    lately = f"time >= ${len(params) + 1}::timestamp and received >= ${len(params) + 2}::timestamp"
    versions = ledger.query(
        "select partition, version, state, role, run, job, measures, written, time, received from versions "
        f"where {here} and {lately} order by time desc, received desc limit {VERSIONS}",
        params + _horizon(ledger, "version", here, params, VERSIONS),
    ).records()
    reads = ledger.query(
        f"select run, job, checkpoint, partition, version, result, time from reads where {here} and {lately} "
        f"order by time desc limit {_READS}",
        params + _horizon(ledger, "read", here, params, _READS),
    ).records()
    return {"versions": _parsed(versions), "reads": reads}


def _parsed(rows: list[Row]) -> list[Row]:
    return [row | {key: json.loads(row[key]) for key in ("measures", "written") if row.get(key)} for row in rows]


def _horizon(ledger: Ledger, table: str, here: str, params: list[Any], count: int) -> list[Any]:
    """The earliest `time` and `received` among the latest entries, by which a view skips most of a large ledger."""
    latest = f"select time, received from entry.{table} where {here} order by time desc limit {count * _ENTRIES_EACH}"
    return ledger.query(f"select min(time), min(received) from ({latest})", params).rows[0]
