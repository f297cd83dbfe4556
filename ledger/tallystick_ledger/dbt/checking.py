"""Checking every selected model of a project, each after those that it reads."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import Literal

from tallystick_ledger.dbt import cache, materializations, steadiness
from tallystick_ledger.dbt.lawfile import NAME, LawFile
from tallystick_ledger.dbt.laws import verdicts
from tallystick_ledger.dbt.laws.derive import without_laws
from tallystick_ledger.dbt.laws.inquiry import Inquiry, Occasion
from tallystick_ledger.dbt.laws.law import Columns, Derived, History, Model
from tallystick_ledger.dbt.laws.verdicts import Policy, Values, Verdict
from tallystick_ledger.dbt.movement import Movement
from tallystick_ledger.dbt.project import Node, Place, Project
from tallystick_ledger.dbt.warehouse import Adapter, Warehouse
from tallystick_schemas.figures.measures import Figures
from tallystick_schemas.suggestions import did_you_mean

Status = Literal["holds", "broken", "tainted", "unchecked", "inlined"]


@dataclass
class Checked:
    node: Node
    name: str
    policy: Policy
    inputs: list[tuple[Node, Place]] = field(default_factory=list)
    sql: str | None = None
    figures: Figures | None = None
    """None if there is no table to speak of."""
    verdicts: list[Verdict] = field(default_factory=list)
    problem: str | None = None
    """Why it has no verdicts."""
    tainted_by: str | None = None
    failed_test: str | None = None
    hosts: list[str] = field(default_factory=list)
    """For an ephemeral model, the models within which it was checked."""

    @property
    def status(self) -> Status:
        if self.tainted_by:
            return "tainted"
        if any(verdict.state == "broken" for verdict in self.verdicts):
            return "broken"
        return "inlined" if self.hosts else "unchecked" if self.doubt else "holds"

    @property
    def unaccepted(self) -> list[Verdict]:
        """The observed laws that were measured, and that nobody has put in force or set aside."""
        measured = [v for v in self.verdicts if v.expected is not None and v.law.kind != "recount"]
        policy = self.policy
        return [v for v in measured if not (v.law.incidental or policy.enforces(v.law) or policy.sets_aside(v.law))]

    @property
    def doubt(self) -> str | None:
        """Why the model cannot be called checked."""
        differing = sorted((v for v in self.unaccepted if v.is_unequal), key=lambda v: v.law.kind == "total")
        if self.failed_test:
            return f"dbt's test {self.failed_test} failed on it"
        if self.gap or not differing:
            return self.gap
        return f"{differing[0].reason}. If that is meant, run `tallystick dbt accept {self.name}`"

    @property
    def is_covered(self) -> bool:
        """Some law was tried on its rows."""
        tried = [verdict for verdict in self.verdicts if verdict.ok is not None and verdict.expected is not None]
        return bool(self.hosts) or any(not self._is_empty or not verdict.ok for verdict in tried)

    @property
    def _is_empty(self) -> bool:
        return self.figures is not None and self.figures.measures.get("count") == "0"

    @property
    def gap(self) -> str | None:
        """Why its laws could not be tried."""
        if self.problem:
            return self.problem
        if failed := [v for v in self.verdicts if v.state == "unchecked" and self.policy.enforces(v.law)]:
            return f"{failed[0].law.name}: {failed[0].reason}"
        if self._is_empty:
            return "there are no rows"
        if any(verdict.state == "holds" and verdict.expected is not None for verdict in self.verdicts):
            return None
        if materializations.hook(self.node):
            return "a post-hook changes its table, which then need not match its query"
        tried = [verdict for verdict in self.verdicts if verdict.law.terms and verdict.state != "holds"]
        if tried:
            return tried[0].reason if tried[0].state == "empty" else f"{tried[0].law.name}: {tried[0].reason}"
        if not materializations.mirrors_query(self.node):
            return f"as {self.node.materialized} it may lag behind its query, which has no join, filter or cast"
        return "no total can be followed through its SQL, which may give other rows each time it runs"


class Check:
    """With `movement`, dbt has just built the models. While `learning`, nothing is taken for granted."""

    def __init__(
        self,
        project: Project,
        adapter: Adapter,
        file: LawFile,
        occasion: Occasion,
        movement: Movement | None = None,
        *,
        learning: bool = False,
    ) -> None:
        self._project, self._adapter, self._file, self._occasion = project, adapter, file, occasion
        self._movement, self._learning = movement, learning
        self._warehouse = Warehouse(adapter)
        self.models: dict[str, Model] = {}
        self.warnings: list[str] = []

    def run(self) -> list[Checked]:
        project = self._project
        labels = project.labels
        found = [
            Checked(node, labels[node], self._file.policy(project.target, labels[node])) for node in project.models
        ]
        failed_tests = {result.tests: result.name for result in project.results.values() if result.has_failed}
        for checked in found:
            checked.problem, checked.failed_test = self._absence(checked.node), failed_tests.get(checked.node.id)
        self.models = models = dict(self._described([checked for checked in found if not checked.problem]))
        readable = {checked.name: models[checked.name] for checked in found if checked.sql and checked.name in models}
        derived = cache.derived(readable, cache.file_of(project.root, project.target))
        derived |= {c.name: without_laws(models[c.name], c.problem) for c in found if c.problem and c.name in models}
        self._measure([checked for checked in found if checked.name in derived], derived)
        self._spread(found)
        self._warn(models, derived)
        return found

    def _absence(self, node: Node) -> str | None:
        if node.materialized == "ephemeral":
            return "it is ephemeral, and no model that reads it was checked"
        result = self._project.results.get(node.id)
        if self._occasion.is_fresh and (result is None or result.status != "success"):
            return f"dbt did not build it ({result.status if result else 'skipped'})"
        return None

    def _described(self, present: list[Checked]) -> Iterator[tuple[str, Model]]:
        project, now = self._project, datetime.now(UTC)
        pending = self._compile(present)
        for checked in present:
            checked.inputs = [(other, _place_in(checked.sql or "", other)) for other in project.reads(checked.node)]
        wanted = {
            place: node for checked in present for node, place in [(checked.node, checked.node.place), *checked.inputs]
        }
        answers = self._adapter.ask("columns", [[node.id, place != node.place] for place, node in wanted.items()])
        columns: dict[Place, Columns] = {place: a.value for place, a in zip(wanted, answers, strict=True) if a.value}
        errors = {place: answer.error for place, answer in zip(wanted, answers, strict=True)}
        for checked in present:
            node, chosen = checked.node, self._file.choices(checked.name).amounts
            if node.place not in columns:
                checked.problem = errors[node.place] or "it is not in the warehouse. Build it first"
                continue
            yield (
                checked.name,
                Model(
                    checked.sql or "",
                    project.dialect,
                    node.place.relation or "",
                    columns[node.place],
                    {
                        place.relation: columns[place]
                        for _, place in checked.inputs
                        if place.relation and place in columns
                    },
                    materializations.mirrors_query(node),
                    self._history(node, list(columns[node.place]), pending.get(node), now),
                    None if chosen is None else tuple(chosen),
                    tuple(sorted(law[4:-1].lower() for law in checked.policy.accepted if law.startswith("sum("))),
                    self._occasion.is_fresh or steadiness.compiles_alike(node),
                    materializations.coerces(node),
                    materializations.hook(node),
                ),
            )

    def _history(self, node: Node, columns: list[str], pending: str | None, now: datetime) -> History | None:
        stamped = steadiness.stamped_columns(self._project, node) if materializations.is_incremental(node) else []
        return materializations.history(node, columns, pending, now, stamped)

    def _compile(self, present: list[Checked]) -> dict[Node, str]:
        """Give each model the SQL of a full build, and return that of each next increment."""
        calls: list[tuple[Checked, bool | None]] = []
        for checked in present:
            if checked.node.language != "sql":
                checked.problem = f"it is a {checked.node.language.capitalize()} model, with no SQL to read"
            elif materializations.is_incremental(checked.node):
                calls += [(checked, True), (checked, False)][: 2 - materializations.is_microbatch(checked.node)]
            else:
                calls.append((checked, None))
        answers = self._adapter.ask("compile", [[checked.node.id, full] for checked, full in calls])
        pending = {}
        for (checked, full), answer in zip(calls, answers, strict=True):
            if answer.error:
                checked.sql, checked.problem = None, f"dbt cannot compile it: {answer.error}"
            elif full is False:
                # An increment that takes everything has just done so, and leaves no row waiting.
                is_done = self._occasion.is_fresh and answer.value == checked.sql
                if not is_done or steadiness.filters_by_clock(self._project, checked.node):
                    pending[checked.node] = answer.value.rstrip().removesuffix(";")
            else:
                checked.sql = answer.value
        return pending

    def _measure(self, present: list[Checked], derived: dict[str, Derived]) -> None:
        inquiries = {}
        for checked in present:
            policy = checked.policy
            occasion = replace(self._occasion, may_waver=partial(self._may_waver, checked.node, derived[checked.name]))
            if self._learning:
                policy = replace(policy, accepted=frozenset(), ignored=frozenset())
            if self._movement:
                moved = partial(self._movement.has_moved, self._project, checked.node)
                occasion = replace(occasion, inputs_moved=moved)
            inquiries[checked.name] = Inquiry(derived[checked.name].laws, policy, occasion)
        terms = [term for found in derived.values() for law in found.figures.values() for term in law.terms]
        values = self._warehouse.by_scan(
            terms + [term for inquiry in inquiries.values() for term in inquiry.first_terms()]
        )
        for checked in present:
            checked.problem = derived[checked.name].problem
            checked.figures = _figures(derived[checked.name], values)
            checked.verdicts = inquiries[checked.name].conclude(values, self._warehouse)

    def _may_waver(self, node: Node, derived: Derived) -> bool:
        """Just after a build, a table can hardly be behind. Later, that is the likelier cause of a difference."""
        project = self._project
        if self._movement is None:
            return steadiness.reads_a_sliding_view(project, node)
        return (
            derived.wavers or self._movement.is_blind(project, node) or steadiness.reads_a_wavering_view(project, node)
        )

    def _spread(self, found: list[Checked]) -> None:
        """Only the first model that breaks is blamed."""
        by_node = {checked.node: checked for checked in found}
        roots: dict[Node, str | None] = {}

        def root_of(node: Node) -> str | None:
            if node not in roots:
                roots[node] = next(filter(None, map(root_of, self._project.parents(node))), None)
                if checked := by_node.get(node):
                    checked.tainted_by = None if self._learning or checked.figures is None else roots[node]
                    roots[node] = checked.name if checked.status == "broken" else roots[node]
            return roots[node]

        for checked in found:
            root_of(checked.node)
            if checked.tainted_by:
                reason = f"is downstream of {checked.tainted_by}, which broke first"
                checked.verdicts = [
                    Verdict(v.law, "unchecked", f"it differs, but {reason}") if v.state == "broken" else v
                    for v in checked.verdicts
                ]
            for other in self._project.upstream(checked.node, ("ephemeral",)):
                if other.materialized == "ephemeral" and other in by_node and not checked.problem:
                    by_node[other].hosts.append(checked.name)

    def _warn(self, models: dict[str, Model], derived: dict[str, Derived]) -> None:
        """A misspelt name would otherwise do nothing in silence."""
        known = list(self._project.labels.values())
        for name, choices in self._file.models.items():
            if name not in known:
                self.warnings.append(f"{NAME}: there is no model {name}.{did_you_mean(name, known)}")
            elif name in derived and not derived[name].problem:
                laws = [law.name for law in derived[name].laws]
                for law in [*choices.waive, *choices.tolerance]:
                    if law not in laws:
                        self.warnings.append(f"{NAME}: {name} has no law {law}.{did_you_mean(law, laws)}")
                for column in choices.amounts or ():
                    if f"sum({column.lower()})" not in map(str.lower, derived[name].figures):
                        hint = did_you_mean(column, list(models[name].columns))
                        self.warnings.append(f"{NAME}: {name} has no column of numbers called {column}.{hint}")


def _place_in(sql: str, node: Node) -> Place:
    """With --defer, a model may read another environment's table."""
    deferred = node.deferred
    is_deferred = deferred and deferred.relation and deferred.relation in sql and (node.place.relation or "") not in sql
    return deferred if deferred and is_deferred else node.place


def _figures(derived: Derived, values: Values) -> Figures:
    taken = {n: law for n, law in derived.figures.items() if all((t.scan, t.aggregate) in values for t in law.terms)}
    measures = {name: verdicts.spelled(verdicts.total(law.actual, values)) for name, law in taken.items()}
    return Figures(measures, {name: slack for name, law in taken.items() if (slack := verdicts.rounding(law, values))})
