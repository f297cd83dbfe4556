"""Comparing two versions of a partition, by the sketch of the whole content that each left."""

import json

from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.store.ledger import Ledger
from tallystick_schemas.figures import differences, sketches
from tallystick_schemas.figures.differences import Differences

_LATEST = """
    select v.run, v.time, c.body, c.basis
    from (
        from versions where dataset = $1 and partition is not distinct from $2 and version = $3
        order by state in ('void', 'retracted'), time desc, received desc limit 1
    ) v
    left join (from derived.comparisons where scope = 'version' and dataset = $1) c using (run, id)
"""
_WAS_READ = """
    select 1 from entry.read
    where dataset = $1 and (partition is null or partition = $2) and time < $3::timestamp and run != $4 limit 1
"""


def between_versions(
    ledger: Ledger, dataset: str, partition: str | None, older_version: str, newer_version: str
) -> Differences | None:
    """None unless both have sketches that can be compared. A name that was used again means its latest use.

    A new record is `late` if another run had read the partition before the newer version, and else `extra`.
    """
    where = [dataset, partition or None]
    older, newer = (_content(ledger, [*where, version]) for version in (older_version, newer_version))
    if older is None or newer is None or older["basis"] != newer["basis"]:
        return None
    before, after = (sketches.from_json(json.loads(side["body"])) for side in (older, newer))
    found = differences.between([before], [after])
    if found is None or not ledger.query(_WAS_READ, [*where, newer["time"], newer["run"]]).rows:
        return found
    return found._replace(records=tuple(r._replace(change="late") if r.change == "extra" else r for r in found.records))


def _content(ledger: Ledger, params: list[str | None]) -> Row | None:
    return next((row for row in ledger.query(_LATEST, params).records() if row["body"]), None)
