"""A reconciliation as an ordinary run, with the checkpoints `source` and `target`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from typing import Any, NamedTuple

from tallystick import runs, wire
from tallystick.errors import MeasureError
from tallystick.measuring.names import spell
from tallystick.reconciling import figures, hints, pairing
from tallystick.reconciling.matching import Matched
from tallystick.reconciling.outcome import Outcome, outcome_of
from tallystick.reconciling.report import Reconciliation
from tallystick.reconciling.sides import Pulled
from tallystick.reconciling.terms import Terms
from tallystick.recording.checkpoints import Checkpoint
from tallystick.recording.steps import Step
from tallystick.sources.base import Source
from tallystick.wire import Partition

_QUOTED = re.compile(r"""(?s)['"].*['"]""")
_MOST_COLUMNS_NAMED = 20


class Filing(NamedTuple):
    """Where the run goes, and under what names."""

    url: runs.Url = None
    job: str | None = None
    partition: Partition | None = None
    reads: str | None = None
    writes: str | None = None


def reconciled(sources: Sequence[Source], terms: Terms, filing: Filing, limit: int | None = None) -> Reconciliation:
    """Its records are read from the sources' workspace, so they last only as long as that does."""
    source, target = sources
    with ExitStack() as stack:
        # A mistyped name leaves no failed run behind, unless someone may be gating on that run.
        run = stack.enter_context(_run(sources, terms, filing)) if filing.job or filing.writes else None
        columns, selections = pairing.matched(sources, terms)
        run = run or stack.enter_context(_run(sources, terms, filing))
        sides = pairing.paired(sources, selections, columns, terms)
        outcome = outcome_of(sides, figures.measures_of(sides, columns, terms), terms)
        found, names = outcome.comparison, columns.names(0)
        changes = found.changes_by_column() if found else [0] * len(names)
        tables = [side.table for side in sides]
        advice = list(hints.hints(found, tables, names, changes)) if found and not terms.in_database else []
        by_column = {name: count for name, count in zip(names, changes, strict=True) if count}
        counts = found.counts if found else {}
        run.info(
            wire.given(records=counts or None, changes_by_column=by_column or None, only_in=columns.only_in or None)
        )
        checks = _send(run, sides, outcome, columns, terms, filing).checks
    records = outcome.records(names, limit, values=terms.values)
    return Reconciliation(
        run.id, run.job or "", source.label, target.label, names, checks, counts, by_column, columns.only_in, advice,
        outcome.estimate, records,
    )  # fmt: skip


@contextmanager
def _run(sources: Sequence[Source], terms: Terms, filing: Filing) -> Iterator[runs.Run]:
    """Each condition is a partition of its own, so that one slice's pass does not end another's alert."""
    source, target = (one.label for one in sources)
    given = asdict(terms) | asdict(terms.leeway) | {"measures": [measure.name for measure in terms.measures]}
    usual = asdict(Terms()) | asdict(Terms().leeway)
    chosen = {name: value for name, value in given.items() if value and value != usual[name]}
    params = {"source": source, "target": target} | {n: v for n, v in chosen.items() if n not in ("leeway", "values")}
    condition = " ".join("; ".join(filter(None, [terms.where, terms.target_where])).split())[:1000] or None
    partition = filing.partition or (None if filing.writes else condition)
    job = filing.job or f"{source} -> {target}"
    with runs.run(job, url=filing.url, partition=partition, code="tallystick reconcile", params=params) as run:
        try:
            yield run
        except Exception as error:  # What a message quotes may be a value, and none is ever stored.
            run.end("failed", _QUOTED.sub("…", str(error) if isinstance(error, MeasureError) else type(error).__name__))
            raise


def _send(
    run: runs.Run, sides: Sequence[Pulled], outcome: Outcome, columns: Matched, terms: Terms, filing: Filing
) -> Checkpoint:
    """What was not compared is named as a measure that the step must keep, so the ledger finds it unchecked."""
    partitions = len(set(columns.places(terms.partition_by)))
    source, target = figures.readings(sides, outcome.results, partitions)
    uncompared = [spell([name]) for names in columns.only_in.values() for name in names[:_MOST_COLUMNS_NAMED]]
    uncompared += ["unsettled records"] if outcome.unsettled else []
    first: dict[str, Any] = wire.given(reads=filing.reads, info={"location": sides[0].source.label})
    second: dict[str, Any] = wire.given(writes=filing.writes, info={"location": sides[1].source.label})
    if partitions:
        first["partition_by"], second["partition_by"] = source.by[:partitions], target.by[:partitions]
    names = zip([*source.values, *source.by], [*target.values, *target.by], strict=True)
    second["renames"] = {old: new for old, new in names if old != new}
    if uncompared:
        second["keeps"] = [*target.values, *(f"fingerprint({name})" for name in uncompared)]
    second["after"] = runs.send_reading(run, "source", "main", source, Step(**first))  # type: ignore[typeddict-item]
    return runs.send_reading(run, "target", "main", target, Step(**second))  # type: ignore[typeddict-item]
