"""Datasets that a run only names, in a `lineage` event or a report. Taint crosses them, though nothing is compared."""

from tallystick_schemas.entries import REPORTED
from tallystick_schemas.figures.measures import Figures
from tallystick_schemas.run_checks.records import Step
from tallystick_stream.fold.messages.to_runs import DatasetUse, Edges, Reported, RunEvent
from tallystick_stream.fold.messages.to_subjects import Announced, Named, Write
from tallystick_stream.fold.runs import life, slices
from tallystick_stream.fold.runs.state import Link, Run

_LABEL_CHARACTERS = 16
_PLACES_SEARCHED = 100


def note_lineage(run: Run, event: RunEvent, edges: Edges) -> None:
    if edges.taken or edges.made:
        run.save_link(Link(event.id, None, run.head.started, event.at, _by_place(edges.taken), _by_place(edges.made)))


def note_report(run: Run, event: RunEvent, report: Reported) -> None:
    """A step's inputs are known from all its reports together, and were taken between the first and the last."""
    link = run.link_of_step(report.step)
    if link is None and (report.inputs or report.state == "started"):
        link = Link(report.step, report.step, event.at, event.at)
    if link is not None:
        link.since, link.at = min(link.since, event.at), max(link.at, event.at)
        link.inputs |= _by_place(report.inputs)
        run.save_link(link)


def announce(run: Run, step: Step) -> None:
    """The rows may be there already, so what the partition held before must not pass in their place."""
    if step.dataset and step.role != "reads":
        for part in slices.of(step):
            if (place := (step.dataset, part.partition)) not in run.head.announced[-_PLACES_SEARCHED:]:
                run.head.announced.append(place)
                run.messages.append(Announced(*place, run.head.run))


def write_outputs(run: Run, links: list[Link], measured: set[str], at: int) -> list[Write]:
    """At the seal, each output that the run has not otherwise written is a version with no figures.

    A run that measures its work and fails is taken not to have reached the writes that it did not measure.
    """
    head = run.head
    if head.end is None or life.is_skipped(head) or (head.end.outcome != "succeeded" and head.points):
        return []
    outputs = {
        place: (link, use) for link in links for place, use in link.outputs.items() if use.dataset not in measured
    }
    writes = []
    for number, (link, use) in enumerate(outputs.values()):
        link.at = max(link.at, at)
        about = (use.dataset, use.partition, head.run, head.name, f"{link.id}{REPORTED}out{number}", at, head.closed)
        version = (Figures({}), use.version, use.version or link.id[:_LABEL_CHARACTERS], head.started)
        writes.append(Write(*about, head.points + head.told, *version, False, head.end.outcome, at, "lineage"))
    run.messages += writes
    return writes


def tell_inputs(run: Run, link: Link, measured: set[str], written: dict[str, int]) -> list[str]:
    """Ask each input's dataset what was taken, unless it has been asked. Return the ids of the answers.

    `written` has the time of the run's first write to each output: a job does not take what it makes.
    """
    names = []
    for number, use in enumerate(link.inputs.values()):
        if use.dataset not in measured:
            at = min(link.at, written.get(use.dataset, link.at))
            names.append(name := f"{link.id}{REPORTED}in{number}@{at}")
            if name not in link.told:
                since = min(at, link.since if link.step else run.head.started)
                run.messages.append(Named(use.dataset, use.partition, use.version, run.head.run, name, since, at))
    if names != link.told:
        link.told = names
        run.save_link(link)
    return names


def _by_place(uses: list[DatasetUse]) -> dict[str, DatasetUse]:
    return {
        f"{use.dataset}\0{use.partition}": DatasetUse(use.dataset, use.partition, use.version, None, None)
        for use in uses
    }
