"""From facts and overrides to the graph of jobs. Nothing here reads a file, the ledger or the time."""

import json
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from math import ceil

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.workflows import commands, cron
from tallystick_ledger.workflows.overrides import Overrides, is_pattern, pattern
from tallystick_ledger.workflows.schedule.drafting import Draft, Drafting
from tallystick_ledger.workflows.schedule.model import Job, JobGraph, Link, Note
from tallystick_ledger.workflows.schedule.sources.facts import Facts
from tallystick_schemas.suggestions import did_you_mean

_CYCLES_SHOWN = 10
_MOST_SUGGESTIONS = 20


class Cycle(LedgerError):
    """Jobs wait for each other. The text has each path, and the overrides that would cut it."""


def build(facts: Facts, overrides: Overrides) -> JobGraph:
    drafting = Drafting(facts, overrides)
    notes, writers, jobs = drafting.notes, defaultdict(list), {}
    for name, draft in sorted(drafting.drafts.items()):
        for dataset in draft.uses["outputs"]:
            writers[dataset].append(name)
        if not overrides.of(name).skip:
            jobs[name] = _job(name, draft, overrides, notes)
    links = {name: sorted(_links(job, jobs, writers, overrides), key=_link_order) for name, job in jobs.items()}
    notes += [*_rewrites(jobs, writers), *_idle_overrides(facts, drafting, overrides)]
    unordered = JobGraph(jobs, links, dict(writers), drafting.written_as, notes)
    order = _order(unordered)
    return JobGraph({name: jobs[name] for name in order}, links, unordered.writers, drafting.written_as, notes)


def _job(name: str, draft: Draft, overrides: Overrides, notes: list[Note]) -> Job:
    given = overrides.of(name)
    if given.gives("command"):
        command = None if commands.takes_partition(given.command) else commands.arguments(given.command, name)
        if given.command and command is None:
            text = f"The command of {name} needs a partition, and a schedule has none. Make it `partition_command`."
            notes.append(Note(text, is_warning=True))
    else:
        command = commands.arguments(draft.facts.command) if overrides.settings.event_commands else None
    clock = given.schedule.clock() if given.schedule else None
    if draft.facts.cron and not given.gives("schedule"):
        try:
            clock = cron.clock(draft.facts.cron, draft.facts.zone)
        except ValueError as error:
            notes.append(Note(f"The declared schedule of {name} is left out: {error}.", is_warning=True))
    return Job(
        name,
        inputs=dict(sorted(draft.uses["inputs"].items())),
        outputs=dict(sorted(draft.uses["outputs"].items())),
        command=command,
        has_unused_command=command is None and bool(draft.facts.command) and not given.gives("command"),
        clock=clock,
        retries=given.retries,
        retry_delay_seconds=ceil(given.retry_delay),
        timeout_seconds=ceil(given.timeout) if given.timeout else None,
        owner=given.owner if given.gives("owner") else draft.owner,
        pool=given.pool,
        gate=given.gate,
        wait_for=given.wait_for,
        trigger=given.trigger,
        if_stale=given.if_stale,
    )


def _links(job: Job, jobs: dict[str, Job], writers: dict[str, list[str]], overrides: Overrides) -> set[Link]:
    given = overrides.of(job.name)
    found = {
        Link(writer, job.name, dataset)
        for dataset in job.inputs
        for writer in writers.get(dataset, ())
        # Jobs that each update a dataset in place would all wait for one another.
        if writer in jobs and not (dataset in job.outputs and dataset in jobs[writer].inputs)
    }
    for name in given.after:
        earlier = [name] if name in jobs else filter(pattern(name).fullmatch, jobs)
        found |= {Link(writer, job.name, None) for writer in earlier if writer != job.name}
    cuts = [pattern(name) for name in given.not_after]
    return {link for link in found if not any(cut.fullmatch(link.writer) for cut in cuts)}


def _link_order(link: Link) -> tuple[str, str]:
    return link.writer, link.dataset or ""


def _rewrites(jobs: dict[str, Job], writers: dict[str, list[str]]) -> Iterator[Note]:
    for dataset in sorted(writers):
        names = [name for name in writers[dataset] if name in jobs and dataset in jobs[name].inputs]
        if len(names) == 1:
            yield Note(f"{names[0]} reads and writes {dataset}. It does not wait for itself.")
        elif names:
            yield Note(f"{', '.join(names)} each read and write {dataset}, which does not order them. `after` does.")


def _idle_overrides(facts: Facts, drafting: Drafting, overrides: Overrides) -> Iterator[Note]:
    """A misspelt name would otherwise do nothing in silence."""
    known, suggestions = facts.jobs.keys() | drafting.drafts.keys(), _MOST_SUGGESTIONS
    for key, given in overrides.settings.jobs.items():
        earlier = [(name, ("jobs", key, part)) for part in ("after", "not_after") for name in getattr(given, part)]
        for name, place in [(key, ("jobs", key)), *earlier]:
            if name in known or (is_pattern(name) and any(map(pattern(name).fullmatch, known))):
                continue
            suggestions -= 1
            hint = did_you_mean(name, known if suggestions >= 0 else ())
            hint = hint or " To make it a job, give it `inputs` or `outputs`."
            yield Note(f"{overrides.where(*place)}: no job matches {name!r}.{hint}", is_warning=True)


def _order(graph: JobGraph) -> list[str]:
    waits = {name: graph.upstream(name) for name in graph.jobs}
    cycles: list[tuple[list[str], tuple[str, str]]] = []
    while len(cycles) < _CYCLES_SHOWN:
        try:
            order = list(TopologicalSorter(waits).static_order())
        except CycleError as error:
            path = error.args[1]
            writer, reader = max(pairwise(path), key=lambda pair: (_weakness(graph, *pair), pair))
            waits[reader].remove(writer)
            cycles.append((path, (writer, reader)))
            continue
        if not cycles:
            return order
        break
    raise Cycle(_explained(graph, cycles))


def _weakness(graph: JobGraph, writer: str, reader: str) -> int:
    """The best link to cut is the one with the least evidence."""
    links = (link for link in graph.links[reader] if link.writer == writer)
    return min(sum(source.weakness for source in graph.evidence(link)) for link in links)


def _explained(graph: JobGraph, cycles: list[tuple[list[str], tuple[str, str]]]) -> str:
    lines, cuts = [], defaultdict(list)
    for path, (writer, reader) in cycles:
        cuts[reader].append(writer)
        lines.append(f"These jobs form a cycle, so none can go first: {_shown(' -> '.join(path))}")
        for before, after in pairwise(path):
            lines += [f"  {_shown(graph.why(link))}" for link in graph.links[after] if link.writer == before]
    lines += ["To cut the link with the least evidence, put this in the overrides file:", "", "jobs:"]
    for reader, earlier in cuts.items():
        lines += [f"  {_quoted(reader)}:", f"    not_after: [{', '.join(map(_quoted, earlier))}]"]
    return "\n".join(lines)


def _shown(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _quoted(name: str) -> str:
    return _shown(json.dumps(name, ensure_ascii=False))
