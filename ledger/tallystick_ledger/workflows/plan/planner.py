"""The two questions: what must run, and must this one?"""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from itertools import count
from typing import Any, NamedTuple

from tallystick.code import ARGUMENTS
from tallystick.staleness import Record, Staleness
from tallystick_ledger.queries.differences.versions import between_versions
from tallystick_ledger.queries.lineage import UnknownName
from tallystick_ledger.store.ledger import Ledger
from tallystick_ledger.workflows.plan import cascade, reasons
from tallystick_ledger.workflows.plan.loading import Loader, Part
from tallystick_ledger.workflows.plan.model import WHOLE, Change, Item, Reason, Slice, Unit
from tallystick_ledger.workflows.plan.succession import Succession
from tallystick_schemas.figures.differences import Differences
from tallystick_schemas.suggestions import did_you_mean

COLUMNS = ("job", "partition", "reason", "cause", "step")

_SKETCHES_OPENED = 50
"""In one plan. Past that, a reason says that an input changed and not which records."""
_SKETCHED = "select distinct dataset from derived.comparisons where scope = 'version'"
_NO_NEW_PARTITION = """
    select (select max(started) from runs where job = $1 and outcome = 'succeeded' and not skipped) > max(first)
    from (select min(time) as first from entry.version where dataset in $2 group by dataset, partition)
"""


class Question(NamedTuple):
    changed: Collection[str] = ()
    """Jobs and datasets to take as changed."""
    partition: str | None = None
    """Only this partition of them."""
    targets: Collection[str] = ()
    """Only these jobs, and what they wait for."""
    new: bool = False
    """Also partitions that have arrived and were never built."""
    is_skipped: Callable[[str], bool] = lambda job: False
    done: Collection[Unit] = ()
    """These have run since the change that `changed` supposes."""


def plan(ledger: Ledger, question: Question | None = None) -> list[Item]:
    question, loader = question or Question(), Loader(ledger)
    jobs, datasets = _named(ledger, loader, question.changed)
    if strangers := set(question.targets) - _named(ledger, loader, question.targets)[0]:
        raise UnknownName(f"{min(strangers)} is a dataset. Name the job that writes it.")
    scope = loader.above(question.targets) if question.targets else None
    doubts, succession = loader.doubts(scope), Succession(ledger)
    stale = {u: why for u, why in reasons.of_doubts(doubts, _differ(ledger)).items() if not succession.is_over(u)}
    if not (stale or question.changed or question.new):
        return []
    below = loader.below({unit.job for unit in stale} | jobs, datasets)
    edges = loader.edges(scope if question.new else below.intersection(scope or below))
    edges.drop(lambda job: question.is_skipped(job) or succession.is_gone(job))
    for unit, reason in _assumed(edges, jobs, datasets, question.partition):
        if unit not in question.done:
            stale[unit] = [reason, *stale.get(unit, ())]
    for unit, source in list(cascade.unbuilt(edges, loader.partitions())) if question.new else ():
        stale[unit] = [Reason("new", f"it has never run for this partition of {source.dataset}")]
    items, above = cascade.ordered({u: why for u, why in stale.items() if not question.is_skipped(u.job)}, edges)
    if question.targets:
        wanted = _with_all_above([item.unit for item in items if item.unit.job in question.targets], above)
        items = [item for item in items if item.unit in wanted]
    running, items = doubts.under_way, succession.under_todays_names(items)
    return [item._replace(under_way=running[item.unit]) if item.unit in running else item for item in items]


def rows(items: list[Item]) -> list[list[Any]]:
    """In the order of COLUMNS."""
    return [[item.unit.job, item.unit.partition or None, why(item), item.reasons[0].cause, item.step] for item in items]


def why(item: Item) -> str:
    return reasons.sentence(item.reasons) + (f"; run {item.under_way} is under way" if item.under_way else "")


def staleness(
    ledger: Ledger, unit: Unit, code: str | None = None, params: Mapping[str, Any] | None = None
) -> Staleness:
    """For a run that is about to do its work, with this code and these parameters. What is above it is not asked."""
    loader = Loader(ledger)
    jobs = {unit.job} | loader.child_jobs(unit.job)
    inputs = loader.inputs_of(jobs)
    unwatched = sorted(inputs.difference(*loader.outputs.values())) if inputs else None
    doubts, differ = loader.doubts(jobs, unit, code), _differ(ledger)
    if not (parts := doubts.parts):
        return Staleness(["it has not run before"], None, unwatched)
    stale = reasons.of_doubts(doubts, differ)
    found = [reason for reason in stale.get(unit, ()) if params is None or reason.cause != "parameters"]
    if params is not None and (names := _other_parameters(params, parts)):
        found.append(Reason("parameters", f"its parameters changed ({', '.join(names)})"))
    children = {Unit(part.job, part.partition) for part in parts if not part.is_part}
    for inner in sorted(u for u in stale if u != unit and (u in children or Unit(u.job, WHOLE) in children)):
        found += [reason._replace(text=f"{inner}: {reason.text}") for reason in stale[inner]]
    return Staleness([reason.text for reason in found], _records(found, differ), unwatched)


def has_read_all(ledger: Ledger, job: str, inputs: list[str]) -> bool:
    """For a trigger, which knows no partition: every one is current, and no input has gained one since the job ran."""
    loader = Loader(ledger)
    names = set(map(loader.name_of, inputs))
    ((is_unchanged,),) = ledger.query(_NO_NEW_PARTITION, [job, inputs]).rows
    if not is_unchanged or not names <= loader.inputs[job]:
        return False
    stale = reasons.of_doubts(loader.doubts({job}), lambda change: None)
    return not any(unit.job == job for unit in stale)


def changed_inputs(ledger: Ledger, jobs: set[str]) -> dict[Unit, str]:
    """The partitions of these jobs whose inputs no longer hold what they read, each with a sentence that says so."""
    stale = reasons.of_doubts(Loader(ledger).doubts(jobs), lambda change: None)
    changes = {unit: [reason for reason in found if reason.change] for unit, found in stale.items() if unit.job in jobs}
    return {unit: reasons.sentence(found) for unit, found in changes.items() if found}


def _other_parameters(params: Mapping[str, Any], parts: list[Part]) -> list[str]:
    """`exec` answers for the command line, and a run inside it for all the rest."""
    before = {name: value for part in parts if part.is_part for name, value in json.loads(part.params or "{}").items()}
    if ARGUMENTS in params:
        return [] if before.get(ARGUMENTS) == params[ARGUMENTS] else ["the command line"]
    return sorted(name for name in {*before, *params} - {ARGUMENTS} if before.get(name) != params.get(name))


def _records(found: list[Reason], differ: reasons.Differ) -> list[Record] | None:
    listed = []
    for change in (reason.change for reason in found):
        differences = differ(change) if change else None
        if change is None or differences is None or not differences.complete or not differences.records:
            return None
        dataset, partition = change.slice
        listed += [Record(dataset, partition or None, record.key, record.change) for record in differences.records]
    return listed


def _differ(ledger: Ledger) -> reasons.Differ:
    opened = count()

    @cache
    def sketched() -> set[str]:
        return {dataset for (dataset,) in ledger.query(_SKETCHED).rows}

    @cache
    def differ(change: Change) -> Differences | None:
        dataset, partition = change.slice
        if dataset not in sketched() or not change.seen or not change.current or next(opened) >= _SKETCHES_OPENED:
            return None
        return between_versions(ledger, dataset, partition or None, change.seen, change.current)

    return differ


def _named(ledger: Ledger, loader: Loader, names: Collection[str]) -> tuple[set[str], set[str]]:
    """Those that are jobs, and those that are datasets. One name can be both."""
    if not names:
        return set(), set()
    jobs = {job for (job,) in ledger.query("select job from jobs where job in ?", [list(names)]).rows}
    known = {dataset for side in (loader.inputs, loader.outputs) for used in side.values() for dataset in used}
    for name in names:
        if name not in jobs and loader.name_of(name) not in known:
            hint = did_you_mean(name, known | loader.inputs.keys() | loader.outputs.keys())
            hint = hint or " `tallystick sql 'from lineage'` lists them."
            raise UnknownName(f"The ledger has no job or dataset named {name!r}.{hint}")
    return jobs, set(map(loader.name_of, names)) & known


def _assumed(
    edges: cascade.Edges, jobs: set[str], datasets: set[str], partition: str | None
) -> Iterator[tuple[Unit, Reason]]:
    for job in sorted(jobs):
        for name in [partition] if partition else edges.partitions.get(job, [WHOLE]):
            yield Unit(job, name), Reason("asked", "its code is taken as changed")
    for changed in (Slice(dataset, partition or WHOLE) for dataset in sorted(datasets)):
        for unit in dict.fromkeys(edges.readers_of(changed)):
            yield unit, Reason("asked", f"input {changed} is taken as changed")


def _with_all_above(units: list[Unit], above: Mapping[Unit, list[Unit]]) -> set[Unit]:
    found = set(units)
    for unit in units:
        units += [writer for writer in above[unit] if writer not in found]
        found.update(above[unit])
    return found
