"""Whether it is safe to go on from a run or a dataset. The fold has judged their trust, and this only asks it."""

from collections.abc import Collection, Iterator
from enum import Enum
from typing import NamedTuple

from tallystick_ledger.queries import lookup, runs, streams
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.store.ledger import Ledger
from tallystick_schemas import partitions

_NAMED = 5
_MOST_GENERATIONS = 20

_CONTENTS = "select * exclude (measures) from derived.contents_of([$1::varchar])"
_LEVELS = "from derived.disputed_levels_of([$1::varchar])"
_CHILDREN = "from runs where parent in $1 and opened >= $2::timestamp - interval 1 day order by started"
_REPAIRED = """
    select run from alert_failures where run in $1 group by run having bool_and(state = 'ended')
"""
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
    NOTE = "note"
    """It stops nothing."""


class Objection(NamedTuple):
    kind: Kind
    text: str
    runs: tuple[str, ...] = ()
    """The open runs that it waits for."""
    alerts: tuple[str, ...] = ()


_KINDS = {
    "broken": Kind.BAD,
    "tainted": Kind.BAD,
    "pending": Kind.OPEN,
    "unchecked": Kind.UNCHECKED,
    "accepted": Kind.NOTE,
}


def exit_status(objections: list[Objection], *, allow_unchecked: bool) -> int:
    kinds = {objection.kind for objection in objections}
    if Kind.BAD in kinds:
        return 1
    return 3 if Kind.OPEN in kinds or (Kind.UNCHECKED in kinds and not allow_unchecked) else 0


def contents(ledger: Ledger, dataset: str, partition: str | None) -> list[Row]:
    """Those of the partition, of each one within it, or with none, of all."""
    level = partition or partitions.WHOLE
    some_pair = min(partitions.pairs(level), default="")
    found = ledger.records(f"{_CONTENTS} where contains(coalesce(partition, ''), $2)", [dataset, some_pair])
    return [row for row in found if partitions.covers(level, row["partition"] or "")]


def written_by(ledger: Ledger, run: Row) -> list[Row]:
    """The contents that a run was the last to write."""
    asked = f"select distinct dataset from entry.version where {runs.OF_THE_RUN} and role != 'reads'"
    datasets = ledger.rows(asked, runs.scope(run, runs.seal_of(ledger, run)))
    return [row for (name,) in datasets for row in ledger.records(f"{_CONTENTS} where run = $2", [name, run["run"]])]


def of_dataset(ledger: Ledger, dataset: str, partition: str | None, *, strict: bool = False) -> list[Objection]:
    return of_contents(ledger, dataset, partition, contents(ledger, dataset, partition), strict=strict)


def of_contents(
    ledger: Ledger, dataset: str, partition: str | None, found: list[Row], *, strict: bool = False
) -> list[Objection]:
    if not found:
        where = f"partition {partition} of {dataset}" if partition else dataset
        return [Objection(Kind.OPEN, f"the ledger has no version of {where}")]
    levels = ledger.records(_LEVELS, [dataset])
    levels = [row for row in levels if partitions.covers(partition or "", row["partition"] or "")]
    return [
        objection
        for row in sorted(levels + found, key=lambda row: row["partition"] or "")
        for objection in _of_trust(partitions.named(dataset, row["partition"]), row, strict=strict)
    ]


def of_run(ledger: Ledger, name: str, *, strict: bool = False) -> list[Objection]:
    """The run, what it read, and the runs inside it. One that takes no figures itself is as good as those."""
    run = lookup.run_named(ledger, name)
    if run is None:
        return [Objection(Kind.OPEN, f"the ledger has no run or job {name}")]
    family = family_of(ledger, run)
    parents = {member["parent"] for member in family[1:]}
    trusts = runs.trusts(ledger, family)
    found = []
    for member in family:
        is_wrapper = member["run"] in parents or (member["skipped"] and member is not run)
        found += _of_member(ledger, member, trusts[member["run"]], strict=strict, is_wrapper=is_wrapper)
    return found


def of_streams(lanes: list[Row]) -> list[Objection]:
    """A stream never ends, so it is as good as the part that is audited, and the gate says how far that goes."""
    found = [Objection(Kind.NOTE, text) for text in streams.reach(lanes)]
    for lane in lanes:
        row = lane | {"waits_for": (), "strict_reason": None}
        found += _of_trust(f"job {lane['job']}", row, strict=False)
    return found


def as_of(ledger: Ledger, objections: list[Objection], moment: str, awaited: Collection[str]) -> list[Objection]:
    """A run that opened after the moment holds nothing up. Where it hides the `awaited` runs' writes, they answer."""
    named = sorted({run for objection in objections for run in objection.runs}.difference(awaited))
    if not named:
        return objections
    asked = "select run from runs where run in $1 and opened > $2::timestamp"
    later = {run for (run,) in ledger.rows(asked, [named, moment])}
    kept = [objection for objection in objections if not (objection.runs and later.issuperset(objection.runs))]
    if len(kept) == len(objections):
        return objections
    return kept + [objection for run in sorted(awaited) for objection in of_run(ledger, run)]


def _of_trust(subject: str, row: Row, *, strict: bool) -> Iterator[Objection]:
    trust, reason = row["trust"], row["trust_reason"]
    if trust in _KINDS:
        text = f"{subject} is {reason}" if trust == "accepted" else f"{subject} is {trust}: {reason}"
        waits_for = tuple(row["waits_for"]) if trust == "pending" else ()
        yield Objection(_KINDS[trust], text, waits_for, tuple(row["alerts"]))
    if trust == "pending" and row.get("unchecked_reason"):
        yield Objection(Kind.UNCHECKED, f"{subject} is unchecked: {row['unchecked_reason']}")
    elif strict and row["strict_reason"] and trust in ("pending", "accepted", "sound"):
        yield Objection(Kind.UNCHECKED, f"{subject} is unchecked, strictly: {row['strict_reason']}")


def family_of(ledger: Ledger, run: Row) -> list[Row]:
    """The run and its descendants, but for failed attempts that a retry has made good."""
    family, generation = {run["run"]: run}, [run]
    for _ in range(_MOST_GENERATIONS):
        born = ledger.records(_CHILDREN, [[member["run"] for member in generation], run["opened"]])
        latest = {(child["parent"], child["job"], child["partition"]): child["run"] for child in born}.values()
        retried = {child["run"] for child in born if child["outcome"] not in (None, "succeeded")}.difference(latest)
        repaired = {name for (name,) in ledger.rows(_REPAIRED, [sorted(retried)])} if retried else set()
        generation = [child for child in born if child["run"] not in family and child["run"] not in repaired]
        family |= {child["run"]: child for child in generation}
        if not generation:
            break
    return list(family.values())


def _of_member(ledger: Ledger, run: Row, trust: Row, *, strict: bool, is_wrapper: bool) -> list[Objection]:
    name, seal = run["run"], runs.seal_of(ledger, run)
    params = runs.scope(run, seal)
    found = []
    if seal is None:
        found.append(Objection(Kind.OPEN, f"run {name} is {run['status']}, and not sealed yet", (name,)))
    elif runs.reads_waiting(ledger, run, seal):
        found.append(Objection(Kind.OPEN, f"the reads of run {name} have not all been judged yet", (name,)))
    elif ledger.query(_AWAITS_REVIEW, [*params, run["job"], seal["sealed"]]).rows:
        found.append(Objection(Kind.OPEN, f"run {name} has not been held against its job's declaration yet", (name,)))
    is_excused = trust["trust"] == "pending" and seal is None
    if is_wrapper and trust["trust"] == "unchecked":
        is_excused = not ledger.rows(f"select 1 from checkpoints where {runs.OF_THE_RUN} limit 1", params)
    if not is_excused:
        found += _of_trust(f"run {name}", trust, strict=strict)
    if trust["trust"] == "broken":
        checks = f"from checks where {runs.OF_THE_RUN} and ok = false order by received limit {_NAMED}"
        found += map(_of_check, ledger.records(checks, params))
    return found


def _of_check(check: Row) -> Objection:
    where = f"{check['measure']} at {check['checkpoint']}"
    if check["scope"] == "job":
        what = (
            f"checkpoint {check['checkpoint']}" if check["against"] == "requires" else f"{where} is {check['actual']}"
        )
        return Objection(Kind.BAD, f"{what}: {check['reason']}")
    return Objection(Kind.BAD, f"{where} is {check['actual']}, against {check['expected']} ({check['against']})")
