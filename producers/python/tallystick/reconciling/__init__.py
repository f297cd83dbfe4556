"""Comparing two tables record by record, and keeping the proof in the ledger."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from tallystick import wire
from tallystick.errors import warn
from tallystick.measuring.catalog import known
from tallystick.measuring.keys import Key, Keyed
from tallystick.reconciling.terms import Leeway, Terms
from tallystick.recording.steps import listed
from tallystick.wire import Partition, Seconds
from tallystick_schemas.extras import require

if TYPE_CHECKING:
    from tallystick.reconciling.report import Reconciliation

Names = str | Iterable[str]


def reconcile(
    source: Any,
    target: Any,
    key: Keyed = None,
    *,
    measures: Names = (),
    columns: Names = (),
    ignore: Names = (),
    rename: Mapping[str, str] | None = None,
    by: Names = (),
    partition_by: Names = (),
    where: str | None = None,
    target_where: str | None = None,
    round: Mapping[str, int] | None = None,
    time_precision: str = "us",
    trim: bool = False,
    empty_as_null: bool = False,
    settle: Seconds | None = None,
    in_database: bool = False,
    values: bool = False,
    limit: int | None = None,
    job: str | None = None,
    partition: Partition | None = None,
    reads: str | None = None,
    writes: str | None = None,
    url: str | os.PathLike[str] | None = None,
) -> "Reconciliation":
    """Compare two locations, tables or frames, as one run. The options are those of `tallystick reconcile`.

    limit: keep only this many records. The counts are of all.
    """
    require("duckdb", extra="duckdb", purpose="Reconciling")
    from tallystick.reconciling.run import Filing, reconciled
    from tallystick.sources import table

    named: dict[str, Any] = {"key": listed(() if key is None else key)}
    if isinstance(key, Key):
        named = {"key": key.columns, "key_mode": key.mode, "capacity": key.capacity}
    own = [side if isinstance(side, table.Table) else table.Table("") for side in (source, target)]
    if own[0].where or own[1].where:
        where, target_where = _both(where, own[0].where), _both(target_where or where, own[1].where)
    terms = Terms(
        **named,
        measures=known(measures),
        columns=listed(columns),
        ignore=listed(ignore),
        rename=dict(rename or {}),
        by=listed(by),
        partition_by=listed(partition_by),
        where=where,
        target_where=target_where,
        leeway=Leeway(dict(round or {}), time_precision, trim, empty_as_null),
        settle=None if settle is None else wire.seconds("settle", settle),
        in_database=in_database or any(side.in_database for side in own),
        values=values,
    )
    with table.opened([source, target], warn) as sources:
        found = reconciled(sources, terms, Filing(url, job, partition, reads, writes), limit)
        return dataclasses.replace(found, records=list(found.records))


def _both(*conditions: str | None) -> str:
    return " AND ".join(f"({text}\n)" for text in conditions if text) or "1 = 1"
