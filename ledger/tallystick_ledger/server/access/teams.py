"""What a team may send: runs of its own jobs, changes to its own datasets, and reads of anything."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple, Protocol, assert_never

from tallystick_ledger.server.access.callers import Team
from tallystick_schemas import events, sql_lineage
from tallystick_schemas.limits import quoted
from tallystick_schemas.patterns import matches


class Known(Protocol):
    """What the ledger knows of the names in an event."""

    def job_of(self, run: str) -> str | None: ...

    def alert(self, alert: str) -> Mapping[str, str | None] | None: ...

    def would_merge(self, names: list[str]) -> bool:
        """Whether these names, as aliases, would make one dataset of several that are in use."""


class Touched(NamedTuple):
    kind: Literal["jobs", "datasets"]
    name: str
    how: str
    """What the event does, as the start of a sentence that the name ends."""


def objection(event: events.Event, team: Team, known: Known) -> str | None:
    """Why the team may not send the event, if it may not."""
    if isinstance(event, events.Acknowledge) and event.alert and known.alert(event.alert) is None:
        return f"the ledger has no alert {quoted(event.alert)}, so it cannot be told whose it is"
    for kind, name, how in _touched(event, team, known):
        if not matches(patterns := getattr(team, kind), name):
            allowed = f"only to {kind} that match {' or '.join(map(repr, patterns))}" if patterns else f"to no {kind}"
            return f"{how} {quoted(name, 200)}, and its sender has the right {allowed}"
    return None


def _touched(event: events.Event, team: Team, known: Known) -> Iterator[Touched]:
    if isinstance(event, events.RunEvent):
        yield from _of_its_run(event, known)
    match event:
        case events.Checkpoint() if event.dataset and event.role != "reads":
            yield from _datasets("it changes the dataset", [event.dataset])
        case events.Checkpoint(span=events.Span(into=str(target))):
            yield from _datasets("it audits the writes to the dataset", [target])
        case events.Checkpoint() | events.Start() | events.Info() | events.Heartbeat() | events.End():
            pass
        case events.Lineage():
            yield from _datasets("it writes the dataset", events.dataset_names(event.outputs))
        case events.Report():
            yield from _of_report(event, team, known)
        case events.Job():
            yield Touched("jobs", event.job, "it declares the job")
            yield from _datasets("it declares the output", sql_lineage.of_job(event).outputs)
        case events.Dataset():
            yield from _datasets("it declares the dataset", [event.dataset])
            yield from _datasets("it declares the alias", event.aliases or ())
            if event.job:
                yield Touched("jobs", event.job, "it declares an output of the job")
        case events.Acknowledge():
            yield from _of_acknowledgement(event, known)
        case events.Retract():
            yield from _datasets("it retracts a write to the dataset", [event.dataset])
        case events.Retire():
            yield Touched("jobs", event.job, "it retires the job")
            if event.successor:
                yield Touched("jobs", event.successor, "it hands a job's history to the job")
        case _:
            assert_never(event)


def _of_its_run(event: events.RunEvent, known: Known) -> Iterator[Touched]:
    if event.job:
        yield Touched("jobs", event.job, "it is of the job")
    if job := known.job_of(event.run):
        yield Touched("jobs", job, f"the run {quoted(event.run)} is of the job")
    elif not event.job:
        yield Touched("jobs", event.run, "it names no job and its run has not started, so it is of the job")
    # A parent's gate answers for its children.
    if isinstance(event, events.Start | events.Report) and event.parent and (job := known.job_of(event.parent)):
        yield Touched("jobs", job, f"its parent, the run {quoted(event.parent)}, is of the job")


def _of_report(event: events.Report, team: Team, known: Known) -> Iterator[Touched]:
    for output in event.outputs or ():
        yield from _datasets("it writes the dataset", [output.dataset])
        yield from _datasets("it gives its output the alias", output.aliases or ())
    for read in event.inputs or ():
        # Spark names each table that it reads both by its path and by its catalog, whoever owns it.
        names = [read.dataset, *(read.aliases or ())]
        if read.aliases and (matches(team.datasets, *names) or known.would_merge(names)):
            yield from _datasets("it makes an alias of the dataset", names)
    yield from _datasets("it asserts on the dataset", [one.dataset for one in event.assertions or () if one.dataset])


def _of_acknowledgement(event: events.Acknowledge, known: Known) -> Iterator[Touched]:
    if event.alert is None:
        yield from _datasets("it accepts the content of the dataset", [event.dataset or ""])
        return
    alert = known.alert(event.alert) or {}
    if job := alert.get("job"):
        yield Touched("jobs", job, "it acknowledges an alert of the job")
    else:
        yield from _datasets("it acknowledges an alert of the dataset", [alert.get("dataset") or ""])
    # A reader that accepted its disagreement would open the gate of the dataset that it read.
    if event.accept and alert.get("rule") == "dataset_mismatch":
        yield from _datasets("it ends a dispute over the dataset", [alert.get("dataset") or ""])


def _datasets(how: str, names: Iterable[str]) -> Iterator[Touched]:
    return (Touched("datasets", name, how) for name in names)
