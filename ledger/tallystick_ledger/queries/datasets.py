"""All that the ledger knows of one dataset: who writes and reads it, and its latest partitions, versions and reads."""

import json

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
    lately = f"time >= ${len(params) + 1}::timestamp and received >= ${len(params) + 2}::timestamp"
    partitions = ledger.query(
        "select partition, version, state, run, job, measures, time, count(*) over () as total from datasets "
        f"where {here} order by time desc, partition desc limit {_PARTITIONS}",
        params,
    ).records()
    versions = ledger.query(
        "select partition, version, state, role, run, job, measures, written, time from versions "
        f"where {here} and {lately} order by time desc, received desc limit {VERSIONS}",
        params + _horizon(ledger, "version", here, params, VERSIONS),
    ).records()
    reads = ledger.query(
        f"select run, job, checkpoint, partition, version, result, time from reads where {here} and {lately} "
        f"order by time desc limit {_READS}",
        params + _horizon(ledger, "read", here, params, _READS),
    ).records()
    for row in (*partitions, *versions):
        row.update({key: json.loads(row[key]) for key in ("measures", "written") if row.get(key) is not None})
    total = max((row.pop("total") for row in partitions), default=0)
    return found[0] | {"partition_count": total, "partitions": partitions, "versions": versions, "reads": reads}


def _horizon(ledger: Ledger, table: str, here: str, params: list[str], count: int) -> list[str]:
    """The earliest `time` and `received` among the latest entries, by which a view skips most of a large ledger."""
    latest = f"select time, received from entry.{table} where {here} order by time desc limit {count * _ENTRIES_EACH}"
    return ledger.query(f"select min(time), min(received) from ({latest})", params).rows[0]
