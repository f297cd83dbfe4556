"""From facts to jobs: which jobs there are, and what each reads and writes once the overrides have had their say."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from tallystick_ledger.errors import LedgerError
from tallystick_ledger.queries.lineage.graph import Graph
from tallystick_ledger.workflows.overrides import JobOverrides, Overrides, is_pattern, pattern
from tallystick_ledger.workflows.schedule.model import Note, Source, Uses
from tallystick_ledger.workflows.schedule.sources.facts import DIRECTIONS, Direction, Facts, JobFacts


@dataclass(slots=True)
class Draft:
    facts: JobFacts = field(default_factory=JobFacts)
    uses: dict[Direction, Uses] = field(default_factory=lambda: {"inputs": {}, "outputs": {}})
    owner: str | None = None

    def add(self, direction: Direction, datasets: Iterable[str], source: Source) -> None:
        uses = self.uses[direction]
        for dataset in datasets:
            if dataset not in uses or source.weakness < uses[dataset].weakness:
                uses[dataset] = source


class Drafting:
    """The steps run in the order of `__init__`. Afterwards every dataset goes by one of its names."""

    def __init__(self, facts: Facts, overrides: Overrides) -> None:
        self._facts, self._overrides = facts, overrides
        self._aliases = Graph(aliases=[(name, alias) for name, one in facts.datasets.items() for alias in one.aliases])
        self.notes: list[Note] = []
        self.written_as: dict[str, list[str]] = {}
        self.drafts = {name: _draft(facts.jobs[name]) for name in sorted(facts.jobs)}
        self._parse_sql()
        self._add_named_jobs()
        self._add_builders()
        self._roll_up()
        for name, draft in self.drafts.items():
            self._override(draft, overrides.of(name))
        self._join_aliases()

    def _parse_sql(self) -> None:
        pending = {name: draft for name, draft in self.drafts.items() if self._needs_parsing(name, draft.facts)}
        if not pending:
            return
        from tallystick_schemas.sql_lineage.comments import script_tables
        from tallystick_schemas.sql_lineage.statements import SqlError

        spellings, settings = self._spellings(), self._overrides.settings.sql
        for name, draft in pending.items():
            for sql in draft.facts.sql or draft.facts.sql_of_runs:
                try:
                    tables = script_tables(sql, settings.dialect, settings.default_schema, settings.prefix)
                except SqlError as error:
                    advice = "Set `sql.dialect`, or the job's `inputs` and `outputs`, in the overrides file."
                    self.notes.append(Note(f"The SQL of {name}, {error}. It gave no edges. {advice}", is_warning=True))
                    continue
                for direction, found in zip(DIRECTIONS, (tables.reads, tables.writes), strict=True):
                    if not draft.facts.declared.get(direction):
                        draft.add(direction, [spellings.get(table, table) for table in found], Source.SQL)

    def _needs_parsing(self, name: str, job: JobFacts) -> bool:
        if not (job.sql or job.sql_of_runs) or job.parsed:
            return False
        given = self._overrides.of(name)
        return not given.skip and any(not job.declared.get(way) and getattr(given, way) is None for way in DIRECTIONS)

    def _spellings(self) -> dict[str, str]:
        """SQL does not mind the case of a name, so a table is the one known dataset that differs only in that."""
        known = {name for draft in self.drafts.values() for uses in draft.uses.values() for name in uses}
        found = defaultdict(list)
        for name in known | self._facts.datasets.keys():
            found[name.lower()].append(name)
        return {folded: names[0] for folded, names in found.items() if len(names) == 1}

    def _add_named_jobs(self) -> None:
        for name, given in self._overrides.settings.jobs.items():
            has_edges = given.inputs is not None or given.outputs is not None
            if not is_pattern(name) and (has_edges or given.add_inputs or given.add_outputs or given.after):
                self.drafts.setdefault(name, Draft())

    def _add_builders(self) -> None:
        """A derived dataset is built by the job that it names, else by its writers, else by a job made up for it."""
        writers = defaultdict(list)
        for name, draft in self.drafts.items():
            given = self._overrides.of(name)
            for dataset in {*draft.uses["outputs"], *(given.outputs or ()), *given.add_outputs}:
                writers[self._one_name(dataset)].append(name)
        made_up: dict[str, str] = {}
        for name, dataset in sorted(self._facts.datasets.items()):
            builders = [dataset.job] if dataset.job else writers[self._one_name(name)]
            if is_new := not builders and bool(dataset.inputs):
                builders.append(self._made_up(name, made_up))
            drafts = [self.drafts.setdefault(builder, Draft()) for builder in builders]
            # Of several writers, one that is known to read an input accounts for it.
            read = {source for draft in drafts for source in draft.uses["inputs"]}
            for draft in drafts:
                # Under a name that the job does not write, the dataset has no version for a gate to judge.
                written = draft.uses["outputs"].keys() & self._aliases.names_of(name)
                if is_new or dataset.job:
                    draft.add("outputs", written or [name], Source.DATASET)
                draft.add("inputs", set(dataset.inputs) - read, Source.DATASET)
                draft.owner = draft.owner or dataset.owner

    def _made_up(self, dataset: str, taken: dict[str, str]) -> str:
        rule = self._overrides.settings.job_name
        parts = {"{dataset}": dataset, "{table}": re.split("[./:]", dataset.rstrip("./:"))[-1] or dataset}
        name = re.sub(r"\{(?:dataset|table)\}", lambda found: parts[found[0]], rule)
        if taken.setdefault(name, dataset) != dataset:
            raise LedgerError(
                f"The rule {rule} names the jobs of both {taken[name]} and {dataset} {name}. "
                "Use {dataset} in it, or name the job of one of them."
            )
        return name

    def _roll_up(self) -> None:
        """What another job launches is not launched again: its edges become that job's."""
        wholes = {name: whole for name, draft in self.drafts.items() if (whole := self._whole_of(name, draft))}
        for name, whole in wholes.items():
            seen = {name}
            while whole in wholes and whole not in seen:
                seen.add(whole)
                whole = wholes[whole]
            if whole in seen:
                raise self._overrides.error(("jobs", name), f"{name} ends up as a part of itself. Check `part_of`")
            part, draft = self.drafts.pop(name), self.drafts.setdefault(whole, Draft())
            for direction, uses in part.uses.items():
                for dataset, source in uses.items():
                    draft.add(direction, [dataset], source)
            if not self._overrides.of(name).gives("part_of"):
                self.notes.append(Note(f"{name} counts as a part of {whole}, which starts it."))

    def _whole_of(self, name: str, draft: Draft) -> str | None:
        given, above = self._overrides.of(name), draft.facts.started_by
        if given.gives("part_of"):
            return given.part_of if given.part_of != name else None
        if above is None or given.skip:
            return None
        # A pattern's command is meant for every job, so only one given by name makes a child a job of its own.
        is_named = name in self._overrides.settings.jobs and self._overrides.settings.jobs[name].command is not None
        is_launched = above in self._facts.jobs or above in self._overrides.settings.jobs
        has_command = self._overrides.of(above).command or (
            above in self._facts.jobs and self._facts.jobs[above].command
        )
        return above if is_launched and has_command and not is_named and not draft.facts.command else None

    def _override(self, draft: Draft, given: JobOverrides) -> None:
        changes = (
            (given.inputs, given.add_inputs, given.cut_inputs),
            (given.outputs, given.add_outputs, given.cut_outputs),
        )
        for direction, (whole, added, cut) in zip(DIRECTIONS, changes, strict=True):
            if whole is not None:
                draft.uses[direction] = {}
            draft.add(direction, [*(whole or ()), *added], Source.OVERRIDE)
            for regex in map(pattern, cut):
                draft.uses[direction] = {
                    dataset: source
                    for dataset, source in draft.uses[direction].items()
                    if not any(map(regex.fullmatch, self._aliases.names_of(dataset)))
                }

    def _join_aliases(self) -> None:
        written = defaultdict(set)
        for draft in self.drafts.values():
            for dataset in draft.uses["outputs"]:
                if len(self._aliases.names_of(dataset)) > 1:
                    written[self._one_name(dataset)].add(dataset)
        self.written_as = {min(names): sorted(names) for names in written.values()}
        for draft in self.drafts.values():
            before, draft.uses = draft.uses, {"inputs": {}, "outputs": {}}
            for direction, uses in before.items():
                for dataset, source in uses.items():
                    draft.add(direction, [min(written.get(self._one_name(dataset), [dataset]))], source)

    def _one_name(self, dataset: str) -> str:
        return min(self._aliases.names_of(dataset))


def _draft(job: JobFacts) -> Draft:
    draft = Draft(job, owner=job.owner)
    for direction in DIRECTIONS:
        # A folder of SQL is today's code, so it replaces what was declared from an earlier state of it.
        if direction in job.parsed:
            draft.add(direction, job.parsed[direction], Source.SQL)
        else:
            draft.add(direction, job.declared.get(direction, ()), Source.DECLARED)
        draft.add(direction, job.observed.get(direction, ()), Source.OBSERVED)
    return draft
