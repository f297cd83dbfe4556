"""Which runs and entries bear on a dataset."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from msgspec import Struct

from tallystick_ledger.errors import QueryError
from tallystick_ledger.store.entry_lines import ERASABLE, EntryLines
from tallystick_schemas import periods

MOST_RUNS = 20_000

_CLOCKS_DIFFER = timedelta(seconds=60)
_CHOSEN = "($2::varchar[] is null or partition is null or partition in $2::varchar[])"
_HERE = f"(dataset = $1 and {_CHOSEN})"
# A run that failed before it wrote is an attempt too, unless it said that it was for another partition.
_ATTEMPTS = f"""
    with wrote as (
        select run, {_HERE} as is_here from versions where dataset = $1 and role != 'reads'
        union select run, {_HERE} from checkpoints where dataset = $1 and role != 'reads'
    )
    select run from runs
    where started >= $3::timestamp and started < $4::timestamp and (
        run in (select run from wrote where is_here)
        or run not in (select run from wrote) and {_CHOSEN}
           and job in (select job from lineage where dataset = $1 and direction = 'output')
    )
    order by started, run
"""
_PARTITIONS = """
    select partition, bool_or(is_written) from (
        select partition, state not in ('void', 'retracted') as is_written from versions where dataset = $1
        union all select partition, false from reads where dataset = $1
        union all select partition, false from checkpoints where dataset = $1
        union all select partition, false from runs
        where job in (select job from lineage where dataset = $1 and direction = 'output')
    )
    where partition is not null group by partition
"""
_KNOWN = f"select exists (from versions where {_HERE}) or exists (from reads where {_HERE})"
_IS_A_SOURCE_THAT_WAS_READ = f"""
    select not exists (from versions where {_HERE} and role != 'reads')
        and exists (from reads where {_HERE} and time >= $3::timestamp and time < $4::timestamp)
"""
_READS = """
    select distinct reads.dataset, reads.partition, version, started, time
    from reads join runs using (run) where run in (select unnest($1::varchar[]))
"""
_WRITES = """
    select partition, version, role = 'writes' and state = 'committed', time, run from versions
    where dataset = $1 and role != 'reads' order by time desc
"""


class Subject(Struct, frozen=True):
    dataset: str
    partition: str | None = None
    """A name, a period or a pattern."""
    start: str | None = None
    stop: str | None = None
    """Times in UTC, with no zone. Only the attempts that started from `start` and before `stop` are wanted."""

    @property
    def span(self) -> tuple[str, str]:
        return self.start or "-infinity", self.stop or "infinity"


class Runs(NamedTuple):
    attempts: list[str]
    upstream: list[str]


class Chosen(NamedTuple):
    partitions: list[str] | None = None
    """None for all."""
    written: Sequence[str] = ()
    gaps: Sequence[str] = ()
    """The dates of the period that was asked for which have no content, or lack a part."""


def partitions_of(source: EntryLines, subject: Subject) -> Chosen:
    if subject.partition is None:
        return Chosen()
    is_written = dict(source.rows(_PARTITIONS, [subject.dataset]))
    chosen = periods.chosen(subject.partition, is_written)
    dates = [found for name in is_written if is_written[name] and (found := periods.dated(name))]
    gaps = []
    if dates and subject.partition not in chosen and (period := periods.period_of(subject.partition)):
        rhythm = periods.rhythm_of({found.day for found in dates})
        for gap in periods.gaps(dates, rhythm, period):
            gaps.append(rhythm.span(gap) + (f" ({', '.join(gap.lacks)})" if gap.lacks else ""))
    return Chosen(chosen or [subject.partition], [name for name in chosen if is_written[name]], gaps)


def runs_of(source: EntryLines, subject: Subject, chosen: Chosen) -> Runs:
    where = [subject.dataset, chosen.partitions]
    attempts = [run for (run,) in source.rows(_ATTEMPTS, [*where, *subject.span])]
    if not attempts and not source.rows(_IS_A_SOURCE_THAT_WAS_READ, [*where, *subject.span])[0][0]:
        what = subject.dataset if subject.partition is None else f"partition {subject.partition} of {subject.dataset}"
        if source.rows(_KNOWN, where)[0][0]:
            raise QueryError(
                f"No run of {what} started in that time, so no pack was made. --from and --to are the times of runs, "
                "not the dates in the data: choose the data with --partition, such as --partition 2026-11."
            )
        raise QueryError(f"The ledger holds nothing about {what}. `tallystick sql 'from datasets'` lists what it has.")
    seen, newest, writes = dict.fromkeys(attempts), attempts, dict[str, Any]()
    while newest:
        if len(seen) > MOST_RUNS:
            raise QueryError(f"A pack holds at most {MOST_RUNS:,} runs. Narrow it with --partition, --from or --to.")
        found: dict[str, None] = {}
        for dataset, *read in source.rows(_READS, [newest]):
            if dataset not in writes:
                writes[dataset] = _by_partition(source.rows(_WRITES, [dataset]))
            found |= dict.fromkeys(_writers(writes[dataset], *read))
        newest = [run for run in found if run not in seen]
        seen |= found
    return Runs(attempts, list(seen)[len(attempts) :])


def journal_conditions(subject: Subject, chosen: Chosen, runs: list[str]) -> dict[str, tuple[str, list[Any]]]:
    """For each table, the condition for the entries that belong in the pack, and its parameters from $3."""
    ours = "(select unnest($3::varchar[]))"
    here = "dataset = $4 and ($5::varchar[] is null or partition is null or partition in $5::varchar[])"
    within = "between $6::timestamp and $7::timestamp"
    jobs = f"(select job from runs where run in {ours})"
    wanted = f"run in {ours} or ({here} or run is null and job in {jobs}) and raised {within}"
    alerts = f"(select alert, raised from entry.alert where {wanted})"
    about = f"run in {ours} or {here} and time {within}"
    names_it = """contains(body, to_json($4::varchar)::varchar)
        and ($5::varchar[] is null or not contains(body, '"partition":"')
             or list_bool_or(list_transform($5::varchar[], lambda name: contains(body, name))))"""
    latest_trust = "(select max(n) from entry.trust where dataset = $4 group by partition)"
    conditions = {
        "version": about,
        "read": about,
        "check": f"scope != 'run' and (run in {ours} or (run, id) in (select run, id from entry.read where {about}))",
        "alert": f"(alert, raised) in {alerts}",
        "failure": f"run in {ours} or alert in (select alert from {alerts}) and raised {within}",
        "trust": f"run in {ours} or {here} and (received {within} or n in {latest_trust})",
        "stray": f"run in {ours} or run is null and received {within} and {names_it}",
        "statement": f"""
            {here} or type in ('job', 'retire') and job in {jobs}
            or type = 'retract' and dataset in (select dataset from entry.version where run in {ours}) and dataset != $4
            or type = 'acknowledge' and (body ->> 'alert') in (select alert from {alerts})
        """,
    }
    params = [runs, subject.dataset, chosen.partitions, *subject.span]
    # An erased entry may hold the text of a run that is not in the pack.
    erased = " union ".join(
        f"select run from entry.erasure where target in (select n from entry.{table} where {conditions[table]})"
        for table in conditions
        if table in ERASABLE
    )
    conditions["redaction"] = f"run in {ours} or run in ({erased})"
    return {table: (condition, params) for table, condition in conditions.items()}


def _by_partition(rows: list[list[Any]]) -> dict[str | None, list[list[Any]]]:
    found = defaultdict(list)
    for partition, label, is_overwrite, time, run in rows:
        found[partition].append([label, is_overwrite, datetime.fromisoformat(time), run])
    return dict(found)


def _writers(
    writes: dict[str | None, list[list[Any]]], partition: str | None, version: str | None, started: str, time: str
) -> Iterator[str]:
    """The runs whose writes the read may have seen: back to the overwrite before its run, and before its version."""
    first, last = datetime.fromisoformat(started), datetime.fromisoformat(time)
    for versions in writes.values() if partition is None else (writes.get(partition, []), writes.get(None, [])):
        named = min((at for label, _, at, _ in versions if label == version), default=first)
        for _, is_overwrite, at, run in versions:
            if at - last <= _CLOCKS_DIFFER:
                yield run
                if is_overwrite and at <= min(first, named):
                    break
