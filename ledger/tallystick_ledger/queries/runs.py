"""All that the ledger knows of one run, in the order of a bank statement."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.store.ledger import MAX_LIMITS, Ledger

# Rows are stored in the order received, so a range of times lets DuckDB skip nearly all of a large ledger.
OF_THE_RUN = "run = $1 and received between $2::timestamp and $3::timestamp"
# For a clock that was set back.
ALLOWANCE = "interval 7 day"
_FOR_EVER = "9999-01-01T00:00:00Z"
_TRUSTS = f"from derived.trust_of_runs($1::varchar[], $2::timestamp - {ALLOWANCE}, $3::timestamp + {ALLOWANCE})"
_SPANS = f"""
    select run, opened, closed, sealed, error from entry.seal
    where run in $1 and closed >= $2::timestamp - {ALLOWANCE} and opened <= $3::timestamp + {ALLOWANCE}
    union all select run, opened, '{_FOR_EVER}', null, error from runs where status != 'sealed' and run in $1
"""


def seal_of(ledger: Ledger, run: Row) -> Row | None:
    found = ledger.query("from seals where run = $1 and opened = $2::timestamp", [run["run"], run["opened"]])
    return next(iter(found.records()), None)


def scope(run: Row, seal: Row | None) -> list[Any]:
    """The parameters of OF_THE_RUN."""
    return [run["run"], run["opened"], seal["closed"] if seal else _FOR_EVER]


def spans(ledger: Ledger, heard: Mapping[str, str]) -> dict[str, Row]:
    """By run, its `opened`, `closed`, `sealed` and `error`. `heard` gives each a time near which to look first."""
    found: dict[str, Row] = {}
    for times in ((min(heard.values()), max(heard.values())), ("-infinity", "infinity")) if heard else ():
        if missing := sorted(heard.keys() - found.keys()):
            found |= {row["run"]: row for row in ledger.records(_SPANS, [missing, *times])}
    return found


def trusts(ledger: Ledger, runs: Collection[Row]) -> dict[str, Row]:
    """By run. Each row says when its `run` was `opened`, and may say when it was `sealed`."""
    if not runs:
        return {}
    times = min(run["opened"] for run in runs), max(run.get("sealed") or _FOR_EVER for run in runs)
    return {row["run"]: row for row in ledger.records(_TRUSTS, [[run["run"] for run in runs], *times])}


def reads_waiting(ledger: Ledger, run: Row, seal: Row | None) -> int:
    """A read that looks wrong is held back for a moment, in case the write that explains it is on its way."""
    if seal is None or not seal["reads"]:
        return 0
    ((judged,),) = ledger.query(f"select count(*) from reads where {OF_THE_RUN}", scope(run, seal)).rows
    return int(max(seal["reads"] - judged, 0))


def run_report(ledger: Ledger, run: Row) -> Row:
    """The run's row, with its `seal`, its `checkpoints` and their `checks`, its `alerts` and its `strays`.

    The checks of groups that passed are only counted, because one checkpoint can have thousands. So are the
    spans that have no failed check.
    """
    seal = seal_of(ledger, run)
    params, waiting = scope(run, seal), reads_waiting(ledger, run, seal)
    checks: dict[str, list[Row]] = defaultdict(list)
    columns = "id, scope, against, plus, measure, expected, actual, difference, ok, reason, tolerance"
    listed = f"""select {columns}, "group" from checks where {OF_THE_RUN} and ("group" is null or ok is not true)"""
    for check in ledger.records(listed, params):
        checks[check.pop("id")].append(check)
    counted = f"""select id, count(*) from checks where {OF_THE_RUN} and "group" is not null and ok group by id"""
    passed = {row[0]: row[1] for row in ledger.query(counted, params, MAX_LIMITS).rows}
    checkpoints = ledger.query(
        "select id, frame, checkpoint, shard, role, dataset, partition, measures, time from checkpoints "
        f"where {OF_THE_RUN} order by if(count(seq) over () = count(*) over (), seq, 0), time, received",
        params,
        MAX_LIMITS,
    ).records()
    spanned = f"select id from entry.event where {OF_THE_RUN} and role is not null and json_exists(body, '$.span')"
    quiet = {id for (id,) in ledger.query(spanned, params, MAX_LIMITS).rows} - checks.keys()
    checkpoints = [checkpoint for checkpoint in checkpoints if checkpoint["id"] not in quiet]
    for checkpoint in checkpoints:
        checkpoint["measures"] = json.loads(checkpoint["measures"])
        checkpoint["checks"] = checks.pop(checkpoint["id"], [])
        checkpoint["group_checks_passed"] = passed.get(checkpoint["id"], 0)
    return run | {
        "seal": seal,
        "reads_waiting": waiting,
        "checkpoints": checkpoints,
        "other_spans": len(quiet),
        "alerts": ledger.query(
            "select alert, rule, state, message from alerts where alert in "
            "(select alert from alert_history where run = $1) order by raised",
            [run["run"]],
        ).records(),
        "strays": ledger.query(
            "select kind, reason, count(*) as events from strays where run = $1 "
            "group by all order by min(received) limit 10",
            [run["run"]],
        ).records(),
    }


def checks_of_checkpoint(ledger: Ledger, run: str, event_id: str) -> list[Row] | None:
    """None if the ledger lacks the event. The checks of shards go under the first one's id, and the last one's time."""
    found = ledger.query("from checkpoints where run = $1 and id = $2", [run, event_id]).records()
    if not found:
        return None
    point = found[0]
    of_its_shards = "$3::bigint is not null and frame = $4 and checkpoint = $5 and received = $6::timestamp"
    params = [run, event_id, *(point[column] for column in ("shard", "frame", "checkpoint", "received"))]
    return ledger.query(f"from checks where run = $1 and (id = $2 or {of_its_shards})", params, MAX_LIMITS).records()
