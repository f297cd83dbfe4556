"""Whether it is safe to go on from a run or a dataset. What was not checked is never green."""

from enum import Enum
from typing import NamedTuple

from tallystick_ledger.queries import lookup, runs
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.store.ledger import MAX_LIMITS, Ledger

_NAMED = 5

# On Kafka the seal comes a moment before the checks of `requires` and `bounds`. A declaration that the fold heard
# only after the run brings none, so the wait has an end.
_AWAITS_REVIEW = f"""
    from declared_jobs where job = $4 and (json_array_length(requires) > 0 or len(json_keys(bounds)) > 0)
    and not exists (from entry.review where {runs.OF_THE_RUN})
    and exists (from entry.statement where job = $4 and received < $2::timestamp
                and regexp_matches(body, '"(requires|bounds)"'))
    and now() < $5::timestamp + interval 1 minute
"""


class Kind(Enum):
    BAD = "bad"
    OPEN = "open"
    """Waiting can settle it."""
    UNCHECKED = "unchecked"


class Objection(NamedTuple):
    kind: Kind
    text: str


def exit_status(objections: list[Objection], *, allow_unchecked: bool) -> int:
    kinds = {objection.kind for objection in objections}
    if Kind.BAD in kinds:
        return 1
    return 3 if Kind.OPEN in kinds or (kinds and not allow_unchecked) else 0


def of_run(ledger: Ledger, name: str) -> list[Objection]:
    run = lookup.run_named(ledger, name)
    if run is None:
        return [Objection(Kind.OPEN, f"the ledger has no run {name}")]
    seal = runs.seal_of(ledger, run)
    params = runs.scope(run, seal)
    found = _of_row(run)
    # Counted first: a read's checks are stored no later than the read itself.
    if runs.reads_waiting(ledger, run, seal):
        found.append(Objection(Kind.OPEN, f"the reads of run {name} have not all been judged yet"))
    if seal is not None and ledger.query(_AWAITS_REVIEW, [*params, run["job"], seal["sealed"]]).rows:
        found.append(Objection(Kind.OPEN, f"run {name} has not been held against its job's declaration yet"))
    checks = f"from checks where {runs.OF_THE_RUN} and ok is not true order by ok, received limit {_NAMED}"
    return found + [_of_check(check) for check in ledger.query(checks, params).records()]


def of_dataset(ledger: Ledger, dataset: str, partition: str | None) -> list[Objection]:
    """Judge the current version of the partition, or of every partition, and the runs that wrote them."""
    params = [dataset, partition]
    here = "dataset = $1 and ($2::varchar is null or partition = $2)"
    current = ledger.query(f"from datasets where {here}", params, MAX_LIMITS).records()
    if not current:
        where = f"partition {partition} of {dataset}" if partition else dataset
        return [Objection(Kind.OPEN, f"the ledger has no version of {where}")]
    found = [objection for version in current for objection in _of_version(version)]
    writers = f"select run from datasets where {here} and state != 'observed'"
    for run in ledger.query(f"from runs where run in ({writers})", params, MAX_LIMITS).records():
        # The version's state speaks for the outcome: a read may have shown that a failed run's write landed.
        found += _of_row(run | {"outcome": None})
    late = ledger.query(
        f"select run from seals where run in ({writers}) "
        f"and reads > (select count(*) from reads r where r.run = seals.run and r.run in ({writers})) limit 1",
        params,
    ).rows
    found += [Objection(Kind.OPEN, f"the reads of run {run} have not all been judged yet") for (run,) in late]
    checks = ledger.query(f"from checks where run in ({writers}) and ok is not true order by ok limit {_NAMED}", params)
    found += [_of_check(check) for check in checks.records()]
    return found + [Objection(Kind.BAD, f"alert {a}: {text}") for a, text in ledger.query(_ALERTS, params).rows]


# Rows that an earlier append lost, and readers that disagree with the content as it now is.
_ALERTS = f"""
    with here as (
        from versions where dataset = $1 and ($2::varchar is null or partition = $2)
        and state not in ('void', 'retracted', 'replaced')
    ),
    content as (
        from here qualify time >= coalesce(max(time) filter (role = 'writes') over (partition by partition), time)
    ),
    doubting as (
        select checkpoint, partition from reads r
        where dataset = $1 and ($2::varchar is null or partition = $2) and result in ('mismatched', 'stale')
        and time >= (select max(time) from here where r.partition is null or here.partition = r.partition)
    )
    select alert, message from alerts a
    where (state = 'firing' and needs_acknowledge and alert in
              (select alert from alert_history where run in (select run from content)))
       or (state != 'resolved' and rule in ('dataset_mismatch', 'stale_read') and dataset = $1 and exists
              (from doubting d where d.checkpoint = a.checkpoint and d.partition is not distinct from a.partition))
    limit {_NAMED}
"""


def _of_row(run: Row) -> list[Objection]:
    name, found = run["run"], []
    if run["outcome"] not in (None, "succeeded"):
        found.append(Objection(Kind.BAD, f"the outcome of run {name} is {run['outcome']}"))
    if run["complete"] is False:
        found.append(Objection(Kind.BAD, f"some events of run {name} never came"))
    if run["verdict"] == "unbalanced":
        found.append(Objection(Kind.BAD, f"run {name} is unbalanced"))
    if run["status"] != "sealed":
        found.append(Objection(Kind.OPEN, f"run {name} is {run['status']}, and not sealed yet"))
    elif run["verdict"] == "unchecked":
        found.append(Objection(Kind.UNCHECKED, f"the verdict of run {name} is unchecked"))
    return found


def _of_check(check: Row) -> Objection:
    where = f"{check['measure']} at {check['checkpoint']}"
    if check["ok"] is None:
        return Objection(Kind.UNCHECKED, f"{where} is unchecked: {check['reason']}")
    if check["scope"] == "job":
        what = (
            f"checkpoint {check['checkpoint']}" if check["against"] == "requires" else f"{where} is {check['actual']}"
        )
        return Objection(Kind.BAD, f"{what}: {check['reason']}")
    return Objection(Kind.BAD, f"{where} is {check['actual']}, against {check['expected']} ({check['against']})")


def _of_version(version: Row) -> list[Objection]:
    where = version["dataset"] + (f" ({version['partition']})" if version["partition"] else "")
    match version["state"]:
        case "suspect":
            return [Objection(Kind.BAD, f"{where} is suspect: a run that wrote it did not succeed")]
        case "pending":
            return [Objection(Kind.OPEN, f"{where} is being written by run {version['run']}")]
        case "observed":
            return [Objection(Kind.UNCHECKED, f"{where} is known only from a read")]
    return []
